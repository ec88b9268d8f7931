"""PyOpenCL's arrays as kernel arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import least_offset, span
from miopen_ir.runtime.opencl import cl

# isort: split
from pyopencl.array import Array as DeviceArray

__all__ = ["DeviceArray", "Location", "copy_array", "copy_span", "fill_zeros", "locate", "new_array"]


class Location(NamedTuple):
    """Where an array lies in an OpenCL buffer. For an array in a sub-buffer, `buffer` is the parent.

    All are offsets in bytes. The array reaches from `low` up to `high`, and `first` is its element with all
    indices 0. That differs from `low` if a stride is negative.
    """

    buffer: cl.Buffer
    first: int
    low: int
    high: int

    def lead(self, queue: cl.CommandQueue) -> int:
        """The bytes before the array in `argument`, since a sub-buffer must start at an aligned offset."""
        alignment_in_bits = queue.device.mem_base_addr_align
        return self.low % (alignment_in_bits // 8)

    def argument(self, queue: cl.CommandQueue) -> cl.Buffer:
        """The buffer or sub-buffer that a kernel gets."""
        start = self.low - self.lead(queue)
        return self.buffer.get_sub_region(start, self.high - start) if start else self.buffer


def locate(label: str, array: DeviceArray) -> Location:
    """`label` is the array's name in error messages."""
    buffer: Any = array.base_data
    first, size = array.offset, array.dtype.itemsize
    if not isinstance(buffer, cl.Buffer):
        if not isinstance(buffer, cl.MemoryObjectHolder):
            raise ArgumentError(f"{label} is in shared virtual memory, but must be in an OpenCL buffer")
        buffer = cl.Buffer.from_int_ptr(buffer.int_ptr)  # The memory comes from a pool.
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


def uploaded(vector: np.ndarray[Any, Any], beside: DeviceArray) -> DeviceArray:
    """A copy of a NumPy vector, in the context and on the queue of another array."""
    assert beside.context is not None
    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    buffer = cl.Buffer(beside.context, flags, hostbuf=vector) if vector.size else None
    return DeviceArray(beside.queue or beside.context, vector.shape, vector.dtype, data=buffer)


def fill_zeros(array: DeviceArray) -> DeviceArray:
    """Fills an array that has its buffer to itself, and returns it."""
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
