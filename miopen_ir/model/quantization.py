"""ONNX's quantization as scalar formulas. A byte q stands for the number `(q - zero_point) * scale`."""

from __future__ import annotations

from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Operand, Scalar


def quantized(steps: Scalar, zero_point: int, dtype: DType, low: int | None = None) -> Scalar:
    """`steps` is an f32 in units of the scale. It is rounded to nearest even, moved and saturated to `dtype`.

    `low` raises the least result. With the zero point as `low`, this includes a ReLU. A NaN gives the least
    result. Clamping comes first, so that the lowering can see that the number is small and round it quickly.
    """
    least, greatest = dtype.limits
    above = scalar.apply("arith.maxnumf", steps, (least if low is None else low) - zero_point)
    inside = scalar.apply("arith.minnumf", above, greatest - zero_point)
    whole = scalar.convert(scalar.apply("math.roundeven", inside), DType.I32)
    return scalar.convert(whole + zero_point if zero_point else whole, dtype)


def dequantized(byte: Scalar, scale: Operand, zero_point: Operand) -> Scalar:
    """The f32 that an integer stands for. A `zero_point` that is a formula must be an i32."""
    steps = scalar.convert(byte, DType.I32)
    return scalar.convert(steps - zero_point if zero_point else steps, DType.F32) * scale
