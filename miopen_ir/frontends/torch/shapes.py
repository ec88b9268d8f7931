"""ATen ops that only move data."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from xdsl.ir import SSAValue

from miopen_ir.algebra.rearrange import Span
from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers import movement
from miopen_ir.frontends.torch.elementwise import converted
from miopen_ir.frontends.torch.site import Handler, Site, axes_of, axis_of
from miopen_ir.frontends.torch.values import hint, hinted_shape, traced
from miopen_ir.model.sizes import is_dynamic

MAX_RUNS_OF_INDICES = 8  # Each evenly spaced run takes a kernel, whereas PyTorch gathers all in one call.


def _reshape(site: Site, x: SSAValue, shape: Sequence[int]) -> SSAValue:
    known = prod(size for size in shape if size != -1)
    return site.builder.reshape(x, [prod(shape_of(x)) // known if size == -1 else size for size in shape])


def expand(site: Site, x: SSAValue, shape: Sequence[int], _implicit: bool = False) -> SSAValue:
    own = (1,) * (len(shape) - len(shape_of(x))) + shape_of(x)
    return site.builder.broadcast(x, [old if new == -1 else new for old, new in zip(own, shape)])


def _squeeze(site: Site, x: SSAValue, dims: int | Sequence[int] | None = None) -> SSAValue:
    named = [] if dims == [] else axes_of(x, dims)
    kept = [size for dim, size in enumerate(shape_of(x)) if size != 1 or dim not in named]
    return site.builder.reshape(x, kept)


def _unsqueeze(site: Site, x: SSAValue, dim: int) -> SSAValue:
    shape = list(shape_of(x))
    shape.insert(dim % (len(shape) + 1), 1)
    return site.builder.reshape(x, shape)


def _permute(site: Site, x: SSAValue, dims: Sequence[int]) -> SSAValue:
    return site.builder.transpose(x, [axis_of(x, dim) for dim in dims])


def _transpose(site: Site, x: SSAValue, first: int = 0, second: int = -1) -> SSAValue:
    swapped = {axis_of(x, first): axis_of(x, second), axis_of(x, second): axis_of(x, first)}
    return site.builder.transpose(x, [swapped.get(dim, dim) for dim in range(len(shape_of(x)))])


def _as_strided(site: Site, x: SSAValue, shape: Sequence[int], *_: object) -> SSAValue:
    """Global pooling of a channels-last image ends with this op, to set the strides of its sizes of 1."""

    def addressing(tensor: Tensor) -> list[int]:
        sizes = zip(hinted_shape(tensor), tensor.stride())
        return [hint(tensor.storage_offset()), *(hint(stride) for size, stride in sizes if size > 1)]

    if tuple(shape) != shape_of(x) or addressing(site.result) != addressing(traced(site.node.args[0])):
        raise ArgumentError("its result depends on where its operand lies in memory")
    return x


def _slice(site: Site, x: SSAValue, dim: int, start: int | None, end: int | None, step: int) -> SSAValue:
    kept = Span.of_slice(shape_of(x)[dim], start, end, step)
    return movement.slice_along(site.builder, x, axis_of(x, dim), kept)


def _select(site: Site, x: SSAValue, dim: int, index: int) -> SSAValue:
    index += shape_of(x)[dim] if index < 0 else 0
    return _squeeze(site, _slice(site, x, dim, index, index + 1, 1), dim)


def _split_with_sizes(site: Site, x: SSAValue, sizes: Sequence[int], dim: int) -> list[SSAValue]:
    return [_slice(site, x, dim, start, end, 1) for start, end in pairwise(accumulate(sizes, initial=0))]


def _split(site: Site, x: SSAValue, size: int, dim: int) -> list[SSAValue]:
    count = len(traced(site.node))  # Dynamo traces the graph anew for sizes that give another count.
    return [
        _slice(site, x, dim, at * size, (at + 1) * size if at + 1 < count else None, 1) for at in range(count)
    ]


def _unbind(site: Site, x: SSAValue, dim: int) -> list[SSAValue]:
    return [_select(site, x, dim, index) for index in range(shape_of(x)[dim])]


def _cat(site: Site, parts: Sequence[Any], dim: int) -> SSAValue:
    tensors = [converted(site, part) for part in parts]
    return site.builder.concat(tensors, axis_of(tensors[0], dim))


def _stack(site: Site, parts: Sequence[Any], dim: int) -> SSAValue:
    return _cat(site, [_unsqueeze(site, site.tensor(part), dim) for part in parts], dim)


def _slice_scatter(
    site: Site, x: Any, part: Any, dim: int, start: int | None, end: int | None, step: int
) -> SSAValue:
    """This is what an assignment to a slice becomes."""
    x = site.tensor(x)
    size = shape_of(x)[dim]
    replaced = Span.of_slice(size, start, end, step)
    if step != 1:
        raise ArgumentError("it assigns to a slice with a step")
    before = [_slice(site, x, dim, 0, replaced.start, 1)] if replaced.start != 0 else []
    after = [_slice(site, x, dim, replaced.stop, size, 1)] if replaced.stop != size else []
    return _cat(site, [*before, part, *after], dim)


def _select_scatter(site: Site, x: Any, part: Any, dim: int, index: int) -> SSAValue:
    index += shape_of(site.tensor(x))[dim] if index < 0 else 0
    return _slice_scatter(site, x, _unsqueeze(site, site.tensor(part), dim), dim, index, index + 1, 1)


def _flip(site: Site, x: SSAValue, dims: Sequence[int]) -> SSAValue:
    flipped = [axis_of(x, dim) for dim in dims]
    ranges = [
        Span(size - 1, -1, -1) if dim in flipped else Span(0, size) for dim, size in enumerate(shape_of(x))
    ]
    return site.builder.slice(x, ranges)


def _repeat(site: Site, x: SSAValue, times: Sequence[int]) -> SSAValue:
    shape = (1,) * (len(times) - len(shape_of(x))) + shape_of(x)
    return movement.tile(site.builder, site.builder.reshape(x, shape), times)


def _amounts(x: SSAValue, padding: Sequence[int]) -> list[tuple[int, int]]:
    """PyTorch lists the amounts before and after from the last dimension on, and may stop early."""
    pairs = list(zip(padding[::2], padding[1::2]))
    return [(0, 0)] * (len(shape_of(x)) - len(pairs)) + pairs[::-1]


def _constant_pad(site: Site, x: SSAValue, padding: Sequence[int], value: float) -> SSAValue:
    fill = torch.tensor(value).to(site.result.dtype).item()
    return site.builder.pad(x, _amounts(x, padding), fill)


def _pad_from_image(mode: Any, site: Site, x: SSAValue, padding: Sequence[int]) -> SSAValue:
    if any(amount < 0 for amount in padding):
        raise ArgumentError("it crops as it pads")
    return movement.pad_from_image(site.builder, x, _amounts(x, padding), mode)


def _index_select(site: Site, x: Any, dim: int, index: Any) -> SSAValue:
    x = site.tensor(x)
    if not isinstance(index, Tensor) or index.dtype not in (torch.int32, torch.int64) or not shape_of(x):
        raise ArgumentError("its indices depend on the data")
    size, indices = shape_of(x)[dim], np.array(index.flatten().tolist())
    if not -size <= int(indices.min()) <= int(indices.max()) < size:
        raise ArgumentError("an index is out of range")
    if is_dynamic(size):
        return movement.take_each(site.builder, x, axis_of(x, dim), indices.tolist())
    indices %= size
    # The indices of a resize follow one of these two slopes, the second if its corners are aligned.
    slopes = Fraction(size, len(indices)), Fraction(size - 1, max(len(indices) - 1, 1))
    slope = min(slopes, key=lambda slope: np.ptp(indices - np.arange(len(indices)) * float(slope)))
    taken = movement.take(site.builder, x, axis_of(x, dim), indices, slope)
    if taken is not x and len(getattr(taken.owner, "operands", ())) > MAX_RUNS_OF_INDICES:
        raise ArgumentError("its indices are irregular")
    return taken


def _index(site: Site, x: Any, indices: Sequence[Any]) -> SSAValue:
    """PyTorch traces each `interpolate` as this op, with known indices that form a grid."""
    dims = [dim for dim, index in enumerate(indices) if index is not None]
    for position, dim in enumerate(dims):
        if not isinstance(indices[dim], Tensor):
            raise ArgumentError("its indices depend on the data")
        grid_shape = (1,) * (len(dims) - indices[dim].dim()) + tuple(indices[dim].shape)
        is_one_axis = len(grid_shape) == len(dims) and grid_shape[position] == indices[dim].numel()
        if not is_one_axis or dim != dims[0] + position:
            raise ArgumentError("its indices do not form a grid")
        x = _index_select(site, x, dim, indices[dim])
    return site.tensor(x)


def _pixel_shuffle(site: Site, x: SSAValue, block: int) -> SSAValue:
    return movement.depth_to_space(site.builder, x, block, channel_major=True)


def _pixel_unshuffle(site: Site, x: SSAValue, block: int) -> SSAValue:
    return movement.space_to_depth(site.builder, x, block, channel_major=True)


VIEWS: dict[str, Handler] = {
    "aten.view.default": _reshape,
    "aten._unsafe_view": _reshape,
    "aten.expand": expand,
    "aten.squeeze": _squeeze,
    "aten.unsqueeze": _unsqueeze,
    "aten.permute": _permute,
    "aten.transpose": _transpose,
    "aten.t": _transpose,
    "aten.as_strided": _as_strided,
    "aten.slice": _slice,
    "aten.select": _select,
    "aten.split_with_sizes": _split_with_sizes,
    "aten.split.Tensor": _split,
    "aten.unbind": _unbind,
    "aten.alias": lambda _site, x: x,
    "aten.detach": lambda _site, x: x,
    "aten.sym_size.int": lambda _site, x, dim: shape_of(x)[dim],
    "aten.sym_numel": lambda _site, x: prod(shape_of(x)),
}
"""These compute nothing in PyTorch either."""

HANDLERS: dict[str, Handler] = {
    "aten.cat": _cat,
    "aten.stack": _stack,
    "aten.slice_scatter": _slice_scatter,
    "aten.select_scatter": _select_scatter,
    "aten.flip": _flip,
    "aten.repeat": _repeat,
    "aten.constant_pad_nd": _constant_pad,
    **{f"aten.reflection_pad{axes}d": partial(_pad_from_image, "reflect") for axes in (1, 2, 3)},
    **{f"aten.replication_pad{axes}d": partial(_pad_from_image, "edge") for axes in (1, 2, 3)},
    "aten.index_select": _index_select,
    "aten.index.Tensor": _index,
    "aten._unsafe_index.Tensor": _index,
    "aten.pixel_shuffle": _pixel_shuffle,
    "aten.pixel_unshuffle": _pixel_unshuffle,
}
