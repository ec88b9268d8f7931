"""Overlaps memory with arithmetic: while a register tile runs, it fetches a share of what comes next."""

from __future__ import annotations

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.kernel import AllocOp
from miopen_ir.dialect.views import SplatOp
from miopen_ir.model.sizes import typical
from miopen_ir.model.target import CACHE_LINE_BYTES, KIB
from miopen_ir.passes.analysis.traits import Walk
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.schedules.cpu.copies import other_dim
from miopen_ir.support.integers import ceil_div

MAX_STEP_BYTES = 16  # With elements further apart, too few share a cache line to repay its prefetch.
STREAM_LEAD_BYTES = 8 * KIB  # about what a core uses up while one line is on its way from memory
MAX_STREAMED_LINES = 128  # for one tile. More would mean that the tiles skip most of that memory.


def stretch_of(b: Builder, buffer: SSAValue, start: Expr, count: int, step: int = 1) -> SSAValue:
    """A 1 x 1 x `count` view of every `step`th element of a buffer's memory, from the offset `start` on.

    It runs on past the end of the last dimension. That is safe, as a prefetch checks no bounds.
    """
    outer = [0] * (len(types.shape_of(buffer)) - 1)
    return b.window(buffer, (1, 1, count), lambda _plane, _row, index: [*outer, start + index * step], "next")


def stream_ahead(b: Builder, operand: SSAValue, tile: SSAValue, number: Expr, tiles: int) -> list[SSAValue]:
    """The cache lines that the tile `number` should prefetch, when `tiles` tiles read `operand` in order.

    Each tile takes an equal share of the operand's memory. Its share starts a little beyond the last element
    that it reads itself.
    """
    whole, own = b.resolver.resolve(operand), b.resolver.resolve(tile)
    first, last = typical(whole.offset.least), typical(whole.offset.most)
    elements_in_a_line = CACHE_LINE_BYTES // whole.dtype.itemsize
    share = ceil_div(last - first + 1, typical(tiles))
    lines = ceil_div(share, elements_in_a_line)
    if lines > MAX_STREAMED_LINES or isinstance(whole.buffer.owner, SplatOp):
        return []
    within_a_tile = own.offset.substitute(dict.fromkeys(own.offset.variables - set(own.dims), Expr()))
    reach = typical(within_a_tile.most - within_a_tile.least)
    start = number * share + (first + reach + STREAM_LEAD_BYTES // whole.dtype.itemsize)
    stretch = stretch_of(b, whole.buffer, start, lines, elements_in_a_line)
    return [b.window(stretch, [lines], lambda line: [0, 0, line], "lines")]


def share_of_lines(b: Builder, view: SSAValue, share: Expr, shares: int) -> list[SSAValue]:
    """Cuts the cache lines of a block into `shares` parts, and makes a view of the part number `share`.

    The view has one element of each line, which is enough to prefetch that line. The list that is returned
    holds this view, or is empty if the block is not worth prefetching.
    """
    resolved = b.resolver.resolve(view)
    walks = {dim: Walk.along(resolved, dim) for dim in (1, 2)}
    step_bytes = {dim: abs(walk.stride) * walk.itemsize for dim, walk in walks.items() if walk.stride}
    is_in_memory = not isinstance(resolved.buffer.owner, AllocOp | SplatOp)
    if not is_in_memory or not step_bytes or min(step_bytes.values()) > MAX_STEP_BYTES:
        return []
    along = min(step_bytes, key=step_bytes.__getitem__)
    across = other_dim(along)
    planes, rows = resolved.shape[0], resolved.shape[across]
    elements_in_a_line = CACHE_LINE_BYTES // step_bytes[along]
    lines_in_a_row = ceil_div(resolved.shape[along], elements_in_a_line)
    by_plane = Walk.along(resolved, 0)
    planes_share_lines = by_plane.run * abs(by_plane.stride) * by_plane.itemsize <= CACHE_LINE_BYTES
    planes_in_a_line = by_plane.run if planes_share_lines else 1
    lines_in_a_share = ceil_div(ceil_div(planes, planes_in_a_line) * rows * lines_in_a_row, shares)

    def place(index: Expr) -> list[Expr]:
        """The last share may reach a little past the block. Prefetching that is cheaper than avoiding it."""
        line, row, plane = share * lines_in_a_share + index, Expr(), Expr()
        if rows * planes > 1:
            row, line = line // lines_in_a_row, line % lines_in_a_row
        if planes > 1:
            plane, row = row // rows * planes_in_a_line % planes, row % rows
        at = {along: line * elements_in_a_line, across: row}
        return [plane, at[1], at[2]]

    return [b.window(view, [lines_in_a_share], place, "lines")]
