"""The convolution or GEMM of one ONNX node, be it a standard op or one of ONNX Runtime's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Layout
from miopen_ir.model.problem import ConvProblem, Epilogue, GemmProblem
from miopen_ir.workloads.findings import Found, PerSample, check_depth
from miopen_ir.workloads.flags import shorten
from miopen_ir.workloads.layout_names import read_layout

Shape = tuple[int, ...]

# ONNX Runtime's ops on channels in blocks. Their shapes read as NCHW, with the channels rounded up.
BLOCKED_DOMAIN = "com.microsoft.nchwc"
CHANNELS_LAST_DOMAIN = "com.ms.internal.nhwc"


class Operands(NamedTuple):
    """Which of an op's inputs are its weights and its bias. The data is always the first."""

    weights: int = 1
    bias: int | None = 2


CONVOLUTIONS = {
    **dict.fromkeys(("Conv", "ConvTranspose", "FusedConv", "NhwcConv", "NhwcFusedConv"), Operands()),
    "ConvInteger": Operands(bias=None),
    "QLinearConv": Operands(weights=3, bias=8),
    "QLinearConvTranspose": Operands(weights=3, bias=8),
}
GEMMS = {"Gemm": Operands(), "FusedGemm": Operands(), "QGemm": Operands(weights=3, bias=6)}
MATMULS = {
    **dict.fromkeys(("MatMul", "MatMulInteger", "FusedMatMul", "TransposeMatMul"), Operands(bias=None)),
    **dict.fromkeys(("MatMulIntegerToFloat", "DynamicQuantizeMatMul", "MatMulNBits"), Operands(bias=None)),
    "QLinearMatMul": Operands(weights=3, bias=None),
}
# By the numbers of ONNX's TensorProto.DataType. Unsigned bytes read as signed ones.
_TYPES = {1: DType.F32, 2: DType.I8, 3: DType.I8, 10: DType.F16, 16: DType.BF16, 18: DType.FP8, 20: DType.BF8}


@dataclass(frozen=True)
class Value:
    """A tensor's type. A dimension that is not known is a string, and an unknown rank makes `dims` None."""

    element_type: int
    dims: tuple[int | str, ...] | None


class UnknownShapeError(ArgumentError):
    """A node needs the shape of a tensor that shape inference did not reach."""


def channels_first(shape: Shape) -> Shape:
    return (shape[0], shape[-1], *shape[1:-1])


def channels_last(shape: Shape) -> Shape:
    return (shape[0], *shape[2:], shape[1])


@dataclass
class Node:
    """A NodeProto, and the types of the values that it can see."""

    proto: Any
    values: dict[str, Value]

    def attribute(self, name: str, default: Any = None) -> Any:
        import onnx

        found = (onnx.helper.get_attribute_value(item) for item in self.proto.attribute if item.name == name)
        return next(found, default)

    def has_input(self, index: int | None) -> bool:
        return index is not None and index < len(self.proto.input) and bool(self.proto.input[index])

    def shape(self, index: int) -> Shape:
        name = self.proto.input[index]
        dims = self.values[name].dims if name in self.values else None
        sizes = tuple(dim for dim in dims or () if isinstance(dim, int))
        if sizes != dims:
            raise UnknownShapeError(f"the shape of {shorten(name)} is not known")
        return sizes

    def element_type(self, index: int) -> int:
        return self.values[self.proto.input[index]].element_type

    @property
    def is_channels_last(self) -> bool:
        is_named_so = self.proto.op_type.startswith("Nhwc") or self.proto.domain == CHANNELS_LAST_DOMAIN
        return is_named_so or bool(self.attribute("channels_last"))

    def _dtype(self) -> DType:
        # This op takes floats, but rounds them to the type of its weights before it multiplies.
        number = self.element_type(1 if self.proto.op_type == "DynamicQuantizeMatMul" else 0)
        if number not in _TYPES:
            raise ArgumentError(f"ONNX's element type {number} is not supported")
        return _TYPES[number]

    def convolution(self) -> ConvProblem:
        operands = CONVOLUTIONS[self.proto.op_type]
        data, weights = self.shape(0), self.shape(operands.weights)
        rank, groups = len(data) - 2, self.attribute("group", 1)
        layouts: dict[str, Any] = {}
        if self.is_channels_last:
            data = channels_first(data)
            layouts = {f"{name}_layout": read_layout("NHWC", name, rank) for name in ("input", "output")}
        if self.proto.op_type == "NhwcConv":  # The other channels-last ops keep ONNX's order for the filter.
            weights = channels_first(weights)
            layouts["filter_layout"] = read_layout("NHWC", "filter", rank)
        transposed = self.proto.op_type.endswith("Transpose")
        if transposed:
            channels, out_channels = weights[0], weights[1] * groups
        else:
            channels, out_channels = weights[1] * groups, weights[0]
        if self.proto.domain == BLOCKED_DOMAIN and data[1] < channels:
            # The filter was rounded up to whole blocks, and the data shows the true number of channels.
            is_depthwise = groups == channels == out_channels
            channels = data[1]
            if is_depthwise:
                groups = out_channels = channels
        if channels != data[1]:
            raise ArgumentError(f"the data has {data[1]} channels, but the filter is for {channels}")
        stride = tuple(self.attribute("strides", [1] * rank))
        dilation = tuple(self.attribute("dilations", [1] * rank))
        reach = [(taps - 1) * step + 1 for taps, step in zip(weights[2:], dilation)]
        padding, output_padding = self._padding(data[2:], reach, stride, transposed)
        return ConvProblem(
            batch=data[0],
            in_channels=channels,
            out_channels=out_channels,
            groups=groups,
            input_size=data[2:],
            filter_size=weights[2:],
            stride=stride,
            dilation=dilation,
            padding=padding,
            transposed=transposed,
            output_padding=output_padding,
            dtype=self._dtype(),
            epilogue=Epilogue(bias=self.has_input(operands.bias)),
            **layouts,
        )

    def _padding(
        self, sizes: Shape, reach: list[int], strides: Shape, transposed: bool
    ) -> tuple[tuple[tuple[int, int], ...], Shape]:
        """The padding and the output padding. `reach` is how many pixels the dilated filter spans."""
        rank, mode = len(sizes), self.attribute("auto_pad", b"NOTSET")
        output_padding = list(self.attribute("output_padding", [0] * rank))
        output_size = self.attribute("output_shape", [])[-rank:]
        if not output_size and mode not in (b"SAME_UPPER", b"SAME_LOWER"):
            pads = [0] * 2 * rank if mode == b"VALID" else self.attribute("pads", [0] * 2 * rank)
            return tuple(zip(pads[:rank], pads[rank:])), tuple(output_padding)
        padding = []
        for axis, (size, stride) in enumerate(zip(sizes, strides)):
            if transposed:
                wanted = output_size[axis] if output_size else size * stride
                total = (size - 1) * stride + output_padding[axis] + reach[axis] - wanted
                output_padding[axis] += max(-total, 0)
            else:
                wanted = (size + stride - 1) // stride
                total = (wanted - 1) * stride + reach[axis] - size
            smaller, larger = max(total, 0) // 2, (max(total, 0) + 1) // 2
            padding.append((smaller, larger) if mode == b"SAME_UPPER" else (larger, smaller))
        return tuple(padding), tuple(output_padding)

    def gemm(self) -> GemmProblem:
        operands = GEMMS[self.proto.op_type]
        a_order = "km" if self.attribute("transA") else "mk"
        b_order = "nk" if self.attribute("transB") else "kn"
        a = dict(zip(a_order, self.shape(0), strict=True))
        b = dict(zip(b_order, self.shape(operands.weights), strict=True))
        check_depth(a["k"], b["k"])
        # A row that is simply added is a bias. Anything else is the C of alpha * A B + beta * C.
        added = self.shape(operands.bias) if operands.bias and self.has_input(operands.bias) else None
        is_bias = added in ((b["n"],), (1, b["n"])) and self.attribute("beta", 1) == 1
        return GemmProblem(
            m=a["m"],
            n=b["n"],
            k=a["k"],
            dtype=self._dtype(),
            a_layout=Layout("g" + a_order),
            b_layout=Layout("g" + b_order),
            epilogue=Epilogue(bias=is_bias),
        )

    def gemm_command(self, number: int, name: str) -> Found:
        problem = self.gemm()
        flags = Found.of(number, problem).flags
        if not problem.dtype.is_integer:  # In a quantized GEMM, alpha is part of the scales.
            has_c = self.has_input(GEMMS[self.proto.op_type].bias) and not problem.epilogue.bias
            beta = self.attribute("beta", 1.0) if has_c else 0.0
            flags = flags.updated({"alpha": self.attribute("alpha", 1.0), "beta": beta})
        return Found(number, flags, name, PerSample("a_h", 1))

    def matmul_shapes(self) -> tuple[Shape, Shape]:
        """The operands' shapes, after the transposes that ONNX Runtime has folded into the op."""
        if self.proto.op_type == "MatMulNBits":  # Its weights are packed, so attributes give their shape.
            return self.shape(0), (self.attribute("K"), self.attribute("N"))
        shapes = []
        for letter, index in (("A", 0), ("B", MATMULS[self.proto.op_type].weights)):
            shape = self.shape(index)
            if self.attribute(f"transBatch{letter}"):  # The rows are stored in front of the batch.
                shape = (*shape[1:-1], shape[0], shape[-1])
            if self.attribute(f"trans{letter}") and len(shape) > 1:
                shape = (*shape[:-2], shape[-1], shape[-2])
            shapes.append(shape)
        return shapes[0], shapes[1]

    def matmul_command(self, number: int, name: str) -> Found:
        a, b = self.matmul_shapes()
        *a_batch, m, k = a if len(a) > 1 else (1, *a)
        *b_batch, depth, n = b if len(b) > 1 else (*b, 1)
        check_depth(k, depth)
        problem = GemmProblem(
            m=m,
            n=n,
            k=k,
            dtype=self._dtype(),
            a_layout=Layout("gkm" if self.attribute("transA") else "gmk"),
            b_layout=Layout("gnk" if self.attribute("transB") else "gkn"),
        )
        # If all of A's matrices meet the same B, and lie one below the other, they are one tall matrix.
        shares_b = prod(b_batch) == 1 and len(b) < max(len(a), 3)
        if shares_b and not (a_batch and self.attribute("transA")):
            problem, per_sample = replace(problem, m=prod(a_batch) * m), PerSample("a_h", prod(a[1:-1]))
        else:
            batch = broadcast(tuple(a_batch), tuple(b_batch))
            problem = replace(problem, batch=prod(batch))
            per_sample = PerSample("batch_count", prod(batch[1:]))
            for operand, own_batch in (("a", a_batch), ("b", b_batch)):
                if prod(own_batch) == 1 < prod(batch):
                    problem = problem.with_strides({operand: (0, *problem.tensors[operand].strides[1:])})
        flags = Found.of(number, problem).flags.updated({"alpha": self.attribute("alpha", 1.0)})
        return Found(number, flags, name, per_sample)


def broadcast(first: Shape, second: Shape) -> Shape:
    rank = max(len(first), len(second))
    first, second = ((1,) * (rank - len(shape)) + shape for shape in (first, second))
    return tuple(map(max, first, second))
