"""The dot-product and matrix instructions, as data. `instruction.py` says what a row of the table holds."""

from miopen_ir.instructions.instruction import WORD_BITS, Fragment, Instruction, Scope
from miopen_ir.instructions.packing import FLIPPED_ZERO, Packing
from miopen_ir.instructions.table import INSTRUCTIONS, instruction_named, instructions_of

__all__ = [
    "FLIPPED_ZERO",
    "INSTRUCTIONS",
    "WORD_BITS",
    "Fragment",
    "Instruction",
    "Packing",
    "Scope",
    "instruction_named",
    "instructions_of",
]
