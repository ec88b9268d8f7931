"""PyTorch models on this library: `convert(model)`, and the custom ops `torch.ops.miopen_ir.*` behind it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

try:
    import torch
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError("miopen_ir.torch needs PyTorch: pip install 'miopen-ir[torch]'") from missing
from torch import Tensor, nn

from miopen_ir.api.layer import Conv
from miopen_ir.torch.ops import as_array, as_tensor, pairs

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d", "convert"]

Model = TypeVar("Model", bound=nn.Module)


class _Forward:
    """What replaces the computation in PyTorch's convolution layers."""

    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        left_to_right = self._reversed_padding_repeated_twice  # the last axis first, as `pad` takes them
        padding = [amount for pair in reversed(pairs(left_to_right)) for amount in pair]
        if self.padding_mode != "zeros":
            input, padding = nn.functional.pad(input, left_to_right, self.padding_mode), [0] * len(padding)
        return _convolve(self, input, weight, bias, padding, self.output_padding)


class _Transposed:
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        geometry = (self.stride, self.padding, self.kernel_size, len(self.stride), self.dilation)
        extra = self._output_padding(input, output_size, *geometry)
        padding = [amount for amount in self.padding for _ in range(2)]
        return _convolve(self, input, self.weight, self.bias, padding, extra)


class Conv1d(_Forward, nn.Conv1d):
    """`torch.nn.Conv1d` on this library."""


class Conv2d(_Forward, nn.Conv2d):
    """`torch.nn.Conv2d` on this library."""


class Conv3d(_Forward, nn.Conv3d):
    """`torch.nn.Conv3d` on this library."""


class ConvTranspose1d(_Transposed, nn.ConvTranspose1d):
    """`torch.nn.ConvTranspose1d` on this library."""


class ConvTranspose2d(_Transposed, nn.ConvTranspose2d):
    """`torch.nn.ConvTranspose2d` on this library."""


class ConvTranspose3d(_Transposed, nn.ConvTranspose3d):
    """`torch.nn.ConvTranspose3d` on this library."""


_LAYERS = (Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d)
_REPLACEMENTS: dict[Any, Any] = {layer.__bases__[1]: layer for layer in _LAYERS}


def convert(model: Model, *, winograd: bool = True, constant_filters: bool = False) -> Model:
    """Moves the model's convolution layers and their gradients to this library, in place, and returns it.

    Parameters, hooks and the `state_dict` stay as they are. With `constant_filters`, calls that need no
    gradient prepare each filter once, and again when PyTorch reports a change: a write through `.data` or
    a NumPy view is then missed.
    """
    for name, layer in model.named_modules():
        stock = next((kind for kind in _REPLACEMENTS if isinstance(layer, kind)), None)
        if stock is None:
            continue
        state = vars(layer)
        state["_miopen_ir_winograd"] = winograd
        state["_miopen_ir_filter"] = _ConstantFilter() if constant_filters else None
        if type(layer) is stock:
            layer.__class__ = _REPLACEMENTS[stock]
        elif not isinstance(layer, _LAYERS):
            _convert_subclass(name, layer, stock)
    return model


def _convert_subclass(name: str, layer: Any, stock: Any) -> None:
    """A subclass, such as weight norm makes, keeps its class. The instance gets our method."""
    method = "forward" if layer.transposed else "_conv_forward"
    inherited = {n for n in ("forward", method) if getattr(type(layer), n) is getattr(stock, n)}
    if method in inherited:
        setattr(layer, method, partial(getattr(_REPLACEMENTS[stock], method), layer))
    if inherited != {"forward", method}:
        kind = type(layer).__name__
        warnings.warn(f"layer '{name}' ({kind}) has its own forward, and may stay on PyTorch", stacklevel=3)


class _ConstantFilter:
    """A `Conv` for as long as its parameters do not change."""

    def __init__(self) -> None:
        self._kept: tuple[object, object, Conv[Any]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return (_ConstantFilter, ())

    def __call__(self, x: Tensor, w: Tensor, bias: Tensor | None, winograd: bool, *geometry: Any) -> Tensor:
        parameters = [w.detach()] if bias is None else [w.detach(), bias.detach()]
        key = ([(p.data_ptr(), p._version, p.dtype, p.shape, p.stride()) for p in parameters], geometry)
        kept = self._kept
        if kept is None or kept[0] != key:
            layer = Conv(as_array(w), None if bias is None else as_array(bias), *geometry, winograd=winograd)
            kept = self._kept = (key, parameters, layer)  # held, so that no other tensor gets their address
        return as_tensor(kept[2](as_array(x)))


def _may_bypass_the_op(x: Tensor, parameters: list[Tensor]) -> bool:
    """Autograd and tracers must see the op, and an inference tensor keeps no count of its changes."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or type(x) is not Tensor or x.is_meta:
        return False
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, *parameters))
    return not needs_gradient and not any(tensor.is_inference() for tensor in parameters)


def _convolve(
    layer: Any, x: Tensor, w: Tensor, bias: Tensor | None, padding: list[int], extra: Sequence[int]
) -> Tensor:
    if x.dim() == w.dim() - 1:
        return _convolve(layer, x.unsqueeze(0), w, bias, padding, extra).squeeze(0)
    if torch.is_autocast_enabled("cpu"):
        dtype = torch.get_autocast_dtype("cpu")
        x, w, bias = x.to(dtype), w.to(dtype), None if bias is None else bias.to(dtype)
    winograd, constant = vars(layer).get("_miopen_ir_winograd", True), vars(layer).get("_miopen_ir_filter")
    if constant and not layer.transposed and _may_bypass_the_op(x, [w] if bias is None else [w, bias]):
        y: Tensor = constant(x, w, bias, winograd, layer.stride, pairs(padding), layer.dilation, layer.groups)
        return y
    geometry = (layer.stride, padding, layer.dilation, layer.groups, layer.transposed, extra, winograd)
    y = torch.ops.miopen_ir.conv.default(x, w, bias, *geometry)
    return y
