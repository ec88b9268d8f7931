"""Matrix products."""

from __future__ import annotations

from xdsl.ir import SSAValue

from miopen_ir.algebra.rearrange import broadcast_shape
from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.onnx.call import Call, Lowering, f32
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar


def _scaled(x: Scalar, factor: float) -> Scalar:
    return x if factor == 1 else x * factor


def _gemm(call: Call) -> SSAValue:
    builder, alpha, beta = call.builder, call.attribute("alpha"), call.attribute("beta")
    a = builder.transpose(call.tensor(0), (1, 0) if call.attribute("transA") else (0, 1))
    b = builder.transpose(call.tensor(1), (1, 0) if call.attribute("transB") else (0, 1))
    if not call.has(2) or beta == 0:  # As in BLAS, C is then not read, so a NaN in it does no harm.
        if alpha == 1:
            return builder.matmul(a, b)
        return call.map(lambda total: total * alpha, f32(builder.matmul(a, b, DType.F32)))
    sums = f32(builder.matmul(a, b, DType.F32))
    if broadcast_shape(sums.shape, call.shape(2)) != sums.shape:
        raise ArgumentError(f"cannot broadcast its C of {list(call.shape(2))} to {list(sums.shape)}")
    return call.map(lambda total, c: _scaled(total, alpha) + _scaled(c, beta), sums, call.value(2))


def matmul(call: Call, a: SSAValue, b: SSAValue, dtype: DType | None = None) -> SSAValue:
    """`numpy.matmul`: a vector is a row on the left and a column on the right, and that axis goes again."""
    builder, left, right = call.builder, shape_of(a), shape_of(b)
    a = builder.reshape(a, (1, *left)) if len(left) == 1 else a
    b = builder.reshape(b, (*right, 1)) if len(right) == 1 else b
    product = builder.matmul(a, b, dtype)
    *batch, rows, columns = shape_of(product)
    return builder.reshape(product, (*batch, *[rows] * (len(left) > 1), *[columns] * (len(right) > 1)))


LOWERINGS = {
    "Gemm": Lowering(_gemm),
    "MatMul": Lowering(lambda call: matmul(call, call.tensor(0), call.tensor(1))),
}
