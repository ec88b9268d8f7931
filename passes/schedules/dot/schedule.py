"""The dot-product schedule, as the passes see it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from miopen_ir.dialect.gemm import GridwiseGemmOp, WholeProductOp
from miopen_ir.errors import ArgumentError
from miopen_ir.instructions import INSTRUCTIONS, Instruction, Packing
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.traits import Gemm
from miopen_ir.passes.builders.builder import flag
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.base import IMPLICIT_GEMM, Candidate, Request
from miopen_ir.passes.schedules.cpu import tiles
from miopen_ir.passes.schedules.cpu.costs import Choice
from miopen_ir.passes.schedules.cpu.kernel import GemmKernel
from miopen_ir.passes.schedules.cpu.modes import tall_and_wide
from miopen_ir.passes.schedules.cpu.schedule import CpuSchedule
from miopen_ir.passes.schedules.dot.kernel import FlippedKernel
from miopen_ir.passes.schedules.dot.operands import (
    VECTOR_INSTRUCTIONS,
    gemm_in_words,
    packings,
    read_as_words,
    types_of,
    usable_instructions,
)

# The row that corrects a flipped operand waits on latency, so it takes as long as this many others.
_EXCESS_ROW_COST = 2.5


@dataclass(frozen=True, kw_only=True)
class DotSchedule(CpuSchedule):
    """The CPU schedule with a dot-product `instruction` in its register tiles. `k_per_block` counts words."""

    kind = "dot"
    choices: ClassVar = {**CpuSchedule.choices, "instruction": VECTOR_INSTRUCTIONS}
    instruction: str

    def check_fields(self) -> None:
        super().check_fields()
        lanes = INSTRUCTIONS[self.instruction].lanes
        self.require(self.lanes == lanes, f"{self.instruction} needs lanes={lanes}")

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Candidate]:
        if request.target.kind is MachineKind.CPU and IMPLICIT_GEMM in request.forms:
            gemm = request.forms[IMPLICIT_GEMM]
            choices = [choice for vector in "nm" for choice in _choices(gemm, request, vector)]
            yield from cls._cheapest_first(choices, request)

    def convert_operands(self, op: WholeProductOp) -> None:
        if op.instruction is not None:
            return
        tall, wide = tall_and_wide(self.vector)
        types = types_of(op)
        packed = packings(INSTRUCTIONS[self.instruction], types, tall, wide)
        if packed is None:
            raise ArgumentError(
                f"invalid perf_config '{self.perf_config}': {self.instruction} cannot multiply "
                f"broadcasts of {types[tall]} by vectors of {types[wide]}"
            )
        read_as_words(op, self.instruction, packed)
        op.flipped = flag(packed[tall].flipped)
        op.swapped = flag(tall == "b")

    def build_gemm(self, op: GridwiseGemmOp, launcher: Launcher) -> None:
        (FlippedKernel if op.flipped else GemmKernel)(op, self, launcher).build()


def _choices(gemm: Gemm, request: Request, vector: str) -> Iterator[Choice]:
    """What the CPU schedule's model proposes for the GEMM in words, under the quickest instruction."""
    found = _quickest_instruction(gemm, request, vector)
    if found is None:
        return
    instruction, packed = found
    tall, _ = tall_and_wide(vector)
    # Beside the sums and a row of vectors, a tile needs a broadcast, and perhaps a spare register.
    free_registers = request.target.vector_registers - 1 - instruction.spare_registers
    for cycles, fields in tiles.choices_along(gemm_in_words(gemm, packed), request, vector):
        if (fields["rows"] + 1) * fields["vectors"] <= free_registers:
            height = fields["n_per_block" if vector == "m" else "m_per_block"]
            correcting = _EXCESS_ROW_COST / height if packed[tall].flipped else 0
            yield cycles * instruction.cycles * (1 + correcting), fields | {"instruction": instruction.name}


def _quickest_instruction(
    gemm: Gemm, request: Request, vector: str
) -> tuple[Instruction, dict[str, Packing]] | None:
    tall, wide = tall_and_wide(vector)
    types = {role: gemm.operands[role].view.dtype for role in "ab"}
    usable = [
        (row, packed)
        for row in usable_instructions(request.target)
        if (packed := packings(row, types, tall, wide))
    ]
    return min(usable, key=lambda pair: (pair[0].cycles / pair[0].k, pair[1][tall].flipped), default=None)
