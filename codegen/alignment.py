"""What an offset is known to be a multiple of, read off the arithmetic that makes it."""

from __future__ import annotations

from math import gcd

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import BlockArgument, SSAValue

from miopen_ir.dialect.flat import SelectOp

_DEEPEST = 16


def known_factor(value: SSAValue, carried: frozenset[SSAValue] = frozenset(), depth: int = _DEEPEST) -> int:
    """A number that divides every value that `value` takes. Zero, which all numbers divide, gives 0."""
    owner = value.owner

    def of(operand: SSAValue) -> int:
        return known_factor(operand, carried, depth - 1)

    if value in carried:
        return 0  # by induction over the loop's trips
    if depth == 0:
        return 1
    if isinstance(value, BlockArgument):
        loop, end = value.block.parent_op(), value.block.last_op
        if not isinstance(loop, scf.ForOp) or end is None or value.index == 0:
            return 1
        following = known_factor(end.operands[value.index - 1], carried | {value}, depth - 1)
        return gcd(of(loop.iter_args[value.index - 1]), following)
    if isinstance(owner, arith.ConstantOp) and isinstance(owner.value, IntegerAttr):
        return abs(int(owner.value.value.data))
    if isinstance(owner, arith.AddiOp | arith.SubiOp | arith.RemSIOp):
        return gcd(of(owner.lhs), of(owner.rhs))
    if isinstance(owner, arith.MuliOp):
        return of(owner.lhs) * of(owner.rhs)
    if isinstance(owner, SelectOp):
        return gcd(of(owner.chosen), of(owner.other))
    return 1
