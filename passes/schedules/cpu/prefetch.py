"""Overlaps memory with arithmetic: while a register tile runs, it fetches a share of what comes next."""

from __future__ import annotations

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect.kernel import AllocOp
from miopen_ir.dialect.views import SplatOp
from miopen_ir.passes.analysis.traits import CACHE_LINE, Walk, ceil_div
from miopen_ir.passes.builders.builder import Builder


def share_of_lines(b: Builder, view: SSAValue, share: Expr, shares: int) -> list[SSAValue]:
    """One element of each cache line in one of `shares` parts of `view`. Nothing if that cannot pay."""
    resolved = b.resolver.resolve(view)
    shape = resolved.shape
    gaps = {
        dim: abs(walk.stride) * walk.itemsize for dim in (1, 2) if (walk := Walk.along(resolved, dim)).stride
    }
    if isinstance(resolved.buffer.owner, AllocOp | SplatOp) or min(gaps.values(), default=CACHE_LINE) > 16:
        return []
    along = min(gaps, key=gaps.__getitem__)
    across, step = 3 - along, CACHE_LINE // gaps[along]
    in_a_row, planes = ceil_div(shape[along], step), Walk.along(resolved, 0)
    together = planes.run if planes.run * abs(planes.stride) * planes.itemsize <= CACHE_LINE else 1
    count = ceil_div(ceil_div(shape[0], together) * shape[across] * in_a_row, shares)

    def place(index: Expr) -> list[Expr]:
        line = share * count + index
        at = {along: line % in_a_row * step, across: line // in_a_row % shape[across]}
        return [line // (in_a_row * shape[across]) * together % shape[0], at[1], at[2]]

    return [b.window(view, [count], place, "lines")]
