"""Chooses Winograd's parameters. Its cycles compare with those of `cpu_tiles`."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

from miopen_ir.options import Options
from miopen_ir.passes.lowering.traits import AXES, Gemm, ceil_div
from miopen_ir.passes.schedules.cpu_copies import side_cycles
from miopen_ir.passes.schedules.cpu_costs import (
    FETCH_CYCLES,
    LAUNCH_CYCLES,
    block_sizes,
    register_tiles,
    tiles_cycles,
)
from miopen_ir.target import Target

MAX_BLOCK_BYTES = 800 * 1024
MAX_SCRATCH_BYTES = {True: 256 * 2**20, False: 16 * 2**20}  # for the filter, and for the activations


def choices(gemm: Gemm, target: Target, options: Options) -> Iterator[tuple[float, dict[str, Any]]]:
    sizes, lanes, units = gemm.sizes, target.lanes, target.compute_units
    planes, budget = sizes["g"], min(target.local_memory * 0.9, MAX_BLOCK_BYTES) / 4 / sizes["g"]
    line = FETCH_CYCLES / 16

    def transform(role: str, dims: tuple[int, ...]) -> float:
        """Cycles to take one column and one k, or one row of C, through the matrix."""
        view = gemm.operands[role].view
        moving = view.shape[0] * min(side_cycles(view, dim, lanes)[0] for dim in dims)
        stored = view.shape[0] if role != "b" else gemm.operands["c"].view.shape[0]
        return (moving + 3.0 * planes + 2.0 * view.shape[0]) / lanes + stored * line * view.dtype.itemsize / 4

    def stagings(role: str, wide: bool) -> list[tuple[str, float, float, int]]:
        """The mode, its cycles for each column and k of a block, those spent once, and its scratch."""
        operand, each = gemm.operands[role], transform(role, (2,) if wide else (1, 2))
        elements = sizes["k"] * sizes[AXES[role][2]]
        once = LAUNCH_CYCLES + elements * (each + 1.5 * planes * line) / units
        once *= not (operand.is_filter and options.constant_filter)
        found = [("pack", each, 0.0, 0), ("prepack", 0.8 * planes * line, once, 4 * planes * elements)]
        return [staging for staging in found if staging[3] <= MAX_SCRATCH_BYTES[operand.is_filter]]

    for vector in "nm":
        tall, wide = ("b", "a") if vector == "m" else ("a", "b")
        row_axis, columns = AXES[tall][2], ceil_div(sizes[vector], lanes)
        store = transform("c", (AXES["c"].index(vector),))
        pairs = list(product(stagings(tall, False), stagings(wide, True)))
        widths = block_sizes(columns, (1, 2, 3, 4, 6, 8), 1, units)
        for (rows, vectors), depth in product(
            register_tiles(target), block_sizes(sizes["k"], (32, 64, 128, 256), lanes, 1)
        ):
            slabs = ceil_div(sizes["k"], depth)
            heights = {
                h
                for unit in (rows, lanes)
                for h in block_sizes(sizes[row_axis], (16, 32, 64, 128), unit, units)
            }
            for across, height in product(widths, sorted(heights)):
                width = across * lanes
                step, tiles = tiles_cycles(height, across, rows, vectors, lanes)
                rounds = ceil_div(ceil_div(columns, across) * ceil_div(sizes[row_axis], height), units)
                fixed = (
                    planes * slabs * (depth * step + 25 * tiles + 3 * height * across)
                    + height * width * store
                )
                for first, second in pairs:
                    held = height * width + depth * (
                        height * (first[0] == "pack") + width * (second[0] == "pack")
                    )
                    if held <= budget:
                        staged = slabs * depth * (height * first[1] + width * second[1])
                        yield (
                            rounds * (fixed + staged) + first[2] + second[2],
                            {
                                "tile": round(gemm.operands["c"].view.shape[0] ** 0.5),
                                "lanes": lanes,
                                "vector": vector,
                                "rows": min(rows, height),
                                "vectors": min(vectors, across),
                                f"{row_axis}_per_block": height,
                                f"{vector}_per_block": width,
                                "k_per_block": depth,
                                tall: first[0],
                                wide: second[0],
                            },
                        )
