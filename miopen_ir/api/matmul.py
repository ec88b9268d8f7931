"""The matrix product."""

from __future__ import annotations

from math import prod
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from miopen_ir.api.dispatch import dispatch
from miopen_ir.api.gemm_shapes import product_shape, read_gemm_shapes
from miopen_ir.api.keywords import ArrayT, BatchNorm, Keywords
from miopen_ir.api.on_host import refuse_overlap
from miopen_ir.api.operation import RESULT, Operation, check_kinds, with_epilogue
from miopen_ir.api.quantization import Quantization, with_quantization
from miopen_ir.errors import ArgumentError
from miopen_ir.model.epilogue import Activation
from miopen_ir.model.layout import may_overlap


def gemm(
    a: ArrayT,
    b: ArrayT,
    bias: ArrayT | None = None,
    *,
    out: ArrayT | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    activation: Activation | None = None,
    batch_norm: BatchNorm | None = None,
    quantization: Quantization | None = None,
    **keywords: Unpack[Keywords],
) -> ArrayT:
    """`a @ b`, for matrices or batches of them, which broadcast as in `numpy.matmul`.

    `bias` and `batch_norm` have one value for each column. The keywords are as in `conv`, less `residual`.
    With `quantization` this is ONNX's QLinearMatMul, in which `a` is `x`, and `b` is `w`.
    """
    operands: dict[str, Any] = {"a": a, "b": b}
    operation = Operation(read_gemm_shapes, ("a", "b"), (), tuple(keywords.items()))
    operation = with_epilogue(operation, operands, bias, batch_norm, activation)
    operation = with_quantization(operation, operands, quantization)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and max(a.ndim, b.ndim) > 3:
        check_kinds(operation, operands if out is None else operands | {RESULT: out})
        return _with_many_batch_axes(operation, operands, out, alpha, beta)
    return dispatch(operation, operands, out, alpha, beta)


def _with_many_batch_axes(
    operation: Operation,
    operands: dict[str, NDArray[Any]],
    out: NDArray[Any] | None,
    alpha: float,
    beta: float,
) -> NDArray[Any]:
    """Merges the batch axes into one. An array is copied only if no single stride steps through them."""
    shape = product_shape(operands["a"].shape, operands["b"].shape)
    batch_shape = shape[:-2]

    def merged(array: NDArray[Any]) -> NDArray[Any]:
        matrix_shape = array.shape[-2:]
        return np.broadcast_to(array, batch_shape + matrix_shape).reshape(prod(batch_shape), *matrix_shape)

    flat = operands | {"a": merged(operands["a"]), "b": merged(operands["b"])}
    if out is None:
        result: NDArray[Any] = dispatch(operation, flat, None, alpha, beta)
        return result.reshape(shape)
    if out.shape != shape:
        raise ArgumentError(f"out must have shape {shape}, but has {out.shape}")
    if not out.flags.writeable or (out.size and may_overlap(out.shape, out.strides)):
        raise ArgumentError("out is read-only, or overlaps itself")
    refuse_overlap(operation, operands | {RESULT: out})
    result = dispatch(operation, flat, out.reshape(prod(batch_shape), *shape[-2:]), alpha, beta)
    if not np.may_share_memory(result, out):  # `reshape` had to copy `out`.
        out[...] = result.reshape(shape)
    return out
