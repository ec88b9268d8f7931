"""Lifts our own convolutions and GEMMs to the tensor level, so that the linalg ops beside them can fuse."""

from __future__ import annotations

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue

from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.fused import FusedEpilogueOp
from miopen_ir.dialect.gemm import GemmOp
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, is_static, shape_of
from miopen_ir.dialect.views import chain_of
from miopen_ir.model.problem import ConvProblem, Direction

_HINTS = ("arch", "num_cu", "perf_config", "xdlopsV2")
_NOT_ON_TENSORS = ("params", "gemm_id", "output_padding", "a_matrix", "b_matrix", "c_matrix")


def lift(op: Operation) -> None:
    """Replaces `op` by loads, a tensor op and a store. An op that tensors cannot express stays as it is."""
    is_convolution = isinstance(op, ConvOp) and op.DIRECTION in (Direction.FORWARD, Direction.BACKWARD_DATA)
    if not (is_convolution or isinstance(op, GemmOp)) or not all(map(is_static, op.operands)):
        return
    target = op.tensors[op.written] if isinstance(op, ConvOp) else op.operands[-1]
    epilogue = target.owner if isinstance(target.owner, FusedEpilogueOp) else None
    stored_in = target if epilogue is None else epilogue.source
    if (
        any(name in op.attributes for name in _NOT_ON_TENSORS)
        or any(view.IS_EPILOGUE for view in chain_of(stored_in))
        or (epilogue is not None and not all(isinstance(view.type, MemRefType) for view in epilogue.inputs))
    ):
        return

    builder = TensorBuilder.in_place_of(op)
    hints = {name: op.attributes[name] for name in _HINTS if name in op.attributes}
    if isinstance(op, ConvOp):
        result = _convolution(builder, op, hints)
    else:
        a, b = (builder.load(operand) for operand in op.operands[:2])
        result = builder.matmul(builder.transpose(a, [0, 2, 1]), b, dtype_of(target), hints)
    if epilogue is not None:
        result = builder.apply(
            epilogue.formula, [result, *map(builder.load, epilogue.inputs)], shape_of(result)
        )
    builder.store(result, stored_in)
    builder.block.erase_op(op)


def _convolution(builder: TensorBuilder, op: ConvOp, hints: dict[str, Attribute]) -> SSAValue:
    """The result, laid out as the tensor that the op writes. Backward data is a transposed convolution."""
    problem = op.geometry()
    pixels, taps = "dhw"[-op.RANK :], "zyx"[-op.RANK :]

    def letters(tensor: str) -> list[str]:
        return [name[0] for name in op.dimension_names(tensor)]

    def loaded(tensor: str, order: str, shape: tuple[int, ...]) -> SSAValue:
        dims = [letters(tensor).index(letter) for letter in order if letter in letters(tensor)]
        return builder.reshape(builder.transpose(builder.load(op.tensors[tensor]), dims), shape)

    filter = loaded("filter", "gkc" + taps, problem.filter_shape)
    if problem.flip:
        ranges = [range(size) for size in shape_of(filter)]
        filter = builder.slice(filter, [*ranges[:2], *(kept[::-1] for kept in ranges[2:])])
    is_forward = op.DIRECTION is Direction.FORWARD
    if is_forward:
        source, unread = loaded("input", "ngc" + pixels, problem.input_shape), []
    else:
        source, unread = loaded("output", "ngk" + pixels, problem.output_shape), _unread_pixels(problem)
    result = builder.conv(
        source,
        filter,
        strides=problem.stride,
        dilations=problem.dilation,
        padding=problem.padding,
        groups=problem.groups,
        transposed=not is_forward,
        output_padding=unread,
        dtype=dtype_of(op.tensors[op.written]),
        hints=hints,
    )
    sizes = dict(zip(letters(op.written), shape_of(op.tensors[op.written])))
    order = [letter for letter in ("ngk" if is_forward else "ngc") + pixels if letter in sizes]
    split = builder.reshape(result, [sizes[letter] for letter in order])
    return builder.transpose(split, [order.index(letter) for letter in sizes])


def _unread_pixels(problem: ConvProblem) -> list[int]:
    """For each axis, how many pixels of the padded input lie beyond the last window."""
    axes = zip(problem.input_size, problem.padding, problem.filter_size, problem.dilation, problem.stride)
    return [
        (size + sum(padding) - (taps - 1) * dilation - 1) % stride
        for size, padding, taps, dilation, stride in axes
    ]
