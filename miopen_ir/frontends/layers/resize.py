"""Resizing, one axis at a time.

Frameworks differ in where they place each new pixel, so the caller gives `coordinates`: for each pixel of
the result, its position in the source, where pixel i has its center at i. For PyTorch's default that is
`(arange(new) + 0.5) * old / new - 0.5`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce
from math import ceil
from operator import add, mul

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.algebra.rearrange import Span
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.frontends.layers.formulas import map_in_f32
from miopen_ir.frontends.layers.movement import pad_from_image, repeat, slice_along, take, tile
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar
from miopen_ir.model.scalar_values import Array
from miopen_ir.model.sizes import UndecidedSize, highest
from miopen_ir.support.integers import ceil_div


def _slope(coordinates: Array) -> Fraction:
    """The distance between neighbours, as the simple fraction that it was before rounding."""
    steps = max(len(coordinates) - 1, 1)
    return Fraction(float(coordinates[-1] - coordinates[0]) / steps).limit_denominator(steps + 1)


def resize_nearest(
    builder: TensorBuilder,
    x: SSAValue,
    coordinates: Mapping[int, Array],
    rounding: Callable[[Array], Array] = np.floor,
) -> SSAValue:
    """`coordinates` has an entry for each axis that changes. The result is mostly a single view."""
    for axis, positions in coordinates.items():
        indices = np.clip(rounding(positions), 0, shape_of(x)[axis] - 1)
        x = take(builder, x, axis, indices, _slope(positions))
    return x


def resize_smoothly(
    builder: TensorBuilder,
    x: SSAValue,
    coordinates: Mapping[int, Array],
    cubic: float | None = None,
    stretches: Mapping[int, float] | None = None,
    exclude_outside: bool = False,
) -> SSAValue:
    """Linear interpolation, or cubic with the coefficient `cubic`, which is -0.75 in PyTorch.

    `stretches` widens the filter along some axes, which is how antialiasing shrinks an image. A tap outside
    the image reads the edge, or with `exclude_outside` is left out.
    """
    dtype = dtype_of(x)
    for axis, positions in coordinates.items():
        size, stretch = shape_of(x)[axis], (stretches or {}).get(axis, 1)
        radius = (1 if cubic is None else 2) * stretch
        # Further out than this, a filter would miss the image, and the edge is the answer anyway.
        bounded = np.clip(positions.astype(np.float64), -0.999 * radius, size - 1 + 0.999 * radius)
        taps = np.add.outer(np.arange(ceil(2 * radius)), np.floor(bounded - radius).astype(np.int64) + 1)
        weights = _filter(np.abs(taps - bounded) / stretch, cubic)
        if exclude_outside:
            weights *= (taps >= 0) & (taps < size)
        weights = _moved_inside(weights / weights.sum(axis=0), taps, size)
        views = [take(builder, x, axis, indices, _slope(positions)) for indices in taps]
        table = builder.constant(weights.reshape(*taps.shape, *[1] * (len(shape_of(x)) - axis - 1)))
        rows = [slice_along(builder, table, 0, range(tap, tap + 1)) for tap in range(len(taps))]
        factors = [builder.reshape(row, shape_of(row)[1:]) for row in rows]
        x = map_in_f32(builder, _dot_product, [*views, *factors], DType.F32)
    return builder.convert(x, dtype)


def resize_periodically(
    builder: TensorBuilder,
    x: SSAValue,
    axis: int,
    size: int,
    scale: Fraction,
    first_taps: Array,
    weights: Array | None = None,
) -> SSAValue:
    """Resizes an axis of a run-time size to `size`, by a scale that is the same at all sizes.

    The new pixels then repeat one pattern of `scale.numerator`. `first_taps` has the first old pixel that
    each of those reads, and `weights` has a row for each tap. Without weights, that one pixel is taken.
    """
    shape, (period, step) = shape_of(x), scale.as_integer_ratio()
    count = 1 if weights is None else len(weights)
    # New pixel i reads from `(step * i + offset) // period` on.
    offset = int(np.max(first_taps * period - step * np.arange(period)))
    if not np.array_equal((step * np.arange(period) + offset) // period, first_taps):
        raise UndecidedSize("its pixels are not evenly spaced")
    before = max(-(offset // period), 0)
    after = max(highest((step * (size - 1) + offset) // period + count - shape[axis]), 0)
    x = pad_from_image(
        builder, x, [(before, after) if dim == axis else (0, 0) for dim in range(len(shape))], "edge"
    )
    repeated = repeat(builder, x, axis, period)
    starts = [offset + (before + tap) * period for tap in range(count)]
    views = [slice_along(builder, repeated, axis, Span(at, at + step * size, step)) for at in starts]
    if weights is None:
        return views[0]

    def along_axis(row: Array) -> SSAValue:
        tiled = tile(builder, builder.constant(row.astype(np.float32)), [ceil_div(size, period)])
        cut = slice_along(builder, tiled, 0, Span(0, size))
        return builder.reshape(cut, (size, *[1] * (len(shape) - axis - 1)))

    return map_in_f32(builder, _dot_product, [*views, *map(along_axis, weights)], DType.F32)


def smooth_taps(positions: Array, cubic: float | None) -> tuple[Array, Array]:
    """The first taps and the weights for `resize_periodically`."""
    radius = 1 if cubic is None else 2
    taps = np.add.outer(np.arange(2 * radius), np.floor(positions - radius).astype(np.int64) + 1)
    return taps[0], _filter(np.abs(taps - positions), cubic)


def _filter(distance: Array, cubic: float | None) -> Array:
    """The weight of a tap: a triangle, or Keys' cubic."""
    if cubic is None:
        return np.asarray(np.maximum(1 - distance, 0))
    near = ((cubic + 2) * distance - (cubic + 3)) * distance**2 + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * cubic
    return np.asarray(np.select([distance <= 1, distance < 2], [near, far]))


def _moved_inside(weights: Array, taps: Array, size: int) -> Array:
    """Gives the weight of each tap outside the image to the tap on the edge, so that no index is clamped."""
    moved = np.zeros(weights.shape, np.float32)
    np.add.at(moved, (np.clip(taps, 0, size - 1) - taps[0], np.arange(taps.shape[1])), weights)
    return moved


def _dot_product(*values: Scalar) -> Scalar:
    half = len(values) // 2
    products: list[Scalar] = list(map(mul, values[:half], values[half:]))
    return reduce(add, products)
