"""Maps and reductions on a CPU: each work-group is one item, which walks its share of the results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from math import prod

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.flat import ShuffleOp
from miopen_ir.model.sizes import common_factor, highest, typical
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.maps.params import MapParams
from miopen_ir.passes.schedules.maps.space import Space
from miopen_ir.passes.schedules.maps.values import Operands, Place, Reducer, Spread, Unrolling
from miopen_ir.passes.schedules.maps.vectors import Vectors, choose_vectors, moves_along, runs_straight
from miopen_ir.support.integers import ceil_div

MIN_SHARED_CYCLES = 4000  # Less work is done before a second core has woken up.
MIN_GROUP_CYCLES = 50_000  # Several groups for each core pay only if each is this long.

MAX_GROUPS_PER_CORE = 4
MIN_UNEVEN_TASKS = 16  # With this many tasks in each group, it matters little that some have one more.


def build(space: Space, params: MapParams, launcher: Launcher) -> None:
    vectors, cycles = choose_vectors(space, params.lanes)
    groups = _group_count(cycles, params.units)
    if vectors.turned:
        _build_in_squares(space, vectors, groups, launcher)
    elif vectors.is_woven:
        _build_woven(space, vectors, groups, launcher)
    elif vectors.along in space.kept_axes:
        _build_along_results(space, vectors, groups, launcher)
    else:
        _build_along_terms(space, vectors, groups, launcher)


def _group_count(cycles: float, cores: int) -> int:
    if cycles < MIN_SHARED_CYCLES or cores == 1:
        return 1
    return cores * max(min(int(cycles / cores / MIN_GROUP_CYCLES), MAX_GROUPS_PER_CORE), 1)


class _Rows:
    """Opens the launch, and shares out rows among about `groups` work-groups.

    `counts` has the steps along each outer axis, and each row has `row_steps` of its own. The outermost
    loops are joined into one loop over tasks, as few of them as give every group an equal share. If there
    are too few rows for that, a task is one of the `pieces` of a row.
    """

    def __init__(self, launcher: Launcher, groups: int, counts: Mapping[int, int], row_steps: int) -> None:
        def is_even(tasks: int) -> bool:
            return tasks % groups == 0 or typical(tasks) >= MIN_UNEVEN_TASKS * groups

        self.joined: dict[int, int] = {}
        self.nested = dict(counts)
        for axis in counts:
            if not is_even(prod(self.joined.values())):
                self.joined[axis] = self.nested.pop(axis)
        rows = prod(self.joined.values())
        self.pieces = 1
        if not is_even(rows):
            # With this many pieces to a row, every group gets the same number of tasks.
            wanted = groups // common_factor(rows, groups)
            self.pieces = max(min(wanted, highest(row_steps)), 1)
        self.tasks = rows * self.pieces
        self.groups = min(groups, highest(self.tasks))
        self.b, (self.group,), _ = launcher.launch(1, share=self.groups)

    @contextmanager
    def loops(self) -> Iterator[tuple[dict[int, Expr], Expr]]:
        """Loops over this group's rows. Gives the step along each outer axis, and which piece is meant."""
        b = self.b
        with ExitStack() as loops:
            task = loops.enter_context(b.loop_over_share("task", self.tasks, self.group, self.groups))
            names = {f"i{axis}": count for axis, count in self.joined.items()}
            *digits, piece = b.split_index(task, **names, piece=self.pieces)
            place = dict(zip(self.joined, digits))
            for axis, count in self.nested.items():
                place[axis] = loops.enter_context(b.loop(f"i{axis}", count))
            yield place, piece

    def in_stretches(self, extent: int, stretch: int, compute: Callable[[Place, Expr, int], None]) -> None:
        """Calls `compute(row, start, length)`. A row's tail has its own code, so the rest needs no mask."""
        steps, tail = divmod(extent, stretch)
        with self.loops() as (row, piece):
            if steps:
                with self.b.loop_over_share("vector", steps, piece, self.pieces) as step:
                    compute(row, step * stretch, stretch)
            if tail:
                # The first piece is never longer than the others. A run-time tail may be empty.
                with self.b.when(piece, high=1), self.b.when(Expr.of(tail), low=1):
                    compute(row, Expr.of(steps * stretch), highest(tail))


def _outer_counts(space: Space, along: int) -> dict[int, int]:
    return {axis: space.extents[axis] for axis in space.kept_axes if axis != along}


def _build_along_results(space: Space, vectors: Vectors, groups: int, launcher: Launcher) -> None:
    """Each lane has a result of its own."""
    lanes, along = vectors.lanes, vectors.along
    stretch = lanes * _vectors_side_by_side(space, vectors, groups)
    rows = _Rows(launcher, groups, _outer_counts(space, along), space.extents[along] // stretch)
    operands = Operands(rows.b, space, lanes, along)

    def compute(row: Place, start: Expr, length: int) -> None:
        places = [{**row, along: start + offset} for offset in range(0, length, lanes)]
        values = Reducer(operands).totals(places) if space.combiner else map(operands.evaluate, places)
        for place, value in zip(places, values):
            operands.store(value, place)

    rows.in_stretches(space.extents[along], stretch, compute)


def _vectors_side_by_side(space: Space, vectors: Vectors, groups: int) -> int:
    """A long reduction takes neighbouring vectors together, so that it uses whole cache lines."""
    unrolling = Unrolling.of(space)
    if highest(space.terms) <= unrolling.terms:
        return 1
    return max(min(unrolling.accumulators, typical(space.results) // (vectors.lanes * groups)), 1)


def _build_woven(space: Space, vectors: Vectors, groups: int, launcher: Launcher) -> None:
    """Builds a map whose last axis is shorter than a vector, as `Vectors.is_woven` describes."""
    lanes, along, joined = vectors.lanes, vectors.along, space.with_last_axes_joined
    extent, short = space.extents[along:]
    rows = _Rows(launcher, groups, _outer_counts(joined, along), extent // lanes)
    b = rows.b
    apart = Operands(b, space, lanes, along)  # with the short axis by itself
    operands = Operands(b, joined, lanes, along)

    def strands_of(position: int, place: Place) -> list[SSAValue]:
        """One vector for each step of the short axis, or just one if they would all be the same."""
        count = short if moves_along(space.reads[position], along + 1) else 1
        return [apart.load(position, {**place, along + 1: Expr.of(step)}) for step in range(count)]

    def woven(strands: list[SSAValue], first: int) -> SSAValue:
        places = (divmod(first + lane, short) for lane in range(lanes))
        picks = [strand % len(strands) * lanes + lane for lane, strand in places]
        return b.value(ShuffleOp(strands, picks), "woven")

    def compute(row: Place, start: Expr, length: int) -> None:
        jumping = [position for position, view in enumerate(joined.reads) if not runs_straight(view)]
        strands = {position: strands_of(position, {**row, along: start}) for position in jumping}
        for first in range(0, length * short, lanes):
            place = {**row, along: start * short + first}
            loaded = {position: woven(strands[position], first) for position in jumping}
            operands.store(operands.evaluate(place, loaded), place)

    rows.in_stretches(extent, lanes, compute)


def _build_along_terms(space: Space, vectors: Vectors, groups: int, launcher: Launcher) -> None:
    """The lanes share the terms of one result, and are combined at the end."""
    rows = _Rows(launcher, groups, _outer_counts(space, vectors.along), row_steps=1)
    operands = Operands(rows.b, space, vectors.lanes, vectors.along)
    reducer = Reducer(operands, Spread(vectors.along, vectors.lanes))
    with rows.loops() as (result, _):
        (by_lane,) = reducer.totals([result])
        operands.store(reducer.across_lanes(by_lane), result)


def _build_in_squares(space: Space, vectors: Vectors, groups: int, launcher: Launcher) -> None:
    """Transposes a square of each turned source into private memory, and then maps the square row by row."""
    lanes, along, across = vectors.lanes, vectors.along, vectors.across
    assert across is not None
    counts = _outer_counts(space, along) | {across: ceil_div(space.extents[across], lanes)}
    steps = ceil_div(space.extents[along], lanes)
    rows = _Rows(launcher, groups, counts, steps)
    b, operands = rows.b, Operands(rows.b, space, lanes, along)

    with rows.loops() as (outer, piece), b.loop_over_share("vector", steps, piece, rows.pieces) as step:
        corner = outer | {across: outer[across] * lanes, along: step * lanes}
        squares = {at: _turned_square(b, operands.sources[at], corner, vectors) for at in vectors.turned}
        with b.loop("row", lanes) as row, b.when(corner[across] + row, high=space.extents[across]):
            loaded = {at: b.load(square, [row, 0], lanes, name="x") for at, square in squares.items()}
            place = corner | {across: corner[across] + row}
            operands.store(operands.evaluate(place, loaded), place)


def _turned_square(b: Builder, source: SSAValue, corner: Place, vectors: Vectors) -> SSAValue:
    """A private copy of the square at `corner`, whose rows lie as the vectors do."""
    shape = (vectors.lanes, vectors.lanes)

    def place(row: Expr, lane: Expr) -> list[Expr]:
        moves = {vectors.across: row, vectors.along: lane}
        return [corner[axis] + moves.get(axis, 0) for axis in range(len(corner))]

    square = b.alloc("turned", "private", shape, types.dtype_of(source).accumulator)
    b.threadwise_copy(b.window(source, shape, place), square, vectors.lanes, read_dim=0, write_dim=1)
    return square
