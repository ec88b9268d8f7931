"""The convolutions as PyTorch custom ops, with gradients of any order and shapes for tracing.

`padding` is flat: before and after for the first spatial axis, then for the next.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from miopen_ir.api import convolution
from miopen_ir.api.forms import Form, axis_order, packed_form
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType, numpy_type

_GEOMETRY = (
    "int[] stride, int[] padding, int[] dilation, int groups, bool transposed, int[] output_padding, "
    "bool winograd"
)
_GEOMETRY_NAMES = tuple(argument.split()[1] for argument in _GEOMETRY.split(", "))
_NO_GRADIENTS = (None,) * len(_GEOMETRY_NAMES)
_ops = torch.ops.miopen_ir


def as_array(tensor: Tensor) -> NDArray[Any]:
    """The same memory, with the same strides."""
    if not tensor.is_cpu:
        raise ArgumentError(f"tensors must be on the CPU, but one is on {tensor.device}")
    array: NDArray[Any]
    if tensor.dtype in (torch.float32, torch.float16):
        array = tensor.numpy(force=True)
    elif tensor.dtype is torch.bfloat16:
        array = tensor.detach().view(torch.int16).numpy().view(numpy_type(DType.BF16))
    else:
        raise ArgumentError(f"tensors must be float32, float16 or bfloat16, but one is {tensor.dtype}")
    return array


def as_tensor(array: NDArray[Any]) -> Tensor:
    if array.dtype.kind != "f":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def pairs(padding: Sequence[int]) -> tuple[tuple[int, int], ...]:
    return tuple(zip(padding[::2], padding[1::2]))


def _keywords(geometry: Sequence[Any]) -> dict[str, Any]:
    given = {n: tuple(v) if isinstance(v, list) else v for n, v in zip(_GEOMETRY_NAMES, geometry)}
    return given | {"padding": pairs(given["padding"])}


def _conv(x: Tensor, w: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    keywords = _keywords(geometry)
    arrays = as_array(x), as_array(w), None if bias is None else as_array(bias)
    if keywords.pop("transposed"):
        return as_tensor(convolution.conv_transpose(*arrays, **keywords))
    del keywords["output_padding"]
    return as_tensor(convolution.conv(*arrays, **keywords))


def _backward_data(dy: Tensor, w: Tensor, shape: list[int], *geometry: Any) -> Tensor:
    arrays = as_array(dy), as_array(w)
    return as_tensor(convolution.conv_backward_data(*arrays, tuple(shape), **_keywords(geometry)))


def _backward_weight(x: Tensor, dy: Tensor, shape: list[int], *geometry: Any) -> Tensor:
    arrays = as_array(x), as_array(dy)
    return as_tensor(convolution.conv_backward_weight(*arrays, tuple(shape), **_keywords(geometry)))


def _backward_bias(dy: Tensor) -> Tensor:
    return as_tensor(convolution.conv_backward_bias(as_array(dy)))


def _fake_result(activation: Tensor, shape: Sequence[int]) -> Tensor:
    """With the strides that the real result has, since a compiled graph relies on them."""
    byte = np.dtype(np.uint8)
    order = axis_order(Form(tuple(activation.shape), activation.stride(), byte))
    return activation.new_empty_strided(shape, packed_form(shape, order, byte).byte_strides)


def _fake_conv(x: Tensor, w: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    stride, padding, dilation, groups, transposed, extra, _ = geometry
    shape = [x.shape[0], w.shape[1] * groups if transposed else w.shape[0]]
    for axis, (size, taps) in enumerate(zip(x.shape[2:], w.shape[2:])):
        reach = dilation[axis] * (taps - 1) + 1 - padding[2 * axis] - padding[2 * axis + 1]
        step = stride[axis]
        shape.append((size - 1) * step + reach + extra[axis] if transposed else (size - reach) // step + 1)
    return _fake_result(x, shape)


def _fake_gradient(activation: Tensor, _: Tensor, shape: list[int], *geometry: Any) -> Tensor:
    return _fake_result(activation, shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.geometry = inputs[3:]


# Each op is linear in both of its operands, and its gradients are the other two ops.
def _conv_gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    (x, w), needed = ctx.saved_tensors, ctx.needs_input_grad
    dx = _ops.conv_backward_data(dy, w, x.shape, *ctx.geometry) if needed[0] else None
    dw = _ops.conv_backward_weight(x, dy, w.shape, *ctx.geometry) if needed[1] else None
    return (dx, dw, _ops.conv_backward_bias(dy) if needed[2] else None, *_NO_GRADIENTS)


def _backward_data_gradients(ctx: Any, x: Tensor) -> tuple[Tensor | None, ...]:
    (dy, w), needed = ctx.saved_tensors, ctx.needs_input_grad
    of_dy = _ops.conv(x, w, None, *ctx.geometry) if needed[0] else None
    of_w = _ops.conv_backward_weight(x, dy, w.shape, *ctx.geometry) if needed[1] else None
    return (of_dy, of_w, None, *_NO_GRADIENTS)


def _backward_weight_gradients(ctx: Any, w: Tensor) -> tuple[Tensor | None, ...]:
    (x, dy), needed = ctx.saved_tensors, ctx.needs_input_grad
    of_x = _ops.conv_backward_data(dy, w, x.shape, *ctx.geometry) if needed[0] else None
    of_dy = _ops.conv(x, w, None, *ctx.geometry) if needed[1] else None
    return (of_x, of_dy, None, *_NO_GRADIENTS)


def _save_shape(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
    ctx.shape = inputs[0].shape


def _backward_bias_gradient(ctx: Any, bias: Tensor) -> Tensor:
    return bias.reshape(-1, *[1] * (len(ctx.shape) - 2)).expand(ctx.shape)


def _register(
    signature: str,
    run: Callable[..., Tensor],
    fake: Callable[..., Tensor],
    gradients: Callable[..., Any],
    save: Callable[..., None] = _save,
) -> None:
    name, _, arguments = f"miopen_ir::{signature}".partition("(")
    torch.library.define(name, f"({arguments} -> Tensor")
    torch.library.impl(name, "default", run)
    torch.library.register_fake(name, fake)
    torch.library.register_autograd(name, gradients, setup_context=save)


_register(f"conv(Tensor x, Tensor w, Tensor? bias, {_GEOMETRY})", _conv, _fake_conv, _conv_gradients)
_register(
    f"conv_backward_data(Tensor dy, Tensor w, SymInt[] input_shape, {_GEOMETRY})",
    _backward_data,
    _fake_gradient,
    _backward_data_gradients,
)
_register(
    f"conv_backward_weight(Tensor x, Tensor dy, SymInt[] filter_shape, {_GEOMETRY})",
    _backward_weight,
    _fake_gradient,
    _backward_weight_gradients,
)
_register(
    "conv_backward_bias(Tensor dy)",
    _backward_bias,
    lambda dy: dy.new_empty(dy.shape[1]),
    _backward_bias_gradient,
    _save_shape,
)
