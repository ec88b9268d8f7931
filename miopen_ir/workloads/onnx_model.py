"""The convolutions and matrix products of an ONNX model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.workloads.findings import Finding, Found, Note, Skipped
from miopen_ir.workloads.flags import shorten
from miopen_ir.workloads.onnx_node import (
    BLOCKED_DOMAIN,
    CONVOLUTIONS,
    GEMMS,
    MATMULS,
    Node,
    UnknownShapeError,
    Value,
)
from miopen_ir.workloads.onnx_runtime_ops import drop_filler_channels, result_types

_LARGEST_CONSTANT = 1024  # In elements. Shape inference reads the values of small constants only.
_MAX_DIMENSION_DIGITS = 12
# What reading a node raises if its inputs or attributes are not those of its op.
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError)
# These ops are exactly their problems. The others also quantize, or have further steps fused in.
_PLAIN_OPS = ("Conv", "ConvTranspose", "NhwcConv", "Gemm", "MatMul")


def read_model(data: bytes, source: str, defines: Mapping[str, str]) -> Iterator[Finding]:
    try:
        import onnx
        import onnx.inliner
    except ImportError:
        raise ArgumentError(f"{source} is an ONNX model; to read it, pip install 'miopen-ir[onnx]'") from None
    try:
        model = onnx.load_model_from_string(data)
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
    except Exception as error:  # protobuf's and ONNX's own errors have no common base
        raise ArgumentError(f"{source} is not a readable ONNX model: {shorten(error)}") from None
    yield from _fix_named_dimensions(model.graph, defines)
    with suppress(*_MALFORMED):  # A malformed convolution is reported when its node is read.
        drop_filler_channels(model.graph)
    for tensor in model.graph.initializer:
        if prod(tensor.dims) > _LARGEST_CONSTANT:
            tensor.ClearField("raw_data")
            tensor.ClearField("float_data")
    try:
        model = _with_shapes(model)
    except Exception as error:
        yield Note.warning(0, f"shape inference stopped: {shorten(error)}")
    nodes = list(_nodes(model.graph, {}))
    # The op that undoes the blocking of channels states their true number, which beats any count of zeros.
    true_channels = {
        node.proto.input[0]: node.attribute("channels")
        for node in nodes
        if node.proto.op_type == "ReorderOutput" and node.proto.input
    }
    for number, node in enumerate(nodes, 1):
        name = str(node.proto.name or node.proto.op_type)
        try:
            yield from _read_node(node, number, name, true_channels)
        except UnknownShapeError as error:
            yield Note(number, f"{shorten(name)}: {error}{_advice(model.graph)}")
        except ArgumentError as error:
            yield Note(number, f"{shorten(name)}: {error}")
        except _MALFORMED:
            yield Note(number, f"{shorten(name)}: its inputs or attributes do not fit a {node.proto.op_type}")


def _read_node(node: Node, number: int, name: str, true_channels: Mapping[str, int]) -> Iterator[Finding]:
    op = node.proto.op_type
    if op in CONVOLUTIONS:
        problem = node.convolution()
        if problem.groups == 1 and node.proto.output[0] in true_channels:
            problem = replace(problem, out_channels=true_channels[node.proto.output[0]])
        yield Found.of(number, problem, name)
    elif op in GEMMS:
        yield node.gemm_command(number, name)
    elif op in MATMULS:
        yield node.matmul_command(number, name)
    else:
        if any(word in op for word in ("Conv", "Gemm", "MatMul", "Attention", "Einsum")):
            yield Note.warning(0, f"the products inside {shorten(op)} nodes are not read")
        yield Skipped(number)
        return
    if op not in _PLAIN_OPS or node.attribute("activation"):
        yield Note.warning(0, f"of each {op}, only the shapes of the product are kept")
    if node.proto.domain == BLOCKED_DOMAIN:
        yield Note.warning(0, "in NCHWc convolutions, trailing filters of zeros are taken to be filler")


def _with_shapes(model: Any) -> Any:
    """Infers shapes by turns: ONNX does so for the standard ops, and we do for ONNX Runtime's."""
    import onnx

    typed: set[str] = set()
    while True:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        values = _values(model.graph)
        found: dict[str, Value] = {}
        for proto in model.graph.node:
            if typed.isdisjoint(proto.output) and not _is_standard(proto):
                with suppress(ArgumentError, *_MALFORMED):  # Its inputs may be known in a later turn.
                    results = result_types(Node(proto, values))
                    found |= results
                    values |= results
        found.pop("", None)  # This is the name of an output that the model leaves out.
        if not found:
            return model
        typed |= found.keys()
        described = {value.name: value for value in [*model.graph.value_info, *model.graph.output]}
        for name, value in found.items():
            entry = described[name] if name in described else model.graph.value_info.add()
            entry.CopyFrom(onnx.helper.make_tensor_value_info(name, value.element_type, value.dims))


def _is_standard(proto: Any) -> bool:
    # ONNX Runtime puts its layer norms in the standard domain, also in versions of it that lack them.
    return proto.domain in ("", "ai.onnx") and not proto.op_type.endswith("LayerNormalization")


def _advice(graph: Any) -> str:
    """What to do about an unknown shape, or else which op it may be due to."""
    values = _values(graph)
    open_dims = {
        dim for value in graph.input for dim in values[value.name].dims or () if isinstance(dim, str)
    }
    if open_dims:
        return "; give " + " ".join(f"--define {shorten(dim)}=SIZE" for dim in sorted(open_dims))
    for proto in graph.node:
        if proto.output and (proto.output[0] not in values or values[proto.output[0]].dims is None):
            return f"; shapes stop at a {shorten(proto.op_type)} node"
    return ""


def _fix_named_dimensions(graph: Any, defines: Mapping[str, str]) -> Iterator[Note]:
    """Sets the inputs' open dimensions from `--define`. An open batch size that it does not set is 1."""
    for name, text in defines.items():
        if not (text.isascii() and text.isdigit() and len(text) <= _MAX_DIMENSION_DIGITS and int(text) > 0):
            raise ArgumentError(
                f"--define {shorten(name)}={shorten(text)}: a dimension is a number from 1 up"
            )
    unused = set(defines)
    for value in graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if dim.dim_value > 0:
                continue
            name = dim.dim_param or f"{value.name}.{axis}"
            unused.discard(name)
            if name in defines or axis == 0:
                dim.dim_value = int(defines.get(name, 1))
            else:
                dim.dim_param = name
            if name not in defines and axis == 0:
                yield Note.warning(
                    0, f"the open dimension {shorten(name)} reads as 1, unless set by --define"
                )
    for name in sorted(unused):
        yield Note.warning(0, f"--define {shorten(name)} has no effect: no input has that open dimension")
    # Shapes that were saved with open dimensions would hide the ones that follow from the inputs.
    for value in [*graph.value_info, *graph.output]:
        if any(dim.dim_value <= 0 for dim in value.type.tensor_type.shape.dim):
            value.type.tensor_type.ClearField("shape")


def _values(graph: Any) -> dict[str, Value]:
    """The types of the graph's tensors, by their names."""
    values = {}
    for value in [*graph.input, *graph.value_info, *graph.output]:
        kind = value.type.tensor_type
        dims = tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in kind.shape.dim)
        values[value.name] = Value(kind.elem_type, dims if kind.HasField("shape") else None)
    return values | {tensor.name: Value(tensor.data_type, tuple(tensor.dims)) for tensor in graph.initializer}


def _nodes(graph: Any, outer: dict[str, Value]) -> Iterator[Node]:
    """The graph's nodes, and those in the bodies of its branches and loops, which see the `outer` values."""
    values = outer | _values(graph)
    for proto in graph.node:
        yield Node(proto, values)
        for attribute in proto.attribute:
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from _nodes(inner, values)
