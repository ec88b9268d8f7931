"""ONNX's quantization as scalar formulas. A byte q stands for the number `(q - zero_point) * scale`."""

from __future__ import annotations

from dataclasses import dataclass

from miopen_ir.errors import ArgumentError
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Operand, Scalar

# The names of a quantized problem's vectors, which have a value for each output channel.
MULTIPLIER = "multiplier"  # x_scale * w_scale / y_scale, as f32
W_ZERO_POINT = "w_zero_point"  # as i32


@dataclass(frozen=True)
class Requantization:
    """The constants of `y = quantized(multiplier * (sum((x - zx) * (w - zw)) + bias))`, to compile in."""

    result_type: DType
    x_zero_point: int = 0
    has_w_zero_point: bool = False
    y_zero_point: int = 0
    y_bounds: tuple[int, ...] = ()
    """The least and the greatest result, if an activation allows fewer than the type does."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "result_type", DType.parse(self.result_type))
        if self.result_type not in (DType.I8, DType.U8):
            raise ArgumentError(
                f"a quantized result must be int8 or uint8, not {self.result_type.numpy_name}"
            )
        check_zero_point("y_zero_point", self.y_zero_point, self.result_type)
        bounds, (least, greatest) = tuple(self.y_bounds), self.result_type.limits
        if bounds and not (len(bounds) == 2 and least <= bounds[0] <= bounds[1] <= greatest):
            raise ArgumentError(f"y_bounds must be a range within {self.result_type}, but are {bounds}")
        object.__setattr__(self, "y_bounds", () if bounds == (least, greatest) else bounds)

    @property
    def bounds(self) -> tuple[int, ...]:
        return self.y_bounds or self.result_type.limits


def check_zero_point(name: str, value: int, dtype: DType) -> None:
    least, greatest = dtype.limits
    if not least <= value <= greatest:
        raise ArgumentError(
            f"quantization.{name} must be from {least} to {greatest} for {dtype.numpy_name}, but is {value}"
        )


def quantized(
    steps: Scalar, zero_point: int, dtype: DType, low: int | None = None, high: int | None = None
) -> Scalar:
    """`steps` is an f32 in units of the scale. It is rounded to nearest even, moved and saturated to `dtype`.

    `low` and `high` narrow the range. With the zero point as `low`, this includes a ReLU. A NaN gives the
    least result. Clamping comes first, so that the lowering can see that the number is small and round it
    quickly.
    """
    least, greatest = dtype.limits
    above = scalar.apply("arith.maxnumf", steps, (least if low is None else low) - zero_point)
    inside = scalar.apply("arith.minnumf", above, (greatest if high is None else high) - zero_point)
    whole = scalar.convert(scalar.apply("math.roundeven", inside), DType.I32)
    return scalar.convert(whole + zero_point if zero_point else whole, dtype)


def dequantized(byte: Scalar, scale: Operand, zero_point: Operand) -> Scalar:
    """The f32 that an integer stands for. A `zero_point` that is a formula must be an i32."""
    steps = scalar.convert(byte, DType.I32)
    is_zero = zero_point == 0 or (isinstance(zero_point, Scalar) and known_number(zero_point) == 0)
    return scalar.convert(steps if is_zero else steps - zero_point, DType.F32) * scale


def known_number(x: Scalar) -> float | None:
    return float(x.detail or 0) if x.op == scalar.CONSTANT else None
