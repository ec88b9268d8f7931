"""Which way the vectors of a map or a reduction run on a CPU. A rough model of cycles chooses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from miopen_ir.model.sizes import highest
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import MASK_CYCLES, Walk
from miopen_ir.passes.schedules.cpu.costs import transpose_cycles
from miopen_ir.passes.schedules.maps.space import Space
from miopen_ir.support.integers import ceil_div

VECTOR_WIDTHS = (16, 8, 4, 1)
MAX_WOVEN = 8  # Weaving n vectors together takes about n * n shuffles.

# These are estimates, in cycles of one core. They only have to tell a good choice from a poor one.
CYCLES_PER_INSTRUCTION = 0.5
CYCLES_TO_HALVE_A_VECTOR = 2.0
STAGING_CYCLES = 2.0  # A transposed vector is stored to a private square, and loaded again.


@dataclass(frozen=True)
class Vectors:
    """Vectors of `lanes` run along the axis `along`.

    The sources at the positions `turned` are instead read along the axis `across`, and transposed.

    If `is_woven`, the last axis is too short to fill a vector, so vectors run on through it and `along`,
    which is the one before it. A source whose address jumps there is read along `along` alone, once for
    each step of the short axis, and shuffles weave those vectors together.
    """

    lanes: int
    along: int
    across: int | None = None
    turned: tuple[int, ...] = ()
    is_woven: bool = False


def choose_vectors(space: Space, max_lanes: int) -> tuple[Vectors, float]:
    """The best choice, and roughly how many cycles one core then takes over the whole op."""
    costs = {choice: _cycles(space, choice) for choice in _choices(space, max_lanes)}
    return min(costs.items(), key=lambda item: item[1])


def runs_straight(view: Resolved) -> bool:
    """Whether the address and the checks take even steps along the last axis."""
    return all(value.stride(view.dims[-1]) is not None for value in view.access.expressions)


def moves_along(view: Resolved, axis: int) -> bool:
    return any(view.dims[axis] in value.variables for value in view.access.expressions)


def _choices(space: Space, max_lanes: int) -> Iterator[Vectors]:
    """Of choices that cost the same, the earlier one is the better."""
    for along in [*reversed(space.kept_axes), *reversed(space.reduced_axes)]:
        for lanes in (lanes for lanes in VECTOR_WIDTHS if lanes <= max_lanes):
            yield Vectors(lanes, along)
            if space.combiner is None and lanes > 1:
                yield from _transposing_choices(space, lanes, along)
                if along == space.kept - 2 and _can_weave(space, lanes):
                    yield Vectors(lanes, along, is_woven=True)


def _can_weave(space: Space, lanes: int) -> bool:
    is_short = highest(space.extents[-1]) <= min(MAX_WOVEN, lanes - 1)
    return is_short and all(map(runs_straight, space.with_last_axes_joined.writes))


def _transposing_choices(space: Space, lanes: int, along: int) -> Iterator[Vectors]:
    for across in (axis for axis in space.kept_axes if axis != along):
        turned = tuple(
            position
            for position, view in enumerate(space.reads)
            if Walk.along(view, across).stride == 1 and abs(Walk.along(view, along).stride) > 1
        )
        if turned:
            yield Vectors(lanes, along, across, turned)


def _cycles(space: Space, vectors: Vectors) -> float:
    if vectors.is_woven:
        return _woven_cycles(space, vectors)
    lanes, along, across = vectors.lanes, vectors.along, vectors.across
    steps = list(space.typical_extents)
    steps[along] = ceil_div(steps[along], lanes)

    each_term = CYCLES_PER_INSTRUCTION * (space.formula_size + 1)
    if space.extents[along] % lanes:  # Only a row's last vector has masks.
        each_term += MASK_CYCLES * (len(space.reads) + 1) / steps[along]
    for position, view in enumerate(space.reads):
        if across is not None and position in vectors.turned:
            square = Walk.along(view, across).vector_cycles(lanes) + transpose_cycles(lanes) + STAGING_CYCLES
            each_term += square * lanes * ceil_div(steps[across], lanes) / steps[across]
        else:
            each_term += Walk.along(view, along).vector_cycles(lanes)

    if along in space.kept_axes:
        each_store = sum(Walk.along(view, along).vector_cycles(lanes) for view in space.writes)
    else:
        each_store = len(space.writes) + CYCLES_TO_HALVE_A_VECTOR * (lanes.bit_length() - 1)
    return prod(steps) * each_term + prod(steps[: space.kept]) * each_store


def _woven_cycles(space: Space, vectors: Vectors) -> float:
    lanes, along, joined = vectors.lanes, vectors.along, space.with_last_axes_joined
    *outer, extent, short = space.typical_extents
    each_vector = CYCLES_PER_INSTRUCTION * (space.formula_size + 1)
    each_vector += sum(Walk.along(view, along).vector_cycles(lanes) for view in joined.writes)
    for view, as_one_row in zip(space.reads, joined.reads):
        if runs_straight(as_one_row):
            each_vector += Walk.along(as_one_row, along).vector_cycles(lanes)
        else:
            shuffles = short - 1 if moves_along(view, along) and moves_along(view, along + 1) else 1
            each_vector += Walk.along(view, along).vector_cycles(lanes) + shuffles
    return prod(outer) * ceil_div(extent * short, lanes) * each_vector
