"""A choice between two numbers by their own order is a maximum or a minimum.

That is one instruction, which Clang finds and GCC does not. Most activations end with one or two of them.
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from miopen_ir.codegen.c import x86
from miopen_ir.codegen.common_ops import COMMON_OPS
from miopen_ir.codegen.writer import KernelWriter
from miopen_ir.dialect.flat import SelectOp
from miopen_ir.dialect.flat_math import CompareOp, Relation
from miopen_ir.dialect.types import dtype_of, lanes_of
from miopen_ir.model.dtypes import DType


def _extreme_of(op: Operation | None) -> str | None:
    """Gives "max" for `a > b ? a : b` and "min" for `a < b ? a : b`, on vectors of f32.

    With a NaN both choose b, as the instructions do.
    """
    if not isinstance(op, SelectOp) or not isinstance(test := op.condition.owner, CompareOp):
        return None
    if lanes_of(op.condition) == 1 or dtype_of(op.result) is not DType.F32:
        return None
    left, right = test.operands
    ordered = {Relation.GT.value: (left, right), Relation.LT.value: (right, left)}.get(test.relation.data)
    if ordered == (op.chosen, op.other):
        return "max"
    return "min" if ordered == (op.other, op.chosen) else None


def extreme(writer: KernelWriter, like: SSAValue, which: str, first: str, second: str) -> str:
    lanewise, vector = writer.lanewise(like), writer.type(like)
    portable = [f"return {lanewise.choose('float', 'a > b' if which == 'max' else 'a < b', 'a', 'b')};"]
    body = x86.or_else(x86.extreme(which, lanewise.lanes), portable)
    function = writer.helpers.function(vector, f"each_{which}_{vector}", [f"{vector} a", f"{vector} b"], body)
    return f"{function}({first}, {second})"


def compare(writer: KernelWriter, op: CompareOp) -> None:
    """A comparison that only an extreme uses is not written."""
    if not all(_extreme_of(use.operation) for use in op.result.uses):
        COMMON_OPS[CompareOp](writer, op)


def select(writer: KernelWriter, op: SelectOp) -> None:
    if which := _extreme_of(op):
        writer.define(
            op.result, extreme(writer, op.result, which, writer.use(op.chosen), writer.use(op.other))
        )
    else:
        COMMON_OPS[SelectOp](writer, op)
