"""From a problem to the IR that states it, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import prod

from xdsl.dialects.builtin import MemRefType, ModuleOp, StridedLayoutAttr, StringAttr, UnitAttr, f32
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue

from miopen_ir.algebra import View
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import BUFFERS, KERNEL, PROBLEM
from miopen_ir.dialect.build_quantized import quantized_views
from miopen_ir.dialect.chains import add_view as add_view
from miopen_ir.dialect.chains import named_after as named_after
from miopen_ir.dialect.conv import CONV_OPS, DIRECTION_SUFFIXES, SUFFIXES, TENSORS, ConvOp
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.fused import FusedEpilogueOp
from miopen_ir.dialect.gemm import GemmOp
from miopen_ir.dialect.views import CastOp, EpilogueOp, SplatOp, ViewOp
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.epilogue import ACTIVATIONS, Epilogue
from miopen_ir.model.layout import Layout, Tensor, packed_strides
from miopen_ir.model.problem import ConvProblem, Direction, GemmProblem, Problem
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.model.scalar import Scalar

_OPPOSITE = {Direction.FORWARD: Direction.BACKWARD_DATA, Direction.BACKWARD_DATA: Direction.FORWARD}


def build_module(
    problem: Problem,
    attributes: Mapping[str, Attribute] | None = None,
    name: str = "",
    dtypes: Mapping[str, DType] | None = None,
) -> ModuleOp:
    """One function that computes `problem`. `attributes`, such as `arch`, go on its convolution or GEMM.

    `dtypes` gives some tensors, by name, another type than the problem does. The ops can mix types, but a
    problem cannot, so such a function does not state its problem.
    """
    scalars, tensors = problem.epilogue.scalars, problem.tensors
    for retyped, dtype in (dtypes or {}).items():
        tensors[retyped] = replace(tensors[retyped], dtype=dtype)
    argument_types = [*map(_buffer_type, tensors.values()), *(f32 for _ in scalars)]
    function = FuncOp(name or function_name(problem), (argument_types, []))
    KERNEL.put(function, types.i32(0))
    block = function.body.block
    arguments: dict[str, SSAValue] = dict(zip([*tensors, *scalars], block.args))
    views = {name: _operand_view(block, problem, tensor, arguments[name]) for name, tensor in tensors.items()}
    result = tensors[problem.result.name]
    if problem.epilogue.requantization:
        views = quantized_views(block, problem, problem.epilogue.requantization, views)
    elif epilogue := _epilogue_op(block, problem, result, arguments | views):
        block.add_op(epilogue)
        views[result.name] = epilogue.result
    if isinstance(problem, GemmProblem):
        op = _gemm(block, problem, views)
    elif problem.direction is Direction.BACKWARD_BIAS:
        op = _bias_gradient(block, problem, views)
    else:
        op = convolution_op(problem, views)
    op.attributes.update(attributes or {})
    block.add_ops([op, ReturnOp()])
    # A plain convolution states its problem by itself. Its function then looks just as upstream's does.
    if (isinstance(problem, ConvProblem) and problem.transposed) or recover_problem(function) is None:
        PROBLEM.put(function, None if dtypes else StringAttr(problem_to_text(problem)))
        BUFFERS.put(function, types.string_array(arguments))
    return ModuleOp([function])


def function_name(problem: Problem) -> str:
    """The name that upstream gives, such as `miopen_conv2d_gkcyx_ngchw_ngkhw_0`."""
    orders = "_".join(tensor.layout.order for tensor in list(problem.tensors.values())[:3])
    if isinstance(problem, GemmProblem):
        return f"miopen_gemm_{orders}_0"
    transpose = "_transpose" if problem.transposed else ""
    operation = f"conv{problem.rank}d{transpose}{DIRECTION_SUFFIXES[problem.direction]}"
    return f"miopen_{operation}_{orders}_{problem.gemm_id or 0}"


def _broadcast_dims(tensor: Tensor) -> list[str]:
    return [
        dim
        for dim, size, stride in zip(tensor.dims, tensor.shape, tensor.strides)
        if size != 1 and not stride
    ]


def _buffer_type(tensor: Tensor) -> MemRefType:
    """MLIR has no stride of 0, so a broadcast dimension has size 1 here, and a view repeats it."""
    layout, element = tensor.layout, types.ELEMENT_TYPES[tensor.dtype]
    shape = [
        1 if dim in _broadcast_dims(tensor) else size for dim, size in zip(layout.order, tensor.memory_shape)
    ]
    if layout.strides is None and not layout.offset:
        return types.memref_of(element, tuple(shape))
    strides = [stride or 1 for stride in layout.strides or packed_strides(shape)]
    return types.memref_of(element, tuple(shape), StridedLayoutAttr(strides, layout.offset))


def _operand_view(block: Block, problem: Problem, tensor: Tensor, value: SSAValue) -> SSAValue:
    """The tensor's buffer, under the views that broadcast it or cast it."""
    if repeated := _broadcast_dims(tensor):
        stored = View.of(**dict(zip(tensor.layout.order, types.shape_of(value))))
        size = dict(zip(tensor.dims, tensor.shape))
        value = add_view(block, value, stored.embed(**{dim: {dim: (size[dim], 0)} for dim in repeated}))
    if cast := getattr(problem, f"{tensor.name}_cast", None):
        block.add_op(op := CastOp(value, cast))
        return op.result
    return value


def _epilogue_op(
    block: Block, problem: Problem, result: Tensor, values: Mapping[str, SSAValue]
) -> ViewOp | None:
    """The view to write the result through: a `miopen.epilogue` if that suffices, and else a fused one."""
    epilogue, target = problem.epilogue, values[result.name]
    if not epilogue and result.dtype is not DType.I8:
        return None
    inputs = {name: values[name] for name in epilogue.scalars}
    vectors = {vector.name: values[vector.name] for vector in epilogue.tensors(result.dtype, channels=1)}
    # A convolution's channels are its group and its c or k, which follow the batch.
    channels = "n" if isinstance(problem, GemmProblem) else result.dims[1:3]
    if epilogue and epilogue.activation in (None, *ACTIVATIONS) and not epilogue.has_residual:
        channel_dims = [result.layout.order.index(dim) for dim in channels]
        return EpilogueOp(target, epilogue, inputs | vectors, channel_dims)

    size = dict(zip(result.dims, result.shape))
    in_result_order = {dim: [dim] for dim in result.layout.order}
    for name, vector in vectors.items():
        view = View.of(channel=types.shape_of(vector)[0]).unmerge(
            channel={dim: size[dim] for dim in channels}
        )
        view = view.add_dim(**{dim: size[dim] for dim in result.dims if dim not in channels})
        inputs[name] = add_view(block, vector, view.merge(**in_result_order))
    if epilogue.beta:
        inputs["old"] = target
    if epilogue.residual_in_place:
        inputs["residual"] = target
    elif epilogue.residual:
        order = problem.tensors["residual"].layout.order
        view = View.of(**{dim: size[dim] for dim in order})
        view = view if order == result.layout.order else view.merge(**in_result_order)
        inputs["residual"] = add_view(block, values["residual"], view)
    formula = _stored_formula(epilogue, result.dtype, {name: types.dtype_of(x) for name, x in inputs.items()})
    return FusedEpilogueOp(target, result.dtype.accumulator, list(inputs.values()), formula)


def _stored_formula(epilogue: Epilogue, result: DType, inputs: Mapping[str, DType]) -> Scalar:
    """The epilogue's formula, from inputs of the types that they are stored in to the result's type."""
    wide = result.accumulator
    total, *stored = scalar.arguments([wide, *inputs.values()])
    given = {name: scalar.convert(value, wide) for name, value in zip(inputs, stored)}
    if epilogue.beta:  # With a beta of zero, even a NaN in the old result must not count.
        given["old"] = scalar.select(scalar.compare("une", given["beta"], 0), given["old"], 0)
    formula = scalar.substitute(epilogue.formula(wide, list(given)), [total, *given.values()])
    return scalar.convert(formula, result)


def convolution_op(problem: ConvProblem, views: Mapping[str, SSAValue]) -> Operation:
    layouts = {tensor: problem.tensors[tensor].layout for tensor in TENSORS}
    operands, direction = [views[tensor] for tensor in TENSORS], problem.direction
    if problem.transposed:
        # A transposed convolution is the gradient of an ordinary one, with input and output exchanged.
        layouts |= {
            "input": layouts["output"].renamed("k", "c"),
            "output": layouts["input"].renamed("c", "k"),
        }
        operands, direction = [operands[0], operands[2], operands[1]], _OPPOSITE.get(direction, direction)
    attributes: dict[str, Attribute] = {
        f"{tensor}_layout": types.string_array(dim + SUFFIXES[tensor] for dim in layout.order)
        for tensor, layout in layouts.items()
    }
    attributes["strides"] = types.int_array(problem.stride)
    attributes["dilations"] = types.int_array(problem.dilation)
    attributes["padding"] = types.int_array(amount for pair in problem.padding for amount in pair)
    if any(problem.output_padding):
        attributes["output_padding"] = types.int_array(problem.output_padding)
    if problem.flip:
        attributes["flip"] = UnitAttr()
    if problem.gemm_id is not None or _is_one_gemm(direction, problem):
        attributes["gemm_id"] = types.i32(problem.gemm_id or 0)
    return CONV_OPS[problem.rank, direction].create(operands=operands, attributes=attributes)


def _is_one_gemm(direction: Direction, problem: ConvProblem) -> bool:
    return direction is not Direction.BACKWARD_DATA or max(problem.stride) == 1


def _matrix(block: Block, tensor: Tensor, value: SSAValue, **groups: str) -> SSAValue:
    view = View.of(**dict(zip(tensor.layout.order, tensor.memory_shape)))
    return add_view(block, value, view.merge(**{name: list(dims) for name, dims in groups.items()}))


def _gemm(block: Block, problem: GemmProblem, views: Mapping[str, SSAValue]) -> Operation:
    a, b, c = (
        _matrix(block, problem.tensors[name], views[name], **{f"gemm{dim.upper()}": dim for dim in dims})
        for name, dims in (("a", "gkm"), ("b", "gkn"), ("c", "gmn"))
    )
    return GemmOp(a, b, c, {})


def _bias_gradient(block: Block, problem: ConvProblem, views: Mapping[str, SSAValue]) -> Operation:
    """The bias gradient sums the output's gradient over all pixels. That is a GEMM with a row of ones."""
    output = problem.tensors["output"]
    pixels = "".join(dim for dim in output.layout.order if dim not in "gk")
    ones = SplatOp(1, (1, problem.batch * prod(problem.output_size), 1), problem.dtype)
    block.add_op(ones)
    b = _matrix(block, output, views["output"], gemmG="", gemmK=pixels, gemmN="gk")
    c = _matrix(block, problem.tensors["bias"], views["bias"], gemmG="", gemmM="", gemmN="k")
    return GemmOp(ones.result, b, c, {})


def recover_problem(function: FuncOp) -> tuple[ConvProblem, list[str]] | None:
    """The problem and the arguments' names, if the function is one convolution of its three arguments."""
    op, *others = function.body.blocks[0].ops
    arguments = function.body.blocks[0].args
    if (
        not isinstance(op, ConvOp)
        or len(others) != 1
        or len(arguments) != 3
        or set(op.operands) != set(arguments)
    ):
        return None
    problem = problem_of(op)
    if problem is None:
        return None
    by_position = sorted(
        (value.index, name) for name, value in op.tensors.items() if isinstance(value, BlockArgument)
    )
    return problem, [name for _, name in by_position]


def problem_of(op: ConvOp) -> ConvProblem | None:
    """The problem that `op` computes on its operands as they are, if a problem can state that."""
    if not all(map(types.has_sizes, op.tensors.values())):
        return None
    problem = op.geometry()
    if problem.output_size != tuple(op.sizes("output")[axis + "o"] for axis in "dhw"[-op.RANK :]):
        return None
    if any(tensor.dtype != types.dtype_of(op.tensors[name]) for name, tensor in problem.tensors.items()):
        return None
    layouts = {f"{name}_layout": _layout_of(op, name, problem) for name in TENSORS}
    phase = None if _is_one_gemm(problem.direction, problem) else plain(op.gemm_id)
    return replace(problem, gemm_id=phase, **layouts)  # type: ignore[arg-type]


def _layout_of(op: ConvOp, tensor: str, problem: ConvProblem) -> Layout:
    value, order = op.tensors[tensor], problem.tensors[tensor].layout.order
    strides, offset = types.strides_of(value)
    if strides == packed_strides(types.shape_of(value)):
        return (
            Layout(order, None, 0)
            if not offset
            else Layout(order, packed_strides(problem.tensors[tensor].memory_shape), offset)
        )
    stride = {name[0]: step for name, step in zip(op.dimension_names(tensor), strides)}
    return Layout(order, tuple(stride.get(dim, 1) for dim in order), offset)
