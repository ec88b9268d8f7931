"""Chooses the CPU schedule's parameters from a model of the cycles that each choice costs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from math import gcd, prod
from typing import Any

from miopen_ir.model.options import Options
from miopen_ir.model.target import Target
from miopen_ir.passes.analysis.traits import AXES, CACHE_LINE, Gemm, Operand, Walk, ceil_div
from miopen_ir.passes.schedules.cpu.copies import transpose_cycles
from miopen_ir.passes.schedules.cpu.costs import (
    CACHED_BYTES,
    ELEMENT_FETCH,
    LAUNCH_CYCLES,
    STREAMED_BYTES,
    TILE_CYCLES,
    Staging,
    block_sizes,
    register_tiles,
    spread_cycles,
    tiles_cycles,
)

MAX_BLOCK_BYTES = 640 * 1024
PAGE_BYTES = 4096
MAX_SCRATCH_BYTES = 64 * 2**20
_DEPTHS = (128, 256, 384, 576)
_WIDTHS = (64, 128, 256, 512)
_HEIGHTS = (24, 48, 128, 256, 512, 2048)

Choice = tuple[float, dict[str, Any]]  # cycles, and the fields of the parameters that cost them


def choices(gemm: Gemm, target: Target, options: Options) -> Iterator[Choice]:
    for vector in "nm":
        yield from _Model(gemm, target, options, vector).choices()
    smallest = {"m_per_block": 4, "n_per_block": target.lanes, "k_per_block": 16}  # fits any device
    yield float("inf"), {"lanes": target.lanes, "rows": 4, "vectors": 1, **smallest}


def _is_streamed(operand: Operand) -> bool:
    return operand.stored_bytes > STREAMED_BYTES and operand.spread >= 1  # overlapping taps are in the cache


class _Model:
    def __init__(self, gemm: Gemm, target: Target, options: Options, vector: str) -> None:
        self.gemm, self.sizes, self.target, self.options = gemm, gemm.sizes, target, options
        self.vector, self.lanes, self.units = vector, target.lanes, target.compute_units
        self.tall, self.wide = ("b", "a") if vector == "m" else ("a", "b")
        self.row_axis = AXES[self.tall][2]
        self.columns = ceil_div(gemm.sizes[vector], target.lanes)
        self.budget = min(target.local_memory * 0.9, MAX_BLOCK_BYTES) / 4
        limit = options.workspace_limit
        self.scratch = MAX_SCRATCH_BYTES if limit is None else min(limit, MAX_SCRATCH_BYTES)

    def choices(self) -> Iterator[Choice]:
        blocks = list(self._blocks())
        for splits in self._splits():
            for depth in self._depths(ceil_div(self.sizes["k"], splits)):
                yield from self._choices_at(splits, depth, blocks)

    def _choices_at(
        self, splits: int, depth: int, blocks: list[tuple[int, int, int, int]]
    ) -> Iterator[Choice]:
        sizes, lanes = self.sizes, self.lanes
        slabs, whole = ceil_div(sizes["k"], splits * depth), sizes["k"] % (splits * depth) == 0
        store = self._store(slabs, splits)
        stagings = list(product(*(self._stagings(role, depth, whole) for role in (self.tall, self.wide))))
        for rows, vectors, height, across in blocks:
            width = across * lanes
            step, tiles = tiles_cycles(height, across, rows, vectors, lanes)
            groups = (
                sizes["g"] * splits * ceil_div(self.columns, across) * ceil_div(sizes[self.row_axis], height)
            )
            fixed = slabs * TILE_CYCLES * tiles + height * width * store.cycles + 300
            held = height * width * (store.mode == "block") + depth * width
            costs = []
            for tall, wide in stagings:
                if (
                    held + (depth + lanes) * height * (tall.mode == "pack")
                    <= self.budget
                    >= 2 * depth * width
                ):
                    slowed = self._crowding(rows, depth) if tall.mode == "direct" else 1
                    each = fixed + slabs * depth * (
                        step * slowed + height * tall.cycles + width * wide.cycles
                    )
                    once = tall.once + wide.once + store.once
                    costs.append((spread_cycles(groups, each, self.units) + once, tall.mode, wide.mode))
            if costs:
                cycles, tall_mode, wide_mode = min(costs)
                tile = {"lanes": lanes, "rows": min(rows, height), "vectors": min(vectors, across)}
                block = {
                    f"{self.row_axis}_per_block": height,
                    f"{self.vector}_per_block": width,
                    "k_per_block": depth,
                }
                modes = {self.tall: tall_mode, self.wide: wide_mode, "c": store.mode}
                modes["prefetch"] = self._prefetched(tall_mode, wide_mode, store.mode, depth)
                yield cycles, {"vector": self.vector, "split_k": splits, **tile, **block, **modes}

    def _blocks(self) -> Iterator[tuple[int, int, int, int]]:
        """The register tile's rows and vectors, and the block's."""
        wanted = tuple(width // self.lanes for width in _WIDTHS)
        for rows, vectors in register_tiles(self.target):
            widths = {
                size for unit in (1, vectors) for size in block_sizes(self.columns, wanted, unit, self.units)
            }
            heights = {
                size
                for unit in (1, rows)
                for size in block_sizes(self.sizes[self.row_axis], _HEIGHTS, unit, self.units)
            }
            yield from product([rows], [vectors], sorted(heights), sorted(widths))

    def _splits(self) -> list[int]:
        partial = 4 * prod(self.sizes[axis] for axis in "gmn")
        counts = sorted({self.units, ceil_div(self.units, 4)} - {1})
        return [1, *(n for n in counts if self.sizes["k"] >= 512 * n and n * partial <= self.scratch)]

    def _depths(self, k: int) -> list[int]:
        """Slab sizes that divide K in step with the operands' runs, or failing that, that waste little."""
        runs = {self.gemm.operands[role].walks["k"].run for role in "ab"}
        even = [d for d in range(48, 600) if k % d == 0 and all(run % d == 0 or d % run == 0 for run in runs)]
        depths = {d for d in block_sizes(k, _DEPTHS, 1, 1) if d == k or max(even, default=0) < 128}
        for wanted in _DEPTHS if even else ():
            depths.add(min((abs(d - wanted) + 24 * (d % self.lanes > 0), d) for d in even)[1])
        return sorted(depths | ({32} if self.budget < 32_000 and k > 32 else set()))

    def _prefetched(self, tall_mode: str, wide_mode: str, c_mode: str, depth: int) -> str:
        """What register tiles stream in place, and a pack whose rows the processor does not foresee."""
        tall = self.gemm.operands[self.tall]
        along_k = tall.walks["k"].stride == 1 and depth == self.sizes["k"]
        reads = tall_mode == "direct" and along_k and _is_streamed(tall) and self.columns <= 16
        streamed = self.gemm.operands["c"].stored_bytes > STREAMED_BYTES * (1 if reads else 2)
        writes = c_mode != "block" and streamed and depth <= 256
        packs = wide_mode == "pack" and self._waits_on_its_pack
        return "".join(sorted(self.tall * reads + self.wide * packs + "c" * writes)) or "none"

    @cached_property
    def _waits_on_its_pack(self) -> bool:
        """Each k of the wide operand is a piece of another page, from memory, and few rows reuse it."""
        wide = self.gemm.operands[self.wide]
        apart = abs(wide.walks["k"].stride) * wide.view.dtype.itemsize >= PAGE_BYTES // 2
        return apart and _is_streamed(wide) and self.sizes[self.row_axis] <= 128

    def _crowding(self, rows: int, depth: int) -> float:
        """A strip that is read in place must stay in the first-level cache, beside the panels that pass."""
        walks = self.gemm.operands[self.tall].walks
        long = depth * min(4 * abs(walks["k"].stride), CACHE_LINE) > 16 * 1024
        apart = 4 * abs(walks[self.row_axis].stride)
        in_a_set = rows * gcd(apart, 4096) / 4096  # rows a multiple of 4 KiB apart compete for one set
        return 1.5 if in_a_set > 8 else 1.15 if in_a_set > 6 else 1.06 if long else 1.0

    def _fetch(self, operand: Operand) -> float:
        """Cycles to bring one element in. Taps that overlap share their lines."""
        return ELEMENT_FETCH * min(operand.spread, 2.0) * operand.view.dtype.itemsize / 4

    def _pack(self, role: str) -> float:
        operand, lanes = self.gemm.operands[role], self.lanes
        along_k, across = (operand.walks[axis].vector_cycles(lanes) for axis in AXES[role][1:])
        along_k += transpose_cycles(lanes) * (role == self.wide)
        return (min(along_k, across) + 2.5) / lanes + self._fetch(operand)

    def _stagings(self, role: str, depth: int, whole_slabs: bool) -> list[Staging]:
        operand, options = self.gemm.operands[role], self.options
        found = [Staging("pack", self._pack(role))]
        k, free = (operand.walks[axis] for axis in AXES[role][1:])
        steady = whole_slabs and (k.is_straight or k.run % depth == 0 or (depth % k.run == 0 and k.run >= 16))
        lined_up = free.stride == 1 and free.is_straight
        # Rows far apart do no harm while they are in the cache, and do not all fall in a few of its sets.
        cached = operand.stored_bytes <= CACHED_BYTES and k.stride % 64 != 0
        if role == self.tall:
            close = 0 < k.stride <= 8 or (lined_up and abs(k.stride) <= (320 if cached else 64))
        else:
            few_passes = cached and self.sizes[self.row_axis] <= 128
            close = lined_up and free.extent % self.lanes == 0 and (abs(k.stride) <= 128 or few_passes)
        if operand.is_plain and steady and close:
            found.append(Staging("direct", 0.6 * self._fetch(operand)))
        elements = prod(operand.view.shape)
        if operand.is_filter and options.workspace_limit is None:
            once = LAUNCH_CYCLES + elements * (self._pack(role) + ELEMENT_FETCH) / self.units
            if options.constant_filter or 8 * elements <= self.scratch:
                found.append(Staging("prepack", 0.5 * ELEMENT_FETCH, 0 if options.constant_filter else once))
        return found

    def _store(self, slabs: int, splits: int) -> Staging:
        c, lanes = self.gemm.operands["c"], self.lanes
        # The parts come from other cores' caches, and their sum is stored with no block to transpose in.
        summing = 2 * splits + c.walks[self.vector].vector_cycles(lanes) / lanes
        reduction = (LAUNCH_CYCLES + prod(c.view.shape) * summing / self.units) * (splits > 1)
        along = c.walks[self.vector] if splits == 1 else Walk(1, 1, 1, False, 4)
        straight = along.vector_cycles(lanes)
        transposed = c.walks[self.row_axis].vector_cycles(lanes) + transpose_cycles(lanes) + 2
        if slabs > 1 or transposed + 3 < straight:
            cycles = (min(straight, transposed + 4) + 3 * slabs + 1) / lanes + ELEMENT_FETCH
            return Staging("block", cycles, reduction)
        if straight <= 1 and c.view.dtype.itemsize >= 2 and (c.view.epilogue is None or splits > 1):
            return Staging("direct", 1 / lanes + 0.6 * ELEMENT_FETCH, reduction)
        return Staging("tile", (straight + 2) / lanes + 0.6 * ELEMENT_FETCH, reduction)
