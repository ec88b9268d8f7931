"""The CPU schedule's cost model. It lists the parameters worth considering, each with its modelled cycles."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import product
from math import gcd, inf, prod, sqrt
from typing import NamedTuple

from miopen_ir.model.scalar import nodes_of
from miopen_ir.model.sizes import is_dynamic, lowest
from miopen_ir.model.target import CACHE_LINE_BYTES
from miopen_ir.passes.analysis.traits import (
    ACCUMULATOR_BYTES,
    AXES,
    Gemm,
    Operand,
    Walk,
    free_axis,
    sums_bytes,
)
from miopen_ir.passes.builders.long_sums import MAX_PLAIN_TERMS
from miopen_ir.passes.schedules.base import Read, Request
from miopen_ir.passes.schedules.cpu import costs
from miopen_ir.passes.schedules.cpu.costs import Choice, Staging, block_sizes, transpose_cycles
from miopen_ir.passes.schedules.cpu.modes import Prefetch, Store, tall_and_wide
from miopen_ir.support.integers import ceil_div

# The sizes, in elements, near which blocks are tried.
WIDTHS = (64, 128, 256, 512)
HEIGHTS = (28, 48, 128, 256, 512, 2048)
DEPTHS = (128, 256, 384, 576, 1152)
EVEN_DEPTHS = range(48, MAX_PLAIN_TERMS + 1)  # where to look for a slab that divides K
RAGGED_DEPTH_DISTANCE = 24  # A slab that is not whole vectors counts as this much further from a wanted one.
SMALL_BUDGET_ELEMENTS = 32_000  # If a work-group's buffers must be smaller than this,
SHALLOW_DEPTH = 32  # a slab of this depth is tried too.
MAX_STREAMED_DEPTH = 160  # the deepest slab of operands that are streamed along K
SHORT_BLOCK = 80  # Along a run-time size, a block may always be this long.
MIN_TYPICAL_BLOCKS = 128  # A longer one must fit into the typical size this many times.
MAX_WIDE_SHARE = 0.5  # the share of the buffers that the wide operand's block may take
MIN_SPLIT_DEPTH = 512  # the least of K that a part of a split K gets
CORES_PER_PART = 4  # K is split into as many parts as there are cores, or into one part for this many.

# When an operand can be read in place. Strides are in elements, from one k to the next.
MIN_STEADY_RUN = 16  # the shortest run of K that makes a loop of its own worthwhile
MIN_STEADY_RUN_OF_WORDS = 3  # Packing such short runs of narrow values costs more than their loop does.
MAX_STRIDE_ALONG_K = 8  # for a tall operand that runs along K
MAX_TALL_STRIDE, MAX_CACHED_TALL_STRIDE = 64, 320
MAX_WIDE_STRIDE = 128
CONFLICTING_STRIDE = 64  # Multiples of this put all rows into a few sets of the cache.
FEW_ROWS = 128  # A wide operand that is used by no more rows than this is read only a few times.

# When prefetching pays.
MIN_PREFETCHED_BYTES = 24 * 1024
MIN_DEPTH_TO_HIDE_PREFETCHES = 48  # In a shallower slab, the instructions cost more than they save.
MAX_DEPTH_TO_PREFETCH_ROWS = 640  # A deeper slab hides the wait by itself.
PAGE_BYTES = 4096

# An epilogue is compiled once for each vector of a register tile only if it is this short and simple.
MAX_UNROLLED_EPILOGUE_OPS = 6


def choices(gemm: Gemm, request: Request) -> Iterator[Choice]:
    for vector in "nm":
        yield from choices_along(gemm, request, vector)
    # The last resort fits any device.
    lanes = request.target.lanes
    smallest = {"m_per_block": 4, "n_per_block": lanes, "k_per_block": 16}
    yield inf, {"lanes": lanes, "rows": 4, "vectors": 1, **smallest}


def choices_along(gemm: Gemm, request: Request, vector: str) -> Iterator[Choice]:
    """The choices whose vectors run along the axis `vector`."""
    return _Model(gemm, request, vector).choices()


def _has_short_epilogue(c: Operand) -> bool:
    epilogue = c.view.epilogue
    if epilogue is None:
        return True
    ops = [node.op for node in nodes_of(epilogue.formula) if node.operands]
    is_plain = not epilogue.read_unless_zero and c.view.dtype is c.view.accumulator
    return is_plain and len(ops) <= MAX_UNROLLED_EPILOGUE_OPS and all(op.startswith("arith.") for op in ops)


class _Tiling(NamedTuple):
    """A register tile and a block, each as rows by vectors."""

    rows: int
    vectors: int
    block_rows: int
    block_vectors: int


class _Slabs(NamedTuple):
    """One way to cut K, and the ways to store and to read that it allows."""

    splits: int
    depth: int
    in_a_part: int
    """How many slabs each part of a split K has."""
    store: Staging
    reads: list[tuple[Staging, Staging]]
    """Of the tall and of the wide operand."""


class _Model:
    """The model for one GEMM, with vectors along the axis `vector`."""

    def __init__(self, gemm: Gemm, request: Request, vector: str) -> None:
        target = request.target
        self.gemm, self.sizes, self.request, self.target = gemm, gemm.sizes, request, target
        self.vector, self.lanes, self.cores = vector, target.lanes, target.compute_units
        self.tall, self.wide = tall_and_wide(vector)
        self.row_axis = free_axis(self.tall)
        self.all_rows = gemm.sizes[self.row_axis]
        self.all_vectors = ceil_div(gemm.sizes[vector], target.lanes)
        usable_bytes = min(
            target.local_memory * costs.USABLE_LOCAL_MEMORY,
            target.second_level_cache * costs.BLOCK_IN_SECOND_LEVEL_CACHES,
        )
        self.budget = usable_bytes / ACCUMULATOR_BYTES  # the elements that a work-group's buffers may hold
        # Hundreds of tilings ask these two the same few questions.
        self._known_crowding, self._known_prefetch = cache(self._crowding), cache(self._prefetch)

    def choices(self) -> Iterator[Choice]:
        tilings = list(self._tilings())
        for splits in self._splits():
            for depth in self._depths(ceil_div(self.sizes["k"], splits)):
                yield from self._choices_at(splits, depth, tilings)

    def _choices_at(self, splits: int, depth: int, tilings: list[_Tiling]) -> Iterator[Choice]:
        """For each tiling that fits, the cheapest way to read the two operands."""
        count, rest = ceil_div(self.sizes["k"], splits * depth), self.sizes["k"] % (splits * depth)
        tall, wide = (self._reads(role, depth, whole_slabs=rest == 0) for role in (self.tall, self.wide))
        slabs = _Slabs(splits, depth, count, self._store(count, splits), list(product(tall, wide)))
        for tiling in tilings:
            if ways := list(self._ways_to_read(slabs, tiling)):
                cycles, tall_mode, wide_mode = min(ways)
                fields = {
                    "lanes": self.lanes,
                    "vector": self.vector,
                    "rows": min(tiling.rows, tiling.block_rows),
                    "vectors": min(tiling.vectors, tiling.block_vectors),
                    f"{self.row_axis}_per_block": tiling.block_rows,
                    f"{self.vector}_per_block": tiling.block_vectors * self.lanes,
                    "k_per_block": depth,
                    "split_k": splits,
                    self.tall: tall_mode,
                    self.wide: wide_mode,
                    "c": slabs.store.mode,
                    "prefetch": self._known_prefetch(tall_mode, wide_mode, slabs.store.mode, depth),
                }
                yield cycles, fields

    def _ways_to_read(
        self, slabs: _Slabs, tiling: _Tiling
    ) -> Iterator[tuple[float, Read | Store, Read | Store]]:
        """The cycles of the whole GEMM under each pair of modes, for the tall and the wide operand."""
        rows, vectors, height, block_vectors = tiling
        depth, width = slabs.depth, block_vectors * self.lanes
        if depth * width > MAX_WIDE_SHARE * self.budget:
            return
        step, tiles = costs.block_step(height, block_vectors, rows, vectors, self.lanes)
        across, down = ceil_div(self.all_vectors, block_vectors), ceil_div(self.all_rows, height)
        rounds = costs.rounds(self.sizes["g"] * slabs.splits * across * down, self.cores)
        fresh_tall, fresh_wide = self._fresh_shares(across, down, width, slabs.splits)
        starting = costs.WORK_GROUP_CYCLES + slabs.in_a_part * tiles * costs.REGISTER_TILE_CYCLES
        storing = self._store_cycles(slabs.store, height, block_vectors)
        # The elements in the work-group's buffers, apart from the tall operand's.
        held = depth * width + (height * width if slabs.store.mode is Store.BLOCK else 0)
        for tall, wide in slabs.reads:
            packed_rows = (depth + self.lanes) * height if tall.mode is Read.PACK else 0
            if held + packed_rows > self.budget:
                continue
            slowdown = 1.0
            if tall.mode is Read.DIRECT:
                slowdown = self._known_crowding(rows, depth if block_vectors > vectors else 0)
            reading = height * tall.cycles_if(fresh_tall) + width * wide.cycles_if(fresh_wide)
            each_k = step * slowdown + reading
            other_launches = tall.once + wide.once + slabs.store.once
            if wide.mode is Read.PREPACK:
                other_launches += costs.COLD_START_CYCLES * depth * width
                # A step also waits if its weights take longer to arrive than to multiply.
                each_k += fresh_wide * max(0, width * costs.memory_cycles(self.target) - step)
            each_group = starting + storing + slabs.in_a_part * depth * each_k
            yield rounds * each_group + other_launches, tall.mode, wide.mode

    def _store_cycles(self, store: Staging, height: int, block_vectors: int) -> float:
        """The cycles to store one block."""
        elements = height * block_vectors * self.lanes
        cycles = elements * store.cycles
        if self.all_rows % height:
            cycles += costs.RAGGED_STORE_CYCLES * height * block_vectors
        if self._is_in_a_network and block_vectors < self.all_vectors and self.cores > 1:
            # The cores then share out the columns, where the next layer may share out the rows.
            cycles += costs.HANDOVER_CYCLES * elements
        return cycles

    def _fresh_shares(self, across: int, down: int, width: int, splits: int) -> tuple[float, float]:
        """The shares of the tall and of the wide operand's blocks that are new to the core that reads them.

        A core takes consecutive work-groups, which go down one column of blocks and then down the next.
        """
        matrices = self.sizes["g"] * splits
        k = ceil_div(self.sizes["k"], splits)
        # The blocks of one matrix that one core computes, and the rows of blocks that those span.
        own_blocks = min(ceil_div(matrices * across * down, self.cores), across * down)
        own_rows = min(own_blocks, down)
        room = costs.KEPT_IN_SECOND_LEVEL_CACHES * self.target.second_level_cache
        wide_bytes = ACCUMULATOR_BYTES * k * width
        tall_bytes = self._tall_bytes * own_rows / (down * matrices)
        fresh_tall = own_rows / own_blocks if tall_bytes + wide_bytes <= room else 1
        fresh_wide = ceil_div(own_blocks, down) / own_blocks if wide_bytes <= room else 1
        return fresh_tall, fresh_wide

    @cached_property
    def _weight_of_fixed_costs(self) -> float:
        """How many times to count a cost that stays the same when a run-time size shrinks.

        Packing the weights takes as long in a small call as in a typical one, so it is a larger share there.
        """
        shrinking = prod(max(1, self.sizes[axis] / self._longest_block(axis)) for axis in "mn")
        return sqrt(shrinking)  # This assumes a call between one block and the typical size.

    @cached_property
    def _is_in_a_network(self) -> bool:
        """Whether the wide operand is constant, which the model takes as the sign of a network's layer."""
        return self.gemm.operands[self.wide].is_constant

    @cached_property
    def _tall_bytes(self) -> int:
        return self.gemm.operands[self.tall].stored_bytes

    def _tilings(self) -> Iterator[_Tiling]:
        """Blocks of any size, and blocks that are whole register tiles."""

        def sizes(extent: int, wanted: tuple[int, ...], tile: int) -> list[int]:
            return sorted(
                {size for unit in (1, tile) for size in block_sizes(extent, wanted, unit, self.cores)}
            )

        wanted_vectors = tuple(width // self.lanes for width in WIDTHS)
        most_rows, most_columns = self._longest_block(self.row_axis), self._longest_block(self.vector)
        even_heights = costs.even_block_sizes(self.all_rows, HEIGHTS)
        for rows, vectors in costs.register_tiles(self.target):
            heights = sorted({*sizes(self.all_rows, HEIGHTS, rows), *even_heights})
            widths = sizes(self.all_vectors, wanted_vectors, vectors)
            for block_rows, block_vectors in product(heights, widths):
                if block_rows <= most_rows and block_vectors * self.lanes <= most_columns:
                    yield _Tiling(rows, vectors, block_rows, block_vectors)

    def _longest_block(self, axis: str) -> float:
        """A block is computed whole however little of it is used, so a run-time size needs short ones."""
        extent = self.gemm.operands["c"].exact_view.shape[AXES["c"].index(axis)]
        if not is_dynamic(extent):
            return inf
        return max(lowest(extent), self.sizes[axis] / MIN_TYPICAL_BLOCKS, SHORT_BLOCK)

    def _splits(self) -> list[int]:
        """The numbers of parts to try for K."""
        fit_in_scratch = self.request.scratch_budget // sums_bytes(self.sizes)
        most = min(self.sizes["k"] // MIN_SPLIT_DEPTH, fit_in_scratch)
        counts = sorted({self.cores, ceil_div(self.cores, CORES_PER_PART)})
        return [1, *(count for count in counts if 1 < count <= most)]

    def _depths(self, k: int) -> list[int]:
        """The depths of slab to try.

        A depth is called even if it divides `k`, and either divides each operand's runs or is a multiple of
        them. That is best, because every slab then has the same pattern of addresses. If there is none, the
        depths that pad `k` least are tried.
        """
        runs = {self.gemm.operands[role].walks["k"].run for role in "ab"}
        even = [d for d in EVEN_DEPTHS if k % d == 0 and all(run % d == 0 or d % run == 0 for run in runs)]
        has_deep_even_slab = max(even, default=0) >= DEPTHS[0]
        depths = {depth for depth in block_sizes(k, DEPTHS, 1, 1) if depth == k or not has_deep_even_slab}

        def nearest_even(wanted: int) -> int:
            return min(even, key=lambda d: abs(d - wanted) + (RAGGED_DEPTH_DISTANCE if d % self.lanes else 0))

        if even:
            depths.update(map(nearest_even, DEPTHS))
        if any(map(self._streams_along_k, "ab")):
            # The next slab is prefetched, and has to fit in the cache beside this one.
            depths = {depth for depth in depths if depth <= MAX_STREAMED_DEPTH} or depths
        if self.budget < SMALL_BUDGET_ELEMENTS and k > SHALLOW_DEPTH:
            depths.add(SHALLOW_DEPTH)
        return sorted(depths)

    def _is_streamed(self, operand: Operand) -> bool:
        """Whether reading it waits for main memory. With overlapping taps most reads hit the cache."""
        return operand.stored_bytes > costs.streamed_bytes(self.target) and operand.spread >= 1

    def _prefetch(
        self, tall_mode: Read | Store, wide_mode: Read | Store, store: Read | Store, depth: int
    ) -> Prefetch:
        """The operands to prefetch: those that are likely to lie beyond the core's own caches."""
        tall, wide, c = (self.gemm.operands[role] for role in (self.tall, self.wide, "c"))
        # In a network, the layer before has left its result in the cache of whichever core computed it.
        in_a_network = self._is_in_a_network and depth >= MIN_DEPTH_TO_HIDE_PREFETCHES
        least_bytes = MIN_PREFETCHED_BYTES if in_a_network else self.target.second_level_cache
        roles = []
        reads_whole_rows = tall_mode is Read.DIRECT and tall.walks["k"].stride == 1 and tall.spread >= 1
        # A run-time size may be small. Few panels then reuse the weights, so most reads miss the cache.
        may_have_few_panels = tall.is_weights and wide.walks[self.vector].varies
        waits_on_rows = depth <= MAX_DEPTH_TO_PREFETCH_ROWS or may_have_few_panels
        if reads_whole_rows and tall.stored_bytes > least_bytes and waits_on_rows:
            roles.append(self.tall)
        stores_from_tiles = store is not Store.BLOCK and depth <= MAX_DEPTH_TO_PREFETCH_ROWS
        # A store can finish in the background, but nothing hides the load of a residual that it needs.
        waits_on_residual = c.has_residual and c.stored_bytes > MIN_PREFETCHED_BYTES
        if waits_on_residual or (stores_from_tiles and c.stored_bytes > least_bytes):
            roles.append("c")
        if wide_mode is Read.PACK and self._waits_on_wide_pack:
            roles.append(self.wide)
        if wide_mode is Read.PREPACK and costs.are_cold_weights(wide):
            roles.append(self.wide)
        roles += [role for role in "ab" if self._streams_along_k(role) and role not in roles]
        return Prefetch.of(roles)

    def _streams_along_k(self, role: str) -> bool:
        """Whether K is long and each step of it is another row of a large operand.

        That is how backward weights reads the pixels of channels-last tensors.
        """
        if any(operand.is_weights for operand in self.gemm.operands.values()):
            return False
        operand = self.gemm.operands[role]
        is_long = self.sizes["k"] > max(self.sizes[free_axis(role)], MAX_PLAIN_TERMS)
        is_large = operand.stored_bytes > self.target.second_level_cache
        across, along = operand.walks[free_axis(role)], operand.walks["k"]
        return is_long and is_large and across.stride == 1 and along.stride > MAX_STRIDE_ALONG_K

    @cached_property
    def _waits_on_wide_pack(self) -> bool:
        """Whether each k of the wide operand comes from another page of memory, and only few rows use it."""
        wide = self.gemm.operands[self.wide]
        far_apart = abs(wide.walks["k"].stride) * wide.view.dtype.itemsize >= PAGE_BYTES // 2
        return far_apart and self._is_streamed(wide) and self.all_rows <= FEW_ROWS

    def _crowding(self, rows: int, depth: int) -> float:
        """The slowdown when a strip that is read in place does not stay in the first-level cache.

        `depth` is 0 if only one panel reads the strip, so that it need not stay.
        """
        walks = self.gemm.operands[self.tall].walks
        # Rows that lie a multiple of a page apart compete for one set of the cache.
        row_bytes = ACCUMULATOR_BYTES * abs(walks[self.row_axis].stride)
        taken_share = rows * gcd(row_bytes, PAGE_BYTES) / self.target.first_level_cache
        if taken_share > costs.OVERFULL_SET_SHARE:
            return costs.OVERFULL_SET_SLOWDOWN
        if taken_share > costs.CROWDED_SET_SHARE:
            return costs.CROWDED_SET_SLOWDOWN
        # The panels that pass through the cache take the other half of it.
        strip_bytes = depth * min(ACCUMULATOR_BYTES * abs(walks["k"].stride), CACHE_LINE_BYTES)
        return costs.LONG_STRIP_SLOWDOWN if strip_bytes > self.target.first_level_cache // 2 else 1.0

    def _fetch_cycles(self, role: str) -> float:
        """The cycles to bring one element into the cache. Taps that overlap share their lines."""
        operand = self.gemm.operands[role]
        spread = min(operand.spread, costs.MAX_FETCHED_SPREAD)
        cycles = costs.STREAMED_FETCH_CYCLES if self._streams_along_k(role) else costs.FETCH_CYCLES
        return cycles * spread * operand.view.dtype.itemsize / ACCUMULATOR_BYTES

    def _pack_cycles(self, role: str) -> float:
        """The cycles to pack one element, with loads in the cheaper direction."""
        operand, lanes = self.gemm.operands[role], self.lanes
        along_k, across = (operand.walks[axis].vector_cycles(lanes) for axis in AXES[role][1:])
        if role == self.wide:
            along_k += transpose_cycles(lanes)
        return (min(along_k, across) + costs.PACK_CYCLES) / lanes + self._fetch_cycles(role)

    def _reads(self, role: str, depth: int, whole_slabs: bool) -> list[Staging]:
        """The ways in which an operand can be read."""
        operand = self.gemm.operands[role]
        fetch = self._fetch_cycles(role)
        found = [Staging(Read.PACK, self._pack_cycles(role), fetching=fetch)]
        if operand.is_plain and whole_slabs and self._can_read_in_place(role, depth):
            in_place = costs.IN_PLACE_FETCH_SHARE * fetch
            found.append(Staging(Read.DIRECT, in_place, fetching=in_place))
        if operand.is_weights and self.request.workspace_limit is None:
            cycles, elements = costs.PREPACKED_FETCH_SHARE * costs.FETCH_CYCLES, prod(operand.view.shape)
            if operand.is_constant:
                found.append(Staging(Read.PREPACK, cycles, fetching=cycles))
            elif ACCUMULATOR_BYTES * elements <= self.request.scratch_budget // 2:
                packing = elements * (self._pack_cycles(role) + costs.FETCH_CYCLES) / self.cores
                once = (costs.LAUNCH_CYCLES + packing) * self._weight_of_fixed_costs
                found.append(Staging(Read.PREPACK, cycles, once, cycles))
        return found

    def _can_read_in_place(self, role: str, depth: int) -> bool:
        """Whether the address is simple within a slab, and a register tile's reads lie close together."""
        operand = self.gemm.operands[role]
        k, free = operand.walks["k"], operand.walks[free_axis(role)]
        if k.grain % depth or (role == self.wide and free.grain % self.lanes):
            return False  # A run-time size that may end within a slab or a vector needs a check for each k.
        slab_is_within_a_run = k.is_straight or k.run % depth == 0
        shortest = MIN_STEADY_RUN if operand.view.unit is None else MIN_STEADY_RUN_OF_WORDS
        slab_is_whole_runs = depth % k.run == 0 and k.run >= shortest
        if not slab_is_within_a_run and not slab_is_whole_runs:
            return False
        is_contiguous = free.stride == 1 and free.is_straight
        # Rows far apart do no harm while they are in the cache, and do not all fall into a few of its sets.
        is_cached = (
            operand.stored_bytes <= self.target.second_level_cache and k.stride % CONFLICTING_STRIDE != 0
        )
        if role == self.tall:
            max_stride = MAX_CACHED_TALL_STRIDE if is_cached else MAX_TALL_STRIDE
            runs_along_k = 0 < k.stride <= MAX_STRIDE_ALONG_K
            return runs_along_k or (is_contiguous and abs(k.stride) <= max_stride)
        is_close = abs(k.stride) <= MAX_WIDE_STRIDE or (is_cached and self.all_rows <= FEW_ROWS)
        return is_contiguous and free.extent % self.lanes == 0 and is_close

    def _store(self, slabs: int, splits: int) -> Staging:
        """How to store the sums. With a split K they go to contiguous scratch, and a launch adds them up."""
        c, lanes = self.gemm.operands["c"], self.lanes
        straight = c.walks[self.vector].vector_cycles(lanes)  # to store a vector as the register tile has it
        reduction = 0.0
        if splits > 1:
            each_sum = costs.PARTIAL_SUM_CYCLES * splits + straight / lanes
            reduction = costs.LAUNCH_CYCLES + prod(c.view.shape) * each_sum / self.cores
            in_scratch = Walk(stride=1, run=1, extent=1, checked=False, itemsize=ACCUMULATOR_BYTES)
            straight = in_scratch.vector_cycles(lanes)
        across = c.walks[self.row_axis].vector_cycles(lanes)
        transposed = across + transpose_cycles(lanes) + costs.TRANSPOSED_STORE_CYCLES
        if slabs > 1 or transposed + costs.TRANSPOSE_MARGIN_CYCLES < straight:
            storing = min(straight, transposed + costs.BLOCK_TRANSPOSE_CYCLES)
            each_vector = storing + costs.BLOCK_CYCLES_PER_SLAB * slabs + costs.BLOCK_STORE_CYCLES
            return Staging(Store.BLOCK, each_vector / lanes + costs.FETCH_CYCLES, reduction)
        fetch = costs.IN_PLACE_FETCH_SHARE * costs.FETCH_CYCLES
        # A direct store is compiled once for each vector of the register tile, so it has to be short.
        is_one_instruction = straight <= 1 and c.view.dtype.itemsize >= 2
        if is_one_instruction and (splits > 1 or _has_short_epilogue(c)):
            return Staging(Store.DIRECT, 1 / lanes + fetch, reduction)
        return Staging(Store.TILE, (straight + costs.TILE_BUFFER_CYCLES) / lanes + fetch, reduction)
