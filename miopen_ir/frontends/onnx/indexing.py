"""GatherND and ScatterND at known indices.

PyTorch exports `x[:, [2, 1, 0]]`, uneven adaptive pooling and `y[..., :2] = ...` as these. Their indices then
form a grid, which is every combination of one list for each axis, and each list becomes a few views.
"""

from __future__ import annotations

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers.movement import take
from miopen_ir.frontends.onnx.call import Call, Lowering
from miopen_ir.frontends.onnx.values import STORABLE, Tensor
from miopen_ir.model import scalar
from miopen_ir.model.scalar_values import Array
from miopen_ir.model.sizes import UndecidedSize, is_dynamic


def _as_grid(call: Call) -> tuple[SSAValue, list[Array]]:
    """The data, and a list of indices for each of its first axes.

    If the indices form no grid, those axes of the data are merged into one, which has a single list.
    """
    indices, shape = call.setting("indices"), call.shape()
    assert indices is not None
    indexed, rest = shape[: indices.shape[-1]], shape[indices.shape[-1] :]
    if indices.dtype == object or is_dynamic(*indexed):
        raise UndecidedSize("it indexes an axis of a run-time size")
    if (indices < np.negative(indexed)).any() or (indices >= indexed).any():
        raise ArgumentError(f"some of its indices lie outside the shape {list(shape)}")
    coordinates = list(np.moveaxis(indices % indexed, -1, 0))
    lists = [_without_repeating_axes(coordinate).ravel() for coordinate in coordinates]
    if prod(map(len, lists)) == coordinates[0].size:
        grid = np.meshgrid(*lists, indexing="ij", copy=False)
        if all(np.array_equal(x.ravel(), y.ravel()) for x, y in zip(grid, coordinates)):
            return call.tensor(), lists
    merged = call.builder.reshape(call.tensor(), (prod(indexed), *rest))
    return merged, [np.ravel(np.ravel_multi_index(coordinates, indexed))]


def _without_repeating_axes(array: Array) -> Array:
    for axis in range(array.ndim):
        first = array.take([0], axis)
        array = first if (array == first).all() else array
    return array


def _gather(call: Call) -> SSAValue:
    if call.attribute("batch_dims"):
        raise ArgumentError("its batch_dims must be 0")
    x, lists = _as_grid(call)
    for axis, indices in enumerate(lists):
        x = take(call.builder, x, axis, indices)
    *outer, depth = call.shape(1)
    return call.builder.reshape(x, (*outer, *call.shape()[depth:]))


def _scatter(call: Call) -> SSAValue:
    """Spreads the updates out to the shape of the data, and chooses between the two for each element."""
    call.choice("reduction", ("none",), "none")
    if not prod(call.shape(1)):
        return call.tensor()
    x, lists = _as_grid(call)
    shape = shape_of(x)
    updates = call.builder.reshape(call.tensor(2), (*map(len, lists), *shape[len(lists) :]))
    is_updated = np.ones([1] * len(shape), bool)
    for axis, indices in enumerate(lists):
        # Any update will do for an element that keeps its value. These make neighbouring indices one view.
        sources = np.arange(shape[axis]) - indices[0]
        sources[indices] = np.arange(len(indices))
        updates = take(call.builder, updates, axis, sources)
        if not (listed := np.isin(np.arange(shape[axis]), indices)).all():
            is_updated = is_updated & listed.reshape(-1, *[1] * (len(shape) - axis - 1))
    dtype = call.result_type
    chosen = call.map(scalar.select, is_updated, Tensor(updates, dtype), Tensor(x, dtype))
    return call.builder.reshape(chosen, call.shape())


LOWERINGS = {
    "GatherND": Lowering(_gather, STORABLE, settings=["indices"]),
    "ScatterND": Lowering(_scatter, STORABLE, settings=["indices"]),
}
