"""The shape arithmetic of exporters, where a shape has run-time sizes.

`Shape` then gives formulas in place of numbers. The ops that pick and combine sizes work on those while
compiling, until they reach a setting such as the new shape of a `Reshape`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from miopen_ir.frontends.layers.reductions import size_as_tensor
from miopen_ir.frontends.onnx import folding
from miopen_ir.frontends.onnx.call import Call
from miopen_ir.frontends.onnx.values import Tensor, Value
from miopen_ir.model.scalar_values import Array
from miopen_ir.model.sizes import UndecidedSize, are_equal, is_dynamic, typical

_MOVING = (
    *("Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Tile"),
    *("Transpose", "Unsqueeze"),
)
_WIDE_ENOUGH = ("int32", "int64")


@dataclass(frozen=True)
class Formulas:
    """Integers of which some are run-time sizes. `array` holds Python objects."""

    array: Array
    dtype: np.dtype[Any]

    @property
    def at_typical_sizes(self) -> Array:
        return np.array([typical(size) for size in self.array.flat], self.dtype).reshape(self.array.shape)


def has_formulas(value: object) -> bool:
    """Whether this is the `array` of some `Formulas`, which is how a `Call` holds them."""
    return isinstance(value, np.ndarray) and value.dtype == object and is_dynamic(*value.flat)


def wrapped(array: Array, dtype: np.dtype[Any]) -> Formulas | Array:
    return Formulas(array, dtype) if has_formulas(array) else array.astype(dtype)


def _divide(dividend: int, divisor: int) -> int:
    """ONNX rounds towards zero."""
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


def _remainder(dividend: int, divisor: int) -> int:
    """ONNX's two kinds of Mod agree unless something is negative."""
    if dividend < 0:
        raise UndecidedSize(f"it takes a remainder of {dividend}, which is negative")
    return dividend % divisor


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divide,
    "Mod": _remainder,
    "Neg": operator.neg,
    "Abs": abs,
    "Min": lambda *sizes: reduce(min, sizes),
    "Max": lambda *sizes: reduce(max, sizes),
    "Equal": are_equal,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Where": lambda condition, chosen, other: chosen if condition else other,
    "Identity": lambda size: size,
}


def compute(call: Call) -> Sequence[Value]:
    """The outputs of a node that has formulas among its data."""
    op, first = call.node.op, call.value()
    arrays = [value for value in call.inputs if isinstance(value, np.ndarray)]
    if not any(isinstance(value, Tensor) for value in call.inputs):
        assert isinstance(first, np.ndarray)
        if op in _ELEMENTWISE:
            function = np.frompyfunc(_ELEMENTWISE[op], len(arrays), 1)
            return [np.asarray(function(*(array.astype(object) for array in arrays)), object)]
        if op in _MOVING:
            return _moved(call)
        if op == "ReduceProd" and first.ndim == 1 and not call.attribute("noop_with_empty_axes"):
            return [np.full([1] if call.attribute("keepdims") else [], prod(first.flat), object)]
        if op == "Cast" and call.result_type.name in _WIDE_ENOUGH:
            return [first]
        if op == "Cast" and call.result_type == np.float32 and first.size == 1:
            count = size_as_tensor(call.builder, first.item())
            return [Tensor(call.builder.reshape(count, first.shape), call.result_type)]
    raise UndecidedSize("it computes with a run-time size in a way that kernels cannot")


def _moved(call: Call) -> list[Array]:
    """ONNX's reference moves a number for each element, and the formulas then take the numbers' places."""
    count = len(call.inputs) if call.node.op == "Concat" else 1
    if any(map(has_formulas, call.inputs[count:])):
        raise UndecidedSize("it picks from a shape by a run-time size")
    elements: list[int] = []
    numbered = []
    for value in call.inputs[:count]:
        assert isinstance(value, np.ndarray)
        numbered.append(len(elements) + np.arange(value.size).reshape(value.shape))
        elements += value.ravel().tolist()
    moved = folding.fold(replace(call, inputs=[*numbered, *call.inputs[count:]]), len(elements))
    return [np.asarray(np.array(elements, object)[numbers], object) for numbers in moved]
