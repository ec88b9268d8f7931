"""Evaluates scalar formulas on values that a device may hold slightly differently.

Every value comes with a slack (see `Bounded`). Nearly every scalar op rises or falls steadily in each
operand, so trying the two ends of each operand's range gives the range of the result. The op's own rounding
is then added. This keeps the slack small: a relu that is clearly off has none at all, and a comparison is in
doubt only where its operands' ranges reach the threshold.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import pi

import numpy as np

from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.scalar import Scalar, ScalarType
from miopen_ir.model.scalar_values import exact_value, rounded
from miopen_ir.verification.bounds import FLUSHED, UNIT_ROUNDOFF, Bounded, distance, exactly, rounded_to
from miopen_ir.verification.reference import Array

# The error of one op, as a share of its result.
ARITHMETIC_ERROR = 4 * UNIT_ROUNDOFF  # One rounding, and room for a pass to regroup a few.
FUNCTION_ERROR = 32 * UNIT_ROUNDOFF  # OpenCL allows its least accurate functions 16 ulp, of 2 u each.

_ARITHMETIC = {"arith.addf", "arith.subf", "arith.mulf", "math.fma"}
_NEVER_ROUND = {
    *(f"arith.{name}" for name in ("negf", "maximumf", "minimumf", "maxnumf", "minnumf")),
    *(f"math.{name}" for name in ("absf", "floor", "ceil", "round", "roundeven", "trunc", "copysign")),
}
# These change direction, or have a pole, where an operand is zero. So zero is tried as well as the ends.
_TURN_AT_ZERO = {"arith.divf", "math.absf", "math.absi", "math.cosh", "math.copysign", "math.powf"}
# These integer ops can jump anywhere between the two ends of a range.
_JUMP = {
    *scalar.BITWISE_OPS,
    *(f"arith.{name}" for name in ("trunci", "divsi", "remsi", "shli", "shrsi", "shrui", "maxui", "minui")),
}
_BLOCK_ELEMENTS = 2**16  # All the nodes' values are kept for one block at a time.


@np.errstate(all="ignore")
def evaluate_formula(formula: Scalar, arguments: Sequence[Bounded], shape: tuple[int, ...]) -> Bounded:
    """Apply the formula to each element. The arguments broadcast to `shape`."""
    nodes = scalar.nodes_of(formula)
    flat = [Bounded(*(np.broadcast_to(part, shape).reshape(-1) for part in given)) for given in arguments]
    values, slack = np.empty(shape).reshape(-1), np.empty(shape).reshape(-1)
    for start in range(0, values.size, _BLOCK_ELEMENTS):
        block = slice(start, start + _BLOCK_ELEMENTS)
        known: dict[Scalar, Bounded] = {}
        for node in nodes:
            if node.op == scalar.ARGUMENT:
                given = flat[int(node.detail or 0)]
                known[node] = _in_type(Bounded(given.values[block], given.slack[block]), node.type)
            elif node.op == scalar.CONSTANT:
                known[node] = exactly(rounded(exact_value(node, []), node.type))
            elif node.op == scalar.SELECT:
                known[node] = _select(*(known[operand] for operand in node.operands))
            else:
                known[node] = _apply(node, {operand: known[operand] for operand in node.operands})
        values[block], slack[block] = known[formula]
    return Bounded(values.reshape(shape), slack.reshape(shape))


def _select(condition: Bounded, if_true: Bounded, if_false: Bounded) -> Bounded:
    """Where the condition is in doubt, the slack reaches across to the other choice."""
    holds = condition.values != 0
    chosen = Bounded(*(np.where(holds, one, other) for one, other in zip(if_true, if_false)))
    other = Bounded(*(np.where(holds, other, one) for one, other in zip(if_true, if_false)))
    either = np.maximum(chosen.slack, distance(chosen.values, other.values) + other.slack)
    return Bounded(chosen.values, np.where(condition.slack > 0, either, chosen.slack))


def _apply(node: Scalar, operands: dict[Scalar, Bounded]) -> Bounded:
    """`operands` has each distinct operand once, so that `x * x` and `x != x` see a single x."""

    def value_at(points: Sequence[Array]) -> Array:
        chosen = {operand: _typed(point, operand.type) for operand, point in zip(operands, points)}
        value = exact_value(node, [chosen[operand] for operand in node.operands])
        return (value if node.is_float else rounded(value, node.type)).astype(np.float64)

    values = value_at([operand.values for operand in operands.values()])
    slack = np.zeros(())
    if any(operand.slack.any() for operand in operands.values()):
        with_zero = node.op in _TURN_AT_ZERO or len(operands) < len(node.operands)
        for points in product(*(_points_to_try(operand, with_zero) for operand in operands.values())):
            slack = np.maximum(slack, distance(values, value_at(points)))
        slack = np.maximum(slack, _slack_between_the_ends(node, [operands[each] for each in node.operands]))
        for operand in operands.values():
            slack = np.where(np.isinf(operand.slack), np.inf, slack)
    slack = slack + _rounding_error(node, values, [operands[each].values for each in node.operands])
    return _in_type(Bounded(values, slack), node.type)


def _points_to_try(operand: Bounded, with_zero: bool) -> list[Array]:
    if not operand.slack.any():
        return [operand.values]
    low, high = operand.values - operand.slack, operand.values + operand.slack
    return [low, high, np.clip(0, low, high)] if with_zero else [low, high]


def _slack_between_the_ends(node: Scalar, operands: Sequence[Bounded]) -> Array:
    """The slack of the few ops whose result can go further inside a range than at its ends."""
    first, last = operands[0], operands[-1]
    if node.op in ("math.sin", "math.cos"):  # Their slope is at most 1.
        return first.slack
    if node.op == "math.tan":
        to_the_pole = np.abs(first.values % pi - pi / 2)
        return np.where(to_the_pole < first.slack, np.inf, 0)
    if node.op in scalar.COMPARISONS and str(node.detail).endswith(("eq", "ne")) and first is not last:
        both = first.slack + last.slack
        return np.where((both > 0) & (np.abs(first.values - last.values) <= both), 1, 0)
    if node.type != scalar.BOOL and node.op in _JUMP:
        # A slack of 1 has no whole number between a value and its ends.
        return np.where(
            first.slack + (last.slack if len(operands) > 1 else 0) > 1, _unless_it_fits(node, first), 0
        )
    return np.zeros(())


def _unless_it_fits(node: Scalar, operand: Bounded) -> Array:
    """No slack for a narrowing whose whole range fits the new type. Any other change of bits is unbounded."""
    if node.op != "arith.trunci" or not isinstance(node.type, DType):
        return np.asarray(np.inf)
    limits = np.iinfo(numpy_type(node.type))
    fits = (operand.values - operand.slack >= limits.min) & (operand.values + operand.slack <= limits.max)
    return np.where(fits, 0, np.inf)


def _rounding_error(node: Scalar, values: Array, operands: Sequence[Array]) -> Array:
    """How far a device's f32 result may lie from the exact `values`. Narrow types are rounded later."""
    if not node.is_float or node.op in _NEVER_ROUND or node.op in scalar.CONVERSIONS:
        return np.zeros(())
    size = np.abs(values)
    if node.op == "math.fma":  # A device may round the product too.
        size = size + np.abs(operands[0] * operands[1])
    elif node.op in _ARITHMETIC and node.type is not DType.F32:
        return np.zeros(())  # Nothing regroups arithmetic in a narrow type, so it has one right result.
    error = size * (ARITHMETIC_ERROR if node.op in _ARITHMETIC else FUNCTION_ERROR)
    error = np.where(size < FLUSHED, size, error)
    return np.where(np.isfinite(error), error, 0)


def _typed(values: Array, type: ScalarType) -> Array:
    """Integers and booleans in their own NumPy type, which is how `exact_value` takes them."""
    if not isinstance(type, DType):
        return np.asarray(values > 0)
    if not type.is_integer:
        return np.asarray(values)
    limits = np.iinfo(numpy_type(type))
    return np.asarray(np.clip(values, limits.min, limits.max)).astype(numpy_type(type))


def _in_type(found: Bounded, type: ScalarType) -> Bounded:
    return (
        rounded_to(found, type)
        if isinstance(type, DType)
        else Bounded(found.values, np.minimum(found.slack, 1))
    )
