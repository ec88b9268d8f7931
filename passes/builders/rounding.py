"""Shortcuts for the rounding at the heart of quantization. They give exactly what the formula does."""

from __future__ import annotations

from typing import NamedTuple

from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.quantization import known_number
from miopen_ir.model.scalar import Scalar
from miopen_ir.passes.builders.math_functions import (
    MAX_SMALL_INTEGER,
    nearest_small_integer,
    nearest_small_whole,
)

_SIGNS = {"arith.addi": 1, "arith.subi": -1}


class _Rounded(NamedTuple):
    """The integer nearest to `clamped`, plus `offset`. `clamped` lies from `low` to `high`."""

    clamped: Scalar
    low: float
    high: float
    offset: int = 0


def with_quick_rounding(formula: Scalar) -> Scalar:
    return scalar.rewritten(scalar.rewritten(formula, _without_round_trip), _quickly_rounded)


def _without_round_trip(node: Scalar) -> Scalar:
    """A value that is quantized and dequantized again, as before a residual addition, can stay a float."""
    rounded = _traced(node.operands[0]) if node.op == "arith.sitofp" and node.type is DType.F32 else None
    is_plain = rounded is not None and not rounded.offset and node.operands[0].type is DType.I32
    return nearest_small_whole(rounded.clamped) if rounded and is_plain else node


def _quickly_rounded(node: Scalar) -> Scalar:
    rounded = _rounding(node)
    return node if rounded is None else nearest_small_integer(rounded.clamped)


def _rounding(node: Scalar) -> _Rounded | None:
    """Matches `fptosi(roundeven(minnumf(maxnumf(x, low), high)))`, with small constants as the bounds."""
    if node.op != "arith.fptosi" or node.type is not DType.I32 or node.operands[0].op != "math.roundeven":
        return None
    (clamped,) = node.operands[0].operands
    if clamped.type is not DType.F32 or clamped.op != "arith.minnumf":
        return None
    raised, high = clamped.operands[0], known_number(clamped.operands[1])
    low = known_number(raised.operands[1]) if raised.op == "arith.maxnumf" else None
    if low is None or high is None or not -MAX_SMALL_INTEGER <= low <= high <= MAX_SMALL_INTEGER:
        return None
    return _Rounded(clamped, low, high)


def _traced(node: Scalar) -> _Rounded | None:
    """Follows an integer back to a rounding, through added constants and conversions that lose nothing."""
    if not isinstance(node.type, DType) or not node.type.is_integer or not node.operands:
        return None
    source, offset = node.operands[0], 0
    keeps_value = "arith.extui" if source.type is DType.U8 else "arith.extsi"
    if node.op in _SIGNS and (number := known_number(node.operands[1])) is not None:
        offset = _SIGNS[node.op] * int(number)
    elif node.op not in (keeps_value, "arith.trunci"):
        return _rounding(node)
    if (rounded := _traced(source)) is None:
        return None
    offset, (least, greatest) = rounded.offset + offset, node.type.limits
    fits = least <= rounded.low + offset and rounded.high + offset <= greatest
    return rounded._replace(offset=offset) if fits else None
