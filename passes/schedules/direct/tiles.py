"""The direct schedule's cost model. It ranks register tiles, and then spreads each over the machine.

Times are in cycles of one CPU core. On a GPU the same ranking serves, with neighbouring items as the lanes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

from miopen_ir.model.params import MAX_FIELD_VALUE
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.model.target import MachineKind, Target
from miopen_ir.passes.analysis.traits import AXES, Gemm, free_axis, sums_bytes
from miopen_ir.passes.schedules.base import DEFAULT_SCRATCH_BYTES, Read, Request
from miopen_ir.passes.schedules.cpu import costs as cpu_costs
from miopen_ir.passes.schedules.cpu.copies import VECTOR_WIDTHS
from miopen_ir.passes.schedules.cpu.costs import Choice
from miopen_ir.passes.schedules.cpu.modes import Prefetch
from miopen_ir.passes.schedules.direct.kernel import MAX_UNROLLED_K, runs_along
from miopen_ir.support.integers import ceil_div

MAX_NARROW_SIDE = 8  # With more rows and more columns than this, staging pays.
CANDIDATES = 24  # the best tiles that are offered to a tuner

# Cycles for each load of an operand.
BROADCAST_CYCLES = 0.5
CHECK_CYCLES = 1  # more for a broadcast that has bounds checks
WIDENING_CYCLES = 2  # more for a broadcast of a narrow type
PREPACKED_CYCLES = 1.0
TAIL_CYCLES = 0.5  # more for each axis whose last tile is short
STRADDLING_CYCLES = 1  # more in a tile that may cross the end of a run
GATHER_CYCLES = 8  # A vector that costs more than this is put together lane by lane.

# Cycles for each step of k, and for each tile.
STEP_CYCLES = 1
MASK_CYCLES = 3.0  # for each vector whose mask is not a constant
TILE_CYCLES = 20
MASKS_PER_TILE = 10  # Setting the masks up costs as much as this many steps' masks.
LANE_SUM_CYCLES = 8  # to add up the lanes of a vector along K
EXTRA_STREAM_SLOWDOWN = 0.25  # for each group after the first in a tile, which the prefetcher has to follow
SPILLED_WEIGHTS_SLOWDOWN = 1.15  # The registers hold a whole filter for one vector of groups, and no more.
UNROLLED_FACTOR = 0.5  # the share of the cycles that is left when the loop over k is unrolled
PREPACK_MULTIPLICATIONS = 20 * cpu_costs.LAUNCH_CYCLES  # A GEMM of this size repays packing on every run.

# The shapes of tiles, in vectors or elements.
TILE_SIZES = (1, 2, 4, 8, 12)
TILE_SIZES_WITHIN_A_RUN = (1, 2, 4, 8, 14)
MAX_VECTORS = 16  # in an unrolled tile of whole runs, which finishes its sums one by one
MAX_UNROLLED_LOADS = 150
MAX_UNROLLED_PRODUCTS = 400  # in a tile that shares its loads where taps overlap
CPU_SUMS_PER_REGISTER = 3 / 4  # The other vector registers hold operands.
GPU_SUMS = 9  # the most that one item keeps
GPU_NEIGHBOURS = 16  # the items that the model takes for the lanes of one vector

# Spreading the tiles over the machine.
CPU_GROUPS_PER_CORE = 8
CPU_MIN_TILES_PER_CORE = 2  # With fewer, K is split.
FAR_IN_CACHES = 0.7  # An input that would fill more of the second-level caches is prefetched.
GPU_ITEMS_PER_UNIT = 512  # K is split to get this many.
GPU_SMALL_GROUP, GPU_LARGE_GROUP = 64, 256
GPU_ITEMS_PER_UNIT_FOR_LARGE_GROUPS = 1024
MIN_SPLIT_DEPTH = 256
MAX_SPLITS = 4096
MIN_INTERLEAVED_SPLITS, MAX_INTERLEAVED_SPLITS = 32, 1024
READS_PER_PARTIAL_SUM = 4  # Interleaved parts read at least this many times what their partial sums take.

Fields = dict[str, Any]


def suits(gemm: Gemm, target: Target) -> bool:
    return min(gemm.sizes["m"], gemm.sizes["n"]) <= MAX_NARROW_SIDE and not target.upstream_tiles


def best_choices(gemm: Gemm, request: Request) -> Iterator[Choice]:
    """The model's best choices, cheapest first."""
    on_cpu = request.target.kind is MachineKind.CPU
    widths = [GPU_NEIGHBOURS]
    if on_cpu:
        widths = [lanes for lanes in VECTOR_WIDTHS if lanes <= request.target.lanes] or [1]
    tiles = [
        tile for axis in "nmgk" for lanes in widths for tile in _Model(gemm, request, axis, lanes).tiles()
    ]
    tiles.sort(key=lambda tile: tile.cycles)
    spread = _spread_over_cpu if on_cpu else _spread_over_gpu
    for tile in tiles[:CANDIDATES]:
        yield tile.cycles, tile.fields | spread(tile, gemm, request)


@dataclass(frozen=True)
class _Tile:
    cycles: float
    """For the whole GEMM."""
    fields: Fields
    count: int


@dataclass(frozen=True)
class _Cut:
    """One way to cut an axis into `count` tiles of `size` vectors or elements."""

    size: int
    count: int
    has_tail: bool
    """Whether some tile is short."""
    whole_runs: bool = False
    """Whether a tile holds whole runs, so that its masks are known at compile time."""
    straddles: bool = False
    """Whether a tile may cross the end of a run anywhere, so that it shares no address and no load."""


def _even_sizes(extent: int, wanted: tuple[int, ...]) -> set[int]:
    """For each wanted size, the smallest one that cuts `extent` into as many tiles."""
    return {ceil_div(extent, ceil_div(extent, size)) for size in wanted}


class _Model:
    """The model for one GEMM, with vectors of `lanes` along `axis`."""

    def __init__(self, gemm: Gemm, request: Request, axis: str, lanes: int) -> None:
        self.gemm, self.axis, self.lanes = gemm, axis, lanes
        self.on_cpu = request.target.kind is MachineKind.CPU
        self.max_sums = CPU_SUMS_PER_REGISTER * request.target.vector_registers if self.on_cpu else GPU_SUMS
        self.views = {role: operand.view for role, operand in gemm.operands.items()}
        self.walks = {
            role: operand.walks[axis] for role, operand in gemm.operands.items() if axis in AXES[role]
        }
        self.run = runs_along(self.views, axis, lanes)[0]
        self.steps = gemm.sizes["k"]
        if axis == "k":  # Each run of K is taken in whole vectors.
            self.steps = gemm.sizes["k"] // self.run * ceil_div(self.run, lanes)
        self.access_cycles = {role: self._access_cycles(role) for role in AXES}
        gathers_only_a = (
            "a" in self.walks and self.access_cycles["a"] > GATHER_CYCLES >= self.access_cycles["b"]
        )
        self.prepacks_a = self.on_cpu and gathers_only_a and _repays_packing(gemm, request)
        if self.prepacks_a:
            self.access_cycles["a"] = PREPACKED_CYCLES
        taps_overlap = gemm.operands["b"].spread < 1
        self.can_share_loads = self.on_cpu and taps_overlap and self.access_cycles["b"] <= GATHER_CYCLES

    def _access_cycles(self, role: str) -> float:
        """The cycles of one vector's load or store, or of one broadcast if the operand lacks the axis."""
        if walk := self.walks.get(role):
            if self.run <= walk.run < walk.extent:
                walk = replace(walk, run=walk.extent)  # No vector leaves its run, so none sees a jump.
            return walk.vector_cycles(self.lanes)
        view = self.views[role]
        checking = CHECK_CYCLES if view.access.checks else 0
        widening = WIDENING_CYCLES if view.dtype.itemsize < view.dtype.accumulator.itemsize else 0
        return BROADCAST_CYCLES + checking + widening

    def _cuts(self, axis: str) -> list[_Cut]:
        """The ways to cut `axis`: across its runs, within one run, or into several whole runs."""
        lanes = self.lanes if axis == self.axis else 1
        run, *longer_runs = runs_along(self.views, axis, lanes)
        runs = self.gemm.sizes[axis] // run
        in_a_run = ceil_div(run, lanes)  # This and the sizes below count vectors, if the axis has them.
        extent, cuts = runs * in_a_run, {}
        exact = {role: operand.exact_view for role, operand in self.gemm.operands.items()}
        if self.on_cpu and is_dynamic(runs_along(exact, axis, lanes)[0]):
            # A tile cannot hold whole runs of an unknown length, and the last one of a run may be short.
            sizes = sorted(_even_sizes(in_a_run, TILE_SIZES_WITHIN_A_RUN))
            return [_Cut(size, runs * ceil_div(in_a_run, size), has_tail=True) for size in sizes]
        for size in _even_sizes(extent, TILE_SIZES):
            if size >= in_a_run or not self.on_cpu:
                straddles = self.on_cpu and runs > 1
                cuts[size] = _Cut(size, ceil_div(extent, size), extent % size > 0, straddles=straddles)
        if self.on_cpu:
            for size in _even_sizes(in_a_run, TILE_SIZES_WITHIN_A_RUN):
                cuts[size] = _Cut(size, runs * ceil_div(in_a_run, size), in_a_run % size > 0)
            runs_in_the_next = longer_runs[0] // run if longer_runs else 1  # such as the rows of an image
            for rows in range(1, MAX_VECTORS // in_a_run + 1):
                if runs_in_the_next % rows == 0:
                    cuts[in_a_run * rows] = _Cut(in_a_run * rows, runs // rows, False, whole_runs=True)
        return [cuts[size] for size in sorted(cuts)]

    def tiles(self) -> Iterator[_Tile]:
        cuts = {axis: self._cuts(axis) for axis in "gmn"}
        if not self.on_cpu:
            # Neighbouring items read neighbouring elements only if each takes a single one along their axis.
            neighbours = "g" if self.axis == "k" else self.axis
            cuts[neighbours] = cuts[neighbours][:1]
        for chosen in product(*cuts.values()):
            if tile := self._tile(dict(zip(cuts, chosen))):
                yield tile

    def _tile(self, cuts: dict[str, _Cut]) -> _Tile | None:
        """The tile that these cuts of G, M and N give, or None if its sums do not fit the registers."""
        axis = self.axis
        size = {name: cut.size for name, cut in cuts.items()}
        sums = prod(size.values())
        loads = {role: size["g"] * size[free_axis(role)] for role in "ab"}  # in each step of k
        straddles = any(cut.straddles for cut in cuts.values())
        few_loads = self.steps * sum(loads.values()) <= MAX_UNROLLED_LOADS
        shared_loads = self.can_share_loads and not straddles and self.steps * sums <= MAX_UNROLLED_PRODUCTS
        unroll = axis != "k" and self.steps <= MAX_UNROLLED_K and (few_loads or shared_loads)
        finishes_one_by_one = unroll and sums == size[axis]
        if sums > self.max_sums and not finishes_one_by_one:
            return None

        has_masks = any(walk.checked for walk in self.walks.values())
        masks_are_constant = unroll and cuts[axis].whole_runs
        masks = MASK_CYCLES * size.get(axis, 1) if has_masks and not masks_are_constant else 0.0
        tails = TAIL_CYCLES * sum(cut.has_tail for cut in cuts.values())
        straddling = STRADDLING_CYCLES if straddles else 0
        reading = sum(loads[role] * (self.access_cycles[role] + tails + straddling) for role in "ab")
        multiplying = sums / cpu_costs.MULTIPLY_ADDS_PER_CYCLE
        step = max(reading + masks, multiplying, cpu_costs.MULTIPLY_ADD_LATENCY_CYCLES) + STEP_CYCLES
        storing = sums * (self.access_cycles["c"] + (LANE_SUM_CYCLES if axis == "k" else 0))
        count = prod(cut.count for cut in cuts.values())
        cycles = count * (self.steps * step + (storing + TILE_CYCLES + MASKS_PER_TILE * masks))
        if self.on_cpu and axis in "mn":
            cycles *= 1 + EXTRA_STREAM_SLOWDOWN * (size["g"] - 1)
        if shared_loads and axis == "g" and size["g"] > 1:
            cycles *= SPILLED_WEIGHTS_SLOWDOWN
        if unroll:
            cycles *= UNROLLED_FACTOR

        lanes = self.lanes if self.on_cpu else 1
        elements = {name: extent * lanes if name == axis else extent for name, extent in size.items()}
        read = Read.PREPACK if self.prepacks_a else Read.DIRECT
        fields = {"lanes": lanes, "vector": axis, "unroll": int(unroll), "a": read, **elements}
        return _Tile(cycles, fields, count)


def _repays_packing(gemm: Gemm, request: Request) -> bool:
    """Whether packing A ahead is worth a launch, in a problem that may have scratch."""
    a = gemm.operands["a"]
    is_repaid = a.is_constant or gemm.multiplications > PREPACK_MULTIPLICATIONS
    return a.is_weights and is_repaid and request.workspace_limit is None


def _parts_that_fit(gemm: Gemm, request: Request) -> int:
    """The most parts of a split K whose sums fit in scratch."""
    limit = DEFAULT_SCRATCH_BYTES if request.workspace_limit is None else request.workspace_limit
    return limit // sums_bytes(gemm.sizes)


def _splits(gemm: Gemm, wanted: int, request: Request) -> int:
    """The largest number of equal parts of K, up to `wanted`, that cuts none of its runs."""
    most = min(wanted, gemm.sizes["k"] // MIN_SPLIT_DEPTH, _parts_that_fit(gemm, request), MAX_SPLITS)
    walks = [gemm.operands[role].walks["k"] for role in "ab"]
    runs = gemm.sizes["k"] // max((walk.run for walk in walks if not walk.is_straight), default=1)
    return max(count for count in range(1, max(most, 1) + 1) if runs % count == 0)


def _spread_over_cpu(tile: _Tile, gemm: Gemm, request: Request) -> Fields:
    """Makes enough work-groups to even out the cores, each long enough to hide its start."""
    cores = request.target.compute_units
    splits = _splits(gemm, cores, request) if tile.count < CPU_MIN_TILES_PER_CORE * cores else 1
    repeat = min(ceil_div(tile.count, CPU_GROUPS_PER_CORE * cores), MAX_FIELD_VALUE)
    # With vectors along G, a tile takes one line of each pixel. The hardware prefetcher cannot follow that.
    is_far = gemm.operands["b"].stored_bytes > cores * request.target.second_level_cache * FAR_IN_CACHES
    prefetches = is_far and tile.fields["vector"] == "g" and tile.fields["unroll"]
    return {"repeat": repeat, "split_k": splits, "prefetch": Prefetch.BC if prefetches else Prefetch.NONE}


def _spread_over_gpu(tile: _Tile, gemm: Gemm, request: Request) -> Fields:
    """Gives each item one tile, and splits K until there are enough items to fill the device."""
    sizes, target = gemm.sizes, request.target
    tiles = prod(ceil_div(sizes[axis], tile.fields[axis]) for axis in "gmn")
    wanted = GPU_ITEMS_PER_UNIT * target.compute_units // tiles
    if tile.fields["vector"] == "k":
        # Neighbouring items take neighbouring parts, and so neighbouring elements of K. Even a device that
        # is full needs a split for that. The number of parts is a power of 2.
        worthwhile = sizes["k"] // (READS_PER_PARTIAL_SUM * (min(sizes["m"], sizes["n"]) + 1))
        allowed = min(worthwhile, _parts_that_fit(gemm, request), MAX_INTERLEAVED_SPLITS)
        most = max(1, min(max(wanted, MIN_INTERLEAVED_SPLITS), allowed))
        splits = 2 ** (most.bit_length() - 1)
    else:
        splits = _splits(gemm, wanted, request)
    is_large = tiles * splits >= GPU_ITEMS_PER_UNIT_FOR_LARGE_GROUPS * target.compute_units
    items = GPU_LARGE_GROUP if is_large else GPU_SMALL_GROUP
    return {"block_size": min(items, target.max_work_group), "split_k": splits}
