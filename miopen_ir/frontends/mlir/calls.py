"""Inlines calls, because a launch plan is one flat list of kernels."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import SymbolTable

from miopen_ir.dialect.function import functions_of
from miopen_ir.errors import IRError

MAX_INLINED_OPS = 100_000


def inline_calls(module: ModuleOp) -> None:
    """Inlines each call of a function with a body of one block. Private ones that were called are removed."""
    called: dict[FuncOp, None] = {}
    budget = MAX_INLINED_OPS
    for function in functions_of(module):
        # Each call comes with the functions that it has been inlined through.
        pending = [(op, [function]) for op in function.body.blocks[0].ops if isinstance(op, CallOp)]
        while pending:
            call, callers = pending.pop()
            callee = SymbolTable.lookup_symbol(call, call.callee)
            if not isinstance(callee, FuncOp) or len(callee.body.blocks) != 1:
                continue
            if callee in callers:
                raise IRError(call, f"cannot compile func.call: {call.callee} calls itself")
            budget -= sum(1 for _ in callee.walk())
            if budget < 0:
                raise IRError(call, f"inlining the calls gives more than the limit of {MAX_INLINED_OPS} ops")
            pending += [(inner, [*callers, callee]) for inner in _inline(call, callee)]
            called[callee] = None
    still_called = {op.callee.root_reference.data for op in module.walk() if isinstance(op, CallOp)}
    for callee in called:
        if callee.sym_visibility == StringAttr("private") and callee.sym_name.data not in still_called:
            Rewriter.erase_op(callee)


def _inline(call: CallOp, callee: FuncOp) -> list[CallOp]:
    """Replaces the call by a copy of the callee's body, and returns the calls in that copy."""
    values: dict[SSAValue, SSAValue] = dict(zip(callee.body.block.args, call.operands))
    *body, last = callee.body.block.ops
    assert isinstance(last, ReturnOp)
    copies = [op.clone(values) for op in body]
    Rewriter.replace_op(call, copies, [values[result] for result in last.operands])
    return [op for op in copies if isinstance(op, CallOp)]
