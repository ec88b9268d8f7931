"""Gives the `?` in a function's arguments their sizes."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter

from miopen_ir.dialect.function import update_signature
from miopen_ir.dialect.naming_sizes import with_shape
from miopen_ir.errors import ArgumentError


def fix_sizes(function: FuncOp, argument_shapes: Sequence[Sequence[int]]) -> None:
    """Gives each argument its shape, in place. `-miopen-import` then works out every other size.

    A cast leads from each new type to the old one, so the function stays valid. A scalar's shape is `()`.
    """
    from xdsl.dialects import memref, tensor

    block = function.body.blocks[0]
    if len(argument_shapes) != len(block.args):
        raise ArgumentError(
            f"@{function.sym_name.data} takes {len(block.args)} arguments, not {len(argument_shapes)}"
        )
    for argument, shape in zip(block.args, argument_shapes):
        if not fits(shape, argument.type) or any(size < 1 for size in shape):
            raise ArgumentError(
                f"argument {argument.index} is {argument.type}, so it cannot have the shape {list(shape)}"
            )
    for argument, shape in zip(block.args, argument_shapes):
        old = argument.type
        if not isinstance(old, TensorType | MemRefType) or DYNAMIC_INDEX not in old.get_shape():
            continue
        fixed = Rewriter.replace_value_with_new_type(argument, with_shape(old, shape))
        kind = tensor.CastOp if isinstance(old, TensorType) else memref.CastOp
        cast = kind.create(result_types=[old], location=function.location)
        fixed.replace_all_uses_with(cast.results[0])
        cast.operands = [fixed]
        assert block.first_op is not None
        block.insert_op_before(cast, block.first_op)
    update_signature(function)


def fits(shape: Sequence[int], type: Attribute) -> bool:
    """Whether a value of this type can have this shape."""
    declared = type.get_shape() if isinstance(type, TensorType | MemRefType) else ()
    return len(shape) == len(declared) and all(
        wanted in (size, DYNAMIC_INDEX) for size, wanted in zip(shape, declared)
    )
