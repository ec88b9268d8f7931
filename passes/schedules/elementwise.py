"""Kernels for fills, copies and reductions, under any schedule."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.ir import Operation, SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.gemm import CopyOp, FillOp, ReduceOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp
from miopen_ir.dialect.views import SplatOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.params import CpuParams, Params
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import Walk, ceil_div, round_up
from miopen_ir.passes.builders.launcher import Launcher

CPU_VECTORS_IN_A_GROUP = 512


def to_blockwise(op: Operation, params: Params, launcher: Launcher) -> None:
    assert isinstance(op, FillOp | CopyOp | ReduceOp)
    if isinstance(op, CopyOp) and isinstance(params, CpuParams) and len(types.shape_of(op.source)) == 3:
        _copy_by_blocks(op, params, launcher)
        return
    if isinstance(op, CopyOp) and op.matrix is not None:
        raise ArgumentError("only the CPU schedule can copy through a matrix")
    shape, dtype = types.shape_of(op.target), types.dtype_of(op.target).accumulator
    target = launcher.resolver.resolve(op.target)
    # Visit the target in memory order, whatever the order of its dimensions.
    order = sorted(range(len(shape)), key=lambda dim: -abs(Walk.along(target, dim).stride))
    stride = dict(zip(order, packed_strides([shape[dim] for dim in order])))
    items, size = params.block_size, prod(shape)
    lanes = getattr(params, "lanes", 1) if items == 1 else 1
    row = _short_row(target, order, lanes) if isinstance(op, FillOp) else lanes
    rows, width = ceil_div(size, row), round_up(row, lanes)
    groups = round_up(ceil_div(rows * width // lanes, CPU_VECTORS_IN_A_GROUP), 2)
    repeat = ceil_div(rows, groups) if items == 1 else 1
    b, (block,), item = launcher.launch(items, block=ceil_div(rows, repeat * items))

    def flat(view: SSAValue, depth: int) -> SSAValue:
        """`view` as the B or the C of a product with one row."""
        leading = len(types.shape_of(view)) - len(shape)

        def place(_: Expr, k: Expr, at: Expr) -> list[Expr]:
            return [k] * leading + [at // stride[dim] % extent for dim, extent in enumerate(shape)]

        return b.window(view, (1, depth, size), place)

    depth = types.shape_of(op.source)[0] if isinstance(op, ReduceOp) else 1
    source = (
        b.value(SplatOp(0, (1, 1, size), dtype), "zeros")
        if isinstance(op, FillOp)
        else flat(op.source, depth)
    )
    result = flat(op.target, 1)
    with b.loop("vector" if row == lanes else "row", repeat) as step:
        origin = (0, 0, ((block * repeat + step) * items + item) * row)
        part, into = b.tile(source, origin, (1, depth, row)), b.tile(result, origin, (1, 1, row))
        if row < width:
            part, into = (b.tile(view, (0, 0, 0), (1, 1, width)) for view in (part, into))
        if isinstance(op, ReduceOp):
            b.threadwise_gemm(
                b.value(SplatOp(1, (1, depth, 1), dtype), "ones"), part, into, lanes, "n", accumulate=False
            )
        else:
            b.threadwise_copy(part, into, lanes, 2, 2)


def _short_row(target: Resolved, order: Sequence[int], lanes: int) -> int:
    """The elements for one step: a whole row where vectors would straddle the gaps, and else a vector."""
    walks = [Walk.along(target, dim) for dim in reversed(order) if target.shape[dim] > 1]
    row = 1
    for walk in walks:
        if walk.stride != row * walks[0].stride or not walk.is_straight:
            return row if row % lanes and lanes < 2 * row <= 32 * lanes else lanes
        row *= walk.extent
    return lanes


def _copy_by_blocks(op: CopyOp, params: CpuParams, launcher: Launcher) -> None:
    """Blocks as the GEMM has them, so that each lands on whole panels."""
    groups, depth, extent = types.shape_of(op.source)
    columns = params.n_per_block if plain(op.packed_operand) else params.m_per_block
    size, matrix = (min(depth, params.k_per_block), min(extent, columns)), op.matrix
    b, (g, block, slab), _ = launcher.launch(
        1, g=groups if matrix is None else 1, block=ceil_div(extent, size[1]), slab=ceil_div(depth, size[0])
    )
    source, target = (
        b.tile(
            end,
            (g, slab * size[0], block * size[1]),
            (1 if matrix is None else types.shape_of(end)[0], *size),
        )
        for end in (op.source, op.target)
    )
    b.add(BlockwiseCopyOp(source, target, {"matrix": matrix}))
