"""The constants of the CPU cost model, and the parts of it that plain and Winograd GEMMs share.

Times are in cycles of one core. They were fitted to timings; docs/cost-models.md says how to measure again.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

from miopen_ir.model.target import KIB, Target
from miopen_ir.passes.analysis.traits import ACCUMULATOR_BYTES, Operand
from miopen_ir.passes.schedules.base import Read
from miopen_ir.passes.schedules.cpu.modes import Store
from miopen_ir.support.integers import ceil_div, round_up

# The cost of starting a launch, a work-group and a register tile.
LAUNCH_CYCLES = 60_000
WORK_GROUP_CYCLES = 300
REGISTER_TILE_CYCLES = 40  # to start and end the loop over k
UNEVEN_SHARE = 0.5  # how often other work slows one core and not the others

# One step of k in a register tile.
MULTIPLY_ADDS_PER_CYCLE = 2  # of whole vectors
MULTIPLY_ADD_LATENCY_CYCLES = 4.0
LOAD_CYCLES = 0.6  # for a vector or a broadcast from the first-level cache
SECOND_LEVEL_ELEMENTS_PER_CYCLE = 6
STEP_OVERHEAD_CYCLES = 0.3
CYCLES_PER_ROW_SQUARED = 0.012  # Many rows crowd the registers and the cache.
CYCLES_PER_VECTOR = 0.05

# Bringing in one f32 that is not in this core's caches.
FETCH_CYCLES = 0.5  # when a copy waits for its cache line
STREAMED_FETCH_CYCLES = 3.0  # the same, for a long K whose every step is another row in main memory
IN_PLACE_FETCH_SHARE = 0.6  # the share of a fetch that arithmetic does not hide, for an operand read in place
PREPACKED_FETCH_SHARE = 0.5  # likewise for an operand packed ahead, which is also read in address order
CACHE_SAVING = 0.9  # the share of a fetch that is saved if the core has read the element before
COLD_START_CYCLES = 0.2  # for each element of the first block of weights, which nothing has prefetched
MAX_FETCHED_SPREAD = 2.0  # Gaps between elements are charged up to this factor.

# Packing and storing, for each vector.
PACK_CYCLES = 2.5  # on top of the load
TRANSPOSED_STORE_CYCLES = 2  # on top of the store and the shuffles
TRANSPOSE_MARGIN_CYCLES = 3  # what a transposed store must save to be worth a buffer for the block
BLOCK_TRANSPOSE_CYCLES = 4  # to read the block's buffer across its rows
BLOCK_CYCLES_PER_SLAB = 5  # to load the sums from the block's buffer and to store them again
BLOCK_STORE_CYCLES = 1  # to read the block's buffer along its rows
TILE_BUFFER_CYCLES = 2  # to pass through the buffer of one register tile
RAGGED_STORE_CYCLES = 3  # to check each store, if the last block has fewer rows than the others
HANDOVER_CYCLES = 0.6  # for each element of a layer's result that the next layer reads on another core
PARTIAL_SUM_CYCLES = 2  # for each element of each part of a split K, which comes from another core's cache
REORDER_CYCLES = 2  # for each element of an input that a launch copies into the filter's order

# Copies that sort interleaved planes, for each vector.
INTERLEAVED_LOAD_FACTOR = 1.2
SORT_CYCLES_PER_PLANE = 0.5
SORT_NINE_PLANES_CYCLES = 4  # Nine planes are sorted as three times three.
MATRIX_CYCLES_PER_WEIGHT = 2

# How much slower register tiles run when the strip that they read in place does not stay in the cache.
# A SHARE is how much of one set of the first-level cache the rows that compete for it would fill.
LONG_STRIP_SLOWDOWN = 1.06
CROWDED_SET_SHARE, CROWDED_SET_SLOWDOWN = 0.75, 1.15
OVERFULL_SET_SHARE, OVERFULL_SET_SLOWDOWN = 1.0, 1.5

# Sizes, as multiples of the target's own.
USABLE_LOCAL_MEMORY = 0.9
BLOCK_IN_SECOND_LEVEL_CACHES = 0.625  # the most that a work-group's buffers may take
KEPT_IN_SECOND_LEVEL_CACHES = 0.6  # What a core reads again stays in the cache if it is no larger.
STREAMED_IN_SECOND_LEVEL_CACHES = 4  # An operand this large comes from far enough to be worth a prefetch.
MIN_PREFETCHED_WEIGHT_BYTES = 32 * KIB

# The register tiles to consider, as rows by vectors. The sums, a row of vectors and a broadcast must all fit.
MANY_REGISTERS = 32
TILES_FOR_MANY_REGISTERS = [(8, 3), (6, 4), (7, 3), (12, 2), (8, 2), (5, 5)]
TILES_FOR_FEW_REGISTERS = [(6, 2), (4, 3), (5, 2)]

Choice = tuple[float, dict[str, Any]]
"""The modelled cycles of a kernel, and the fields of its parameters."""


@dataclass(frozen=True)
class Staging:
    """One way to read or write an operand, and what it costs."""

    mode: Read | Store
    cycles: float
    """For each element of each block."""
    once: float = 0.0
    """The cycles of the extra launch that it needs."""
    fetching: float = 0.0
    """The part of `cycles` that an element which is still in the core's cache does not cost."""

    def cycles_if(self, fresh: float) -> float:
        """The cycles for each element, if this share of the blocks is new to the core that reads them."""
        return self.cycles - (1 - fresh) * CACHE_SAVING * self.fetching


def streamed_bytes(target: Target) -> int:
    return STREAMED_IN_SECOND_LEVEL_CACHES * target.second_level_cache


def memory_cycles(target: Target) -> float:
    """The cycles that one core takes for each f32 that it streams from main memory."""
    return ACCUMULATOR_BYTES / target.memory_bytes_per_cycle


def are_cold_weights(operand: Operand) -> bool:
    """Whether these are weights that the rest of a network pushes out of the caches between two runs."""
    return operand.is_constant and operand.stored_bytes >= MIN_PREFETCHED_WEIGHT_BYTES


def register_tiles(target: Target) -> list[tuple[int, int]]:
    return TILES_FOR_MANY_REGISTERS if target.vector_registers >= MANY_REGISTERS else TILES_FOR_FEW_REGISTERS


def transpose_cycles(lanes: int) -> float:
    """The cycles of the shuffles for each vector, when a square of vectors is transposed."""
    return lanes.bit_length() + 1.0


@cache
def _step_cycles(rows: int, vectors: int, lanes: int) -> float:
    """One step of k in a register tile is bound by its multiplications, by its loads, or by latency."""
    multiplying = rows * vectors / MULTIPLY_ADDS_PER_CYCLE
    loading = (rows + vectors) * LOAD_CYCLES
    streaming = vectors * lanes / SECOND_LEVEL_ELEMENTS_PER_CYCLE
    bound = max(multiplying, loading, streaming, MULTIPLY_ADD_LATENCY_CYCLES)
    crowding = CYCLES_PER_ROW_SQUARED * rows**2
    return bound + STEP_OVERHEAD_CYCLES + crowding + CYCLES_PER_VECTOR * vectors


@cache
def block_step(block_rows: int, block_vectors: int, rows: int, vectors: int, lanes: int) -> tuple[float, int]:
    """The cycles of one step of k over a whole block, and the number of register tiles in the block."""
    # Each pair is a size of tile and how often it occurs. What is left of the block gets one smaller tile.
    heights = [(rows, block_rows // rows), (block_rows % rows, 1)]
    widths = [(vectors, block_vectors // vectors), (block_vectors % vectors, 1)]
    shapes = [(h, w, down * across) for (h, down), (w, across) in product(heights, widths) if h and w]
    cycles = sum(count * _step_cycles(h, w, lanes) for h, w, count in shapes)
    return cycles, sum(count for _, _, count in shapes)


def rounds(groups: int, cores: int) -> float:
    """How long a launch takes, in multiples of the time of one work-group."""
    if cores == 1:
        return groups
    # Cores that run unevenly share the work-groups by their speeds, and the last ends half a group late.
    even, uneven = ceil_div(groups, cores), groups / cores + 0.5
    return even + UNEVEN_SHARE * (uneven - even)


def even_block_sizes(extent: int, wanted: tuple[int, ...]) -> set[int]:
    """For each `wanted` size, the largest one that divides `extent`, if that is not much smaller."""
    found = set()
    for size in wanted:
        if divisors := [smaller for smaller in range(size, size * 2 // 3, -1) if extent % smaller == 0]:
            found.add(divisors[0])
    return found


def block_sizes(extent: int, wanted: tuple[int, ...], multiple: int, cores: int) -> list[int]:
    """Sizes near the `wanted` ones that cut `extent` into nearly equal blocks.

    Each size is a multiple of `multiple`, or all of `extent`. Among them are sizes that give every core the
    same number of blocks.
    """
    counts = {ceil_div(extent, size) for size in wanted}
    counts |= {round_up(count, cores) for count in counts}
    return sorted({min(round_up(ceil_div(extent, count), multiple), extent) for count in counts})
