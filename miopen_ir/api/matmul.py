"""The matrix product."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from miopen_ir.api.call import RESULT, Operation, Shapes
from miopen_ir.api.dispatch import dispatch, with_epilogue
from miopen_ir.api.forms import Form
from miopen_ir.api.keywords import ArrayT, BatchNorm, Keywords, refuse_unknown
from miopen_ir.api.on_host import refuse_overlap
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import may_overlap
from miopen_ir.model.problem import GemmProblem


def gemm(
    a: ArrayT,
    b: ArrayT,
    bias: ArrayT | None = None,
    *,
    out: ArrayT | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    activation: str | None = None,
    batch_norm: BatchNorm | None = None,
    **keywords: Unpack[Keywords],
) -> ArrayT:
    """`a @ b`, for matrices or batches of them, which broadcast as in `numpy.matmul`.

    `bias` and `batch_norm` have one value for each column. The keywords are as in `conv`.
    """
    operands: dict[str, Any] = {"a": a, "b": b}
    operation = Operation(_read_shapes, ("a", "b"), (), tuple(keywords.items()))
    operation = with_epilogue(operation, operands, bias, batch_norm, activation)
    on_host = all(isinstance(array, np.ndarray) for array in (*operands.values(), a if out is None else out))
    run: Any = _with_many_batch_axes if on_host and max(a.ndim, b.ndim) > 3 else dispatch
    result: ArrayT = run(operation, operands, out, alpha, beta)
    return result


def _result_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if min(len(a), len(b)) < 2:
        raise ArgumentError(f"a {a} and b {b} must be matrices, or batches of them")
    if a[-1] != b[-2]:
        raise ArgumentError(f"a {a} has {a[-1]} columns, but b {b} has {b[-2]} rows")
    try:
        return (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
    except ValueError:
        raise ArgumentError(f"the batches of a {a} and b {b} do not broadcast") from None


def _read_shapes(forms: Mapping[str, Form], _settings: object, keywords: Mapping[str, Any]) -> Shapes:
    refuse_unknown(keywords, ())
    shape = _result_shape(forms["a"].shape, forms["b"].shape)
    if len(shape) > 3:
        raise ArgumentError(f"PyOpenCL arrays may have one batch axis, but the result's shape is {shape}")
    *batch, m, n = shape
    problem = GemmProblem(batch=prod(batch) or 1, m=m or 1, n=n or 1, k=forms["a"].shape[-1] or 1)
    return Shapes(problem, shape, tuple(range(len(shape))))


def _with_many_batch_axes(
    operation: Operation,
    operands: dict[str, NDArray[Any]],
    out: NDArray[Any] | None,
    alpha: float,
    beta: float,
) -> NDArray[Any]:
    """Merges the batch axes. That copies an array only if no single stride steps through them."""
    shape = _result_shape(operands["a"].shape, operands["b"].shape)

    def merged(array: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(array, shape[:-2] + array.shape[-2:]).reshape(
            prod(shape[:-2]), *array.shape[-2:]
        )

    flat = operands | {"a": merged(operands["a"]), "b": merged(operands["b"])}
    if out is None:
        result: NDArray[Any] = dispatch(operation, flat, None, alpha, beta)
        return result.reshape(shape)
    if out.shape != shape:
        raise ArgumentError(f"out must have shape {shape}, but has {out.shape}")
    if not out.flags.writeable or (out.size and may_overlap(out.shape, out.strides)):
        raise ArgumentError("out is read-only, or overlaps itself")
    refuse_overlap(operation, operands | {RESULT: out})
    result = dispatch(operation, flat, out.reshape(prod(shape[:-2]), *shape[-2:]), alpha, beta)
    if not np.may_share_memory(result, out):
        out[...] = result.reshape(shape)
    return out
