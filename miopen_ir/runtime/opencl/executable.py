"""One function of a launch plan, built for an OpenCL device."""

from __future__ import annotations

import struct
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.errors import ArgumentError, DeviceError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.plan import Buffer, Function, Launch
from miopen_ir.runtime.executable import NO_SCALARS, Arrays, Executable, Prepared, RunAgain, Scalars, Stage
from miopen_ir.runtime.fork import refuse_after_fork
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.launcher import READ_IN_PLACE, WRITE_IN_PLACE, Launcher, set_sizes
from miopen_ir.runtime.opencl.repeat import Repeat
from miopen_ir.runtime.opencl.waiting import wait_closely
from miopen_ir.runtime.work_groups import WorkGroupTooLarge

_COPIED = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR


class OpenCLExecutable(Executable):
    """Besides NumPy arrays, it takes buffers on the device: see `enqueue` and `prepare_on_device`."""

    def __init__(self, launcher: Launcher, program: cl.Program, function: Function) -> None:
        super().__init__(function)
        self._launcher = launcher
        self._program = program
        names = {launch.kernel for launch in function.launches}
        try:
            self._kernels = {name: cl.Kernel(program, name) for name in names}
        except cl.Error as error:
            raise DeviceError(f"the source lacks a kernel that {function.name} launches: {error}") from None
        for launch in function.launches:
            check_work_group(launch, self._kernels[launch.kernel], launcher.queue.device)

    def run_unchecked(
        self, arrays: Arrays, scalars: Scalars, prepared: Prepared | None, upload_results: bool = False
    ) -> list[cl.Event]:
        """Returns the events of the launches, which have all ended."""
        refuse_after_fork()
        launcher = self._launcher
        arguments = (self._stages.whole if prepared is None else self._stages.rest).arguments
        try:
            buffers = {}
            for argument in arguments:
                buffers[argument.name] = self._wrap(argument, arrays[argument.name], upload_results)
            try:
                events = self.enqueue(buffers, scalars, prepared)
                if launcher.writes_in_place and events:
                    wait_closely(events[-1])
                else:
                    self._read_results(arguments, buffers, arrays, events[-1:])
            except BaseException:
                launcher.queue.finish()  # After Ctrl-C, no kernel may outlive the memory that it writes.
                raise
        except cl.Error as error:
            raise launcher.failure(self.function.name, error) from None
        return events

    def bind(
        self, constants: Arrays, prepared: Prepared, operands: Sequence[str], result: str
    ) -> RunAgain | None:
        launcher = self._launcher
        if not (launcher.writes_in_place and launcher.in_order) or self.function.scalars:
            return None
        fixed = {
            name: cl.Buffer(launcher.context, READ_IN_PLACE, 0, array) for name, array in constants.items()
        }
        fixed.update(prepared)
        return Repeat(
            launcher, self._program, self.function.name, self._stages.rest, fixed, operands, result
        ).run

    def enqueue(
        self,
        buffers: Mapping[str, cl.Buffer],
        scalars: Scalars = NO_SCALARS,
        prepared: Prepared | None = None,
        wait_for: Sequence[cl.Event] | None = None,
    ) -> list[cl.Event]:
        """Starts the launches on buffers of the device's context. Returns their events, without waiting."""
        refuse_after_fork()
        launcher = self._launcher
        stage = self._stages.whole if prepared is None else self._stages.rest
        values: dict[str, cl.Buffer | bytes] = {**buffers, **(prepared or {})}
        for scalar in self.function.scalars:
            if scalar.name not in scalars:
                raise ArgumentError(f"{self.function.name} needs a value for the scalar '{scalar.name}'")
            values[scalar.name] = _scalar_bytes(scalars[scalar.name], scalar.dtype)
        try:
            with launcher.lock:
                if stage.scratch:
                    values.update(zip(stage.scratch, launcher.scratch(list(stage.scratch.values()))))
                return self._launch(stage, values, wait_for)
        except cl.Error as error:
            raise launcher.failure(self.function.name, error) from None

    def prepare_on_device(self, buffers: Mapping[str, cl.Buffer]) -> Prepared:
        """`prepare`, for constants that are in buffers of the device's context."""
        launcher = self._launcher
        try:
            filled = {
                name: launcher.allocate(size) for name, size in self._stages.preparation.scratch.items()
            }
            try:
                with launcher.lock:
                    self._launch(self._stages.preparation, {**buffers, **filled}, None)
            finally:
                launcher.queue.finish()
        except cl.Error as error:
            raise launcher.failure(self.function.name, error) from None
        return {name: filled[name] for name in self._stages.prepared}

    def _prepare(self, arrays: Arrays) -> Prepared:
        refuse_after_fork()
        constants = self._stages.preparation.arguments
        try:
            buffers = {constant.name: self._wrap(constant, arrays[constant.name]) for constant in constants}
        except cl.Error as error:
            raise self._launcher.failure(self.function.name, error) from None
        return self.prepare_on_device(buffers)

    def _run_timed(self, arrays: Arrays, scalars: Scalars, prepared: Prepared | None) -> float:
        start = time.perf_counter()
        events = self.run_unchecked(arrays, scalars, prepared, upload_results=True)
        if not self._launcher.times_kernels:
            return time.perf_counter() - start
        nanoseconds = sum(event.profile.end - event.profile.start for event in events)
        return nanoseconds * 1e-9

    def _launch(
        self, stage: Stage, values: Mapping[str, cl.Buffer | bytes], wait_for: Sequence[cl.Event] | None
    ) -> list[cl.Event]:
        queue, events = self._launcher.queue, []
        for launch in stage.launches:
            kernel = self._kernels[launch.kernel]
            for index, name in enumerate(launch.args):
                kernel.set_arg(index, values[name])
            if launch.sizes:
                set_sizes(kernel, launch)
            if not self._launcher.in_order:
                cl.enqueue_barrier(queue)
            event = cl.enqueue_nd_range_kernel(
                queue, kernel, launch.global_size, launch.local_size, None, wait_for
            )
            events.append(event)
            wait_for = None  # The later launches wait for the first one.
        return events

    def _wrap(self, argument: Buffer, array: NDArray[Any], upload_results: bool = False) -> cl.Buffer:
        """An OpenCL buffer for the array: over its very memory on a CPU, and otherwise on the device."""
        launcher = self._launcher
        if launcher.shares_host_memory:
            flags = READ_IN_PLACE if argument.role == "in" else WRITE_IN_PLACE
        elif argument.role == "out" and not upload_results:
            return launcher.allocate(array.nbytes)
        else:
            flags = _COPIED
        return cl.Buffer(launcher.context, flags, 0, array)

    def _read_results(
        self,
        arguments: Sequence[Buffer],
        buffers: Mapping[str, cl.Buffer],
        arrays: Arrays,
        wait_for: Sequence[cl.Event],
    ) -> None:
        queue = self._launcher.queue
        for argument in arguments:
            if argument.role != "in":
                cl.enqueue_copy(queue, arrays[argument.name], buffers[argument.name], wait_for=wait_for)
        queue.finish()


def check_work_group(launch: Launch, kernel: cl.Kernel, device: cl.Device) -> None:
    limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
    items = int(np.prod(launch.local_size))
    if items > limit:
        raise WorkGroupTooLarge(
            f"{device.name.strip()} runs the kernel {launch.kernel} in work-groups of at most {limit} items, "
            f"but its tiles need {items}; choose a smaller block size",
            limit,
        )


def _scalar_bytes(value: float, dtype: DType) -> bytes:
    return struct.pack("i", int(value)) if dtype.is_integer else np.float32(value).tobytes()
