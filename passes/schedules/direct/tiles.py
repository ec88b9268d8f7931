"""Chooses the direct schedule's parameters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod

from miopen_ir.model.options import Options
from miopen_ir.model.params import DirectParams
from miopen_ir.model.target import Target
from miopen_ir.passes.analysis.traits import AXES, Gemm, ceil_div
from miopen_ir.passes.schedules.cpu.costs import LAUNCH_CYCLES
from miopen_ir.passes.schedules.direct.schedule import MAX_UNROLLED_K, runs_along

MAX_NARROW_SIDE = 8  # with more rows and columns than this, staging pays
MAX_UNROLLED_LOADS = 150
MAX_UNROLLED = 400  # products, in a tile that shares its loads where taps overlap
GATHER = 8  # cycles, above which a vector is put together lane by lane
MAX_VECTORS = 16  # in an unrolled tile, which finishes its sums one by one


def suits(gemm: Gemm, target: Target) -> bool:
    return min(gemm.sizes["m"], gemm.sizes["n"]) <= MAX_NARROW_SIDE and not target.upstream_tiles


def candidates(gemm: Gemm, target: Target, options: Options) -> list[DirectParams]:
    """Best guess first."""
    on_cpu = target.schedule == "cpu"
    widths = [lanes for lanes in (16, 8, 4) if lanes <= target.lanes] or [1]
    choices = [
        choice
        for axis in "nmgk"
        for lanes in (widths if on_cpu else [16])
        for choice in _tiles(gemm, target, options, axis, lanes)
    ]
    choices.sort(key=lambda choice: choice[0])
    spread = _spread_over_cpu if on_cpu else _spread_over_gpu
    found = [spread(params, tiles, gemm, target, options) for _, params, tiles in choices[:24]]
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class _Cut:
    """One way to cut an axis into `count` tiles of `size` vectors or elements."""

    size: int
    count: int
    has_tail: bool
    whole_runs: bool = False  # so its masks are known at compile time
    straddles: bool = False  # it may cross the end of a run anywhere, so it shares no address and no load


def _cuts(gemm: Gemm, axis: str, lanes: int, on_cpu: bool) -> list[_Cut]:
    run, *longer = runs_along({role: operand.view for role, operand in gemm.operands.items()}, axis, lanes)
    runs, in_a_run = gemm.sizes[axis] // run, ceil_div(run, lanes)
    steps, cuts = runs * in_a_run, {}
    for size in {ceil_div(steps, ceil_div(steps, wanted)) for wanted in (1, 2, 4, 8, 12)}:
        if size >= in_a_run or not on_cpu:
            cuts[size] = _Cut(size, ceil_div(steps, size), steps % size > 0, straddles=on_cpu and runs > 1)
    if on_cpu:
        for size in {ceil_div(in_a_run, ceil_div(in_a_run, wanted)) for wanted in (1, 2, 4, 8, 14)}:
            cuts[size] = _Cut(size, runs * ceil_div(in_a_run, size), in_a_run % size > 0)
        for rows in range(1, MAX_VECTORS // in_a_run + 1):
            if (longer or [run])[0] // run % rows == 0:
                cuts[in_a_run * rows] = _Cut(in_a_run * rows, runs // rows, False, whole_runs=True)
    return [cuts[size] for size in sorted(cuts)]


def _tiles(
    gemm: Gemm, target: Target, options: Options, axis: str, lanes: int
) -> Iterator[tuple[float, DirectParams, dict[str, int]]]:
    """Register tiles with their cycles and their counts. On a GPU, neighbouring items stand in for lanes."""
    on_cpu = target.schedule == "cpu"
    walks = {role: operand.walks[axis] for role, operand in gemm.operands.items() if axis in AXES[role]}
    run = runs_along({role: operand.view for role, operand in gemm.operands.items()}, axis, lanes)[0]
    depth = gemm.sizes["k"] // run * ceil_div(run, lanes) if axis == "k" else gemm.sizes["k"]
    cycles = {}
    for role, operand in gemm.operands.items():
        if role not in walks:
            cycles[role] = 0.5 + bool(operand.view.access.checks) + 2 * (operand.view.dtype.itemsize < 4)
        else:
            walk = walks[role] if run == gemm.sizes[axis] else replace(walks[role], run=walks[role].extent)
            cycles[role] = walk.vector_cycles(lanes)
    prepack = (
        on_cpu and "a" in walks and cycles["a"] > GATHER >= cycles["b"] and _repays_packing(gemm, options)
    )
    cycles["a"] = 1.0 if prepack else cycles["a"]
    registers = target.vector_registers * 3 // 4 if on_cpu else 9
    cuts = {name: _cuts(gemm, name, lanes if name == axis else 1, on_cpu) for name in "gmn"}
    if not on_cpu:
        del cuts[axis.replace("k", "g")][1:]

    for chosen in (dict(zip(cuts, found)) for found in product(*cuts.values())):
        tile = {name: cut.size for name, cut in chosen.items()}
        sums, loads = prod(tile.values()), {role: tile["g"] * tile[AXES[role][2]] for role in "ab"}
        straddles = any(cut.straddles for cut in chosen.values())
        shares = on_cpu and gemm.operands["b"].spread < 1 and not straddles and cycles["b"] <= GATHER
        few = depth * sum(loads.values()) <= MAX_UNROLLED_LOADS or (shares and depth * sums <= MAX_UNROLLED)
        unroll = axis != "k" and few and depth <= MAX_UNROLLED_K
        if sums > registers and not (unroll and sums == tile[axis]):
            continue
        tails = sum(cut.has_tail for cut in chosen.values())
        varying = any(walk.checked for walk in walks.values()) and not (unroll and chosen[axis].whole_runs)
        masks = 3.0 * tile.get(axis, 1) * varying
        reading = sum(loads[role] * (cycles[role] + 0.5 * tails + straddles) for role in "ab")
        step = max(reading + masks, sums / 2, 4.0) + 1
        finish = sums * (cycles["c"] + 8 * (axis == "k")) + 20 + 10 * masks
        streams = 1 + 0.25 * (tile["g"] - 1) * (on_cpu and axis in "mn")  # more than the prefetcher follows
        counts = {name: cut.count for name, cut in chosen.items()}
        total = prod(counts.values()) * (depth * step + finish) * streams
        own_lanes = lanes if on_cpu else 1
        sizes = {name: size * (own_lanes if name == axis else 1) for name, size in tile.items()}
        mode = "prepack" if prepack else "direct"
        params = DirectParams(lanes=own_lanes, vector=axis, unroll=int(unroll), a=mode, **sizes)
        yield total * (0.5 if unroll else 1), params, counts


def _repays_packing(gemm: Gemm, options: Options) -> bool:
    """Whether A is a filter that is worth a launch, in a problem that may have scratch."""
    repaid = options.constant_filter or gemm.multiplications > 20 * LAUNCH_CYCLES
    return gemm.operands["a"].is_filter and repaid and options.workspace_limit is None


def _splits(gemm: Gemm, wanted: int, options: Options) -> int:
    """At most `wanted` equal parts of K, which keep its runs whole where they can."""
    sizes = gemm.sizes
    limit = 2**26 if options.workspace_limit is None else options.workspace_limit
    most = min(wanted, sizes["k"] // 256, limit // (4 * sizes["g"] * sizes["m"] * sizes["n"]), 4096)
    runs = [operand.walks["k"] for role, operand in gemm.operands.items() if role != "c"]
    whole = sizes["k"] // max([1, *(walk.run for walk in runs if not walk.is_straight)])
    return max(count for count in range(1, max(most, 1) + 1) if whole % count == 0)


def _spread_over_cpu(
    params: DirectParams, counts: dict[str, int], gemm: Gemm, target: Target, options: Options
) -> DirectParams:
    """Enough groups to even out the cores, each long enough to hide its start."""
    tiles, units = prod(counts.values()), target.compute_units
    splits = _splits(gemm, units, options) if tiles < 2 * units else 1
    return replace(params, repeat=ceil_div(tiles, 8 * units), split_k=splits)


def _spread_over_gpu(
    params: DirectParams, counts: dict[str, int], gemm: Gemm, target: Target, options: Options
) -> DirectParams:
    counts = {name: ceil_div(gemm.sizes[name], getattr(params, name)) for name in "gmn"}
    tiles, sizes = prod(counts.values()), gemm.sizes
    wanted = 512 * target.compute_units // tiles
    if params.vector == "k":  # the parts stand in for lanes, as long as their sums stay small beside the data
        limit = 2**26 if options.workspace_limit is None else options.workspace_limit
        fitting = limit // (4 * sizes["g"] * sizes["m"] * sizes["n"])
        most = min(max(wanted, 32), sizes["k"] // (4 * min(sizes["m"], sizes["n"]) + 4), fitting, 1024)
        splits = 1 << max(most, 1).bit_length() - 1
    else:
        splits = _splits(gemm, wanted, options)
    block = 256 if tiles * splits >= 1024 * target.compute_units else 64
    return replace(params, block_size=min(block, target.max_work_group), split_k=splits)
