"""All that a kernel needs to know of an array, and what follows from that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import packed_strides

_BY_NUMPY_NAME = {dtype.numpy_name: dtype for dtype in DType}


class Form(NamedTuple):
    """`lead` counts the bytes from the start of the kernel's buffer to the array's lowest address."""

    shape: tuple[int, ...]
    byte_strides: tuple[int, ...]
    dtype: np.dtype[Any]
    lead: int = 0

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(stride // self.dtype.itemsize for stride in self.byte_strides)

    def element_type(self, name: str) -> DType:
        if self.dtype.name not in _BY_NUMPY_NAME:
            raise ArgumentError(
                f"{name} is {self.dtype}, but the types are float32, float16, bfloat16 and int8; "
                "convert it with astype"
            )
        return _BY_NUMPY_NAME[self.dtype.name]


def packed_form(shape: Sequence[int], order: Sequence[int], dtype: np.dtype[Any]) -> Form:
    """An array with no gaps, whose axes lie in memory in `order`, slowest first."""
    in_order = packed_strides([max(shape[axis], 1) for axis in order])
    strides = tuple(in_order[order.index(axis)] * dtype.itemsize for axis in range(len(shape)))
    return Form(tuple(shape), strides, dtype)


def axis_order(activation: Form) -> tuple[int, ...]:
    """The axes of an (N, C, *spatial) array in memory order, for a result to follow."""
    shape, strides = activation.shape, activation.byte_strides
    axes = tuple(range(len(shape)))
    channels_last = (0, *axes[2:], 1)
    # The stride of a broadcast axis, or of a single element, says nothing about the order.
    telling = [axis for axis in axes if shape[axis] > 1 and strides[axis]]
    by_stride = sorted(telling, key=lambda axis: -abs(strides[axis]))
    fitting = [order for order in (axes, channels_last) if [a for a in order if a in telling] == by_stride]
    if fitting:
        exact = [order for order in fitting if packed_form(shape, order, activation.dtype)[1] == strides]
        return (exact or fitting)[0]
    remaining = iter(by_stride)
    return tuple(next(remaining) if axis in telling else axis for axis in axes)
