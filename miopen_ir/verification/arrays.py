"""Flat buffers for a problem, filled so that a wrong kernel shows."""

from __future__ import annotations

from math import log2, prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.layout import Tensor
from miopen_ir.model.problem import BATCH_NORM_TENSORS, GemmProblem, Problem
from miopen_ir.verification.reference import SATURATING, Array, reduction_length, round_to

_INTEGER_POISON = {DType.I8: -0x5B, DType.I32: -0x5A5A5A5B}
_SMALLEST_SCALE = 2.0**-6  # below this, fp8 would round most of the data to zero


def logical_view(tensor: Tensor, flat: Array) -> Array:
    """The tensor inside its buffer, in logical order. Nothing is copied."""
    if flat.ndim != 1 or flat.size < tensor.span:
        raise ArgumentError(f"{tensor.name} needs a flat buffer of {tensor.span} elements, not {flat.shape}")
    strides = [stride * flat.strides[0] for stride in tensor.strides]
    # as_strided does not know the types of ml_dtypes.
    return as_strided(bits(flat)[tensor.offset :], tensor.shape, strides).view(flat.dtype)


def bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def poisoned(dtype: DType, elements: int) -> Array:
    return np.full(elements, _INTEGER_POISON.get(dtype, np.nan), numpy_type(dtype))


def make_arrays(problem: Problem, seed: int = 0, integers: bool = False) -> dict[str, Array]:
    """A flat buffer for each tensor. Gaps hold NaN, and so does the result unless beta reads it.

    Values have both signs, and are scaled so that a sum is about 1 however long it is: nothing overflows,
    and neither fp8 nor an activation saturates. With `integers` they are small whole numbers, whose sums f32
    holds exactly.
    """
    generator = np.random.default_rng(seed)
    arrays = {}
    for name, tensor in problem.tensors.items():
        has_gaps = tensor.layout.strides is not None or tensor.offset > 0
        if tensor.written and not problem.epilogue.beta:
            arrays[name] = poisoned(tensor.dtype, tensor.span)
        elif has_gaps:
            arrays[name] = poisoned(tensor.dtype, tensor.span)
            distinct = tuple(slice(None if stride else 1) for stride in tensor.strides)
            view = logical_view(tensor, arrays[name])[distinct]
            view[...] = _draw(problem, tensor, view.size, generator, integers).reshape(view.shape)
        else:
            arrays[name] = _draw(problem, tensor, prod(tensor.shape), generator, integers)
    return arrays


def _draw(
    problem: Problem, tensor: Tensor, count: int, generator: np.random.Generator, integers: bool
) -> Array:
    if tensor.dtype.is_integer:
        bound = 128 if tensor.dtype is DType.I8 else 2**15
        return generator.integers(-bound, bound, count, numpy_type(tensor.dtype))
    operands = ("a", "b") if isinstance(problem, GemmProblem) else problem.operand_names
    length = reduction_length(problem) if tensor.name in operands else 1
    values: Array
    if tensor.name in BATCH_NORM_TENSORS:
        values = generator.uniform(0.5, 2, count)
        if tensor.name != "bn_variance":
            values *= generator.choice([-0.5, 0.5], count)
    elif integers:
        values = generator.integers(-3, 4, count, np.int8)
        if tensor.dtype in SATURATING:
            # About 16 terms of a sum are not zero, which keeps it far below fp8's 240.
            values *= generator.random(count, np.float32) < (16 / length) ** (1 / len(operands))
    else:
        scale = max(_SMALLEST_SCALE, 2.0 ** round(1 - log2(length) / 2 / len(operands)))
        values = generator.random(count, np.float32)
        values -= 0.5
        values *= 2 * scale
    return round_to(values, tensor.dtype)
