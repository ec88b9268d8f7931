"""The parts of the CPU cost model that plain and Winograd GEMMs share. The unit is one core's cycle."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product

from miopen_ir.model.target import Target
from miopen_ir.passes.analysis.traits import ceil_div, round_up

LAUNCH_CYCLES = 60_000
TILE_CYCLES = 40  # to start and end the loop of one register tile
ELEMENT_FETCH = 0.5  # for an f32 that is not in this core's caches, when its line is waited for
CACHED_BYTES = 2**20  # an operand that stays in a core's own caches
STREAMED_BYTES = 4 * 2**20  # and one that comes from far enough to be worth a prefetch


@dataclass(frozen=True)
class Staging:
    """One way to read or write an operand: its cycles for each element of a block, and those spent once."""

    mode: str
    cycles: float
    once: float = 0.0


def register_tiles(target: Target) -> list[tuple[int, int]]:
    """Rows by vectors. The sums, one row of vectors and a broadcast must all stay in registers."""
    if target.vector_registers >= 32:
        return [(8, 3), (6, 4), (7, 3), (12, 2), (8, 2), (5, 5)]
    return [(6, 2), (4, 3), (5, 2)]


@cache
def _step_cycles(rows: int, vectors: int, lanes: int) -> float:
    """One k of a register tile is bound by its multiplications, its loads, or their latency."""
    from_second_level = vectors * lanes / 6
    bound = max(rows * vectors / 2, (rows + vectors) * 0.6, from_second_level, 4.0)
    return bound + 0.3 + 0.012 * rows**2 + 0.05 * vectors  # many rows crowd the registers and the cache


@cache
def tiles_cycles(height: int, vectors_wide: int, rows: int, vectors: int, lanes: int) -> tuple[float, int]:
    """The cycles for one k over a whole block, and the number of register tiles in it."""
    heights = [(rows, height // rows), (height % rows, 1)]
    widths = [(vectors, vectors_wide // vectors), (vectors_wide % vectors, 1)]
    shapes = [(h, w, down * across) for (h, down), (w, across) in product(heights, widths) if h and w]
    return sum(count * _step_cycles(h, w, lanes) for h, w, count in shapes), sum(
        count for _, _, count in shapes
    )


def spread_cycles(groups: int, each: float, units: int) -> float:
    """Cores start late and run unevenly, so the last one ends some part of a group after the others."""
    return (ceil_div(groups, units) + 0.1 * (units > 1)) * each


def block_sizes(extent: int, wanted: tuple[int, ...], unit: int, units: int) -> list[int]:
    """Sizes near the `wanted` ones that cut `extent` evenly, into a multiple of `units` blocks too."""
    counts = {ceil_div(extent, size) for size in wanted}
    counts |= {round_up(count, units) for count in counts}
    return sorted({min(round_up(ceil_div(extent, count), unit), extent) for count in counts})
