"""The shortest way to run a function again, for when Python's share of a call would show."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from miopen_ir.runtime.environment import refuse_after_fork
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.waiting import wait_closely

if TYPE_CHECKING:
    from miopen_ir.runtime.executable import Executable

READ_IN_PLACE = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
WRITE_IN_PLACE = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR


class Repeat:
    """Launches in which only one operand and the result change, on a device that writes in place.

    It has kernel objects of its own, so that the `fixed` arguments are set once.
    """

    def __init__(
        self, executable: Executable, fixed: Mapping[str, cl.Buffer], operand: str, result: str
    ) -> None:
        self._executable, self._device = executable, executable.device
        self._fixed = fixed  # a kernel does not keep its arguments alive
        self._scratch = list(executable.scratch_each_time.values())
        changing = [operand, result, *executable.scratch_each_time]
        self._launches = []
        for launch in executable.function.launches:
            if not launch.prepare:
                kernel, slots = cl.Kernel(executable.program, launch.kernel), []
                for index, name in enumerate(launch.args):
                    if name in fixed:
                        kernel.set_arg(index, fixed[name])
                    else:
                        slots.append((index, changing.index(name)))
                self._launches.append((kernel, slots, launch.global_size, launch.local_size))

    def run(self, operand: NDArray[Any], result: NDArray[Any]) -> None:
        """Both are contiguous, and of their buffers' sizes."""
        refuse_after_fork()
        device = self._device
        context, queue = device.context, device.queue
        try:
            buffers = [
                cl.Buffer(context, READ_IN_PLACE, 0, operand),
                cl.Buffer(context, WRITE_IN_PLACE, 0, result),
            ]
            with device.launch_lock:
                if self._scratch:
                    buffers += device.scratch(self._scratch)
                for kernel, slots, global_size, local_size in self._launches:
                    for index, slot in slots:
                        kernel.set_arg(index, buffers[slot])
                    event = cl.enqueue_nd_range_kernel(queue, kernel, global_size, local_size)
            wait_closely(event)
        except BaseException as error:
            queue.finish()  # after Ctrl-C, no kernel may outlive the memory that it writes
            if isinstance(error, cl.Error):
                raise self._executable.failure(error) from None
            raise
