"""Convolutions and matrix products of bytes.

A product of two `Quantized` operands is a `Quantized` again: its integers are the exact i32 sums, and its
scale is the product of theirs. That holds if no scale varies along the axes that are summed.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.algebra.rearrange import broadcast_shape
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers.quantized import ZeroPoint, integer_conv, integer_matmul
from miopen_ir.frontends.onnx.call import Call, Lowering, Result
from miopen_ir.frontends.onnx.quantization import (
    F32,
    I32,
    ONE,
    ZERO,
    along,
    computed,
    number_of,
    parameter,
    requantized,
    with_parameters,
)
from miopen_ir.frontends.onnx.values import Held, Quantized, Tensor, Value, in_ir
from miopen_ir.frontends.onnx.windows import window_of
from miopen_ir.model.sizes import highest

_BYTES = ("int8", "uint8")
_LARGEST_TERM = 255 * 255
_LARGEST_SUM = 2**31 - 1


def _data_zero_point(call: Call, x: Quantized) -> ZeroPoint:
    number = number_of(x.zero_point)
    return in_ir(call.builder, x.zero_point) if number is None else int(number)


def _signed_weights(call: Call, w: Quantized) -> tuple[SSAValue, Value | None]:
    """Known weights become int8, and lose their zero points if they fit without, which saves a product."""
    integers, zero_point = w.integers, w.zero_point
    if not isinstance(integers, Tensor) and not isinstance(zero_point, Tensor):
        if integers.dtype != np.int8 or zero_point.any():
            centered = integers - zero_point.astype(np.int16)
            fits = centered.min() >= -128 and centered.max() < 128
            shift = zero_point if fits else np.asarray(0 if integers.dtype == np.int8 else 128, I32)
            integers, zero_point = (integers - shift.astype(np.int16)).astype(np.int8), zero_point - shift
        return in_ir(call.builder, integers), np.asarray(zero_point) if zero_point.any() else None
    return in_ir(call.builder, integers), None if number_of(zero_point) == 0 else zero_point


def _optional(call: Call, value: Value | None) -> SSAValue | None:
    return None if value is None else in_ir(call.builder, value)


def _convolved(call: Call, x: Quantized, w: Quantized, bias: Value | None) -> Quantized:
    if not x.is_per_tensor:
        raise ArgumentError("its data must have one scale and one zero point")
    window, (weights, zero_points) = window_of(call, w.shape[2:]), _signed_weights(call, w)
    if zero_points is not None:
        zero_points = call.reshaped(zero_points, [prod(zero_points.shape)])
    sums = integer_conv(
        call.builder,
        in_ir(call.builder, x.integers),
        weights,
        _data_zero_point(call, x),
        _optional(call, zero_points),
        _optional(call, bias),
        strides=window.strides,
        dilations=window.dilations,
        padding=window.padding,
        groups=call.attribute("group"),
    )
    return Quantized(Tensor(sums, I32), _by_channel(call, _scale_of(call, x, w)), ZERO, F32)


def _scale_of(call: Call, x: Quantized, w: Quantized) -> Value:
    return computed(call, operator.mul, x.scale, w.scale)


def _by_channel(call: Call, value: Value) -> Value:
    """Shows one value for each of a convolution's filters so that it broadcasts against the result."""
    return call.reshaped(value, (1, value.shape[0], *[1] * (call.rank - 2))) if value.shape else value


def _check_bias(call: Call, index: int, filters: int) -> None:
    if call.has(index) and call.shape(index) != (filters,):
        raise ArgumentError(f"its bias must have the shape [{filters}], but has {list(call.shape(index))}")


def _multiplied(call: Call, a: Quantized, b: Quantized, bias: Value | None = None) -> Quantized:
    """`numpy.matmul`: a vector is a row on the left and a column on the right, and that axis goes again."""
    builder, scale = call.builder, _scale_of(call, a, b)
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:])
    if a.shape[-1] == 0:
        return Quantized(np.zeros(shape, I32), ONE, ZERO, F32)
    left = in_ir(builder, a.integers)
    right, zero_points = _signed_weights(call, b)
    left = builder.reshape(left, (1, *a.shape)) if len(a.shape) == 1 else left
    right = builder.reshape(right, (*b.shape, 1)) if len(b.shape) == 1 else right
    sums = integer_matmul(
        builder, left, right, _data_zero_point(call, a), _optional(call, zero_points), _optional(call, bias)
    )
    if scale.shape:
        sizes = [1] * (max(len(a.shape), len(b.shape)) - len(scale.shape)) + list(scale.shape)
        rows, columns = sizes[-2:-1] if len(a.shape) > 1 else [], sizes[-1:] if len(b.shape) > 1 else []
        scale = call.reshaped(scale, [*sizes[:-2], *rows, *columns])
    return Quantized(Tensor(builder.reshape(sums, shape), I32), scale, ZERO, F32)


def transposed(call: Call, x: Quantized, order: Sequence[int]) -> Quantized:
    def turned(value: Value) -> Value:
        if not value.shape:
            return value
        if isinstance(value, Tensor):
            return Tensor(call.builder.transpose(value.value, order), value.dtype)
        return value.transpose(order)

    return Quantized(turned(x.integers), turned(x.scale), turned(x.zero_point), x.dtype)


# The float ops, where both of their operands come from DequantizeLinear. Each gives None if they do not suit.


def _bytes_of(call: Call, index: int) -> Quantized | None:
    held = call.held(index)
    if isinstance(held, Quantized) and held.dtype == F32 and held.integers.dtype.name in _BYTES:
        return held if prod(held.shape) != 0 else None
    return None


def _can_sum(x: Quantized, axes: Collection[int]) -> bool:
    """Whether one scale and one zero point hold along these axes, and no sum along them can overflow."""
    shapes = [value.shape for value in (x.scale, x.zero_point) if value.shape]
    is_even = all(shape[axis] == 1 for shape in shapes for axis in axes)
    return is_even and highest(prod(x.shape[axis] for axis in axes)) * _LARGEST_TERM <= _LARGEST_SUM


def _bias_in_steps(bias: Held | None, scale: Value, terms: int) -> Value | None:
    """The bias as integers that can be added to the sums. A model may well give it another scale."""
    if not isinstance(bias, Quantized) or number_of(bias.zero_point) != 0:
        return None
    if isinstance(bias.integers, Tensor) or isinstance(bias.scale, Tensor) or isinstance(scale, Tensor):
        return None
    largest = int(np.abs(bias.integers.astype(np.int64)).max())
    if largest + highest(terms) * _LARGEST_TERM > _LARGEST_SUM or not (bias.scale == scale).all():
        return None
    return bias.integers.astype(I32)


def _conv(call: Call) -> Result | None:
    x, w = _bytes_of(call, 0), _bytes_of(call, 1)
    if x is None or w is None or not x.is_per_tensor or not _can_sum(w, range(1, len(w.shape))):
        return None
    _check_bias(call, 2, w.shape[0])
    if not call.has(2):
        return _convolved(call, x, w, None)
    scale = _scale_of(call, x, w)
    steps = _bias_in_steps(call.held(2), call.reshaped(scale, scale.shape[:1]), prod(w.shape[1:]))
    sums = _convolved(call, x, w, steps)
    if steps is not None:
        return sums
    return call.map(operator.add, call.plain(sums), _by_channel(call, call.value(2)))


def _can_multiply(a: Quantized, b: Quantized) -> bool:
    return _can_sum(a, [len(a.shape) - 1]) and _can_sum(b, [max(len(b.shape) - 2, 0)])


def _matmul(call: Call) -> Result | None:
    a, b = _bytes_of(call, 0), _bytes_of(call, 1)
    return _multiplied(call, a, b) if a and b and _can_multiply(a, b) else None


def _gemm(call: Call) -> Result | None:
    a, b = _bytes_of(call, 0), _bytes_of(call, 1)
    if a is None or b is None:
        return None
    a = transposed(call, a, (1, 0)) if call.attribute("transA") else a
    b = transposed(call, b, (1, 0)) if call.attribute("transB") else b
    if not _can_multiply(a, b):
        return None
    alpha, beta, shape = call.attribute("alpha"), call.attribute("beta"), (a.shape[0], b.shape[1])
    bias = call.held(2) if call.has(2) and beta != 0 else None
    if bias is not None and broadcast_shape(shape, bias.shape) != shape:
        raise ArgumentError(f"cannot broadcast its C of {list(bias.shape)} to {list(shape)}")
    steps = _bias_in_steps(bias, _scale_of(call, a, b), b.shape[0]) if alpha == beta else None
    sums = _multiplied(call, a, b, steps)
    if alpha != 1:
        sums = replace(sums, scale=computed(call, lambda scale: scale * alpha, sums.scale))
    if bias is None or steps is not None:
        return sums
    return call.map(lambda total, c: total + c * beta, call.plain(sums), call.plain(bias))


ROUTES: dict[str, Callable[[Call], Result | None]] = {"Conv": _conv, "MatMul": _matmul, "Gemm": _gemm}


# The ops that take integers. They name the positions of each operand, its zero point and any scale.


def _operand(call: Call, axis: int, at: int, zero_point: int, scale: int | None = None) -> Quantized:
    """Its parameters may vary along `axis`. For a batch of matrices they may have all of its dimensions."""
    shape = call.shape(at)

    def read(index: int, dtype: np.dtype[np.generic]) -> Value:
        given = call.shape(index) if call.has(index) else ()
        if "MatMul" not in call.node.op or len(given) < 2:
            return along(call, index, dtype, shape, axis)
        summed = -1 if axis == -2 else -2
        if len(given) != len(shape) or given[summed] != 1 or broadcast_shape(given, shape) != shape:
            raise ArgumentError(
                f"its input {index} of {list(given)} does not fit an operand of {list(shape)}"
            )
        return parameter(call, index, dtype)

    if call.held(at).dtype.name not in _BYTES:
        raise ArgumentError(f"it can multiply int8 and uint8, but not {call.held(at).dtype}")
    return with_parameters(call, at, ONE if scale is None else read(scale, F32), read(zero_point, I32), F32)


def _output(call: Call, sums: Quantized) -> Held:
    scale, zero_point = (along(call, index, dtype, sums.shape, 1) for index, dtype in ((6, F32), (7, I32)))
    if scale.shape or zero_point.shape:
        raise ArgumentError("its result must have one scale and one zero point")
    return requantized(call, sums, scale, zero_point)


def _conv_integer(call: Call) -> Value:
    return _convolved(call, _operand(call, 1, 0, 2), _operand(call, 0, 1, 3), None).integers


def _matmul_integer(call: Call) -> Value:
    return _multiplied(call, _operand(call, -2, 0, 2), _operand(call, -1, 1, 3)).integers


def _qlinear_conv(call: Call) -> Held:
    x, w = _operand(call, 1, 0, 2, scale=1), _operand(call, 0, 3, 5, scale=4)
    _check_bias(call, 8, w.shape[0])
    return _output(call, _convolved(call, x, w, call.value(8) if call.has(8) else None))


def _qlinear_matmul(call: Call) -> Held:
    a, b = _operand(call, -2, 0, 2, scale=1), _operand(call, -1, 3, 5, scale=4)
    return _output(call, _multiplied(call, a, b))


LOWERINGS = {
    "ConvInteger": Lowering(_conv_integer, None, folds=False),
    "MatMulInteger": Lowering(_matmul_integer, None, folds=False),
    "QLinearConv": Lowering(_qlinear_conv, None, folds=False),
    "QLinearMatMul": Lowering(_qlinear_matmul, None, folds=False),
}
