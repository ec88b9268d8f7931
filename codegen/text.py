"""Pieces of source text that are the same in every relative of C."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from enum import IntEnum

_F32_DIGITS = 9  # this many decimal digits always identify an f32


class Precedence(IntEnum):
    """How tightly an expression holds together, loosest first. It tells where brackets are needed."""

    CHOICE = 0  # a ? b : c
    BITWISE = 1  # a & b
    COMPARISON = 2
    SUM = 3
    PRODUCT = 4
    UNARY = 5  # -a, and casts
    ATOM = 6  # names, numbers, calls and subscripts


class Helpers:
    """The small functions and macros that kernels call. Each is defined once, at the top of the source."""

    def __init__(self, function_prefix: str) -> None:
        self._function_prefix = function_prefix
        self.definitions: dict[str, str] = {}

    def define(self, name: str, lines: Sequence[str]) -> str:
        """Adds `lines` as they are, unless `name` is defined already. Returns `name`."""
        self.definitions.setdefault(name, "".join(f"{line}\n" for line in lines))
        return name

    def function(self, result: str, name: str, parameters: Sequence[str], body: Sequence[str]) -> str:
        """Adds a function, unless `name` is defined already. Returns `name`."""
        head = f"{self._function_prefix} {result} {name}({', '.join(parameters)}) {{"
        return self.define(name, [head, *(indented(line, 1) for line in body), "}"])


def indented(line: str, depth: int) -> str:
    """Lines for the preprocessor stay at the left margin."""
    return line if line.startswith("#") else "  " * depth + line


def comment(text: str) -> str:
    """`text` as a comment of one line, whatever characters it has.

    A backslash at the end would pull the next line into the comment, and so would its trigraph `??/`.
    """
    return "// " + re.sub(r"[^ -~]|[\\?]", "_", text)


def plus(base: str, amount: int) -> str:
    """The expression `base + amount`, written as a person would."""
    return base if amount == 0 else f"{base} {'+' if amount > 0 else '-'} {abs(amount)}"


def float_literal(value: float) -> str:
    """The shortest text that reads back as the same f32."""
    if math.isnan(value):
        return "NAN"
    if math.isinf(value):
        return "INFINITY" if value > 0 else "(-INFINITY)"
    bits = struct.pack("f", value)
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, _F32_DIGITS + 1))
    shortest = next(candidate for candidate in candidates if _has_bits(candidate, bits))
    return f"{shortest!r}f"


def _has_bits(value: float, bits: bytes) -> bool:
    try:
        return struct.pack("f", value) == bits
    except OverflowError:  # the largest f32, rounded up to fewer digits
        return False
