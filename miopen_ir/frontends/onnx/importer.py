"""Walks the nodes of a graph, and folds or lowers each."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from xdsl.dialects.builtin import NameLoc, NoneAttr, StringAttr
from xdsl.ir import SSAValue

from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing.known import MAX_COMPUTED_ELEMENTS
from miopen_ir.frontends.onnx import folding, formulas, windows
from miopen_ir.frontends.onnx.call import Call, Result, input_names, schema_of
from miopen_ir.frontends.onnx.formulas import Formulas, has_formulas
from miopen_ir.frontends.onnx.graph import Graph, Node, one_line
from miopen_ir.frontends.onnx.integer_routes import on_integers
from miopen_ir.frontends.onnx.ops import LOWERINGS
from miopen_ir.frontends.onnx.values import Held, Quantized, Tensor, Value, plain
from miopen_ir.model.sizes import is_dynamic, typical

# What a lowering raises for inputs or attributes that are wrong in a way that ONNX's own checks let through.
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, MemoryError)
_WITH_WINDOWS = (*windows.LOWERINGS, "ConvInteger", "QLinearConv")


class NodeError(ArgumentError):
    """An error that already names its node."""


class _Inferred(NamedTuple):
    """What ONNX says of an output. It does not always know the shape."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...] | None

    @property
    def is_empty(self) -> bool:
        return self.shape is not None and 0 in self.shape


class Importer:
    def __init__(self, builder: TensorBuilder, opset: int) -> None:
        self.builder, self.opset = builder, opset
        self._opsets = [helper.make_opsetid("", opset)]

    def graph(self, graph: Graph, outer: Mapping[str, Held | Formulas]) -> list[Value | Formulas]:
        """The values of the graph's outputs. A value in `outer` takes the place of a weight of its name."""
        values: dict[str, Held | Formulas] = {**graph.constants, **outer}
        for node in graph.nodes:
            self.builder.location = NameLoc(StringAttr(node.label), NoneAttr())
            try:
                results = self._node(node, values)
                values |= {name: results[index] for index, name in enumerate(node.outputs) if name}
            except NodeError:
                raise
            except ArgumentError as error:
                raise NodeError(f"{node.label}: {error}") from None
            except _MALFORMED as error:
                raise NodeError(
                    f"{node.label}: its inputs or attributes do not fit: {one_line(error)}"
                ) from None
        places = {name: node.label for node in graph.nodes for name in node.outputs}
        return [self._output(values[name], places.get(name, name)) for name in graph.outputs]

    def _output(self, value: Held | Formulas, label: str) -> Value | Formulas:
        self.builder.location = NameLoc(StringAttr(label), NoneAttr())
        return plain(self.builder, value) if isinstance(value, Quantized) else value

    def _node(self, node: Node, values: Mapping[str, Held | Formulas]) -> Sequence[Held | Formulas]:
        inputs = [values[name] if name else None for name in node.inputs]
        if node.op == "Constant":
            return [folding.constant_of(node)]
        if node.op == "If":
            if not isinstance(inputs[0], np.ndarray):
                raise ArgumentError("its condition must be known while compiling")
            branch = node.attributes["then_branch" if inputs[0].item() else "else_branch"]
            return self.graph(branch, {name: values[name] for name in branch.captured})
        inferred = self._infer(node, [x.at_typical_sizes if isinstance(x, Formulas) else x for x in inputs])
        operands = [x.array if isinstance(x, Formulas) else x for x in inputs]
        call = Call(self.builder, node, self.opset, operands, [output.dtype for output in inferred])
        # ONNX also infers an empty result for a window that is too large, which has to be an error.
        has_window = node.op in _WITH_WINDOWS and prod(call.shape()) > 0
        if _has_formulas_as_data(call):
            results: Sequence[Result | None] = formulas.compute(call)
        elif all(output.is_empty for output in inferred) and not has_window and not _is_open(call):
            results = [None] * len(inferred)
        else:
            results = self._results(call, max(prod(output.shape or ()) for output in inferred))
        return [_as_value(result, output) for result, output in zip(results, inferred)]

    def _results(self, call: Call, result_size: int) -> Sequence[Result | None]:
        if any(isinstance(held, Quantized) for held in call.inputs):
            if (kept := on_integers(call)) is not None:
                return kept if isinstance(kept, Sequence) else [kept]
            call = replace(call, inputs=[held if held is None else call.plain(held) for held in call.inputs])
        lowering = LOWERINGS.get(call.node.op)
        is_known = not any(isinstance(value, Tensor) or has_formulas(value) for value in call.inputs)
        if lowering is None:
            if not is_known:
                raise ArgumentError("it can be compiled only for constant inputs")
            return folding.fold(call, result_size)
        # The reference knows only NumPy's rule for broadcasting.
        is_old_broadcast = {"broadcast", "axis"} <= call.node.attributes.keys()
        if is_known and lowering.folds and result_size <= MAX_COMPUTED_ELEMENTS and not is_old_broadcast:
            return folding.fold(call, result_size)
        if lowering.types is not None and call.value().dtype.name not in lowering.types:
            raise ArgumentError(f"kernels cannot compute it in {call.value().dtype}")
        results = lowering.build(call)
        return results if isinstance(results, Sequence) else [results]

    def _infer(self, node: Node, inputs: Sequence[Held | None]) -> list[_Inferred]:
        """Has ONNX check the node's attributes, types and shapes, and say what its outputs are."""
        given = {name: value for name, value in zip(node.inputs, inputs) if value is not None}
        schema = schema_of(node.op, self.opset)
        # A definition from a later opset may want other shapes, as that of GroupNormalization does.
        has_shapes = schema.since_version <= self.opset
        types = {
            name: helper.make_tensor_type_proto(
                helper.np_dtype_to_tensor_dtype(value.dtype),
                [typical(size) for size in value.shape] if has_shapes else None,
            )
            for name, value in given.items()
        }
        lowering = LOWERINGS.get(node.op)
        data = {
            name: numpy_helper.from_array(value)
            for formal, name in zip(input_names(node.op, self.opset), node.inputs)
            if isinstance(value := given.get(name), np.ndarray)
            and (formal in lowering.settings if lowering else value.ndim == 0)
        }
        try:
            found = onnx.shape_inference.infer_node_outputs(
                schema, node.proto, types, data, None, self._opsets
            )
        except Exception as error:  # ONNX's errors have no common base.
            shown = ", ".join(f"{value.dtype}{list(value.shape)}" for value in given.values())
            raise ArgumentError(f"{_reason(error)}; its inputs are {one_line(shown)}") from None
        first_type = next((value.dtype for value in given.values()), np.dtype(np.float32))
        return [_inferred(found.get(name), first_type) for name in node.outputs]


def _is_open(call: Call) -> bool:
    """Whether run-time sizes reach the node. What ONNX infers then holds only at their typical values."""
    return any(
        has_formulas(x) or (isinstance(x, Tensor | Quantized) and is_dynamic(*x.shape)) for x in call.inputs
    )


def _has_formulas_as_data(call: Call) -> bool:
    """A lowering itself deals with formulas in its settings, and with their number."""
    if call.node.op in folding.READ_ONLY_THE_SHAPE or not any(map(has_formulas, call.inputs)):
        return False
    settings = LOWERINGS[call.node.op].settings if call.node.op in LOWERINGS else ()
    formals = zip_longest(input_names(call.node.op, call.opset), call.inputs)
    return any(has_formulas(value) and formal not in settings for formal, value in formals)


def _reason(error: Exception) -> str:
    """ONNX's message without the tag in front of it, such as `[ShapeInferenceError]`."""
    return one_line(re.sub(r"^\[\w+\]", "", str(error))).rstrip(".")


def _inferred(proto: Any, default: np.dtype[Any]) -> _Inferred:
    if proto is None or not proto.tensor_type.elem_type:
        return _Inferred(default, None)
    tensor = proto.tensor_type
    has_sizes = tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim)
    shape = tuple(dim.dim_value for dim in tensor.shape.dim) if has_sizes else None
    return _Inferred(np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)), shape)


def _as_value(result: Result | None, inferred: _Inferred) -> Held | Formulas:
    """A lowering gives None for an output that has no elements."""
    if result is None:
        assert inferred.shape is not None
        return np.empty(inferred.shape, inferred.dtype)
    if isinstance(result, np.ndarray) and result.dtype == object:
        return formulas.wrapped(result, inferred.dtype)
    return Tensor(result, inferred.dtype) if isinstance(result, SSAValue) else result
