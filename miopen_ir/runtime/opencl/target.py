"""From what OpenCL says about a device to the target that the compiler shapes kernels for."""

from __future__ import annotations

import platform
from dataclasses import replace

from miopen_ir.model.target import MachineKind, Target, known_chip
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.drivers import is_cpu
from miopen_ir.runtime.processor import with_this_processor

_INTEL_VENDOR_ID = 0x8086
_NVIDIA_VENDOR_ID = 0x10DE
_NVIDIA_WAVE_SIZE = 32


def describe(device: cl.Device) -> Target:
    target = Target(
        MachineKind.CPU if is_cpu(device) else MachineKind.GPU,
        compute_units=device.max_compute_units,
        local_memory=device.local_mem_size,
        max_work_group=min(device.max_work_group_size, device.max_work_item_sizes[0]),
    )
    if target.kind is MachineKind.CPU:
        lanes = next((width for width in (16, 8) if device.native_vector_width_float >= width), 4)
        # OpenCL does not report the number of registers. AVX-512 and 64-bit Arm have 32, and the rest 16.
        is_arm = platform.machine().lower() in ("aarch64", "arm64")
        registers = 32 if lanes == 16 or is_arm else 16
        return with_this_processor(replace(target, lanes=lanes, vector_registers=registers))
    if device.vendor_id == _INTEL_VENDOR_ID:
        # A hardware thread has 128 registers, half of what AMD and NVIDIA give an item. It runs 8, 16 or 32
        # items in step, as the driver's compiler chooses. Intel's `ocloc` warns of a kernel that spills.
        return replace(target, item_registers=128, wave_size=16)
    if device.vendor_id == _NVIDIA_VENDOR_ID:
        target = replace(target, wave_size=_NVIDIA_WAVE_SIZE)
    # Standard OpenCL reports neither a GPU's wave size nor its instructions, so they come from the table.
    if chip := known_chip(_chip_name(device)):
        target = replace(target, wave_size=chip.wave_size, flushes_halves=chip.flushes_halves)
        return replace(target, instructions=chip.instructions)
    return target


def _chip_name(device: cl.Device) -> str:
    """AMD's drivers call a device by its chip, as in `gfx90a:xnack-`. NVIDIA's give the product's name."""
    if "cl_nv_device_attribute_query" in device.extensions:
        return f"sm_{device.compute_capability_major_nv}{device.compute_capability_minor_nv}"
    return str(device.name)
