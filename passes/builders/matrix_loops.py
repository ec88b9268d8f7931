"""One step of a threadwise copy that applies a matrix along its first dimension.

A plane is one coordinate of that dimension. The step loads a vector from each plane, and stores a linear
combination of them to each plane of the target.

Often the planes are interleaved in memory: they are the pixels of a tile, while the lanes of a vector lie in
neighbouring tiles. Whole vectors are then moved as they lie, and shuffles sort them into their planes.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.flat import ShuffleOp
from miopen_ir.dialect.matrices import Matrix
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import Walk
from miopen_ir.passes.builders.builder import Builder

# The numbers of interleaved planes that can be sorted, and how many ways a round of shuffles splits each.
_FACTORS = {2: 2, 3: 3, 4: 2, 9: 3}


def interleaving(view: Resolved, along: int) -> int:
    """How many planes are interleaved for vectors `along` a dimension, or 1 if shuffles cannot help."""
    planes, stride = Walk.along(view, 0), Walk.along(view, along).stride
    return stride if planes.stride == 1 and stride in _FACTORS and stride <= planes.run else 1


def apply_matrix(
    b: Builder, source: SSAValue, target: SSAValue, matrix: Matrix, at: Sequence[Expr], lanes: int, along: int
) -> None:
    """Builds the step at the coordinates `at`, with vectors of `lanes` along the dimension `along`."""
    planes = _load_planes(b, source, at, lanes, along)
    _store_planes(b, [_combination(b, row, planes) for row in matrix], target, at, along)


def _combination(b: Builder, weights: Sequence[float], planes: Sequence[SSAValue]) -> SSAValue:
    """The weighted sum of `planes`. Weights of 1 come first, since they need no multiplication."""
    dtype, lanes = types.dtype_of(planes[0]), types.lanes_of(planes[0])
    total = None
    for weight, plane in sorted(zip(weights, planes), key=lambda term: term[0] != 1):
        if weight == 1:
            total = plane if total is None else b.plus(total, plane)
        elif weight:
            factor = b.number(weight, dtype, lanes)
            total = b.times(factor, plane) if total is None else b.multiply_add(factor, plane, total)
    return b.number(0, dtype, lanes) if total is None else total


def _as_it_lies(
    b: Builder, view: SSAValue, at: Sequence[Expr], first: int, group: int, lanes: int, along: int
) -> SSAValue:
    """A flat window of `group` planes from `first` on, with their elements in the order of memory."""

    def place(index: Expr) -> list[Expr]:
        moved = [value + index // group if dim == along else value for dim, value in enumerate(at)]
        return [index % group + first, *moved[1:]]

    return b.window(view, [group * lanes], place, "interleaved")


def _load_planes(b: Builder, view: SSAValue, at: Sequence[Expr], lanes: int, along: int) -> list[SSAValue]:
    count, group = types.shape_of(view)[0], interleaving(b.resolver.resolve(view), along)
    if group == 1 or lanes == 1:
        return [b.load(view, [plane, *at[1:]], lanes, along, "plane") for plane in range(count)]
    planes: dict[int, SSAValue] = {}
    for start in range(0, count, group):
        first = min(start, count - group)  # a last group that is short overlaps the one before
        mixed = _as_it_lies(b, view, at, first, group, lanes, along)
        vectors = [b.load(mixed, [index * lanes], lanes, name="mixed") for index in range(group)]
        planes = dict(enumerate(_deinterleave(b, vectors), first)) | planes
    return [planes[plane] for plane in range(count)]


def _store_planes(
    b: Builder, planes: Sequence[SSAValue], view: SSAValue, at: Sequence[Expr], along: int
) -> None:
    lanes, group = types.lanes_of(planes[0]), interleaving(b.resolver.resolve(view), along)
    if group == 1 or lanes == 1 or len(planes) % group:  # an epilogue forbids storing an element twice
        for index, plane in enumerate(planes):
            b.store(plane, view, [index, *at[1:]], along)
        return
    for first in range(0, len(planes), group):
        mixed = _as_it_lies(b, view, at, first, group, lanes, along)
        for index, vector in enumerate(_interleave(b, planes[first : first + group])):
            b.store(vector, mixed, [index * lanes])


def _deinterleave(b: Builder, vectors: Sequence[SSAValue]) -> list[SSAValue]:
    """Result r holds the elements r, r + n, r + 2n, ... of the n vectors."""
    if len(vectors) == 1:
        return list(vectors)
    ways, lanes = _FACTORS[len(vectors)], types.lanes_of(vectors[0])
    streams = []
    for way in range(ways):
        picks = range(way, ways * lanes, ways)
        parts = [vectors[first : first + ways] for first in range(0, len(vectors), ways)]
        streams.append(_deinterleave(b, [b.value(ShuffleOp(part, picks), "plane") for part in parts]))
    return [plane for planes in zip(*streams) for plane in planes]


def _interleave(b: Builder, planes: Sequence[SSAValue]) -> list[SSAValue]:
    """The inverse of `_deinterleave`."""
    if len(planes) == 1:
        return list(planes)
    ways, lanes = _FACTORS[len(planes)], types.lanes_of(planes[0])
    picks = [index % ways * lanes + index // ways for index in range(ways * lanes)]
    return [
        b.value(ShuffleOp(parts, picks[first : first + lanes]), "mixed")
        for parts in zip(*(_interleave(b, planes[way::ways]) for way in range(ways)))
        for first in range(0, ways * lanes, lanes)
    ]
