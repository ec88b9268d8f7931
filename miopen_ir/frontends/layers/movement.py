"""Layers that only move data. Each is a view, or a concat of a few views."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import SSAValue

from miopen_ir.algebra.rearrange import Span
from miopen_ir.dialect.tensor_builder import Pairs, TensorBuilder
from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.scalar_values import Array
from miopen_ir.model.sizes import UndecidedSize, is_dynamic, positive_part

MAX_RUNS = 1024
"""How many views one `take` may join. Each can cost a kernel."""


def slice_along(builder: TensorBuilder, x: SSAValue, axis: int, kept: range | Span) -> SSAValue:
    return builder.slice(x, [kept if dim == axis else Span(0, size) for dim, size in enumerate(shape_of(x))])


def repeat(builder: TensorBuilder, x: SSAValue, axis: int, times: int) -> SSAValue:
    """`numpy.repeat`: each element stands `times` times in a row."""
    if times == 1:
        return x
    shape = shape_of(x)
    before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
    repeated = builder.broadcast(
        builder.reshape(x, (*before, size, 1, *after)), (*before, size, times, *after)
    )
    return builder.reshape(repeated, (*before, size * times, *after))


def tile(builder: TensorBuilder, x: SSAValue, times: Sequence[int]) -> SSAValue:
    """`numpy.tile`, with one count for each dimension."""
    if len(times) != len(shape_of(x)):
        raise ArgumentError(f"{list(times)} must have a count for each dimension of {list(shape_of(x))}")
    pairs = list(zip(times, shape_of(x)))
    spaced = builder.reshape(x, [size for _, own in pairs for size in (1, own)])
    repeated = builder.broadcast(spaced, [size for pair in pairs for size in pair])
    return builder.reshape(repeated, [count * size for count, size in pairs])


def take(
    builder: TensorBuilder, x: SSAValue, axis: int, indices: ArrayLike, slope: Fraction = Fraction(1)
) -> SSAValue:
    """`numpy.take` for a list of known indices, except that an index outside `x` reads zero.

    A run of indices `(a * i + b) // c` is one view: it repeats each element c times, and keeps every a-th
    from b on. The list is cut into such runs. Whole slopes `a / c` are found, and `slope` is tried as well.
    """
    rest = np.asarray(indices, np.int64)
    parts: list[SSAValue] = []
    while len(rest):
        if len(parts) == MAX_RUNS:
            raise ArgumentError(f"its indices are too irregular: they form more than {MAX_RUNS} even runs")
        first_step = Fraction(int(rest[1] - rest[0]) if len(rest) > 1 else 1)
        runs = [(*_longest_run(rest, each), each) for each in (first_step, slope)]
        length, offset, found = max(runs, key=lambda run: run[0])
        parts.append(_run(builder, x, axis, length, offset, found))
        rest = rest[length:]
    return builder.concat(parts, axis)


def take_each(builder: TensorBuilder, x: SSAValue, axis: int, indices: Sequence[int]) -> SSAValue:
    """`numpy.take` on an axis of a run-time size, with one view for each index."""
    if len(indices) > MAX_RUNS:
        raise UndecidedSize(f"it takes more than {MAX_RUNS} indices from an axis of a run-time size")
    starts = [index + shape_of(x)[axis] if index < 0 else index for index in indices]
    return builder.concat([slice_along(builder, x, axis, Span(at, at + 1)) for at in starts], axis)


def _longest_run(indices: Array, slope: Fraction) -> tuple[int, int]:
    """How many of the first indices are `(a * i + b) // c` for the slope `a / c`, and that b."""
    least_offsets = indices * slope.denominator - np.arange(len(indices)) * slope.numerator
    low, high = np.maximum.accumulate(least_offsets), np.minimum.accumulate(least_offsets) + slope.denominator
    length = int(np.count_nonzero(low < high))
    return length, int(low[length - 1])


def _run(
    builder: TensorBuilder, x: SSAValue, axis: int, length: int, offset: int, slope: Fraction
) -> SSAValue:
    step, times = slope.numerator, slope.denominator
    ends = offset // times, (offset + step * (length - 1)) // times
    outside = max(-min(ends), 0), max(max(ends) + 1 - shape_of(x)[axis], 0)
    x = builder.pad(x, [outside if dim == axis else (0, 0) for dim in range(len(shape_of(x)))])
    start = offset + outside[0] * times
    if step == 0:
        return repeat(builder, slice_along(builder, x, axis, range(start, start + 1)), axis, length)
    return slice_along(
        builder, repeat(builder, x, axis, times), axis, range(start, start + step * length, step)
    )


def pad_from_image(
    builder: TensorBuilder, x: SSAValue, amounts: Pairs, mode: Literal["reflect", "edge", "wrap"]
) -> SSAValue:
    """`numpy.pad` in the modes that repeat the image's own elements. Negative amounts crop first."""
    x = builder.pad(x, [(-positive_part(-before), -positive_part(-after)) for before, after in amounts])
    for axis, (size, (before, after)) in enumerate(zip(shape_of(x), amounts)):
        before, after = positive_part(before), positive_part(after)
        if is_dynamic(size):
            x = _with_borders(builder, x, axis, before, after, mode)
        else:
            x = take(builder, x, axis, np.pad(np.arange(size), (before, after), mode))
    return x


def _with_borders(
    builder: TensorBuilder, x: SSAValue, axis: int, before: int, after: int, mode: str
) -> SSAValue:
    """Pads an axis of a run-time size, which must be longer than each border."""
    size = shape_of(x)[axis]
    front, back = {
        "reflect": (Span(before, 0, -1), Span(size - 2, size - 2 - after, -1)),
        "edge": (Span(0, 1), Span(size - 1, size)),
        "wrap": (Span(size - before, size), Span(0, after)),
    }[mode]

    def border(span: Span, width: int) -> list[SSAValue]:
        times = width if mode == "edge" else 1
        return [repeat(builder, slice_along(builder, x, axis, span), axis, times)] if width else []

    return builder.concat([*border(front, before), x, *border(back, after)], axis)


def _image(x: SSAValue, block: int) -> tuple[int, ...]:
    if len(shape_of(x)) != 4 or block < 1:
        raise ArgumentError(
            f"cannot move blocks of {block} pixels in {list(shape_of(x))}, which must be NCHW"
        )
    return shape_of(x)


def depth_to_space(builder: TensorBuilder, x: SSAValue, block: int, channel_major: bool) -> SSAValue:
    """With `channel_major`, the pixels of one block are neighbouring channels, as in `pixel_shuffle`."""
    batch, channels, height, width = _image(x, block)
    depth = channels // block**2
    if channel_major:
        split, order = (depth, block, block), (0, 1, 4, 2, 5, 3)
    else:
        split, order = (block, block, depth), (0, 3, 4, 1, 5, 2)
    blocks = builder.transpose(builder.reshape(x, (batch, *split, height, width)), order)
    return builder.reshape(blocks, (batch, depth, height * block, width * block))


def space_to_depth(builder: TensorBuilder, x: SSAValue, block: int, channel_major: bool) -> SSAValue:
    """The inverse of `depth_to_space`."""
    batch, channels, height, width = _image(x, block)
    rows, columns = height // block, width // block
    order = (0, 1, 3, 5, 2, 4) if channel_major else (0, 3, 5, 1, 2, 4)
    blocks = builder.transpose(builder.reshape(x, (batch, channels, rows, block, columns, block)), order)
    return builder.reshape(blocks, (batch, channels * block**2, rows, columns))
