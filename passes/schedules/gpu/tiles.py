"""The GPU schedule's tiles: upstream's table, and a cost model that ranks a wider choice."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from miopen_ir.passes.analysis.traits import Gemm, sums_bytes
from miopen_ir.passes.schedules.base import Request
from miopen_ir.passes.schedules.gpu import costs
from miopen_ir.passes.schedules.gpu.sharing import (
    Source,
    contiguous_dim,
    share_copy,
    share_product,
    staged_bytes,
    vector_lanes,
)
from miopen_ir.support.integers import ceil_div

Fields = dict[str, int]
Choice = tuple[float, Fields]
"""The modelled instructions of a kernel, and the fields of its parameters."""


class Tile(NamedTuple):
    block_size: int
    m_per_block: int
    n_per_block: int
    m_per_thread: int
    n_per_thread: int

    def fields(self, depth: int, splits: int = 1) -> Fields:
        return {**self._asdict(), "k_per_block": depth, "split_k": splits}


UPSTREAM_TILES = [
    Tile(256, 128, 128, 4, 4),
    Tile(128, 128, 64, 4, 4),
    Tile(64, 64, 64, 4, 4),
    Tile(64, 64, 32, 4, 2),
    Tile(64, 32, 64, 2, 4),
    Tile(64, 32, 32, 2, 2),
]
UPSTREAM_PADDED_TILE = Tile(64, 64, 64, 4, 4)
TILES = [
    *UPSTREAM_TILES[:3],
    Tile(128, 64, 128, 4, 4),
    Tile(256, 64, 256, 4, 4),
    Tile(256, 256, 64, 4, 4),
    Tile(256, 128, 64, 4, 4),
    Tile(256, 64, 128, 4, 4),
    Tile(256, 64, 64, 4, 4),
    Tile(128, 128, 32, 4, 4),
    Tile(128, 32, 128, 4, 4),
    Tile(64, 64, 32, 4, 4),
    Tile(64, 32, 64, 4, 4),
    Tile(64, 32, 32, 4, 4),
    Tile(64, 64, 16, 4, 4),
    Tile(64, 16, 64, 4, 4),
    Tile(64, 32, 16, 4, 2),
    Tile(64, 16, 32, 2, 4),
    Tile(64, 16, 16, 2, 2),
]
TILES_FOR_TINY_GROUPS = [Tile(16, 16, 16, 4, 4), Tile(4, 8, 8, 4, 4), Tile(1, 4, 4, 4, 4)]

DEPTHS = (16, 8, 4)
PERIODIC_DEPTHS = range(6, 21)  # Slabs of these depths are tried if they hold whole periods of K.
MAX_FETCHED = 18  # values that an item holds in registers for the next slab
REGISTERS_PER_SUM = 4  # Addresses, strips and fetched values need most of an item's registers.
MIN_SLABS_IN_A_PART = 4  # of a split K
MIN_K_TO_SPLIT_UPSTREAM = 512  # A shorter sum ends too soon for idle units to matter.
CANDIDATES = 100  # the best choices that are offered to a tuner


def upstream_fields(sizes: dict[str, int]) -> Fields:
    """The first of upstream's tiles that needs no padding, or else the tile of its padding kernel."""
    for tile in UPSTREAM_TILES:
        for depth in DEPTHS:
            if sizes["m"] % tile.m_per_block == sizes["n"] % tile.n_per_block == sizes["k"] % depth == 0:
                return tile.fields(depth)
    return UPSTREAM_PADDED_TILE.fields(DEPTHS[0])


def upstream_choice(gemm: Gemm, request: Request) -> Fields:
    """Upstream's tile. Upstream never splits K, but here a deep K is split if units would stand idle."""
    fields, sizes = upstream_fields(gemm.sizes), gemm.sizes
    m, n = fields["m_per_block"], fields["n_per_block"]
    depth, items = fields["k_per_block"], fields["block_size"]
    groups = sizes["g"] * ceil_div(sizes["m"], m) * ceil_div(sizes["n"], n)
    fills_the_chip = groups >= request.target.compute_units
    if fills_the_chip or sizes["k"] < MIN_K_TO_SPLIT_UPSTREAM or request.target.upstream_grid:
        return fields
    each_slab = depth * m * n / items + costs.SLAB_INSTRUCTIONS
    splits = Model(gemm, request).best_split(groups, items, ceil_div(sizes["k"], depth), each_slab)
    return fields | {"split_k": splits}


def best_choices(gemm: Gemm, request: Request) -> list[Choice]:
    """The model's best choices, cheapest first. If none fits the device, the smallest tile stands in."""
    choices = sorted(Model(gemm, request).choices(), key=lambda choice: choice[0])
    return choices[:CANDIDATES] or [(inf, TILES_FOR_TINY_GROUPS[-1].fields(1))]


class Model:
    def __init__(self, gemm: Gemm, request: Request) -> None:
        self.sizes, self.target, self.scratch_budget = gemm.sizes, request.target, request.scratch_budget
        self.sources = [Source.of(gemm.operands[role].view) for role in "ab"]
        self.c_along = contiguous_dim(gemm.operands["c"].view)
        self.c_lanes = vector_lanes(gemm.operands["c"].view, self.c_along)
        self.items_at_once = self.target.wave_size * costs.WAVES_AT_ONCE * self.target.compute_units

    def choices(self) -> Iterator[Choice]:
        limit = self.target.max_work_group
        tiles = [tile for tile in TILES if tile.block_size <= limit]
        tiles = tiles or [tile for tile in TILES_FOR_TINY_GROUPS if tile.block_size <= limit]
        for tile in tiles:
            yield from self._choices_of(tile)

    def _choices_of(self, tile: Tile) -> Iterator[Choice]:
        sizes, items, m, n = self.sizes, tile.block_size, tile.m_per_block, tile.n_per_block
        sharing = share_product(items, (tile.m_per_thread, tile.n_per_thread), (m, n), self.c_along)
        _, rows, columns = sharing.part_shape  # of the sums that each item holds
        if rows * columns * REGISTERS_PER_SUM > self.target.item_registers:
            return
        groups = sizes["g"] * ceil_div(sizes["m"], m) * ceil_div(sizes["n"], n)
        each_sum = costs.STORED_SUM_INSTRUCTIONS + costs.STORE_INSTRUCTIONS / self.c_lanes
        start_and_end = costs.WORK_GROUP_INSTRUCTIONS + rows * columns * each_sum
        for depth in self._depths():
            if depth * (m + n) > MAX_FETCHED * items or staged_bytes(m, n, depth) > self.target.local_memory:
                continue
            multiplying = depth * (rows * columns + rows + columns)
            fetching = sum(
                source.cost(share_copy(source, (depth, extent), items), items)
                for source, extent in zip(self.sources, (m, n))
            )
            traffic = costs.INSTRUCTIONS_PER_FETCHED_VALUE * depth * (m + n) / items
            each_slab = multiplying + fetching + traffic + costs.SLAB_INSTRUCTIONS
            for total, splits in self.launches(groups, items, depth, each_slab, start_and_end):
                yield total, tile.fields(depth, splits)

    def best_split(self, groups: int, items: int, slabs: int, each_slab: float) -> int:
        """The quickest number of parts of K, for a tile that is settled already."""

        def instructions(splits: int) -> float:
            wave = ceil_div(slabs, splits) * each_slab + costs.WORK_GROUP_INSTRUCTIONS
            return wave * self._rounds(groups * splits, items) + self._reduction(splits)

        return min(sorted(self._splits(groups, items, slabs)), key=instructions)

    def launches(
        self, groups: int, items: int, depth: int, each_slab: float, start_and_end: float
    ) -> Iterator[tuple[float, int]]:
        """The cost of the whole GEMM, given that of one wave's parts, for each split of K worth trying."""
        slabs = ceil_div(self.sizes["k"], depth)
        for splits in sorted(self._splits(groups, items, slabs)):
            is_uneven = splits > 1 and self.sizes["k"] % (splits * depth) > 0
            slowdown = costs.UNEVEN_SPLIT_SLOWDOWN if is_uneven else 1
            wave = ceil_div(slabs, splits) * each_slab * slowdown + start_and_end
            yield wave * self._rounds(groups * splits, items) + self._reduction(splits), splits

    def _depths(self) -> list[int]:
        """Powers of two, and whole periods of K's digits, such as the 9 taps of a 3x3 filter."""
        periods = {period for source in self.sources for period in source.periods}
        whole = {depth for depth in PERIODIC_DEPTHS if any(depth % period == 0 for period in periods)}
        return sorted({*DEPTHS, *whole}, reverse=True)

    def _splits(self, groups: int, items: int, slabs: int) -> set[int]:
        """Enough parts of K to fill the device, and nearby counts that leave no part short."""
        wave_size = self.target.wave_size
        items_to_fill = wave_size * costs.WAVES_TO_HIDE_LATENCY * self.target.compute_units
        wanted = ceil_div(items_to_fill, groups * max(items, wave_size))
        if wanted == 1:
            return {1}
        most = min(slabs // MIN_SLABS_IN_A_PART, self.scratch_budget // sums_bytes(self.sizes))
        counts = {max(min(count, most), 1) for count in (wanted // 2, wanted - 1, wanted, 2 * wanted)}
        even = {next(parts for parts in range(count, 0, -1) if slabs % parts == 0) for count in counts}
        return {1} | counts | even

    def _rounds(self, groups: int, items: int) -> float:
        """How long the launch takes, in multiples of one wave's instructions.

        With many waves on a unit, its throughput sets the time. With few, they also wait on memory.
        """
        waves = ceil_div(groups, self.target.compute_units) * ceil_div(items, self.target.wave_size)
        return max(waves / costs.WAVES_AT_ONCE, 1 + waves / costs.WAVES_TO_HIDE_LATENCY)

    def _reduction(self, splits: int) -> float:
        """The instructions of the launch that adds up a split K."""
        if splits == 1:
            return 0.0
        partial_sums = splits * self.sizes["g"] * self.sizes["m"] * self.sizes["n"]
        latency = costs.REDUCED_PART_INSTRUCTIONS * splits
        traffic = costs.PARTIAL_SUM_INSTRUCTIONS * partial_sums / self.items_at_once
        return costs.LAUNCH_INSTRUCTIONS + latency + traffic
