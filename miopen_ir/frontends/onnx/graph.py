"""Reads an ONNX model into plain values: sorted nodes, and weights as NumPy arrays.

Nothing here refers to the `ModelProto` afterwards. Any part of one keeps all of its memory alive, which would
be a second copy of the weights.
"""

from __future__ import annotations

import copy
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.onnx.qlinear_ops import spelled_out
from miopen_ir.frontends.program import TensorSpec
from miopen_ir.model.scalar_values import Array
from miopen_ir.support.private_copy import PrivateCopy

_FIRST_IR_WITH_DEFAULTS = 4  # Before it, every weight had to be listed as an input too.
_NAMES_FOR_ANY_SIZE = ("", "?", "-1", "None")  # Exporters give these to sizes that are not related.
_LFS_POINTER = b"version https://git-lfs"
_SHOWN_CHARACTERS = 300


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    """The op's type. Outside the standard domain it starts with the domain, as in `com.microsoft.Gelu`."""
    label: str
    """What errors and reports call the node."""
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, Any]
    proto: Any
    """A copy of the `NodeProto`, for the `onnx` package to check and fold. A node with subgraphs has none."""

    @property
    def subgraphs(self) -> list[Graph]:
        return [value for value in self.attributes.values() if isinstance(value, Graph)]

    @property
    def reads(self) -> list[str]:
        """Its inputs, and the values from outside that its subgraphs use."""
        captured = (name for graph in self.subgraphs for name in graph.captured)
        return [name for name in (*self.inputs, *captured) if name]


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: Sequence[Node]
    """Those that the outputs need, each after the nodes that it reads."""
    constants: Mapping[str, Array]
    outputs: Sequence[str]
    captured: Sequence[str]
    """The names that it uses and does not define."""

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs before the node that holds them."""
        for node in self.nodes:
            for graph in node.subgraphs:
                yield from graph.walk()
            yield node


@dataclass(frozen=True)
class Model:
    graph: Graph
    opset: int
    inputs: Sequence[TensorSpec]
    optional_inputs: Sequence[TensorSpec]
    outputs: Sequence[TensorSpec]
    data_files: Sequence[str]
    """The files of external data that were read."""
    digest: str | None
    """A hash of the model and its external data."""


def one_line(text: object) -> str:
    """Text from a file or from the `onnx` package, made fit for an error message."""
    line = "".join(char if char.isprintable() else "?" for char in " ".join(str(text).split()))
    return line if len(line) <= _SHOWN_CHARACTERS else line[:_SHOWN_CHARACTERS] + "..."


def read_model(source: Any, contents: Callable[[], bytes] | None, data: Mapping[str, PrivateCopy]) -> Model:
    """Reads a `ModelProto`, which is left as it is, or a file. Errors do not name the model's file.

    For a file, `source` is its path and `contents` gives its bytes. `data` has private copies to read in
    place of external data files, by their paths relative to the model.
    """
    proto, digest = _parse(contents()) if contents else (source, _digest_of(source))
    try:
        return _model(proto, os.path.abspath(source) if contents else None, data, digest)
    except ArgumentError:
        raise
    except Exception as error:  # The errors of protobuf and ONNX have no common base.
        raise ArgumentError(f"the model is damaged: {one_line(error)}") from None


def _digest_of(proto: Any) -> str | None:
    try:
        return hashlib.sha256(proto.SerializeToString()).hexdigest()
    except Exception:  # Protobuf cannot write a model of more than 2 GiB.
        return None


def _parse(data: bytes) -> tuple[Any, str]:
    if data.startswith(_LFS_POINTER):
        raise ArgumentError("this is a Git LFS pointer, and not the model; fetch that with `git lfs pull`")
    try:
        return onnx.load_model_from_string(data), hashlib.sha256(data).hexdigest()
    except Exception:
        raise ArgumentError(
            f"its {len(data)} bytes are not an ONNX model; the file may be cut short or damaged"
        ) from None


def _model(proto: Any, path: str | None, data: Mapping[str, PrivateCopy], digest: str | None) -> Model:
    opset = _opset(proto)
    if proto.functions:
        from onnx.inliner import inline_local_functions

        proto = inline_local_functions(proto, convert_version=True)
    if not all(value.type.tensor_type.HasField("shape") for value in proto.graph.output):
        proto = onnx.shape_inference.infer_shapes(proto)
    reader = _Reader(path, data, opset)
    graph = reader.graph(proto.graph)
    if graph.captured:
        name = graph.captured[0]
        user = next((node.label for node in graph.walk() if name in node.inputs), "the graph's result")
        raise ArgumentError(f"{user} reads '{one_line(name)}', which no input, weight or node defines")
    weights = {tensor.name for tensor in proto.graph.initializer}
    weights |= {tensor.values.name for tensor in proto.graph.sparse_initializer}
    required = [value for value in proto.graph.input if value.name not in weights]
    optional = [value for value in proto.graph.input if value.name in weights]
    for value in required:
        if value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape"):
            raise ArgumentError(f"the input '{one_line(value.name)}' must declare how many dimensions it has")
    return Model(
        graph,
        opset,
        [_spec(value, "input") for value in required],
        [_spec(value, "input") for value in optional if proto.ir_version >= _FIRST_IR_WITH_DEFAULTS],
        [_spec(value, "output") for value in proto.graph.output],
        sorted(reader.data_files),
        f"{digest} {reader.data_digest.hexdigest()}" if reader.data_files else digest,
    )


def _opset(proto: Any) -> int:
    if not proto.graph.output or not proto.opset_import:
        missing = "names no opset" if proto.graph.output else "has no graph with outputs"
        raise ArgumentError(f"the model {missing}; its file may be empty or cut short")
    newest: int = onnx.defs.onnx_opset_version()
    versions = (entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx"))
    opset = max(versions, default=newest)
    if opset < 1:
        raise ArgumentError(f"the model is damaged: its opset is {opset}")
    if opset > newest:
        raise ArgumentError(f"opset {opset} needs a newer onnx package; this one knows opsets up to {newest}")
    return opset


def _spec(value: Any, role: str) -> TensorSpec:
    declared = value.type.tensor_type
    if not isinstance(value.name, str):  # Protobuf gives bytes for text that is not UTF-8.
        raise ArgumentError(f"the model is damaged: the name of an {role} is {one_line(value.name)}")
    if declared.elem_type == onnx.TensorProto.UNDEFINED:
        raise ArgumentError(f"the {role} '{one_line(value.name)}' must be a tensor with an element type")

    def size(axis: int, dim: Any) -> int | str:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return int(dim.dim_value)
        return f"{value.name}_{axis}" if dim.dim_param in _NAMES_FOR_ANY_SIZE else str(dim.dim_param)

    shape = tuple(size(axis, dim) for axis, dim in enumerate(declared.shape.dim))
    return TensorSpec(value.name, np.dtype(helper.tensor_dtype_to_np_dtype(declared.elem_type)), shape)


class _Reader:
    def __init__(self, path: str | None, copies: Mapping[str, PrivateCopy], opset: int) -> None:
        self.path, self.copies, self.opset = path, copies, opset
        self.data_files: set[str] = set()
        self.data_digest = hashlib.sha256()

    def graph(self, proto: Any) -> Graph:
        constants = {tensor.name: self._array(tensor) for tensor in proto.initializer}
        constants |= {tensor.values.name: self._dense(tensor) for tensor in proto.sparse_initializer}
        given = constants.keys() | {value.name for value in proto.input}
        producers: dict[str, Node] = {}
        nodes = [node for each in proto.node for node in self._standard_nodes(each)]
        for node in nodes:
            for name in filter(None, node.outputs):
                if name in producers or name in given:
                    raise ArgumentError(f"{node.label} defines '{one_line(name)}', which is defined already")
                producers[name] = node
        outputs = [value.name for value in proto.output]
        needed, kept = dict.fromkeys(outputs), []
        for node in reversed(_in_order(nodes, producers)):
            if any(name in needed for name in node.outputs):
                needed |= dict.fromkeys(node.reads)
                kept.append(node)
        captured = [name for name in needed if name not in producers and name not in given]
        return Graph(kept[::-1], {k: v for k, v in constants.items() if k in needed}, outputs, captured)

    def _standard_nodes(self, proto: Any) -> list[Node]:
        """The node itself, or the standard nodes that spell out one of ONNX Runtime's own."""
        node = self._node(proto)
        parts = [replace(self._node(part), label=node.label) for part in spelled_out(proto, self.opset)]
        return parts or [node]

    def _node(self, proto: Any) -> Node:
        op = one_line(proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}")
        name = one_line(proto.name or next(iter(proto.output), ""))
        attributes = {attribute.name: self._attribute(attribute) for attribute in proto.attribute}
        own = None
        if op != "Constant" and not any(isinstance(value, Graph) for value in attributes.values()):
            own = copy.copy(proto)
            own.domain = ""
        label = name if op in name else f"{op} '{name}'"
        return Node(op, label, list(proto.input), list(proto.output), attributes, own)

    def _attribute(self, proto: Any) -> Any:
        value = helper.get_attribute_value(proto)
        if isinstance(value, onnx.GraphProto):
            return self.graph(value)
        if isinstance(value, onnx.TensorProto):
            return self._array(value)
        if isinstance(value, onnx.SparseTensorProto):
            return self._dense(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _array(self, tensor: Any) -> Array:
        if not onnx.external_data_helper.uses_external_data(tensor):
            return _to_array(tensor, "", "")
        name = one_line(tensor.name)
        location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
        if self.path is None:
            raise ArgumentError(
                f"the weight '{name}' is in the file {one_line(location)}; load the model by its path"
            )
        folder = os.path.dirname(self.path)
        path = os.path.join(folder, location)
        place = f" from {one_line(path)}"
        if private := self.copies.get(os.path.relpath(path, folder)):
            return _to_array(_with_data_from(tensor, private), "", place)
        if not os.path.exists(path):
            raise ArgumentError(f"cannot read the weight '{name}'{place}: that data file is missing")
        # ONNX follows no link to a data file, since that could lead anywhere. But model caches keep each file
        # as a link into one folder, and a file that really lies beside the model is safe.
        real_folder, real_name = os.path.split(os.path.realpath(path))
        if os.path.islink(path) and real_folder == os.path.dirname(os.path.realpath(self.path)):
            tensor, folder = _relocated(tensor, real_name), real_folder
        array = _to_array(tensor, folder, place)
        self.data_files.add(path)
        self.data_digest.update(array.reshape(-1).view(np.uint8).data)
        return array

    def _dense(self, sparse: Any) -> Array:
        values, indices = self._array(sparse.values), self._array(sparse.indices)
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        np.put(dense, indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape), values)
        return dense


def _to_array(tensor: Any, folder: str, place: str) -> Array:
    try:
        return np.asarray(numpy_helper.to_array(tensor, folder))
    except Exception as error:
        name = one_line(tensor.name)
        raise ArgumentError(f"cannot read the weight '{name}'{place}: {one_line(error)}") from None


def _with_data_from(tensor: Any, file: PrivateCopy) -> Any:
    extent, whole = onnx.external_data_helper.ExternalDataInfo(tensor), copy.copy(tensor)
    whole.raw_data = file.read(extent.offset or 0, extent.length)
    whole.data_location = onnx.TensorProto.DEFAULT
    return whole


def _relocated(tensor: Any, location: str) -> Any:
    moved = copy.copy(tensor)
    for entry in moved.external_data:
        if entry.key == "location":
            entry.value = location
    return moved


def _in_order(nodes: list[Node], producers: Mapping[str, Node]) -> list[Node]:
    """Sorts the nodes so that each comes after those that it reads.

    ONNX demands that order, but models that were edited often lack it, and ONNX Runtime runs them anyway.
    """
    before = {node: [producers[name] for name in node.reads if name in producers] for node in nodes}
    position = {node: index for index, node in enumerate(nodes)}
    if all(position[earlier] < position[node] for node in nodes for earlier in before[node]):
        return nodes
    try:
        return list(TopologicalSorter(before).static_order())
    except CycleError as error:
        cycle = one_line(" -> ".join(node.label for node in error.args[1]))
        raise ArgumentError(f"the graph has a cycle: {cycle}") from None
