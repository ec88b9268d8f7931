"""TOSA's convolutions and matrix products. Its images have their channels last."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np
from xdsl.ir import Operation, SSAValue

from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing import known
from miopen_ir.frontends.importing.importer import Handler, Importer, Value, integers, shape, steps
from miopen_ir.frontends.importing.loop_nest import elementwise
from miopen_ir.frontends.importing.transposed import transposed_conv
from miopen_ir.frontends.tosa.operands import zero_points
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType, numpy_type


def channels_first(importer: Importer, image: SSAValue) -> SSAValue:
    last = len(shape_of(image)) - 1
    return importer.builder.transpose(image, [0, last, *range(1, last)])


def channels_last(importer: Importer, image: SSAValue) -> SSAValue:
    return importer.builder.transpose(image, [0, *range(2, len(shape_of(image))), 1])


def pairs(op: Operation, name: str, axes: int) -> list[tuple[int, int]]:
    """The amounts before and after each spatial axis."""
    amounts = integers(op, name, 2 * axes)
    return list(zip(amounts[::2], amounts[1::2]))


Product = Callable[[SSAValue, SSAValue, DType], SSAValue]
"""Multiplies an op's first two operands, or others of their shapes, and gives a result of the type."""


def _less_zero_points(
    importer: Importer, op: Operation, first: int, product: Product, dtype: DType
) -> SSAValue:
    """The product of the two operands, less the zero points that are the operands from `first` on.

    An i8 less its zero point no longer fits an i8. So (x - p)(w - q) is multiplied out, into
    xw - pw - xq + pq. Padding adds zeros to each of these, as TOSA means it to.
    """
    sides = []
    for operand, zero in zip(op.operands[:2], zero_points(importer, op, first)):
        tensor = importer.tensor(operand)
        parts = [(1, tensor)]
        if zero:
            filled = np.broadcast_to(np.array(zero, numpy_type(dtype_of(tensor))), shape_of(tensor))
            parts.append((-1, importer.stored(filled)))
        sides.append(parts)
    left, right = sides
    (_, total), *corrections = [
        (x_sign * w_sign, product(x, w, dtype)) for x_sign, x in left for w_sign, w in right
    ]
    for sign, correction in corrections:
        total = importer.builder.map(operator.add if sign > 0 else operator.sub, total, correction)
    return total


def _with_bias(importer: Importer, op: Operation, product: Product) -> Value:
    """Adds the bias to the product, and rounds once. The zero points follow the bias among the operands."""
    dtype, bias = dtype_of(op.results[0]), importer.value(op.operands[2])
    if not isinstance(bias, SSAValue) and known.single_value(bias) == 0:
        return _less_zero_points(importer, op, 3, product, dtype)
    return elementwise(
        importer,
        lambda total, bias: scalar.convert(total + scalar.convert(bias, dtype.accumulator), dtype),
        _less_zero_points(importer, op, 3, product, dtype.accumulator),
        bias,
    )


def _convolution(importer: Importer, op: Operation) -> Value:
    builder, axes = importer.builder, 3 if op.name == "tosa.conv3d" else 2

    def product(x: SSAValue, w: SSAValue, dtype: DType) -> SSAValue:
        if op.name == "tosa.depthwise_conv2d":
            height, width, groups, multiplier = shape_of(w)
            w = builder.reshape(builder.transpose(w, [2, 3, 0, 1]), [groups * multiplier, 1, height, width])
        else:
            groups = 1 if op.get_attr_or_prop("group") is None else steps(op, "group", 1)[0]
            w = channels_first(importer, w)
        result = builder.conv(
            channels_first(importer, x),
            w,
            strides=steps(op, "stride", axes),
            dilations=steps(op, "dilation", axes),
            padding=pairs(op, "pad", axes),
            groups=groups,
            dtype=dtype,
        )
        return channels_last(importer, result)

    return _with_bias(importer, op, product)


def _transposed_convolution(importer: Importer, op: Operation) -> Value:
    """`out_pad` adds pixels to the uncropped result, and crops it where it is negative."""
    strides, added = steps(op, "stride", 2), pairs(op, "out_pad", 2)

    def product(x: SSAValue, w: SSAValue, dtype: DType) -> SSAValue:
        lengths = [
            (pixels - 1) * stride + taps + sum(pair)
            for pixels, taps, stride, pair in zip(shape_of(x)[1:3], shape_of(w)[1:3], strides, added)
        ]
        result = transposed_conv(
            importer.builder,
            channels_first(importer, x),
            importer.builder.transpose(w, [3, 0, 1, 2]),
            strides=strides,
            dilations=[1, 1],
            starts=[-before for before, _ in added],
            lengths=lengths,
            dtype=dtype,
        )
        return channels_last(importer, result)

    return _with_bias(importer, op, product)


def _matmul(importer: Importer, op: Operation) -> Value:
    if any(len(shape(importer.value(operand))) != 3 for operand in op.operands[:2]):
        raise ArgumentError("both operands must have three dimensions")
    return _less_zero_points(importer, op, 2, importer.builder.matmul, dtype_of(op.results[0]))


def _fully_connected(importer: Importer, op: Operation) -> Value:
    builder = importer.builder
    return _with_bias(
        importer, op, lambda x, w, dtype: builder.matmul(x, builder.transpose(w, [1, 0]), dtype)
    )


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("tosa.conv2d", "tosa.conv3d", "tosa.depthwise_conv2d"), _convolution),
    "tosa.transpose_conv2d": _transposed_convolution,
    "tosa.matmul": _matmul,
    "tosa.fully_connected": _fully_connected,
}
