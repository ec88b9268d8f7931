"""Decides, without knowing any size, whether a model can be compiled and which inputs must be compiled in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.onnx.call import input_names, schema_of
from miopen_ir.frontends.onnx.folding import RANDOM_OPS, READ_ONLY_THE_SHAPE
from miopen_ir.frontends.onnx.graph import Model, Node, one_line
from miopen_ir.frontends.onnx.ops import LOWERINGS
from miopen_ir.frontends.onnx.values import INPUT_TYPES
from miopen_ir.frontends.program import TensorSpec

OLDEST_OPSET = 6
"""An older model is read only if its ops have not changed between its opset and this one."""
MAX_SETTING_ELEMENTS = 64
"""An input up to this size may decide shapes. A larger one is data, which is new in every run."""


def inputs_to_compile_in(model: Model) -> frozenset[str]:
    """The inputs whose values decide shapes. Raises one error for all that cannot be compiled."""
    sources = _sources(model)
    required = {spec.name for spec in model.inputs}
    data = {spec.name for spec in model.inputs if not _is_small(spec)}
    problems: dict[str, list[Node]] = defaultdict(list)
    compiled_in: set[str] = set()
    for node in model.graph.walk():
        for setting, name in _settings(node, model.opset):
            if sources[name] & data:
                problems[f"{node.op} whose '{setting}' depends on the data"].append(node)
            else:
                compiled_in |= sources[name]
    for node in model.graph.walk():
        varies = any((sources[name] & required) - compiled_in for name in node.inputs)
        is_ours = node.op in (*LOWERINGS, "Constant", "If") and schema_of(node.op, model.opset) is not None
        if not is_ours and (varies or not _can_fold(node, model.opset)):
            problems[node.op].append(node)
        elif _is_outdated(node.op, model.opset):
            problems[f"{node.op} of opset {model.opset} (onnx.version_converter updates it)"].append(node)
    lines = [f"{what}, at {nodes[0].label}{_others(nodes)}" for what, nodes in problems.items()]
    for spec in model.inputs:
        if spec.name not in compiled_in and spec.dtype.name not in INPUT_TYPES:
            lines.append(f"the input '{one_line(spec.name)}' of the type {spec.dtype}, which kernels lack")
    if lines:
        raise ArgumentError("\n  ".join(["these cannot be compiled:", *lines]))
    return frozenset(compiled_in)


def _sources(model: Model) -> dict[str, frozenset[str]]:
    """For each value, the inputs on whose elements it depends. A tensor's shape depends on none."""
    sources: dict[str, frozenset[str]] = defaultdict(frozenset)
    sources.update({spec.name: frozenset([spec.name]) for spec in (*model.inputs, *model.optional_inputs)})
    for node in model.graph.walk():
        read = [*node.inputs, *(name for graph in node.subgraphs for name in graph.outputs)]
        if node.op in READ_ONLY_THE_SHAPE:
            continue
        if node.op == "CastLike":  # Its second input gives only a type.
            read = read[:1]
        found = frozenset[str]().union(*(sources[name] for name in read))
        for name in filter(None, node.outputs):
            sources[name] |= found  # The two branches of an If may use the same name.
    return sources


def _settings(node: Node, opset: int) -> Iterator[tuple[str, str]]:
    """The inputs that must be known while compiling, each by its names in the schema and the graph."""
    if node.op == "If":
        yield from zip(["cond"], node.inputs)
    elif node.op in LOWERINGS and schema_of(node.op, opset) is not None:
        named = zip(input_names(node.op, opset), node.inputs)
        yield from (pair for pair in named if pair[0] in LOWERINGS[node.op].settings)


def _can_fold(node: Node, opset: int) -> bool:
    if node.op in RANDOM_OPS or node.subgraphs or "Sequence" in node.op or "Optional" in node.op:
        return False
    return schema_of(node.op, opset) is not None


def _is_outdated(op: str, opset: int) -> bool:
    if opset >= OLDEST_OPSET:
        return False
    return bool(schema_of(op, opset).since_version != schema_of(op, OLDEST_OPSET).since_version)


def _is_small(spec: TensorSpec) -> bool:
    """Whether the input could be a setting: a number or a short list. A list of int64 may have any length."""
    if len(spec.shape) != 1:
        return not spec.shape
    (length,) = spec.shape
    return spec.dtype.name == "int64" if isinstance(length, str) else length <= MAX_SETTING_ELEMENTS


def _others(nodes: list[Node]) -> str:
    return f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
