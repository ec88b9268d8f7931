"""The values of a graph while it is imported, and how ONNX's element types are stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.algebra.rearrange import broadcast_shape
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing.known import compact
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.quantization import dequantized
from miopen_ir.model.scalar import BOOL, Scalar
from miopen_ir.model.scalar_values import Array

FLOATS = frozenset({"float32", "float16", "bfloat16"})
NUMBERS = FLOATS | {"int32", "int8", "uint8", "bool"}
"""Kernels compute with these types."""
WIDE_INTEGERS = frozenset({"int16", "uint16", "uint32", "int64", "uint64"})
STORABLE = NUMBERS | WIDE_INTEGERS | {"float64"}
"""Kernels lack the others of these types. Such a tensor exists only while i32 or f32 holds it exactly, as i32
holds the result of ArgMax. It can be moved, compared and cast, but arithmetic could give another result."""
INPUT_TYPES = NUMBERS | WIDE_INTEGERS
"""A run checks that the values of a wide integer input fit into i32."""

_STAND_INS = {"bool": DType.I8, "float64": DType.F32}
_STAND_INS |= dict.fromkeys(WIDE_INTEGERS, DType.I32)


@dataclass(frozen=True)
class Tensor:
    """A value that is computed at run time. `dtype` is its type in ONNX, which the IR may only stand for."""

    value: SSAValue
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.value)


Value = Tensor | Array
"""An array is known while compiling. A tensor with no elements is always known."""


@dataclass(frozen=True)
class Quantized:
    """The values `(integers - zero_point) * scale` of the type `dtype`, which have not been worked out.

    An op that can work on the integers does so. For any other op, and for each anew, they are dequantized.
    `scale` is float32 and `zero_point` is int32. Each has no dimensions, or as many as `integers`.

    `dtype` may be an integer type, with a scale of 1. That is how int8 data is kept as uint8, with 128 added.
    """

    integers: Value
    scale: Value
    zero_point: Value
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.integers.shape

    @property
    def is_per_tensor(self) -> bool:
        return not self.scale.shape and not self.zero_point.shape


Held = Value | Quantized
"""What the importer holds under a name of the graph."""


def stored_type(dtype: np.dtype[Any]) -> DType:
    if dtype.name not in STORABLE:
        raise ArgumentError(f"it needs {dtype.name} at run time, and kernels have no such type")
    return _STAND_INS.get(dtype.name) or DType.parse(dtype.name)


@np.errstate(all="ignore")
def stored_array(array: Array) -> Array:
    """The array in the type that stands for its own."""
    stored = array.astype(numpy_type(stored_type(array.dtype)), copy=False)
    if array.dtype.name not in NUMBERS and not np.array_equal(stored, array, equal_nan=True):
        raise ArgumentError(f"it needs {array.dtype.name} at run time for values that {stored.dtype} lacks")
    return stored


def in_ir(builder: TensorBuilder, value: Value) -> SSAValue:
    """A known value becomes a constant, which stays small if it was only broadcast."""
    if isinstance(value, Tensor):
        return value.value
    if not value.size:
        raise ArgumentError(
            f"it cannot compute with a tensor of the shape {list(value.shape)}, which is empty"
        )
    return builder.broadcast(builder.constant(stored_array(compact(value))), value.shape)


def loaded(x: Scalar, dtype: np.dtype[Any]) -> Scalar:
    """A stored element of the ONNX type `dtype`, as the f32, i32 or i1 that formulas compute with."""
    if dtype == np.bool_:
        return scalar.convert(x, BOOL)
    return scalar.convert(x, DType.F32 if x.is_float else DType.I32)


def to_store(x: Scalar, dtype: np.dtype[Any]) -> Scalar:
    """Converts as ONNX's Cast does. The inverse of `loaded`."""
    if dtype == np.bool_:
        return scalar.convert(x, BOOL)
    if dtype == np.int64 and x.is_float:  # An i32 could overflow, but a whole float is exact.
        return scalar.apply("math.trunc", x)
    if dtype == np.float64 and x.type is DType.I32:
        return x
    stored = stored_type(dtype)
    return scalar.convert(scalar.convert(x, stored.accumulator), stored)


def mapped(
    builder: TensorBuilder, function: Callable[..., Scalar], values: Sequence[Value], dtype: np.dtype[Any]
) -> SSAValue:
    """Applies `function` to values that broadcast, and rounds once to `dtype`.

    The function gets floats as f32, integers as i32 and booleans as i1. A known number is no input of
    the map, but a part of its formula.
    """
    shape = broadcast_shape(*(value.shape for value in values))
    inputs: list[SSAValue] = []
    elements = []
    for value in values:
        if isinstance(value, Tensor) or compact(value).size != 1:
            inputs.append(builder.broadcast(in_ir(builder, value), shape))
            element = scalar.argument(len(inputs) - 1, dtype_of(inputs[-1]))
        else:
            element = scalar.constant(stored_array(compact(value)).item(), stored_type(value.dtype))
        elements.append(loaded(element, value.dtype))
    formula = to_store(function(*elements), dtype)
    return builder.apply(formula, inputs, shape)


@np.errstate(all="ignore")
def plain(builder: TensorBuilder, held: Held) -> Value:
    """The values themselves. A map that dequantizes has one reader, so it fuses into that."""
    if not isinstance(held, Quantized):
        return held
    integers, scale, zero_point = parts = held.integers, held.scale, held.zero_point
    if not isinstance(integers, Tensor) and not integers.size:
        return np.empty(held.shape, held.dtype)
    if not (isinstance(integers, Tensor) or isinstance(scale, Tensor) or isinstance(zero_point, Tensor)):
        return np.asarray((integers.astype(np.float32) - zero_point.astype(np.float32)) * scale, held.dtype)
    if held.dtype.name in FLOATS:
        return Tensor(mapped(builder, dequantized, parts, held.dtype), held.dtype)
    return Tensor(mapped(builder, Scalar.__sub__, [integers, zero_point], held.dtype), held.dtype)
