"""Products and reductions of values that earlier ops have left uncertain."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from miopen_ir.dialect.fused import Combiner
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import Problem
from miopen_ir.verification import reference
from miopen_ir.verification.bounds import (
    FLUSHED,
    PROMISED_SHARE,
    UNIT_ROUNDOFF,
    Bounded,
    bounded_sums,
    distance,
    is_uncertain,
)
from miopen_ir.verification.reference import Array

# A slack is already many times the typical error. This allows four equal ones to be used up in one direction.
CARRIED_FACTOR = 2


def multiply(problem: Problem, operands: Mapping[str, Bounded], winograd: bool) -> Bounded:
    """The sums of a convolution or a GEMM, before any rounding. Operands are in logical order."""
    values, slack = np.empty(problem.result.shape), np.empty(problem.result.shape)
    exact = {name: operand.values for name, operand in operands.items()}
    for index, sums in bounded_sums(problem, exact, winograd, problem.dtype.is_integer):
        values[index], slack[index] = sums
    for name, operand in operands.items():
        if is_uncertain(operand):
            slack += _carried_slack(problem, operands, name)
    return Bounded(values, slack)


def _carried_slack(problem: Problem, operands: Mapping[str, Bounded], uncertain: str) -> Array:
    """How far the slack of the operand called `uncertain` can move each sum.

    The worst case is that every term errs in the same direction. Assuming so would widen the slack some
    twentyfold in each layer of a network, until any result passed. So the terms' errors are taken to add up
    either like a random walk, or as an error that all the operand's elements share, whichever is larger.
    """
    is_unbounded = np.isinf(operands[uncertain].slack)
    own = {uncertain: np.where(is_unbounded, 0, operands[uncertain].slack)}
    others = {name: operand for name, operand in operands.items() if name != uncertain}
    largest = {name: np.abs(other.values) + other.slack for name, other in others.items()} | own
    slack = _sums(problem, largest)
    if not problem.dtype.is_integer:
        random_walk = np.sqrt(_sums(problem, {name: np.square(sizes) for name, sizes in largest.items()}))
        shared = np.abs(_sums(problem, {name: other.values for name, other in others.items()} | own))
        slack = np.minimum(slack, np.maximum(CARRIED_FACTOR * random_walk, shared))
    if is_unbounded.any():
        ones = {name: np.ones(other.values.shape) for name, other in others.items()}
        slack[_sums(problem, ones | {uncertain: is_unbounded}) > 0] = np.inf
    return np.nan_to_num(slack, nan=np.inf, posinf=np.inf)


def _sums(problem: Problem, arrays: Mapping[str, Array]) -> Array:
    sums = np.empty(problem.result.shape)
    for index, block in reference.sum_blocks(problem, arrays):
        sums[index] = block
    return sums


def combine(combiner: Combiner, terms: Bounded, axes: tuple[int, ...], dtype: DType) -> Bounded:
    """A reduction of `terms`, whose type is `dtype`, before any rounding."""
    if combiner is not Combiner.SUM:
        pick = np.max if combiner is Combiner.MAX else np.min
        values = pick(terms.values, axes)
        low, high = pick(terms.values - terms.slack, axes), pick(terms.values + terms.slack, axes)
        slack = np.maximum(distance(values, low), distance(values, high))
        return Bounded(values, np.where(np.isinf(terms.slack).any(axes), np.inf, slack))
    values, slack = terms.values.sum(axes), terms.slack.sum(axes)
    if dtype.is_integer:
        return Bounded(values, slack)
    # The terms of a pooling are often all equal, and then their rounding errors are no random walk. So this
    # is the bound that holds for any data, up to the share that the compiler promises.
    count = terms.values.size // values.size
    sizes = np.abs(terms.values).sum(axes)
    rounding = min(count * UNIT_ROUNDOFF, PROMISED_SHARE) * sizes + np.minimum(sizes, FLUSHED)
    return Bounded(values, slack + np.nan_to_num(rounding, nan=0, posinf=0))
