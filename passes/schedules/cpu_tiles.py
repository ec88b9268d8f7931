"""Chooses the CPU schedule's parameters from a model of the cycles that each choice costs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from miopen_ir.options import Options
from miopen_ir.passes.lowering.traits import AXES, CACHE_LINE, Gemm, Operand, Walk, ceil_div
from miopen_ir.passes.schedules.cpu_copies import transpose_cycles
from miopen_ir.passes.schedules.cpu_costs import (
    FETCH_CYCLES,
    LAUNCH_CYCLES,
    block_sizes,
    register_tiles,
    tiles_cycles,
)
from miopen_ir.target import Target

MAX_BLOCK_BYTES = 640 * 1024
MAX_SCRATCH_BYTES = 64 * 2**20


def choices(gemm: Gemm, target: Target, options: Options) -> Iterator[tuple[float, dict[str, Any]]]:
    """Cycles, and the fields of the parameters that cost them."""
    for vector in "nm":
        yield from _Model(gemm, target, options, vector).choices()
    smallest = {"m_per_block": 4, "n_per_block": target.lanes, "k_per_block": 16}  # fits any device
    yield float("inf"), {"lanes": target.lanes, "rows": 4, "vectors": 1, **smallest}


@dataclass(frozen=True)
class _Staging:
    """One way to read an operand, and its cycles for each element of a block."""

    mode: str
    cycles: float
    once: float = 0.0


class _Model:
    def __init__(self, gemm: Gemm, target: Target, options: Options, vector: str) -> None:
        self.gemm, self.target, self.options, self.vector = gemm, target, options, vector
        self.tall, self.wide = ("b", "a") if vector == "m" else ("a", "b")
        self.row_axis = AXES[self.tall][2]
        self.lanes = target.lanes
        self.budget = min(target.local_memory * 0.9, MAX_BLOCK_BYTES) / 4
        limit = options.workspace_limit
        self.scratch = MAX_SCRATCH_BYTES if limit is None else min(limit, MAX_SCRATCH_BYTES)

    def _fetch(self, operand: Operand) -> float:
        """Cycles to bring one element in. Taps that overlap share their lines."""
        sizes = [walk.extent for walk in operand.walks.values()]
        stored = operand.view.offset.high - operand.view.offset.low + 1
        spread = min(stored / (sizes[0] * sizes[1] * sizes[2]), 2.0)
        return FETCH_CYCLES * spread * operand.view.dtype.itemsize / CACHE_LINE

    def _pack(self, role: str) -> float:
        operand, lanes = self.gemm.operands[role], self.lanes
        along_k, across = (operand.walks[axis].vector_cycles(lanes) for axis in AXES[role][1:])
        along_k += transpose_cycles(lanes) * (role == self.wide)
        return (min(along_k, across) + 2.5) / lanes + self._fetch(operand)

    def _stagings(self, role: str, depth: int, whole_slabs: bool) -> list[_Staging]:
        operand, sizes = self.gemm.operands[role], self.gemm.sizes
        found = [_Staging("pack", self._pack(role))]
        k, free = (operand.walks[axis] for axis in AXES[role][1:])
        steady = whole_slabs and (k.is_straight or k.run % depth == 0 or (depth % k.run == 0 and k.run >= 16))
        if role == self.tall:
            close = k.stride == 1 or (free.stride == 1 and free.is_straight and abs(k.stride) <= 64)
        else:
            close = (
                free.stride == 1
                and free.is_straight
                and free.extent % self.lanes == 0
                and abs(k.stride) <= 128
            )
        if operand.is_plain and steady and close:
            found.append(_Staging("direct", 0.6 * self._fetch(operand)))
        elements = sizes["g"] * sizes["k"] * free.extent
        if (
            operand.is_filter
            and (self.options.constant_filter or 8 * elements <= self.scratch)
            and self.options.workspace_limit is None
        ):
            once = (
                LAUNCH_CYCLES + elements * (self._pack(role) + FETCH_CYCLES / 16) / self.target.compute_units
            )
            found.append(
                _Staging("prepack", 0.5 * FETCH_CYCLES / 16, 0 if self.options.constant_filter else once)
            )
        return found

    def _store(self, slabs: int, splits: int) -> tuple[str, float]:
        """How C is written, and the cycles for each element."""
        c, lanes = self.gemm.operands["c"], self.lanes
        along = c.walks[self.vector] if splits == 1 else Walk(1, 1, 1, False, 4)
        straight = along.vector_cycles(lanes)
        transposed = c.walks[self.row_axis].vector_cycles(lanes) + transpose_cycles(lanes) + 2
        memory = FETCH_CYCLES / 16
        if slabs > 1 or transposed + 3 < straight:
            return "block", (min(straight, transposed) + 3 * slabs + 1) / lanes + memory
        if straight <= 1 and c.view.dtype.itemsize == 4 and (c.view.epilogue is None or splits > 1):
            return "direct", 1 / lanes + 0.6 * memory
        return "tile", (straight + 2) / lanes + 0.6 * memory

    def _depths(self, k: int) -> list[int]:
        """Slab sizes that waste little, and those that divide K in step with the operands' runs."""
        depths = set(block_sizes(k, (128, 256, 384, 576), 1, 1))
        runs = {self.gemm.operands[role].walks["k"].run for role in "ab"}
        divisors = [
            d for d in range(48, 600) if k % d == 0 and all(run % d == 0 or d % run == 0 for run in runs)
        ]
        if divisors:
            near = {
                min(divisors, key=lambda d: abs(d - wanted) + 24 * (d % self.lanes > 0))
                for wanted in (128, 256, 384, 576)
            }
            depths = near | {depth for depth in depths if depth == k or divisors[-1] < 128}
        return sorted(depths | ({32} if self.budget < 32_000 and k > 32 else set()))

    def _splits(self) -> list[int]:
        sizes, units = self.gemm.sizes, self.target.compute_units
        partial = 4 * sizes["g"] * sizes["m"] * sizes["n"]
        counts = {units, ceil_div(units, 4)} - {1}
        return [
            1,
            *(
                count
                for count in sorted(counts)
                if sizes["k"] >= 512 * count and count * partial <= self.scratch
            ),
        ]

    def choices(self) -> Iterator[tuple[float, dict[str, Any]]]:
        sizes, lanes, units = self.gemm.sizes, self.lanes, self.target.compute_units
        columns = ceil_div(sizes[self.vector], lanes)
        for splits in self._splits():
            k = ceil_div(sizes["k"], splits)
            reduction = (LAUNCH_CYCLES + sizes["g"] * sizes["m"] * sizes["n"] * (splits + 1) / units) * (
                splits > 1
            )
            for depth in self._depths(k):
                slabs, whole = ceil_div(k, depth), sizes["k"] % (splits * depth) == 0
                c_mode, c_cycles = self._store(slabs, splits)
                stagings = list(
                    product(*(self._stagings(role, depth, whole) for role in (self.tall, self.wide)))
                )
                for rows, vectors in register_tiles(self.target):
                    widths = {
                        w
                        for unit in (1, vectors)
                        for w in block_sizes(
                            columns, tuple(n // lanes for n in (64, 128, 256, 512)), unit, units
                        )
                    }
                    heights = block_sizes(sizes[self.row_axis], (48, 128, 256, 512, 2048), rows, units)
                    for wide, height in product(sorted(widths), heights):
                        width = wide * lanes
                        step, tiles = tiles_cycles(height, wide, rows, vectors, lanes)
                        groups = (
                            sizes["g"]
                            * splits
                            * ceil_div(columns, wide)
                            * ceil_div(sizes[self.row_axis], height)
                        )
                        rounds = ceil_div(groups, units)
                        fixed = slabs * (depth * step + 40 * tiles) + height * width * c_cycles + 300
                        held = height * width * (c_mode == "block") + depth * width
                        best = None
                        for tall, broad in stagings:
                            footprint = held + (depth + lanes) * height * (tall.mode == "pack")
                            if footprint > self.budget or depth * width > self.budget / 2:
                                continue
                            staged = slabs * depth * (height * tall.cycles + width * broad.cycles)
                            cycles = rounds * (fixed + staged) + tall.once + broad.once + reduction
                            if best is None or cycles < best[0]:
                                best = cycles, tall.mode, broad.mode
                        if best:
                            yield (
                                best[0],
                                {
                                    "lanes": lanes,
                                    "vector": self.vector,
                                    "rows": min(rows, height),
                                    "vectors": min(vectors, wide),
                                    f"{self.row_axis}_per_block": height,
                                    f"{self.vector}_per_block": width,
                                    "k_per_block": depth,
                                    "split_k": splits,
                                    self.tall: best[1],
                                    self.wide: best[2],
                                    "c": c_mode,
                                },
                            )
