"""The IR's types and constants in OpenCL C. Narrow floats travel as their bits."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from miopen_ir.model.dtypes import DType

STORAGE = {
    DType.F32: "float",
    DType.F16: "ushort",
    DType.BF16: "ushort",
    DType.FP8: "uchar",
    DType.BF8: "uchar",
    DType.I8: "char",
    DType.I32: "int",
}


def vector_of(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"{scalar}{lanes}"


def swizzle(picks: Sequence[int]) -> str:
    return ".s" + "".join(f"{pick:x}" for pick in picks)


def float_literal(value: float) -> str:
    """The shortest text that reads back as the same f32."""
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "(-INFINITY)"
    exact = struct.pack("f", value)
    shortest = next(
        short for digits in range(1, 10) if _packs_to(short := float(f"{value:.{digits}g}"), exact)
    )
    return f"{shortest!r}f"


def _packs_to(value: float, exact: bytes) -> bool:
    try:
        return struct.pack("f", value) == exact
    except OverflowError:
        return False


def plus(base: str, amount: int) -> str:
    return base if amount == 0 else f"{base} {'+' if amount > 0 else '-'} {abs(amount)}"


def define_helper(
    helpers: dict[str, str], result: str, name: str, parameters: Sequence[str], body: Sequence[str]
) -> str:
    """Adds a small function to the top of the source, once, and gives its name."""
    lines = "".join(f"{line}\n" if line.startswith("#") else f"  {line}\n" for line in body)
    helpers.setdefault(name, f"static inline {result} {name}({', '.join(parameters)}) {{\n{lines}}}\n")
    return name
