"""The pass that brings in programs of MLIR's own dialects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.levels import Level, is_foreign_computation, level_within
from miopen_ir.passes.base import PipelinePass

if TYPE_CHECKING:
    from miopen_ir.model.scalar_values import Array


@dataclass(frozen=True)
class Import(PipelinePass):
    """Replaces linalg and TOSA ops, and the `tensor`, `memref`, `arith` and `math` ops around them.

    They become ops of the tensor level. An op on memrefs becomes loads, tensor ops and a store, and so do
    the GEMMs and convolutions beside it, which lets them fuse. A filter's gradient and a single phase of
    backward data stay as they are, and so does a function with no foreign op. One error names all the ops of
    a function that cannot be compiled.
    [Front ends](front-ends.md) lists what is read.
    """

    name = "miopen-import"
    accepts = Level.FOREIGN

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if level_within(op) is not Level.FOREIGN:
            return
        # The front ends need NumPy, and the tools start without it.
        from miopen_ir.frontends.mlir.calls import inline_calls
        from miopen_ir.frontends.mlir.function import import_function

        if any(map(is_foreign_computation, op.walk())):
            inline_calls(op)
        for function in functions_of(op):
            if level_within(function) is Level.FOREIGN:
                import_function(function, _constant_value)
        if not any(inner.name == "memref.get_global" for inner in op.walk()):
            for unused in [inner for inner in op.walk() if inner.name == "memref.global"]:
                Rewriter.erase_op(unused)


def _constant_value(tensor: SSAValue) -> Array | None:
    """The tensor's elements, if views, maps and reductions of constants give them."""
    from miopen_ir.dialect.constants import constant_array
    from miopen_ir.dialect.tensor import TensorConcatOp, TensorElementwiseOp, TensorViewOp
    from miopen_ir.passes.analysis.tensor_values import needs_sizes, result_of

    arrays: dict[SSAValue, Array] = {}
    pending = [tensor]
    while pending:
        value = pending[-1]
        op = value.owner
        if (array := constant_array(value)) is not None:
            arrays[pending.pop()] = array
        elif not isinstance(op, TensorViewOp | TensorConcatOp | TensorElementwiseOp) or needs_sizes(op):
            return None
        elif missing := [operand for operand in op.operands if operand not in arrays]:
            pending += missing
        else:
            arrays[pending.pop()] = result_of(op, [arrays[operand] for operand in op.operands])
    return arrays[tensor]
