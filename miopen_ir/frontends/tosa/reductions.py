"""TOSA's pooling, and its reductions along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import nan

import numpy as np
from xdsl.ir import Operation, SSAValue

from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing.importer import Handler, Importer, Value, integers, steps
from miopen_ir.frontends.importing.loop_nest import elementwise
from miopen_ir.frontends.tosa.operands import ignores_nan, require_no_zero_points
from miopen_ir.frontends.tosa.products import channels_first, channels_last, pairs
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType

_TAPS = (4, 5)
"""The dimensions of the windows (N, C, H, W, Y, X) that pooling reduces."""


def _windows(importer: Importer, op: Operation, fill: float) -> SSAValue:
    image = channels_first(importer, importer.tensor(op.operands[0]))
    taps, strides, padding = steps(op, "kernel", 2), steps(op, "stride", 2), pairs(op, "pad", 2)
    counts = [
        (size + sum(pair) - window) // stride + 1
        for size, pair, window, stride in zip(shape_of(image)[2:], padding, taps, strides, strict=True)
    ]
    return importer.builder.windows(image, counts, taps, strides, [1, 1], [pair[0] for pair in padding], fill)


def _skipping_nan(builder: TensorBuilder, combiner: Combiner, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    """The maximum or minimum of the elements that are numbers, or NaN where none is."""
    neutral = combiner.identity(dtype_of(x))
    numbers = builder.map(lambda x: scalar.select(scalar.compare("ord", x, x), x, neutral), x)
    any_number = builder.reduce(Combiner.MAX, builder.map(lambda x: scalar.compare("ord", x, x), x), axes)
    return builder.map(
        lambda found, best: scalar.select(scalar.compare("ne", found, 0), best, nan),
        any_number,
        builder.reduce(combiner, numbers, axes),
    )


def _max_pool(importer: Importer, op: Operation) -> Value:
    dtype = dtype_of(op.operands[0])
    if ignores_nan(op) and not dtype.is_integer:
        largest = _skipping_nan(importer.builder, Combiner.MAX, _windows(importer, op, nan), _TAPS)
    else:
        largest = importer.builder.reduce(
            Combiner.MAX, _windows(importer, op, Combiner.MAX.identity(dtype)), _TAPS
        )
    return channels_last(importer, largest)


def _average_pool(importer: Importer, op: Operation) -> Value:
    """Each sum is divided by the number of its taps that lie inside the image."""
    dtype = dtype_of(op.results[0])
    if dtype.is_integer:
        raise ArgumentError("only floats can be averaged")
    require_no_zero_points(importer, op, 1)
    sums = importer.builder.reduce(Combiner.SUM, _windows(importer, op, 0), _TAPS, dtype=DType.F32)
    image_size = shape_of(importer.tensor(op.operands[0]))[1:3]
    inside = []
    for size, count, taps, stride, (before, _) in zip(
        image_size, shape_of(sums)[2:], steps(op, "kernel", 2), steps(op, "stride", 2), pairs(op, "pad", 2)
    ):
        starts = np.arange(count) * stride - before
        inside.append(np.minimum(starts + taps, size) - np.maximum(starts, 0))
    counts = np.outer(*inside).astype(np.float32)
    means = elementwise(importer, lambda total, count: scalar.convert(total / count, dtype), sums, counts)
    return channels_last(importer, importer.stored(means))


def _reduce(importer: Importer, op: Operation, combiner: Combiner) -> Value:
    x, axes = importer.tensor(op.operands[0]), integers(op, "axis", 1)
    if not 0 <= axes[0] < len(shape_of(x)):
        raise ArgumentError(f"its operand has no axis {axes[0]}")
    if ignores_nan(op) and not dtype_of(x).is_integer:
        kept = [1 if dim in axes else size for dim, size in enumerate(shape_of(x))]
        return importer.builder.reshape(_skipping_nan(importer.builder, combiner, x, axes), kept)
    return importer.builder.reduce(combiner, x, axes, keep_dims=True)


HANDLERS: dict[str, Handler] = {
    "tosa.max_pool2d": _max_pool,
    "tosa.avg_pool2d": _average_pool,
    "tosa.reduce_sum": partial(_reduce, combiner=Combiner.SUM),
    **dict.fromkeys(("tosa.reduce_max", "tosa.reduce_any"), partial(_reduce, combiner=Combiner.MAX)),
    **dict.fromkeys(("tosa.reduce_min", "tosa.reduce_all"), partial(_reduce, combiner=Combiner.MIN)),
}
