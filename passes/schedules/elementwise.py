"""Kernels for fills, copies and the reduction of a split K, under any schedule."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.gemm import CopyOp, FillOp, ReduceOp
from miopen_ir.dialect.views import SplatOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.sizes import typical
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import Walk
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.builders.long_sums import MAX_PARTS, is_long
from miopen_ir.support.integers import ceil_div, round_up

CPU_VECTORS_IN_A_GROUP = 512  # enough work to make up for starting a work-group
MAX_VECTORS_IN_A_SHORT_ROW = 16


def build(
    op: FillOp | CopyOp | ReduceOp, launcher: Launcher, machine: MachineKind, items: int, lanes: int
) -> None:
    """Builds a launch that visits the target in memory order, in work-groups of `items`.

    The target is seen as one long row, and is cut into pieces: mostly single vectors of `lanes`. On a GPU
    each item takes one piece, and on a CPU a few hundred in turn.
    """
    if isinstance(op, CopyOp) and op.matrix is not None:
        raise ArgumentError("only the CPU schedule can copy through a matrix")
    shape, dtype = types.shape_of(op.target), types.dtype_of(op.target).accumulator
    target, size = launcher.resolver.resolve(op.target), prod(shape)
    # The dimensions, from the one that is slowest in memory, and their strides within the long row.
    order = sorted(range(len(shape)), key=lambda dim: -abs(Walk.along(target, dim).stride))
    stride = dict(zip(order, packed_strides([shape[dim] for dim in order])))

    piece = _piece_of_a_fill(target, order, lanes) if isinstance(op, FillOp) else lanes
    pieces, padded_piece = ceil_div(size, piece), round_up(piece, lanes)
    pieces_per_item = 1
    if machine is MachineKind.CPU:
        vectors = typical(pieces) * padded_piece // lanes
        # An even number of work-groups is shared out more evenly among the cores.
        groups = round_up(ceil_div(vectors, CPU_VECTORS_IN_A_GROUP), 2)
        pieces_per_item = ceil_div(typical(pieces), groups)
    b, (block,), item = launcher.launch(items, block=ceil_div(pieces, pieces_per_item * items))

    def as_rows(view: SSAValue, rows: int) -> SSAValue:
        """`view` as 1 x rows x size. Only the source of a reduction has a leading dimension for the rows."""
        has_rows = len(types.shape_of(view)) > len(shape)

        def place(_: Expr, row: Expr, at: Expr) -> list[Expr]:
            coordinates = [at // stride[dim] % extent for dim, extent in enumerate(shape)]
            return [row, *coordinates] if has_rows else coordinates

        return b.window(view, (1, rows, size), place)

    terms = types.shape_of(op.source)[0] if isinstance(op, ReduceOp) else 1
    if isinstance(op, FillOp):
        source = b.value(SplatOp(0, (1, 1, size), dtype), "zeros")
    else:
        source = as_rows(op.source, terms)
    result = as_rows(op.target, 1)
    with b.loop("vector" if piece == lanes else "row", pieces_per_item) as step:
        origin = (0, 0, ((block * pieces_per_item + step) * items + item) * piece)
        part, into = b.tile(source, origin, (1, terms, piece)), b.tile(result, origin, (1, 1, piece))
        if piece < padded_piece:
            part, into = (b.tile(view, (0, 0, 0), (1, 1, padded_piece)) for view in (part, into))
        if isinstance(op, ReduceOp):
            # A sum of rows is their product with a row of ones.
            ones = b.value(SplatOp(1, (1, terms, 1), dtype), "ones")
            # Each row may already have passed through many additions, so the runs here are short.
            max_run = MAX_PARTS if is_long(terms, dtype, MAX_PARTS) else None
            b.threadwise_gemm(ones, part, into, lanes, "n", accumulate=False, max_run=max_run)
        else:
            b.threadwise_copy(part, into, lanes, 2, 2)


def _piece_of_a_fill(target: Resolved, order: Sequence[int], lanes: int) -> int:
    """The number of elements to fill in one step.

    That is usually one vector. But if the target is short rows with gaps between them, many vectors would
    cross a gap, so a step fills one whole row.
    """
    walks = [Walk.along(target, dim) for dim in reversed(order) if target.shape[dim] != 1]
    row = 1  # the length of the stretch that has no gap
    for walk in walks:
        if walk.stride != row * walks[0].stride or not walk.is_straight:
            is_short = lanes / 2 < row <= MAX_VECTORS_IN_A_SHORT_ROW * lanes
            return row if is_short and row % lanes else lanes
        if walk.varies:
            break
        row *= walk.extent
    return lanes
