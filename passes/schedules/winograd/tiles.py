"""The Winograd schedule's cost model. Its cycles compare with those of the CPU schedule's model."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import isqrt

from miopen_ir.model.target import MIB, Target
from miopen_ir.passes.analysis.traits import ACCUMULATOR_BYTES, AXES, Gemm, free_axis
from miopen_ir.passes.builders.long_sums import MAX_PARTS
from miopen_ir.passes.schedules.base import Read
from miopen_ir.passes.schedules.cpu import costs
from miopen_ir.passes.schedules.cpu.copies import cheapest_side
from miopen_ir.passes.schedules.cpu.costs import Choice, Staging, block_sizes
from miopen_ir.passes.schedules.cpu.modes import Prefetch, tall_and_wide
from miopen_ir.support.integers import ceil_div

PATCH_OVERLAP = 2  # pixels, under a 3x3 filter
MARGIN = 1.15  # Winograd rounds worse than the implicit GEMM, so it has to win clearly.

# In cycles of one core.
CYCLES_PER_TRANSFORMED_PLANE = 3.0  # for each vector
CYCLES_PER_STORED_PLANE = 2.0  # for each vector
REGISTER_TILE_CYCLES = 17
SUMS_CYCLES_PER_SLAB = 2.5  # for each vector of sums that is carried from slab to slab

# Fitted corrections to the cycles that the constants above give for packing, storing and packing ahead.
PACK_FACTOR = 0.85
STORE_FACTOR = 1.9
PREPACK_LAUNCH_FACTOR = 1.5
# Writing an operand to scratch costs this many fetches for each element, by how far it has to travel.
CACHED_SCRATCH_FETCHES, NEAR_SCRATCH_FETCHES, STREAMED_SCRATCH_FETCHES = 2.5, 4.5, 8

# The buffers of a work-group, as multiples of the target's second-level cache.
MAX_BLOCK_IN_CACHES = 800 / 1024
ROOMY_BLOCK_IN_CACHES = 400 / 1024  # Beyond this, the buffers and what streams past them crowd the cache.

MAX_WEIGHTS_SCRATCH_BYTES = 256 * MIB
MAX_ACTIVATION_SCRATCH_BYTES = 16 * MIB

# The sizes near which blocks are tried.
DEPTHS = (32, 64, 128, 256)
HEIGHTS = (16, 32, 64, 128)
WIDTHS_IN_VECTORS = (1, 2, 3, 4, 6, 8)
FEW_TILE_VECTORS = 2
MIN_CHANNELS_PER_TILE = 4  # With few tiles and this many more channels, the kernel waits on the filter.


def choices(gemm: Gemm, tile: int, target: Target) -> Iterator[Choice]:
    for vector in "nm":
        yield from _choices_along(vector, gemm, tile, target)


def _transform_cycles(gemm: Gemm, role: str, dims: tuple[int, ...], lanes: int) -> float:
    """The cycles to take one element's planes through the matrix, with vectors along the best of `dims`."""
    view = gemm.operands[role].view
    stored_planes = view.shape[0]
    moving = stored_planes * min(cheapest_side(view, dim, lanes).cycles for dim in dims)
    each_vector = (
        moving + CYCLES_PER_TRANSFORMED_PLANE * gemm.sizes["g"] + CYCLES_PER_STORED_PLANE * stored_planes
    )
    # The patches of the input overlap, so each brings in only as many new pixels as a tile has.
    fetched = (isqrt(stored_planes) - PATCH_OVERLAP) ** 2 if role == "b" else stored_planes
    return each_vector / lanes + fetched * costs.FETCH_CYCLES * view.dtype.itemsize / ACCUMULATOR_BYTES


def _reads(gemm: Gemm, role: str, is_wide: bool, target: Target) -> list[Staging]:
    """The ways in which an operand can be read."""
    operand, planes = gemm.operands[role], gemm.sizes["g"]
    packing = PACK_FACTOR * _transform_cycles(gemm, role, (2,) if is_wide else (1, 2), target.lanes)
    pack = Staging(Read.PACK, packing)
    elements = gemm.sizes["k"] * gemm.sizes[free_axis(role)]
    scratch = ACCUMULATOR_BYTES * planes * elements
    if scratch > (MAX_WEIGHTS_SCRATCH_BYTES if operand.is_weights else MAX_ACTIVATION_SCRATCH_BYTES):
        return [pack]
    if scratch < MAX_BLOCK_IN_CACHES * target.second_level_cache:
        fetches = CACHED_SCRATCH_FETCHES
    elif scratch <= costs.streamed_bytes(target):
        fetches = NEAR_SCRATCH_FETCHES
    else:
        fetches = STREAMED_SCRATCH_FETCHES
    writing = planes * costs.FETCH_CYCLES * fetches
    once = PREPACK_LAUNCH_FACTOR * costs.LAUNCH_CYCLES + elements * (packing + writing) / target.compute_units
    reading = costs.PREPACKED_FETCH_SHARE * planes * costs.FETCH_CYCLES
    return [pack, Staging(Read.PREPACK, reading, 0 if operand.is_constant else once)]


def _prefetch(gemm: Gemm, vector: str, reads: dict[str, Staging], target: Target) -> Prefetch:
    """The operands to prefetch. A is the filter or the output's gradient, and B the patches of the input."""
    few_tiles = FEW_TILE_VECTORS * target.lanes
    waits_on_filter = gemm.sizes["n"] <= few_tiles < gemm.sizes["k"] // MIN_CHANNELS_PER_TILE
    roles = {"a"} if waits_on_filter and reads["a"].mode is Read.PACK else set()
    for role, read in reads.items():
        packed_bytes = ACCUMULATOR_BYTES * gemm.sizes["g"] * gemm.sizes["k"] * gemm.sizes[free_axis(role)]
        is_far = packed_bytes > target.second_level_cache // 2 or costs.are_cold_weights(gemm.operands[role])
        if read.mode is Read.PREPACK and is_far:
            roles.add(role)
    if vector == "m" and gemm.operands["a"].is_constant:
        roles.add("c")  # In a network, another core may have used this memory last.
    result = gemm.operands["c"]
    if result.has_residual and result.stored_bytes > costs.streamed_bytes(target):
        roles.add("c")
    # The hardware prefetcher does not follow the short rows of patches that lie in separate channels.
    patches = gemm.operands["b"]
    packs_short_rows = vector == "n" and reads["b"].mode is Read.PACK and patches.walks["k"].stride != 1
    if packs_short_rows and patches.stored_bytes > costs.streamed_bytes(target):
        roles.add("b")
    return Prefetch.of(list(roles))


def _choices_along(vector: str, gemm: Gemm, tile: int, target: Target) -> Iterator[Choice]:
    sizes, planes = gemm.sizes, gemm.sizes["g"]
    lanes, cores, cache = target.lanes, target.compute_units, target.second_level_cache
    usable_bytes = min(target.local_memory * costs.USABLE_LOCAL_MEMORY, MAX_BLOCK_IN_CACHES * cache)
    budget = usable_bytes / ACCUMULATOR_BYTES / planes  # the elements that the buffers may hold in each plane
    tall, wide = tall_and_wide(vector)
    row_axis, all_vectors = free_axis(tall), ceil_div(sizes[vector], lanes)
    store = STORE_FACTOR * _transform_cycles(gemm, "c", (AXES["c"].index(vector),), lanes)
    reads = [
        (tall_read, wide_read, _prefetch(gemm, vector, {tall: tall_read, wide: wide_read}, target))
        for tall_read in _reads(gemm, tall, False, target)
        for wide_read in _reads(gemm, wide, True, target)
    ]
    # The transformed filter is up to four times as large as the filter, and may come from main memory.
    waits_on_weights = (
        gemm.operands["a"].is_weights and ACCUMULATOR_BYTES * planes * sizes["k"] * sizes["m"] > cores * cache
    )
    # More slabs would need further levels of sums, each as large as the block with all its planes.
    depths = [depth for depth in block_sizes(sizes["k"], DEPTHS, lanes, 1) if sizes["k"] <= depth * MAX_PARTS]
    widths = block_sizes(all_vectors, WIDTHS_IN_VECTORS, 1, cores)
    for rows, vectors in costs.register_tiles(target):
        heights = {
            size for unit in (rows, lanes) for size in block_sizes(sizes[row_axis], HEIGHTS, unit, cores)
        }
        for depth, block_vectors, height in product(depths, widths, sorted(heights)):
            width, slabs = block_vectors * lanes, ceil_div(sizes["k"], depth)
            step, tiles = costs.block_step(height, block_vectors, rows, vectors, lanes)
            blocks = ceil_div(all_vectors, block_vectors) * ceil_div(sizes[row_axis], height)
            rounds = ceil_div(blocks, cores)
            carrying = SUMS_CYCLES_PER_SLAB * height * block_vectors * (slabs + 1) if slabs > 1 else 0
            fixed = planes * (slabs * REGISTER_TILE_CYCLES * tiles + carrying) + height * width * store
            for tall_read, wide_read, prefetch in reads:
                held = height * width  # the elements of each plane in the work-group's buffers
                held += depth * height if tall_read.mode is Read.PACK else 0
                held += depth * width if wide_read.mode is Read.PACK else 0
                if held > budget:
                    continue
                excess_bytes = max(0.0, ACCUMULATOR_BYTES * planes * held - ROOMY_BLOCK_IN_CACHES * cache)
                multiplying = planes * slabs * depth * step * (1 + excess_bytes / cache)
                reading = slabs * depth * (height * tall_read.cycles + width * wide_read.cycles)
                cycles = rounds * (multiplying + fixed + reading) + tall_read.once + wide_read.once
                filter_read, filter_columns = (wide_read, width) if wide == "a" else (tall_read, height)
                if filter_read.mode is Read.PREPACK and waits_on_weights:
                    fetching = planes * slabs * depth * filter_columns * costs.memory_cycles(target)
                    cycles += rounds * max(0, fetching - multiplying)
                fields = {
                    "tile": tile,
                    "lanes": lanes,
                    "vector": vector,
                    "rows": min(rows, height),
                    "vectors": min(vectors, block_vectors),
                    f"{row_axis}_per_block": height,
                    f"{vector}_per_block": width,
                    "k_per_block": depth,
                    tall: tall_read.mode,
                    wide: wide_read.mode,
                    "prefetch": prefetch,
                }
                yield cycles * MARGIN, fields
