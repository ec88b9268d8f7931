"""A command queue, and the state that all the functions which run on it share."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from struct import pack

from miopen_ir.errors import DeviceError
from miopen_ir.model.plan import Launch
from miopen_ir.runtime.executable import KEPT_SCRATCH_BYTES
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.drivers import Driver, driver_of, is_cpu
from miopen_ir.runtime.opencl.waiting import writes_in_place

READ_IN_PLACE = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
WRITE_IN_PLACE = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR


class Launcher:
    """Hold `lock` while enqueueing one function's launches.

    No other function's launches then come between them, so all functions can use the same scratch buffers.
    """

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.context = queue.context
        self.lock = threading.Lock()
        self.shares_host_memory = is_cpu(queue.device)
        self.writes_in_place = self.shares_host_memory and writes_in_place(queue)
        properties = cl.command_queue_properties
        self.in_order = not queue.properties & properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        # A driver with no timer reports a resolution of 0, and its events all have the same times.
        has_timer = queue.device.profiling_timer_resolution > 0
        self.times_kernels = has_timer and bool(queue.properties & properties.PROFILING_ENABLE)
        # A simulator checks each access against the buffer's size, so it must get buffers of the exact size.
        self._keeps_scratch = driver_of(queue.device.platform) is not Driver.OCLGRIND
        self._scratch: list[tuple[int, cl.Buffer]] = []

    def allocate(self, size: int) -> cl.Buffer:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)

    def scratch(self, sizes: Sequence[int]) -> list[cl.Buffer]:
        """Buffers of at least these sizes, which come largest first. They are lent while `lock` is held."""
        if not self._keeps_scratch or sum(sizes) > KEPT_SCRATCH_BYTES:
            return [self.allocate(size) for size in sizes]
        kept = self._scratch
        for slot, size in enumerate(sizes):
            if slot == len(kept):
                kept.append((size, self.allocate(size)))
            elif kept[slot][0] < size:
                kept[slot] = (size, self.allocate(size))
        buffers = [buffer for _, buffer in kept[: len(sizes)]]
        if sum(size for size, _ in kept) > KEPT_SCRATCH_BYTES:
            kept.clear()
        return buffers

    def failure(self, function: str, error: Exception) -> DeviceError:
        """Our error for one that PyOpenCL raised while it ran this function."""
        return DeviceError(f"{self.queue.device.name.strip()} cannot run {function}: {error}")


def set_sizes(kernel: cl.Kernel, launch: Launch) -> None:
    """Sets the arguments that follow the launch's buffers and scalars."""
    for index, size in enumerate(launch.sizes, len(launch.args)):
        kernel.set_arg(index, pack("i", size))
