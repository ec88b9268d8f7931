"""What each scalar op computes, on NumPy arrays. Constant folding and verification use it; no run does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.scalar import (
    ARGUMENT,
    BOOL,
    COMPARISONS,
    CONSTANT,
    Scalar,
    ScalarType,
    is_float,
    nodes_of,
    saturation_limits,
)

Array = NDArray[Any]


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _unsigned(x: Array) -> Array:
    return x if x.dtype == bool else x.view(f"u{x.itemsize}")


def _signed(x: Array) -> Array:
    """As a signed number, an i1 that is true is -1."""
    return -x.astype(np.int8) if x.dtype == bool else x.view(f"i{x.itemsize}") if x.dtype.kind == "u" else x


def _shift_count(count: Array) -> Array:
    """An `index` or an i64, which only constants have, can be shifted further than a kernel's integers."""
    return np.asarray(count & (max(8 * count.itemsize, 32) - 1))


def _saturated(x: Array, node: Scalar) -> Array:
    """MLIR leaves a float outside the integers' range undefined. Here it saturates, and NaN gives 0."""
    return np.asarray(np.clip(np.nan_to_num(x), *saturation_limits(node))).astype(np.int64)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "arith.negf": np.negative,
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": lambda x, y: (x - np.fmod(x, y)) // y,
    "arith.remsi": np.fmod,
    "arith.shli": lambda x, count: x << _shift_count(count),
    "arith.shrsi": lambda x, count: x >> _shift_count(count),
    "arith.shrui": lambda x, count: _unsigned(x) >> _unsigned(_shift_count(count)),
    "arith.maxui": lambda x, y: np.maximum(_unsigned(x), _unsigned(y)),
    "arith.minui": lambda x, y: np.minimum(_unsigned(x), _unsigned(y)),
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.select": np.where,
    "arith.extf": np.asarray,
    "arith.truncf": np.asarray,
    "arith.trunci": np.asarray,
    "arith.extsi": _signed,
    "arith.sitofp": _signed,
    "arith.extui": _unsigned,
    "arith.uitofp": _unsigned,
    "math.absf": np.abs,
    "math.absi": np.abs,
    "math.round": _round_half_away,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.erf": np.vectorize(math.erf, otypes=[np.float64]),
    "math.powf": np.power,
    "math.fma": lambda x, y, z: x * y + z,
}
for _name in ("floor", "ceil", "trunc", "copysign", "sqrt", "exp", "exp2", "expm1"):
    _FUNCTIONS[f"math.{_name}"] = getattr(np, _name)
for _name in ("log", "log2", "log10", "log1p"):
    _FUNCTIONS[f"math.{_name}"] = getattr(np, _name)
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _FUNCTIONS[f"math.{_name}"] = getattr(np, _name)
    _FUNCTIONS[f"math.a{_name}"] = getattr(np, f"arc{_name}")

_RELATIONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def _compare_floats(predicate: str, left: Array, right: Array) -> Any:
    """A predicate that starts with "u" holds where an operand is NaN, and one with "o" does not."""
    unordered = np.isnan(left) | np.isnan(right)
    if predicate in ("true", "false"):
        return np.full_like(unordered, predicate == "true")
    if predicate in ("uno", "ord"):
        return unordered == (predicate == "uno")
    return np.where(unordered, predicate[0] == "u", _RELATIONS[predicate[1:]](left, right))


def _compare_integers(predicate: str, left: Array, right: Array) -> Any:
    read = _unsigned if predicate[0] == "u" else _signed
    return _RELATIONS[predicate[-2:]](read(left), read(right))


@np.errstate(all="ignore")
def exact_value(node: Scalar, operands: Sequence[Array]) -> Array:
    """The value of one op or constant before it is rounded to its type. Floats are computed in float64."""
    if node.op == CONSTANT:
        return np.asarray(node.detail)
    wide = [x.astype(np.float64) if source.is_float else x for source, x in zip(node.operands, operands)]
    if node.op in COMPARISONS:
        comparison = _compare_floats if node.operands[0].is_float else _compare_integers
        return np.asarray(comparison(str(node.detail), *wide))
    if node.op in ("arith.fptosi", "arith.fptoui"):
        return _saturated(wide[0], node)
    return np.asarray(_FUNCTIONS[node.op](*wide))


@np.errstate(all="ignore")
def rounded(values: Array, type: ScalarType) -> Array:
    """The values in `type`, rounded as a kernel rounds them: by way of f32, and fp8 and bf8 saturate."""
    if type == BOOL:
        return values.astype(np.int64) & 1 == 1  # type: ignore[no-any-return]
    assert isinstance(type, DType)
    if is_float(type):
        values = values.astype(np.float32, copy=False)
    if type in (DType.FP8, DType.BF8):
        import ml_dtypes

        largest = float(ml_dtypes.finfo(numpy_type(type)).max)
        values = np.where(np.isinf(values), np.nan, np.clip(values, -largest, largest))
    return np.asarray(values).astype(numpy_type(type), copy=False)


def evaluate(result: Scalar, arguments: Sequence[Array]) -> Array:
    """The formula's value for arrays that broadcast against each other."""
    values: dict[Scalar, Array] = {}
    for node in nodes_of(result):
        if node.op == ARGUMENT:
            values[node] = np.asarray(arguments[int(node.detail or 0)])
        else:
            exact = exact_value(node, [values[operand] for operand in node.operands])
            values[node] = np.asarray(rounded(exact, node.type))
    return values[result]
