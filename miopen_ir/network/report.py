"""A table of a network's launches, for people."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from miopen_ir.model.network import Network


class Row(NamedTuple):
    kernel: str
    layout: str
    origins: str
    tiles: str


def launch_rows(network: Network) -> list[Row]:
    """One row for each launch of a run."""
    return [
        Row(launch.kernel, step.layout, ", ".join(step.origins), step.function.perf_config or "")
        for step, launch in network.launches(prepare=False)
    ]


def format_report(rows: Sequence[Row], seconds: Sequence[float]) -> str:
    total = sum(seconds)
    table = [("#", "ms", "share", "kernel", "layout of the result", "source ops", "tiles")]
    for index, (row, spent) in enumerate(zip(rows, seconds)):
        table.append((str(index), f"{spent * 1e3:.3f}", f"{spent / (total or 1):.1%}", *row))
    widths = [max(map(len, column)) for column in zip(*table)]
    numeric_columns = 3
    lines = []
    for cells in table:
        aligned = [
            cell.rjust(width) if column < numeric_columns else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(cells, widths))
        ]
        lines.append("  ".join(aligned).rstrip())
    launches = "1 launch" if len(rows) == 1 else f"{len(rows)} launches"
    return "\n".join([*lines, f"{launches}, {total * 1e3:.3f} ms in kernels"]) + "\n"
