"""The direct schedule with a dot-product instruction, for depthwise and matrix-vector products of bytes.

It stages nothing, so it can use full words only where memory already holds them. A depthwise convolution's
taps lie apart, and each gets a word to itself. One instruction then still replaces a slow multiplication
of i32 and an addition.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr

from miopen_ir.dialect.gemm import GridwiseGemmOp, WholeProductOp
from miopen_ir.dialect.kernel import ThreadwiseGemmOp
from miopen_ir.instructions import INSTRUCTIONS, Instruction, Packing
from miopen_ir.model.dtypes import DType
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.traits import Gemm
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.base import Algorithm, Candidate, Request
from miopen_ir.passes.schedules.direct import tiles
from miopen_ir.passes.schedules.direct.schedule import DirectSchedule
from miopen_ir.passes.schedules.dot.operands import (
    VECTOR_INSTRUCTIONS,
    gemm_in_words,
    packings,
    read_as_words,
    types_of,
    usable_instructions,
)

# A multiplication and an addition of i32 take as long as this many multiply-adds of f32.
_PLAIN_CYCLES = 2


@dataclass(frozen=True, kw_only=True)
class DirectDotSchedule(DirectSchedule):
    """Each word holds `k_pack` values of K. A is the `instruction`'s first operand."""

    kind = "directdot"
    choices: ClassVar = {**DirectSchedule.choices, "instruction": VECTOR_INSTRUCTIONS}
    instruction: str
    k_pack: int = 1

    def check_fields(self) -> None:
        super().check_fields()
        row = INSTRUCTIONS[self.instruction]
        self.require(self.lanes == row.lanes, f"{row.name} needs lanes={row.lanes}")
        self.require(self.k_pack in (1, row.k_pack), f"{row.name} needs a k_pack of 1 or {row.k_pack}")

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Candidate]:
        gemm, target = request.forms.get(Algorithm.IMPLICIT_GEMM), request.target
        if gemm is None or gemm.accumulator is not DType.I32:
            return
        if target.kind is not MachineKind.CPU or not tiles.suits(gemm, target):
            return
        found = {}
        for row, k_pack, in_words in _ways_to_multiply(gemm, request):
            for cycles, fields in tiles.best_choices(in_words, request):
                if fields["lanes"] == row.lanes:
                    schedule = cls(**fields, instruction=row.name, k_pack=k_pack)
                    found[schedule] = Candidate(cycles * row.cycles / _PLAIN_CYCLES, schedule)
        yield from sorted(found.values(), key=lambda candidate: candidate.cost)

    def convert_operands(self, op: WholeProductOp) -> None:
        if op.instruction is None:
            packed = _unflipped(INSTRUCTIONS[self.instruction], types_of(op), self.k_pack)
            self.require(packed is not None, f"{self.instruction} cannot multiply these types")
            assert packed is not None
            read_as_words(op, self.instruction, packed)

    def build_gemm(self, op: GridwiseGemmOp, launcher: Launcher) -> None:
        super().build_gemm(op, launcher)
        for product in launcher.block.walk():
            if isinstance(product, ThreadwiseGemmOp):
                product.instruction = StringAttr(self.instruction)


def _unflipped(row: Instruction, types: dict[str, DType], k_pack: int) -> dict[str, Packing] | None:
    packed = packings(row, types, "a", "b")
    if packed is None or packed["a"].flipped:
        return None
    return {role: replace(packing, count=k_pack) for role, packing in packed.items()}


def _ways_to_multiply(gemm: Gemm, request: Request) -> Iterator[tuple[Instruction, int, Gemm]]:
    """The quickest instruction with one value in each word, and with full words if memory has those."""
    types = {role: gemm.operands[role].view.dtype for role in "ab"}
    usable = [
        (row, packed)
        for row in usable_instructions(request.target)
        if (packed := _unflipped(row, types, row.k_pack))
    ]
    if usable:
        row, packed = min(usable, key=lambda pair: (pair[0].cycles, -pair[0].k))
        yield row, 1, gemm
        in_words = gemm_in_words(gemm, packed)
        if not any(operand.view.parts for operand in in_words.operands.values()):
            yield row, row.k_pack, in_words
