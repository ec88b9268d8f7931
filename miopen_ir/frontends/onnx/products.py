"""Matrix products."""

from __future__ import annotations

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.algebra.rearrange import broadcast_shape
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.onnx.call import Call, Lowering, f32
from miopen_ir.frontends.onnx.values import Tensor, Value, in_ir, stored_type
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar


def _scaled(x: Scalar, factor: float) -> Scalar:
    return x if factor == 1 else x * factor


def _product(call: Call, a: Value, b: Value, dtype: DType) -> SSAValue:
    """As `numpy.matmul`: a vector is a row on the left or a column on the right, and adds no result axis."""
    builder = call.builder
    shape = [*broadcast_shape(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:]]
    if a.shape[-1] == 0:
        return builder.full(shape, 0, dtype)
    a = call.reshaped(a, (1, *a.shape)) if len(a.shape) == 1 else a
    b = call.reshaped(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    return builder.reshape(builder.matmul(in_ir(builder, a), in_ir(builder, b), dtype), shape)


def _operand(call: Call, index: int, transposed: int) -> Value:
    value, rank = call.value(index), len(call.shape(index))
    if not transposed or rank < 2:
        return value
    order = (*range(rank - 2), rank - 1, rank - 2)
    if not prod(value.shape):
        return np.empty([value.shape[dim] for dim in order], value.dtype)
    # A view leaves known weights where they are, and packing them for the kernel transposes them at no cost.
    return Tensor(call.builder.transpose(call.tensor(index), order), value.dtype)


def _gemm(call: Call) -> SSAValue:
    alpha, beta = call.attribute("alpha"), call.attribute("beta")
    a, b = _operand(call, 0, call.attribute("transA")), _operand(call, 1, call.attribute("transB"))
    adds = call.has(2) and beta != 0  # As in BLAS, C is otherwise not read, so a NaN in it does no harm.
    if not adds and alpha == 1:
        return _product(call, a, b, stored_type(call.result_type))
    sums = f32(_product(call, a, b, DType.F32))
    if not adds:
        return call.map(lambda total: total * alpha, sums)
    if broadcast_shape(sums.shape, call.shape(2)) != sums.shape:
        raise ArgumentError(f"cannot broadcast its C of {list(call.shape(2))} to {list(sums.shape)}")
    return call.map(lambda total, c: _scaled(total, alpha) + _scaled(c, beta), sums, call.value(2))


def _matmul(call: Call) -> SSAValue:
    return _product(call, call.value(0), call.value(1), stored_type(call.result_type))


LOWERINGS = {"Gemm": Lowering(_gemm), "MatMul": Lowering(_matmul)}
