"""Integer convolutions and matrix products with zero points.

Subtracting a zero point would widen an operand past 8 bits. So the bytes are multiplied as they are, and the
zero points are taken out of the i32 sums, in a map that becomes part of the epilogue. Over K terms:

    sum((x - zx) * (w - zw)) = sum(x * w) - zx * sum(w - zw) - zw * sum(x)

With constant weights, the second term is a constant that joins the bias. The third is a product with ones.
It is left out if the weights have no zero point, as is usual. Padding reads as `zx`, which stands for zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue

from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.tensor_builder import Pairs, TensorBuilder
from miopen_ir.dialect.types import shape_of
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType


def integer_conv(
    b: TensorBuilder,
    x: SSAValue,
    w: SSAValue,
    x_zero_point: int,
    w_zero_points: SSAValue | None = None,
    bias: SSAValue | None = None,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Pairs,
    groups: int = 1,
) -> SSAValue:
    """The i32 convolution of two tensors of i8 or u8, each less its zero point, plus an i32 `bias`.

    `w_zero_points` and `bias` have one value for each output channel, or one for all.
    """
    channels, *per_channel = shape_of(w)
    axes = len(per_channel) - 1

    def by_channel(vector: SSAValue | None, trailing: int) -> SSAValue | None:
        return vector and b.reshape(b.broadcast(vector, [channels]), [channels, *[1] * trailing])

    padded = b.pad(x, [(0, 0), (0, 0), *padding], fill=x_zero_point)
    conv = partial(
        b.conv, padded, strides=strides, dilations=dilations, padding=[(0, 0)] * axes, groups=groups
    )
    sums = conv(w)
    offsets = _offsets(b, w, range(1, axes + 2), x_zero_point, by_channel(w_zero_points, axes + 1), bias)
    x_sums = None
    if w_zero_points is not None:
        batch, _, *pixels = shape_of(sums)
        by_group = b.reshape(conv(b.full([groups, *per_channel], 1, DType.I8)), [batch, groups, 1, *pixels])
        repeated = b.broadcast(by_group, [batch, groups, channels // groups, *pixels])
        x_sums = b.reshape(repeated, shape_of(sums))
    return _corrected(b, sums, by_channel(offsets, axes), x_sums, by_channel(w_zero_points, axes))


def integer_matmul(
    b: TensorBuilder,
    x: SSAValue,
    w: SSAValue,
    x_zero_point: int,
    w_zero_points: SSAValue | None = None,
    bias: SSAValue | None = None,
) -> SSAValue:
    """`numpy.matmul` in the same way. `w_zero_points` and `bias` have a value for each column, or one."""
    *batch, _, columns = shape_of(w)
    offsets = _offsets(b, w, [len(batch)], x_zero_point, w_zero_points, bias)
    if offsets is not None and x_zero_point:
        offsets = b.reshape(offsets, [*batch, 1, columns])
    x_sums = w_zero_points and b.reduce(Combiner.SUM, x, [len(shape_of(x)) - 1], True, DType.I32)
    return _corrected(b, b.matmul(x, w), offsets, x_sums, w_zero_points)


def _offsets(
    b: TensorBuilder,
    w: SSAValue,
    summed_axes: Sequence[int],
    x_zero_point: int,
    w_zero_points: SSAValue | None,
    bias: SSAValue | None,
) -> SSAValue | None:
    """`bias - zx * sum(w - zw)` for each channel, or None if that is zero."""
    if not x_zero_point:
        return bias
    if w_zero_points is not None:
        w = b.map(lambda value, zero: _as_i32(value) - _as_i32(zero), w, w_zero_points)
    w_sums = b.reduce(Combiner.SUM, w, summed_axes, dtype=DType.I32)
    if bias is None:
        return b.map(lambda total: total * -x_zero_point, w_sums)
    return b.map(lambda total, added: added - total * x_zero_point, w_sums, bias)


def _corrected(
    b: TensorBuilder,
    sums: SSAValue,
    offsets: SSAValue | None,
    x_sums: SSAValue | None,
    w_zero_points: SSAValue | None,
) -> SSAValue:
    if offsets is not None:
        sums = b.map(lambda total, offset: total + offset, sums, offsets)
    if x_sums is not None and w_zero_points is not None:
        sums = b.map(lambda total, x_sum, zero: total - x_sum * _as_i32(zero), sums, x_sums, w_zero_points)
    return sums


def _as_i32(value: scalar.Scalar) -> scalar.Scalar:
    return scalar.convert(value, DType.I32)
