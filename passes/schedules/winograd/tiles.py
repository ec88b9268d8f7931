"""Chooses Winograd's parameters. Its cycles compare with those of `cpu_tiles`."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import isqrt
from typing import Any

from miopen_ir.model.options import Options
from miopen_ir.model.target import Target
from miopen_ir.passes.analysis.traits import AXES, Gemm, ceil_div
from miopen_ir.passes.schedules.cpu.copies import side_cycles
from miopen_ir.passes.schedules.cpu.costs import (
    ELEMENT_FETCH,
    LAUNCH_CYCLES,
    STREAMED_BYTES,
    Staging,
    block_sizes,
    register_tiles,
    tiles_cycles,
)

MAX_BLOCK_BYTES = 800 * 1024
ROOMY_BYTES = 400 * 1024  # beyond this, a block and what streams past it crowd the second-level cache
MAX_FILTER_SCRATCH, MAX_ACTIVATION_SCRATCH = 256 * 2**20, 16 * 2**20


def choices(gemm: Gemm, target: Target, options: Options) -> Iterator[tuple[float, dict[str, Any]]]:
    for vector in "nm":
        yield from _choices_along(vector, gemm, target, options)


def _transform_cycles(gemm: Gemm, role: str, dims: tuple[int, ...], lanes: int) -> float:
    """To take the planes of one element through the matrix, with vectors along the best of `dims`."""
    view, planes = gemm.operands[role].view, gemm.sizes["g"]
    moving = view.shape[0] * min(side_cycles(view, dim, lanes)[0] for dim in dims)
    stored = gemm.operands["c" if role == "b" else role].view.shape[0]  # patches overlap
    return (
        moving + 3.0 * planes + 2.0 * view.shape[0]
    ) / lanes + stored * ELEMENT_FETCH * view.dtype.itemsize / 4


def _stagings(gemm: Gemm, role: str, is_wide: bool, target: Target, options: Options) -> list[Staging]:
    operand, planes = gemm.operands[role], gemm.sizes["g"]
    each = 0.85 * _transform_cycles(gemm, role, (2,) if is_wide else (1, 2), target.lanes)
    elements = gemm.sizes["k"] * gemm.sizes[AXES[role][2]]
    scratch = 4 * planes * elements
    if scratch > (MAX_FILTER_SCRATCH if operand.is_filter else MAX_ACTIVATION_SCRATCH):
        return [Staging("pack", each)]
    distance = 2.5 if scratch < MAX_BLOCK_BYTES else 4.5 if scratch <= STREAMED_BYTES else 8
    writing = planes * ELEMENT_FETCH * distance
    once = 1.5 * LAUNCH_CYCLES + elements * (each + writing) / target.compute_units
    free = operand.is_filter and options.constant_filter
    return [Staging("pack", each), Staging("prepack", 0.5 * planes * ELEMENT_FETCH, 0 if free else once)]


def _prefetched(gemm: Gemm, vector: str, modes: dict[str, str], lanes: int) -> str:
    if gemm.sizes["n"] <= 2 * lanes < gemm.sizes["k"] // 4 and modes["a"] == "pack":
        return "a"  # with few tiles the kernel waits on the filter, and has spare slots to fetch ahead in
    patches = gemm.operands["b"]
    short_rows = vector == "n" and modes["b"] == "pack" and patches.walks["k"].stride != 1
    return "b" if short_rows and patches.stored_bytes > STREAMED_BYTES else "none"


def _choices_along(
    vector: str, gemm: Gemm, target: Target, options: Options
) -> Iterator[tuple[float, dict[str, Any]]]:
    sizes, lanes, units, planes = gemm.sizes, target.lanes, target.compute_units, gemm.sizes["g"]
    budget = min(target.local_memory * 0.9, MAX_BLOCK_BYTES) / 4 / planes
    tall, wide = ("b", "a") if vector == "m" else ("a", "b")
    row_axis, columns = AXES[tall][2], ceil_div(sizes[vector], lanes)
    store = 1.9 * _transform_cycles(gemm, "c", (AXES["c"].index(vector),), lanes)
    pairs = list(product(*(_stagings(gemm, role, role == wide, target, options) for role in (tall, wide))))
    fixed = {"tile": isqrt(gemm.operands["c"].view.shape[0]), "lanes": lanes, "vector": vector}
    depths, widths = (
        block_sizes(sizes["k"], (32, 64, 128, 256), lanes, 1),
        block_sizes(columns, (1, 2, 3, 4, 6, 8), 1, units),
    )
    for rows, vectors in register_tiles(target):
        heights = {
            h for unit in (rows, lanes) for h in block_sizes(sizes[row_axis], (16, 32, 64, 128), unit, units)
        }
        for depth, across, height in product(depths, widths, sorted(heights)):
            width, slabs = across * lanes, ceil_div(sizes["k"], depth)
            step, tiles = tiles_cycles(height, across, rows, vectors, lanes)
            rounds = ceil_div(ceil_div(columns, across) * ceil_div(sizes[row_axis], height), units)
            sums = 2.5 * height * across * (slabs + 1) * (slabs > 1)
            work = planes * (slabs * 17 * tiles + sums) + height * width * store
            for first, second in pairs:
                packed = height * (first.mode == "pack") + width * (second.mode == "pack")
                held = height * width + depth * packed
                if held > budget:
                    continue
                crowding = 1 + max(0.0, 4 * planes * held - ROOMY_BYTES) / 2**20
                products = planes * slabs * depth * step * crowding
                staged = slabs * depth * (height * first.cycles + width * second.cycles)
                tile = {"rows": min(rows, height), "vectors": min(vectors, across)}
                block = {f"{row_axis}_per_block": height, f"{vector}_per_block": width, "k_per_block": depth}
                modes = {tall: first.mode, wide: second.mode}
                modes["prefetch"] = _prefetched(gemm, vector, modes, lanes)
                cycles = rounds * (products + work + staged) + first.once + second.once
                yield cycles, fixed | tile | block | modes
