"""The direct schedule, for CPUs and GPUs alike. Depthwise and matrix-vector products use it.

Where M or N is tiny, a staged operand would be read only once or twice. So each item multiplies its
register tile straight from the views, with vectors, or neighbouring items, along the contiguous axis.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from miopen_ir.algebra import Expr, Var, View
from miopen_ir.algebra.access import digit_boundaries, loop_nest
from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import ParamsAttr
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.gemm import CopyOp, GridwiseGemmOp, ScratchOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.params import DirectParams, Params
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import AXES, ceil_div, round_up
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher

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


def runs_along(views: Mapping[str, Resolved], axis: str, lanes: int) -> list[int]:
    """The lengths of the runs in `axis`, such as a row and an image, that waste few lanes. Shortest first.

    Vectors stay within the first, where the address does not jump and only the ends need a mask.
    """
    extent, runs = 1, set[int]()
    for role, view in views.items():
        if (dim := AXES[role].find(axis)) >= 0:
            extent = view.shape[dim]
            runs.update(digit_boundaries(view.access.expressions, view.dims[dim]))
    return sorted({extent, *(run for run in runs if extent % run == 0 and 8 * run >= 3 * lanes)})


def padded_run(run: int, tile: int, lanes: int) -> int:
    """What a run is padded to, so that no vector straddles two, nor any tile that is shorter than one."""
    return round_up(run, tile if tile < run else lanes)


def prepack(block: Block, operand: SSAValue, params: DirectParams) -> SSAValue:
    """Copies A to scratch in which `vector` is the contiguous axis, and gives the view of that."""
    sizes = {f"gemm{axis.upper()}": size for axis, size in zip(AXES["a"], types.shape_of(operand))}
    order = sorted(sizes, key=lambda name: name[-1] == params.vector.upper())
    scratch = ScratchOp("packed_a", [sizes[name] for name in order], types.dtype_of(operand).accumulator)
    block.add_op(scratch)
    view = View.of(**{name: sizes[name] for name in order}).merge(**{name: [name] for name in sizes})
    packed = add_view(block, scratch.result, view)
    block.add_op(CopyOp(operand, packed, {"params": ParamsAttr(params)}))
    return packed


def to_blockwise(op: GridwiseGemmOp, params: DirectParams, launcher: Launcher) -> None:
    axis, lanes, views = params.vector, params.lanes, dict(zip(AXES, op.operands))
    resolved = {role: launcher.resolver.resolve(view) for role, view in views.items()}
    sizes, paddings = op.sizes, {}
    tile = {"g": params.g, "m": params.m, "n": params.n, "k": sizes["k"]}
    for name in "gmnk" if params.block_size == 1 else axis:
        in_lanes = lanes if name == axis else 1
        run = runs_along(resolved, name, in_lanes)[0]
        padded = padded_run(run, tile[name], in_lanes)
        if run < min(padded, sizes[name]):
            paddings[name] = run, padded
        sizes = sizes | {name: sizes[name] // run * padded}
    tile["k"] = sizes["k"]
    count = {name: ceil_div(sizes[name], tile[name]) for name in "gmn"}
    tiles = prod(count.values())
    repeat = min(params.repeat, ceil_div(tiles, params.block_size))
    b, (block,), item = launcher.launch(params.block_size, block=ceil_div(tiles, repeat * params.block_size))

    for role, axes in AXES.items():
        for name in (name for name in axes if name in paddings):
            views[role] = _with_padded_runs(b, views[role], axes.index(name), *paddings[name])
    if params.block_size == 1:
        digits = _in_memory_order({role: b.resolver.resolve(v) for role, v in views.items()}, tile, count)
    else:  # neighbouring items take the place of lanes
        spread = "g" if interleaves_k(params) else axis if axis != "k" else max(count, key=count.__getitem__)
        digits = [_Digit(name, count[name], 1) for name in sorted("gmn", key=lambda name: name == spread)]
    with b.loop("tile", repeat) as turn:
        position = (block * repeat + turn) * params.block_size + item
        with b.when(position, high=tiles):
            values = b.split_index(position, **{digit.name: digit.extent for digit in digits})
            index = {
                name: Expr.sum((v, digit.weight) for v, digit in zip(values, digits) if digit.axis == name)
                for name in "gmnk"
            }
            a, b_tile, c = (
                b.tile(
                    views[role],
                    [index[name] * tile[name] for name in axes],
                    [tile[name] for name in axes],
                    f"{role}_tile",
                )
                for role, axes in AXES.items()
            )
            unroll = bool(params.unroll) and sizes["k"] <= MAX_UNROLLED_K
            b.threadwise_gemm(a, b_tile, c, lanes, axis, accumulate=False, unroll=unroll)


class _Digit(NamedTuple):
    """One step of it is `weight` tiles along `axis`."""

    axis: str
    extent: int
    weight: int

    @property
    def name(self) -> str:
        return f"{self.axis}_tile" if self.weight == 1 else f"{self.axis}_by_{self.weight}"


def _in_memory_order(
    views: Mapping[str, Resolved], tile: Mapping[str, int], count: Mapping[str, int]
) -> list[_Digit]:
    """The digits of a tile's number, slowest first, so that one core streams through the largest operand."""
    largest = max(views, key=lambda role: views[role].offset.high - views[role].offset.low)
    distances = {}
    for axis in "gmn":
        number = Var("number", 0, count[axis] - 1)
        origins = {
            role: view.at([Expr.of(number) * tile[axis] * (name == axis) for name in AXES[role]])
            for role, view in views.items()
        }
        counts = loop_nest([value for origin in origins.values() for value in origin.expressions], number)
        offset = origins[largest].coordinates[0]
        for place, digit in enumerate(counts):
            weight = prod(counts[place + 1 :])
            step = offset.evaluate({"number": weight}) - offset.evaluate({"number": 0})
            distances[_Digit(axis, digit, weight)] = abs(step)
    return sorted(distances, key=lambda digit: -distances[digit])


def _with_padded_runs(b: Builder, view: SSAValue, dim: int, run: int, padded: int) -> SSAValue:
    shape = list(types.shape_of(view))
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
