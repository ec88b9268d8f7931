"""`miopen.convert` in OpenCL C, with no extension."""

from __future__ import annotations

from miopen_ir.codegen import x86
from miopen_ir.codegen.c_types import STORAGE, define_helper, float_literal, vector_of
from miopen_ir.model.dtypes import DType

# Bits of mantissa, and the exponent's bias. Neither type has an infinity or a negative zero: 0x80 is NaN.
_EIGHT_BIT = {DType.FP8: (3, 8), DType.BF8: (2, 16)}


def convert(value: str, source: DType, target: DType, lanes: int, helpers: dict[str, str]) -> str:
    if source.is_integer:
        return f"convert_{vector_of(STORAGE[target], lanes)}({value})"
    widening = target is DType.F32
    narrow = source if widening else target
    name = f"{'widen' if widening else 'round'}_{narrow}" + f"x{lanes}" * (lanes > 1)
    taken, given = (vector_of(STORAGE[dtype], lanes) for dtype in (source, target))
    body = (_widen if widening else _round)(narrow, "" if lanes == 1 else str(lanes))
    if narrow is DType.F16:
        body = x86.or_else((x86.widen_halves if widening else x86.round_to_halves)(lanes), body)
    return f"{define_helper(helpers, given, name, [f'{taken} x'], body)}({value})"


def _widen(dtype: DType, n: str) -> list[str]:
    if dtype is DType.F16:
        return [f"return vload_half{n}(0, (const half *)&x);"]
    if dtype is DType.BF16:
        return [f"return as_float{n}(convert_uint{n}(x) << 16);"]
    mantissa, bias = _EIGHT_BIT[dtype]
    smallest = float_literal(2.0 ** (1 - bias - mantissa))
    return [
        f"const int{n} bits = convert_int{n}(x), magnitude = bits & 0x7f;",
        f"const float{n} normal = as_float{n}((magnitude << {23 - mantissa}) + ({127 - bias} << 23));",
        f"const float{n} subnormal = convert_float{n}(magnitude) * {smallest};",
        f"const float{n} size = magnitude < {1 << mantissa} ? subnormal : normal;",
        f"return bits == 0x80 ? (float{n})(NAN) : bits > 0x80 ? -size : size;",
    ]


def _round(dtype: DType, n: str) -> list[str]:
    if dtype is DType.F16:
        return [f"ushort{n} bits;", f"vstore_half{n}_rte(x, 0, (half *)&bits);", "return bits;"]
    if dtype is DType.BF16:
        return [
            f"const uint{n} bits = as_uint{n}(x);",
            f"const uint{n} rounded = (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;",
            f"return convert_ushort{n}(x != x ? (uint{n})(0x7fc0u) : rounded);",
        ]
    mantissa, bias = _EIGHT_BIT[dtype]
    dropped, largest = 23 - mantissa, (2 - 2.0**-mantissa) * 2.0 ** ((0x7F >> mantissa) - bias)
    steps, least_normal = float_literal(2.0 ** (bias + mantissa - 1)), float_literal(2.0 ** (1 - bias))
    return [
        f"const float{n} size = fmin(fabs(x), {float_literal(largest)});",
        f"const int{n} bits = as_int{n}(size);",
        f"const int{n} rounded = (bits + {(1 << dropped - 1) - 1} + (bits >> {dropped} & 1)) >> {dropped};",
        f"const int{n} subnormal = convert_int{n}(rint(size * {steps}));",
        f"const int{n} code = size < {least_normal} ? subnormal : rounded - {127 - bias << mantissa};",
        f"return convert_uchar{n}(x != x ? (int{n})(0x80) : x < 0.0f && code != 0 ? (code | 0x80) : code);",
    ]
