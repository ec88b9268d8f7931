"""From what OpenCL says about a device to the target that the compiler shapes kernels for."""

from __future__ import annotations

import platform
from dataclasses import replace

from miopen_ir.model.target import MachineKind, Target
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.drivers import is_cpu

_INTEL_VENDOR_ID = 0x8086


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
        return replace(target, lanes=lanes, vector_registers=32 if lanes == 16 or is_arm else 16)
    if device.vendor_id == _INTEL_VENDOR_ID:
        # A hardware thread has 128 registers, half of what AMD and NVIDIA give an item. It runs 8, 16 or 32
        # items in step, as the driver's compiler chooses. Intel's `ocloc` warns of a kernel that spills.
        return replace(target, item_registers=128, wave_size=16)
    return target
