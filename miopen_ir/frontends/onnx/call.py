"""One node with the values of its inputs, which is what the lowering of an op works from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from xdsl.ir import SSAValue

from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.onnx.graph import Node, one_line
from miopen_ir.frontends.onnx.values import FLOATS, Held, Tensor, Value, in_ir, mapped, plain
from miopen_ir.model.scalar import Scalar
from miopen_ir.model.scalar_values import Array
from miopen_ir.model.sizes import is_dynamic

Result = SSAValue | Held

# Later definitions of these only add to earlier ones, and ONNX Runtime's own ops are spelled out with them.
_ALWAYS_NEWEST = ("QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class Lowering:
    """How one kind of op becomes tensor IR."""

    build: Callable[[Call], Result | Sequence[Result | None]]
    types: Collection[str] | None = FLOATS
    """The types that its first input may have. None allows any."""
    settings: Sequence[str] = ()
    """The inputs whose values must be known while compiling, by their names in ONNX's schema."""
    folds: bool = True
    """Whether `onnx.reference` computes it when its inputs are known. It gets some ops wrong, or is slow."""


@cache
def schema_of(op: str, opset: int) -> Any:
    """ONNX's definition of the op, or None.

    Exporters also write ops into opsets that do not have them yet, or have withdrawn them. Those get the
    nearest definition, an earlier one by preference.
    """
    if op in _ALWAYS_NEWEST:
        return onnx.defs.get_schema(op)
    for version in (*range(opset, 0, -1), *range(opset + 1, onnx.defs.onnx_opset_version() + 1)):
        try:
            schema = onnx.defs.get_schema(op, version)
        except onnx.defs.SchemaError:
            continue
        if not schema.deprecated:
            return schema
    return None


@cache
def input_names(op: str, opset: int) -> list[str]:
    return [formal.name for formal in schema_of(op, opset).inputs]


@cache
def _defaults(op: str, opset: int) -> dict[str, Any]:
    declared = schema_of(op, opset).attributes.items()
    protos = {name: each.default_value for name, each in declared if each.default_value.type}
    values = {name: onnx.helper.get_attribute_value(proto) for name, proto in protos.items()}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


@dataclass(frozen=True)
class Call:
    builder: TensorBuilder
    node: Node
    opset: int
    inputs: Sequence[Held | None]
    """None stands for an optional input that is left out."""
    result_types: Sequence[np.dtype[Any]]

    @property
    def result_type(self) -> np.dtype[Any]:
        return self.result_types[0]

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def wants(self, output: int) -> bool:
        return output < len(self.node.outputs) and bool(self.node.outputs[output])

    def held(self, index: int = 0) -> Held:
        value = self.inputs[index] if index < len(self.inputs) else None
        if value is None:
            raise ArgumentError(f"its input {index} is missing")
        return value

    def value(self, index: int = 0) -> Value:
        return self.plain(self.held(index))

    def plain(self, held: Held) -> Value:
        return plain(self.builder, held)

    def shape(self, index: int = 0) -> tuple[int, ...]:
        return self.held(index).shape

    @property
    def rank(self) -> int:
        return len(self.shape())

    def tensor(self, index: int = 0) -> SSAValue:
        return in_ir(self.builder, self.value(index))

    def optional_tensor(self, index: int) -> SSAValue | None:
        return self.tensor(index) if self.has(index) else None

    def attribute(self, name: str, default: Any = None) -> Any:
        """`default` is for attributes to which the schema of this opset gives none."""
        return self.node.attributes.get(name, _defaults(self.node.op, self.opset).get(name, default))

    def choice(self, name: str, choices: Collection[str], default: str | None = None) -> str:
        value = self.attribute(name, default)
        if value not in choices:
            raise ArgumentError(f"its {name} is '{one_line(value)}', but must be one of {', '.join(choices)}")
        return str(value)

    def setting(self, name: str) -> Array | None:
        """The value of an input that must be known, or of the attribute that it was in older opsets."""
        names = input_names(self.node.op, self.opset)
        if name not in names:
            return None if self.attribute(name) is None else np.asarray(self.attribute(name))
        value = self.value(names.index(name)) if self.has(names.index(name)) else None
        if isinstance(value, Tensor):
            raise ArgumentError(f"its input '{name}' must be known while compiling")
        return value

    def integers(self, name: str, default: Sequence[int] = ()) -> list[int]:
        """A setting as a list. One that is absent or empty gives `default`."""
        values = self.setting(name)
        if values is None or not values.size:
            return list(default)
        return [x if is_dynamic(x) else int(x) for x in values.ravel()]

    def axis(self, axis: int | None = None, rank: int | None = None) -> int:
        """Counts from the front. The defaults are the attribute `axis` and the rank of the first input."""
        axis = self.attribute("axis") if axis is None else axis
        rank = self.rank if rank is None else rank
        if not -rank <= axis < rank:
            raise ArgumentError(f"there is no axis {axis} in {rank} dimensions")
        return int(axis % rank)

    def axes(self, default: Sequence[int] = (), rank: int | None = None) -> list[int]:
        return [self.axis(axis, rank) for axis in self.integers("axes", default)]

    def map(
        self, function: Callable[..., Scalar], *values: Value, dtype: np.dtype[Any] | None = None
    ) -> SSAValue:
        """As `mapped`. The result has the output's type, unless `dtype` gives another."""
        return mapped(self.builder, function, values, self.result_type if dtype is None else dtype)

    def reshaped(self, value: Value, shape: Sequence[int]) -> Value:
        if isinstance(value, Tensor):
            return Tensor(self.builder.reshape(value.value, shape), value.dtype)
        return value.reshape(shape)


def f32(value: SSAValue) -> Tensor:
    """A step on the way to an op's result, which is not yet rounded to the output's type."""
    return Tensor(value, np.dtype(np.float32))
