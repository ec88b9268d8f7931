"""Values that are known while compiling, as NumPy arrays: constants, sizes and the indices of loops.

They may have types that no kernel has, such as `index`, `i64` and `f64`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    f64,
    i1,
    i16,
    i64,
)
from xdsl.ir import Attribute, Operation

from miopen_ir.dialect import types
from miopen_ir.errors import ArgumentError
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.scalar import BOOL, Scalar, ScalarType
from miopen_ir.model.scalar_values import Array, exact_value
from miopen_ir.model.sizes import UndecidedSize, are_equal, is_dynamic, positive_part

MAX_COMPUTED_ELEMENTS = 2**26
"""The largest array that is worked out from the indices of loops."""

_OTHER_TYPES: dict[Attribute, np.dtype[Any]] = {
    i1: np.dtype(np.bool_),
    i16: np.dtype(np.int16),
    i64: np.dtype(np.int64),
    IndexType(): np.dtype(np.int64),
    f64: np.dtype(np.float64),
}


def _unsigned(x: Array) -> Array:
    return x if x.dtype == np.bool_ else x.view(f"u{x.itemsize}")


def _signed(x: Array) -> Array:
    """As a signed number, an i1 that is true is -1."""
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


# What `model/scalar_values.py` lacks, or computes only for the types that kernels have.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.trunci", "arith.index_cast"), lambda x: x),
    **dict.fromkeys(("arith.extui", "arith.uitofp", "arith.index_castui"), _unsigned),
    **dict.fromkeys(("arith.extsi", "arith.sitofp"), _signed),
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), np.trunc),
    "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": lambda a, b: -(-a // b),
    "arith.divui": lambda a, b: _unsigned(a) // _unsigned(b),
    "arith.remui": lambda a, b: _unsigned(a) % _unsigned(b),
    "arith.select": np.where,
    "math.fpowi": np.float_power,
}
_ON_SIZES: dict[str, Callable[..., int]] = {
    "arith.index_cast": lambda size: size,
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    **dict.fromkeys(("arith.divsi", "arith.divui", "arith.floordivsi"), operator.floordiv),
    **dict.fromkeys(("arith.remsi", "arith.remui"), operator.mod),
    "arith.maxsi": lambda a, b: b + positive_part(a - b),
    "arith.minsi": lambda a, b: a - positive_part(a - b),
    "arith.select": lambda condition, chosen, other: chosen if condition else other,
    "eq": are_equal,
    "ne": lambda a, b: not are_equal(a, b),
    **{"slt": operator.lt, "sle": operator.le, "sgt": operator.gt, "sge": operator.ge},
}
_UNSIGNED_RELATIONS = {"ult": np.less, "ule": np.less_equal, "ugt": np.greater, "uge": np.greater_equal}
OPS = frozenset({*_FUNCTIONS, *scalar.OPS})
"""The `arith` and `math` ops that can be computed for known operands."""


def array_type(element: Attribute) -> np.dtype[Any]:
    if element in _OTHER_TYPES:
        return _OTHER_TYPES[element]
    return numpy_type(types.dtype_named_by(element))


def is_storable(element: Attribute) -> bool:
    """Whether a tensor of this element type can exist at run time. An i1 is stored as an i8 of 0 or 1."""
    return element == i1 or element in types.ELEMENT_TYPES.values()


def type_in_formulas(array: Array) -> ScalarType:
    if array.dtype == np.bool_:
        return BOOL
    if array.dtype == object:
        raise UndecidedSize("it computes with a run-time size in a way that kernels cannot")
    if array.dtype.name not in [dtype.numpy_name for dtype in DType]:
        raise ArgumentError(f"it needs {array.dtype.name} at run time, and kernels have no such type")
    return DType.parse(array.dtype.name)


def compact(array: Array) -> Array:
    """The array with size 1 along each dimension in which it was only broadcast."""
    return np.asarray(array[tuple(slice(None) if stride else slice(1) for stride in array.strides)])


def single_value(array: Array) -> Array | None:
    """The array's one value, with rank 0, or None if its elements differ in any bit."""
    if array.dtype == object:
        return array.reshape(()) if array.size == 1 else None
    flat = np.ascontiguousarray(compact(array)).reshape(-1)
    bits = flat.view(f"u{flat.itemsize}")
    return flat[:1].reshape(()) if bits.size and (bits == bits[0]).all() else None


def array_of(attribute: Attribute | None) -> Array:
    """The value of a constant."""
    if isinstance(attribute, IntegerAttr | FloatAttr):
        return np.asarray(attribute.value.data).astype(array_type(attribute.type))
    if not isinstance(attribute, DenseIntOrFPElementsAttr):
        raise ArgumentError(f"expected a number or a dense constant, but found {attribute}")
    dtype = array_type(attribute.get_element_type())
    if dtype == np.bool_:
        return np.asarray(np.frombuffer(attribute.data.data, np.int8).reshape(attribute.get_shape()) != 0)
    return np.frombuffer(attribute.data.data, dtype).reshape(attribute.get_shape())


def predicate_of(op: Operation) -> str | None:
    """The predicate of a comparison, such as "ogt". Other ops have none."""
    number = op.get_attr_or_prop("predicate")
    if op.name not in scalar.COMPARISONS or not isinstance(number, IntegerAttr):
        return None
    names = arith.CMPF_COMPARISON_OPERATIONS if op.name == "arith.cmpf" else arith.CMPI_COMPARISON_OPERATIONS
    return names[number.value.data]


def check_size(arrays: Sequence[Array]) -> None:
    if (size := np.broadcast(0, *arrays).size) > MAX_COMPUTED_ELEMENTS:
        raise ArgumentError(
            f"it computes {size} values from indices, and the limit is {MAX_COMPUTED_ELEMENTS}"
        )


@np.errstate(all="ignore")
def result_of(op: Operation, operands: Sequence[Array]) -> Array:
    """The result of an `arith` or `math` op."""
    check_size(operands)
    predicate = predicate_of(op)
    if any(operand.dtype == object for operand in operands):
        return _size_arithmetic(predicate or op.name, operands)
    if op.name in _FUNCTIONS:
        exact = _FUNCTIONS[op.name](*operands)
    elif op.name == "arith.cmpi" and predicate in _UNSIGNED_RELATIONS:
        exact = _UNSIGNED_RELATIONS[predicate](*map(_unsigned, operands))
    else:
        # `exact_value` computes in 64 bits, and asks of an operand's type only whether it is a float.
        kinds = [DType.I32 if array.dtype.kind in "bi" else DType.F32 for array in operands]
        exact = exact_value(Scalar(op.name, kinds[0], tuple(scalar.arguments(kinds)), predicate), operands)
    return converted(np.asarray(exact), types.element_type(op.results[0].type))


def size_array(size: int) -> Array:
    """A run-time size is known too, as a formula. Its array holds a Python object."""
    return np.asarray(size, object if is_dynamic(size) else np.int64)


def _size_arithmetic(name: str, operands: Sequence[Array]) -> Array:
    if name not in _ON_SIZES or any(operand.ndim for operand in operands):
        raise UndecidedSize("it computes with a run-time size in a way that kernels cannot")
    numbers = [operand.item() for operand in operands]
    if any(number < 0 for number in numbers) and ("div" in name or "rem" in name):
        raise UndecidedSize("it divides a negative run-time size")
    result = _ON_SIZES[name](*numbers)
    return np.asarray(result) if isinstance(result, bool) else size_array(result)


@np.errstate(all="ignore")
def converted(array: Array, element: Attribute) -> Array:
    if element == i1:
        return np.asarray(array.astype(np.int64) & 1 == 1)
    return array.astype(array_type(element))
