"""The convolution calls. Shapes and meanings are PyTorch's; layouts come from the arrays' strides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from miopen_ir.api.conv_shapes import read_conv_shapes
from miopen_ir.api.dispatch import dispatch
from miopen_ir.api.keywords import ArrayT, BatchNorm, ConvKeywords, Padding, PerAxis
from miopen_ir.api.operation import Operation, with_epilogue, with_residual
from miopen_ir.api.quantization import Quantization, with_quantization
from miopen_ir.model.epilogue import Activation
from miopen_ir.model.problem import Direction


def conv(
    x: ArrayT,
    w: ArrayT,
    bias: ArrayT | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    out: ArrayT | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    activation: Activation | None = None,
    batch_norm: BatchNorm | None = None,
    residual: ArrayT | None = None,
    quantization: Quantization | None = None,
    **keywords: Unpack[ConvKeywords],
) -> ArrayT:
    """Convolves `x`, of shape (N, C, *spatial), with `w`, of shape (K, C / groups, *taps).

    Returns `activation(batch_norm(alpha * sum + beta * out + bias) + residual)`, in `out` or in a new array
    with the layout of `x`. `residual` broadcasts against the result, and may be `out` itself. `padding` is an
    int, one int or `(before, after)` pair per axis, "valid" or "same".

    `activation` is "relu", "relu6", "sigmoid", "tanh", "silu", "gelu", "gelu_tanh", "hardswish", "mish",
    "hardsigmoid", "leaky_relu", "elu", `("leaky_relu", slope)`, `("elu", alpha)` or `("clip", low, high)`.
    With `quantization`, bytes and an int32 bias give bytes, as in ONNX's QLinearConv.
    The other keywords are `flip`, `input_cast`, `filter_cast`, `winograd`, `matrix_instructions`,
    `workspace_limit`, `arch`, `perf_config`, `device` and `dynamic`.
    """
    settings = (Direction.FORWARD, stride, padding, dilation, groups)
    operands = {"input": x, "filter": w}
    operation = Operation(read_conv_shapes, ("x", "w"), settings, tuple(keywords.items()))
    operation = with_epilogue(operation, operands, bias, batch_norm, activation)
    operation = with_quantization(operation, operands, quantization)
    operation = with_residual(operation, operands, residual, out)
    return dispatch(operation, operands, out, alpha, beta)


def conv_transpose(
    x: ArrayT,
    w: ArrayT,
    bias: ArrayT | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    out: ArrayT | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    activation: Activation | None = None,
    batch_norm: BatchNorm | None = None,
    residual: ArrayT | None = None,
    **keywords: Unpack[ConvKeywords],
) -> ArrayT:
    """The transposed convolution of `x`, (N, C, *spatial), with `w`, (C, K / groups, *taps).

    `padding` crops the result, and "same" makes it `stride` times the input's size. The rest is as in `conv`.
    """
    settings = (Direction.FORWARD, stride, padding, dilation, groups, True, output_padding)
    operands = {"input": x, "filter": w}
    operation = Operation(read_conv_shapes, ("x", "w"), settings, tuple(keywords.items()))
    operation = with_epilogue(operation, operands, bias, batch_norm, activation)
    operation = with_residual(operation, operands, residual, out)
    return dispatch(operation, operands, out, alpha, beta)


def conv_backward_data(
    dy: ArrayT,
    w: ArrayT,
    input_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    transposed: bool = False,
    output_padding: PerAxis = 0,
    out: ArrayT | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    **keywords: Unpack[ConvKeywords],
) -> ArrayT:
    """The gradient of `x` in `conv(x, w, ...)`, or with `transposed` in `conv_transpose`, laid out as `dy`.

    Every element is written, also those that no tap reaches.
    """
    direction = Direction.BACKWARD_DATA
    settings = (direction, stride, padding, dilation, groups, transposed, output_padding, input_shape)
    operation = Operation(read_conv_shapes, ("dy", "w"), settings, tuple(keywords.items()))
    return dispatch(operation, {"output": dy, "filter": w}, out, alpha, beta)


def conv_backward_weight(
    x: ArrayT,
    dy: ArrayT,
    filter_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    transposed: bool = False,
    output_padding: PerAxis = 0,
    out: ArrayT | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    **keywords: Unpack[ConvKeywords],
) -> ArrayT:
    """The gradient of `w` in `conv(x, w, ...)`, or with `transposed` in `conv_transpose`, laid out as `x`.

    The same arguments give the same bits on every run. `beta=1` adds to the gradient in `out`.
    """
    direction = Direction.BACKWARD_WEIGHT
    settings = (direction, stride, padding, dilation, groups, transposed, output_padding, filter_shape)
    operation = Operation(read_conv_shapes, ("x", "dy"), settings, tuple(keywords.items()))
    return dispatch(operation, {"input": x, "output": dy}, out, alpha, beta)


def conv_backward_bias(
    dy: ArrayT,
    *,
    out: ArrayT | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    **keywords: Unpack[ConvKeywords],
) -> ArrayT:
    """The gradient of the bias: `dy`, of shape (N, K, *spatial), summed over all but K."""
    operation = Operation(read_conv_shapes, ("dy",), (Direction.BACKWARD_BIAS,), tuple(keywords.items()))
    return dispatch(operation, {"output": dy}, out, alpha, beta)
