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

ZeroPoint = int | SSAValue
"""A tensor is an i32 that is known only at run time."""


def integer_conv(
    b: TensorBuilder,
    x: SSAValue,
    w: SSAValue,
    x_zero_point: ZeroPoint,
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

    padded = _padded(b, x, [(0, 0), (0, 0), *padding], x_zero_point)
    conv = partial(
        b.conv, padded, strides=strides, dilations=dilations, padding=[(0, 0)] * axes, groups=groups
    )
    sums = conv(w)
    w_sums = _sums(b, w, by_channel(w_zero_points, axes + 1), range(1, axes + 2)) if x_zero_point else None
    offsets = _offsets(b, w_sums, x_zero_point, bias)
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
    x_zero_point: ZeroPoint,
    w_zero_points: SSAValue | None = None,
    bias: SSAValue | None = None,
) -> SSAValue:
    """`numpy.matmul` in the same way. The zero points and `bias` broadcast against the result."""
    *batch, _, columns = shape_of(w)
    w_sums = (
        b.reshape(_sums(b, w, w_zero_points, [len(batch)]), [*batch, 1, columns]) if x_zero_point else None
    )
    x_sums = w_zero_points and b.reduce(Combiner.SUM, x, [len(shape_of(x)) - 1], True, DType.I32)
    return _corrected(b, b.matmul(x, w), _offsets(b, w_sums, x_zero_point, bias), x_sums, w_zero_points)


def _padded(b: TensorBuilder, x: SSAValue, amounts: Pairs, zero_point: ZeroPoint) -> SSAValue:
    """A view's fill is compiled in, so padding with a zero point of the run takes a copy."""
    if isinstance(zero_point, int):
        return b.pad(x, amounts, fill=zero_point)
    if not any(map(any, amounts)):
        return x
    is_outside = b.pad(b.full(shape_of(x), 0, DType.I8), amounts, fill=1)

    def filled(value: scalar.Scalar, outside: scalar.Scalar, zero: scalar.Scalar) -> scalar.Scalar:
        return scalar.convert(_as_i32(value) + _as_i32(outside) * zero, value.type)

    return b.map(filled, b.pad(x, amounts), is_outside, zero_point)


def _sums(b: TensorBuilder, w: SSAValue, zero_points: SSAValue | None, axes: Sequence[int]) -> SSAValue:
    """`sum(w - zw)` for each channel."""
    if zero_points is not None:
        w = b.map(lambda value, zero: _as_i32(value) - _as_i32(zero), w, zero_points)
    return b.reduce(Combiner.SUM, w, axes, dtype=DType.I32)


def _offsets(
    b: TensorBuilder, w_sums: SSAValue | None, x_zero_point: ZeroPoint, bias: SSAValue | None
) -> SSAValue | None:
    """`bias - zx * w_sums`, or None if that is zero."""
    if w_sums is None:
        return bias
    zero = b.full([], x_zero_point, DType.I32) if isinstance(x_zero_point, int) else x_zero_point
    if bias is None:
        return b.map(lambda total, zero: total * -zero, w_sums, zero)
    return b.map(lambda total, zero, added: added - total * zero, w_sums, zero, bias)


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
