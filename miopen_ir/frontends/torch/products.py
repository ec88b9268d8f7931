"""Convolutions and matrix products: ATen's, and the custom ops that converted layers call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from miopen_ir.algebra.rearrange import Span
from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers.formulas import per_channel
from miopen_ir.frontends.torch.site import Handler, Site, per_axis
from miopen_ir.model.dtypes import DType
from miopen_ir.model.sizes import is_dynamic


def _product_type(site: Site) -> DType:
    if site.dtype.is_integer:
        raise ArgumentError("it multiplies booleans")
    return site.dtype


def _conv(
    site: Site,
    x: Any,
    w: Any,
    bias: Any,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool,
    output_padding: Sequence[int],
    winograd: bool = True,
) -> SSAValue:
    """`padding` holds the amounts before and after the first spatial axis, then those of the next."""
    if not winograd:
        raise ArgumentError("a layer that rules Winograd out runs on its own")
    dtype = _product_type(site)
    y = site.builder.conv(
        site.tensor(x),
        site.tensor(w),
        strides=stride,
        dilations=dilation,
        padding=list(zip(padding[::2], padding[1::2])),
        groups=groups,
        transposed=transposed,
        output_padding=output_padding if transposed else (),
        dtype=dtype if bias is None else DType.F32,
    )
    if bias is None:
        return y
    return site.map(lambda y, bias: y + bias, y, per_channel(site.builder, site.tensor(bias), y))


def conv_settings(
    axes: int,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> tuple[Any, ...]:
    """The settings of `aten.convolution`, in the order and the form in which our custom ops take them."""
    both_sides = [amount for amount in per_axis(padding, axes) for _ in range(2)]
    extra = per_axis(output_padding if transposed else 0, axes)
    return per_axis(stride, axes), both_sides, per_axis(dilation, axes), groups, transposed, extra, True


def _convolution(site: Site, x: Any, w: Any, bias: Any, *settings: Any) -> SSAValue:
    return _conv(site, x, w, bias, *conv_settings(site.result.dim() - 2, *settings))


def _conv_backward_data(
    site: Site,
    dy: Any,
    w: Any,
    input_shape: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool,
    _output_padding: Sequence[int],
    winograd: bool,
) -> SSAValue:
    """The gradient of a convolution is the transposed one, and the other way round."""
    dy, w = site.tensor(dy), site.tensor(w)
    unreached = []  # These are the last pixels of each axis, which no window covers.
    for axis, (size, count, taps) in enumerate(zip(input_shape[2:], shape_of(dy)[2:], shape_of(w)[2:])):
        covered = (count - 1) * stride[axis] + (taps - 1) * dilation[axis] + 1
        unreached.append(size + padding[2 * axis] + padding[2 * axis + 1] - covered)
    if is_dynamic(*unreached):  # The op takes numbers, so it gives the most pixels that there can be.
        unreached = [step - 1 for step in stride]
    dx = _conv(site, dy, w, None, stride, padding, dilation, groups, not transposed, unreached, winograd)
    return site.builder.slice(dx, [Span(0, size) for size in input_shape])


def _matmul(site: Site, a: Any, b: Any) -> SSAValue:
    return site.builder.matmul(site.tensor(a), site.tensor(b), _product_type(site))


def _add_matmul(site: Site, added: Any, a: Any, b: Any, beta: float, alpha: float) -> SSAValue:
    _product_type(site)
    product = site.builder.matmul(site.tensor(a), site.tensor(b), DType.F32)
    if beta == 0:  # PyTorch then ignores even a NaN in the added tensor.
        return site.map(lambda product: product * alpha, product)
    if (alpha, beta) == (1, 1):
        return site.map(lambda product, added: product + added, product, added)
    return site.map(lambda product, added: product * alpha + added * beta, product, added)


HANDLERS: dict[str, Handler] = {
    "aten.convolution": _convolution,
    "miopen_ir.conv": _conv,
    "miopen_ir.conv_backward_data": _conv_backward_data,
    "aten.mm.default": _matmul,
    "aten.bmm.default": _matmul,
    "aten.addmm.default": _add_matmul,
    "aten.baddbmm.default": _add_matmul,
}
