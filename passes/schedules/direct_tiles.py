"""Chooses the direct schedule's parameters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod

from miopen_ir.options import Options
from miopen_ir.params import DirectParams
from miopen_ir.passes.lowering.traits import AXES, Gemm, ceil_div
from miopen_ir.passes.schedules.direct import MAX_UNROLLED_K, runs_along
from miopen_ir.target import Target

MAX_NARROW_SIDE = 8  # with more rows and columns than this, staging pays
MAX_UNROLLED_LOADS = {"cpu": 256, "gpu": 150}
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
        for choice in _tiles(gemm, target, axis, lanes)
    ]
    choices.sort(key=lambda choice: choice[0])
    spread = _spread_over_cpu if on_cpu else _spread_over_gpu
    found = [spread(params, tiles, gemm, target, options) for _, params, tiles in choices[:24]]
    return list(dict.fromkeys(found))


def _tiles(
    gemm: Gemm, target: Target, axis: str, lanes: int
) -> Iterator[tuple[float, DirectParams, dict[str, int]]]:
    """Register tiles with their cycles and their counts. On a GPU, neighbouring items stand in for lanes."""
    walks = {role: operand.walks[axis] for role, operand in gemm.operands.items() if axis in AXES[role]}
    on_cpu = target.schedule == "cpu"
    run, *longer = runs_along({role: operand.view for role, operand in gemm.operands.items()}, axis, lanes)
    in_a_run, rows = ceil_div(run, lanes), longer[0] // run if longer else 1
    steps = gemm.sizes | {axis: gemm.sizes[axis] // run * in_a_run}
    # A tile of whole runs knows its masks at compile time, and shares loads where taps overlap.
    whole = {in_a_run * n for n in range(1, MAX_VECTORS // in_a_run + 1) if rows % n == 0 and on_cpu}
    cycles = {}
    for role, operand in gemm.operands.items():
        if role not in walks:
            cycles[role] = 0.5 + bool(operand.view.access.checks) + 2 * (operand.view.dtype.itemsize < 4)
        else:
            walk = walks[role] if run == gemm.sizes[axis] else replace(walks[role], run=walks[role].extent)
            cycles[role] = walk.vector_cycles(lanes)
    registers = target.vector_registers * 3 // 4 if on_cpu else 9

    def extents(name: str) -> set[int]:
        even = {ceil_div(steps[name], ceil_div(steps[name], size)) for size in (1, 2, 4, 8, 12)}
        if name != axis.replace("k", "g"):
            return even
        return (even | whole if name == axis else even) if on_cpu else {1}

    for tile in (dict(zip("gmn", sizes)) for sizes in product(*map(sorted, map(extents, "gmn")))):
        sums = prod(tile.values())
        loads = {role: tile["g"] * tile[AXES[role][2]] for role in "ab"}
        few = steps["k"] * sum(loads.values()) <= MAX_UNROLLED_LOADS[target.schedule]
        unroll = axis != "k" and few and steps["k"] <= MAX_UNROLLED_K
        if sums > registers and not (unroll and sums == tile[axis]):
            continue
        counts = {name: ceil_div(steps[name], size) for name, size in tile.items()}
        tails = sum(steps[name] % size > 0 for name, size in tile.items())
        varying = any(walk.checked for walk in walks.values()) and not (unroll and tile[axis] in whole)
        masks = 3.0 * tile.get(axis, 1) * varying
        reading = sum(loads[role] * (cycles[role] + 0.5 * tails) for role in "ab")
        step = max(reading + masks, sums / 2, 4.0) + 1
        finish = sums * (cycles["c"] + 8 * (axis == "k")) + 20 + 10 * masks
        streams = 1 + 0.25 * (tile["g"] - 1) * (on_cpu and axis in "mn")  # more than the prefetcher follows
        total = prod(counts.values()) * (steps["k"] * step + finish) * streams
        own_lanes = lanes if on_cpu else 1
        sizes = {name: size * (own_lanes if name == axis else 1) for name, size in tile.items()}
        params = DirectParams(lanes=own_lanes, vector=axis, unroll=int(unroll), **sizes)
        yield total * (0.5 if unroll else 1), params, counts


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
