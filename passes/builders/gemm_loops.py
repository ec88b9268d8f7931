"""Turns a threadwise GEMM into a loop over k that carries all of C in SSA values."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.algebra.access import loop_nest
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.flat import ShuffleOp
from miopen_ir.dialect.instructions import MultiplyAddOp
from miopen_ir.dialect.kernel import ThreadwiseGemmOp
from miopen_ir.errors import ArgumentError
from miopen_ir.instructions import instruction_named
from miopen_ir.model.params import MAX_UNROLLED
from miopen_ir.model.sizes import is_dynamic, typical
from miopen_ir.passes.analysis.traits import AXES
from miopen_ir.passes.builders.arithmetic import lane_variable
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.long_sums import MAX_RUN, Values, is_long, sum_in_levels
from miopen_ir.support.integers import ceil_div

MAX_UNROLLED_PRODUCTS = 8192

# Prefetches go between short stretches of the loop over k, since in one burst they would wait on each other.
STRETCHES = range(4, 33)
BEST_STRETCH = 16
LINES_IN_A_BURST = 8  # A stretch is shorter than the best if more than this many lines would come before it.

_Cell = tuple[int, ...]  # the g, m and n of one accumulator, or of its first lane
_Element = tuple[int, int, int]  # the g, the step of k, and the m or n of one value of A or B


class _Product(NamedTuple):
    cell: _Cell
    from_a: _Element
    from_b: _Element


def lower_gemm(op: ThreadwiseGemmOp, b: Builder) -> None:
    tile = _RegisterTile(op, b)
    if op.unroll:
        tile.build_unrolled()
    else:
        tile.build_loop()


class _RegisterTile:
    """Vectors of `lanes` run along `axis`. If that is k, each lane keeps a sum of its own until the end."""

    def __init__(self, op: ThreadwiseGemmOp, b: Builder) -> None:
        self.op, self.b = op, b
        self.lanes, self.axis = plain(op.lanes), plain(op.vector)
        self.dtype = types.dtype_of(op.c).accumulator
        self.stride = {name: self.lanes if name == self.axis else 1 for name in "gmnk"}
        self.steps = op.sizes["k"] // self.stride["k"]
        starts = [range(0, op.sizes[name], self.stride[name]) for name in "gmn"]
        count = prod(map(len, starts))
        if count > MAX_UNROLLED or (op.unroll and count * self.steps > MAX_UNROLLED_PRODUCTS):
            raise ArgumentError(
                f"a register tile of {count} values and {self.steps} steps is too large to unroll"
            )
        self.cells: list[_Cell] = list(product(*starts))

    def build_loop(self) -> None:
        op, counts = self.op, self._trip_counts()
        zeros = self._zeros()
        if op.max_run is not None or is_long(self.steps, self.dtype):
            sums = sum_in_levels(self.b, counts, zeros, self._add_products, plain(op.max_run) or MAX_RUN)
            has_c = False
        else:
            has_c = self._starts_from_c
            sums = self._add_products(counts, Expr(), self._load_c() if has_c else zeros)
        for cell, total in zip(self.cells, sums):
            self._store(cell, total, has_c)

    def build_unrolled(self) -> None:
        """Stores each sum as soon as it has its last product, which frees its register."""
        has_c, zeros = self._starts_from_c, self._zeros()
        totals = dict(zip(self.cells, self._load_c() if has_c else zeros))
        missing = dict.fromkeys(self.cells, self.steps)  # the products that each sum still lacks
        load_once = cache(self._load)
        for cell, from_a, from_b in self._products_in_memory_order():
            totals[cell] = self._multiply_add(load_once("a", *from_a), load_once("b", *from_b), totals[cell])
            missing[cell] -= 1
            if missing[cell] == 0:
                self._store(cell, totals[cell], has_c)
                _prefetch(self.b, self.op.ahead, Expr.of(self.cells.index(cell)), len(self.cells))

    @property
    def _starts_from_c(self) -> bool:
        """Whether the sums can start from C's old values. Lanes along k do not match C's elements."""
        return bool(self.op.accumulate) and self.axis != "k"

    def _multiply_add(self, left: SSAValue, right: SSAValue, total: SSAValue) -> SSAValue:
        if self.op.instruction is None:
            return self.b.multiply_add(left, right, total)
        return self.b.value(MultiplyAddOp.of(instruction_named(self.op.instruction.data), left, right, total))

    def _zeros(self) -> Values:
        return [self.b.number(0, self.dtype, self.lanes)] * len(self.cells)

    def _load_c(self) -> Values:
        along = AXES["c"].index(self.axis)
        return [self.b.load(self.op.c, cell, self.lanes, along, "sum") for cell in self.cells]

    def _load(self, role: str, g: int, step: Expr | int, free: int) -> SSAValue:
        """A vector of A or B. An operand that lacks the axis of the vectors is broadcast."""
        along = AXES[role].find(self.axis)
        lanes = self.lanes if self.axis in AXES[role] else 1
        value = self.b.load(getattr(self.op, role), [g, step * self.stride["k"], free], lanes, along, role)
        return self.b.broadcast(value, self.lanes)

    def _store(self, cell: _Cell, total: SSAValue, has_c: bool) -> None:
        """Stores a finished sum. `has_c` says whether it started from the old value of C."""
        b, along = self.b, AXES["c"].find(self.axis)
        if self.axis == "k":
            total = _sum_of_lanes(b, total)
        if self.op.accumulate and not has_c:
            total = b.plus(total, b.load(self.op.c, cell, types.lanes_of(total), along))
        b.store(total, self.op.c, cell, along)

    def _trip_counts(self) -> list[int]:
        """A nest of loops over k, outermost first, that follows the merges in K and so needs no division."""
        views = [self.b.resolver.resolve(self.op.a), self.b.resolver.resolve(self.op.b)]
        expressions = [value for view in views for value in view.access.expressions]
        *outer, innermost = loop_nest(expressions, views[0].dims[1])
        if innermost % self.stride["k"] == 0:
            innermost //= self.stride["k"]
        else:  # Vectors along k would straddle the trips of that nest.
            outer, innermost = [], self.steps
        stretch = innermost  # the steps between two bursts of prefetches
        if lines := sum(types.shape_of(view)[0] for view in self.op.ahead):
            wanted = min(BEST_STRETCH, LINES_IN_A_BURST * typical(self.steps) / lines)
            even = [steps for steps in STRETCHES if innermost % steps == 0]
            stretch = min(even, key=lambda steps: abs(steps - wanted), default=innermost)
        return [*outer, innermost // stretch, stretch]

    def _add_products(self, counts: Sequence[int], first: Expr, sums: Values) -> Values:
        """Builds loops with these trip counts, which add the products from the step `first` on to `sums`."""
        b = self.b
        if not counts:
            load_once = cache(self._load)
            return [
                self._multiply_add(load_once("a", g, first, m), load_once("b", g, first, n), total)
                for (g, m, n), total in zip(self.cells, sums)
            ]
        trips, *inner = counts
        if not inner and self.op.ahead and not is_dynamic(self.steps):
            _prefetch(b, self.op.ahead, first // trips, self.steps // trips)

        def trip(number: Expr, sums: Values) -> Values:
            return self._add_products(inner, first + number * prod(inner), sums)

        unroll = 1 if inner else (plain(self.op.steps) or 1)
        return b.fold("k", trips, sums, trip, unroll=unroll)

    def _products_in_memory_order(self) -> list[_Product]:
        """All the products, in the order in which the vectors that they load lie in memory.

        Where taps overlap, several elements are one load, and the first of them stands for all. This order
        puts all uses of a load side by side, and finishes the cells one by one, so few registers are live.
        """
        first_with: dict[Hashable, _Element] = {}
        offsets: dict[tuple[str, _Element], int] = {}
        lane = Expr.of(lane_variable(self.lanes))

        @cache
        def element(role: str, g: int, step: int, free: int) -> _Element:
            starts = zip((g, step * self.stride["k"], free), AXES[role])
            at = [lane + start if axis == self.axis else Expr.of(start) for start, axis in starts]
            view = self.b.resolver.resolve(getattr(self.op, role))
            reads = [part.placed(at) for part in view.parts or (view,)]
            # Two elements that fail the same check may still show different fills: a zero point, or zero.
            key = tuple((read.access, read.fills) for read in reads)
            found = first_with.setdefault((role, key), (g, step, free))
            offsets[role, found] = typical(reads[0].offset.constant)
            return found

        products = [
            _Product((g, m, n), element("a", g, step, m), element("b", g, step, n))
            for step in range(self.steps)
            for g, m, n in self.cells
        ]
        if self.lanes > 1 and self.axis == "m":
            products.sort(key=lambda found: offsets["a", found.from_a])
        elif self.lanes > 1:
            products.sort(key=lambda found: offsets["b", found.from_b])
        return products


def _prefetch(b: Builder, views: Sequence[SSAValue], turn: Expr, turns: int) -> None:
    """Prefetches the share of each view that belongs to one of `turns`."""
    for view in views:
        lines = ceil_div(types.shape_of(view)[0], turns)
        if lines <= LINES_IN_A_BURST:
            for number in range(lines):
                b.prefetch(view, [turn * lines + number])
        else:
            with b.loop("line", lines) as line:
                b.prefetch(view, [turn * lines + line])


def _sum_of_lanes(b: Builder, value: SSAValue) -> SSAValue:
    while (half := types.lanes_of(value) // 2) >= 1:
        low, high = (b.value(ShuffleOp([value], range(start, start + half))) for start in (0, half))
        value = b.plus(low, high)
    return value
