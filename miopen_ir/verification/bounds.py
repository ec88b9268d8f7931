"""How far each element of a correct result may lie from the reference.

Each addition rounds a partial sum, and those errors add up like a random walk. So a sum of K terms is off
by about `sqrt(K) * u * (size of a partial sum)`, and a partial sum is about as large as the 2-norm of the
terms plus the total. The textbook `K * u * (1-norm)` holds for any data, but passes an all-zero result.

That estimate keeps growing with K, but the kernels add up a long sum in levels, so their error does not. The
bound is therefore capped at a fixed share of the 1-norm.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from math import sqrt
from typing import NamedTuple

import numpy as np

from miopen_ir.model.dtypes import DType
from miopen_ir.model.epilogue import Activation, split_activation
from miopen_ir.model.problem import ConvProblem, Epilogue, Problem
from miopen_ir.verification import reference
from miopen_ir.verification.activations import activate
from miopen_ir.verification.reference import Array, Index

UNIT_ROUNDOFF = 2.0**-24  # of f32, in which every floating-point type is summed
SUM_FACTOR = 4  # a plain loop needs under half of this, at the worst of ten million elements
EPILOGUE_FACTOR = 16  # OpenCL allows sqrt, division, exp and tanh up to 5 ulp, of 2 u each
WINOGRAD_FACTOR = 32  # its transforms amplify the error of the sum
WINOGRAD_TRANSFORM_STEPS = 16  # and round by themselves, however few the channels
WINOGRAD_REACH = 3  # pixels, from one edge of a 4x4 tile to the other
FLUSHED = 2.0**-126  # a device may flush f32 subnormals to zero
PROMISED_SHARE = 1e-4  # no f32 sum may be off by more than this share of the sum of its terms' sizes

# These activations dip below zero and come back, so their steepest slope bounds them: that of hardswish.
_DIPPING = ("silu", "mish", "gelu", "gelu_tanh", "hardswish")
_STEEPEST_DIPPING = 1.5
# These add terms that cancel for negative inputs, as in `1 + erf(x)`. Their error follows the terms' size.
_CANCELLING: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: np.abs(x) / 2,
    "gelu_tanh": lambda x: np.abs(x) / 2,
    "hardswish": lambda x: np.abs(x) / 2,
    "hardsigmoid": lambda x: np.full_like(x, 1 / 2),
}


class Bounded(NamedTuple):
    """Exact values, and how far a device's may lie from each."""

    values: Array
    slack: Array


def exactly(values: Array | float) -> Bounded:
    """Values that a device must hold exactly."""
    return Bounded(np.asarray(values, np.float64), np.zeros(()))


def is_uncertain(found: Bounded) -> bool:
    """Whether any element has slack. A slack that is only broadcast is looked at once."""
    distinct = tuple(slice(None if stride else 1) for stride in found.slack.strides)
    return bool(found.slack[distinct].any())


@np.errstate(invalid="ignore")
def distance(one: Array, other: Array) -> Array:
    """How far apart the elements are. Two NaNs count as equal, and a NaN is infinitely far from a number."""
    gap = np.abs(one - other)
    if np.isfinite(gap).all():
        return np.asarray(gap)
    same = (one == other) | (np.isnan(one) & np.isnan(other))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def rounded_to(found: Bounded, dtype: DType) -> Bounded:
    """Round to `dtype`. Rounding keeps order, so a device's value lies between the range's rounded ends."""

    def rounded(values: Array) -> Array:
        values = np.asarray(values)
        if dtype.is_integer:  # Integers wrap around, which NumPy does only from another integer type.
            values = values.astype(np.int64)
        return reference.round_to(values, dtype).astype(np.float64)

    values = rounded(found.values)
    if not found.slack.any():
        return Bounded(values, found.slack)
    low, high = rounded(found.values - found.slack), rounded(found.values + found.slack)
    slack = np.maximum(distance(values, low), distance(values, high))
    return Bounded(values, np.where(np.isinf(found.slack), np.inf, slack))


def bounded_sums(
    problem: Problem, views: Mapping[str, Array], winograd: bool = False, exact: bool = False
) -> Iterator[tuple[Index, Bounded]]:
    """The reference's blocks of sums. `exact` promises operands whose sums f32 holds without rounding."""
    winograd = winograd and isinstance(problem, ConvProblem)
    factor = _error_factor(reference.reduction_length(problem), winograd)
    # The size of a partial sum is at most twice the 1-norm, so a short sum never reaches the cap.
    can_reach_cap = 2 * factor > PROMISED_SHARE
    squares, sizes = (_sums_of(measure, problem, views, winograd) for measure in (np.square, np.abs))
    for index, sums in reference.sum_blocks(problem, views):
        if exact:
            yield index, Bounded(sums, np.zeros(()))
            continue
        slack = factor * (np.sqrt(next(squares)) + np.abs(sums))
        if can_reach_cap:
            slack = np.minimum(slack, PROMISED_SHARE * next(sizes))
        slack = np.nan_to_num(slack, nan=0, posinf=0, copy=False)
        yield index, Bounded(sums, (_largest_nearby(slack) if winograd else slack) + FLUSHED)


def through_epilogue(
    epilogue: Epilogue, sums: Bounded, inputs: Mapping[str, Array], scalars: Mapping[str, float], exact: bool
) -> Bounded:
    """The result before it is rounded to its type. With `exact`, only batch norm and activations round."""
    if not epilogue:
        return sums
    gain, terms = reference.epilogue_terms(epilogue, sums.values, inputs, scalars)
    slack = sums.slack * np.abs(gain)
    if epilogue.batch_norm or not exact:
        slack = slack + EPILOGUE_FACTOR * UNIT_ROUNDOFF * sum(map(np.abs, terms))
    result = Bounded(sum(terms[1:], terms[0]), np.nan_to_num(slack, nan=0, posinf=0))
    return _activate(epilogue.activation, *result) if epilogue.activation else result


def half_spacing(magnitudes: Array, dtype: DType) -> Array:
    """The most that rounding to nearest moves a number of this size."""
    info = reference.float_info(dtype)
    _, exponents = np.frexp(np.clip(magnitudes, float(info.smallest_normal), float(info.max)))
    spacing: Array = np.ldexp(1.0, exponents - (info.nmant + 2))
    return spacing


def _error_factor(terms: int, winograd: bool) -> float:
    """The error that a sum of this many terms may have, as a share of the size of a partial sum."""
    if winograd:
        return WINOGRAD_FACTOR * UNIT_ROUNDOFF * (sqrt(terms) + WINOGRAD_TRANSFORM_STEPS)
    return SUM_FACTOR * UNIT_ROUNDOFF * sqrt(terms)


def _sums_of(
    measure: np.ufunc, problem: Problem, views: Mapping[str, Array], winograd: bool
) -> Iterator[Array]:
    """The blocks of sums, with each term replaced by its `measure`: its square, or its size."""

    def measured(name: str, values: Array) -> Array:
        measure(values, out=values)
        if winograd and name == "filter":
            # Winograd mixes a filter's taps, so a tap's rounding reaches outputs where it is on padding.
            values[...] = values.mean(axis=tuple(range(3, values.ndim)), keepdims=True)
        return values

    return (sums for _, sums in reference.sum_blocks(problem, views, measured))


def _largest_nearby(size: Array) -> Array:
    for axis in range(3, size.ndim):
        line = np.moveaxis(size, axis, 0)
        own = line.copy(order="K")
        for shift in range(1, WINOGRAD_REACH + 1):
            np.maximum(line[shift:], own[:-shift], out=line[shift:])
            np.maximum(line[:-shift], own[shift:], out=line[:-shift])
    return size


def _activate(activation: Activation, values: Array, slack: Array) -> Bounded:
    name, _ = split_activation(activation)
    result = activate(activation, values)
    if name in _DIPPING:
        slack = slack * _STEEPEST_DIPPING
    else:  # The others are monotonic on each side of zero, and so the ends of the interval bound them.
        above, below = (
            np.abs(activate(activation, end) - result) for end in (values + slack, values - slack)
        )
        slack = np.fmax(np.fmax(above, below), 0)
    if name not in ("relu", "relu6"):
        size = np.abs(result)
        if name in _CANCELLING:
            size = np.maximum(size, _CANCELLING[name](values))
        slack = slack + EPILOGUE_FACTOR * UNIT_ROUNDOFF * np.nan_to_num(size, nan=0, posinf=0) + FLUSHED
    return Bounded(result, slack)
