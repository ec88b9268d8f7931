"""Pooling, as a reduction over a view of the windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.tensor_builder import Pairs, TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing.known import single_value
from miopen_ir.frontends.layers.formulas import map_in_f32
from miopen_ir.frontends.layers.reductions import divided_by_count
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.support.integers import ceil_div


@dataclass(frozen=True)
class Window:
    """Slides over the last `len(taps)` dimensions. `padding` holds before and after for each of them."""

    taps: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: Pairs
    ceil_mode: bool = False
    """Whether a last window that overhangs the padding counts. It never does if it starts after the image."""

    def __post_init__(self) -> None:
        steps = [*self.taps, *self.strides, *self.dilations]
        lengths = set(map(len, (self.taps, self.strides, self.dilations, self.padding)))
        is_cropped = any(amount < 0 for pair in self.padding for amount in pair)
        if len(lengths) != 1 or not steps or any(step < 1 for step in steps) or is_cropped:
            raise ArgumentError(
                f"a window of {list(self.taps)} cannot have the strides {list(self.strides)}, "
                f"the dilations {list(self.dilations)} and the padding {list(self.padding)}"
            )

    def pixels(self, x: SSAValue) -> tuple[int, ...]:
        return shape_of(x)[-len(self.taps) :]

    def counts(self, x: SSAValue) -> list[int]:
        """How many windows there are along each axis."""
        counts = []
        for axis, size in enumerate(self.pixels(x)):
            stride, (before, after) = self.strides[axis], self.padding[axis]
            room = before + size + after - ((self.taps[axis] - 1) * self.dilations[axis] + 1)
            last = ceil_div(room, stride) if self.ceil_mode else room // stride
            if self.ceil_mode and not is_dynamic(size) and last * stride >= before + size:
                last -= 1
            elif self.ceil_mode and is_dynamic(size) and room + stride > before + size:
                last = (before + size - 1) // stride  # The padding has room for a window that starts there.
            counts.append(last + 1)
        if len(counts) != len(self.taps) or any(count < 1 for count in counts):
            raise ArgumentError(f"a window of {list(self.taps)} does not fit into {list(shape_of(x))}")
        return counts

    def view(self, builder: TensorBuilder, x: SSAValue, fill: float) -> SSAValue:
        before = [amount for amount, _ in self.padding]
        return builder.windows(x, self.counts(x), self.taps, self.strides, self.dilations, before, fill)

    def tap_axes(self, x: SSAValue) -> range:
        """The dimensions of `view` that run over one window."""
        return range(len(shape_of(x)), len(shape_of(x)) + len(self.taps))


def max_pool(builder: TensorBuilder, x: SSAValue, window: Window) -> SSAValue:
    windows = window.view(builder, x, Combiner.MAX.identity(dtype_of(x)))
    return builder.reduce(Combiner.MAX, windows, window.tap_axes(x))


def max_pool_positions(builder: TensorBuilder, x: SSAValue, maxima: SSAValue, window: Window) -> SSAValue:
    """Where in its channel each of `maxima` first stands, as an i32 that counts pixels in row-major order."""
    pixels, nowhere = window.pixels(x), Combiner.MIN.identity(DType.I32)
    positions = builder.constant(np.arange(prod(pixels), dtype=np.int32).reshape(pixels))

    def position_if_largest(value: Scalar, largest: Scalar, position: Scalar) -> Scalar:
        # A NaN is the maximum of any window that holds one.
        is_less = scalar.compare("slt" if dtype_of(x).is_integer else "ult", value, largest)
        if value.is_float:
            is_less = scalar.apply("arith.andi", is_less, scalar.compare("ord", value, value))
        return scalar.select(is_less, nowhere, position)

    candidates = builder.map(
        position_if_largest,
        window.view(builder, x, 0),
        builder.reshape(maxima, (*shape_of(maxima), *[1] * len(pixels))),
        window.view(builder, positions, nowhere),
    )
    return builder.reduce(Combiner.MIN, candidates, window.tap_axes(x))


def sum_pool(builder: TensorBuilder, x: SSAValue, window: Window) -> SSAValue:
    """The result is f32."""
    return builder.reduce(Combiner.SUM, window.view(builder, x, 0), window.tap_axes(x), dtype=DType.F32)


def average_pool(builder: TensorBuilder, x: SSAValue, window: Window, count_padding: bool) -> SSAValue:
    return window_means(builder, sum_pool(builder, x, window), x, window, count_padding, dtype_of(x))


def window_means(
    builder: TensorBuilder, sums: SSAValue, x: SSAValue, window: Window, count_padding: bool, dtype: DType
) -> SSAValue:
    """Divides the sums of the windows of `x`. Taps beyond the padding, as with `ceil_mode`, never count."""
    counted = []
    if is_dynamic(*window.pixels(x)):
        return _divided_at_run_time(builder, sums, x, window, count_padding, dtype)
    for axis, (size, count) in enumerate(zip(window.pixels(x), window.counts(x))):
        before, after = window.padding[axis]
        starts = np.arange(count) * window.strides[axis] - before
        taps = np.add.outer(starts, np.arange(window.taps[axis]) * window.dilations[axis])
        low, high = (-before, size + after) if count_padding else (0, size)
        counted.append(((low <= taps) & (taps < high)).sum(axis=1))
    # A dilated window can miss the image altogether. Its average is zero.
    divisors = np.maximum(reduce(np.multiply.outer, counted), 1).astype(np.float32)
    if (divisor := single_value(divisors)) is not None:
        return map_in_f32(builder, lambda total: total / divisor.item(), [sums], dtype)
    return map_in_f32(builder, lambda total, n: total / n, [sums, builder.constant(divisors)], dtype)


def _divided_at_run_time(
    builder: TensorBuilder, sums: SSAValue, x: SSAValue, window: Window, count_padding: bool, dtype: DType
) -> SSAValue:
    """Where windows differ, pooling an image of ones counts their taps."""
    if not window.ceil_mode and (count_padding or not any(map(any, window.padding))):
        return divided_by_count(builder, sums, prod(window.taps), dtype)
    counted = window.padding if count_padding else [(0, 0)] * len(window.taps)
    ones = builder.full([size + sum(pair) for size, pair in zip(window.pixels(x), counted)], 1, DType.F32)
    before = [own[0] - pair[0] for own, pair in zip(window.padding, counted)]
    windows = builder.windows(ones, window.counts(x), window.taps, window.strides, window.dilations, before)
    divisors = builder.reduce(Combiner.SUM, windows, window.tap_axes(ones))
    return map_in_f32(
        builder, lambda total, n: total / scalar.apply("arith.maximumf", n, 1), [sums, divisors], dtype
    )
