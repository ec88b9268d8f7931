"""The direct schedule's kernel, for CPUs and GPUs alike. Depthwise and matrix-vector products use it.

Where M or N is tiny, a staged operand would be read only once or twice. So each item multiplies its
register tile straight from the views, with vectors, or neighbouring items, along the contiguous axis.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from re import sub
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from miopen_ir.algebra import Expr, Var, View
from miopen_ir.algebra.access import digit_boundaries, loop_nest
from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import ParamsAttr
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.gemm import CopyOp, GridwiseGemmOp, ScratchOp
from miopen_ir.model.sizes import divides, highest, typical
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import AXES
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.cpu.prefetch import stream_ahead
from miopen_ir.passes.schedules.direct.params import DirectParams
from miopen_ir.support.integers import ceil_div, round_up

MAX_UNROLLED_K = 64
MIN_USED_LANES = 3 / 8  # A run that fills less of a vector than this is too short to get vectors of its own.


def runs_along(views: Mapping[str, Resolved], axis: str, lanes: int) -> list[int]:
    """The lengths of the runs in `axis`, such as a row and an image, that waste few lanes. Shortest first.

    Vectors stay within the shortest, where the address does not jump and only the ends need a mask.
    """
    extent, runs = 1, set[int]()
    for role, view in views.items():
        if axis in AXES[role]:
            dim = AXES[role].index(axis)
            extent = view.shape[dim]
            runs.update(digit_boundaries(view.expressions, view.dims[dim]))
    useful = {run for run in runs if divides(run, extent) and typical(run) >= MIN_USED_LANES * lanes}
    return [*sorted(useful - {extent}, key=lambda run: (typical(run), str(run))), extent]


def prepack_a(block: Block, operand: SSAValue, params: DirectParams) -> SSAValue:
    """Appends a copy of A to scratch in which `vector` is the contiguous axis, and returns its view."""
    sizes = {f"gemm{axis.upper()}": size for axis, size in zip(AXES["a"], types.shape_of(operand))}
    order = sorted(sizes, key=lambda name: name == f"gemm{params.vector.upper()}")
    scratch = ScratchOp("packed_a", [sizes[name] for name in order], types.dtype_of(operand).accumulator)
    block.add_op(scratch)
    view = View.of(**{name: sizes[name] for name in order}).merge(**{name: [name] for name in sizes})
    packed = add_view(block, scratch.result, view)
    block.add_op(CopyOp(operand, packed, {"params": ParamsAttr(params)}))
    return packed


def build_gemm(op: GridwiseGemmOp, params: DirectParams, launcher: Launcher) -> None:
    on_cpu = params.machine is MachineKind.CPU
    views = dict(zip(AXES, op.operands))
    resolved = {role: launcher.resolver.resolve(view) for role, view in views.items()}
    sizes = dict(op.sizes)
    paddings = {}  # by axis, the length of a run and the length that it is padded to
    tile = {"g": params.g, "m": params.m, "n": params.n, "k": sizes["k"]}
    # Pad each run to whole vectors, so that no vector crosses from one run into the next. If a tile is
    # shorter than a run, pad the run to whole tiles for the same reason.
    for axis in "gmnk" if on_cpu else params.vector:
        lanes = params.lanes if axis == params.vector else 1
        run = runs_along(resolved, axis, lanes)[0]
        is_cut = axis != "k" and tile[axis] < highest(run)
        padded = round_up(run, tile[axis] if is_cut else lanes)
        if run not in (padded, sizes[axis]):
            paddings[axis] = run, padded
        sizes[axis] = sizes[axis] // run * padded
    tile["k"] = sizes["k"]

    count = {axis: ceil_div(sizes[axis], tile[axis]) for axis in "gmn"}
    tiles, items = prod(count.values()), params.block_size
    repeat = min(params.repeat, ceil_div(highest(tiles), items))
    b, (block,), item = launcher.launch(items, block=ceil_div(tiles, repeat * items))
    for role, axes in AXES.items():
        for dim, axis in enumerate(axes):
            if axis in paddings:
                views[role] = _with_padded_runs(b, views[role], dim, *paddings[axis])
    if on_cpu:
        padded_views = {role: b.resolver.resolve(view) for role, view in views.items()}
        digits = _in_memory_order(padded_views, tile, count)
    else:
        digits = _with_neighbours_side_by_side(params, count)

    with b.loop("tile", repeat) as turn:
        number = (block * repeat + turn) * items + item
        with b.when(number, high=tiles):
            start = dict.fromkeys("gmnk", Expr())
            values = b.split_index(number, **{digit.name: digit.extent for digit in digits})
            for digit, value in zip(digits, values):
                start[digit.axis] += value * (digit.weight * tile[digit.axis])
            parts, ahead = [], []
            for role, axes in AXES.items():
                origin, shape = [start[axis] for axis in axes], [tile[axis] for axis in axes]
                parts.append(b.tile(views[role], origin, shape, f"{role}_tile"))
                if params.prefetch.includes(role):
                    ahead += stream_ahead(b, getattr(op, role), parts[-1], number, tiles)
            a_tile, b_tile, c_tile = parts
            unroll = params.unroll == 1 and highest(sizes["k"]) <= MAX_UNROLLED_K
            b.threadwise_gemm(
                a_tile,
                b_tile,
                c_tile,
                params.lanes,
                params.vector,
                accumulate=False,
                unroll=unroll,
                ahead=ahead,
            )


class _Digit(NamedTuple):
    """A digit of a tile's number. One step of it moves by `weight` tiles along `axis`."""

    axis: str
    extent: int
    weight: int

    @property
    def name(self) -> str:
        weight = sub(r"\W+", "_", str(self.weight))
        return f"{self.axis}_tile" if self.weight == 1 else f"{self.axis}_by_{weight}"


def _with_neighbours_side_by_side(params: DirectParams, count: Mapping[str, int]) -> list[_Digit]:
    """The order of the tiles on a GPU, slowest digit first. Neighbouring items get neighbouring addresses."""
    fastest = "g" if params.interleaves_k else params.vector  # The parts of a split K have joined G.
    return [_Digit(axis, count[axis], 1) for axis in sorted("gmn", key=lambda axis: axis == fastest)]


def _in_memory_order(
    views: Mapping[str, Resolved], tile: Mapping[str, int], count: Mapping[str, int]
) -> list[_Digit]:
    """The order of the tiles on a CPU, slowest digit first.

    The digits are sorted by how far one step moves the address in the largest operand. A core then goes
    through that operand from front to back, which the hardware prefetcher can follow.
    """
    largest = max(views, key=lambda role: typical(views[role].offset.most - views[role].offset.least))
    distances = {}
    for axis in "gmn":
        number = Var("number", 0, count[axis] - 1)
        start = Expr.of(number) * tile[axis]
        origins = {
            role: view.placed([start if name == axis else Expr() for name in AXES[role]])
            for role, view in views.items()
        }
        extents = loop_nest([value for origin in origins.values() for value in origin.expressions], number)
        offset = origins[largest].offset
        for place, extent in enumerate(extents):
            weight = prod(extents[place + 1 :])
            step = offset.evaluate({"number": weight}) - offset.evaluate({"number": 0})
            distances[_Digit(axis, extent, weight)] = abs(typical(step))
    return sorted(distances, key=lambda digit: -distances[digit])


def _with_padded_runs(b: Builder, view: SSAValue, dim: int, run: int, padded: int) -> SSAValue:
    """`view` with each `run` of its dimension `dim` lengthened to `padded`. The rest is out of range."""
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
