"""One function of a launch plan, built for a device."""

from __future__ import annotations

import struct
import time
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.errors import ArgumentError, DeviceError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.plan import Buffer, Function, Launch
from miopen_ir.runtime.build import BuiltProgram
from miopen_ir.runtime.environment import refuse_after_fork
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.repeat import READ_IN_PLACE, WRITE_IN_PLACE, Repeat
from miopen_ir.runtime.waiting import wait_closely

if TYPE_CHECKING:
    from miopen_ir.runtime.device import Device

Prepared = Mapping[str, cl.Buffer]
"""What the `prepare` launches left behind, by buffer name."""

_NO_SCALARS: Mapping[str, float] = MappingProxyType({})
_COPIED = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
# `cl.enqueue_copy` spends as long choosing this function as a small kernel runs.
_read_buffer = cl._cl._enqueue_read_buffer


class Executable:
    """Safe to run from several threads."""

    def __init__(self, device: Device, program: BuiltProgram, function: Function) -> None:
        self.device = device
        self.program = program
        self.function = function
        try:
            self._launches = [(launch, cl.Kernel(program, launch.kernel)) for launch in function.launches]
        except cl.Error as error:
            raise DeviceError(f"the source lacks a kernel that {function.name} launches: {error}") from None
        self._preparing = [pair for pair in self._launches if pair[0].prepare]
        self._each_time = [pair for pair in self._launches if not pair[0].prepare]
        self._arguments = [buffer for buffer in function.buffers if buffer.role != "scratch"]
        scratch = [(buffer.nbytes, buffer.name) for buffer in function.buffers if buffer.role == "scratch"]
        self._scratch = {name: size for size, name in sorted(scratch, reverse=True)}
        self._used = {name for launch, _ in self._each_time for name in launch.args}
        prepared = {name for launch, _ in self._preparing for name in launch.args}
        self.scratch_each_time = {n: size for n, size in self._scratch.items() if n in self._used - prepared}

    def run(
        self,
        arrays: Mapping[str, NDArray[Any]],
        scalars: Mapping[str, float] = _NO_SCALARS,
        prepared: Prepared | None = None,
    ) -> float:
        """Runs on flat arrays, in which the results land. Returns the seconds spent in kernels."""
        for buffer in self._arguments:
            _check_array(buffer, arrays.get(buffer.name))
        start = time.perf_counter()
        events = self.run_unchecked(arrays, scalars, prepared)
        if not self.device.profiles:
            return time.perf_counter() - start
        return sum(event.profile.end - event.profile.start for event in events) * 1e-9

    def prepare(self, arrays: Mapping[str, NDArray[Any]]) -> Prepared:
        """Runs the `prepare` launches on a constant filter. Runs that are given the result skip them."""
        refuse_after_fork()
        needed = [b for b in self._arguments if any(b.name in launch.args for launch, _ in self._preparing)]
        for buffer in needed:
            _check_array(buffer, arrays.get(buffer.name))
        try:
            buffers = {buffer.name: self._wrap(arrays[buffer.name], False) for buffer in needed}
            return self.prepare_on_device(buffers)
        except cl.Error as error:
            raise self.failure(error) from None

    def prepare_on_device(self, buffers: Mapping[str, cl.Buffer]) -> Prepared:
        written = {name for launch, _ in self._preparing for name in launch.args if name in self._scratch}
        values = {name: self.device.allocate(self._scratch[name]) for name in written}
        try:
            with self.device.launch_lock:
                self._launch(self._preparing, {**buffers, **values}, None)
        finally:
            self.device.queue.finish()
        return {name: buffer for name, buffer in values.items() if name in self._used}

    def run_unchecked(
        self, arrays: Mapping[str, NDArray[Any]], scalars: Mapping[str, float], prepared: Prepared | None
    ) -> list[cl.Event]:
        """`run`, for a caller that knows each array to be contiguous and of its buffer's size."""
        refuse_after_fork()
        queue = self.device.queue
        buffers, results = {}, []
        try:
            for buffer in self._arguments:
                name, written = buffer.name, buffer.role != "in"
                if written or prepared is None or name in self._used:
                    buffers[name] = self._wrap(arrays[name], written)
                if written:
                    results.append(name)
            try:
                events = self.enqueue(buffers, scalars, prepared)
                if self.device.writes_in_place and events:
                    wait_closely(events[-1])
                else:
                    for name in results:
                        _read_buffer(queue, buffers[name], arrays[name], 0, events[-1:])
                    queue.finish()
            except BaseException:
                queue.finish()  # after Ctrl-C, no kernel may outlive the memory that it writes
                raise
        except cl.Error as error:
            raise self.failure(error) from None
        return events

    def repeat(
        self, constants: Mapping[str, NDArray[Any]], prepared: Prepared, operand: str, result: str
    ) -> Repeat | None:
        """A quicker `run_unchecked` for one operand after another, where the device allows it."""
        if not (self.device.writes_in_place and self.device.in_order) or self.function.scalars:
            return None
        fixed = {name: self._wrap(array, False) for name, array in constants.items()}
        return Repeat(self, {**fixed, **prepared}, operand, result)

    def enqueue(
        self,
        buffers: Mapping[str, cl.Buffer],
        scalars: Mapping[str, float] = _NO_SCALARS,
        prepared: Prepared | None = None,
        wait_for: Sequence[cl.Event] | None = None,
    ) -> list[cl.Event]:
        """Starts the launches on buffers of the device's context. Returns their events, without waiting."""
        refuse_after_fork()
        values: dict[str, cl.Buffer | bytes] = {**buffers, **(prepared or {})}
        for scalar in self.function.scalars:
            if scalar.name not in scalars:
                raise ArgumentError(f"{self.function.name} needs a value for the scalar '{scalar.name}'")
            values[scalar.name] = _scalar_bytes(scalars[scalar.name], scalar.dtype)
        launches, scratch = self._launches, self._scratch
        if prepared is not None:
            launches, scratch = self._each_time, self.scratch_each_time
        try:
            with self.device.launch_lock:
                if scratch:
                    values.update(zip(scratch, self.device.scratch(list(scratch.values()))))
                return self._launch(launches, values, wait_for)
        except cl.Error as error:
            raise self.failure(error) from None

    def _launch(
        self,
        launches: Sequence[tuple[Launch, cl.Kernel]],
        values: Mapping[str, cl.Buffer | bytes],
        wait_for: Sequence[cl.Event] | None,
    ) -> list[cl.Event]:
        queue, events = self.device.queue, []
        for launch, kernel in launches:
            for index, name in enumerate(launch.args):
                kernel.set_arg(index, values[name])
            if not self.device.in_order:
                cl.enqueue_barrier(queue)
            sizes = launch.global_size, launch.local_size
            events.append(cl.enqueue_nd_range_kernel(queue, kernel, *sizes, None, wait_for))
            wait_for = None
        return events

    def _wrap(self, array: NDArray[Any], written: bool) -> cl.Buffer:
        # A result is copied in too, so that its gaps, and whatever a faulty kernel skips, stay as they were.
        in_place = WRITE_IN_PLACE if written else READ_IN_PLACE
        flags = in_place if self.device.shares_host_memory else _COPIED
        return cl.Buffer(self.device.context, flags, 0, array)

    def failure(self, error: Exception) -> DeviceError:
        return DeviceError(f"{self.device.name} cannot run {self.function.name}: {error}")


def _scalar_bytes(value: float, dtype: DType) -> bytes:
    return struct.pack("i", int(value)) if dtype.is_integer else np.float32(value).tobytes()


def _check_array(buffer: Buffer, array: object) -> None:
    if not isinstance(array, np.ndarray):
        raise ArgumentError(f"buffer '{buffer.name}' needs a NumPy array")
    if array.dtype.name != buffer.dtype.numpy_name or not array.dtype.isnative:
        raise ArgumentError(f"buffer '{buffer.name}' holds {buffer.dtype.numpy_name}, not {array.dtype}")
    if not array.flags.c_contiguous or not array.flags.aligned or array.size < buffer.elements:
        raise ArgumentError(
            f"buffer '{buffer.name}' needs {buffer.elements} contiguous, aligned elements, "
            f"but its array has shape {array.shape} and strides {array.strides}"
        )
    if buffer.role != "in" and not array.flags.writeable:
        raise ArgumentError(f"buffer '{buffer.name}' is written, but its array is read-only")
