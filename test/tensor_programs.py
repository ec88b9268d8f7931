"""Builds functions on tensors, and evaluates them with NumPy."""

import numpy as np
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from miopen_ir.dialect.constants import constant_array
from miopen_ir.dialect.function import argument_names, functions_of
from miopen_ir.dialect.tensor import TensorConvOp, TensorMatmulOp, tensor_type
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar_values import rounded
from miopen_ir.passes.analysis.tensor_values import result_of
from miopen_ir.verification import reference
from miopen_ir.verification.signature import constant_buffers


def module_of(build, *arrays):
    """A module whose function takes tensors like `arrays`, and returns `build(builder, *tensors)`."""
    block = Block(arg_types=[tensor_type(array.shape, DType.parse(array.dtype.name)) for array in arrays])
    results = build(TensorBuilder(block), *block.args)
    results = results if isinstance(results, list | tuple) else [results]
    block.add_op(ReturnOp(*results))
    return ModuleOp([FuncOp("main", (block.arg_types, [value.type for value in results]), Region(block))])


def buffers_for(lowered, arguments):
    """The buffers that a fully lowered module reads, by name, and the names of its results."""
    (function,) = functions_of(lowered)
    names = argument_names(function)
    constants = {names[position]: buffer for position, buffer in constant_buffers(function).items()}
    others = [name for name in names if name not in constants]
    return constants | dict(zip(others, map(np.ascontiguousarray, arguments))), others[len(arguments) :]


def evaluate(function, arrays):
    """The results of a function that takes and returns tensors."""
    known = dict(zip(function.body.block.args, arrays, strict=True))
    for op in function.body.block.ops:
        operands = [known[value] for value in op.operands]
        if isinstance(op, ReturnOp):
            return operands
        known[op.results[0]] = np.broadcast_to(_result(op, operands), shape_of(op.results[0]))


def _result(op, operands):
    if isinstance(op, ConstantOp):
        return constant_array(op.result)
    if isinstance(op, TensorMatmulOp):
        return rounded(operands[0].astype(np.float64) @ operands[1].astype(np.float64), dtype_of(op.result))
    if not isinstance(op, TensorConvOp):
        return result_of(op, operands)
    problem = op.problem()
    grouped = {name: x.reshape(problem.grouped_shape(name)) for name, x in zip(("input", "filter"), operands)}
    sums = np.concatenate([block for _, block in reference.sum_blocks(problem, grouped)])
    return rounded(sums.reshape(problem.output_shape), dtype_of(op.result))
