"""A threadwise GEMM as a loop over k, with all of C in SSA values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from math import prod

from xdsl.ir import SSAValue

from miopen_ir.algebra import Access, Expr
from miopen_ir.algebra.access import loop_nest
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.flat import ShuffleOp
from miopen_ir.dialect.kernel import ThreadwiseGemmOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.params import MAX_UNROLLED
from miopen_ir.passes.analysis.traits import AXES, ceil_div
from miopen_ir.passes.builders.arithmetic import lane_variable
from miopen_ir.passes.builders.builder import Builder

MAX_UNROLLED_PRODUCTS = 8192
_STRETCHES = sorted(range(4, 33), key=lambda steps: abs(steps - 16))

_Element = tuple[int, int, int]  # g, the step of k, and m or n


def lower_gemm(op: ThreadwiseGemmOp, b: Builder) -> None:
    lanes, axis = plain(op.lanes), plain(op.vector)
    step = {name: lanes if name == axis else 1 for name in "gmnk"}
    count = {name: size // step[name] for name, size in op.sizes.items()}
    unroll, accumulate = bool(op.unroll), bool(op.accumulate)
    tile = count["g"] * count["m"] * count["n"]
    if tile > MAX_UNROLLED or (unroll and tile * count["k"] > MAX_UNROLLED_PRODUCTS):
        raise ArgumentError(f"a register tile of {tile} values and {count['k']} steps is too large to unroll")
    cells = list(product(*(range(0, op.sizes[name], step[name]) for name in "gmn")))
    c_lanes, c_along = (1, -1) if axis == "k" else (lanes, AXES["c"].index(axis))

    def operand(role: str, g: int, k: Expr | int, free: int) -> SSAValue:
        along = AXES[role].find(axis)
        value = b.load(getattr(op, role), [g, k * step["k"], free], lanes if along >= 0 else 1, along, role)
        return b.broadcast(value, lanes)

    def multiply(k: Expr, sums: Sequence[SSAValue]) -> list[SSAValue]:
        once = cache(operand)
        return [
            b.multiply_add(once("a", g, k, m), once("b", g, k, n), total)
            for (g, m, n), total in zip(cells, sums)
        ]

    def finish(cell: tuple[int, ...], total: SSAValue) -> None:
        if axis == "k":
            total = _sum_of_lanes(b, total)
            total = b.plus(total, b.load(op.c, cell, c_lanes)) if accumulate else total
        b.store(total, op.c, cell, c_along)

    def nest(counts: Sequence[int], k: Expr, sums: Sequence[SSAValue]) -> Sequence[SSAValue]:
        if not counts:
            return multiply(k, sums)
        if len(counts) == 1 and op.ahead:
            _prefetch(b, op.ahead, k // counts[0], count["k"] // counts[0])
        below, each = prod(counts[1:]), 1 if counts[1:] else plain(op.steps) or 1
        return b.fold(
            "k", counts[0], sums, lambda at, inner: nest(counts[1:], k + at * below, inner), unroll=each
        )

    sums: Sequence[SSAValue] = [b.number(0, types.dtype_of(op.c).accumulator, lanes)] * len(cells)
    if accumulate and axis != "k":
        sums = [b.load(op.c, cell, lanes, c_along, "sum") for cell in cells]
    if unroll:
        totals, left, once = dict(zip(cells, sums)), dict.fromkeys(cells, count["k"]), cache(operand)
        for (g, m, n), from_a, from_b in _unrolled_products(op, b, cells, step):
            totals[g, m, n] = b.multiply_add(once("a", *from_a), once("b", *from_b), totals[g, m, n])
            left[g, m, n] -= 1
            if not left[g, m, n]:
                finish((g, m, n), totals[g, m, n])
        return
    views = [b.resolver.resolve(op.a), b.resolver.resolve(op.b)]
    expressions = [value for view in views for value in view.access.expressions]
    *outer, inner = loop_nest(expressions, views[0].dims[1])
    *outer, inner = [count["k"]] if inner % step["k"] else [*outer, inner // step["k"]]
    # Prefetches go between short stretches of the loop: in one burst they would wait on each other.
    stretch = next((steps for steps in _STRETCHES if inner % steps == 0 and op.ahead), inner)
    for cell, total in zip(cells, nest([*outer, inner // stretch, stretch], Expr(), sums)):
        finish(cell, total)


def _unrolled_products(
    op: ThreadwiseGemmOp, b: Builder, cells: Sequence[tuple[int, ...]], step: Mapping[str, int]
) -> list[tuple[tuple[int, ...], _Element, _Element]]:
    """Each product's cell and its elements of A and B, in the order in which the vectors lie in memory.

    Where taps overlap, several elements are one load, and the first of them stands for all. This order
    has all its uses side by side, and finishes the cells one by one, so that few registers are live.
    """
    axis, lanes = plain(op.vector), max(step.values())
    first: dict[tuple[str, Access], _Element] = {}

    @cache
    def find(role: str, g: int, k: int, free: int) -> tuple[int, _Element]:
        at = [g, k * step["k"], free]
        lane = [Expr.of(lane_variable(lanes)) * (name == axis) for name in AXES[role]]
        access = b.resolver.resolve(getattr(op, role)).at([along + start for start, along in zip(at, lane)])
        return access.coordinates[0].constant, first.setdefault((role, access), (g, k, free))

    products = [
        ((g, m, n), find("a", g, k, m), find("b", g, k, n))
        for k in range(op.sizes["k"] // step["k"])
        for g, m, n in cells
    ]
    if lanes > 1:
        products.sort(key=lambda found: found[1 if axis == "m" else 2][0])
    return [(cell, from_a, from_b) for cell, (_, from_a), (_, from_b) in products]


def _prefetch(b: Builder, views: Sequence[SSAValue], turn: Expr, turns: int) -> None:
    for view in views:
        each = ceil_div(types.shape_of(view)[0], turns)
        with b.loop("line", each) as line:
            b.prefetch(view, [turn * each + line])


def _sum_of_lanes(b: Builder, value: SSAValue) -> SSAValue:
    while (half := types.lanes_of(value) // 2) >= 1:
        low, high = (b.value(ShuffleOp([value], range(start, start + half))) for start in (0, half))
        value = b.plus(low, high)
    return value
