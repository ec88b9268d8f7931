"""Normalization by given moments, by batch and by groups. A scale or a bias of None is left out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers.formulas import map_in_f32, per_channel
from miopen_ir.frontends.layers.reductions import mean
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar, apply


class Moments(NamedTuple):
    """Both broadcast against the tensor that they describe."""

    mean: SSAValue
    variance: SSAValue


def moments(builder: TensorBuilder, x: SSAValue, axes: Sequence[int]) -> Moments:
    """The variance takes a second pass, because `mean(x * x) - mean(x) ** 2` cancels when the mean is big."""
    center = mean(builder, x, axes, keep_dims=True, dtype=DType.F32)
    squares = map_in_f32(builder, lambda x, center: (x - center) * (x - center), [x, center], DType.F32)
    return Moments(center, mean(builder, squares, axes, keep_dims=True))


def inverse_deviation(builder: TensorBuilder, variance: SSAValue, epsilon: float) -> SSAValue:
    return map_in_f32(
        builder, lambda variance: 1 / apply("math.sqrt", variance + epsilon), [variance], DType.F32
    )


def normalize(
    builder: TensorBuilder,
    x: SSAValue,
    statistics: Moments,
    scale: SSAValue | None,
    bias: SSAValue | None,
    epsilon: float,
) -> SSAValue:
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`. The others broadcast to the shape of x."""

    def formula(x: Scalar, center: Scalar, factor: Scalar, *affine: Scalar) -> Scalar:
        normal = (x - center) * factor
        scaled = normal if scale is None else normal * affine[0]
        return scaled if bias is None else scaled + affine[-1]

    others = [statistics.mean, inverse_deviation(builder, statistics.variance, epsilon), scale, bias]
    inputs = [builder.broadcast(other, shape_of(x)) for other in others if other is not None]
    return map_in_f32(builder, formula, [x, *inputs], dtype_of(x))


def batch_norm(
    builder: TensorBuilder,
    x: SSAValue,
    running_mean: SSAValue,
    running_variance: SSAValue,
    scale: SSAValue | None,
    bias: SSAValue | None,
    epsilon: float,
) -> SSAValue:
    """For inference. Each operand after `x` is a vector with one value for each channel."""
    statistics = Moments(per_channel(builder, running_mean, x), per_channel(builder, running_variance, x))
    scale, bias = (None if vector is None else per_channel(builder, vector, x) for vector in (scale, bias))
    return normalize(builder, x, statistics, scale, bias, epsilon)


def group_norm(
    builder: TensorBuilder,
    x: SSAValue,
    groups: int,
    scale: SSAValue | None,
    bias: SSAValue | None,
    epsilon: float,
) -> SSAValue:
    """The scale and bias have one value per channel. One group per channel is instance normalization."""
    shape = shape_of(x)
    if len(shape) < 2 or groups < 1 or shape[1] % groups:
        raise ArgumentError(f"the channels of {list(shape)} do not divide into {groups} groups")
    batch, channels, *pixels = shape
    grouped = builder.reshape(x, (batch, groups, channels // groups, *pixels))
    ones = [1] * len(pixels)

    # The result is computed in the shape of x, so that it can keep the layout of x.
    def for_each_channel(values: SSAValue) -> SSAValue:
        repeated = builder.broadcast(values, (batch, groups, channels // groups, *ones))
        return builder.reshape(repeated, (batch, channels, *ones))

    statistics = Moments(*map(for_each_channel, moments(builder, grouped, range(2, len(shape) + 1))))
    scale, bias = (None if vector is None else per_channel(builder, vector, x) for vector in (scale, bias))
    return normalize(builder, x, statistics, scale, bias, epsilon)
