"""TOSA's convolutions and matrix products. Its images have their channels last."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation, SSAValue

from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing import known
from miopen_ir.frontends.importing.importer import Handler, Importer, Value, integers, steps
from miopen_ir.frontends.importing.loop_nest import elementwise
from miopen_ir.frontends.importing.transposed import transposed_conv
from miopen_ir.frontends.tosa.operands import zero_points
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType


def channels_first(importer: Importer, image: SSAValue) -> SSAValue:
    last = len(shape_of(image)) - 1
    return importer.builder.transpose(image, [0, last, *range(1, last)])


def channels_last(importer: Importer, image: SSAValue) -> SSAValue:
    return importer.builder.transpose(image, [0, *range(2, len(shape_of(image))), 1])


def pairs(op: Operation, name: str, axes: int) -> list[tuple[int, int]]:
    """The amounts before and after each spatial axis."""
    amounts = integers(op, name, 2 * axes)
    return list(zip(amounts[::2], amounts[1::2]))


def _factors(importer: Importer, op: Operation, first_zero_point: int) -> list[SSAValue]:
    """The two operands, less their zero points. Padding then adds zeros, as TOSA means it to."""
    factors = [importer.tensor(operand) for operand in op.operands[:2]]
    zeros = zero_points(importer, op, first_zero_point)
    if not any(zeros):
        return factors

    def shifted(tensor: SSAValue, zero: float) -> SSAValue:
        return importer.builder.map(lambda x: scalar.convert(x, dtype_of(tensor).accumulator) - zero, tensor)

    return list(map(shifted, factors, zeros))


def _with_bias(importer: Importer, op: Operation, product: Callable[[DType], SSAValue]) -> Value:
    """Adds the bias to `product`, which is given the type to compute in, and rounds once."""
    dtype, bias = dtype_of(op.results[0]), importer.value(op.operands[2])
    if not isinstance(bias, SSAValue) and known.single_value(bias) == 0:
        return product(dtype)
    return elementwise(
        importer,
        lambda total, bias: scalar.convert(total + scalar.convert(bias, dtype.accumulator), dtype),
        product(dtype.accumulator),
        bias,
    )


def _convolution(importer: Importer, op: Operation) -> Value:
    builder, (x, w) = importer.builder, _factors(importer, op, 3)
    axes, groups = 3 if op.name == "tosa.conv3d" else 2, 1
    if op.name == "tosa.depthwise_conv2d":
        height, width, groups, multiplier = shape_of(w)
        w = builder.reshape(builder.transpose(w, [2, 3, 0, 1]), [groups * multiplier, 1, height, width])
    else:
        w = channels_first(importer, w)
        if op.get_attr_or_prop("group") is not None:
            (groups,) = steps(op, "group", 1)

    def product(dtype: DType) -> SSAValue:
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
    x, w = _factors(importer, op, 3)
    strides, added = steps(op, "stride", 2), pairs(op, "out_pad", 2)
    lengths = [
        (pixels - 1) * stride + taps + sum(pair)
        for pixels, taps, stride, pair in zip(shape_of(x)[1:3], shape_of(w)[1:3], strides, added)
    ]

    def product(dtype: DType) -> SSAValue:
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
    a, b = _factors(importer, op, 2)
    if len(shape_of(a)) != 3 or len(shape_of(b)) != 3:
        raise ArgumentError("both operands must have three dimensions")
    return importer.builder.matmul(a, b, dtype_of(op.results[0]))


def _fully_connected(importer: Importer, op: Operation) -> Value:
    builder, (x, w) = importer.builder, _factors(importer, op, 3)
    return _with_bias(importer, op, lambda dtype: builder.matmul(x, builder.transpose(w, [1, 0]), dtype))


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("tosa.conv2d", "tosa.conv3d", "tosa.depthwise_conv2d"), _convolution),
    "tosa.transpose_conv2d": _transposed_convolution,
    "tosa.matmul": _matmul,
    "tosa.fully_connected": _fully_connected,
}
