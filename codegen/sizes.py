"""Run-time sizes in a kernel: their formulas, and division by them."""

from __future__ import annotations

import re
from collections.abc import Mapping

from miopen_ir.codegen.language import Lanewise
from miopen_ir.model.sizes import text_of

RECIPROCAL_BITS = 31
"""A divisor's reciprocal is kept as `(2**31 - 1) // divisor`, which is a 32-bit integer."""


def spell_formula(size: int, names: Mapping[str, str]) -> str:
    """A size as an expression of C. `names` has the code for each of its symbols."""
    text = text_of(size, lambda symbol: names[symbol.name]).replace("//", "/")
    spaced = "".join(f" {letter} " if letter in "+-*/" else letter for letter in text)
    # A minus sign at the start, or after a bracket, is a negation and takes no spaces.
    return re.sub(r"(^|\() - ", r"\1-", spaced)


def division_helper(lanewise: Lanewise, scalar: str, wide: str, for_remainder: bool) -> str:
    """The name of a function that divides with a multiplication, as compilers do only for constants.

    It takes a number from 0 to below 2**31, the divisor and its reciprocal. The product falls short of the
    quotient by at most one. `is_short` is -1 where it does, and corrects that. This matters because
    processors have no instruction that divides a vector of integers.
    """
    vector = lanewise.type(scalar)
    product = f"{lanewise.convert(wide, 'x')} * ({wide})reciprocal >> {RECIPROCAL_BITS}"
    body = [
        f"const {vector} quotient = {lanewise.convert(scalar, product)};",
        f"const {vector} rest = x - quotient * divisor;",
        f"const {vector} is_short = (divisor - 1 - rest) >> 31;",
        "return rest - (is_short & divisor);" if for_remainder else "return quotient - is_short;",
    ]
    name = f"{'remainder' if for_remainder else 'quotient'}_{vector}"
    return lanewise.helpers.function(vector, name, [f"{vector} x", "int divisor", "int reciprocal"], body)
