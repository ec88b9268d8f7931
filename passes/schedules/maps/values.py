"""What one item of a map or a reduction computes, wherever its schedule puts it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import zip_longest
from math import nan, prod

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.flat import InRangeOp, LanesOp, SelectOp, ShuffleOp
from miopen_ir.dialect.fused import Combiner
from miopen_ir.model import scalar
from miopen_ir.model.scalar import Scalar
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.formulas import build_formula
from miopen_ir.passes.builders.long_sums import is_long, sum_in_levels
from miopen_ir.passes.schedules.maps.space import Space
from miopen_ir.support.integers import ceil_div

Place = Mapping[int, Expr]
"""A coordinate for each of some axes."""

Values = Sequence[SSAValue]

MAX_RUN = 256
"""The most trips that one loop adds up in a row. It is below a GEMM's limit because each reduced axis has a
loop of its own, and the rounding errors of them all add up."""

# A formula of up to this many instructions is repeated freely. A larger one would make kernels slow to build.
MAX_SMALL_FORMULA = 8


@dataclass(frozen=True)
class Unrolling:
    terms: int
    """A window of up to this many terms gets no loop."""
    accumulators: int
    """How many independent totals a loop carries, so that no step waits for the one before it."""

    @staticmethod
    def of(space: Space) -> Unrolling:
        is_small = space.formula_size <= MAX_SMALL_FORMULA
        return Unrolling(terms=12, accumulators=4) if is_small else Unrolling(terms=2, accumulators=2)


class Operands:
    """Reads and writes an op's operands in vectors of `lanes` along the axis `along`."""

    def __init__(self, b: Builder, space: Space, lanes: int, along: int) -> None:
        self.b, self.space, self.lanes, self.along = b, space, lanes, along
        self.sources = [space.window(b, source, len(space.axes)) for source in space.sources]
        self.target = space.window(b, space.target, space.kept)

    def load(self, position: int, place: Place) -> SSAValue:
        at = [place[axis] for axis in range(len(self.space.axes))]
        return self.b.load(self.sources[position], at, self.lanes, self.along, "x")

    def evaluate(self, place: Place, loaded: Mapping[int, SSAValue] | None = None) -> SSAValue:
        """The formula's value at `place`. `loaded` has the sources that the caller has read, by position."""
        loaded, positions = loaded or {}, range(len(self.sources))
        arguments = [loaded[at] if at in loaded else self.load(at, place) for at in positions]
        return build_formula(self.b, self.space.formula, arguments, self.lanes)

    def store(self, value: SSAValue, place: Place) -> None:
        along = self.along if self.along in self.space.kept_axes else -1
        self.b.store(value, self.target, [place[axis] for axis in self.space.kept_axes], along)


@dataclass(frozen=True)
class Spread:
    """The reduced axis `axis` is taken `width` terms at a time: by a vector's lanes, or by as many items."""

    axis: int
    width: int
    item: Expr | None = None
    """Which of those items this one is. None means that they are lanes."""


class Reducer:
    """Builds the loops over the reduced axes."""

    def __init__(self, operands: Operands, spread: Spread | None = None) -> None:
        self.operands, self.spread = operands, spread
        self.b, self.space = operands.b, operands.space
        assert self.space.combiner is not None
        self.combiner, self.dtype = self.space.combiner, types.dtype_of(self.space.target).accumulator
        self.unrolling = Unrolling.of(self.space)

    def totals(self, results: Sequence[Place]) -> Values:
        """The total at each of these places. With a spread, each lane or item has only its own part of it."""
        return self._totals_along(self.space.reduced_axes, results)

    def combined(self, values: Values) -> SSAValue:
        if len(values) == 1:
            return values[0]
        formula = _combination(self.combiner, scalar.arguments([self.dtype] * len(values)))
        result = build_formula(self.b, formula, values, types.lanes_of(values[0]))
        result.name_hint = self.combiner
        return result

    def across_lanes(self, value: SSAValue) -> SSAValue:
        while (half := types.lanes_of(value) // 2) >= 1:
            halves = [ShuffleOp([value], range(start, start + half)) for start in (0, half)]
            value = self.combined([self.b.value(op, "half") for op in halves])
        return value

    def over_a_loop(self, trips: int, width: int, values_at: Callable[[Expr], Values]) -> Values:
        """Combines each of the `width` values that `values_at` gives on each trip of a loop."""
        if trips == 1:
            return values_at(Expr())

        def add_terms(counts: Sequence[int], first: Expr, totals: Values) -> Values:
            def step(trip: Expr, so_far: Values) -> Values:
                return [self.combined(pair) for pair in zip(so_far, values_at(first + trip), strict=True)]

            return self.b.fold("term", prod(counts), totals, step, "total")

        identities = [self._identity()] * width
        if self.combiner is Combiner.SUM and is_long(trips, self.dtype, MAX_RUN):
            return sum_in_levels(self.b, [trips], identities, add_terms, MAX_RUN)
        return add_terms([trips], Expr(), identities)

    def _identity(self) -> SSAValue:
        return self.b.number(self.combiner.identity(self.dtype), self.dtype, self.operands.lanes)

    def _width(self, axis: int) -> int:
        return self.spread.width if self.spread and self.spread.axis == axis else 1

    def _totals_along(self, axes: Sequence[int], places: Sequence[Place]) -> Values:
        """One total for each place. The places have a coordinate for every axis but `axes`."""
        if not axes:
            return [self.operands.evaluate(place) for place in places]
        (axis, *inner), extents = axes, self.space.extents
        width = self._width(axis)
        steps, tail = divmod(extents[axis], width)
        own = self.spread.item if width > 1 and self.spread and self.spread.item else Expr()

        def at_step(step: Expr | int) -> Values:
            return self._totals_along(inner, [{**place, axis: own + step * width} for place in places])

        # Each part holds one value for each place.
        copies = len(places) * prod(ceil_div(extents[other], self._width(other)) for other in axes)
        if not is_dynamic(copies) and copies <= self.unrolling.terms:
            parts = [at_step(step) for step in range(steps)]
        else:
            chains = 1 if inner else max(self.unrolling.accumulators // len(places), 1)
            parts = self._in_chains(steps, chains, len(places), at_step)
        if tail:
            parts.append([self._without_excess(value, tail) for value in at_step(steps)])
        return [self.combined(values) for values in zip(*parts)]

    def _in_chains(
        self, steps: int, chains: int, width: int, at_step: Callable[[Expr], Values]
    ) -> list[Values]:
        """Deals the steps out to `chains` totals in turn. Those that are left over make one more."""
        trips, left_over = divmod(steps, chains)

        def at_trip(trip: Expr) -> Values:
            return [value for chain in range(chains) for value in at_step(trip * chains + chain)]

        parts = []
        if trips:
            totals = self.over_a_loop(trips, chains * width, at_trip)
            parts += [totals[chain * width : (chain + 1) * width] for chain in range(chains)]
        if left_over:
            parts.append(self.over_a_loop(left_over, width, lambda step: at_step(step + trips * chains)))
        return parts

    def _without_excess(self, value: SSAValue, wanted: int) -> SSAValue:
        """Drops the terms past the end of the spread axis. They read zeros, which the formula may change."""
        b, spread = self.b, self.spread
        assert spread is not None
        if spread.item is None:
            own = b.value(LanesOp.create(result_types=[types.with_lanes(types.INDEX, spread.width)]))
        else:
            own = b.index(spread.item)
        is_wanted = b.value(InRangeOp(own, None, wanted), "is_term")
        return b.value(SelectOp(is_wanted, value, self._identity()))


def _combination(combiner: Combiner, terms: Sequence[Scalar]) -> Scalar:
    """Combines the terms. A maximum or minimum of floats looks for NaN once, and not at each step.

    Each step is then a CPU's own instruction, and one comparison can look at two terms.
    """
    if combiner is Combiner.SUM or not terms[0].is_float:
        return _in_pairs(combiner.combine, terms)
    loses = "olt" if combiner is Combiner.MAX else "ogt"
    extreme = _in_pairs(lambda x, y: scalar.select(scalar.compare(loses, x, y), y, x), terms)
    pairs = zip_longest(terms[::2], terms[1::2], fillvalue=terms[-1])
    are_numbers = reduce(
        partial(scalar.apply, "arith.andi"), [scalar.compare("ord", *pair) for pair in pairs]
    )
    return scalar.select(are_numbers, extreme, nan)


def _in_pairs(join: Callable[[Scalar, Scalar], Scalar], terms: Sequence[Scalar]) -> Scalar:
    """Joins the terms in pairs, and those in pairs again, so that few steps depend on each other."""
    half = len(terms) // 2
    return join(_in_pairs(join, terms[:half]), _in_pairs(join, terms[half:])) if half else terms[0]
