"""Flat buffers for a problem, filled so that a wrong kernel shows."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from math import log2, prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.layout import Tensor
from miopen_ir.model.problem import BATCH_NORM_TENSORS, GemmProblem, Problem
from miopen_ir.model.quantization import MULTIPLIER, W_ZERO_POINT
from miopen_ir.verification.reference import SATURATING, Array, reduction_length, round_to

Argument = Array | float
"""What a function is given for one of its parameters: a flat buffer, or a scalar."""

_INTEGER_POISON = {DType.I8: -0x5B, DType.U8: 0xA5, DType.I32: -0x5A5A5A5B}
_SMALLEST_SCALE = 2.0**-6  # Below this, fp8 would round most of the data to zero.
_NONZERO_TERMS_IN_FP8 = 16  # A sum of so many small whole numbers stays below fp8's largest value, 240.
_LARGEST_PRODUCT_OF_BYTES = 255**2
_BITS_OF_THE_LARGEST_RESULT = (7, 13)  # before it saturates; nearly all sums are far smaller than the largest
_LARGE_MEAN_SPREAD = 1 / 16  # The width of the range that large-mean values come from, over its top.


class Distribution(StrEnum):
    """How the operands of a sum are drawn. Each brings out other rounding errors."""

    ZERO_MEAN = "zero-mean"
    """Both signs. The partial sums stay small."""
    SAME_SIGN = "same-sign"
    """No negative values. The partial sums keep growing, so a long sum can drift."""
    LARGE_MEAN = "large-mean"
    """The last operand is nearly constant, like a bright image, and the other has both signs."""


def logical_view(tensor: Tensor, flat: Array) -> Array:
    """Show the tensor inside its flat buffer, with its dimensions in logical order. Nothing is copied."""
    if flat.ndim != 1 or flat.size < tensor.span:
        raise ArgumentError(f"{tensor.name} needs a flat buffer of {tensor.span} elements, not {flat.shape}")
    return strided_view(flat, tensor.shape, tensor.strides, tensor.offset)


def strided_view(flat: Array, shape: Sequence[int], strides: Sequence[int], offset: int) -> Array:
    """Show a flat buffer in `shape`. The strides and the offset count elements."""
    in_bytes = [stride * flat.strides[0] for stride in strides]
    # as_strided does not know the types of ml_dtypes, so it is given their bits.
    return as_strided(bits(flat)[offset:], shape, in_bytes).view(flat.dtype)


def bits(array: Array) -> Array:
    """Show the elements as unsigned integers, so that a comparison also tells NaNs and zeros apart."""
    return array.view(f"u{array.itemsize}")


def poisoned(dtype: DType, elements: int) -> Array:
    """A buffer of values that no correct kernel produces: NaN, or an unlikely integer."""
    return np.full(elements, _INTEGER_POISON.get(dtype, np.nan), numpy_type(dtype))


def make_arrays(
    problem: Problem, seed: int = 0, integers: bool = False, *, distribution: str = Distribution.ZERO_MEAN
) -> dict[str, Array]:
    """Make a flat buffer of test data for each tensor.

    Gaps in a buffer hold NaN. So does the result, unless the epilogue reads it.

    The values are scaled so that a sum is about 1 however long it is. Then nothing overflows, and neither
    fp8 nor an activation saturates. With `integers` they are small whole numbers instead, whose sums f32
    holds exactly. `distribution` is "zero-mean", "same-sign" or "large-mean".
    """
    if distribution not in list(Distribution):
        raise ArgumentError(f"distribution must be one of {', '.join(Distribution)}, not {distribution!r}")
    data = _TestData(problem, np.random.default_rng(seed), integers, Distribution(distribution))
    arrays = {}
    for name, tensor in problem.tensors.items():
        has_gaps = tensor.layout.strides is not None or tensor.offset > 0
        if tensor.written and not problem.epilogue.reads_result:
            arrays[name] = poisoned(tensor.dtype, tensor.span)
        elif has_gaps:
            arrays[name] = poisoned(tensor.dtype, tensor.span)
            # A dimension with a stride of 0 shows one element many times, which is drawn once.
            distinct = tuple(slice(None if stride else 1) for stride in tensor.strides)
            view = logical_view(tensor, arrays[name])[distinct]
            view[...] = data.draw(tensor, view.size).reshape(view.shape)
        else:
            arrays[name] = data.draw(tensor, prod(tensor.shape))
    return arrays


class _TestData:
    """Draws the values of one problem's tensors."""

    def __init__(
        self, problem: Problem, generator: np.random.Generator, integers: bool, distribution: Distribution
    ) -> None:
        self._problem, self._generator = problem, generator
        self._integers, self._distribution = integers, distribution
        self._operands = ("a", "b") if isinstance(problem, GemmProblem) else problem.operand_names

    def draw(self, tensor: Tensor, count: int) -> Array:
        is_operand = tensor.name in self._operands
        terms = reduction_length(self._problem) if is_operand else 1
        distribution = self._distribution if is_operand else Distribution.ZERO_MEAN
        if distribution is Distribution.LARGE_MEAN and tensor.name != self._operands[-1]:
            distribution = Distribution.ZERO_MEAN

        if tensor.name == W_ZERO_POINT:
            least, greatest = self._problem.operand_type("filter").limits
            return self._generator.integers(least, greatest, count, np.int32, endpoint=True)
        if tensor.name == MULTIPLIER:
            return self._multipliers(count)
        if tensor.dtype.is_integer:
            end = min(tensor.dtype.limits[1] + 1, 2**15)
            start = max(int(end * _lowest_share(distribution)), tensor.dtype.limits[0])
            return self._generator.integers(start, end, count, numpy_type(tensor.dtype))
        if tensor.name in BATCH_NORM_TENSORS:
            values = self._batch_norm_values(tensor.name, count)
        elif self._integers:
            values = self._generator.integers(int(3 * _lowest_share(distribution)), 4, count, np.int8)
            if tensor.dtype in SATURATING:
                nonzero_share = (_NONZERO_TERMS_IN_FP8 / terms) ** (1 / len(self._operands))
                values *= self._generator.random(count, np.float32) < nonzero_share
        else:
            values = self._floats(count, terms, distribution)
        return round_to(values, tensor.dtype)

    def _multipliers(self, count: int) -> Array:
        """They differ widely, so that some channels' results do not saturate, whatever the zero points."""
        largest_sum = _LARGEST_PRODUCT_OF_BYTES * reduction_length(self._problem)
        steps = 2 ** self._generator.uniform(*_BITS_OF_THE_LARGEST_RESULT, count)
        return (steps / largest_sum).astype(np.float32)

    def _batch_norm_values(self, name: str, count: int) -> Array:
        """Values away from zero. A variance must also be positive."""
        values = self._generator.uniform(0.5, 2, count)
        if name != "bn_variance":
            values *= self._generator.choice([-0.5, 0.5], count)
        return values

    def _floats(self, count: int, terms: int, distribution: Distribution) -> Array:
        # Terms of one sign add up in proportion to their number, and terms of both signs to its square root.
        one_sign = self._distribution is Distribution.SAME_SIGN or (
            distribution is Distribution.LARGE_MEAN and len(self._operands) == 1
        )
        growth_in_bits = log2(terms) if one_sign else log2(terms) / 2
        largest = max(_SMALLEST_SCALE, 2.0 ** round(1 - growth_in_bits / len(self._operands)))
        lowest = largest * _lowest_share(distribution)
        values: Array = self._generator.random(count, np.float32)
        values *= largest - lowest
        values += lowest
        return values


def _lowest_share(distribution: Distribution) -> float:
    """Where the range of the values begins, as a share of where it ends."""
    if distribution is Distribution.LARGE_MEAN:
        return 1 - _LARGE_MEAN_SPREAD
    return 0 if distribution is Distribution.SAME_SIGN else -1
