"""Which instruction multiplies a GEMM's operands, and how each operand is packed for it.

An instruction on bytes fixes the sign of each operand. The wide operand must have that sign. If the tall one
has the other, its top bits are flipped, which moves each of its values by 128. What that adds to a sum is the
product of a flipped zero with the wide operand. So the kernel computes one more row, and subtracts it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from xdsl.dialects.builtin import StringAttr

from miopen_ir.dialect.gemm import WholeProductOp
from miopen_ir.dialect.types import dtype_of
from miopen_ir.dialect.words import WordsOp, shape_in_words
from miopen_ir.instructions import INSTRUCTIONS, Fragment, Instruction, Packing, Scope, instructions_of
from miopen_ir.model.dtypes import DType
from miopen_ir.model.target import Target
from miopen_ir.passes.analysis.resolver import in_words
from miopen_ir.passes.analysis.traits import AXES, Gemm, Operand

VECTOR_INSTRUCTIONS = tuple(name for name, row in INSTRUCTIONS.items() if row.scope is Scope.VECTOR)
_BYTES = (DType.I8, DType.U8)


def usable_instructions(target: Target) -> list[Instruction]:
    """Those that fill the target's vectors, and are worth using there."""
    rows = instructions_of(target, Scope.VECTOR)
    return [row for row in rows if row.lanes == target.lanes and row.family not in target.slow_instructions]


def types_of(op: WholeProductOp) -> dict[str, DType]:
    return {"a": dtype_of(op.a), "b": dtype_of(op.b)}


def read_as_words(op: WholeProductOp, instruction: str, packed: Mapping[str, Packing]) -> None:
    """Puts a `miopen.words` between the op and each of its operands."""
    assert op.parent is not None
    for position, role in enumerate("ab"):
        words = WordsOp(getattr(op, role), packed[role])
        words.location = op.location
        op.parent.insert_op_before(words, op)
        op.operands[position] = words.result
    op.instruction = StringAttr(instruction)


def packings(
    instruction: Instruction, types: Mapping[str, DType], tall: str, wide: str
) -> dict[str, Packing] | None:
    """The packing of each operand by its role, or None if the instruction cannot multiply these types."""
    flips = not _takes(instruction.a, types[tall])
    can_flip = instruction.a.dtype in _BYTES and types[tall] in _BYTES
    if not _takes(instruction.b, types[wide]) or (flips and not can_flip):
        return None
    packing = Packing(instruction.k_pack, instruction.b.bits)
    return {tall: replace(packing, flipped=flips), wide: packing}


def _takes(fragment: Fragment, dtype: DType) -> bool:
    """A byte that is widened to 16 bits keeps its value, whatever its sign."""
    return dtype is fragment.dtype or (fragment.widened_bits is not None and dtype in _BYTES)


def gemm_in_words(gemm: Gemm, packed: Mapping[str, Packing]) -> Gemm:
    """The GEMM as the cost model sees it once its operands are words."""
    operands, sizes = dict(gemm.operands), dict(gemm.sizes)
    for role, packing in packed.items():
        operand = operands[role]
        view = in_words(operand.exact_view, packing)
        operands[role] = Operand.of(view, role, operand.is_constant, operand.is_weights)
        _, sizes["k"], _ = shape_in_words(tuple(gemm.sizes[axis] for axis in AXES[role]), packing)
    return Gemm(sizes, operands)
