"""How the loops of a nest index a tensor, and the view that shows the tensor in the loops' coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.algebra import rearrange
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.scalar_values import Array
from miopen_ir.support.integers import ceil_div

MAX_PIECES = 16
"""The most slices that are joined to follow irregular indices. Padding by reflection needs three."""

Order = Sequence[int | None]
"""The loop that runs along each dimension of a tensor. None stands for a dimension of size 1 with no loop."""


class Linear(NamedTuple):
    """An index that is `constant` plus the sum of each loop's index times its factor."""

    factors: dict[int, int]
    constant: int = 0

    @property
    def loop(self) -> int | None:
        """The loop, if the index is that loop's own."""
        return next(iter(self.factors)) if list(self.factors.values()) == [1] and not self.constant else None

    def values(self, sizes: Sequence[int]) -> Array:
        """The index at each point of a nest whose loops have these sizes."""
        terms = (loop_indices(sizes, loop) * factor for loop, factor in self.factors.items())
        return np.asarray(sum(terms, self.constant))


Index = Linear | Array
"""An array gives the index at each point of the nest, and has size 1 along the loops that do not matter."""


def along(loop: int) -> Linear:
    return Linear({loop: 1})


def loop_indices(sizes: Sequence[int], loop: int) -> Array:
    return np.arange(sizes[loop]).reshape([-1 if other == loop else 1 for other in range(len(sizes))])


def broadcasting(shape: Sequence[int], sizes: Sequence[int]) -> list[Linear]:
    """The indices that broadcast a tensor over the nest, by NumPy's rule."""
    added = len(sizes) - len(shape)
    return [along(loop) if size == sizes[loop] else Linear({}) for loop, size in enumerate(shape, added)]


@dataclass(frozen=True)
class Read:
    """A tensor, and for each of its dimensions the index at which the nest reads it."""

    tensor: SSAValue
    indices: Sequence[Linear]

    @property
    def loops(self) -> list[int]:
        """The loops that the indices use, each as often as it is used."""
        return [loop for index in self.indices for loop in index.factors]

    def view(self, builder: TensorBuilder, sizes: Sequence[int], order: Order) -> SSAValue:
        """What is read, with a dimension for each entry of `order`. The other loops stay at 0."""
        tensor, indices = self.tensor, self.indices
        if len(set(self.loops)) < len(self.loops):
            tensor, indices = self._flattened(builder)
        dims = {loop: dim for dim, loop in enumerate(order) if loop is not None}
        sums = [
            ({dims[loop]: factor for loop, factor in factors.items() if loop in dims}, constant)
            for factors, constant in indices
        ]
        return builder.view(tensor, rearrange.embedded(shape_of(tensor), sizes_in(order, sizes), sums))

    def _flattened(self, builder: TensorBuilder) -> tuple[SSAValue, list[Linear]]:
        """The same read with one index. A transform cannot send one loop to two dimensions of a diagonal."""
        shape = shape_of(self.tensor)
        strided = list(zip(self.indices, packed_strides(shape)))
        factors = {
            loop: sum(index.factors.get(loop, 0) * stride for index, stride in strided) for loop in self.loops
        }
        start = sum(index.constant * stride for index, stride in strided)
        return builder.reshape(self.tensor, [int(np.prod(shape))]), [Linear(factors, start)]


def sizes_in(order: Order, sizes: Sequence[int]) -> list[int]:
    return [1 if loop is None else sizes[loop] for loop in order]


def read_at(builder: TensorBuilder, tensor: SSAValue, indices: Sequence[Index], sizes: Sequence[int]) -> Read:
    """Makes every index linear. Where one is not, the tensor is first rearranged along that dimension."""
    linear = []
    for dim, index in enumerate(indices):
        found = index if isinstance(index, Linear) else _as_linear(index, sizes)
        if found is None:
            assert not isinstance(index, Linear)
            loops = [loop for loop, size in enumerate(index.shape) if size > 1]
            if len(loops) > 1:
                raise ArgumentError("an index that depends on several loops must be linear in them")
            tensor, found = _taken(builder, tensor, dim, index.reshape(-1)), along(loops[0])
        linear.append(found)
    return Read(tensor, linear)


def _as_linear(index: Array, sizes: Sequence[int]) -> Linear | None:
    first = int(index.flat[0])
    steps = {loop: int(index.take(1, loop).flat[0]) - first for loop, n in enumerate(index.shape) if n > 1}
    guess = Linear({loop: step for loop, step in steps.items() if step}, first)
    return guess if (guess.values(sizes) == index).all() else None


def _taken(builder: TensorBuilder, tensor: SSAValue, dim: int, wanted: Array) -> SSAValue:
    """`numpy.take`, for indices that repeat each element, repeat the whole, or form a few even runs."""
    size, positions = shape_of(tensor)[dim], np.arange(len(wanted))
    repeats = int(np.argmax(wanted != wanted[0]))
    if np.array_equal(wanted, positions // repeats):
        return _reindexed(builder, tensor, dim, [int(wanted[-1]) + 1, repeats], [1, 0], 0, len(wanted))
    if np.array_equal(wanted, positions % size):
        return _reindexed(builder, tensor, dim, [ceil_div(len(wanted), size), size], [0, 1], 0, len(wanted))
    pieces: list[SSAValue] = []
    while len(wanted):
        if len(pieces) == MAX_PIECES:
            raise ArgumentError("its indices are too irregular for a view, and there is no gather")
        steps = np.diff(wanted)
        step = int(steps[0]) if len(steps) else 1
        length = 1 + int(np.argmax(np.append(steps != step, True)))
        pieces.append(_reindexed(builder, tensor, dim, [length], [step], int(wanted[0]), length))
        wanted = wanted[length:]
    return builder.concat(pieces, dim)


def _reindexed(
    builder: TensorBuilder,
    tensor: SSAValue,
    dim: int,
    counts: Sequence[int],
    steps: Sequence[int],
    start: int,
    length: int,
) -> SSAValue:
    """Walks `dim` from `start` in loops of these counts and steps, and keeps the first `length` elements."""
    shape = shape_of(tensor)
    sizes = [*shape, *counts]
    walk = range(len(shape), len(sizes))
    indices = [along(other) for other in range(len(shape))]
    indices[dim] = Linear({loop: step for loop, step in zip(walk, steps) if step}, start)
    walked = Read(tensor, indices).view(builder, sizes, [*range(dim), *walk, *range(dim + 1, len(shape))])
    merged = [*shape[:dim], int(np.prod(counts)), *shape[dim + 1 :]]
    kept = [range(length if other == dim else size) for other, size in enumerate(merged)]
    return builder.slice(builder.reshape(walked, merged), kept)
