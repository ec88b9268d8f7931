"""Where a tensor's elements lie in memory.

Dimensions are single letters. Activations have n, g, c (input) or k (output), and d, h, w. Filters have
g, k, c and z, y, x. Channel dimensions count per group.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType

Role = Literal["in", "out", "inout", "scratch"]

_WITH_GROUP = {"nchw": "ngchw", "nkhw": "ngkhw", "nhwc": "nhwgc", "nhwk": "nhwgk"}
_WITH_GROUP |= {"ncdhw": "ngcdhw", "nkdhw": "ngkdhw", "ndhwc": "ndhwgc", "ndhwk": "ndhwgk"}
_WITH_GROUP |= {"ncw": "ngcw", "nkw": "ngkw", "nwc": "nwgc", "nwk": "nwgk"}


def packed_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple([prod(shape[axis + 1 :]) for axis in range(len(shape))])


def span(shape: Sequence[int], strides: Sequence[int], offset: int) -> int:
    """How many elements a buffer needs, from its start to the tensor's highest address."""
    return offset + 1 + sum((size - 1) * stride for size, stride in zip(shape, strides) if stride >= 0)


def least_offset(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The offset that puts the tensor's lowest address at the start of its buffer."""
    return -sum((size - 1) * stride for size, stride in zip(shape, strides) if stride < 0)


def may_overlap(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """False if each stride clears all that the smaller ones reach, as in any slice of a packed array."""
    reach = 0
    for stride, size in sorted((abs(stride), size) for size, stride in zip(shape, strides) if size > 1):
        if stride <= reach:
            return True
        reach += (size - 1) * stride
    return False


@dataclass(frozen=True)
class Layout:
    """Dimensions in memory order, slowest first. Without `strides` (in elements) the tensor is packed."""

    order: str = ""
    strides: tuple[int, ...] | None = None
    offset: int = 0

    @staticmethod
    def of_strides(dims: str, shape: Sequence[int], strides: Sequence[int]) -> Layout:
        """The layout of a tensor whose buffer starts at its lowest address. Packed ones are recognized."""
        size, stride = dict(zip(dims, shape)), dict(zip(dims, strides))
        # A broadcast dimension is no fast one, and the stride of a single element means nothing.
        order = sorted((d for d in dims if size[d] > 1), key=lambda d: (stride[d] != 0, -abs(stride[d])))
        for position in reversed(range(len(dims))):
            if size[dims[position]] <= 1:
                follower = dims[position + 1 : position + 2]
                before = order.index(follower) if follower else len(order)
                order.insert(before if position else 0, dims[position])
        packed = packed_strides([size[d] for d in order])
        actual = tuple(stride[d] if size[d] > 1 else step for d, step in zip(order, packed))
        if actual == packed:
            return Layout("".join(order))
        return Layout("".join(order), actual, least_offset(shape, strides))

    @staticmethod
    def parse(text: str) -> Layout:
        """Reads what `str` gives: `nhwgc`, or `ngcw:96,48,16,2@0` with strides and an offset."""
        order, _, rest = text.partition(":")
        if not rest:
            return Layout(order)
        strides, _, offset = rest.partition("@")
        try:
            return Layout(order, tuple(int(step) for step in strides.split(",")), int(offset or 0))
        except ValueError:
            raise ArgumentError(f"layout '{text}' is not of the form ORDER:STRIDE,...@OFFSET") from None

    def __str__(self) -> str:
        if self.strides is None:
            return self.order
        return f"{self.order}:{','.join(map(str, self.strides))}@{self.offset}"

    def completed(self, tensor: str, dims: str) -> Layout:
        """This layout as an order of exactly `dims`. An empty one is `dims`; a missing group is added."""
        order = self.order or dims
        if "g" not in order and self.strides is None:
            order = _WITH_GROUP.get(order, "g" + order)
        if sorted(order) != sorted(dims):
            raise ArgumentError(f"{tensor} layout '{self.order}' is not an order of the letters '{dims}'")
        if self.strides is not None and len(self.strides) != len(order):
            raise ArgumentError(f"{tensor} layout '{order}' has {len(self.strides)} strides")
        if self.strides is None and self.offset:
            raise ArgumentError(f"{tensor} layout '{order}' has the offset {self.offset}, but no strides")
        return Layout(order, self.strides, self.offset)

    def renamed(self, old: str, new: str) -> Layout:
        return Layout(self.order.replace(old, new), self.strides, self.offset)


@dataclass(frozen=True)
class Tensor:
    """One buffer of a problem. `dims`, `shape` and `strides` are in logical order, whatever the layout."""

    name: str
    written: bool
    dtype: DType
    dims: str
    shape: tuple[int, ...]
    layout: Layout

    @property
    def memory_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[self.dims.index(dim)] for dim in self.layout.order)

    @property
    def strides(self) -> tuple[int, ...]:
        in_memory_order = self.layout.strides or packed_strides(self.memory_shape)
        return tuple(in_memory_order[self.layout.order.index(dim)] for dim in self.dims)

    @property
    def offset(self) -> int:
        return self.layout.offset

    @property
    def span(self) -> int:
        return (
            prod(self.shape) if self.layout.strides is None else span(self.shape, self.strides, self.offset)
        )

    def check(self) -> None:
        if self.layout.strides is None:
            return
        if self.offset < least_offset(self.shape, self.strides):
            raise ArgumentError(f"{self.name} layout {self.layout} reaches below the start of its buffer")
        if self.written and may_overlap(self.shape, self.strides):
            raise ArgumentError(
                f"{self.name} is written, but overlaps itself: "
                f"sizes {self.memory_shape} in layout {self.layout}"
            )
