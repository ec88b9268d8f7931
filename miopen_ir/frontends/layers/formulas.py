"""Applies formulas in f32, whatever type the tensors are stored in."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar, convert


def map_in_f32(
    builder: TensorBuilder, function: Callable[..., Scalar], inputs: Sequence[SSAValue], dtype: DType
) -> SSAValue:
    """As `TensorBuilder.map`, but `function` gets f32 values, and its result is rounded to `dtype`."""
    return builder.map(lambda *xs: convert(function(*(convert(x, DType.F32) for x in xs)), dtype), *inputs)


def per_channel(builder: TensorBuilder, values: SSAValue, image: SSAValue) -> SSAValue:
    """Shows a vector with one value for each channel so that it broadcasts against `image`."""
    shape = shape_of(image)
    if len(shape) < 2 or shape_of(values) != shape[1:2]:
        raise ArgumentError(
            f"expected one value for each channel of {list(shape)}, but found {list(shape_of(values))}"
        )
    return builder.reshape(values, (shape[1], *[1] * (len(shape) - 2)))
