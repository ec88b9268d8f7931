"""The integer ops that C lacks, or leaves undefined for some operands, as formulas over i32.

A lane beyond the edge of a tensor computes too, on padding. So no operand may make an op trap.
"""

from __future__ import annotations

from collections.abc import Callable

from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar, apply, compare, constant, select
from miopen_ir.passes.builders.math_functions import SHIFT_LEFT, SHIFT_RIGHT, SIGN_BIT

# These ops occur only in the formulas that the lowering makes for itself. Their divisor is neither 0 nor -1.
QUOTIENT, REMAINDER = "quotient", "remainder"

_LARGEST_COUNT = 31


def _shifted(op: str, x: Scalar, count: Scalar) -> Scalar:
    return Scalar(op, DType.I32, (x, apply("arith.andi", count, _LARGEST_COUNT)))


def _shift_zeros_in(x: Scalar, count: Scalar) -> Scalar:
    """Shifts right, and clears the copies of the sign bit that came in."""
    below_the_sign = _shifted(SHIFT_RIGHT, constant(~SIGN_BIT, DType.I32), count)
    kept = apply("arith.ori", apply("arith.shli", below_the_sign, 1), 1)
    return apply("arith.andi", _shifted(SHIFT_RIGHT, x, count), kept)


def _divided(op: str, x: Scalar, divisor: Scalar) -> Scalar:
    """Divides by 1 in place of 0 and of -1, which traps for the lowest integer."""
    may_trap = apply("arith.ori", compare("eq", divisor, 0), compare("eq", divisor, -1))
    return Scalar(op, DType.I32, (x, select(may_trap, 1, divisor)))


def _quotient(x: Scalar, divisor: Scalar) -> Scalar:
    quotient = select(compare("eq", divisor, -1), -x, _divided(QUOTIENT, x, divisor))
    return select(compare("eq", divisor, 0), 0, quotient)


FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "arith.maxsi": lambda x, y: select(compare("slt", x, y), y, x),
    "arith.minsi": lambda x, y: select(compare("sgt", x, y), y, x),
    "arith.maxui": lambda x, y: select(compare("ult", x, y), y, x),
    "arith.minui": lambda x, y: select(compare("ugt", x, y), y, x),
    "arith.divsi": _quotient,
    "arith.remsi": lambda x, divisor: _divided(REMAINDER, x, divisor),
    "arith.shli": lambda x, count: _shifted(SHIFT_LEFT, x, count),
    "arith.shrsi": lambda x, count: _shifted(SHIFT_RIGHT, x, count),
    "arith.shrui": _shift_zeros_in,
    "math.absi": lambda x: select(compare("slt", x, 0), -x, x),
}
