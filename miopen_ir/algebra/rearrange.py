"""NumPy's ways to rearrange an array, as layers of coordinate transforms, and the inverse of such layers.

Each function takes the shape below and returns the layers from there upwards. It returns none if nothing
changes. Dimensions are named after their positions: d0, d1 and so on.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from miopen_ir.algebra.expr import Var
from miopen_ir.algebra.transform import Kind, Transform, TransformMap
from miopen_ir.algebra.view import View
from miopen_ir.errors import ArgumentError
from miopen_ir.model.sizes import divides, is_dynamic, positive_part, surely_less
from miopen_ir.support.integers import ceil_div

Shape = Sequence[int]
Layers = list[TransformMap]

_BEYOND_ANY_ARRAY = 2**60  # Exporters write the largest int64 for "to the end".


class _Part(NamedTuple):
    """A transform whose dimensions have positions, but no names yet."""

    kind: Kind
    parameters: Sequence[int]
    upper: Sequence[int]
    lower: Sequence[int]


def _kept(upper: int, lower: int) -> _Part:
    return _Part(Kind.PASS_THROUGH, (), [upper], [lower])


def _layer(parts: Sequence[_Part], upper_shape: Shape, lower_shape: Shape) -> Layers:
    if all(part.kind is Kind.PASS_THROUGH and list(part.upper) == list(part.lower) for part in parts):
        return []

    def named(dims: Sequence[int]) -> tuple[tuple[str, ...], tuple[int, ...]]:
        return tuple(f"d{dim}" for dim in dims), tuple(dims)

    transforms = tuple(
        Transform(part.kind, tuple(part.parameters), *named(part.upper), *named(part.lower)) for part in parts
    )
    return [TransformMap(transforms, tuple(upper_shape), tuple(lower_shape))]


def transposed(shape: Shape, order: Sequence[int]) -> Layers:
    """Dimension i of the result is dimension `order[i]` of the source."""
    if sorted(order) != list(range(len(shape))):
        raise ArgumentError(f"{list(order)} is not an order of {len(shape)} dimensions")
    return _layer(
        [_kept(upper, lower) for upper, lower in enumerate(order)], [shape[d] for d in order], shape
    )


def _matching_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Cuts two shapes into the shortest runs of dimensions that hold equally many elements."""
    groups: list[tuple[list[int], list[int]]] = []
    at_old = at_new = 0
    while at_old < len(old) and at_new < len(new):
        olds, news = [at_old], [at_new]
        while (in_old := prod(old[d] for d in olds)) != (in_new := prod(new[d] for d in news)):
            # A run whose elements the other's do not divide cannot be complete yet.
            shorter = news if divides(in_new, in_old) else olds
            shorter.append(shorter[-1] + 1)
        groups.append((olds, news))
        at_old, at_new = olds[-1] + 1, news[-1] + 1
    # Only dimensions of size 1 can be left over.
    groups[-1][0].extend(range(at_old, len(old)))
    groups[-1][1].extend(range(at_new, len(new)))
    return groups


def reshaped(shape: Shape, new_shape: Shape) -> Layers:
    """The same elements in row-major order: one layer merges dimensions, and the next splits them anew."""
    if prod(shape) != prod(new_shape) or any(size < 1 for size in new_shape):
        raise ArgumentError(f"cannot reshape {list(shape)} to {list(new_shape)}")
    if not shape:
        return broadcast(shape, new_shape)
    if not new_shape:
        return _layer([_Part(Kind.CONST_DIM, (0, 1), [], [dim]) for dim in range(len(shape))], (), shape)
    groups = _matching_groups(shape, new_shape)
    merged = [prod(shape[dim] for dim in olds) for olds, _ in groups]
    merges, unmerges = [], []
    for at, (olds, news) in enumerate(groups):
        merge = _Part(Kind.MERGE, [shape[dim] for dim in olds], [at], olds)
        unmerge = _Part(Kind.UNMERGE, [new_shape[dim] for dim in news], news, [at])
        merges.append(merge if len(olds) > 1 else _kept(at, olds[0]))
        unmerges.append(unmerge if len(news) > 1 else _kept(news[0], at))
    return _layer(merges, merged, shape) + _layer(unmerges, new_shape, merged)


def broadcast_shape(*shapes: Shape) -> tuple[int, ...]:
    """The shape to which all of `shapes` broadcast."""
    rank = max(map(len, shapes), default=0)
    aligned = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    if any(len(set(sizes) - {1}) > 1 for sizes in zip(*aligned)):
        raise ArgumentError(f"the shapes {[list(shape) for shape in shapes]} do not broadcast")
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in zip(*aligned))


def broadcast(shape: Shape, new_shape: Shape) -> Layers:
    """Adds leading dimensions, and repeats those of size 1, by NumPy's rule."""
    added = len(new_shape) - len(shape)
    if added < 0 or any(size not in (1, new) for size, new in zip(shape, new_shape[added:])):
        raise ArgumentError(f"cannot broadcast {list(shape)} to {list(new_shape)}")
    parts = [_Part(Kind.ADD_DIM, [new_shape[dim]], [dim], []) for dim in range(added)]
    for dim, size in enumerate(shape):
        repeated = _Part(Kind.EMBED, [0], [added + dim], [dim])
        parts.append(_kept(added + dim, dim) if size == new_shape[added + dim] else repeated)
    return _layer(parts, new_shape, shape)


class Span(NamedTuple):
    """A `range` whose ends may be run-time sizes."""

    start: int
    stop: int
    step: int = 1

    @staticmethod
    def of_slice(size: int, start: int | None, stop: int | None, step: int = 1) -> Span:
        """What `[start:stop:step]` keeps of a dimension, by Python's rules."""
        front, back = (0, size) if step > 0 else (-1, size - 1)

        def clamped(index: int | None, default: int) -> int:
            if index is None:
                return default
            if not is_dynamic(index) and abs(index) >= _BEYOND_ANY_ARRAY:
                return front if index < 0 else back
            if index < 0:
                index += size
                return front if surely_less(index, front + 1) else max(index, front)
            return back if surely_less(back, index + 1) else min(index, back)

        first, end = (front, back) if step > 0 else (back, front)
        return Span(clamped(start, first), clamped(stop, end), step)


def sliced(shape: Shape, ranges: Sequence[range | Span]) -> Layers:
    """Keeps the given coordinates of each dimension. A step may be negative."""
    parts, counts = [], []
    for dim, (size, kept) in enumerate(zip(shape, ranges, strict=True)):
        distance = kept.stop - kept.start if kept.step > 0 else kept.start - kept.stop
        count = ceil_div(distance, abs(kept.step))
        first, last = kept.start, kept.start + (count - 1) * kept.step
        if count < 1 or not (0 <= first < size and 0 <= last < size):
            raise ArgumentError(f"the slice {kept} is empty, or leaves a dimension of size {size}")
        if (first, last) == (0, size - 1) and count == size:
            parts.append(_kept(dim, dim))
        elif kept.step == 1 or count == 1:
            parts.append(_Part(Kind.SLICE, [first, last + 1], [dim], [dim]))
        else:
            parts.append(_Part(Kind.EMBED, [kept.step, first], [dim], [dim]))
        counts.append(count)
    return _layer(parts, counts, shape)


def padded(shape: Shape, amounts: Sequence[tuple[int, int]]) -> Layers:
    """Adds elements before and after each dimension. A negative amount crops."""
    if len(amounts) != len(shape):
        raise ArgumentError(f"{len(amounts)} pairs of amounts cannot pad {len(shape)} dimensions")
    added = [(positive_part(before), positive_part(after)) for before, after in amounts]
    grown = [size + sum(pair) for size, pair in zip(shape, added)]
    parts = [
        _Part(Kind.PAD, pair, [dim], [dim]) if any(pair) else _kept(dim, dim)
        for dim, pair in enumerate(added)
    ]
    cropped = [(positive_part(-before), positive_part(-after)) for before, after in amounts]
    kept = [Span(before, size - after) for size, (before, after) in zip(grown, cropped)]
    return _layer(parts, grown, shape) + sliced(grown, kept)


def embedded(shape: Shape, new_shape: Shape, sums: Sequence[tuple[dict[int, int], int]]) -> Layers:
    """Makes each coordinate of the source a sum of multiples of the result's coordinates, plus a constant.

    `sums` gives `({result dimension: factor}, constant)` for each source dimension. A result dimension may
    appear in one sum at most. The view repeats along those that appear in none. This describes the windows
    of a convolution or a pooling, and every indexing map of linalg that repeats no dimension.
    """
    parts = []
    for lower, (factors, constant) in enumerate(sums):
        uppers = list(factors)
        if not factors:
            parts.append(_Part(Kind.CONST_DIM, [constant, shape[lower]], [], [lower]))
        elif list(factors.values()) == [1] and not constant and new_shape[uppers[0]] == shape[lower]:
            parts.append(_kept(uppers[0], lower))
        else:
            parameters = [*factors.values(), constant] if constant else list(factors.values())
            parts.append(_Part(Kind.EMBED, parameters, uppers, [lower]))
    used = {dim for part in parts for dim in part.upper}
    parts += [_Part(Kind.ADD_DIM, [size], [dim], []) for dim, size in enumerate(new_shape) if dim not in used]
    return _layer(parts, new_shape, shape)


def view_of(layers: Sequence[TransformMap]) -> View:
    return View(tuple((f"d{dim}", size) for dim, size in enumerate(layers[0].lower_shape)), tuple(layers))


def reads_outside(layers: Sequence[TransformMap]) -> bool:
    """Whether some element of the view may lie outside its source, as padding does."""
    return bool(layers) and bool(view_of(layers).access().checks)


def simplified(layers: Sequence[TransformMap]) -> Layers:
    """The same view as one layer, or as none, if in the end it only reorders and repeats whole dimensions."""
    if len(layers) < 2:
        return list(layers)
    view, shape = view_of(layers), layers[0].lower_shape
    access = view.access()
    sums: list[tuple[dict[int, int], int]] = []
    # Dimensions of size 1 have no variable, so they are paired off in order.
    unit_dims = iter([dim for dim, size in enumerate(view.shape) if size == 1])
    for coordinate, size in zip(access.coordinates, shape):
        variable = coordinate.as_atom()
        if size == 1:
            partner = next(unit_dims, None)
            sums.append(({} if partner is None else {partner: 1}, 0))
        elif isinstance(variable, Var) and view.size(variable.name) == size:
            sums.append(({view.names.index(variable.name): 1}, 0))
        else:
            return list(layers)
    return list(layers) if access.checks else embedded(shape, view.shape, sums)


def inverse(layers: Sequence[TransformMap]) -> Layers | None:
    """The layers through which writing the source fills the view, or None if there are none.

    A transpose and a reshape can be undone. So can a slice: its inverse is a pad, which drops what is
    written outside the slice. A view that repeats or invents elements has no inverse.
    """
    inverted: Layers = []
    for layer in reversed(layers):
        parts = [_inverse_part(transform, layer) for transform in layer.transforms]
        if None in parts:
            return None
        inverted += _layer([part for part in parts if part], layer.lower_shape, layer.upper_shape)
    return inverted


def _inverse_part(transform: Transform, layer: TransformMap) -> _Part | None:
    kind, parameters = transform.kind, transform.parameters
    swapped = transform.lower_dims, transform.upper_dims
    upper_sizes = tuple(layer.upper_shape[dim] for dim in transform.upper_dims)
    if kind is Kind.PASS_THROUGH or (kind is Kind.BROADCAST and upper_sizes == parameters):
        return _Part(Kind.PASS_THROUGH, (), *swapped)
    if kind in (Kind.MERGE, Kind.UNMERGE):
        return _Part(Kind.UNMERGE if kind is Kind.MERGE else Kind.MERGE, parameters, *swapped)
    if kind is Kind.SLICE:
        sizes = [layer.lower_shape[dim] for dim in transform.lower_dims]
        amounts = [(begin, size - end) for begin, end, size in zip(parameters[::2], parameters[1::2], sizes)]
        return _Part(Kind.PAD, [amount for pair in amounts for amount in pair], *swapped)
    if kind is Kind.ADD_DIM and parameters == (1,):
        return _Part(Kind.CONST_DIM, (0, 1), *swapped)
    if kind is Kind.CONST_DIM and parameters == (0, 1):
        return _Part(Kind.ADD_DIM, (1,), *swapped)
    return None
