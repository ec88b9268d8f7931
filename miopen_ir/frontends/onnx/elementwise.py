"""Arithmetic, comparisons, activations and casts: the ops that are one formula."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from functools import partial, reduce
from itertools import accumulate
from math import inf

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.onnx.call import Call, Lowering, Result
from miopen_ir.frontends.onnx.values import FLOATS, NUMBERS, STORABLE, WIDE_INTEGERS, Tensor, Value
from miopen_ir.model import activations, scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Operand, Scalar, apply, compare, maximum, minimum, select

_POWERS_AS_PRODUCTS = (1, 2, 3, 4)
_DIGIT, _MOST_DIGITS = 2.0**23, 12  # With one more, so many digits span the quotient of any two f32 values.


def _operands(call: Call) -> list[Value]:
    """Before opset 7, the second operand lined up with the first from `axis` on, and not from the end."""
    values = [call.value(index) for index in range(len(call.inputs))]
    if call.opset < 7 and call.attribute("broadcast") and call.attribute("axis") is not None:
        trailing = call.rank - call.axis() - len(values[1].shape)
        values[1] = call.reshaped(values[1], (*values[1].shape, *[1] * trailing))
    return values


def _formula(function: Callable[..., Scalar], *attributes: str, types: Collection[str] = FLOATS) -> Lowering:
    """An op that applies `function` to its inputs, followed by the values of the named attributes."""

    def build(call: Call) -> SSAValue:
        numbers = [call.attribute(name) for name in attributes]
        return call.map(lambda *elements: function(*elements, *numbers), *_operands(call))

    return Lowering(build, types)


def _chain(function: Callable[[Scalar, Scalar], Scalar], types: Collection[str]) -> Lowering:
    """An op that takes any number of inputs."""
    return _formula(lambda *elements: reduce(function, elements), types=types)


def _holds(relation: str, left: Scalar, right: Operand) -> Scalar:
    """`relation` is "eq", "lt", "le", "gt" or "ge". None holds for a NaN."""
    if left.is_float:
        return compare("o" + relation, left, right)
    return compare(relation if relation == "eq" else "s" + relation, left, right)


def _absolute(x: Scalar) -> Scalar:
    return apply("math.absf" if x.is_float else "math.absi", x)


def _sign(x: Scalar) -> Scalar:
    return select(_holds("gt", x, 0), 1, select(_holds("lt", x, 0), -1, x))


def _is_infinite(x: Scalar, negative: int, positive: int) -> Scalar:
    found = scalar.constant(0, scalar.BOOL)
    for infinity, is_wanted in ((-inf, negative), (inf, positive)):
        if is_wanted:
            found = apply("arith.ori", found, compare("oeq", x, infinity))
    return found


def _shrink(x: Scalar, bias: float, threshold: float) -> Scalar:
    return select(compare("olt", x, -threshold), x + bias, select(compare("ogt", x, threshold), x - bias, 0))


def _celu(x: Scalar, alpha: float) -> Scalar:
    return maximum(x, 0) + minimum(apply("math.expm1", x / alpha) * alpha, 0)


def _gelu(call: Call) -> SSAValue:
    """GeGLU is Gelu times its second input."""
    functions = {"none": activations.gelu, "tanh": activations.gelu_tanh}
    gelu = functions[call.choice("approximate", functions)]
    return call.map(lambda x, *gated: reduce(operator.mul, gated, gelu(x)), *_operands(call))


def _clip(call: Call) -> SSAValue:
    """The bounds are inputs from opset 11 on, and each may be left out."""
    if call.opset < 11:
        low, high = call.attribute("min"), call.attribute("max")
        return call.map(lambda x: activations.clip(x, low, high), call.value())

    def formula(x: Scalar, *bounds: Scalar) -> Scalar:
        raised = maximum(x, bounds[0]) if call.has(1) else x
        return minimum(raised, bounds[-1]) if call.has(2) else raised

    return call.map(formula, *(call.value(index) for index in range(3) if call.has(index)))


def _prelu(call: Call) -> SSAValue:
    slope = call.value(1)
    if call.opset < 7 and len(slope.shape) == 1 and call.rank > 2:  # It had one slope for each channel.
        slope = call.reshaped(slope, (*slope.shape, *[1] * (call.rank - 2)))
    return call.map(lambda x, slope: select(_holds("lt", x, 0), x * slope, x), call.value(), slope)


def _power(call: Call) -> SSAValue:
    def formula(base: Scalar, exponent: Scalar) -> Scalar:
        if exponent.op == scalar.CONSTANT and exponent.detail in _POWERS_AS_PRODUCTS:
            return reduce(operator.mul, [base] * int(exponent.detail))
        return apply("math.powf", base, scalar.convert(exponent, DType.F32))

    base, exponent = _operands(call)
    return call.map(formula, base, exponent if isinstance(exponent, Tensor) else exponent.astype(np.float32))


def _remainder_of_magnitudes(dividend: Scalar, divisor: Scalar) -> Scalar:
    """Long division, with digits so small that each step is exact in f32."""
    multiples = accumulate([_DIGIT] * _MOST_DIGITS, operator.mul, initial=divisor)
    for multiple in reversed(list(multiples)):
        rest = apply("math.fma", -apply("math.floor", dividend / multiple), multiple, dividend)
        rest = select(compare("olt", rest, 0), rest + multiple, rest)  # The quotient was rounded up.
        dividend = select(compare("olt", dividend, multiple), dividend, rest)
    return dividend


def _modulo(x: Scalar, divisor: Scalar, truncates: int) -> Scalar:
    """The result has the sign of `x` if the quotient is truncated, and else that of the divisor."""
    rest = apply("math.copysign", _remainder_of_magnitudes(_absolute(x), _absolute(divisor)), x)
    if truncates:
        return rest
    has_other_sign = compare("olt", rest * apply("math.copysign", 1, divisor), 0)
    return apply("math.copysign", select(has_other_sign, rest + divisor, rest), divisor)


def _cast(call: Call) -> Result:
    value = call.value()
    if not isinstance(value, Tensor) and call.result_type.name in STORABLE:
        return value.astype(call.result_type, copy=False)
    if value.dtype == call.result_type:
        return value
    if call.result_type.name in WIDE_INTEGERS - {"int64"} and not np.can_cast(value.dtype, call.result_type):
        raise ArgumentError(f"kernels cannot wrap {value.dtype} around as {call.result_type} does")
    return call.map(lambda x: x, value)


_MATH = {"Exp", "Expm1", "Log", "Log1p", "Sqrt", "Erf", "Floor", "Ceil", "Sin", "Cos", "Tan", "Tanh"}
_MATH |= {"Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"}
_RELATIONS = {"Equal": "eq", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge"}
_BITWISE = {name: partial(apply, f"arith.{name.lower()}i") for name in ("And", "Or", "Xor")}

LOWERINGS = {
    **{name: _formula(partial(apply, f"math.{name.lower()}")) for name in _MATH},
    **{name: _formula(partial(_holds, relation), types=STORABLE) for name, relation in _RELATIONS.items()},
    **{name: _formula(function, types=NUMBERS) for name, function in _BITWISE.items()},
    **{f"Bitwise{name}": _formula(function, types=NUMBERS) for name, function in _BITWISE.items()},
    "Not": _formula(lambda x: apply("arith.xori", x, 1), types=NUMBERS),
    "BitwiseNot": _formula(lambda x: apply("arith.xori", x, -1), types=NUMBERS),
    "Add": _formula(operator.add, types=NUMBERS),
    "Sub": _formula(operator.sub, types=NUMBERS),
    "Mul": _formula(operator.mul, types=NUMBERS),
    "Div": _formula(operator.truediv),
    "Mod": _formula(_modulo, "fmod"),
    "Pow": Lowering(_power),
    "Neg": _formula(operator.neg, types=NUMBERS),
    "Abs": _formula(_absolute, types=NUMBERS),
    "Sign": _formula(_sign, types=NUMBERS),
    "Reciprocal": _formula(lambda x: 1 / x),
    "Round": _formula(partial(apply, "math.roundeven")),
    "Sum": _chain(operator.add, NUMBERS),
    "Mean": _formula(lambda *elements: reduce(operator.add, elements) / len(elements)),
    "Max": _chain(maximum, STORABLE),
    "Min": _chain(minimum, STORABLE),
    "Where": _formula(select, types=STORABLE),
    "IsNaN": _formula(lambda x: compare("uno", x, x)),
    "IsInf": _formula(_is_infinite, "detect_negative", "detect_positive"),
    "Cast": Lowering(_cast, STORABLE),
    "CastLike": Lowering(_cast, None, folds=False),
    "Clip": Lowering(_clip, STORABLE),
    "Relu": _formula(activations.relu, types=NUMBERS),
    "LeakyRelu": _formula(activations.leaky_relu, "alpha"),
    "PRelu": Lowering(_prelu, NUMBERS, folds=False),
    "ThresholdedRelu": _formula(lambda x, alpha: select(compare("ogt", x, alpha), x, 0), "alpha"),
    "Elu": _formula(activations.elu, "alpha"),
    "Selu": _formula(lambda x, alpha, gamma: activations.elu(x, alpha) * gamma, "alpha", "gamma"),
    "Celu": _formula(_celu, "alpha"),
    "Gelu": Lowering(_gelu),
    "GeGLU": Lowering(_gelu),
    "SwiGLU": _formula(lambda x, gated, alpha: x * activations.sigmoid(x * alpha) * gated, "alpha"),
    "Sigmoid": _formula(activations.sigmoid),
    "HardSigmoid": _formula(lambda x, alpha, beta: activations.clip(x * alpha + beta, 0, 1), "alpha", "beta"),
    "HardSwish": _formula(activations.hardswish),
    "Swish": _formula(lambda x, alpha: x * activations.sigmoid(x * alpha), "alpha"),
    "Mish": _formula(activations.mish),
    "Softplus": _formula(activations.softplus),
    "Softsign": _formula(lambda x: x / (_absolute(x) + 1)),
    "Shrink": _formula(_shrink, "bias", "lambd"),
}
