"""How narrow values lie side by side in a word, as an instruction wants its operands."""

from __future__ import annotations

from dataclasses import dataclass

from miopen_ir.instructions.instruction import WORD_BITS

FLIPPED_ZERO = -0x7F7F7F80
"""The word 0x80808080: four zeros whose top bits have been flipped."""


@dataclass(frozen=True)
class Packing:
    """A word holds `count` values of `bits` each, the first in the low bits. Any bits above them are zero."""

    count: int
    bits: int
    flipped: bool = False
    """Whether the top bit of each byte is flipped. That adds 128 to an i8, and takes 128 from a u8."""

    def repeated(self, number: int) -> int:
        """The word, as an i32, in which each value is the integer `number`."""
        field = (number % 2**self.bits) ^ (0x80 if self.flipped else 0)
        word: int = sum(field << (self.bits * position) for position in range(self.count))
        is_negative = word >> (WORD_BITS - 1)
        return word - 2**WORD_BITS if is_negative else word
