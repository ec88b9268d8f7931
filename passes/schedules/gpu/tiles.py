"""Chooses the GPU schedule's parameters: by upstream's table, or from a model of the device's time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from miopen_ir.model.options import Options
from miopen_ir.model.params import GpuParams
from miopen_ir.model.target import Target
from miopen_ir.passes.analysis.traits import Gemm, ceil_div
from miopen_ir.passes.schedules.gpu import schedule as gpu
from miopen_ir.passes.schedules.gpu.sharing import (
    Source,
    contiguous_dim,
    share_copy,
    share_product,
    vector_lanes,
)

# blockSize, mPerBlock, nPerBlock, mPerThread, nPerThread
_Tile = tuple[int, int, int, int, int]
UPSTREAM_TILES: list[_Tile] = [
    (256, 128, 128, 4, 4),
    (128, 128, 64, 4, 4),
    (64, 64, 64, 4, 4),
    (64, 64, 32, 4, 2),
    (64, 32, 64, 2, 4),
    (64, 32, 32, 2, 2),
]
_TILES: list[_Tile] = [
    *UPSTREAM_TILES[:3],
    (128, 64, 128, 4, 4),
    (256, 64, 256, 4, 4),
    (256, 256, 64, 4, 4),
    (256, 128, 64, 4, 4),
    (256, 64, 128, 4, 4),
    (256, 64, 64, 4, 4),
    (128, 128, 32, 4, 4),
    (128, 32, 128, 4, 4),
    (64, 64, 32, 4, 4),
    (64, 32, 64, 4, 4),
    (64, 32, 32, 4, 4),
    (64, 64, 16, 4, 4),
    (64, 16, 64, 4, 4),
    (64, 32, 16, 4, 2),
    (64, 16, 32, 2, 4),
    (64, 16, 16, 2, 2),
]
_TILES_FOR_TINY_GROUPS: list[_Tile] = [(16, 16, 16, 4, 4), (4, 8, 8, 4, 4), (1, 4, 4, 4, 4)]

WAVE = 64  # items that the model runs in step
WAVES_AT_ONCE = 4  # in a compute unit; it takes twice as many to hide latency
MAX_FETCHED = 18  # values that an item holds for the next slab
LAUNCH_COST = 2000  # in instructions of one wave, as every cost here
MAX_SCRATCH_BYTES = 64 * 2**20
CANDIDATES = 100


def _params(tile: _Tile, depth: int) -> GpuParams:
    size, m, n, rows, columns = tile
    return GpuParams(
        block_size=size,
        m_per_block=m,
        n_per_block=n,
        k_per_block=depth,
        m_per_thread=rows,
        n_per_thread=columns,
    )


def upstream_params(sizes: dict[str, int]) -> GpuParams:
    """The first tile that needs no padding, or else the one of upstream's padding kernel."""
    for tile in UPSTREAM_TILES:
        for depth in (16, 8, 4):
            if sizes["m"] % tile[1] == sizes["n"] % tile[2] == sizes["k"] % depth == 0:
                return _params(tile, depth)
    return _params((64, 64, 64, 4, 4), 16)


def candidates(gemm: Gemm, target: Target, options: Options) -> Iterator[GpuParams]:
    """Best guess first. Upstream's choice is given before the model is consulted."""
    first = [upstream_params(gemm.sizes)] if target.upstream_tiles else []
    yield from first
    choices = sorted(_Model(gemm, target, options).choices(), key=lambda choice: choice[0])
    found = [params for _, params in choices[:CANDIDATES]] or [_params(_TILES_FOR_TINY_GROUPS[-1], 1)]
    yield from (params for params in found if params not in first)


class _Model:
    def __init__(self, gemm: Gemm, target: Target, options: Options) -> None:
        self.sizes, self.target = gemm.sizes, target
        limit = options.workspace_limit
        self.scratch = MAX_SCRATCH_BYTES if limit is None else min(limit, MAX_SCRATCH_BYTES)
        self.sources = [Source.of(gemm.operands[role].view) for role in "ab"]
        self.c_along = contiguous_dim(gemm.operands["c"].view)
        self.c_lanes = vector_lanes(gemm.operands["c"].view, self.c_along)

    def _depths(self) -> list[int]:
        """Powers of two, and whole periods of K's digits, such as the 9 taps of a 3x3 filter."""
        periods = {period for source in self.sources for period in source.periods}
        whole = {period * count for period in periods for count in range(1, 11) if 6 <= period * count <= 20}
        return sorted({4, 8, 16} | whole, reverse=True)

    def _splits(self, groups: int, block_size: int, slabs: int) -> set[int]:
        """Enough parts of K to fill the device, and nearby counts that leave no part short."""
        sizes = self.sizes
        wanted = ceil_div(
            2 * WAVES_AT_ONCE * WAVE * self.target.compute_units, groups * max(block_size, WAVE)
        )
        most = min(slabs // 4, self.scratch // (4 * sizes["g"] * sizes["m"] * sizes["n"]))
        counts = {min(count, most) for count in (wanted // 2, wanted - 1, wanted, 2 * wanted) if wanted > 1}
        even = {next(n for n in range(count, 0, -1) if slabs % n == 0) for count in counts if count > 1}
        return {1} | {count for count in counts | even if count > 1}

    def choices(self) -> Iterator[tuple[float, GpuParams]]:
        target = self.target
        tiles = _TILES if target.max_work_group >= WAVE else _TILES_FOR_TINY_GROUPS
        for tile in (tile for tile in tiles if tile[0] <= target.max_work_group):
            size, m, n = tile[:3]
            _, rows, columns = share_product(_params(tile, 1), (m, n), self.c_along).part_shape
            groups = self.sizes["g"] * ceil_div(self.sizes["m"], m) * ceil_div(self.sizes["n"], n)
            for depth in self._depths():
                if depth * (m + n) > MAX_FETCHED * size:
                    continue
                params = _params(tile, depth)
                if gpu.local_memory(params, self.sizes) > target.local_memory:
                    continue
                fetch = sum(
                    source.cost(share_copy(source, (depth, extent), size), size)
                    for source, extent in zip(self.sources, (m, n))
                )
                traffic = 4 * depth * (m + n) / size  # small blocks lean harder on the caches
                slab = depth * (rows * columns + rows + columns) + fetch + traffic + 40
                ends = 200 + rows * columns * (2 + 6 / self.c_lanes)
                slabs = ceil_div(self.sizes["k"], depth)
                for splits in sorted(self._splits(groups, size, slabs)):
                    checked = 1.05 if splits > 1 and self.sizes["k"] % (splits * depth) else 1
                    wave = ceil_div(slabs, splits) * slab * checked + ends
                    waves = ceil_div(groups * splits, target.compute_units) * ceil_div(size, WAVE)
                    rounds = max(waves / WAVES_AT_ONCE, 1 + waves / (2 * WAVES_AT_ONCE))
                    yield wave * rounds + self._reduction(splits), replace(params, split_k=splits)

    def _reduction(self, splits: int) -> float:
        """Each partial sum is written and read, at the speed of memory."""
        partials = splits * self.sizes["g"] * self.sizes["m"] * self.sizes["n"]
        at_once = WAVE * WAVES_AT_ONCE * self.target.compute_units
        return (LAUNCH_COST + 20 * splits + 60 * partials / at_once) * (splits > 1)
