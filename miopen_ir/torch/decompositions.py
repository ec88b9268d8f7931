"""The ATen ops that are traced as several simpler ones, which the importer has handlers for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.utils._pytree import tree_leaves

from miopen_ir.frontends.torch.products import conv_settings
from miopen_ir.frontends.torch.values import STORED_TYPES
from miopen_ir.torch import ops

# PyTorch has a decomposition for each of these.
_FORWARD = """
    _native_batch_norm_legit _native_batch_norm_legit_functional _weight_norm_interface addcdiv addcmul celu
    channel_shuffle glu hardshrink lerp linalg_vector_norm log_sigmoid_forward logsumexp mse_loss roll sgn
    smooth_l1_loss softshrink std
"""
_BACKWARD = """
    _log_softmax_backward_data _prelu_kernel_backward _softmax_backward_data elu_backward gelu_backward
    glu_backward hardsigmoid_backward hardswish_backward hardtanh_backward leaky_relu_backward
    log_sigmoid_backward mish_backward mse_loss_backward native_batch_norm_backward native_dropout_backward
    native_group_norm_backward native_layer_norm_backward select_backward sigmoid_backward silu_backward
    slice_backward smooth_l1_loss_backward softplus_backward tanh_backward
"""


def _convolution_backward(dy: Tensor, x: Tensor, w: Tensor, _bias_shape: object, *rest: Any) -> Any:
    """The three gradients become separate ops, since each is needed at another time."""
    *aten_settings, (needs_x, needs_w, needs_bias) = rest
    settings = conv_settings(x.dim() - 2, *aten_settings)
    return (
        ops.conv_backward_data(dy, w, x.shape, *settings) if needs_x else None,
        ops.conv_backward_weight(x, dy, w.shape, *settings) if needs_w else None,
        ops.conv_backward_bias(dy) if needs_bias else None,
    )


def _where_we_compile(decomposition: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """An op that will stay on PyTorch anyway is left whole, which is faster there."""
    tensors: Sequence[Tensor] = [x for x in tree_leaves((arguments, keywords)) if isinstance(x, Tensor)]
    if all(tensor.device.type == "cpu" and tensor.dtype in STORED_TYPES for tensor in tensors):
        return decomposition(*arguments, **keywords)
    return NotImplemented


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    table = get_decompositions([getattr(aten, name) for name in (_FORWARD + _BACKWARD).split()])
    table[aten.convolution_backward.default] = _convolution_backward
    return {op: partial(_where_we_compile, decomposition) for op, decomposition in table.items()}
