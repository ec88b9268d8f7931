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
from math import gcd, prod

from xdsl.ir import Attribute, SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.algebra.access import digit_boundaries
from miopen_ir.algebra.lanes import is_one_vector
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain, plain_list
from miopen_ir.dialect.kernel import BlockwiseOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.params import GpuParams
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import Walk, ceil_div
from miopen_ir.passes.builders.builder import Builder

LANES = 4  # 128 bits of f32, the widest access that GPUs have
BANKS = 32  # of local memory, one word each; as many items are served together
SECTOR = 32  # bytes that global memory delivers at the least
LINE = 128  # bytes that it delivers at once
DIMS = (1, 2)  # a block is 1 x rows x columns


@dataclass(frozen=True)
class Sharing:
    """A grid of `items` is laid over the block again and again, and each item takes a box of `runs`.

    Neighbouring items, and the lanes of a vector, lie along the dimension `along`.
    """

    shape: tuple[int, ...]
    items: tuple[int, ...]
    runs: tuple[int, ...]
    along: int

    @staticmethod
    def stated_by(op: BlockwiseOp, block: SSAValue, block_size: int) -> Sharing | None:
        if op.items is None and op.runs is None and op.along is None:
            return None
        items, runs = plain_list(op.items), plain_list(op.runs)
        along = plain(op.along)
        if len(items) != 2 or len(runs) != 2 or min(*items, *runs) < 1 or along not in DIMS:
            raise ArgumentError("'items' and 'runs' must be two positive numbers each, and 'along' 1 or 2")
        if prod(items) > block_size:
            raise ArgumentError(f"'items' asks for {prod(items)} items, but the work-group has {block_size}")
        return Sharing(tuple(types.shape_of(block)[1:]), tuple(items), tuple(runs), along)

    @property
    def attributes(self) -> dict[str, Attribute | None]:
        lists = {"items": types.int_array(self.items), "runs": types.int_array(self.runs)}
        return {**lists, "along": types.i32(self.along)}

    @property
    def repeats(self) -> list[int]:
        return [ceil_div(size, items * run) for size, items, run in zip(self.shape, self.items, self.runs)]

    @property
    def part_shape(self) -> tuple[int, ...]:
        return (1, *(repeat * run for repeat, run in zip(self.repeats, self.runs)))

    def lanes(self, dim: int) -> int:
        return gcd(self.runs[dim - 1], LANES)

    def place(self, item: Expr) -> list[Expr]:
        """The item's row and column in the grid. Items that the grid has no room for fall outside it."""
        width = self.items[self.along - 1]
        return self._oriented([item // width, item % width])

    def _oriented(self, pair: Sequence[Expr]) -> list[Expr]:
        """From (row, column) to (across, along), or back."""
        return list(pair if self.along == 2 else reversed(pair))

    def _coordinate(self, dim: int, place: Expr, slot: Expr) -> Expr:
        items, run = self.items[dim - 1], self.runs[dim - 1]
        return (slot // run * items + place) * run + slot % run

    def part(self, b: Builder, block: SSAValue, item: Expr, name: str) -> SSAValue:
        """The item's own elements of `block`."""
        parts = b.window(
            block,
            (*self.items, *self.part_shape[1:]),
            lambda row, column, down, right: (
                0,
                self._coordinate(1, row, down),
                self._coordinate(2, column, right),
            ),
            "parts",
        )
        return b.window(parts, self.part_shape, lambda _, *slot: (*self.place(item), *slot), name)

    def strip(self, b: Builder, operand: SSAValue, dim: int, item: Expr, k: Expr, name: str) -> SSAValue:
        """Of row `k` of an operand, what the item needs for its rows (`dim` 1) or its columns (2) of C."""
        place = self.place(item)[dim - 1]
        shape = (1, 1, self.part_shape[dim])
        return b.window(operand, shape, lambda _, __, slot: (0, k, self._coordinate(dim, place, slot)), name)

    def in_registers(self, b: Builder, item: Expr, dtype: DType, name: str) -> SSAValue:
        """A block spread over private memory. For each item, the others' elements are out of range."""
        sizes = self.part_shape[1:]
        own = b.alloc(name, "private", (1, *(sizes if self.along == 2 else sizes[::-1])), dtype)

        def place(_: Expr, *at: Expr) -> list[Expr]:
            digits = list(zip(at, self.items, self.runs))
            across, along = self._oriented([x // run % items for x, items, run in digits])
            slots = [x // (run * items) * run + x % run for x, items, run in digits]
            return [across * self.items[self.along - 1] + along - item, *self._oriented(slots)]

        return b.window(own, (1, *self.shape), place, f"{name}_block")


def vector_lanes(view: Resolved, dim: int, most: int = LANES) -> int:
    """The widest vectors along `dim` that are contiguous, and wholly inside the view or wholly outside."""
    widths = (lanes for lanes in (4, 2) if most % lanes == 0 and view.shape[dim] % lanes == 0)
    return next((lanes for lanes in widths if is_one_vector(view.access, view.dims[dim], lanes)), 1)


def contiguous_dim(view: Resolved) -> int:
    """The dimension along which neighbouring items touch the fewest sectors of memory."""

    def sectors(dim: int) -> float:
        walk = Walk.along(view, dim)
        if walk.extent == 1:
            return 2
        return min(1, abs(walk.stride) * walk.itemsize / SECTOR + 1 / min(walk.run, BANKS))

    return min((2, 1), key=sectors)


@dataclass(frozen=True)
class Source:
    """What the cost of fetching a slab depends on."""

    along: int
    lanes: int
    itemsize: int
    periods: tuple[int, ...]  # the multiples of k at which some digit of it steps
    checked: bool

    @staticmethod
    def of(view: Resolved) -> Source:
        along, k = contiguous_dim(view), Walk.along(view, 1)
        periods = (n for n in digit_boundaries(view.access.expressions, view.dims[1]) if n < k.extent)
        return Source(along, vector_lanes(view, along), view.dtype.itemsize, tuple(periods), k.checked)

    def cost(self, sharing: Sharing, block_size: int) -> float:
        """Roughly the instructions with which one item brings its part of a slab to local memory."""
        (depth, extent), lanes, repeats = sharing.shape, sharing.lanes(self.along), sharing.repeats
        ragged = prod(sharing.part_shape) * block_size != depth * extent
        # Memory serves a wave line by line, however little of a line is wanted.
        lines = LINE / min(sharing.items[self.along - 1] * lanes * self.itemsize, LINE)
        access = 4 + 6 * ragged + 7 * self.checked + lanes * ((self.along == 1) + lines / 2)
        # A digit of k that slabs cut across must be followed by each item, for each of its rows.
        # Each of its columns holds registers for the checks.
        digits = sum(period % depth > 0 and depth % period > 0 for period in self.periods)
        return prod(repeats) * access + 8 * digits * repeats[0] + 4 * self.checked * repeats[1]


@cache
def share_copy(source: Source, shape: tuple[int, ...], block_size: int) -> Sharing:
    """For a slab in global memory: few accesses for each item, and neighbours side by side."""
    order = 1 if source.along == 2 else -1
    rows, extent = shape[::order]
    options = [
        Sharing(shape, (min(block_size // width, rows), width)[::order], (1, lanes)[::order], source.along)
        for lanes in (4, 2, 1)
        if lanes <= source.lanes and extent % lanes == 0
        for width in {ceil_div(extent // lanes, repeats) for repeats in (1, 2, 3, 4, 8, 16, extent)}
        | {min(extent // lanes, block_size)}
        if width <= block_size
    ]
    return min(options, key=lambda option: (source.cost(option, block_size), -option.items[source.along - 1]))


def share_product(params: GpuParams, shape: Sequence[int], along: int) -> Sharing:
    """For a block of C. The squarer an item's part, the fewer operands it reads for each multiplication."""
    runs, size = (params.m_per_thread, params.n_per_thread), params.block_size
    grids = [(rows, size // rows) for rows in range(1, size + 1) if size % rows == 0]
    options = [Sharing(tuple(shape), grid, runs, along) for grid in grids]
    return min(options, key=lambda s: (prod(s.part_shape), sum(s.part_shape), -s.items[along - 1]))


def bank_conflicts(sharing: Sharing, skew: int) -> int:
    """The most items that meet in one bank when a copy along K stores one lane of its vectors."""
    width, run = sharing.items[0], sharing.runs[0]
    items = range(min(BANKS, prod(sharing.items)))
    words = (item % width * (run * sharing.shape[1] + skew) + item // width for item in items)
    return max(Counter(word % BANKS for word in words).values())


def in_local_memory(b: Builder, sharing: Sharing, dtype: DType, name: str) -> SSAValue:
    """A block of K rows, which the product reads row by row, neighbouring items from neighbouring banks.

    A copy along K writes down the columns, so each item's rows start a few banks after the last one's.
    """
    (depth, extent), run = sharing.shape, sharing.runs[0]
    skews = range(0, LANES * run + 1, LANES) if sharing.along == 1 else [0]
    skew = min(skews, key=lambda skew: bank_conflicts(sharing, skew))
    words = b.alloc(name, "local", [depth * extent + (depth - 1) // run * skew], dtype)
    return b.window(
        words, (1, depth, extent), lambda _, k, x: [k * extent + k // run * skew + x], f"{name}_block"
    )
