"""The direct schedule, for CPUs and GPUs alike. Depthwise and matrix-vector products use it.

Where M or N is tiny, a staged operand would be read only once or twice. So each item multiplies its
register tile straight from the views, with vectors, or neighbouring items, along the contiguous axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.errors import ArgumentError
from miopen_ir.params import DirectParams, Params
from miopen_ir.passes.lowering.builder import Builder
from miopen_ir.passes.lowering.launcher import Launcher
from miopen_ir.passes.lowering.traits import AXES, Walk, ceil_div, round_up

MAX_UNROLLED_K = 64


def blocks(params: DirectParams) -> dict[str, int]:
    """Nothing is staged, so a tile's own bounds checks do the padding."""
    return dict.fromkeys("gmnk", 1)


def fit(params: DirectParams, sizes: dict[str, int]) -> DirectParams:
    return replace(params, split_k=min(params.split_k, sizes["k"]))


def local_memory(params: DirectParams, sizes: dict[str, int]) -> int:
    return 0


def interleaves_k(params: Params) -> bool:
    """Whether the parts of a split K take turns, so that neighbouring items read neighbouring elements."""
    return isinstance(params, DirectParams) and params.vector == "k" and params.block_size > 1


def common_run(walks: Sequence[Walk], lanes: int) -> int:
    """The length of the runs to keep vectors within, or the whole extent where that would waste too much."""
    extent, run = walks[0].extent, min(walk.run for walk in walks)
    return run if extent % run == 0 and 8 * run >= 3 * lanes else extent


def to_blockwise(op: GridwiseGemmOp, params: DirectParams, launcher: Launcher) -> None:
    axis, lanes, resolver = params.vector, params.lanes, launcher.resolver
    views = dict(zip(AXES, op.operands))
    walks = [
        Walk.along(resolver.resolve(views[role]), axes.index(axis))
        for role, axes in AXES.items()
        if axis in axes
    ]
    run = common_run(walks, lanes)
    sizes = op.sizes | {axis: op.sizes[axis] // run * round_up(run, lanes)}
    tile = {"g": params.g, "m": params.m, "n": params.n, "k": sizes["k"]}
    count = {name: ceil_div(sizes[name], tile[name]) for name in "gmn"}
    spread = axis if axis != "k" else max(count, key=count.__getitem__)
    spread = "g" if interleaves_k(params) else spread
    others = [name for name in "gmn" if name != spread]
    # A GPU's groups run on from one row of tiles into the next, so that short rows still fill them.
    others, joined = ([], [*others, spread]) if params.block_size > 1 else (others, [spread])
    per_group, in_a_row = params.repeat * params.block_size, prod(count[name] for name in joined)
    grid = {f"{name}_tile": count[name] for name in others} | {
        f"{spread}_block": ceil_div(in_a_row, per_group)
    }
    b, (*places, block), item = launcher.launch(params.block_size, **grid)

    for role, axes in AXES.items():
        if axis in axes and run % lanes and run < op.sizes[axis]:
            views[role] = _with_whole_vectors_in_each_run(b, views[role], axes.index(axis), run, lanes)
    with b.loop("tile", params.repeat) as repeat:
        position = block * per_group + repeat * params.block_size + item
        with b.when(position, high=in_a_row):
            digits = (
                [position] if others else b.split_index(position, **{f"{n}_tile": count[n] for n in joined})
            )
            index = dict(zip([*others, *joined], [*places, *digits])) | {"k": Expr()}
            tiles = [
                b.tile(
                    views[role],
                    [index[name] * tile[name] for name in axes],
                    [tile[name] for name in axes],
                    f"{role}_tile",
                )
                for role, axes in AXES.items()
            ]
            unroll = bool(params.unroll) and sizes["k"] <= MAX_UNROLLED_K
            b.threadwise_gemm(tiles[0], tiles[1], tiles[2], lanes, axis, accumulate=False, unroll=unroll)


def _with_whole_vectors_in_each_run(b: Builder, view: SSAValue, dim: int, run: int, lanes: int) -> SSAValue:
    """Pads each run, such as a row of pixels, so that no vector straddles two."""
    shape, padded = list(types.shape_of(view)), round_up(run, lanes)
    runs = shape[dim] // run
    by_run = b.window(
        view,
        [*shape[:dim], runs, run, *shape[dim + 1 :]],
        lambda *at: [*at[:dim], at[dim] * run + at[dim + 1], *at[dim + 2 :]],
    )
    return b.window(
        by_run,
        [*shape[:dim], runs * padded, *shape[dim + 1 :]],
        lambda *at: [*at[:dim], at[dim] // padded, at[dim] % padded, *at[dim + 1 :]],
    )


def copy_to_threadwise(op: BlockwiseCopyOp, params: DirectParams, b: Builder, item: Expr) -> None:
    raise ArgumentError("the direct schedule stages nothing, so it has no blockwise copy")


def gemm_to_threadwise(op: BlockwiseGemmOp, params: DirectParams, b: Builder, item: Expr) -> None:
    raise ArgumentError("the direct schedule stages nothing, so it has no blockwise GEMM")
