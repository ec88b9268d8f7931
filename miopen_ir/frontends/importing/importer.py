"""The state of one function's import, and the readers of attributes that all handlers use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    MemRefType,
)
from xdsl.ir import Attribute, Operation, SSAValue

from miopen_ir.dialect.constants import constant_array
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing import known
from miopen_ir.model.scalar import BOOL
from miopen_ir.model.scalar_values import Array
from miopen_ir.model.sizes import is_dynamic

Value = SSAValue | Array
"""What a value of the source has become: a tensor, a view of a buffer, or an array that is known already.

A scalar counts as a tensor of rank 0.
"""

Handler = Callable[["Importer", Operation], "Value | Sequence[Value | None]"]
"""Builds what one op stands for, and returns its result, or a list of its results."""


@dataclass(frozen=True)
class Spread:
    """Says that a tensor is zeros, but for the elements of `source` at these offsets and strides."""

    source: SSAValue
    offsets: Sequence[int]
    strides: Sequence[int]


@dataclass
class Importer:
    builder: TensorBuilder
    needed: set[SSAValue]
    """The values of the source on which some result or buffer depends."""

    values: dict[SSAValue, Value] = field(default_factory=dict)
    spreads: dict[SSAValue, Spread] = field(default_factory=dict)
    assertions: list[tuple[Operation, Value]] = field(default_factory=list)
    """Each `cf.assert`, with the tensor of its conditions."""
    _repeated: dict[SSAValue, Array] = field(default_factory=dict)

    def value(self, source: SSAValue) -> Value:
        return self.values.get(source, source)

    def contents(self, source: SSAValue) -> Value:
        """The value, or for a memref what it holds at this point."""
        value = self.value(source)
        if isinstance(value, SSAValue) and isinstance(value.type, MemRefType):
            return self.builder.load(value)
        return value

    def tensor(self, source: SSAValue) -> SSAValue:
        return self.stored(self.contents(source))

    def stored(self, value: Value) -> SSAValue:
        """The value as a tensor. An array becomes a constant, which leaves out what only repeats."""
        if isinstance(value, SSAValue):
            return value
        array = known.compact(value)
        if known.type_in_formulas(array) == BOOL:
            array = array.astype(np.int8)
        return self.builder.broadcast(self.builder.constant(array), value.shape)

    def broadcast(self, array: Array, sizes: Sequence[int]) -> Value:
        """An array cannot have a run-time size, so it then becomes a tensor."""
        if not is_dynamic(*sizes):
            return np.broadcast_to(array, sizes)
        tensor = self.builder.broadcast(self.stored(array), sizes)
        self._repeated[tensor] = array
        return tensor

    def single_value(self, value: Value) -> Array | None:
        """The one value that all the elements have, if that is known."""
        array = self._repeated.get(value) if isinstance(value, SSAValue) else value
        return None if array is None else known.single_value(array)

    def store(self, value: Value, target: SSAValue) -> None:
        """Writes `value` to what the memref `target` has become."""
        view = self.value(target)
        if not isinstance(view, SSAValue) or not isinstance(view.type, MemRefType):
            raise ArgumentError("it writes to a constant")
        if shape(value) != shape(view):
            raise ArgumentError(f"it writes the sizes {list(shape(value))} to {list(shape(view))}")
        self.builder.store(self.stored(value), view)

    def constant(self, array: Array) -> Value:
        """Weights become tensors. Splats, and arrays of a type that kernels lack, stay arrays."""
        if (single := known.single_value(array)) is not None:
            return np.broadcast_to(single, array.shape)
        return array if array.itemsize > 4 or array.dtype == np.int16 else self.stored(array)

    def array(self, source: SSAValue, what: str) -> Array:
        """The value of an operand that must be a constant."""
        value = self.value(source)
        array = constant_array(value) if isinstance(value, SSAValue) else value
        if array is None:
            raise ArgumentError(f"{what} must be known while compiling")
        return array

    def integers(self, source: SSAValue, what: str) -> list[int]:
        return [number if is_dynamic(number) else int(number) for number in self.array(source, what).flat]

    def filled_in(self, sizes: Sequence[int], operands: list[SSAValue]) -> list[int]:
        """The sizes, with each `?` replaced by the next operand, which is removed from the list."""
        return [
            self.integers(operands.pop(0), "each size and offset")[0] if size == DYNAMIC_INDEX else size
            for size in sizes
        ]


def shape(value: Value) -> tuple[int, ...]:
    return shape_of(value) if isinstance(value, SSAValue) else value.shape


def attribute(op: Operation, name: str) -> Attribute:
    found = op.get_attr_or_prop(name)
    if found is None:
        raise ArgumentError(f"it needs the attribute '{name}'")
    return found


def integers(op: Operation, name: str, count: int | None = None) -> list[int]:
    """An attribute that holds integers, in any of MLIR's spellings. `count` says how many it must hold."""
    found = attribute(op, name)
    items = found.data if isinstance(found, ArrayAttr) else [found]
    numbers: list[Any]
    if isinstance(found, DenseArrayBase | DenseIntOrFPElementsAttr):
        numbers = list(found.get_values())
    else:
        numbers = [item.value.data if isinstance(item, IntegerAttr) else None for item in items]
    if not all(isinstance(number, int) for number in numbers) or count not in (None, len(numbers)):
        raise ArgumentError(f"'{name}' must hold {count or 'only'} integers, but is {found}")
    return numbers


def steps(op: Operation, name: str, count: int) -> list[int]:
    """Strides, dilations or the sizes of a window, each of which must be at least 1."""
    numbers = integers(op, name, count)
    if min(numbers, default=1) < 1:
        raise ArgumentError(f"each number in '{name}' must be at least 1, but they are {numbers}")
    return numbers
