"""The result types of the ops that ONNX Runtime's optimizer puts in a model.

ONNX's own shape inference does not know these ops, and would stop at the first one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from miopen_ir.workloads.onnx_node import (
    BLOCKED_DOMAIN,
    CONVOLUTIONS,
    GEMMS,
    MATMULS,
    Node,
    Shape,
    Value,
    broadcast,
    channels_first,
    channels_last,
)

_FLOAT = 1  # In ONNX's TensorProto.DataType.
_BLOCK_SIZES = (16, 8)  # The channels in an NCHWc block, which depend on the processor and are not stored.
_SHAPE_PRESERVING = frozenset(
    [
        *("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "BiasAdd", "BiasSoftmax", "BiasDropout"),
        *("LayerNormalization", "SimplifiedLayerNormalization", "GroupNorm", "RotaryEmbedding"),
        *("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "SkipGroupNorm"),
        *("BatchNormalization", "InstanceNormalization", "LRN", "MemcpyFromHost", "MemcpyToHost"),
        *("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QuantizeLinear", "DequantizeLinear"),
    ]
)
# These ops have a second result with the shape of the first: the sum before it is normalized.
_SUM_OUTPUT = {"SkipLayerNormalization": 3, "SkipSimplifiedLayerNormalization": 3, "SkipGroupNorm": 1}
# The result has the element type of the first input, or for these ops of another one.
_INPUT_WITH_RESULT_TYPE = {
    "QuantizeLinear": 2,
    "DequantizeLinear": 1,
    "QLinearConcat": 1,
    "MatMulIntegerToFloat": 2,
    "EmbedLayerNormalization": 2,
}


def drop_filler_channels(graph: Any) -> None:
    """Gives the filter of each NCHWc convolution the number of output channels that it had at first.

    ONNX Runtime fills the last block of channels up with filters of zeros. Only the shape is corrected here.
    """
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    filters = {
        proto.input[1]
        for proto in graph.node
        if (proto.domain, proto.op_type) == (BLOCKED_DOMAIN, "Conv")
        and Node(proto, {}).attribute("group", 1) == 1
    }
    for name in filters & tensors.keys():
        weights, channels = np.frombuffer(tensors[name].raw_data, np.float32), tensors[name].dims[0]
        for block in _BLOCK_SIZES:
            if channels % block == 0:
                # Whatever the order of the other axes, the channels of a block are stored innermost.
                last_block = weights.reshape(channels // block, -1, block)[-1]
                used = len(np.trim_zeros(last_block.any(axis=0), "b"))
                if 0 < used < block:
                    tensors[name].dims[0] = channels - block + used
                    break


def result_types(node: Node) -> dict[str, Value]:
    """The types of the node's results by their names, or nothing if the op is not known here."""
    op, outputs = node.proto.op_type, node.proto.output
    shape = _result_shape(node)
    if shape is None:
        return {}
    typed_like = _INPUT_WITH_RESULT_TYPE.get(op, 0)
    element_type = node.element_type(typed_like if node.has_input(typed_like) else 0)
    if op == "QGemm" and not node.has_input(7):  # Without a scale for the result, that is not quantized.
        element_type = _FLOAT
    indices = [0, _SUM_OUTPUT.get(op, 0)]
    return {outputs[index]: Value(element_type, shape) for index in indices if index < len(outputs)}


def _result_shape(node: Node) -> Shape | None:
    op = node.proto.op_type
    if op in _SHAPE_PRESERVING:
        return node.shape(0)
    if op in CONVOLUTIONS:
        shape = node.convolution().output_shape
        return channels_last(shape) if node.is_channels_last else shape
    if op in GEMMS:
        return node.gemm().m, node.gemm().n
    if op in MATMULS:
        a, b = node.matmul_shapes()
        columns = b[-1:] if len(b) > 1 else ()
        return *broadcast(a[:-2], b[:-2]), *a[-2:-1], *columns
    if op.endswith(("MaxPool", "AveragePool")):
        if node.is_channels_last:
            return channels_last(_pooled(node, channels_first(node.shape(0))))
        return _pooled(node, node.shape(0))
    return _rearranged_shape(node)


def _rearranged_shape(node: Node) -> Shape | None:
    match node.proto.op_type:
        case "ReorderInput":
            return channels_first(node.shape(0)) if node.is_channels_last else node.shape(0)
        case "ReorderOutput":
            batch, _, *pixels = node.shape(0)
            shape = (batch, node.attribute("channels"), *pixels)
            return channels_last(shape) if node.is_channels_last else shape
        case "Upsample":
            return tuple(size * scale for size, scale in zip(node.shape(0), node.attribute("scales")))
        case "QLinearAdd" | "QLinearMul":  # Each operand is followed by its scale and its zero point.
            return broadcast(node.shape(0), node.shape(3))
        case "QLinearConcat":
            parts = [node.shape(index) for index in range(2, len(node.proto.input), 3)]
            axis, sizes = node.attribute("axis"), list(parts[0])
            sizes[axis] = sum(part[axis] for part in parts)
            return tuple(sizes)
        case "BiasSplitGelu":
            return *node.shape(0)[:-1], node.shape(0)[-1] // 2
        case "EmbedLayerNormalization":
            return *node.shape(0), node.shape(2)[-1]
        case "Attention":  # The weights hold those of the queries, the keys and the values side by side.
            widths = node.attribute("qkv_hidden_sizes") or [node.shape(1)[-1] // 3]
            return *node.shape(0)[:-1], widths[-1]
        case "MultiHeadAttention" if node.has_input(2) and len(node.shape(2)) == 3:
            return *node.shape(0)[:2], node.shape(2)[-1]
    return None


def _pooled(node: Node, shape: Shape) -> Shape:
    """The result of pooling a tensor whose channels come first."""
    batch, channels, *sizes = shape
    rank = len(sizes)
    if "Global" in node.proto.op_type:
        return batch, channels, *[1] * rank
    strides = node.attribute("strides", [1] * rank)
    dilations, pads = node.attribute("dilations", [1] * rank), node.attribute("pads", [0] * 2 * rank)
    pooled = []
    for axis, (size, taps, stride) in enumerate(zip(sizes, node.attribute("kernel_shape"), strides)):
        room = size + pads[axis] + pads[rank + axis] - (taps - 1) * dilations[axis] - 1
        if node.attribute("auto_pad", b"").startswith(b"SAME"):
            pooled.append((size + stride - 1) // stride)
        elif node.attribute("ceil_mode"):  # The last window may be partial, but must start in the data.
            pooled.append(min(room + stride - 1, size + pads[axis] - 1) // stride + 1)
        else:
            pooled.append(room // stride + 1)
    return batch, channels, *pooled
