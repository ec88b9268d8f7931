"""Reads and writes the IR's views with NumPy.

The transforms are stated a second time here, on arrays of coordinates, so that this also checks the algebra.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.algebra import Kind, Transform, TransformMap
from miopen_ir.dialect import types
from miopen_ir.dialect.fused import FillValueOp, FusedEpilogueOp
from miopen_ir.dialect.views import CastOp, EpilogueOp, SplatOp, TransformOp, ViewOp, buffer_of, chain_of
from miopen_ir.dialect.words import WordsOp
from miopen_ir.verification.bounds import (
    Bounded,
    distance,
    exactly,
    is_uncertain,
    rounded_to,
    through_epilogue,
)
from miopen_ir.verification.formulas import evaluate_formula
from miopen_ir.verification.reference import Array
from miopen_ir.verification.words import packed


class Memory:
    """A function's scalars and flat buffers, as an evaluation has left them so far.

    A buffer's values keep their own type, and each has a slack. `written` marks the stored elements.
    """

    def __init__(self) -> None:
        self.scalars: dict[SSAValue, float] = {}
        self.buffers: dict[SSAValue, Bounded] = {}
        self.written: dict[SSAValue, Array] = {}

    def add(self, buffer: SSAValue, flat: Array) -> None:
        self.buffers[buffer] = Bounded(flat.copy(), np.zeros(flat.shape))
        self.written[buffer] = np.zeros(flat.shape, bool)

    def read(self, view: SSAValue) -> Bounded:
        """The elements that a view shows, in its shape."""
        chain, buffer = list(chain_of(view)), buffer_of(view)
        if (cut := _topmost_cut(chain)) is not None:
            return self._read_above(chain[: cut + 1])
        located = _locate(view)
        if isinstance(buffer.owner, SplatOp):
            found = exactly(buffer.owner.value.value.data)
        else:
            found = self._load(buffer, np.where(located.inside, located.address, 0))
        return _filled(_cast(found, chain), located.inside, _fill_of(chain), types.shape_of(view))

    def _read_above(self, chain: Sequence[ViewOp]) -> Bounded:
        """Reads the source of the chain's lowest op as a tensor, and shows that through the chain."""
        lowest = chain[-1]
        found = self.read(lowest.source)
        if isinstance(lowest, WordsOp):
            found = packed(found, types.dtype_of(lowest.source), lowest.packing)
        layers = [layer for op in reversed(chain) if isinstance(op, TransformOp) for layer in op.layers]
        return view_of_tensor(_cast(found, chain), layers, _fill_of(chain))

    def write(self, view: SSAValue, new: Bounded, only: Array | None = None) -> None:
        """Store `new`, which broadcasts to the view's shape. `only` is a mask of the elements to store."""
        located, buffer, shape = _locate(view), buffer_of(view), types.shape_of(view)
        mask = np.broadcast_to(located.inside if only is None else located.inside & only, shape)

        def stored_part(array: Array) -> Array:
            return np.broadcast_to(array, shape)[mask]

        address, new = stored_part(located.address), Bounded(*map(stored_part, new))
        coordinates = tuple(map(stored_part, located.epilogue_coordinates))
        if isinstance(located.epilogue, EpilogueOp):
            new = self._named_epilogue(located.epilogue, new, self._load(buffer, address), coordinates)
        elif isinstance(located.epilogue, FusedEpilogueOp):
            inputs = [self._epilogue_input(value, coordinates) for value in located.epilogue.inputs]
            new = evaluate_formula(located.epilogue.formula, [new, *inputs], address.shape)
        stored = self.buffers[buffer]
        stored.values[address], stored.slack[address] = rounded_to(new, types.dtype_of(buffer))
        self.written[buffer][address] = True

    def _load(self, buffer: SSAValue, address: Array) -> Bounded:
        values, slack = self.buffers[buffer]
        return Bounded(
            np.asarray(values[address], np.float64), slack[address] if slack.any() else np.zeros(())
        )

    def _epilogue_input(self, value: SSAValue, coordinates: tuple[Array, ...]) -> Bounded:
        if value in self.scalars:
            return exactly(self.scalars[value])
        return Bounded(*(part[coordinates] for part in self.read(value)))

    def _named_epilogue(
        self, op: EpilogueOp, sums: Bounded, old: Bounded, coordinates: tuple[Array, ...]
    ) -> Bounded:
        """Apply a `miopen.epilogue`. `old` is what the buffer held, which beta scales."""
        channel = np.zeros((), np.int64)
        for dim in op.channel_dims:
            channel = channel * types.shape_of(op.source)[dim] + coordinates[dim]
        epilogue = op.epilogue
        scalars = {name: self.scalars[op.inputs[name]] for name in epilogue.scalars}
        inputs = {"old": old} if epilogue.beta else {}
        for name in op.inputs.keys() - scalars.keys():
            inputs[name] = self._epilogue_input(op.inputs[name], (channel,))
        exact = types.dtype_of(op.source).is_integer

        def result_with(**changed: Array) -> Bounded:
            values = {name: found.values for name, found in inputs.items()} | changed
            return through_epilogue(epilogue, sums, values, scalars, exact)

        values, slack = result_with()
        for name, found in inputs.items():
            if found.slack.any():  # An earlier op computed this input, so it is uncertain too.
                for end in (found.values - found.slack, found.values + found.slack):
                    slack = slack + distance(result_with(**{name: end}).values, values)
        return Bounded(values, slack)


def _topmost_cut(chain: Sequence[ViewOp]) -> int | None:
    """The position of the topmost op above which coordinates alone do not say what a read gives.

    That is an op that makes words, or a fill value that takes over from another.
    """
    fills = [at for at, op in enumerate(chain) if isinstance(op, FillValueOp)]
    words = [at for at, op in enumerate(chain) if isinstance(op, WordsOp)]
    return min([*fills[:-1], *words], default=None)


def _cast(found: Bounded, chain: Sequence[ViewOp]) -> Bounded:
    for op in reversed(chain):
        if isinstance(op, CastOp):
            found = rounded_to(found, op.dtype)
    return found


def _fill_of(chain: Sequence[ViewOp]) -> float:
    return next((op.number for op in chain if isinstance(op, FillValueOp)), 0.0)


def view_of_tensor(source: Bounded, layers: Sequence[TransformMap], fill: float) -> Bounded:
    """A tensor as the layers show it. They are listed from the tensor upwards."""
    shape = layers[-1].upper_shape if layers else source.values.shape
    coordinates, inside = _descend(layers, np.indices(shape, np.int64, sparse=True))
    index = tuple(np.clip(at, 0, size - 1) for at, size in zip(coordinates, source.values.shape))
    slack = source.slack[index] if is_uncertain(source) else np.zeros(())
    return _filled(Bounded(source.values[index], slack), inside, fill, shape)


def _filled(found: Bounded, inside: Array, fill: float, shape: tuple[int, ...]) -> Bounded:
    values, slack = np.where(inside, found.values, fill), np.where(inside, found.slack, 0)
    return Bounded(np.broadcast_to(values, shape), np.broadcast_to(slack, shape))


@dataclass
class _Located:
    """Where each element of a view lies. Every array broadcasts to the view's shape."""

    inside: Array
    address: Array
    epilogue: EpilogueOp | FusedEpilogueOp | None
    epilogue_coordinates: Sequence[Array]
    """The element's coordinates at the point of the chain where the epilogue stands."""


def _locate(view: SSAValue) -> _Located:
    coordinates: Sequence[Array] = np.indices(types.shape_of(view), np.int64, sparse=True)
    located = _Located(np.ones((), bool), np.zeros((), np.int64), None, ())
    for op in chain_of(view):
        if isinstance(op, EpilogueOp | FusedEpilogueOp):
            located.epilogue, located.epilogue_coordinates = op, coordinates
        elif isinstance(op, TransformOp):
            coordinates, inside = _descend(op.layers, coordinates)
            located.inside = located.inside & inside
    located.address = _embed(coordinates, *types.strides_of(buffer_of(view)))
    return located


def _descend(layers: Sequence[TransformMap], coordinates: Sequence[Array]) -> tuple[Sequence[Array], Array]:
    """The coordinates below all the layers, and a mask of the elements that stayed in bounds on the way."""
    inside = np.ones((), bool)
    for layer in reversed(layers):
        coordinates = _step_down(layer, coordinates)
        for coordinate, size in zip(coordinates, layer.lower_shape):
            if coordinate.min() < 0 or coordinate.max() >= size:
                inside = inside & (coordinate >= 0) & (coordinate < size)
    return coordinates, inside


def _step_down(layer: TransformMap, upper: Sequence[Array]) -> list[Array]:
    lower: dict[int, Array] = {}
    for transform in layer.transforms:
        results = _apply(transform, [upper[dim] for dim in transform.upper_dims])
        lower.update(zip(transform.lower_dims, results))
    return [lower[dim] for dim in range(len(lower))]


def _apply(transform: Transform, upper: list[Array]) -> list[Array]:
    numbers = transform.parameters
    row_major = [prod(numbers[axis + 1 :]) for axis in range(len(numbers))]
    match transform.kind:
        case Kind.PASS_THROUGH:
            return upper
        case Kind.PAD:
            return [coordinate - before for coordinate, before in zip(upper, numbers[::2])]
        case Kind.SLICE:
            return [coordinate + begin for coordinate, begin in zip(upper, numbers[::2])]
        case Kind.EMBED:
            return [_embed(upper, numbers, sum(numbers[len(upper) :]))]
        case Kind.UNMERGE:
            return [_embed(upper, row_major, 0)]
        case Kind.MERGE:
            return [upper[0] // stride % size for stride, size in zip(row_major, numbers)]
        case Kind.BROADCAST:
            return [coordinate % size for coordinate, size in zip(upper, numbers)]
        case Kind.CONST_DIM:
            return [np.asarray(value) for value in numbers[::2]]
        case Kind.ADD_DIM:
            return []


def _embed(coordinates: Sequence[Array], strides: Sequence[int], offset: int) -> Array:
    # Adding the smallest arrays first keeps the partial sums small.
    terms = sorted((coordinate * stride for coordinate, stride in zip(coordinates, strides)), key=np.size)
    return np.asarray(sum(terms, np.array(offset, np.int64)))
