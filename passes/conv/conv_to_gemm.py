"""-miopen-conv-to-gemm: turns a convolution into views and a GEMM. No later pass knows what one is.

A forward convolution is a sum over input channels and filter taps:

    output[n, k, ho, wo] = sum over c, y, x of filter[k, c, y, x] * input[n, c, hi, wi]
    where hi = ho * stride + y * dilation - padding, and wi likewise

Call (c, y, x) K, call k M, and call (n, ho, wo) N, and that is a matrix product. The matrices are never
stored. Each is a view: a chain of coordinate transforms that says where its elements lie in the tensor.

    filter  ->                                    merge  ->  A[G, K, M]
    input   ->  pad  ->  embed (y, ho) in hi  ->  merge  ->  B[G, K, N]
    output  ->                                    merge  ->  C[G, M, N]

G counts the groups. Backward weights has the same three views, but sums over the pixels to give the filter.
Backward data is in `backward_data.py`, and Winograd's algorithm in `winograd.py`.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block

from miopen_ir.algebra import View
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import BUFFERS, PROBLEM
from miopen_ir.dialect.attributes import TARGET_ATTRIBUTES
from miopen_ir.dialect.build import add_view, recover_problem
from miopen_ir.dialect.conv import TENSORS, ConvOp
from miopen_ir.dialect.declarations import plain, plain_list
from miopen_ir.dialect.gemm import FillOp, GemmOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.naming_sizes import name_sizes
from miopen_ir.model.problem import Direction
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.coverage import vouch_for
from miopen_ir.passes.analysis.hazards import check_hazards
from miopen_ir.passes.base import FunctionPass, ops_of, replacing, require_sizes
from miopen_ir.passes.conv import backward_data, reordered_input, winograd
from miopen_ir.passes.conv.tensor_views import MatrixViews, TensorViews, group_of
from miopen_ir.passes.schedules.base import WINOGRAD_TILES, Algorithm, schedule_of

# The tensors that are the GEMM's A, B and C. C is the one that the direction writes.
_GEMM_OPERANDS = {
    Direction.FORWARD: ("filter", "input", "output"),
    Direction.BACKWARD_WEIGHT: ("output", "input", "filter"),
    Direction.BACKWARD_DATA: ("filter", "output", "input"),
}


@dataclass(frozen=True)
class ConvToGemm(FunctionPass):
    """Rewrites each convolution as views of its three tensors and a `miopen.gemm` of those.

    Forward has M = k, N = (n, ho, wo) and K = (c, y, x); backward weights has M = k, N = (c, y, x) and
    K = (n, ho, wo). Backward data gets a GEMM for each phase, and a `miopen.fill` for the pixels that no
    phase writes. Merged dimensions follow the activations' layouts, in the same order in both operands.
    With Winograd's `params`, G holds the points of a transformed tile, N the tiles and K the channels.
    With those of `reordered`, a `miopen.copy` first puts the input into scratch, in the filter's order.
    """

    name = "miopen-conv-to-gemm"
    accepts = Level.CONVOLUTION

    def run(self, function: FuncOp) -> None:
        name_sizes(function)
        record_problem(function)
        for op in ops_of(function, ConvOp):
            if op.DIRECTION is Direction.BACKWARD_DATA and _does_every_phase(op):
                # No one GEMM writes the whole input, but the GEMMs and the fills together do.
                vouch_for(op.input, function)
            with replacing(op) as block:
                require_sizes(op)
                check_hazards(op, TENSORS.index(op.written))
                if schedule := schedule_of(op):
                    lower_convolution(op, block, schedule.algorithm, schedule.machine)
                else:
                    lower_convolution(op, block, Algorithm.IMPLICIT_GEMM, None)


def _does_every_phase(op: ConvOp) -> bool:
    has_one_phase = max(plain_list(op.strides), default=1) == 1
    return op.gemm_id is None or has_one_phase


def record_problem(function: FuncOp) -> None:
    """Notes on a function of one convolution what it computes, before the op that says so is lowered."""
    if PROBLEM.of(function) is None and (found := recover_problem(function)):
        problem, argument_names = found
        PROBLEM.put(function, StringAttr(problem_to_text(problem)))
        if BUFFERS.of(function) is None:
            BUFFERS.put(function, types.string_array(argument_names))


def lower_convolution(op: ConvOp, block: Block, algorithm: Algorithm, machine: MachineKind | None) -> None:
    """Appends the ops that replace `op` to `block`.

    `machine` is what the kernels will be shaped for, if that is known. For a CPU, phases of backward data
    that have equally many taps share a GEMM. That packs the output once for all of them, and writes each
    cache line of the input in one go.
    """
    tensors, buffers = TensorViews(op), op.tensors
    attributes = {name: op.attributes.get(name) for name in TARGET_ATTRIBUTES}

    def add_gemm(matrices: MatrixViews) -> None:
        values = {name: add_view(block, buffers[name], matrices[name]) for name in TENSORS}
        a, b, c = (values[name] for name in _GEMM_OPERANDS[op.DIRECTION])
        block.add_op(GemmOp(a, b, c, attributes))

    if algorithm in WINOGRAD_TILES:
        winograd.lower(op, WINOGRAD_TILES[algorithm], block, attributes)
    elif algorithm is Algorithm.REORDERED_INPUT:
        buffers["input"], tensors = reordered_input.append_copy(op, block, attributes)
        add_gemm(_forward(tensors))
    elif op.DIRECTION is Direction.FORWARD:
        add_gemm(_forward(tensors))
    elif op.DIRECTION is Direction.BACKWARD_WEIGHT:
        add_gemm(_backward_weight(tensors))
    else:
        if op.gemm_id is None:
            for pixels in backward_data.unwritten_pixels(tensors):
                block.add_op(FillOp(add_view(block, op.input, pixels), attributes))
        for matrices in backward_data.gemms(tensors, plain(op.gemm_id), join=machine is MachineKind.CPU):
            add_gemm(matrices)


def _forward(tensors: TensorViews) -> MatrixViews:
    """M is the output's channels, N its pixels, and K the input's channels and the taps."""
    filter, input, output = tensors.filter, tensors.input, tensors.output
    taps, pixels = tensors.taps, [f"{axis}o" for axis in tensors.axes]
    return {
        "filter": filter.merge(
            gemmG=group_of(filter),
            gemmK=tensors.ordered_like(input, "c", taps),
            gemmM=["k"],
        ),
        "input": _patches(tensors).merge(
            gemmG=group_of(input),
            gemmK=tensors.ordered_like(input, "ci", taps),
            gemmN=tensors.ordered_like(output, "ni", pixels),
        ),
        "output": output.merge(
            gemmG=group_of(output),
            gemmM=["ko"],
            gemmN=tensors.ordered_like(output, "no", pixels),
        ),
    }


def _backward_weight(tensors: TensorViews) -> MatrixViews:
    """As forward, but N and K trade places: the sum runs over the output's pixels."""
    filter, input, output = tensors.filter, tensors.input, tensors.output
    taps, pixels = tensors.taps, [f"{axis}o" for axis in tensors.axes]
    return {
        "filter": filter.merge(
            gemmG=group_of(filter),
            gemmM=["k"],
            gemmN=tensors.ordered_like(input, "c", taps),
        ),
        "input": _patches(tensors).merge(
            gemmG=group_of(input),
            gemmK=tensors.ordered_like(output, "ni", pixels),
            gemmN=tensors.ordered_like(input, "ci", taps),
        ),
        "output": output.merge(
            gemmG=group_of(output),
            gemmK=tensors.ordered_like(output, "no", pixels),
            gemmM=["ko"],
        ),
    }


def _patches(tensors: TensorViews) -> View:
    """The input pixel that each tap meets for each output pixel: `hipad = y * dilation + ho * stride`."""
    problem = tensors.problem
    sums, offsets = {}, {}
    for index, (axis, tap) in enumerate(zip(tensors.axes, tensors.taps)):
        tap_count, tap_step = problem.filter_size[index], problem.dilation[index]
        if problem.flip:  # The first tap meets the last pixel of the patch, and so on backwards.
            offsets[f"{axis}ipad"] = (tap_count - 1) * tap_step
            tap_step = -tap_step
        sums[f"{axis}ipad"] = {
            tap: (tap_count, tap_step),
            f"{axis}o": (tensors.output.size(f"{axis}o"), problem.stride[index]),
        }
    return tensors.padded_input().embed(offsets, **sums)
