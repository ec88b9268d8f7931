"""A threadwise copy as loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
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


def lower_copy(op: ThreadwiseCopyOp, b: Builder) -> None:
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
    """Every position if unrolled, or else one position inside the loops that visit them all."""
    shape = views[0].shape
    if unroll:
        if prod(shape) // prod(steps) > MAX_UNROLLED_STEPS:
            raise ArgumentError(f"a copy of {list(shape)} is too large to unroll")
        yield from (list(map(Expr.of, at)) for at in product(*map(range, [0] * len(shape), shape, steps)))
        return
    expressions = [value for view in views for value in view.expressions]
    digits = []
    for dim, variable in enumerate(views[0].dims):
        counts = loop_nest(expressions, variable) if steps[dim] == 1 else [shape[dim] // steps[dim]]
        digits += [(dim, count, steps[dim] * prod(counts[at + 1 :])) for at, count in enumerate(counts)]

    # Digits that bounds checks depend on go outside, so that the inner loops reuse their masks.
    trial = [Expr.var(f"digit{index}", count) for index, (_, count, _) in enumerate(digits)]
    place = [
        Expr.sum((t, weight) for t, (d, _, weight) in zip(trial, digits) if d == dim)
        for dim in range(len(shape))
    ]
    checked = frozenset().union(*(check.value.variables for view in views for check in view.at(place).checks))
    order = sorted(range(len(digits)), key=lambda index: trial[index].variables.isdisjoint(checked))
    at = [Expr() for _ in shape]
    with ExitStack() as loops:
        for dim, count, weight in (digits[index] for index in order):
            at[dim] += loops.enter_context(b.loop("row" if steps[dim] == 1 else "vector", count)) * weight
        yield at


def _transpose_square(
    b: Builder, op: ThreadwiseCopyOp, at: Sequence[Expr], lanes: int, read: int, write: int, unroll: bool
) -> None:
    """A side with checks or jumps goes through a private square in a loop, which keeps the kernel small."""

    def moved(dim: int, by: Expr | int) -> list[Expr]:
        return [value + by if index == dim else value for index, value in enumerate(at)]

    def is_simple(view: SSAValue) -> bool:
        resolved = b.resolver.resolve(view)
        straight = resolved.offset.stride(resolved.dims[read if view is op.source else write]) == 1
        plain = resolved.dtype is resolved.dtype.accumulator and not resolved.casts and not resolved.epilogue
        return unroll or (straight and plain and not resolved.access.checks)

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
    """Each round swaps one bit of the row's number with the same bit of the lane's."""
    lanes, result = len(rows), list(rows)
    for bit in (1 << shift for shift in range(lanes.bit_length() - 1)):
        low = [lane - bit + lanes if lane & bit else lane for lane in range(lanes)]
        for row in (row for row in range(lanes) if not row & bit):
            pair = [result[row], result[row | bit]]
            result[row] = b.value(ShuffleOp(pair, low), "line")
            result[row | bit] = b.value(ShuffleOp(pair, [pick + bit for pick in low]), "line")
    return result
