"""The `math` functions that kernels compute from plain arithmetic, as formulas over f32.

A driver's own `exp` may be a call for each lane, and its error differs from one driver to the next. These
versions are vector code on every device. docs/fusion.md states their errors, which hold whether or not the
device fuses a multiplication with an addition. scripts/fit_math_functions.py fits the polynomials.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Operand, Scalar, apply, compare, constant, maximum, minimum, select

# These ops occur only in the formulas that the lowering makes for itself.
BITCAST = "arith.bitcast"
SHIFT_LEFT, SHIFT_RIGHT = "shift_left", "shift_right"  # Their count is known to be below 32.
MULTIPLY_ADD = "vector.fma"  # It is fused only where the device can do that, unlike math.fma.

SIGN_BIT = -(2**31)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_LEAST_NORMAL = 2.0**-126
_ALL_WHOLE = 2.0**_MANTISSA_BITS  # From here on, every f32 is a whole number.
_NEGLIGIBLE = 2.0**-25  # Below this, x * x is lost beside x.

# Adding this rounds a small float to a whole number, and leaves that number in the sum's lowest bits.
_ROUNDER = 1.5 * _ALL_WHOLE
_BITS_OF_ROUNDER = 0x4B400000
MAX_SMALL_INTEGER = 2**21

# The first part of ln 2 has so few bits that its product with any exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
_BITS_OF_SQRT_HALF = 0x3F3504F3

# Each function no longer changes in f32 beyond its limit.
_EXP_IS_ZERO, _EXP_IS_INFINITE = -104.0, 89.0
_EXP_IS_LOST_BESIDE_ONE = -18.0
_TANH_IS_ONE = 10.0
_ERF_IS_ONE = 4.0

_SILU_HALVINGS = 7  # SiLU has a normal result down to -92, and exp(92) is less than 2**7 times too large.

# Coefficients, lowest power first, of the polynomial P in:
# exp(r) = 1 + r + r * r * P(r), for |r| <= ln(2) / 2.
_EXP = (0.49999997, 0.16666542, 0.04166743, 0.0083668735, 0.0013871859)
# log(1 + f) = f + f * f * P(f), for sqrt(1/2) <= 1 + f <= sqrt(2).
_LOG = (
    *(-0.49999988, 0.33333325, -0.2500161, 0.20002013, -0.1660843),
    *(0.14180596, -0.132475, 0.12914729, -0.0762317),
)
# erf(x) = x + x * P(x * x), for |x| <= 1.
_ERF_NEAR_ZERO = (0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.005187162, -0.0007997853, 7.806903e-05)
# erf(x) = 1 - exp(P(x - 1)), for 1 <= x <= 4.
_LOG_ERFC = (-1.8496056, -2.6389627, -0.8431736, -0.04125197, 0.009426983, -0.0014565231, 8.235605e-05)


def multiply_add(left: Operand, right: Operand, addend: Operand) -> Scalar:
    operands = (x if isinstance(x, Scalar) else constant(x, DType.F32) for x in (left, right, addend))
    return Scalar(MULTIPLY_ADD, DType.F32, tuple(operands))


def shift_right(x: Scalar, bits: int) -> Scalar:
    """Shifts copies of the sign bit in."""
    return Scalar(SHIFT_RIGHT, DType.I32, (x, constant(bits, DType.I32)))


def _shift_left(x: Scalar, bits: int) -> Scalar:
    return Scalar(SHIFT_LEFT, DType.I32, (x, constant(bits, DType.I32)))


def _bits(x: Scalar) -> Scalar:
    return Scalar(BITCAST, DType.I32, (x,))


def _from_bits(bits: Scalar) -> Scalar:
    return Scalar(BITCAST, DType.F32, (bits,))


def _polynomial(coefficients: Sequence[float], x: Scalar) -> Scalar:
    total = constant(coefficients[-1], DType.F32)
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def magnitude(x: Scalar) -> Scalar:
    return _from_bits(apply("arith.andi", _bits(x), ~SIGN_BIT))


def _with_sign_of(source: Scalar, size: Scalar) -> Scalar:
    """`size` must not be negative."""
    sign = apply("arith.andi", _bits(source), SIGN_BIT)
    return _from_bits(apply("arith.ori", _bits(size), sign))


def copysign(x: Scalar, source: Scalar) -> Scalar:
    return _with_sign_of(source, magnitude(x))


# Rounding to whole numbers


def _nearest_whole(size: Scalar) -> Scalar:
    """Rounds a number that is not negative, with ties to even."""
    return select(compare("olt", size, _ALL_WHOLE), size + _ALL_WHOLE - _ALL_WHOLE, size)


def _whole_part(size: Scalar) -> Scalar:
    nearest = _nearest_whole(size)
    return select(compare("ogt", nearest, size), nearest - 1, nearest)


def roundeven(x: Scalar) -> Scalar:
    return _with_sign_of(x, _nearest_whole(magnitude(x)))


def nearest_small_integer(x: Scalar) -> Scalar:
    """`x`, which is at most `MAX_SMALL_INTEGER` in size, as an i32. Ties go to even."""
    return _bits(x + _ROUNDER) - _BITS_OF_ROUNDER


def nearest_small_whole(x: Scalar) -> Scalar:
    """The same number as an f32. A zero loses its sign, as it does in an integer."""
    return x + _ROUNDER - _ROUNDER


def trunc(x: Scalar) -> Scalar:
    return _with_sign_of(x, _whole_part(magnitude(x)))


def round_half_away(x: Scalar) -> Scalar:
    size = magnitude(x)
    whole = _whole_part(size)
    return _with_sign_of(x, select(compare("oge", size - whole, 0.5), whole + 1, whole))


def floor(x: Scalar) -> Scalar:
    nearest = roundeven(x)
    return select(compare("ogt", nearest, x), nearest - 1, nearest)


def ceil(x: Scalar) -> Scalar:
    return -floor(-x)


# Exponentials


def _reduced_argument(x: Scalar, bias: int) -> tuple[Scalar, Scalar]:
    """Finds a whole n and a small r with `exp(x) = 2**n * exp(r)`.

    Returns an integer whose lowest bits hold `n + bias`, and r.
    """
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDER + bias)
    n = rounded - (_ROUNDER + bias)
    return _bits(rounded), multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))


def _split_exponential(x: Scalar, bias: int) -> tuple[Scalar, Scalar]:
    """The same, but with `q = exp(r) - 1` in place of r."""
    exponent, rest = _reduced_argument(x, bias)
    return exponent, multiply_add(rest * rest, _polynomial(_EXP, rest), rest)


def _power_of_two(biased_exponent: Scalar) -> Scalar:
    """Only the lowest nine bits of the exponent count."""
    return _from_bits(_shift_left(biased_exponent, _MANTISSA_BITS))


def exp(x: Scalar) -> Scalar:
    x = minimum(maximum(x, _EXP_IS_ZERO), _EXP_IS_INFINITE)
    exponent, q = _split_exponential(x, 2 * _EXPONENT_BIAS)
    # The power of two comes as two factors, since near underflow and overflow no one f32 holds it.
    half = shift_right(exponent, 1)
    first, second = _power_of_two(half), _power_of_two(exponent - half)
    return multiply_add(q, first, first) * second


def one_plus_exp(x: Scalar, halvings: int = 0) -> Scalar:
    """A sigmoid's divisor, over `2**halvings`. The 1 hides any underflow, so one power of two is enough."""
    x = minimum(maximum(x, _EXP_IS_LOST_BESIDE_ONE), _EXP_IS_INFINITE + halvings * math.log(2))
    # The power is halved and the polynomial doubled, as the whole power may overflow before the result does.
    exponent, rest = _reduced_argument(x, _EXPONENT_BIAS - 1 - halvings)
    doubled = _polynomial([2 * coefficient for coefficient in (1, 1, *_EXP)], rest)
    return multiply_add(doubled, _power_of_two(exponent), 2.0**-halvings)


def silu(x: Scalar) -> Scalar:
    """Both sides of the fraction are scaled down, or the divisor would overflow before the result is 0."""
    return x * 2.0**-_SILU_HALVINGS / one_plus_exp(-x, _SILU_HALVINGS)


def _moderate_expm1(x: Scalar) -> Scalar:
    """`exp(x) - 1`, where `exp(x)` is far from both ends of the range of f32."""
    exponent, q = _split_exponential(x, _EXPONENT_BIAS)
    power = _power_of_two(exponent)
    return multiply_add(q, power, power - 1)


def expm1(x: Scalar) -> Scalar:
    limited = minimum(maximum(x, _EXP_IS_LOST_BESIDE_ONE), _EXP_IS_INFINITE)
    # This computes half of the result, because the whole power of two may overflow where the result does not.
    exponent, q = _split_exponential(limited, _EXPONENT_BIAS - 1)
    half_power = _power_of_two(exponent)
    half = multiply_add(q, half_power, half_power - 0.5)
    return select(compare("olt", magnitude(x), _NEGLIGIBLE), x, half + half)


def tanh(x: Scalar) -> Scalar:
    size = minimum(magnitude(x), _TANH_IS_ONE)
    grown = _moderate_expm1(size + size)
    return _with_sign_of(x, grown / (grown + 2))


def erf(x: Scalar) -> Scalar:
    size = minimum(magnitude(x), _ERF_IS_ONE)
    near = multiply_add(size, _polynomial(_ERF_NEAR_ZERO, size * size), size)
    exponent, q = _split_exponential(_polynomial(_LOG_ERFC, size - 1), _EXPONENT_BIAS)
    power = _power_of_two(exponent)
    far = 1 - multiply_add(q, power, power)
    return _with_sign_of(x, select(compare("oge", size, 1), far, near))


# Logarithms


def _log_plus(x: Scalar, correction: Operand) -> Scalar:
    """`log(x) + correction`, where the correction is no larger than a rounding error."""
    is_subnormal = compare("olt", x, _LEAST_NORMAL)
    bits = _bits(magnitude(select(is_subnormal, x * _ALL_WHOLE, x)))
    # Write x as 2**n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    exponent = shift_right(bits - _BITS_OF_SQRT_HALF, _MANTISSA_BITS)
    f = _from_bits(bits - _shift_left(exponent, _MANTISSA_BITS)) - 1
    n = Scalar("arith.sitofp", DType.F32, (select(is_subnormal, exponent - _MANTISSA_BITS, exponent),))
    small_terms = multiply_add(f * f, _polynomial(_LOG, f), multiply_add(n, _LN2_LOW, correction))
    result = multiply_add(n, _LN2_HIGH, f + small_terms)

    result = select(compare("olt", x, math.inf), result, x)  # Infinity and NaN give themselves.
    result = select(compare("olt", x, 0), math.nan, result)
    return select(compare("oeq", x, 0), -math.inf, result)


def log(x: Scalar) -> Scalar:
    return _log_plus(x, 0)


def log1p(x: Scalar) -> Scalar:
    total = x + 1
    lost = x - (total - 1)  # This is what rounding the sum took from x.
    return select(compare("olt", magnitude(x), _NEGLIGIBLE), x, _log_plus(total, lost / total))


FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "math.absf": magnitude,
    "math.copysign": copysign,
    "math.roundeven": roundeven,
    "math.round": round_half_away,
    "math.trunc": trunc,
    "math.floor": floor,
    "math.ceil": ceil,
    "math.rsqrt": lambda x: 1 / apply("math.sqrt", x),
    "math.exp": exp,
    "math.expm1": expm1,
    "math.tanh": tanh,
    "math.erf": erf,
    "math.log": log,
    "math.log1p": log1p,
}
