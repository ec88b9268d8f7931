"""The shortest way to run a function again, for kernels so small that Python's share of a call would show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from miopen_ir.runtime.executable import Stage
from miopen_ir.runtime.fork import refuse_after_fork
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.launcher import READ_IN_PLACE, WRITE_IN_PLACE, Launcher, set_sizes
from miopen_ir.runtime.opencl.waiting import wait_closely


class Repeat:
    """Launches in which only some operands and the result change, on a device that writes in place.

    Each launch has a kernel object of its own, so that its `fixed` arguments need to be set only once.
    """

    def __init__(
        self,
        launcher: Launcher,
        program: cl.Program,
        function_name: str,
        stage: Stage,
        fixed: Mapping[str, cl.Buffer],
        operands: Sequence[str],
        result: str,
    ) -> None:
        self._launcher = launcher
        self._function_name = function_name
        self._fixed = fixed  # A kernel does not keep its arguments alive.
        self._scratch_sizes = list(stage.scratch.values())
        changing = [*operands, result, *stage.scratch]  # in the order of the list `buffers` in `run`
        self._launches = []
        for launch in stage.launches:
            kernel = cl.Kernel(program, launch.kernel)
            slots = []  # for each changing argument, its index in the kernel and its place in `changing`
            for index, name in enumerate(launch.args):
                if name in fixed:
                    kernel.set_arg(index, fixed[name])
                else:
                    slots.append((index, changing.index(name)))
            set_sizes(kernel, launch)
            self._launches.append((kernel, slots, launch.global_size, launch.local_size))

    def run(self, operands: Sequence[NDArray[Any]], result: NDArray[Any]) -> None:
        """The arrays must be contiguous, and as large as their buffers."""
        refuse_after_fork()
        launcher = self._launcher
        context, queue = launcher.context, launcher.queue
        try:
            buffers = [cl.Buffer(context, READ_IN_PLACE, 0, operand) for operand in operands]
            buffers.append(cl.Buffer(context, WRITE_IN_PLACE, 0, result))
            with launcher.lock:
                if self._scratch_sizes:
                    buffers += launcher.scratch(self._scratch_sizes)
                for kernel, slots, global_size, local_size in self._launches:
                    for index, place in slots:
                        kernel.set_arg(index, buffers[place])
                    event = cl.enqueue_nd_range_kernel(queue, kernel, global_size, local_size)
            wait_closely(event)
        except BaseException as error:
            queue.finish()  # After Ctrl-C, no kernel may outlive the memory that it writes.
            if isinstance(error, cl.Error):
                raise launcher.failure(self._function_name, error) from None
            raise
