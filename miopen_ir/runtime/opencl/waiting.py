"""Getting a CPU's results quickly. Sleeping and reading a buffer back each cost as much as a small kernel."""

from __future__ import annotations

import os
from time import perf_counter

from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.drivers import Driver, driver_of

POLLING_SECONDS = 1e-3

_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_COMPLETE = cl.command_execution_status.COMPLETE
_step_aside = getattr(os, "sched_yield", None)


def writes_in_place(queue: cl.CommandQueue) -> bool:
    """Whether host memory has a command's result as soon as it ends, which OpenCL does not promise."""
    if driver_of(queue.device.platform) is not Driver.POCL:  # Only PoCL is known never to keep a copy.
        return False
    # The buffer starts at an odd address, where a driver is most likely to make a copy.
    memory = bytearray(8)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
    buffer = cl.Buffer(queue.context, flags, 0, memoryview(memory)[1:])
    own_queue = cl.CommandQueue(queue.context, queue.device)  # The caller's queue may be busy.
    cl.enqueue_copy(own_queue, buffer, b"written")
    own_queue.finish()
    return memory.endswith(b"written")


def wait_closely(event: cl.Event) -> None:
    """Polls the event for a moment, yielding the core to the driver's threads, and then sleeps on it."""
    end = perf_counter() + POLLING_SECONDS
    while event.get_info(_STATUS) != _COMPLETE:
        if _step_aside is None or perf_counter() >= end:
            event.wait()  # This also raises the error of a command that failed.
            return
        _step_aside()
