"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

DequantizeLinear computes nothing. It gives a `Quantized`, and leaves it to each reader whether to use the
integers. QuantizeLinear is a map, which fuses into the op before it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto

from miopen_ir.dialect.fused import Combiner
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing.known import single_value
from miopen_ir.frontends.layers import movement
from miopen_ir.frontends.onnx.call import Call, Lowering, f32
from miopen_ir.frontends.onnx.values import FLOATS, Held, Quantized, Tensor, Value, loaded, stored_type
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.quantization import known_number, quantized
from miopen_ir.model.scalar import Scalar
from miopen_ir.model.scalar_values import evaluate
from miopen_ir.support.integers import ceil_div

F32, I32, U8 = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.uint8)
ONE, ZERO = np.ones((), F32), np.zeros((), I32)
_BEYOND_ANY_RANGE = 2**17  # So many steps saturate every type, from every zero point.
_PRECISIONS = {
    TensorProto.UNDEFINED: DType.F32,
    TensorProto.FLOAT: DType.F32,
    TensorProto.FLOAT16: DType.F16,
    TensorProto.BFLOAT16: DType.BF16,
}


def is_integer(dtype: np.dtype[Any]) -> bool:
    """The types of 2 and 4 bits count too, which NumPy does not know as integers."""
    return "int" in dtype.name


def limits_of(dtype: np.dtype[Any]) -> tuple[int, int]:
    info = ml_dtypes.iinfo(dtype)
    return int(info.min), int(info.max)


def number_of(value: Value) -> float | None:
    """The value of a scale or a zero point, if it is known and the same for the whole tensor."""
    return None if isinstance(value, Tensor) or value.shape else value.item()


def computed(
    call: Call, function: Callable[..., Scalar], *values: Value, dtype: np.dtype[Any] = F32
) -> Value:
    """Arithmetic on scales and zero points. Its result is known if they are."""
    arrays = [value for value in values if not isinstance(value, Tensor)]
    if len(arrays) < len(values):
        return Tensor(call.map(function, *values, dtype=dtype), dtype)
    elements = [loaded(scalar.argument(at, stored_type(x.dtype)), x.dtype) for at, x in enumerate(arrays)]
    return evaluate(function(*elements), arrays).astype(dtype)


def parameter(call: Call, index: int, dtype: np.dtype[Any]) -> Value:
    """A scale or a zero point as `dtype`. One that is the same everywhere loses its dimensions."""
    if not call.has(index):
        return np.zeros((), dtype)
    value = call.value(index)
    if isinstance(value, Tensor):
        converted = value if value.dtype == dtype else computed(call, lambda x: x, value, dtype=dtype)
        return call.reshaped(converted, ()) if prod(value.shape) == 1 else converted
    if dtype == I32 and not is_integer(value.dtype) and value.astype(F32).any():
        raise ArgumentError(f"a zero point of {value.dtype} must be zero")
    single = single_value(value.astype(dtype))
    return value.astype(dtype) if single is None else single


def along(call: Call, index: int, dtype: np.dtype[Any], shape: tuple[int, ...], axis: int) -> Value:
    """A parameter that has one value, or one for each step along `axis` of a tensor of this shape."""
    given = call.shape(index) if call.has(index) else ()
    if prod(given) == 1:
        return parameter(call, index, dtype)
    axis = call.axis(axis, len(shape))
    if given != (shape[axis],):
        raise ArgumentError(
            f"its scales and zero points must have the shape [{shape[axis]}] or be single values, "
            f"but input {index} has {list(given)}"
        )
    value = parameter(call, index, dtype)
    return (
        call.reshaped(value, [size if dim == axis else 1 for dim, size in enumerate(shape)])
        if value.shape
        else value
    )


def _for_each_element(call: Call, index: int, dtype: np.dtype[Any]) -> Value:
    """The scale or the zero point of QuantizeLinear or DequantizeLinear, so that it broadcasts."""
    shape, block = call.shape(), call.attribute("block_size")
    if not block or not call.has(index):
        return along(call, index, dtype, shape, call.attribute("axis"))
    axis = call.axis()
    wanted = tuple(ceil_div(size, block) if dim == axis else size for dim, size in enumerate(shape))
    if block < 0 or call.shape(index) != wanted:
        raise ArgumentError(
            f"blocks of {block} do not fit the shape {list(call.shape(index))} of input {index}"
        )
    value = parameter(call, index, dtype)
    if not value.shape:
        return value
    if not isinstance(value, Tensor):
        return np.asarray(value.take(np.arange(shape[axis]) // block, axis))
    repeated = movement.repeat(call.builder, value.value, axis, block)
    return Tensor(movement.slice_along(call.builder, repeated, axis, range(shape[axis])), dtype)


def with_parameters(
    call: Call, index: int, scale: Value, zero_point: Value, dtype: np.dtype[Any]
) -> Quantized:
    """The integers of an input, as they are stored, with this scale and zero point."""
    held = call.held(index)
    if isinstance(held, Quantized):
        moved = computed(call, operator.add, zero_point, held.zero_point, dtype=I32)
        return Quantized(held.integers, scale, moved, dtype)
    if not isinstance(held, Tensor) and held.dtype.name not in ("int8", "uint8", "int32"):
        narrow = np.int8 if held.dtype.itemsize == 1 else np.int32
        held = held.astype(narrow if is_integer(held.dtype) else F32)
    return Quantized(held, scale, zero_point, dtype)


def _dequantize(call: Call) -> Held:
    scale, zero_point = _for_each_element(call, 1, F32), _for_each_element(call, 2, I32)
    result = with_parameters(call, 0, scale, zero_point, call.result_type)
    if is_integer(result.integers.dtype):
        return result
    # Weights may also be floats of 8 or 4 bits.
    return computed(call, operator.mul, result.integers, scale, dtype=call.result_type)


def _quantize(call: Call) -> Held:
    scale, zero_point = _for_each_element(call, 1, F32), _for_each_element(call, 2, I32)
    precision = _PRECISIONS.get(call.attribute("precision", 0))
    if precision is None:
        raise ArgumentError("its precision must be float32, float16 or bfloat16")
    if precision is DType.F32:
        return requantized(call, call.held(), scale, zero_point)

    def quotient(x: Scalar, scale: Scalar) -> Scalar:
        x, scale = (scalar.convert(scalar.convert(each, precision), DType.F32) for each in (x, scale))
        return scalar.convert(x / scale, precision)

    return requantized(call, computed(call, quotient, call.value(), scale), ONE, zero_point)


def requantized(call: Call, x: Held, scale: Value, zero_point: Value) -> Held:
    """`x` in the integer type of the call's result.

    Any type of up to 8 bits is kept as uint8, because that is what most dot-product instructions take.
    """
    dtype = call.result_type
    if not is_integer(dtype):
        raise ArgumentError(f"it can quantize to integers, but not to {dtype}")
    least, greatest = limits_of(dtype)
    if _are_known(x, scale, zero_point):
        return _known_integers(call, x, scale, zero_point)
    stored, shift = (U8, -least) if dtype.itemsize == 1 else (I32, 0)
    zero_point = computed(call, lambda zero: zero + shift, zero_point, dtype=I32) if shift else zero_point

    def rounded(steps: Scalar, zero: Scalar) -> Scalar:
        return _rounded(steps, zero, least + shift, greatest + shift)

    def divided(value: Scalar, step: Scalar, zero: Scalar) -> Scalar:
        return rounded(scalar.convert(value, DType.F32) / step, zero)

    integers: Value
    if isinstance(x, Quantized) and greatest - least == 255 and _is_stored_as(x, scale, zero_point):
        integers = x.integers
    elif isinstance(x, Quantized) and x.integers.dtype == I32 and x.dtype == F32:
        # The sums of a product take one multiplication, as in QLinearConv.
        sums = replace(x, scale=computed(call, operator.truediv, x.scale, scale))
        integers = Tensor(call.map(rounded, call.plain(sums), zero_point, dtype=stored), stored)
    else:
        integers = Tensor(call.map(divided, call.plain(x), scale, zero_point, dtype=stored), stored)
    return integers if dtype == U8 else Quantized(integers, ONE, np.asarray(shift, I32), dtype)


def _are_known(x: Held, *others: Value) -> bool:
    parts = (x.integers, x.scale, x.zero_point) if isinstance(x, Quantized) else (x,)
    return not any(isinstance(value, Tensor) for value in (*parts, *others))


@np.errstate(all="ignore")
def _known_integers(call: Call, x: Held, scale: Any, zero_point: Any) -> Value:
    least, greatest = limits_of(call.result_type)
    steps = np.rint(np.asarray(call.plain(x), F32) / scale) + zero_point.astype(F32)
    return np.asarray(np.fmin(np.fmax(steps, least), greatest)).astype(I32).astype(call.result_type)


def _is_stored_as(x: Quantized, scale: Value, zero_point: Value) -> bool:
    """Whether quantizing gives the bytes back. It does unless a float on the way is rounded too coarsely."""
    step, zero, info = number_of(scale), number_of(zero_point), np.finfo(F32)
    if step is None or zero is None or (x.integers.dtype, x.dtype) != (U8, F32):
        return False
    is_moderate = float(info.tiny) <= step < float(info.max) / 256
    return is_moderate and step == number_of(x.scale) and zero == number_of(x.zero_point)


def _rounded(steps: Scalar, zero_point: Scalar, least: int, greatest: int) -> Scalar:
    if (zero := known_number(zero_point)) is not None:
        return quantized(steps, int(zero), DType.I32, least, greatest)
    whole = quantized(steps, 0, DType.I32, -_BEYOND_ANY_RANGE, _BEYOND_ANY_RANGE)
    return scalar.minimum(scalar.maximum(whole + zero_point, least), greatest)


def _quantize_dynamically(call: Call) -> list[Held]:
    """The range of the data, widened to hold zero, is spread over the 256 values of a uint8."""
    x, axes = call.tensor(), range(call.rank)
    least, greatest = (f32(call.builder.reduce(each, x, axes)) for each in (Combiner.MIN, Combiner.MAX))

    def step(least: Scalar, greatest: Scalar) -> Scalar:
        span = scalar.maximum(greatest, 0) - scalar.minimum(least, 0)
        return scalar.select(scalar.compare("oeq", span, 0), 1, span / 255)

    scale = computed(call, step, least, greatest)
    zero_point = computed(
        call, lambda least, scale: quantized(-least / scale, 0, DType.U8), least, scale, dtype=U8
    )
    return [requantized(call, call.value(), scale, zero_point), scale, zero_point]


LOWERINGS = {
    "QuantizeLinear": Lowering(_quantize, FLOATS | {"int32"}, folds=False),
    "DequantizeLinear": Lowering(_dequantize, None, folds=False),
    "DynamicQuantizeLinear": Lowering(_quantize_dynamically),
}
