"""The Conv, ConvTranspose, Gemm and MatMul nodes of an ONNX model. Only shapes are read, never weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Layout
from miopen_ir.model.problem import ConvProblem, Epilogue, GemmProblem
from miopen_ir.workloads.findings import Finding, Found, Note, Skipped, check_depth
from miopen_ir.workloads.flags import shorten

_TYPES = {1: DType.F32, 2: DType.I8, 3: DType.I8, 10: DType.F16, 16: DType.BF16, 18: DType.FP8, 20: DType.BF8}
_FILTER_INPUT = {"Conv": 1, "ConvTranspose": 1, "ConvInteger": 1, "QLinearConv": 3, "FusedConv": 1}
_MATRIX_INPUT = {"MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3}
_LARGEST_CONSTANT = 1024  # elements; shape inference reads only small ones


@dataclass(frozen=True)
class _Value:
    element_type: int
    dims: tuple[int | str, ...] | None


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
    for tensor in model.graph.initializer:
        if prod(tensor.dims) > _LARGEST_CONSTANT:
            tensor.ClearField("raw_data")
    try:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except Exception as error:
        yield Note(0, f"shape inference stopped: {shorten(error)}", broken=False)
    for number, (node, values) in enumerate(_nodes(model.graph, {}), 1):
        attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        name = str(node.name or node.op_type)
        try:
            yield from _Node(node, attributes, values).read(number, name)
        except ArgumentError as error:
            yield Note(number, f"{shorten(name)}: {error}")
        except (LookupError, TypeError, ValueError, ArithmeticError):
            yield Note(number, f"{shorten(name)}: its inputs or attributes do not fit a {node.op_type}")


def _fix_named_dimensions(graph: Any, defines: Mapping[str, str]) -> Iterator[Note]:
    """An open batch size is 1. Any other open dimension needs `--define`."""
    for name, text in defines.items():
        if not (text.isascii() and text.isdigit() and len(text) < 13 and int(text) > 0):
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
                yield Note(0, f"the open dimension {shorten(name)} reads as 1, unless set by --define", False)
    for name in sorted(unused):
        yield Note(0, f"--define {shorten(name)} has no effect: no input has that open dimension", False)
    # Shapes that were saved with open dimensions would hide the ones that follow from the inputs.
    for value in [*graph.value_info, *graph.output]:
        if any(dim.dim_value <= 0 for dim in value.type.tensor_type.shape.dim):
            value.type.tensor_type.ClearField("shape")


def _nodes(graph: Any, outer: dict[str, _Value]) -> Iterator[tuple[Any, dict[str, _Value]]]:
    values = dict(outer)
    for value in [*graph.input, *graph.value_info, *graph.output]:
        kind = value.type.tensor_type
        dims = tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in kind.shape.dim)
        values[value.name] = _Value(kind.elem_type, dims if kind.HasField("shape") else None)
    values |= {tensor.name: _Value(tensor.data_type, tuple(tensor.dims)) for tensor in graph.initializer}
    named = {dim for value in graph.input for dim in values[value.name].dims or () if isinstance(dim, str)}
    values.setdefault("", _Value(0, tuple(sorted(named))))  # no value has this name; it keeps the open ones
    for node in graph.node:
        yield node, values
        for attribute in node.attribute:
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from _nodes(inner, values)


@dataclass
class _Node:
    node: Any
    attributes: dict[str, Any]
    values: dict[str, _Value]

    def read(self, number: int, name: str) -> Iterator[Finding]:
        kind = self.node.op_type
        if kind in _FILTER_INPUT:
            yield Found.of(number, self._convolution(self._shape(0), self._shape(_FILTER_INPUT[kind])), name)
        elif kind in _MATRIX_INPUT:
            problem, per_sample = self._matmul(self._shape(0), self._shape(_MATRIX_INPUT[kind]))
            yield Found.of(number, problem, name, per_sample)
        elif kind in ("Gemm", "FusedGemm"):
            yield self._gemm(number, name)
        else:
            yield Skipped(number)
            return
        if kind.startswith(("QLinear", "Fused")) or kind.endswith("Integer"):
            yield Note(0, f"of each {kind}, only the shapes of the product are kept", broken=False)

    def _has(self, index: int) -> bool:
        return index < len(self.node.input) and bool(self.node.input[index])

    def _shape(self, index: int) -> tuple[int, ...]:
        name = self.node.input[index]
        dims = self.values[name].dims if name in self.values else None
        sizes = tuple(dim for dim in dims or () if isinstance(dim, int))
        if sizes != dims:
            advice = " ".join(f"--define {shorten(dim)}=SIZE" for dim in self.values[""].dims or ())
            raise ArgumentError(
                f"the shape of {shorten(name)} is not known" + (advice and f"; give {advice}")
            )
        return sizes

    def _type(self) -> DType:
        number = self.values[self.node.input[0]].element_type
        if number not in _TYPES:
            raise ArgumentError(f"ONNX's element type {number} is not supported")
        return _TYPES[number]

    def _convolution(self, data: tuple[int, ...], weight: tuple[int, ...]) -> ConvProblem:
        rank, get = len(data) - 2, self.attributes.get
        groups, transposed = get("group", 1), self.node.op_type == "ConvTranspose"
        channels, out_channels = (weight[0], weight[1] * groups)[:: 1 if transposed else -1]
        if channels != data[1]:
            raise ArgumentError(f"the data has {data[1]} channels, but the filter is for {channels}")
        stride, dilation = (tuple(get(name, [1] * rank)) for name in ("strides", "dilations"))
        pads, extra = get("pads", [0] * 2 * rank), list(get("output_padding", [0] * rank))
        auto, wanted = get("auto_pad", b"NOTSET"), get("output_shape", [])[-rank:]
        padding = [(0, 0)] * rank if auto == b"VALID" else list(zip(pads[:rank], pads[rank:]))
        for axis in range(rank if wanted or auto in (b"SAME_UPPER", b"SAME_LOWER") else 0):
            size, step = data[2 + axis], stride[axis]
            reach = (weight[2 + axis] - 1) * dilation[axis] + 1
            if transposed:
                total = (size - 1) * step + extra[axis] + reach - (wanted[axis] if wanted else size * step)
                extra[axis] -= min(total, 0)
            else:
                total = (-(-size // step) - 1) * step + reach - size
            smaller, larger = max(total, 0) // 2, (max(total, 0) + 1) // 2
            padding[axis] = (smaller, larger) if auto == b"SAME_UPPER" else (larger, smaller)
        return ConvProblem(
            batch=data[0],
            in_channels=channels,
            out_channels=out_channels,
            groups=groups,
            input_size=data[2:],
            filter_size=weight[2:],
            stride=stride,
            dilation=dilation,
            padding=tuple(padding),
            transposed=transposed,
            output_padding=tuple(extra),
            dtype=self._type(),
            epilogue=Epilogue(bias=self._has({"QLinearConv": 8, "ConvInteger": 4}.get(self.node.op_type, 2))),
        )

    def _gemm(self, number: int, name: str) -> Found:
        get = self.attributes.get
        turn_a, turn_b = get("transA", 0), get("transB", 0)
        (m, k), (depth, n) = self._shape(0)[:: -1 if turn_a else 1], self._shape(1)[:: -1 if turn_b else 1]
        check_depth(k, depth)
        beta = get("beta", 1.0) if self._has(2) else 0.0
        # A row that is simply added is a bias. Anything else is the C of alpha * A B + beta * C.
        bias = beta == 1 and self._shape(2) in ((n,), (1, n))
        problem = GemmProblem(
            m=m,
            n=n,
            k=k,
            dtype=self._type(),
            a_layout=Layout("gkm" if turn_a else "gmk"),
            b_layout=Layout("gnk" if turn_b else "gkn"),
            epilogue=Epilogue(bias=bias),
        )
        scalars = {"alpha": float(get("alpha", 1.0)), "beta": 0.0 if bias else float(beta)}
        return Found(number, Found.of(number, problem).flags.updated(scalars), name, ("a_h", 1))

    def _matmul(self, a: tuple[int, ...], b: tuple[int, ...]) -> tuple[GemmProblem, tuple[str, int]]:
        *a_batch, m, k = a if len(a) > 1 else (1, *a)
        *b_batch, depth, n = b if len(b) > 1 else (*b, 1)
        check_depth(k, depth)
        if prod(b_batch) == 1 and len(b) < max(len(a), 3):  # one weight for all: the batch joins the rows
            rows = prod(a_batch) * m
            return GemmProblem(m=rows, n=n, k=k, dtype=self._type()), ("a_h", prod(a[1:-1]))
        rank = max(len(a_batch), len(b_batch))
        sizes = list(map(max, *([1] * (rank - len(batch)) + batch for batch in (a_batch, b_batch))))
        problem = GemmProblem(batch=prod(sizes), m=m, n=n, k=k, dtype=self._type())
        shared = [name for name, batch in (("a", a_batch), ("b", b_batch)) if prod(batch) == 1 < prod(sizes)]
        strides = {name: (0, *problem.tensors[name].strides[1:]) for name in shared}
        return problem.with_strides(strides), ("batch_count", prod(sizes[1:]))
