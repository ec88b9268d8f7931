"""Gives a function on tensors the signature of one on buffers."""

from __future__ import annotations

from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, MemRefType, TensorType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import BUFFERS
from miopen_ir.dialect.function import CONSTANT, argument_names
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.errors import ArgumentError
from miopen_ir.passes.builders.tensor_edits import erase_unused_tensors


def pass_tensors_in_buffers(function: FuncOp) -> None:
    """Tensor arguments become memrefs that are loaded. Results, and then constants, become new arguments.

    No op computes with an empty tensor, but a function may take or return one. Nothing touches its buffer.
    """
    block, names = function.body.block, argument_names(function)
    given = len(names)
    attributes = list(function.arg_attrs or [DictionaryAttr({})] * given)

    def add_argument(name: str, like: SSAValue, known: dict[str, Attribute]) -> SSAValue:
        while name in names:
            name += "_"
        names.append(name)
        attributes.append(DictionaryAttr(known))
        return block.insert_arg(_buffer_type(like), len(block.args))

    first, end = block.first_op, block.last_op
    if first is None or not isinstance(end, ReturnOp):
        raise ArgumentError("a function on tensors must end with a return")
    for argument in tuple(block.args):
        if isinstance(argument.type, TensorType):
            uses = list(argument.uses)
            buffer = Rewriter.replace_value_with_new_type(argument, _buffer_type(argument))
            if not _is_empty(buffer):
                loaded = TensorBuilder(block, first).load(buffer)
                for use in uses:
                    use.operation.operands[use.index] = loaded
    for index, result in enumerate(end.operands):
        buffer = add_argument(f"result{index}", result, {})
        if not _is_empty(result):
            TensorBuilder.in_place_of(end).store(result, buffer)
    end.operands = []
    erase_unused_tensors(function)
    for index, op in enumerate([op for op in block.ops if _is_tensor_constant(op)]):
        buffer = add_argument(f"constant{index}", op.results[0], {CONSTANT: op.properties["value"]})
        op.results[0].replace_all_uses_with(TensorBuilder.in_place_of(op).load(buffer))
        block.erase_op(op)

    function.function_type = FunctionType.from_lists(block.arg_types, [])
    function.res_attrs = None
    function.arg_attrs = ArrayAttr(attributes) if any(found.data for found in attributes) else None
    if len(names) > given:
        BUFFERS.put(function, types.string_array(names))


def _is_tensor_constant(op: Operation) -> bool:
    return isinstance(op, ConstantOp) and isinstance(op.result.type, TensorType)


def _is_empty(value: SSAValue) -> bool:
    return 0 in types.shape_of(value)


def _buffer_type(tensor: SSAValue) -> MemRefType:
    if not isinstance(tensor.type, TensorType) or not types.has_sizes(tensor):
        raise ArgumentError(f"only tensors with static sizes get buffers, not {tensor.type}")
    return types.memref(types.shape_of(tensor), types.dtype_of(tensor))
