"""Chooses the direct schedule's parameters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod

from miopen_ir.options import Options
from miopen_ir.params import DirectParams
from miopen_ir.passes.lowering.traits import AXES, Gemm, ceil_div, round_up
from miopen_ir.passes.schedules.direct import common_run
from miopen_ir.target import Target

MAX_NARROW_SIDE = 8  # with more rows and columns than this, staging pays
MAX_UNROLLED_LOADS = 150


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
    run = common_run(list(walks.values()), lanes)
    steps = gemm.sizes | {axis: gemm.sizes[axis] // run * ceil_div(run, lanes)}
    cycles = {}
    for role, operand in gemm.operands.items():
        if role not in walks:
            cycles[role] = 0.5 + bool(operand.view.access.checks) + 2 * (operand.view.dtype.itemsize < 4)
        else:
            walk = walks[role] if run == gemm.sizes[axis] else replace(walks[role], run=walks[role].extent)
            cycles[role] = walk.vector_cycles(lanes)
    most = target.vector_registers * 3 // 4 if target.schedule == "cpu" else 9

    def extents(name: str) -> set[int]:
        even = {ceil_div(steps[name], ceil_div(steps[name], size)) for size in (1, 2, 4, 8, 12)}
        return even if name != axis.replace("k", "g") or target.schedule == "cpu" else {1}

    for tile in (dict(zip("gmn", sizes)) for sizes in product(*map(sorted, map(extents, "gmn")))):
        sums = prod(tile.values())
        if sums > most:
            continue
        loads = {role: tile["g"] * tile[AXES[role][2]] for role in "ab"}
        counts = {name: ceil_div(steps[name], size) for name, size in tile.items()}
        tails = sum(steps[name] % size > 0 for name, size in tile.items())
        masks = 3.0 * tile.get(axis, 1) * any(walk.checked for walk in walks.values())
        reading = sum(loads[role] * (cycles[role] + 0.5 * tails) for role in "ab")
        step = max(reading + masks, sums / 2, 4.0) + 1
        finish = sums * (cycles["c"] + 8 * (axis == "k")) + 20 + 10 * masks
        total = prod(counts.values()) * (steps["k"] * step + finish)
        unroll = axis != "k" and steps["k"] * sum(loads.values()) <= MAX_UNROLLED_LOADS
        own_lanes = lanes if target.schedule == "cpu" else 1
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


def _spread_axis(params: DirectParams, counts: dict[str, int]) -> str:
    return params.vector if params.vector != "k" else max(counts, key=counts.__getitem__)


def _spread_over_cpu(
    params: DirectParams, counts: dict[str, int], gemm: Gemm, target: Target, options: Options
) -> DirectParams:
    """Enough groups to even out the cores, each long enough to hide its start."""
    tiles, along = prod(counts.values()), counts[_spread_axis(params, counts)]
    blocks = min(
        along,
        round_up(
            ceil_div(8 * target.compute_units, tiles // along), target.compute_units if tiles == along else 1
        ),
    )
    splits = _splits(gemm, target.compute_units, options) if tiles < 2 * target.compute_units else 1
    return replace(params, repeat=ceil_div(along, blocks), split_k=splits)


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
