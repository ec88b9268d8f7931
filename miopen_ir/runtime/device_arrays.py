"""PyOpenCL's arrays as kernel arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import least_offset, span
from miopen_ir.runtime.device import Device
from miopen_ir.runtime.opencl import cl

# isort: split
from pyopencl.array import Array as DeviceArray

__all__ = ["DeviceArray", "Location", "copy_array", "copy_span", "fill_zeros", "locate", "new_array"]


class Location(NamedTuple):
    """An array's bytes in a buffer that is no sub-buffer. `first` is where its element 0 lies."""

    buffer: cl.Buffer
    first: int
    low: int
    high: int

    def lead(self, device: Device) -> int:
        """The bytes before `low` in `argument`: a sub-buffer can only start at an aligned address."""
        return self.low % (device.queue.device.mem_base_addr_align // 8)

    def argument(self, device: Device) -> cl.Buffer:
        start = self.low - self.lead(device)
        return self.buffer.get_sub_region(start, self.high - start) if start else self.buffer


def locate(label: str, array: DeviceArray) -> Location:
    buffer: Any = array.base_data
    first, size = array.offset, array.dtype.itemsize
    if not isinstance(buffer, cl.Buffer):
        if not isinstance(buffer, cl.MemoryObjectHolder):
            raise ArgumentError(f"{label} is in shared virtual memory, but must be in an OpenCL buffer")
        buffer = cl.Buffer.from_int_ptr(buffer.int_ptr)  # from a memory pool
    if not array.dtype.isnative or any(step % size for step in (first, *array.strides)):
        raise ArgumentError(f"{label} must be in native byte order, with its elements aligned")
    if (parent := buffer.associated_memobject) is not None:
        buffer, first = parent, first + buffer.offset
    low = first - least_offset(array.shape, array.strides)
    high = span(array.shape, array.strides, first) - 1 + size
    if low < 0 or high > buffer.size:
        raise ArgumentError(f"{label} reaches bytes {low} to {high} of a buffer that has {buffer.size}")
    return Location(buffer, first, low, high)


def new_array(
    queue: cl.CommandQueue, shape: Sequence[int], strides: Sequence[int] | None, dtype: np.dtype[Any]
) -> DeviceArray:
    return DeviceArray(queue, tuple(shape), dtype, strides=None if strides is None else tuple(strides))


def fill_zeros(array: DeviceArray) -> DeviceArray:
    """For a new, packed array."""
    assert array.queue is not None
    buffer = locate("zeros", array).buffer
    array.add_event(cl.enqueue_fill_buffer(array.queue, buffer, np.zeros(1, np.uint8), 0, array.nbytes))
    return array


def copy_array(queue: cl.CommandQueue, label: str, array: DeviceArray) -> DeviceArray:
    """A copy with the same strides, in a buffer of its own."""
    source = locate(label, array)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, source.high - source.low)
    offset = source.first - source.low
    copy = DeviceArray(queue, array.shape, array.dtype, data=buffer, offset=offset, strides=array.strides)
    copy_span(queue, array, copy)
    return copy


def copy_span(queue: cl.CommandQueue, source: DeviceArray, target: DeviceArray) -> None:
    """Copies between arrays with the same shape and strides, gaps included."""
    read, written = locate("source", source), locate("target", target)
    event = cl.enqueue_copy(
        queue,
        written.buffer,
        read.buffer,
        byte_count=read.high - read.low,
        src_offset=read.low,
        dst_offset=written.low,
        wait_for=[*source.events, *target.events],
    )
    target.add_event(event)
