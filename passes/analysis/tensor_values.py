"""What tensor ops give for known operands, worked out with NumPy while compiling.

An array here may have size 1 along the dimensions in which its tensor only repeats, as a broadcast bias does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation, SSAValue

from miopen_ir.algebra import TransformMap, rearrange
from miopen_ir.dialect.constants import constant_array
from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.tensor import TensorConcatOp, TensorMapOp, TensorReduceOp, TensorViewOp
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.model.scalar import ARGUMENT, Scalar, nodes_of
from miopen_ir.model.scalar_values import Array, evaluate, exact_value, rounded
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.passes.analysis.tensor_graph import Viewed

_REDUCERS = {Combiner.SUM: np.add, Combiner.MAX: np.maximum, Combiner.MIN: np.minimum}


def read_through(array: Array, layers: Sequence[TransformMap], fill: float = 0) -> Array:
    """The elements of the view that `layers` make of `array`. `depends_on_sizes(layers)` must be false."""
    view = rearrange.view_of(layers)
    access = view.access()
    shape = [1 if is_dynamic(size) else size for size in view.shape]
    grid = dict(zip(view.names, np.indices(shape, sparse=True)))
    array = _with_rank(array, len(view.base))
    index = tuple(
        np.clip(coordinate.evaluate(grid), 0, size - 1) if size > 1 else 0
        for coordinate, size in zip(access.coordinates, array.shape)
    )
    values = np.asarray(array[index])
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
    if depends_on_sizes(op.layers):
        return None
    source = known_array(op.source)
    return None if source is None else read_through(source, op.layers, op.fill_value)


def is_known(value: SSAValue) -> bool:
    viewed = Viewed.of(value)
    is_constant = constant_array(viewed.root) is not None
    return is_constant and not any(depends_on_sizes(view.layers) for view in viewed.views)


def depends_on_sizes(layers: Sequence[TransformMap]) -> bool:
    """Whether the view does more with a run-time size than to repeat along it."""
    if not layers or not is_dynamic(*layers[0].lower_shape, *layers[-1].upper_shape):
        return False
    view = rearrange.view_of(layers)
    access = view.access()
    fixed = [at for at, size in zip(access.coordinates, layers[0].lower_shape) if not is_dynamic(size)]
    ranges = [variable.most for at in fixed for variable in at.variables]
    return bool(access.checks) or is_dynamic(*ranges, *(number for at in fixed for number in at.numbers()))


def needs_sizes(op: Operation) -> bool:
    """Whether `result_of` would have to know a run-time size, as it would for a reduction along one."""
    if isinstance(op, TensorViewOp):
        return depends_on_sizes(op.layers)
    return not isinstance(op, TensorMapOp) and any(is_dynamic(*shape_of(value)) for value in op.operands)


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


def is_uniform(array: Array) -> bool:
    """Whether all elements have the same bits, so that one number can stand for them."""
    bits = array.view(f"u{array.itemsize}")
    return bool((bits == bits.flat[0]).all())


def constant_nodes(formula: Scalar, arguments: Sequence[Array | None]) -> dict[Scalar, Array]:
    """The value of each node that depends only on the arguments that are known."""
    known: dict[Scalar, Array] = {}
    for node in nodes_of(formula):
        if node.op == ARGUMENT:
            if (array := arguments[int(node.detail or 0)]) is not None:
                known[node] = array
        elif all(operand in known for operand in node.operands):
            known[node] = np.asarray(rounded(exact_value(node, [known[x] for x in node.operands]), node.type))
    return known


@dataclass(frozen=True)
class LinearPart:
    """`node` equals `x * scale + shift`, and the rest of its formula sees `x` only through it."""

    node: Scalar
    scale: Array
    shift: Array


@np.errstate(all="ignore")
def linear_part(formula: Scalar, position: int, arguments: Sequence[Array | None]) -> LinearPart | None:
    """Follows the argument at `position` for as long as one op after another adds or multiplies a constant.

    Returns None if that finds nothing but a single addition, which is as simple as it can be.
    """
    nodes, known = nodes_of(formula), constant_nodes(formula, arguments)
    node = next(node for node in nodes if node.op == ARGUMENT and node.detail == position)
    scale, shift, steps = np.ones(()), np.zeros(()), 0
    while len(users := [user for user in nodes if node in user.operands]) == 1:
        user = users[0]
        constants = [known[x].astype(np.float64) for x in user.operands if x in known]
        if len(user.operands) != 2 or len(constants) != 1:
            break
        constant, comes_first = constants[0], user.operands[0] is node
        if user.op == "arith.addf":
            shift = shift + constant
        elif user.op == "arith.subf":
            scale, shift = (scale, shift - constant) if comes_first else (-scale, constant - shift)
        elif user.op == "arith.mulf":
            scale, shift = scale * constant, shift * constant
        elif user.op == "arith.divf" and comes_first:
            scale, shift = scale / constant, shift / constant
        else:
            break
        node, steps = user, steps + 1
    if (steps <= 1 and (scale == 1).all()) or not np.isfinite(shift.astype(np.float32)).all():
        return None
    return LinearPart(node, scale, shift)
