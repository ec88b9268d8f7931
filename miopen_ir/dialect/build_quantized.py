"""The IR that makes an integer problem a quantized one: its zero points, and its requantization.

Subtracting a zero point would widen an operand past 8 bits. So the bytes are multiplied as they are, with
padding that reads as `zx`, and the epilogue takes the zero points out of the sums:

    sum((x - zx) * (w - zw)) = sum(x * w) - sum(zx * w) - zw * sum(x - zx)

Each of the last two sums is a reduction into scratch, and is left out if its zero point is zero.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, SSAValue

from miopen_ir.algebra import View
from miopen_ir.dialect import types
from miopen_ir.dialect.chains import add_view
from miopen_ir.dialect.fused import Combiner, FillValueOp, FusedEpilogueOp, ReductionOp
from miopen_ir.dialect.gemm import ScratchOp
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Tensor
from miopen_ir.model.problem import ConvProblem, Problem
from miopen_ir.model.quantization import MULTIPLIER, W_ZERO_POINT, Requantization, quantized
from miopen_ir.model.scalar import Scalar


def quantized_views(
    block: Block, problem: Problem, settings: Requantization, views: Mapping[str, SSAValue]
) -> dict[str, SSAValue]:
    """Appends the ops that a quantized product needs, and returns the views that it multiplies and writes."""
    is_convolution = isinstance(problem, ConvProblem)
    data, weights = ("input", "filter") if is_convolution else ("a", "b")
    result, views = problem.result, dict(views)
    if is_convolution and settings.x_zero_point:
        block.add_op(filled := FillValueOp(views[data], settings.x_zero_point))
        views[data] = filled.result

    # Each input of the epilogue is a buffer, with the dimensions of the result that it has.
    channels = "gk" if is_convolution else "n"
    inputs = {
        vector.name: (views[vector.name], channels) for vector in problem.epilogue.tensors(result.dtype, 1)
    }
    if settings.x_zero_point:
        kept = "gk" if is_convolution else "gn"
        terms = _as_stored(problem.tensors[weights])
        term = _widened(views[weights]) * settings.x_zero_point
        inputs["w_sums"] = _sums(block, "w_sums", views[weights], terms, kept, term), kept
    if settings.has_w_zero_point:
        kept = result.layout.order.replace(channels[-1], "")
        terms = _patches(problem) if isinstance(problem, ConvProblem) else _as_stored(problem.tensors[data])
        term = _widened(views[data]) - settings.x_zero_point
        inputs["x_sums"] = _sums(block, "x_sums", views[data], terms, kept, term), kept

    spread = [_spread_over(block, result, buffer, dims) for buffer, dims in inputs.values()]
    total, *arguments = scalar.arguments([DType.I32, *map(types.dtype_of, spread)])
    formula = _requantized(total, dict(zip(inputs, arguments)), settings)
    block.add_op(epilogue := FusedEpilogueOp(views[result.name], DType.I32, spread, formula))
    return views | {result.name: epilogue.result}


def _requantized(total: Scalar, inputs: Mapping[str, Scalar], settings: Requantization) -> Scalar:
    if "bias" in inputs:
        total = total + inputs["bias"]
    if "w_sums" in inputs:
        total = total - inputs["w_sums"]
    if "x_sums" in inputs:
        total = total - inputs["x_sums"] * inputs[W_ZERO_POINT]
    steps = scalar.convert(total, DType.F32) * inputs[MULTIPLIER]
    return quantized(steps, settings.y_zero_point, settings.result_type, *settings.bounds)


def _widened(view: SSAValue) -> Scalar:
    """An element of the view as an i32, in a formula that has no other argument."""
    return scalar.convert(scalar.argument(0, types.dtype_of(view)), DType.I32)


def _as_stored(tensor: Tensor) -> View:
    return View.of(**dict(zip(tensor.layout.order, tensor.memory_shape)))


def _patches(problem: ConvProblem) -> View:
    """The input as each pixel of the output sees it, under that pixel's name: with taps, and padded."""
    axes = "dhw"[-problem.rank :]
    padded = _as_stored(problem.tensors["input"]).pad(**dict(zip(axes, problem.padding)))
    pixels = zip(problem.output_size, problem.stride)
    taps = zip(problem.filter_size, problem.dilation)
    parts = {f"{axis}pad": {f"{axis}tap": tap, axis: pixel} for axis, tap, pixel in zip(axes, taps, pixels)}
    return padded.embed(**parts)


def _sums(
    block: Block, label: str, source: SSAValue, terms: View, kept: Sequence[str], term: Scalar
) -> SSAValue:
    """Scratch with the dimensions `kept` of `terms`, which holds the sums of `term` over all the others."""
    order = [*kept, *(name for name in terms.names if name not in kept)]
    sorted_terms = add_view(block, source, terms.merge(**{name: [name] for name in order}))
    block.add_op(scratch := ScratchOp(label, [terms.size(name) for name in kept], DType.I32))
    block.add_op(ReductionOp([sorted_terms], scratch.result, term, kind=StringAttr(Combiner.SUM)))
    return scratch.result


def _spread_over(block: Block, result: Tensor, buffer: SSAValue, dims: Sequence[str]) -> SSAValue:
    """A view with the result's shape, of a buffer that has only the dimensions `dims`, or those as one."""
    size = dict(zip(result.dims, result.shape))
    own = {dim: size[dim] for dim in dims}
    shape = types.shape_of(buffer)
    view = View.of(**own) if len(shape) == len(dims) else View.of(channel=shape[0]).unmerge(channel=own)
    view = view.add_dim(**{dim: size[dim] for dim in result.dims if dim not in dims})
    return add_view(block, buffer, view.merge(**{dim: [dim] for dim in result.layout.order}))
