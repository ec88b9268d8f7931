"""Reads and writes the IR's views with NumPy.

The transforms are stated a second time here, on arrays of coordinates, so that this also checks the algebra.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.algebra import Kind, Transform, TransformMap
from miopen_ir.dialect import types
from miopen_ir.dialect.views import CastOp, EpilogueOp, SplatOp, TransformOp, buffer_of, chain_of
from miopen_ir.model.dtypes import DType
from miopen_ir.verification import reference
from miopen_ir.verification.bounds import Bounded, through_epilogue
from miopen_ir.verification.reference import Array


@dataclass
class _Located:
    """Where each element of a view lies. Everything broadcasts to the view's shape."""

    inside: Array
    address: Array
    epilogue: EpilogueOp | None
    channel: Array


class Memory:
    """A function's flat buffers and its scalars. Each stored value carries how far a device's may be off."""

    def __init__(self, values: Mapping[SSAValue, Array | float]) -> None:
        self.scalars = {key: value for key, value in values.items() if isinstance(value, float)}
        self.buffers: dict[SSAValue, Bounded] = {}
        for key, value in values.items():
            if isinstance(value, np.ndarray):
                self.add(key, value)

    def add(self, buffer: SSAValue, flat: Array) -> None:
        self.buffers[buffer] = Bounded(flat.copy(), np.zeros(flat.shape))

    def read(self, view: SSAValue) -> Bounded:
        located, buffer = _locate(view), buffer_of(view)
        if isinstance(buffer.owner, SplatOp):
            found = Bounded(np.array(float(buffer.owner.value.value.data)), np.zeros(()))
        else:
            found = self._load(buffer, np.where(located.inside, located.address, 0))
        for op in reversed(list(chain_of(view))):
            if isinstance(op, CastOp):
                found = _rounded(found, op.dtype)
        shape = types.shape_of(view)
        return Bounded(*(np.broadcast_to(np.where(located.inside, part, 0), shape) for part in found))

    def write(self, view: SSAValue, new: Bounded, only: Array | None = None) -> None:
        located, buffer = _locate(view), buffer_of(view)
        kept = np.broadcast_to(
            located.inside if only is None else located.inside & only, types.shape_of(view)
        )
        address, channel, values, slack = (
            np.broadcast_to(part, kept.shape)[kept] for part in (located.address, located.channel, *new)
        )
        new = Bounded(values, slack)
        if located.epilogue:
            new = self._apply(located.epilogue, new, self._load(buffer, address), channel)
        stored = self.buffers[buffer]
        stored.values[address], stored.slack[address] = _rounded(new, types.dtype_of(buffer))

    def _load(self, buffer: SSAValue, address: Array) -> Bounded:
        values, slack = self.buffers[buffer]
        return Bounded(values[address].astype(np.float64), slack[address] if slack.any() else np.zeros(()))

    def _apply(self, op: EpilogueOp, sums: Bounded, old: Bounded, channel: Array) -> Bounded:
        epilogue = op.epilogue
        scalars = {name: self.scalars[op.inputs[name]] for name in epilogue.scalars}
        inputs = {"old": old} if epilogue.beta else {}
        for name in op.inputs.keys() - scalars.keys():
            inputs[name] = Bounded(*(part[channel] for part in self.read(op.inputs[name])))
        exact = types.dtype_of(op.source).is_integer

        def finish(**changed: Array) -> Bounded:
            values = {name: found.values for name, found in inputs.items()} | changed
            return through_epilogue(epilogue, sums, values, scalars, exact)

        values, slack = finish()
        for name, found in inputs.items():
            if found.slack.any():  # an earlier op computed it
                for end in (found.values - found.slack, found.values + found.slack):
                    slack = slack + np.abs(finish(**{name: end}).values - values)
        return Bounded(values, slack)


def _rounded(found: Bounded, dtype: DType) -> Bounded:
    """Rounding is monotonic, so the device's value lies between the rounded ends of the interval."""

    def rounded(values: Array) -> Array:
        return reference.round_to(np.asarray(values), dtype).astype(np.float64)

    values = rounded(found.values)
    if not found.slack.any():
        return Bounded(values, found.slack)
    above, below = rounded(found.values + found.slack) - values, values - rounded(found.values - found.slack)
    return Bounded(values, np.fmax(np.fmax(above, below), 0))


def _locate(view: SSAValue) -> _Located:
    coordinates: Sequence[Array] = np.indices(types.shape_of(view), np.int64, sparse=True)
    zero = np.zeros((), np.int64)
    inside, epilogue, channel = np.ones((), bool), None, zero
    for op in chain_of(view):
        if isinstance(op, EpilogueOp):
            epilogue = op
            for dim in op.channel_dims:
                channel = channel * types.shape_of(op.source)[dim] + coordinates[dim]
        elif isinstance(op, TransformOp):
            for layer in reversed(op.layers):
                coordinates = _step_down(layer, coordinates)
                for coordinate, size in zip(coordinates, layer.lower_shape):
                    if coordinate.min() < 0 or coordinate.max() >= size:
                        inside = inside & (coordinate >= 0) & (coordinate < size)
    strides, offset = types.strides_of(buffer_of(view))
    return _Located(inside, _embed(coordinates, strides, offset), epilogue, channel)


def _step_down(layer: TransformMap, upper: Sequence[Array]) -> list[Array]:
    lower: dict[int, Array] = {}
    for transform in layer.transforms:
        lower.update(
            zip(transform.lower_dims, _apply(transform, [upper[dim] for dim in transform.upper_dims]))
        )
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
    terms = sorted((coordinate * stride for coordinate, stride in zip(coordinates, strides)), key=np.size)
    return np.asarray(sum(terms, np.array(offset, np.int64)))
