"""A threadwise copy as loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from math import prod

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.algebra.access import loop_nest
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.flat import ShuffleOp
from miopen_ir.dialect.kernel import ThreadwiseCopyOp
from miopen_ir.dialect.matrices import get_matrix
from miopen_ir.errors import ArgumentError
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.matrix_loops import apply_matrix

MAX_UNROLLED_STEPS = 4096


@dataclass(frozen=True)
class _Loop:
    """Each of the `count` trips moves `stride` further along the dimension `dim`."""

    dim: int
    count: int
    stride: int


def lower_copy(op: ThreadwiseCopyOp, b: Builder) -> None:
    """Each step of the copy moves one vector, or a square that it transposes, or all planes of a matrix."""
    lanes, read, write = plain(op.lanes), plain(op.read_dim), plain(op.write_dim)
    unroll = bool(op.unroll)
    steps = [lanes if dim in (read, write) else 1 for dim in range(len(types.shape_of(op.source)))]
    views = [b.resolver.resolve(op.source), b.resolver.resolve(op.target)]
    matrix = get_matrix(op)
    if matrix is not None:
        steps[0] = views[0].shape[0]
    for at in _positions(b, views, steps, unroll):
        if matrix is not None:
            apply_matrix(b, op.source, op.target, matrix, at, lanes, read)
        elif read == write or lanes == 1:
            b.store(b.load(op.source, at, lanes, read), op.target, at, write)
        else:
            _transpose_square(b, op, at, lanes, read, write, unroll)


def _positions(
    b: Builder, views: Sequence[Resolved], steps: Sequence[int], unroll: bool
) -> Iterator[list[Expr]]:
    """Yields where a step starts: each place in turn if unrolled, or else once, inside loops over them all.

    `steps` says how far one step reaches along each dimension.
    """
    shape = views[0].shape
    if unroll:
        if prod(shape) // prod(steps) > MAX_UNROLLED_STEPS:
            raise ArgumentError(f"a copy of {list(shape)} is too large to unroll")
        starts = [range(0, size, step) for size, step in zip(shape, steps)]
        yield from (list(map(Expr.of, start)) for start in product(*starts))
        return
    expressions = [value for view in views for value in view.expressions]
    loops = []
    for dim, variable in enumerate(views[0].dims):
        # A merged dimension gets a loop for each of its parts, which leaves no division in the addresses.
        counts = loop_nest(expressions, variable) if steps[dim] == 1 else [shape[dim] // steps[dim]]
        loops += [_Loop(dim, count, steps[dim] * prod(counts[at + 1 :])) for at, count in enumerate(counts)]
    at = [Expr() for _ in shape]
    with ExitStack() as nest:
        for loop in _checked_loops_first(loops, views):
            name = "row" if steps[loop.dim] == 1 else "vector"
            at[loop.dim] += nest.enter_context(b.loop(name, loop.count)) * loop.stride
        yield at


def _checked_loops_first(loops: Sequence[_Loop], views: Sequence[Resolved]) -> list[_Loop]:
    """Loops that bounds checks depend on go outside, so that the inner loops reuse their masks."""
    counters = [Expr.var(f"digit{index}", loop.count) for index, loop in enumerate(loops)]
    place = [
        Expr.sum((counter, loop.stride) for counter, loop in zip(counters, loops) if loop.dim == dim)
        for dim in range(len(views[0].shape))
    ]
    checked = frozenset().union(*(check.value.variables for view in views for check in view.at(place).checks))
    ordered = sorted(zip(counters, loops), key=lambda pair: pair[0].variables.isdisjoint(checked))
    return [loop for _, loop in ordered]


def _transpose_square(
    b: Builder, op: ThreadwiseCopyOp, at: Sequence[Expr], lanes: int, read: int, write: int, unroll: bool
) -> None:
    """Loads a square of `lanes` vectors along `read`, and stores it as vectors along `write`.

    The loads and stores of a side are unrolled only if they are simple. A side with checks, strides or
    conversions goes through a private square in a loop instead, which keeps the kernel small.
    """

    def moved(dim: int, by: Expr | int) -> list[Expr]:
        return [value + by if index == dim else value for index, value in enumerate(at)]

    def is_simple(view: SSAValue) -> bool:
        resolved = b.resolver.resolve(view)
        along = read if view is op.source else write
        is_contiguous = resolved.offset.stride(resolved.dims[along]) == 1
        is_converted = resolved.dtype is not resolved.dtype.accumulator or resolved.casts or resolved.epilogue
        return unroll or (is_contiguous and not (is_converted or resolved.packing or resolved.access.checks))

    def square() -> SSAValue:
        return b.alloc("square", "private", (lanes, lanes), types.dtype_of(op.source).accumulator)

    if is_simple(op.source):
        rows = [b.load(op.source, moved(write, row), lanes, read, "line") for row in range(lanes)]
    else:
        staged = square()
        with b.loop("row", lanes) as row:
            b.store(b.load(op.source, moved(write, row), lanes, read), staged, [row, 0])
        rows = [b.load(staged, [row, 0], lanes, name="line") for row in range(lanes)]
    columns = transpose(b, rows)
    if is_simple(op.target):
        for index, column in enumerate(columns):
            b.store(column, op.target, moved(read, index), write)
    else:
        staged = square()
        for index, column in enumerate(columns):
            b.store(column, staged, [index, 0])
        with b.loop("row", lanes) as row:
            b.store(b.load(staged, [row, 0], lanes), op.target, moved(read, row), write)


def transpose(b: Builder, rows: Sequence[SSAValue]) -> list[SSAValue]:
    """The columns of a square. Each round swaps one bit of the row's number with that bit of the lane's."""
    lanes, result = len(rows), list(rows)
    for bit in (1 << shift for shift in range(lanes.bit_length() - 1)):
        low = [lane - bit + lanes if lane & bit else lane for lane in range(lanes)]
        for row in (row for row in range(lanes) if not row & bit):
            pair = [result[row], result[row | bit]]
            result[row] = b.value(ShuffleOp(pair, low), "line")
            result[row | bit] = b.value(ShuffleOp(pair, [pick + bit for pick in low]), "line")
    return result
