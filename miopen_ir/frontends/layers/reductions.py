"""Means, softmax and their relatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, prod
from operator import truediv

from xdsl.ir import SSAValue

from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.frontends.layers.formulas import map_in_f32
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar, apply, compare, convert, select
from miopen_ir.model.sizes import is_dynamic


def size_as_tensor(builder: TensorBuilder, size: int) -> SSAValue:
    """An f32 of rank 0. A formula cannot read a run-time size, so a small kernel counts up to it."""
    return builder.reduce(Combiner.SUM, builder.full([size], 1, DType.F32), [0])


def mean(
    builder: TensorBuilder,
    x: SSAValue,
    axes: Sequence[int],
    keep_dims: bool = False,
    dtype: DType | None = None,
) -> SSAValue:
    count = prod(shape_of(x)[axis] for axis in axes)
    total = builder.reduce(Combiner.SUM, x, axes, keep_dims, DType.F32)
    return divided_by_count(builder, total, count, dtype or dtype_of(x))


def divided_by_count(builder: TensorBuilder, total: SSAValue, count: int, dtype: DType) -> SSAValue:
    if is_dynamic(count):
        return map_in_f32(builder, truediv, [total, size_as_tensor(builder, count)], dtype)
    return map_in_f32(builder, lambda total: total / count, [total], dtype)


def _sum_of_exponentials(
    builder: TensorBuilder, x: SSAValue, shift: SSAValue, axes: Sequence[int]
) -> tuple[SSAValue, SSAValue]:
    """`exp(x - shift)` and its sum. A shift by the maximum keeps both from overflowing."""
    terms = map_in_f32(builder, lambda x, shift: apply("math.exp", x - shift), [x, shift], DType.F32)
    return terms, builder.reduce(Combiner.SUM, terms, axes, keep_dims=True)


def softmax(builder: TensorBuilder, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    largest = builder.reduce(Combiner.MAX, x, axes, keep_dims=True)
    terms, total = _sum_of_exponentials(builder, x, largest, axes)
    return map_in_f32(builder, lambda term, total: term / total, [terms, total], dtype_of(x))


def log_softmax(builder: TensorBuilder, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    """Each maximum's term is 1, which would swallow small terms. So those are counted, and not summed."""
    largest = builder.reduce(Combiner.MAX, x, axes, keep_dims=True)

    def summed(term: Callable[[Scalar], Scalar]) -> SSAValue:
        terms = map_in_f32(builder, lambda x, shift: term(x - shift), [x, largest], DType.F32)
        return builder.reduce(Combiner.SUM, terms, axes, keep_dims=True)

    maxima = summed(lambda gap: convert(compare("oeq", gap, 0), DType.F32))
    others = summed(lambda gap: select(compare("oeq", gap, 0), 0, apply("math.exp", gap)))
    logarithm = builder.map(lambda maxima, others: apply("math.log1p", maxima - 1 + others), maxima, others)
    return map_in_f32(builder, lambda x, shift, log: x - shift - log, [x, largest, logarithm], dtype_of(x))


def log_sum_exp(builder: TensorBuilder, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    """The reduced dimensions stay, with size 1."""
    largest = builder.reduce(Combiner.MAX, x, axes, keep_dims=True)
    # Subtracting an infinite maximum from itself would give NaN.
    shift = builder.map(lambda top: select(compare("oeq", apply("math.absf", top), inf), 0, top), largest)
    _, total = _sum_of_exponentials(builder, x, shift, axes)
    return map_in_f32(
        builder, lambda total, shift: apply("math.log", total) + shift, [total, shift], dtype_of(x)
    )
