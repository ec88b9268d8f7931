"""Makes the word that a load from `miopen.words` gives, out of what was read from memory."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.flat_math import BitcastOp
from miopen_ir.instructions import FLIPPED_ZERO, WORD_BITS, Packing
from miopen_ir.model.dtypes import DType
from miopen_ir.passes.builders.builder import Builder, binary_op

_HALF_WORD_BITS = WORD_BITS // 2


def joined(b: Builder, values: Sequence[SSAValue], dtype: DType, packing: Packing) -> SSAValue:
    """The word of these values of `dtype`, which have been loaded one by one and widened."""
    fields = []
    for position, value in enumerate(values):
        if not dtype.is_integer:  # A widened bf16 has its bits in the upper half, and zeros below.
            value = b.value(BitcastOp(value))
            if position:
                fields.append(value)
                continue
            value = _with(b, arith.ShRSIOp, value, _HALF_WORD_BITS)
        if dtype is not DType.U8 and packing.bits * (position + 1) < WORD_BITS:
            value = _with(b, arith.AndIOp, value, 2**packing.bits - 1)
        fields.append(_with(b, arith.ShLIOp, value, packing.bits * position) if position else value)
    return flipped(b, reduce(lambda low, high: b.value(arith.OrIOp(low, high), "word"), fields), packing)


def widened_pair(b: Builder, pair: SSAValue, dtype: DType) -> SSAValue:
    """Two bytes of `dtype`, each widened to 16 bits. They come as the bits of a bf16, widened to f32."""
    upper_half = b.value(BitcastOp(pair))
    if dtype is DType.U8:
        first = _with(b, arith.AndIOp, _with(b, arith.ShRSIOp, upper_half, 16), 0xFF)
    else:
        extended = _with(b, arith.ShRSIOp, _with(b, arith.ShLIOp, upper_half, 8), 24)
        first = _with(b, arith.AndIOp, extended, 0xFFFF)
    second_mask = 0xFF0000 if dtype is DType.U8 else -0x10000
    second = _with(b, arith.AndIOp, _with(b, arith.ShRSIOp, upper_half, 8), second_mask)
    return b.value(arith.OrIOp(first, second), "word")


def flipped(b: Builder, word: SSAValue, packing: Packing) -> SSAValue:
    return _with(b, arith.XOrIOp, word, FLIPPED_ZERO) if packing.flipped else word


def _with(
    b: Builder, kind: type[arith.SignlessIntegerBinaryOperation], value: SSAValue, number: int
) -> SSAValue:
    return b.value(binary_op(kind, value, b.number(number, DType.I32, types.lanes_of(value))))
