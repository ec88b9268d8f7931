"""From what OpenCL says about a device to the target that the compiler shapes kernels for."""

from __future__ import annotations

import platform

from miopen_ir.model.target import MachineKind, Target
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.drivers import is_cpu


def describe(device: cl.Device) -> Target:
    units, local_memory = device.max_compute_units, device.local_mem_size
    work_group = min(device.max_work_group_size, device.max_work_item_sizes[0])
    if not is_cpu(device):
        return Target(MachineKind.GPU, units, local_memory, work_group)
    lanes = next((width for width in (16, 8) if device.native_vector_width_float >= width), 4)
    is_arm = platform.machine().lower() in ("aarch64", "arm64")
    return Target(
        MachineKind.CPU, units, local_memory, work_group, lanes, 32 if lanes == 16 or is_arm else 16
    )
