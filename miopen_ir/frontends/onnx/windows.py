"""Convolution and pooling, which share the attributes that place a window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.tensor_builder import Pairs
from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers import pooling
from miopen_ir.frontends.layers.pooling import Window
from miopen_ir.frontends.layers.reductions import mean
from miopen_ir.frontends.onnx.call import Call, Lowering, f32
from miopen_ir.frontends.onnx.values import FLOATS
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar, apply
from miopen_ir.model.sizes import positive_part

_LARGEST_EXACT_DIVIDEND = 2**20  # Beyond this, a division in f32 could round up to the next whole number.
_SAME = ("SAME_UPPER", "SAME_LOWER")


def _auto_pad(call: Call) -> str:
    return call.choice("auto_pad", ("NOTSET", "VALID", *_SAME)) if call.attribute("auto_pad") else "NOTSET"


def _halves(call: Call, total: int) -> tuple[int, int]:
    """Splits an axis's padding. Only SAME_UPPER puts the odd pixel at the end."""
    smaller = positive_part(total) // 2
    larger = positive_part(total) - smaller
    return (smaller, larger) if _auto_pad(call) == "SAME_UPPER" else (larger, smaller)


def _explicit_window(call: Call, taps: Sequence[int]) -> Window:
    axes = len(taps)
    if axes != call.rank - 2 or axes < 1 or call.integers("kernel_shape", taps) != list(taps):
        shape = call.integers("kernel_shape", taps)
        raise ArgumentError(
            f"a window of {shape} does not fit its inputs, of which the first is {call.shape()}"
        )
    pads = call.integers("pads", [0] * 2 * axes)
    strides, dilations = call.integers("strides", [1] * axes), call.integers("dilations", [1] * axes)
    padding = list(zip(pads[:axes], pads[axes:]))
    return Window(taps, strides, dilations, padding, bool(call.attribute("ceil_mode")))


def _reaches(window: Window) -> list[int]:
    """How many pixels the dilated window spans along each axis."""
    return [(taps - 1) * dilation + 1 for taps, dilation in zip(window.taps, window.dilations)]


def window_of(call: Call, taps: Sequence[int]) -> Window:
    """The window of a convolution or a pooling, with `auto_pad` worked out."""
    window = _explicit_window(call, taps)
    if _auto_pad(call) in _SAME:
        axes = zip(call.shape()[2:], window.strides, _reaches(window))
        totals = [(size - 1) // stride * stride + reach - size for size, stride, reach in axes]
        window = replace(window, padding=[_halves(call, total) for total in totals], ceil_mode=False)
    _check_pads(call, window.padding)
    return window


def _check_pads(call: Call, padding: Pairs) -> None:
    """Some converters write `pads` as well as `auto_pad`. Runtimes differ on which one wins."""
    pads, mode = call.integers("pads"), _auto_pad(call)
    automatic = [amount for side in zip(*padding) for amount in side] if mode in _SAME else []
    if mode != "NOTSET" and any(pads) and pads != automatic:
        raise ArgumentError(f"its pads {pads} contradict its auto_pad {mode}")


def _with_bias(call: Call, sums: SSAValue) -> SSAValue:
    if not call.has(2):
        return sums
    channels = shape_of(sums)[1]
    if call.shape(2) != (channels,):
        raise ArgumentError(f"its bias must have the shape [{channels}], but has {list(call.shape(2))}")
    bias = call.reshaped(call.value(2), (channels, *[1] * (call.rank - 2)))
    return call.map(lambda total, bias: total + bias, f32(sums), bias)


def _conv(call: Call) -> SSAValue:
    window = window_of(call, call.shape(1)[2:])
    sums = call.builder.conv(
        call.tensor(0),
        call.tensor(1),
        strides=window.strides,
        dilations=window.dilations,
        padding=window.padding,
        groups=call.attribute("group"),
        dtype=DType.F32 if call.has(2) else None,
    )
    return _with_bias(call, sums)


def _conv_transpose(call: Call) -> SSAValue:
    window = _explicit_window(call, call.shape(1)[2:])
    pixels, padding = call.shape()[2:], list(window.padding)
    extras = call.integers("output_padding", [0] * len(pixels))
    wanted = call.integers("output_shape")[-len(pixels) :]
    zeros = [(0, 0)] * call.rank
    for axis, (size, stride, reach) in enumerate(zip(pixels, window.strides, _reaches(window))):
        uncropped = (size - 1) * stride + reach + extras[axis]
        if wanted:
            padding[axis] = _halves(call, uncropped - wanted[axis])
            extras[axis] += max(wanted[axis] - uncropped, 0)
        elif _auto_pad(call) in _SAME:
            padding[axis] = _halves(call, uncropped - size * stride)
    _check_pads(call, padding)
    for axis, (stride, dilation) in enumerate(zip(window.strides, window.dilations)):
        if extras[axis] >= max(stride, dilation):
            # Our op cannot grow by so much. What `padding` does not crop again is zeros that no tap reaches.
            before, after = padding[axis]
            padding[axis] = before, max(after - extras[axis], 0)
            zeros[axis + 2], extras[axis] = (0, max(extras[axis] - after, 0)), 0
    sums = call.builder.conv(
        call.tensor(0),
        call.tensor(1),
        strides=window.strides,
        dilations=window.dilations,
        padding=padding,
        groups=call.attribute("group"),
        transposed=True,
        output_padding=extras,
        dtype=DType.F32 if call.has(2) else None,
    )
    return _with_bias(call, call.builder.pad(sums, zeros))


def pooling_window(call: Call) -> Window:
    """The global kinds of pooling have one window, which is the whole image."""
    is_global = call.node.op.startswith("Global")
    return window_of(call, call.shape()[2:] if is_global else call.integers("kernel_shape"))


def _max_pool(call: Call) -> list[SSAValue]:
    x, window = call.tensor(), pooling_window(call)
    maxima = pooling.max_pool(call.builder, x, window)
    return [maxima, _flat_indices(call, x, maxima, window)] if call.wants(1) else [maxima]


def _flat_indices(call: Call, x: SSAValue, maxima: SSAValue, window: Window) -> SSAValue:
    """ONNX counts through the whole input, and with `storage_order` through each image's columns first."""
    batch, channels, *pixels = call.shape()
    if prod(call.shape()) > Combiner.MIN.identity(DType.I32):
        raise ArgumentError("its indices do not fit into 32 bits")
    positions = pooling.max_pool_positions(call.builder, x, maxima, window)
    if call.attribute("storage_order"):
        positions = call.builder.map(lambda at: _by_columns(at, pixels), positions)
    starts = np.arange(batch * channels, dtype=np.int32) * np.int32(prod(pixels))
    starts = starts.reshape(batch, channels, *[1] * len(pixels))
    return call.builder.map(lambda at, start: at + start, positions, call.builder.constant(starts))


def _by_columns(position: Scalar, pixels: Sequence[int]) -> Scalar:
    """Renumbers a pixel from row-major to column-major order. Formulas can divide only floats."""
    if prod(pixels) > _LARGEST_EXACT_DIVIDEND:
        raise ArgumentError(
            f"with storage_order=1 an image may have {_LARGEST_EXACT_DIVIDEND} pixels at most"
        )
    renumbered = scalar.constant(0, DType.I32)
    for axis in range(len(pixels)):
        stride = prod(pixels[axis + 1 :])
        coordinate = scalar.convert((scalar.convert(position, DType.F32) + 0.5) / stride, DType.I32)
        position -= coordinate * stride
        renumbered += coordinate * prod(pixels[:axis])
    return renumbered


def _average_pool(call: Call) -> SSAValue:
    count_padding = bool(call.attribute("count_include_pad"))
    return pooling.average_pool(call.builder, call.tensor(), pooling_window(call), count_padding)


def _lp_pool(call: Call) -> SSAValue:
    p = call.attribute("p")

    def power(x: Scalar) -> Scalar:
        return x * x if p == 2 else apply("math.powf", apply("math.absf", x), p)

    def root(total: Scalar) -> Scalar:
        return apply("math.sqrt", total) if p == 2 else apply("math.powf", total, 1 / p)

    powers = call.map(power, call.value(), dtype=np.dtype(np.float32))
    return call.map(root, f32(pooling.sum_pool(call.builder, powers, pooling_window(call))))


def _global_average_pool(call: Call) -> SSAValue:
    return mean(call.builder, call.tensor(), range(2, call.rank), keep_dims=True)


def _global_max_pool(call: Call) -> SSAValue:
    return call.builder.reduce(Combiner.MAX, call.tensor(), range(2, call.rank), keep_dims=True)


LOWERINGS = {
    "Conv": Lowering(_conv, folds=False),
    "ConvTranspose": Lowering(_conv_transpose, folds=False),
    "MaxPool": Lowering(_max_pool, FLOATS | {"int8", "uint8"}, folds=False),
    "AveragePool": Lowering(_average_pool, folds=False),
    "LpPool": Lowering(_lp_pool, folds=False),
    "GlobalMaxPool": Lowering(_global_max_pool, folds=False),
    "GlobalAveragePool": Lowering(_global_average_pool, folds=False),
    "GlobalLpPool": Lowering(_lp_pool, folds=False),
}
