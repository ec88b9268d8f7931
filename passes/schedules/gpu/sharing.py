"""How the items of a work-group share out a block, and where the block lies in local memory.

With `items = (2, 4)`, `runs = (1, 2)` and `along = 2`, the elements of a 4 x 16 block belong to these items:

    0 0 1 1 2 2 3 3 0 0 1 1 2 2 3 3
    4 4 5 5 6 6 7 7 4 4 5 5 6 6 7 7
    0 0 1 1 2 2 3 3 0 0 1 1 2 2 3 3
    4 4 5 5 6 6 7 7 4 4 5 5 6 6 7 7
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import gcd, inf, prod
from typing import TypeVar

from xdsl.ir import Attribute, SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.algebra.access import digit_boundaries
from miopen_ir.algebra.lanes import is_one_vector
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain, plain_list
from miopen_ir.dialect.kernel import BlockwiseOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.sizes import typical
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import ACCUMULATOR_BYTES, Walk
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.schedules.gpu import costs
from miopen_ir.support.integers import ceil_div

T = TypeVar("T")

MAX_LANES = 4  # That is 128 bits of f32, the widest access that GPUs have.
ROWS, COLUMNS = 1, 2  # the dimensions of a block, which is 1 x rows x columns; a slab's rows are its k
ALIGNMENT_BYTES = 64
REPEATS = (1, 2, 3, 4, 8, 16)  # how often a copy's grid of items may be laid along the contiguous dimension


def _oriented(pair: Sequence[T], along: int) -> tuple[T, ...]:
    """Turns (row, column) into (across, along), or back."""
    return tuple(pair if along == COLUMNS else reversed(pair))


@dataclass(frozen=True)
class Sharing:
    """A grid of `items` is laid over a block of `shape` again and again, and each item takes a box of `runs`.

    All three are rows by columns. Neighbouring items, and the lanes of a vector, lie along the dimension
    `along`. An item's elements together are its part, and a position within that part is a slot.
    """

    shape: tuple[int, ...]
    items: tuple[int, ...]
    runs: tuple[int, ...]
    along: int

    @staticmethod
    def stated_by(op: BlockwiseOp, block: SSAValue, block_size: int) -> Sharing | None:
        """The sharing that the op's attributes give, if it has them."""
        if op.items is None and op.runs is None and op.along is None:
            return None
        items, runs, along = plain_list(op.items), plain_list(op.runs), plain(op.along)
        if len(items) != 2 or len(runs) != 2 or min(*items, *runs) < 1 or along not in (ROWS, COLUMNS):
            raise ArgumentError("'items' and 'runs' must be two positive numbers each, and 'along' 1 or 2")
        if prod(items) > block_size:
            raise ArgumentError(f"'items' asks for {prod(items)} items, but the work-group has {block_size}")
        return Sharing(tuple(types.shape_of(block)[1:]), tuple(items), tuple(runs), along)

    @property
    def attributes(self) -> dict[str, Attribute | None]:
        return {
            "items": types.int_array(self.items),
            "runs": types.int_array(self.runs),
            "along": types.i32(self.along),
        }

    @property
    def repeats(self) -> list[int]:
        """How often the grid is laid over the block, down and across."""
        return [ceil_div(size, items * run) for size, items, run in zip(self.shape, self.items, self.runs)]

    @property
    def part_shape(self) -> tuple[int, ...]:
        return (1, *(repeat * run for repeat, run in zip(self.repeats, self.runs)))

    @property
    def neighbours(self) -> int:
        """The items that lie side by side along `along`."""
        return self.items[self.along - 1]

    def lanes(self, dim: int) -> int:
        return gcd(self.runs[dim - 1], MAX_LANES)

    def place(self, item: Expr) -> tuple[Expr, ...]:
        """The item's row and column in the grid. Items that the grid has no room for fall outside it."""
        return _oriented([item // self.neighbours, item % self.neighbours], self.along)

    def _coordinate(self, dim: int, place: Expr, slot: Expr) -> Expr:
        """Where in the block, along `dim`, the item at `place` in the grid has its `slot`."""
        items, run = self.items[dim - 1], self.runs[dim - 1]
        return (slot // run * items + place) * run + slot % run

    def part(self, b: Builder, block: SSAValue, item: Expr, name: str) -> SSAValue:
        """The item's own elements of `block`."""

        def in_block(row: Expr, column: Expr, row_slot: Expr, column_slot: Expr) -> list[Expr | int]:
            return [0, self._coordinate(ROWS, row, row_slot), self._coordinate(COLUMNS, column, column_slot)]

        parts = b.window(block, (*self.items, *self.part_shape[1:]), in_block, "parts")
        return b.window(parts, self.part_shape, lambda _, *slot: (*self.place(item), *slot), name)

    def strip(self, b: Builder, operand: SSAValue, dim: int, item: Expr, k: Expr, name: str) -> SSAValue:
        """What the item needs at step `k`: of A for its `ROWS` of C, or of B for its `COLUMNS`."""
        place = self.place(item)[dim - 1]
        shape = (1, 1, self.part_shape[dim])
        return b.window(operand, shape, lambda _, __, slot: (0, k, self._coordinate(dim, place, slot)), name)

    def owner_and_slot(self, at: Sequence[Expr]) -> tuple[Expr, list[Expr]]:
        """The item that has the element at this row and column, and the element's place in its part."""
        dims = list(zip(at, self.items, self.runs))
        across, along = _oriented([x // run % items for x, items, run in dims], self.along)
        slot = [x // (run * items) * run + x % run for x, items, run in dims]
        return across * self.neighbours + along, slot

    def in_registers(self, b: Builder, item: Expr, dtype: DType, name: str) -> SSAValue:
        """A block spread over private memory. For each item, the others' elements are out of range."""
        own = b.alloc(name, "private", (1, *_oriented(self.part_shape[1:], self.along)), dtype)

        def place(_: Expr, *at: Expr) -> list[Expr]:
            owner, slots = self.owner_and_slot(at)
            return [owner - item, *_oriented(slots, self.along)]

        return b.window(own, (1, *self.shape), place, f"{name}_block")


def vector_lanes(view: Resolved, dim: int, max_lanes: int = MAX_LANES) -> int:
    """The widest vectors along `dim` that are contiguous, and wholly inside the view or wholly outside."""
    widths = (lanes for lanes in (4, 2) if max_lanes % lanes == 0 and view.shape[dim] % lanes == 0)
    return next((lanes for lanes in widths if is_one_vector(view.access, view.dims[dim], lanes)), 1)


def contiguous_dim(view: Resolved) -> int:
    """The dimension along which neighbouring items touch the fewest sectors of memory."""

    def sectors_per_item(dim: int) -> float:
        walk = Walk.along(view, dim)
        if walk.extent == 1:
            return inf
        within_a_run = abs(walk.stride) * walk.itemsize / costs.SECTOR_BYTES
        starting_runs = 1 / min(walk.run, costs.BANKS)
        return min(1, within_a_run + starting_runs)

    return min((COLUMNS, ROWS), key=sectors_per_item)


@dataclass(frozen=True)
class Source:
    """What the cost of fetching a slab of an operand depends on."""

    along: int
    lanes: int
    itemsize: int
    periods: tuple[int, ...]
    """The multiples of k at which one of its digits steps, such as 3 and 9 for the taps of a 3x3 filter."""
    checked: bool
    """Whether some bounds check depends on k."""

    @staticmethod
    def of(view: Resolved) -> Source:
        along, k = contiguous_dim(view), Walk.along(view, ROWS)
        boundaries = digit_boundaries(view.access.expressions, view.dims[ROWS])
        periods = tuple(period for period in map(typical, boundaries) if period < k.extent)
        return Source(along, vector_lanes(view, along), view.dtype.itemsize, periods, k.checked)

    def cost(self, sharing: Sharing, block_size: int) -> float:
        """Roughly the instructions with which one item brings its part of a slab to local memory."""
        depth, extent = sharing.shape
        rows, columns = sharing.repeats
        lanes = sharing.lanes(self.along)
        # Memory serves a wave line by line, however little of a line is wanted.
        lines = costs.LINE_BYTES / min(sharing.neighbours * lanes * self.itemsize, costs.LINE_BYTES)
        each_lane = lines * costs.INSTRUCTIONS_PER_LANE_AND_LINE
        if self.along == ROWS:
            each_lane += costs.TRANSPOSED_LANE_INSTRUCTIONS
        access = costs.ACCESS_INSTRUCTIONS
        if prod(sharing.part_shape) * block_size != depth * extent:
            access += costs.RAGGED_ACCESS_INSTRUCTIONS
        if self.checked:
            access += costs.CHECKED_ACCESS_INSTRUCTIONS
        cut_digits = sum(period % depth > 0 and depth % period > 0 for period in self.periods)
        checks = costs.CHECKED_COLUMN_INSTRUCTIONS * columns if self.checked else 0
        carrying = costs.CARRIED_DIGIT_INSTRUCTIONS * cut_digits * rows
        return rows * columns * (access + lanes * each_lane) + carrying + checks


@cache
def share_copy(source: Source, shape: tuple[int, ...], block_size: int) -> Sharing:
    """Shares out a slab in global memory, with few accesses for each item and neighbours side by side."""
    across, along = _oriented(shape, source.along)
    options = []
    for lanes in (4, 2, 1):
        if lanes > source.lanes or along % lanes:
            continue
        vectors = along // lanes
        side_by_side = {ceil_div(vectors, repeats) for repeats in (*REPEATS, along)}
        for neighbours in side_by_side | {min(vectors, block_size)}:
            if neighbours <= block_size:
                items = _oriented((min(block_size // neighbours, across), neighbours), source.along)
                options.append(Sharing(shape, items, _oriented((1, lanes), source.along), source.along))
    return min(options, key=lambda option: (source.cost(option, block_size), -option.neighbours))


def share_product(block_size: int, runs: tuple[int, int], shape: Sequence[int], along: int) -> Sharing:
    """Shares out a block of C. The squarer an item's part, the fewer operands it reads for each product."""
    grids = [(rows, block_size // rows) for rows in range(1, block_size + 1) if block_size % rows == 0]
    options = [Sharing(tuple(shape), grid, runs, along) for grid in grids]

    def sums_then_reads(option: Sharing) -> tuple[int, int, int]:
        return prod(option.part_shape), sum(option.part_shape), -option.neighbours

    return min(options, key=sums_then_reads)


def bank_conflicts(sharing: Sharing, skew: int) -> int:
    """The most items that meet in one bank when a copy along K stores one lane of its vectors."""
    neighbours, run = sharing.items[0], sharing.runs[0]
    served_together = range(min(costs.BANKS, prod(sharing.items)))
    words = (
        item % neighbours * (run * sharing.shape[1] + skew) + item // neighbours for item in served_together
    )
    return max(Counter(word % costs.BANKS for word in words).values())


def in_local_memory(b: Builder, sharing: Sharing, dtype: DType, name: str) -> SSAValue:
    """A slab in local memory. The product reads it row by row, neighbouring items from neighbouring banks.

    A copy along K writes down the columns instead. So each item's rows are skewed: they start a few banks
    after those of the item before it.
    """
    (depth, extent), run = sharing.shape, sharing.runs[0]
    skews = range(0, MAX_LANES * run + 1, MAX_LANES) if sharing.along == ROWS else [0]
    skew = min(skews, key=lambda skew: bank_conflicts(sharing, skew))
    words = b.alloc(name, "local", [depth * extent + (depth - 1) // run * skew], dtype)
    return b.window(
        words, (1, depth, extent), lambda _, k, x: [k * extent + k // run * skew + x], f"{name}_block"
    )


def staged_bytes(m: int, n: int, depth: int) -> int:
    """An upper bound on the local memory of a slab of A and one of B, with their largest skews."""
    return ACCUMULATOR_BYTES * depth * (m + n + 2 * MAX_LANES) + ALIGNMENT_BYTES
