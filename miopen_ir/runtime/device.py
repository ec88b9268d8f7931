"""An OpenCL device with one queue."""

from __future__ import annotations

import platform
import threading
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from miopen_ir.errors import ArgumentError, DeviceError
from miopen_ir.model.plan import Program
from miopen_ir.model.target import Target
from miopen_ir.runtime.build import build_program, start_compiler
from miopen_ir.runtime.environment import refuse_after_fork
from miopen_ir.runtime.executable import Executable
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.waiting import writes_in_place

KEPT_SCRATCH_BYTES = 256 * 2**20


class Device:
    """Get one from `open_device`. `target` describes it to the compiler."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        device = self._device = queue.device
        self.queue = queue
        self.context = queue.context
        self.name: str = device.name.strip()
        self.driver: str = f"{device.platform.name.strip()} {device.driver_version.strip()}"
        self._simulated = "Oclgrind" in device.platform.name
        is_cpu = bool(device.type & cl.device_type.CPU) and not self._simulated
        self.target = _describe(device, is_cpu)
        self.shares_host_memory = is_cpu
        self.writes_in_place = is_cpu and writes_in_place(queue)
        self.profiles = bool(queue.properties & cl.command_queue_properties.PROFILING_ENABLE)
        self.in_order = not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        # Held while one function's launches are enqueued. They then run with no other's between them,
        # so all functions can share the same scratch buffers.
        self.launch_lock = threading.Lock()
        self._scratch: list[tuple[int, cl.Buffer]] = []

    def __repr__(self) -> str:
        return f"<Device {self.name} ({self.driver})>"

    def load(self, program: Program, function: int = 0) -> Executable:
        """Builds the program, and readies one of its functions."""
        refuse_after_fork()
        functions = program.plan.functions
        if not 0 <= function < len(functions):
            raise ArgumentError(f"there is no function {function} in a plan with {len(functions)}")
        self.check_fits({buffer.name: buffer.nbytes for buffer in functions[function].buffers})
        built = build_program(self.context, self._device, program.source, program.plan.build_options)
        return Executable(self, built, functions[function])

    def expect_build(self, purpose: str) -> None:
        """Lets the driver get ready while the passes run. `purpose` is any text that names the kernel."""
        start_compiler(self.context, self._device, purpose)

    def check_fits(self, sizes: Mapping[str, int]) -> None:
        """Refuses buffers of these sizes, in bytes by name, if the device cannot hold them."""
        largest, total = self._device.max_mem_alloc_size, self._device.global_mem_size
        for name, size in sizes.items():
            if size > largest:
                raise DeviceError(
                    f"the problem is too large: {name} needs {_in_units(size)}, and the largest buffer "
                    f"on {self.name} is {_in_units(largest)}"
                )
        if sum(sizes.values()) > total:
            parts = ", ".join(f"{name} {_in_units(size)}" for name, size in sizes.items())
            raise DeviceError(
                f"the problem is too large: it needs {_in_units(sum(sizes.values()))} ({parts}), "
                f"and {self.name} has {_in_units(total)}"
            )

    def allocate(self, size: int) -> cl.Buffer:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)

    def scratch(self, sizes: Sequence[int]) -> list[cl.Buffer]:
        """Buffers of at least these sizes, largest first, for as long as `launch_lock` is held."""
        if self._simulated or sum(sizes) > KEPT_SCRATCH_BYTES:  # a simulator checks against exact sizes
            return [self.allocate(size) for size in sizes]
        kept = self._scratch
        for slot, size in enumerate(sizes):
            if slot == len(kept) or kept[slot][0] < size:
                kept[slot : slot + 1] = [(size, self.allocate(size))]
        buffers = [buffer for _, buffer in kept[: len(sizes)]]
        if sum(size for size, _ in kept) > KEPT_SCRATCH_BYTES:
            kept.clear()
        return buffers


DeviceSpec: TypeAlias = Device | str | int | cl.Device | cl.Context | cl.CommandQueue | None


def _describe(device: cl.Device, is_cpu: bool) -> Target:
    units, local_memory = device.max_compute_units, device.local_mem_size
    work_group = min(device.max_work_group_size, device.max_work_item_sizes[0])
    if not is_cpu:
        return Target("gpu", units, local_memory, work_group)
    lanes = next((width for width in (16, 8) if device.native_vector_width_float >= width), 4)
    is_arm = platform.machine().lower() in ("aarch64", "arm64")
    return Target("cpu", units, local_memory, work_group, lanes, 32 if lanes == 16 or is_arm else 16)


def _in_units(size: int) -> str:
    for shift, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >= 2**shift:
            return f"{size / 2**shift:.2f} {unit}"
    return f"{size} bytes"
