"""The activation functions, as scalar formulas. Each has PyTorch's meaning, and keeps a NaN."""

from __future__ import annotations

from math import pi, sqrt

from miopen_ir.model.scalar import Scalar, apply, compare, maximum, minimum, select


def relu(x: Scalar) -> Scalar:
    return maximum(x, 0)


def clip(x: Scalar, low: float, high: float) -> Scalar:
    return minimum(maximum(x, low), high)


def relu6(x: Scalar) -> Scalar:
    return clip(x, 0, 6)


def leaky_relu(x: Scalar, slope: float = 0.01) -> Scalar:
    return select(compare("olt", x, 0), x * slope, x)


def elu(x: Scalar, alpha: float = 1.0) -> Scalar:
    return select(compare("olt", x, 0), apply("math.expm1", x) * alpha, x)


def tanh(x: Scalar) -> Scalar:
    return apply("math.tanh", x)


def sigmoid(x: Scalar) -> Scalar:
    return 1 / (apply("math.exp", -x) + 1)


def silu(x: Scalar) -> Scalar:
    return x / (apply("math.exp", -x) + 1)


def hardsigmoid(x: Scalar) -> Scalar:
    return clip(x * (1 / 6) + 0.5, 0, 1)


def hardswish(x: Scalar) -> Scalar:
    return x * hardsigmoid(x)


def gelu(x: Scalar) -> Scalar:
    return x * 0.5 * (apply("math.erf", x * sqrt(0.5)) + 1)


def gelu_tanh(x: Scalar) -> Scalar:
    return x * 0.5 * (tanh((x + x * x * x * 0.044715) * sqrt(2 / pi)) + 1)


def softplus(x: Scalar) -> Scalar:
    """`log(1 + exp(x))`, in a form whose exponential cannot overflow."""
    return relu(x) + apply("math.log1p", apply("math.exp", -apply("math.absf", x)))


def mish(x: Scalar) -> Scalar:
    """`x * tanh(softplus(x))`, which simplifies to a fraction in one exponential."""
    # From 20 on the fraction is 1 in f32, and soon after the exponential's square would overflow.
    grown = apply("math.exp", minimum(x, 20))
    numerator = grown * (grown + 2)
    return x * (numerator / (numerator + 2))
