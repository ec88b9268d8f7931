"""The edits that the graph passes share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from miopen_ir.dialect.levels import Level, level_of
from miopen_ir.dialect.scalar import region_of
from miopen_ir.dialect.tensor import TensorElementwiseOp, TensorMapOp, TensorReduceOp
from miopen_ir.dialect.types import dtype_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model import scalar
from miopen_ir.model.scalar import Scalar
from miopen_ir.passes.base import FunctionPass


@dataclass(frozen=True)
class GraphPass(FunctionPass):
    """A pass of the tensor level. A subclass defines `rewrite`; ops that it leaves unused are then erased."""

    accepts = Level.TENSOR

    def run(self, function: FuncOp) -> None:
        if all(level_of(op) > Level.TENSOR for op in function.walk()):
            return
        if len(function.body.blocks) > 1:
            raise ArgumentError("a function on tensors must be one block")
        erase_unused_tensors(function)
        self.rewrite(function)
        erase_unused_tensors(function)

    def rewrite(self, function: FuncOp) -> None:
        raise NotImplementedError


def erase_if_unused(value: SSAValue) -> None:
    """Erases the op that makes a tensor if nothing uses it, and then those that only it used."""
    pending = [value]
    while pending:
        tensor = pending.pop()
        op = tensor.owner
        if not isinstance(op, Operation) or op.parent is None or tensor.first_use is not None:
            continue
        if isinstance(tensor.type, TensorType) and (
            isinstance(op, ConstantOp) or level_of(op) is Level.TENSOR
        ):
            pending += op.operands
            op.parent.erase_op(op)


def erase_unused_tensors(function: FuncOp) -> None:
    for op in list(function.body.block.ops):
        for result in op.results:
            erase_if_unused(result)


def replace_tensor(old: SSAValue, new: SSAValue) -> None:
    old.replace_all_uses_with(new)
    erase_if_unused(old)


def set_formula(op: TensorElementwiseOp, formula: Scalar, inputs: Sequence[SSAValue]) -> None:
    """Gives a map or a reduction a new formula over `inputs`. Repeated and unused inputs are dropped."""
    used = sorted(scalar.used_arguments(formula))
    if isinstance(op, TensorReduceOp) and not used:  # Only its input says how many terms a reduction has.
        used = [0]
    kept = list(dict.fromkeys(inputs[position] for position in used))
    renumbered = [scalar.argument(kept.index(x) if x in kept else -1, dtype_of(x)) for x in inputs]
    body = region_of(scalar.substitute(formula, renumbered), [dtype_of(x) for x in kept])
    before = list(op.operands)
    if isinstance(op, TensorMapOp) and kept[:1] != before[:1]:
        op.epilogue = None
    op.operands = kept
    op.detach_region(op.body)
    op.add_region(body)
    for value in [*before, *inputs]:
        erase_if_unused(value)
