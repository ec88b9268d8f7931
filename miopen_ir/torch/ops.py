"""The custom ops `torch.ops.miopen_ir.*`: their signatures, their results' shapes, and how they run.

Each op has two functions here. `_new_*` checks the operands and allocates the result, which is all that
tracers and meta tensors need. `_run_*` then has this library fill the result.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from miopen_ir import runtime
from miopen_ir.api import convolution
from miopen_ir.errors import ArgumentError
from miopen_ir.torch.tensors import as_array, new_result

if TYPE_CHECKING:
    from miopen_ir.runtime import Device

LIBRARY = torch.library.Library("miopen_ir", "DEF")
IMPLEMENTATIONS: dict[Any, Callable[..., Tensor]] = {}
"""For each op, the function that runs it on ordinary tensors."""

_KEPT_OUTPUT_FORMS = 1024
_output_forms: dict[Hashable, tuple[Sequence[int], Sequence[int]]] = {}  # Each is a shape and strides.


@cache
def default_device() -> Device:
    """The tensors are in the host's memory, and the native route shares PyTorch's threads."""
    return runtime.preferred_device(consider_gpus=False)


class Settings(NamedTuple):
    """The arguments that the three convolution ops take after their first three.

    `padding` is flat: the amounts before and after the first spatial axis, then those of the next.
    """

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int
    transposed: bool
    output_padding: Sequence[int]
    winograd: bool

    @staticmethod
    def of(
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int],
        groups: int,
        transposed: bool,
        output_padding: Sequence[int],
        winograd: bool,
    ) -> Settings:
        """Settings that hold tuples, and so can be a key. The dispatcher passes lists."""
        return Settings(
            tuple(stride),
            tuple(padding),
            tuple(dilation),
            groups,
            transposed,
            tuple(output_padding),
            winograd,
        )

    def keywords(self) -> dict[str, Any]:
        """The keywords that all of the library's convolution calls take."""
        return {
            "stride": tuple(self.stride),
            "padding": tuple(zip(self.padding[::2], self.padding[1::2])),
            "dilation": tuple(self.dilation),
            "groups": self.groups,
            "winograd": self.winograd,
            "device": default_device(),
        }

    def gradient_keywords(self) -> dict[str, Any]:
        """The keywords of `conv_backward_data` and `conv_backward_weight`."""
        return self.keywords() | {"transposed": self.transposed, "output_padding": tuple(self.output_padding)}


_SETTINGS_SCHEMA = (
    "int[] stride, int[] padding, int[] dilation, int groups, bool transposed, int[] output_padding, "
    "bool winograd"
)


def _check_operands(first: Tensor, second: Tensor, third: Tensor | None, settings: Settings) -> None:
    """Refuses operands that do not belong together, or from which no result's shape follows."""
    for other in (second, third):
        if other is not None and (other.device, other.dtype) != (first.device, first.dtype):
            raise ArgumentError(
                f"tensors must have one type and device, but one is {first.dtype} on {first.device} "
                f"and one is {other.dtype} on {other.device}"
            )
    axes = len(settings.stride)
    if first.dim() != axes + 2 or second.dim() != axes + 2:
        raise ArgumentError(
            f"a {axes}-D convolution takes tensors of {axes + 2} dimensions, "
            f"but their shapes are {tuple(first.shape)} and {tuple(second.shape)}"
        )
    lengths_fit = len(settings.padding) == 2 * axes and len(settings.dilation) == axes
    if not lengths_fit or (settings.transposed and len(settings.output_padding) != axes):
        raise ArgumentError(f"each axis needs two paddings and one of every other setting, but {settings}")
    if any(step < 1 for step in settings.stride):
        raise ArgumentError(f"strides must be positive, but they are {tuple(settings.stride)}")


def _output_size(axis: int, input_size: int, taps: int, settings: Settings) -> int:
    window = settings.dilation[axis] * (taps - 1) + 1
    padding = settings.padding[2 * axis] + settings.padding[2 * axis + 1]
    stride = settings.stride[axis]
    if settings.transposed:
        return (input_size - 1) * stride + window - padding + settings.output_padding[axis]
    return (input_size + padding - window) // stride + 1


def new_output(x: Tensor, w: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    """The uninitialized result of `conv`. `rest` is the fields of `Settings`, here and below."""
    settings = Settings(*rest)
    _check_operands(x, w, bias, settings)
    in_channels, out_channels = w.shape[1] * settings.groups, w.shape[0]
    if settings.transposed:
        in_channels, out_channels = out_channels, in_channels
    if x.shape[1] != in_channels:
        raise ArgumentError(f"x has {x.shape[1]} channels, but the filter takes {in_channels}")
    sizes = [
        _output_size(axis, input_size, taps, settings)
        for axis, (input_size, taps) in enumerate(zip(x.shape[2:], w.shape[2:]))
    ]
    if any(size < 1 for size in sizes):
        raise ArgumentError(
            f"x, of shape {tuple(x.shape)}, is too small for a filter of shape {tuple(w.shape)}: "
            f"the output's size would be {tuple(sizes)}"
        )
    return new_result(x, [x.shape[0], out_channels, *sizes])


def new_real_output(x: Tensor, w: Tensor, bias: Tensor | None, settings: Settings) -> Tensor:
    """`new_output` for tensors on the CPU and settings of tuples. It checks each form of call only once."""
    bias_type = None if bias is None else bias.dtype
    key = (x.shape, x.stride(), x.dtype, w.shape, w.dtype, bias_type, settings)
    if (form := _output_forms.get(key)) is not None:
        return x.new_empty_strided(*form)
    y = new_output(x, w, bias, *settings)
    if len(_output_forms) >= _KEPT_OUTPUT_FORMS:
        _output_forms.clear()
    _output_forms[key] = (y.shape, y.stride())
    return y


def _new_gradient(activation: Tensor, other: Tensor, shape: Sequence[int], *rest: Any) -> Tensor:
    _check_operands(activation, other, None, Settings(*rest))
    if len(shape) != activation.dim():
        raise ArgumentError(f"the gradient's shape must have {activation.dim()} sizes, but it is {shape}")
    return new_result(activation, shape)


def _new_bias_gradient(dy: Tensor) -> Tensor:
    return dy.new_empty(dy.shape[1])


def run_conv(x: Tensor, w: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    settings = Settings.of(*rest)
    operands = (as_array(x), as_array(w), None if bias is None else as_array(bias))
    y = new_real_output(x, w, bias, settings)
    if settings.transposed:
        extra = settings.output_padding
        convolution.conv_transpose(*operands, out=as_array(y), output_padding=extra, **settings.keywords())
    else:
        convolution.conv(*operands, out=as_array(y), **settings.keywords())
    return y


def _run_backward_data(dy: Tensor, w: Tensor, shape: Sequence[int], *rest: Any) -> Tensor:
    dx = _new_gradient(dy, w, shape, *rest)
    keywords = Settings(*rest).gradient_keywords()
    convolution.conv_backward_data(as_array(dy), as_array(w), tuple(shape), out=as_array(dx), **keywords)
    return dx


def _run_backward_weight(x: Tensor, dy: Tensor, shape: Sequence[int], *rest: Any) -> Tensor:
    dw = _new_gradient(x, dy, shape, *rest)
    keywords = Settings(*rest).gradient_keywords()
    convolution.conv_backward_weight(as_array(x), as_array(dy), tuple(shape), out=as_array(dw), **keywords)
    return dw


def _run_backward_bias(dy: Tensor) -> Tensor:
    dbias = _new_bias_gradient(dy)
    convolution.conv_backward_bias(as_array(dy), out=as_array(dbias), device=default_device())
    return dbias


def _define(name: str, parameters: str, new: Callable[..., Tensor], run: Callable[..., Tensor]) -> Any:
    LIBRARY.define(f"{name}({parameters}) -> Tensor")
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")  # This dispatch key stands for every device.
    torch.library.register_fake(f"miopen_ir::{name}", new, lib=LIBRARY)
    op = getattr(torch.ops.miopen_ir, name).default
    IMPLEMENTATIONS[op] = run
    return op


conv = _define("conv", f"Tensor x, Tensor w, Tensor? bias, {_SETTINGS_SCHEMA}", new_output, run_conv)
conv_backward_data = _define(
    "conv_backward_data",
    f"Tensor dy, Tensor w, SymInt[] input_shape, {_SETTINGS_SCHEMA}",
    _new_gradient,
    _run_backward_data,
)
conv_backward_weight = _define(
    "conv_backward_weight",
    f"Tensor x, Tensor dy, SymInt[] filter_shape, {_SETTINGS_SCHEMA}",
    _new_gradient,
    _run_backward_weight,
)
conv_backward_bias = _define("conv_backward_bias", "Tensor dy", _new_bias_gradient, _run_backward_bias)
