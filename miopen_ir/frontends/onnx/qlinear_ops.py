"""The ops that ONNX Runtime's quantizer writes in its own domain, spelled out in standard ones.

Each dequantizes its inputs, applies a float op and quantizes the result. So a model in that form goes the
same way as one in QDQ form.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnx import helper

_DOMAIN = "com.microsoft"
_UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
_SOFTMAX_ALONG_ONE_AXIS = 13  # Before this opset, Softmax ran over all the axes from `axis` on.


class _Spelling:
    """The nodes that stand for one. An operand is three names: its integers, its scale and its zero point."""

    def __init__(self, output: str) -> None:
        self.output = output
        self.nodes: list[Any] = []

    def add(self, op: str, inputs: Sequence[str], **attributes: Any) -> str:
        result = f"{self.output} ({op} {len(self.nodes)})"
        self.nodes.append(helper.make_node(op, inputs, [result], **attributes))
        return result

    def dequantized(self, operands: Sequence[str]) -> list[str]:
        return [self.add("DequantizeLinear", operands[at : at + 3]) for at in range(0, len(operands), 3)]

    def quantized(self, floats: str, scale_and_zero_point: Sequence[str], like: str) -> None:
        """A zero point that is left out is a zero of the type of `like`."""
        scale, zero_point = [*scale_and_zero_point, "", ""][:2]
        if not zero_point:
            zero_point = self.add("CastLike", [self.add("Constant", [], value_int=0), like])
        self.add("QuantizeLinear", [floats, scale, zero_point])


def spelled_out(node: Any, opset: int) -> list[Any]:
    """Standard `NodeProto`s that mean what `node` means. There are none if it is no such op."""
    if node.domain != _DOMAIN or len(node.output) != 1 or not node.input:
        return []
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    has_old_softmax = attributes.pop("opset", opset) < _SOFTMAX_ALONG_ONE_AXIS
    if attributes.pop("channels_last", 0) or has_old_softmax != (opset < _SOFTMAX_ALONG_ONE_AXIS):
        return []
    spelling, inputs, op = _Spelling(node.output[0]), list(node.input), node.op_type.removeprefix("QLinear")
    if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        spelling.add(op, inputs, **attributes)
    elif node.op_type == "QGemm":
        _gemm(spelling, inputs, attributes)
    elif node.op_type == "QLinearConcat":
        joined = spelling.add(op, spelling.dequantized(inputs[2:]), **attributes)
        spelling.quantized(joined, inputs[:2], like=inputs[2])
    elif node.op_type == "QLinearWhere":
        chosen = spelling.add(op, [inputs[0], *spelling.dequantized(inputs[1:7])], **attributes)
        spelling.quantized(chosen, inputs[7:], like=inputs[1])
    elif op != node.op_type and op in ("Add", "Mul", *_UNARY):
        count = 3 if op in _UNARY else 6
        floats = spelling.add(op, spelling.dequantized(inputs[:count]), **attributes)
        spelling.quantized(floats, inputs[count:], like=inputs[0])
    if spelling.nodes:
        spelling.nodes[-1].output[0] = node.output[0]
    return spelling.nodes


def _gemm(spelling: _Spelling, inputs: list[str], attributes: dict[str, Any]) -> None:
    """Its bias is added to the integer sums, and its result stays float if it has no scale."""
    a, a_scale, a_zero, b, b_scale, b_zero, bias, y_scale, y_zero = [*inputs, *[""] * 9][:9]
    operands = [
        spelling.add("DequantizeLinear", [a, a_scale, a_zero]),
        spelling.add("DequantizeLinear", [b, b_scale, b_zero], axis=0 if attributes.get("transB") else 1),
    ]
    if bias:
        scale = spelling.add("Mul", [a_scale, b_scale])
        operands.append(spelling.add("DequantizeLinear", [bias, scale], axis=-1))
    floats = spelling.add("Gemm", operands, **attributes | {"beta": attributes.get("alpha", 1.0)})
    if y_scale:
        spelling.quantized(floats, [y_scale, y_zero], like=a)
