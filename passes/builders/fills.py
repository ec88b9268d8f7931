"""Keeps an operand's fill value out of the padding that a GEMM's tiles add."""

from __future__ import annotations

from miopen_ir.dialect.fused import FillValueOp
from miopen_ir.dialect.gemm import ProductOp
from miopen_ir.dialect.views import chain_of


def pad_with_zeros(op: ProductOp) -> None:
    """Makes reads beyond the edges of A and B give zero, so that rounding K up adds nothing to the sums."""
    assert op.parent is not None
    for position, operand in enumerate((op.a, op.b)):
        topmost = next((view for view in chain_of(operand) if isinstance(view, FillValueOp)), None)
        if topmost is not None and topmost.number != 0:
            zeros = FillValueOp(operand, 0)
            zeros.location = op.location
            op.parent.insert_op_before(zeros, op)
            op.operands[position] = zeros.result
