"""PyTorch's convolution layers, with their computation replaced by this library's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor, fx, nn

from miopen_ir.errors import ArgumentError
from miopen_ir.torch import derivatives, ops
from miopen_ir.torch.constant_filter import are_parameters
from miopen_ir.torch.shortcut import is_plain_call, needs_gradient

# The attributes in which `convert` leaves its options on a layer. Pickled models hold these names.
WINOGRAD = "_miopen_ir_winograd"
CONSTANT_FILTER = "_miopen_ir_filter"


def refuse_scripting() -> NoReturn:
    raise ArgumentError(
        "torch.jit.script cannot compile a converted layer: "
        "use torch.jit.trace or torch.compile, or call miopen_ir.torch.revert(model) first"
    )


class _Layer(nn.Module):
    """What makes PyTorch's tools treat a layer of ours as they treat the layer that it replaces."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        # `torch.fx` records a layer from `torch.nn` as one node, but would trace into any other class.
        for argument in (*arguments, *keywords.values()):
            if isinstance(argument, fx.Proxy) and isinstance(argument.tracer, fx.Tracer):
                path = argument.tracer.path_of_module(self)
                return argument.tracer.create_proxy("call_module", path, arguments, keywords)
        return super().__call__(*arguments, **keywords)

    def __prepare_scriptable__(self) -> NoReturn:
        refuse_scripting()


class ConvMixin:
    """The method that replaces the one of `nn.Conv1d`, `nn.Conv2d` and `nn.Conv3d`."""

    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # PyTorch has the amounts before and after each axis here, with the last axis first.
        amounts = self._reversed_padding_repeated_twice
        if self.padding_mode == "zeros":
            padding = list(amounts)
            padding[::2], padding[1::2] = amounts[-2::-2], amounts[::-2]
        else:
            input = nn.functional.pad(input, amounts, self.padding_mode)
            padding = [0 for _ in amounts]
        return _run_layer(self, input, weight, bias, padding, self.output_padding)


class ConvTransposeMixin:
    """The method that replaces the one of `nn.ConvTranspose1d`, `2d` and `3d`."""

    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        output_padding = self._output_padding(
            input, output_size, self.stride, self.padding, self.kernel_size, len(self.stride), self.dilation
        )
        padding = [amount for both_sides in self.padding for amount in (both_sides, both_sides)]
        return _run_layer(self, input, self.weight, self.bias, padding, output_padding)


class Conv1d(ConvMixin, nn.Conv1d, _Layer):
    """`torch.nn.Conv1d` on this library."""


class Conv2d(ConvMixin, nn.Conv2d, _Layer):
    """`torch.nn.Conv2d` on this library."""


class Conv3d(ConvMixin, nn.Conv3d, _Layer):
    """`torch.nn.Conv3d` on this library."""


class ConvTranspose1d(ConvTransposeMixin, nn.ConvTranspose1d, _Layer):
    """`torch.nn.ConvTranspose1d` on this library."""


class ConvTranspose2d(ConvTransposeMixin, nn.ConvTranspose2d, _Layer):
    """`torch.nn.ConvTranspose2d` on this library."""


class ConvTranspose3d(ConvTransposeMixin, nn.ConvTranspose3d, _Layer):
    """`torch.nn.ConvTranspose3d` on this library."""


# Each of PyTorch's own ("stock") classes, and ours that replaces it.
REPLACEMENTS: dict[Any, Any] = {
    nn.Conv1d: Conv1d,
    nn.Conv2d: Conv2d,
    nn.Conv3d: Conv3d,
    nn.ConvTranspose1d: ConvTranspose1d,
    nn.ConvTranspose2d: ConvTranspose2d,
    nn.ConvTranspose3d: ConvTranspose3d,
}


def _run_layer(
    layer: Any, x: Tensor, w: Tensor, bias: Tensor | None, padding: list[int], output_padding: Sequence[int]
) -> Tensor:
    winograd = getattr(layer, WINOGRAD, True)
    settings = ops.Settings.of(
        layer.stride, padding, layer.dilation, layer.groups, layer.transposed, output_padding, winograd
    )
    if not is_plain_call(x, w, bias):
        return convolve(x, w, bias, *settings)
    if needs_gradient(x, w, bias):
        return _with_batch_axis(derivatives.recorded_conv, x, w, bias, *settings)
    constant_filter = getattr(layer, CONSTANT_FILTER, None)
    if constant_filter is not None and not layer.transposed and are_parameters(w, bias):
        return _with_batch_axis(constant_filter, x, w, bias, settings)
    return _with_batch_axis(ops.run_conv, x, w, bias, *settings)


@fx.wrap
def convolve(x: Tensor, w: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    """The op `conv` with what `torch.nn.functional` adds to it: autocast, and inputs with no batch axis.

    Where `torch.fx` does trace into a layer, it records this function as one node.
    """
    if _is_exporting():
        return _standard_convolution(x, w, bias, ops.Settings(*settings))
    if torch.is_autocast_enabled("cpu"):
        x, w, bias = _autocast(x), _autocast(w), _autocast(bias)
    return _with_batch_axis(ops.conv, x, w, bias, *settings)


def _is_exporting() -> bool:
    """An exported model runs where this library is not, so it must hold the standard convolution."""
    # The older of the two ONNX exporters uses `torch.jit.trace`, and the newer uses `torch.export`.
    return bool(torch.compiler.is_exporting() or (torch.jit.is_tracing() and torch.onnx.is_in_onnx_export()))


def _standard_convolution(x: Tensor, w: Tensor, bias: Tensor | None, settings: ops.Settings) -> Tensor:
    """The call that the stock layer makes."""
    axes = len(settings.stride)
    before, after = settings.padding[::2], settings.padding[1::2]
    padding = before if before == after else "same"  # Only "same" gives a layer uneven padding.
    if settings.transposed:
        function = getattr(nn.functional, f"conv_transpose{axes}d")
        extra = settings.output_padding
        return function(x, w, bias, settings.stride, padding, extra, settings.groups, settings.dilation)
    function = getattr(nn.functional, f"conv{axes}d")
    return function(x, w, bias, settings.stride, padding, settings.dilation, settings.groups)


def _with_batch_axis(conv: Any, x: Tensor, w: Tensor, *rest: Any) -> Tensor:
    if x.dim() == w.dim() - 1:
        return conv(x.unsqueeze(0), w, *rest).squeeze(0)
    return conv(x, w, *rest)


def _autocast(tensor: Tensor | None) -> Tensor | None:
    """As in PyTorch, autocast leaves alone float64, integers, and tensors on other devices."""
    if tensor is None or not tensor.is_cpu or not tensor.is_floating_point() or tensor.dtype is torch.float64:
        return tensor
    return tensor.to(torch.get_autocast_dtype("cpu"))
