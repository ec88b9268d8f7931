"""`miopen.convert` in OpenCL C. Narrow floats are widened and rounded by helper functions on their bits.

In the helpers' bodies, `x` is the argument, and `n` is the number of lanes as a type's name has it: the
"8" of `float8`, or nothing for a scalar.
"""

from __future__ import annotations

from miopen_ir.codegen.opencl import x86
from miopen_ir.codegen.opencl.vectors import SCALAR_TYPES, vector_of
from miopen_ir.codegen.text import float_literal
from miopen_ir.codegen.writer import KernelWriter
from miopen_ir.dialect.flat import ConvertOp
from miopen_ir.dialect.types import dtype_of, lanes_of
from miopen_ir.model.dtypes import DType

_F32_MANTISSA, _F32_BIAS = 23, 127
# Bits of mantissa, and the exponent's bias. Neither type has an infinity or a negative zero: 0x80 is NaN.
_EIGHT_BIT = {DType.FP8: (3, 8), DType.BF8: (2, 16)}


def convert(writer: KernelWriter, op: ConvertOp) -> None:
    source, target, lanes = dtype_of(op.operand), dtype_of(op.result), lanes_of(op.result)
    taken, given = (vector_of(SCALAR_TYPES[dtype], lanes) for dtype in (source, target))
    if source.is_integer or target.is_integer:
        function = f"convert_{given}"
    else:
        if target is DType.F32:
            name, body = f"widen_{source}", _widening(source, lanes)
        else:
            name, body = f"round_{target}", _rounding(target, lanes)
        function = writer.helpers.function(
            given, name if lanes == 1 else f"{name}x{lanes}", [f"{taken} x"], body
        )
    writer.define(op.result, f"{function}({writer.use(op.operand)})")


def _widening(dtype: DType, lanes: int) -> list[str]:
    n = vector_of("", lanes)
    if dtype is DType.F16:
        return x86.or_else(x86.widen_halves(lanes), [f"return vload_half{n}(0, (const half *)&x);"])
    if dtype is DType.BF16:
        return [f"return as_float{n}(convert_uint{n}(x) << 16);"]
    mantissa, bias = _EIGHT_BIT[dtype]
    smallest = float_literal(2.0 ** (1 - bias - mantissa))
    as_f32 = f"(magnitude << {_F32_MANTISSA - mantissa}) + ({_F32_BIAS - bias} << {_F32_MANTISSA})"
    return [
        f"const int{n} bits = convert_int{n}(x), magnitude = bits & 0x7f;",
        f"const float{n} normal = as_float{n}({as_f32});",
        f"const float{n} subnormal = convert_float{n}(magnitude) * {smallest};",
        f"const float{n} size = magnitude < {1 << mantissa} ? subnormal : normal;",
        f"return bits == 0x80 ? (float{n})(NAN) : bits > 0x80 ? -size : size;",
    ]


def _rounding(dtype: DType, lanes: int) -> list[str]:
    """To nearest, with ties to even: add just under half a unit, and the last bit that is kept."""
    n = vector_of("", lanes)
    if dtype is DType.F16:
        portable = [f"ushort{n} bits;", f"vstore_half{n}_rte(x, 0, (half *)&bits);", "return bits;"]
        return x86.or_else(x86.round_to_halves(lanes), portable)
    if dtype is DType.BF16:
        return [
            f"const uint{n} bits = as_uint{n}(x);",
            f"const uint{n} rounded = (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;",
            f"return convert_ushort{n}(x != x ? (uint{n})(0x7fc0u) : rounded);",
        ]
    # As in MIOpen, a finite value that is too large saturates, and an infinity becomes NaN.
    mantissa, bias = _EIGHT_BIT[dtype]
    dropped = _F32_MANTISSA - mantissa
    under_half = (1 << (dropped - 1)) - 1
    largest = float_literal((2 - 2.0**-mantissa) * 2.0 ** ((0x7F >> mantissa) - bias))
    least_normal = float_literal(2.0 ** (1 - bias))
    subnormals_per_unit = float_literal(2.0 ** (bias + mantissa - 1))
    bias_difference = (_F32_BIAS - bias) << mantissa
    return [
        f"const float{n} size = fmin(fabs(x), {largest});",
        f"const int{n} bits = as_int{n}(size);",
        f"const int{n} rounded = (bits + {under_half} + (bits >> {dropped} & 1)) >> {dropped};",
        f"const int{n} subnormal = convert_int{n}(rint(size * {subnormals_per_unit}));",
        f"const int{n} code = size < {least_normal} ? subnormal : rounded - {bias_difference};",
        f"const int{n} signed_code = x < 0.0f && code != 0 ? (code | 0x80) : code;",
        f"return convert_uchar{n}(isfinite(x) ? signed_code : (int{n})(0x80));",
    ]
