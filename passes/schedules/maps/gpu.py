"""Maps and reductions on a GPU: neighbouring items read neighbouring elements."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect.kernel import BarrierOp
from miopen_ir.model.sizes import typical
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import Walk
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.maps.params import MapParams, power_of_two_within
from miopen_ir.passes.schedules.maps.space import Space
from miopen_ir.passes.schedules.maps.values import Operands, Place, Reducer, Spread
from miopen_ir.support.integers import ceil_div

COALESCED_ITEMS = 32  # This many neighbours that read side by side use whole memory transactions.
BUSY_ITEMS_PER_UNIT = 1024  # A compute unit needs about this many items to hide the latency of memory.
MIN_TERMS_PER_ITEM = 4  # With fewer, combining the items' totals costs more than sharing saves.
MAX_TOTALS_IN_A_ROUND = 16  # How many other items' totals an item combines between two barriers.


def build(space: Space, params: MapParams, launcher: Launcher) -> None:
    if space.combiner is not None:
        axis, sharers, are_neighbours = _sharing(space, params)
        if sharers > 1:
            _build_shared(space, axis, sharers, are_neighbours, params.block_size, launcher)
            return
    _build_unshared(space, params, launcher)


def _result_at(b: Builder, index: Expr, counts: Sequence[int]) -> dict[int, Expr]:
    """The steps along the kept axes. Past the last result they start again, so they need no checks."""
    return dict(enumerate(b.split_index(index, **{f"i{axis}": count for axis, count in enumerate(counts)})))


def _items_for(work: int, limit: int) -> int:
    """The smallest power of two that covers `work`, up to `limit`."""
    return min(power_of_two_within(2 * typical(work) - 1), limit)


def _build_unshared(space: Space, params: MapParams, launcher: Launcher) -> None:
    """Each item computes one result, or one vector of them."""
    along = space.kept - 1
    lanes = params.lanes if _suits_vectors(space, along, params) else 1
    counts, work = [*space.extents[:along], space.extents[along] // lanes], space.results // lanes
    items = _items_for(work, params.block_size) if work != 1 else params.block_size
    b, (block,), item = launcher.launch(items, block=ceil_div(work, items))
    operands, index = Operands(b, space, lanes, along), block * items + item
    with b.when(index, high=work):
        place = _result_at(b, index, counts)
        place[along] *= lanes
        (value,) = Reducer(operands).totals([place]) if space.combiner else [operands.evaluate(place)]
        operands.store(value, place)


def _suits_vectors(space: Space, along: int, params: MapParams) -> bool:
    """A GPU has no masks and no strided vectors, and vectors must leave it enough items."""

    def is_plain(view: Resolved, strides: Sequence[int]) -> bool:
        return view.offset.stride(view.dims[along]) in strides and not Walk.along(view, along).checked

    target, *inputs = space.writes
    return (
        space.extents[along] % params.lanes == 0
        and typical(space.results) // params.lanes >= params.units * params.block_size
        and is_plain(target, [1])
        and all(is_plain(view, [0, 1]) for view in [*space.reads, *inputs])
    )


def _sharing(space: Space, params: MapParams) -> tuple[int, int, bool]:
    """The reduced axis that items share, how many items share a result, and whether those are neighbours.

    If terms lie closer together than results do, only sharing coalesces the reads. Otherwise neighbours take
    neighbouring results, and sharing only serves to occupy the machine when there are few of those.
    """

    def step_in_memory(axis: int) -> int:
        return sum(abs(Walk.along(view, axis).stride) for view in space.reads)

    def most_sharers(axis: int) -> int:
        worthwhile = power_of_two_within(typical(space.terms) // MIN_TERMS_PER_ITEM)
        return _items_for(space.extents[axis], min(worthwhile, params.block_size))

    to_be_busy = power_of_two_within(params.units * BUSY_ITEMS_PER_UNIT // typical(space.results))
    last_kept, last_reduced = space.kept - 1, len(space.axes) - 1
    is_long = space.typical_extents[last_reduced] >= COALESCED_ITEMS
    if is_long and step_in_memory(last_reduced) < step_in_memory(last_kept):
        return last_reduced, min(max(to_be_busy, COALESCED_ITEMS), most_sharers(last_reduced)), True
    longest = max(reversed(space.reduced_axes), key=lambda axis: space.typical_extents[axis])
    room = max(params.block_size // _items_for(space.results, COALESCED_ITEMS), 1)
    return longest, min(to_be_busy, room, most_sharers(longest)), False


def _build_shared(
    space: Space, axis: int, sharers: int, are_neighbours: bool, max_items: int, launcher: Launcher
) -> None:
    """`sharers` items of a work-group take the terms of one result in turn, along the reduced `axis`."""
    slots = _items_for(space.results, max_items // sharers)  # the results of one work-group
    b, (block,), item = launcher.launch(slots * sharers, block=ceil_div(space.results, slots))
    if are_neighbours:
        slot, sharer = b.split_index(item, slot=slots, sharer=sharers)
    else:
        sharer, slot = b.split_index(item, sharer=sharers, slot=slots)
    operands, index = Operands(b, space, 1, axis), block * slots + slot
    reducer = Reducer(operands, Spread(axis, sharers, sharer))

    # Every item must reach the barriers, so those past the last result repeat the work of others.
    place: Place = _result_at(b, index, space.extents[: space.kept])
    (total,) = reducer.totals([place])
    distinct = sharers
    while distinct > 1:
        total, distinct = _combine_round(reducer, total, (slot, sharer), (slots, sharers), distinct)
    with b.when(sharer, high=1), b.when(index, high=space.results):
        operands.store(total, place)


def _combine_round(
    reducer: Reducer, total: SSAValue, own: tuple[Expr, Expr], shape: tuple[int, int], distinct: int
) -> tuple[SSAValue, int]:
    """The first `distinct` sharers of each slot hold parts of its result. Afterwards fewer of them do."""
    b, (slot, sharer) = reducer.b, own
    parts = b.alloc("parts", "local", shape, reducer.dtype)
    b.store(total, parts, own)
    b.add(BarrierOp())
    taken = min(distinct, MAX_TOTALS_IN_A_ROUND)
    remaining = distinct // taken

    def part(turn: Expr) -> list[SSAValue]:
        return [b.load(parts, [slot, turn * remaining + sharer % remaining], name="part")]

    (total,) = reducer.over_a_loop(taken, 1, part)
    return total, remaining
