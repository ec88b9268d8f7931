"""Getting a CPU's results back soon: a sleep and a read-back each cost as much as a small kernel."""

from __future__ import annotations

import os
from time import perf_counter

from miopen_ir.runtime.opencl import cl

POLLING_SECONDS = 1e-3

_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_COMPLETE = cl.command_execution_status.COMPLETE
_step_aside = getattr(os, "sched_yield", None)


def writes_in_place(queue: cl.CommandQueue) -> bool:
    """Whether host memory has a command's result as soon as it ends, which OpenCL does not promise."""
    if "Portable" not in queue.device.platform.name:  # only PoCL is known never to keep a copy
        return False
    memory = bytearray(8)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
    buffer = cl.Buffer(queue.context, flags, 0, memoryview(memory)[1:])
    own = cl.CommandQueue(queue.context, queue.device)  # the caller's may be busy
    cl.enqueue_copy(own, buffer, b"written")
    own.finish()
    return memory.endswith(b"written")


def wait_closely(event: cl.Event) -> None:
    """Polls for a moment before it sleeps, and meanwhile leaves the core to the driver's threads."""
    end = perf_counter() + POLLING_SECONDS
    while event.get_info(_STATUS) != _COMPLETE:
        if _step_aside is None or perf_counter() >= end:
            event.wait()  # which also raises for a command that failed
            return
        _step_aside()
