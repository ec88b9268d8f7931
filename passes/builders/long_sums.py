"""Adds up many floats in levels, so that the error does not grow with their number.

Each addition rounds the running sum. When the terms have one sign those errors pile up: after n additions
they can reach n * 2**-24 of the sum, and past 2**24 equal terms the sum stops growing at all. So a long sum
is cut into runs of a few hundred terms. Each run starts from zero, the runs' sums are added up in the same
way, and so on. A term then passes through a few hundred additions on each of a few levels, which keeps the
error below 1e-4 of the sum of the terms' sizes. The order is fixed, so every run gives the same bits.

`sum_in_levels` is for sums that are SSA values, and `BufferLevels` for sums that are kept in a buffer.

A loop whose length is a run-time size gets the levels for many times its typical length. Its launch then has
the condition that it is no longer than those can take.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from math import prod

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.model.dtypes import DType
from miopen_ir.model.sizes import highest, is_dynamic, typical
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.support.integers import ceil_div

MAX_PLAIN_TERMS = 1200
"""A sum of this many terms needs no levels. It is off by at most 7.2e-5, which leaves room for a split K."""

MAX_RUN = 600
"""The most terms in one run of a longer sum."""

MAX_PARTS = 256
"""The most sums of the level below that one sum of a higher level takes."""

HEADROOM = 8
"""A run-time length gets the levels for at least this many times its typical value."""

Values = Sequence[SSAValue]
AddTerms = Callable[[Sequence[int], Expr, Values], Values]
"""Builds a nest of loops with these trip counts, which adds terms from this number on to these sums."""


def is_long(terms: int, dtype: DType, max_plain_terms: int = MAX_PLAIN_TERMS) -> bool:
    """Whether a sum needs levels. One of integers never does, as it does not round."""
    return highest(terms) > max_plain_terms and not dtype.is_integer


def sum_in_levels(
    b: Builder, counts: Sequence[int], zeros: Values, add_terms: AddTerms, max_run: int = MAX_RUN
) -> Values:
    """Builds the sums that `add_terms(counts, Expr(), zeros)` would, but in runs of at most `max_run` terms.

    `counts` are the trip counts of the loop nest, outermost first. Each loop is cut into parts by itself, so
    an address that has no division in the whole nest has none in its parts.
    """

    def total(counts: Sequence[int], first: Expr) -> Values:
        if highest(prod(counts)) <= max_run:
            return add_terms(counts, first, zeros)
        trips, *inner = counts
        if trips == 1:
            return total(inner, first)
        terms_in_a_trip = prod(inner)
        trips_in_a_run = max_run // highest(terms_in_a_trip)
        if is_dynamic(trips):
            size = _trips_in_a_part_at_run_time(b, trips, trips_in_a_run)
        else:
            size = _trips_in_a_part(trips, trips_in_a_run)

        def add_part(start: Expr, size: int, sums: Values) -> Values:
            part = total([size, *inner], first + start * terms_in_a_trip)
            return [b.plus(so_far, more) for so_far, more in zip(sums, part)]

        parts, rest = divmod(trips, size)
        sums = b.fold("part", parts, zeros, lambda part, sums: add_part(part * size, size, sums), "total")
        return add_part(Expr.of(parts * size), rest, sums) if rest else sums

    return total(counts, Expr())


def _trips_in_a_part(trips: int, trips_in_a_run: int) -> int:
    """How many trips go into each part of a long loop.

    A part is one run, unless that makes more than `MAX_PARTS`. A size that divides `trips` is preferred,
    because a shorter last part needs code of its own.
    """
    fewest = ceil_div(trips, MAX_PARTS)
    if fewest <= trips_in_a_run:
        sizes = range(trips_in_a_run, max(fewest - 1, trips_in_a_run // 2), -1)
    else:
        sizes = range(fewest, fewest + min(fewest, MAX_PARTS))
    return next((size for size in sizes if trips % size == 0), sizes[0])


def _trips_in_a_part_at_run_time(b: Builder, trips: int, trips_in_a_run: int) -> int:
    """A part is one run, or one trip, unless the typical length with its headroom makes too many of those."""
    size, planned = max(trips_in_a_run, 1), min(HEADROOM * typical(trips), highest(trips))
    while size * MAX_PARTS < planned:
        size *= MAX_PARTS
    b.require_at_most(trips, size * MAX_PARTS)
    return size


class BufferLevels:
    """The higher levels of sums that a loop of `steps` adds up in a buffer, for one item by itself.

    Create it before the loop, call `carry` at the end of each step, and `finish` after the loop. Every
    `steps_in_a_run` steps the sums move to the next level, which is a private buffer. A loop that is no
    longer than one run gets no code at all.

    `sums` has three dimensions, and vectors of `lanes` run along the last. With `unroll`, every access has a
    constant index, so that the buffers can be registers.
    """

    def __init__(
        self, b: Builder, sums: SSAValue, steps: int, steps_in_a_run: int, lanes: int, unroll: bool = False
    ) -> None:
        self.b, self.lanes, self.unroll = b, lanes, unroll
        self.shape, self.dtype = types.shape_of(sums), types.dtype_of(sums)
        self.levels = [sums]
        self.periods: list[int] = []  # For each level but the last, the steps after which it moves up.
        period = steps_in_a_run
        planned = self._planned_steps(steps, steps_in_a_run)
        while period < planned:
            self.periods.append(period)
            self.levels.append(b.alloc("totals", "private", self.shape, self.dtype))
            period *= MAX_PARTS
        b.require_at_most(steps, period)
        for level in self.levels[1:]:
            self._clear(level)

    def _planned_steps(self, steps: int, steps_in_a_run: int) -> int:
        """The length of loop that the levels are made for."""
        if not is_dynamic(steps):
            return steps
        if steps_in_a_run == steps:  # That is how a caller asks for no levels.
            return 0
        # A spare level lets the kernel serve far longer sums. With Winograd's planes it costs too much.
        least = steps_in_a_run + 1 if self.shape[0] == 1 else 0
        return max(HEADROOM * typical(steps), least)

    def carry(self, step: Expr) -> None:
        for period, (lower, higher) in zip(self.periods, pairwise(self.levels)):
            with self.b.when(step % period, low=period - 1):
                self._add(lower, higher)
                self._clear(lower)

    def finish(self) -> None:
        """Leaves the whole sums in the buffer that the loop added to."""
        for level in self.levels[1:]:
            self._add(level, self.levels[0])

    def _add(self, source: SSAValue, target: SSAValue) -> None:
        b, lanes = self.b, self.lanes
        self._store_each_vector(
            target, lambda at: b.plus(b.load(target, at, lanes), b.load(source, at, lanes))
        )

    def _clear(self, target: SSAValue) -> None:
        self._store_each_vector(target, lambda _: self.b.number(0, self.dtype, self.lanes))

    def _store_each_vector(self, target: SSAValue, value_at: Callable[[Sequence[Expr]], SSAValue]) -> None:
        b, (planes, rows, columns) = self.b, self.shape
        vectors = columns // self.lanes

        def store(plane: Expr, row: Expr, vector: Expr) -> None:
            at = [plane, row, vector * self.lanes]
            b.store(value_at(at), target, at)

        if self.unroll:
            for place in product(range(planes), range(rows), range(vectors)):
                store(*map(Expr.of, place))
            return
        with (
            b.loop("plane", planes) as plane,
            b.loop("row", rows) as row,
            b.loop("vector", vectors) as vector,
        ):
            store(plane, row, vector)
