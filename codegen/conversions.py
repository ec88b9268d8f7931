"""`miopen.convert`. Narrow floats travel as their bits, and helper functions widen and round those.

In the helpers' bodies, `x` is the argument. Each body is written once, for the `Lanewise` of any language.
"""

from __future__ import annotations

from miopen_ir.codegen.language import Lanewise
from miopen_ir.codegen.text import float_literal
from miopen_ir.codegen.writer import KernelWriter
from miopen_ir.dialect.flat import ConvertOp
from miopen_ir.dialect.types import dtype_of
from miopen_ir.model.dtypes import DType

_F32_MANTISSA, _F32_BIAS = 23, 127
_F16_MANTISSA, _F16_BIAS = 10, 15
# Bits of mantissa, and the exponent's bias. Neither type has an infinity or a negative zero: 0x80 is NaN.
_EIGHT_BIT = {DType.FP8: (3, 8), DType.BF8: (2, 16)}


def convert(writer: KernelWriter, op: ConvertOp) -> None:
    source, target, lanewise = dtype_of(op.operand), dtype_of(op.result), writer.lanewise(op.result)
    if source.is_integer and target.is_integer:
        scalars = writer.scalar_type(op.operand), writer.scalar_type(op.result)
        writer.define(op.result, lanewise.resize(*scalars, writer.use(op.operand)))
        return
    if source.is_integer or target.is_integer:
        writer.define(op.result, lanewise.convert(writer.scalar_type(op.result), writer.use(op.operand)))
        return
    if target is DType.F32:
        name, body = f"widen_{source}", _widening(source, lanewise)
    else:
        name, body = f"round_{target}", _rounding(target, lanewise)
    if lanewise.lanes > 1:
        name += f"x{lanewise.lanes}"
    function = writer.helpers.function(writer.type(op.result), name, [f"{writer.type(op.operand)} x"], body)
    writer.define(op.result, f"{function}({writer.use(op.operand)})")


def _widening(dtype: DType, v: Lanewise) -> list[str]:
    if dtype is DType.F16:
        return v.widen_halves()
    if dtype is DType.BF16:
        return [f"return {v.bitcast('float', v.resize('ushort', 'uint', 'x') + ' << 16')};"]
    return [
        f"const {v.type('int')} bits = {v.convert('int', 'x')}, magnitude = bits & 0x7f;",
        *_decode_size(v, *_EIGHT_BIT[dtype]),
        f"const {v.type('float')} number = {v.choose('float', 'bits > 0x80', '-size', 'size')};",
        f"return {v.choose('float', 'bits == 0x80', v.splat('float', 'NAN'), 'number')};",
    ]


def _rounding(dtype: DType, v: Lanewise) -> list[str]:
    """To nearest, with ties to even: add just under half a unit, and the last bit that is kept."""
    if dtype is DType.F16:
        return v.round_to_halves()
    if dtype is DType.BF16:
        or_nan = v.choose("uint", "x != x", v.splat("uint", "0x7fc0u"), "rounded")
        return [
            f"const {v.type('uint')} bits = {v.bitcast('uint', 'x')};",
            f"const {v.type('uint')} rounded = (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;",
            f"return {v.resize('uint', 'ushort', or_nan)};",
        ]
    # As in MIOpen, a finite value that is too large saturates, and an infinity becomes NaN.
    mantissa, bias = _EIGHT_BIT[dtype]
    largest = (2 - 2.0**-mantissa) * 2.0 ** ((0x7F >> mantissa) - bias)
    signed_code = v.choose("int", "((x < 0.0f) & (code != 0))", "(code | 0x80)", "code")
    or_nan = v.choose("int", "magnitude < INFINITY", "signed_code", v.splat("int", "0x80"))
    return [
        *_encode_size(v, mantissa, bias, largest),
        f"const {v.type('int')} signed_code = {signed_code};",
        f"return {v.convert('uchar', or_nan)};",
    ]


def widen_halves_by_their_bits(v: Lanewise) -> list[str]:
    """`Lanewise.widen_halves`, for a language that has no f16."""
    size = v.choose("int", "magnitude < 0x7c00", v.bitcast("int", "size"), "(magnitude << 13 | 0x7f800000)")
    return [
        f"const {v.type('int')} bits = {v.convert('int', 'x')}, magnitude = bits & 0x7fff;",
        *_decode_size(v, _F16_MANTISSA, _F16_BIAS),
        f"const {v.type('float')} positive = {v.bitcast('float', size)};",
        f"return {v.choose('float', 'bits > 0x7fff', '-positive', 'positive')};",
    ]


def round_to_halves_by_their_bits(v: Lanewise) -> list[str]:
    """`Lanewise.round_to_halves`, for a language that has no f16. The code of 2**16 is that of infinity."""
    or_nan = v.choose("int", "x != x", v.splat("int", "0x7e00"), "(code | sign)")
    return [
        *_encode_size(v, _F16_MANTISSA, _F16_BIAS, largest=2.0**16),
        f"const {v.type('int')} sign = {v.bitcast('int', 'x')} >> 16 & 0x8000;",
        f"return {v.convert('ushort', or_nan)};",
    ]


def _decode_size(v: Lanewise, mantissa: int, bias: int) -> list[str]:
    """Declares `size`: the value of `magnitude`, which has the bits of a narrow float without its sign."""
    smallest = float_literal(2.0 ** (1 - bias - mantissa))
    as_f32 = f"(magnitude << {_F32_MANTISSA - mantissa}) + ({_F32_BIAS - bias} << {_F32_MANTISSA})"
    size = v.choose("float", f"magnitude < {1 << mantissa}", "subnormal", "normal")
    return [
        f"const {v.type('float')} normal = {v.bitcast('float', as_f32)};",
        f"const {v.type('float')} subnormal = {v.convert('float', 'magnitude')} * {smallest};",
        f"const {v.type('float')} size = {size};",
    ]


def _encode_size(v: Lanewise, mantissa: int, bias: int, largest: float) -> list[str]:
    """Declares `magnitude`, which is `x` without its sign, and its `code` once it is capped at `largest`."""
    dropped, cap = _F32_MANTISSA - mantissa, float_literal(largest)
    under_half = (1 << (dropped - 1)) - 1
    # Adding 2**23 rounds a small number to a whole one, which then stands in the sum's lowest bits.
    in_units = f"size * {float_literal(2.0 ** (bias + mantissa - 1))} + {float_literal(2.0**_F32_MANTISSA)}"
    normal = f"rounded - {(_F32_BIAS - bias) << mantissa}"
    code = v.choose("int", f"size < {float_literal(2.0 ** (1 - bias))}", "subnormal", normal)
    capped = v.choose("float", f"magnitude < {cap}", "magnitude", v.splat("float", cap))
    floats, ints = v.type("float"), v.type("int")
    return [
        f"const {floats} magnitude = {v.bitcast('float', v.bitcast('int', 'x') + ' & 0x7fffffff')};",
        f"const {floats} size = {capped};",
        f"const {ints} bits = {v.bitcast('int', 'size')};",
        f"const {ints} rounded = (bits + {under_half} + (bits >> {dropped} & 1)) >> {dropped};",
        f"const {ints} subnormal = {v.bitcast('int', in_units)} & 0xffff;",
        f"const {ints} code = {code};",
    ]
