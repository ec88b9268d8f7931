"""What tensor ops give for known operands, worked out with NumPy while compiling.

An array here may have size 1 along the dimensions in which its tensor only repeats, as a broadcast bias does.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation, SSAValue

from miopen_ir.algebra import TransformMap, rearrange
from miopen_ir.dialect.constants import constant_array
from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.tensor import TensorConcatOp, TensorMapOp, TensorReduceOp, TensorViewOp
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.model.scalar_values import Array, evaluate, rounded

_REDUCERS = {Combiner.SUM: np.add, Combiner.MAX: np.maximum, Combiner.MIN: np.minimum}


def read_through(array: Array, layers: Sequence[TransformMap], fill: float = 0) -> Array:
    """`array` as the layers show it."""
    view = rearrange.view_of(layers)
    access = view.access()
    grid = dict(zip(view.names, np.indices(view.shape, sparse=True)))
    coordinates = (value.evaluate(grid) for value in access.coordinates)
    values = np.asarray(array[tuple(np.clip(at, 0, size - 1) for at, size in zip(coordinates, array.shape))])
    for check in access.checks:
        at = check.value.evaluate(grid)
        values = np.where((at >= 0) & (at < check.extent), values, np.asarray(fill, array.dtype))
    return _with_rank(values, len(view.shape))


def _with_rank(array: Array, rank: int) -> Array:
    return array if array.ndim == rank else array.reshape((1,) * rank)


def known_array(value: SSAValue) -> Array | None:
    """The elements of a constant, or of a view of one."""
    op = value.owner
    if not isinstance(op, TensorViewOp):
        return constant_array(value)
    source = known_array(op.source)
    return None if source is None else read_through(source, op.layers, op.fill_value)


def is_known(value: SSAValue) -> bool:
    while isinstance(value.owner, TensorViewOp):
        value = value.owner.source
    return constant_array(value) is not None


@np.errstate(all="ignore")
def result_of(op: Operation, operands: Sequence[Array]) -> Array:
    """The result of a view, a concat, a map or a reduction."""
    shape, dtype = shape_of(op.results[0]), dtype_of(op.results[0])
    if isinstance(op, TensorViewOp):
        return read_through(operands[0], op.layers, op.fill_value)
    if isinstance(op, TensorMapOp):
        return _with_rank(evaluate(op.formula, operands), len(shape))
    if isinstance(op, TensorConcatOp):
        parts = [np.broadcast_to(array, shape_of(value)) for array, value in zip(operands, op.inputs)]
        return np.concatenate(parts, op.axis.value.data)
    assert isinstance(op, TensorReduceOp)
    terms = np.broadcast_to(evaluate(op.formula, operands), shape_of(op.inputs[0]))
    axes = tuple(range(len(shape), terms.ndim))
    combined = _REDUCERS[op.combiner].reduce(terms, axes, np.int64 if dtype.is_integer else np.float64)
    return rounded(np.asarray(combined), dtype)
