"""An array's form: all that decides which kernel can work on it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import packed_strides, span
from miopen_ir.model.sizes import Sizes, all_at

_BY_NUMPY_NAME = {dtype.numpy_name: dtype for dtype in DType}

NamedForms = tuple[tuple[Any, ...], ...]
"""For each array of a call, its name and then the fields of its `Form`. Plain tuples are quicker to make."""


class Form(NamedTuple):
    shape: tuple[int, ...]
    byte_strides: tuple[int, ...]
    dtype: np.dtype[Any]
    lead: int = 0
    """The bytes from the start of the kernel's buffer to the array's lowest address."""

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(stride // self.dtype.itemsize for stride in self.byte_strides)

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def data_bytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def span_bytes(self) -> int:
        """The bytes from the array's lowest address to its highest, with the gaps between its elements."""
        return span(self.shape, [abs(stride) for stride in self.strides], 0) * self.dtype.itemsize

    def at(self, sizes: Sizes) -> Form:
        """The form with a number in place of each formula of run-time sizes."""
        shape, byte_strides = all_at(self.shape, sizes), all_at(self.byte_strides, sizes)
        return Form(shape, byte_strides, self.dtype, self.lead)

    def packed(self) -> Form:
        """The form with no gaps whose axes lie in memory in the same order. An empty axis gets size 1."""
        order = sorted(range(len(self.shape)), key=lambda axis: -abs(self.byte_strides[axis]))
        return packed_form([max(size, 1) for size in self.shape], order, self.dtype)

    def broadcast_to(self, shape: tuple[int, ...]) -> Form:
        """The form of the same memory, repeated along the axes that it lacks or has with size 1."""
        strides = [0 if size == 1 else stride for size, stride in zip(self.shape, self.byte_strides)]
        return self._replace(shape=shape, byte_strides=(*[0] * (len(shape) - len(strides)), *strides))

    def element_type(self, name: str) -> DType:
        """`name` is the array's name in the error, if the kernels have no such type."""
        if self.dtype.name not in _BY_NUMPY_NAME:
            raise ArgumentError(
                f"{name} is {self.dtype}, but the types are float32, float16, bfloat16, int8 and uint8; "
                "convert it with astype"
            )
        return _BY_NUMPY_NAME[self.dtype.name]


def packed_form(shape: Sequence[int], order: Sequence[int], dtype: np.dtype[Any]) -> Form:
    """An array with no gaps, whose axes lie in memory in `order`, slowest first."""
    in_order = packed_strides([max(shape[axis], 1) for axis in order])
    strides = tuple(in_order[order.index(axis)] * dtype.itemsize for axis in range(len(shape)))
    return Form(tuple(shape), strides, dtype)


def axis_order(activation: Form) -> tuple[int, ...]:
    """The axes of an (N, C, *spatial) array in memory order, slowest first, for a result to follow."""
    shape, strides = activation.shape, activation.byte_strides
    axes = tuple(range(len(shape)))
    # The stride of a broadcast axis, or of an axis with one element, says nothing about the order.
    telling = [axis for axis in axes if shape[axis] > 1 and strides[axis]]
    by_stride = sorted(telling, key=lambda axis: -abs(strides[axis]))

    # Prefer one of the two usual orders. If both agree with the telling axes, the other strides decide.
    channels_first, channels_last = axes, (0, *axes[2:], 1)
    agreeing = [
        order
        for order in (channels_first, channels_last)
        if [axis for axis in order if axis in telling] == by_stride
    ]
    for order in agreeing:
        if packed_form(shape, order, activation.dtype).byte_strides == strides:
            return order
    if agreeing:
        return agreeing[0]

    # In any other order, the axes that say nothing keep their places.
    remaining = iter(by_stride)
    return tuple(next(remaining) if axis in telling else axis for axis in axes)
