"""All the instructions, by name and by target."""

from __future__ import annotations

from miopen_ir.errors import ArgumentError
from miopen_ir.instructions.cpu import CPU_INSTRUCTIONS
from miopen_ir.instructions.gpu import GPU_INSTRUCTIONS
from miopen_ir.instructions.instruction import Instruction, Scope
from miopen_ir.model.target import Target

INSTRUCTIONS: dict[str, Instruction] = {row.name: row for row in (*CPU_INSTRUCTIONS, *GPU_INSTRUCTIONS)}


def instruction_named(name: str) -> Instruction:
    if name not in INSTRUCTIONS:
        raise ArgumentError(f"unknown instruction '{name}'; the instructions are {', '.join(INSTRUCTIONS)}")
    return INSTRUCTIONS[name]


def instructions_of(target: Target, scope: Scope) -> list[Instruction]:
    """The rows that the target has, in the table's order."""
    return [row for row in INSTRUCTIONS.values() if row.scope is scope and row.family in target.instructions]
