"""The dot-product schedule, as the passes see it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from miopen_ir.dialect.gemm import GridwiseGemmOp, WholeProductOp
from miopen_ir.errors import ArgumentError
from miopen_ir.instructions import INSTRUCTIONS, Instruction, Packing
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.traits import AXES, Gemm
from miopen_ir.passes.builders.builder import flag
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.base import Algorithm, Candidate, Read, Request
from miopen_ir.passes.schedules.cpu import tiles
from miopen_ir.passes.schedules.cpu.costs import Choice
from miopen_ir.passes.schedules.cpu.modes import tall_and_wide
from miopen_ir.passes.schedules.cpu.schedule import CpuSchedule
from miopen_ir.passes.schedules.dot.kernel import DotKernel, FlippedKernel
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
    """The CPU schedule with a dot-product `instruction` in its register tiles. `k_per_block` counts words.

    With `line_up` = 1, the bytes of the tall operand are copied into rows before they are read as words.
    """

    kind = "dot"
    choices: ClassVar = {**CpuSchedule.choices, "instruction": VECTOR_INSTRUCTIONS, "line_up": (0, 1)}
    instruction: str
    line_up: int = 0

    def check_fields(self) -> None:
        super().check_fields()
        lanes = INSTRUCTIONS[self.instruction].lanes
        self.require(self.lanes == lanes, f"{self.instruction} needs lanes={lanes}")
        tall, _ = tall_and_wide(self.vector)
        self.require(not self.line_up or self.read(tall) is Read.PACK, f"line_up=1 needs {tall}=pack")

    def local_memory(self, sizes: dict[str, int]) -> int:
        row_bytes = self.k_per_block * INSTRUCTIONS[self.instruction].k_pack + self.lanes
        return super().local_memory(sizes) + self.line_up * self.height * row_bytes

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Candidate]:
        if request.target.kind is MachineKind.CPU and Algorithm.IMPLICIT_GEMM in request.forms:
            gemm = request.forms[Algorithm.IMPLICIT_GEMM]
            choices = [choice for vector in "nm" for choice in _choices(gemm, request, vector)]
            yield from cls._cheapest_first(choices, request)

    def variations(self, gemm: Gemm) -> Iterator[Self]:
        """With `line_up` there are none, because the tall operand then has to stay packed."""
        return iter(()) if self.line_up else super().variations(gemm)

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
        kernel_class = FlippedKernel if op.flipped else DotKernel
        kernel_class(op, self, launcher, bool(self.line_up)).build()


def _choices(gemm: Gemm, request: Request, vector: str) -> Iterator[Choice]:
    """What the CPU schedule's model proposes for the GEMM in words, under the quickest instruction."""
    found = _quickest_instruction(gemm, request, vector)
    if found is None:
        return
    instruction, packed = found
    tall, _ = tall_and_wide(vector)
    # Beside the sums and a row of vectors, a tile needs a broadcast, and perhaps a spare register.
    free_registers = request.target.vector_registers - 1 - instruction.spare_registers
    in_words = gemm_in_words(gemm, packed)
    lined_up = _lined_up(gemm, in_words, tall, instruction)
    for cycles, fields in tiles.choices_along(lined_up or in_words, request, vector):
        if lined_up and fields[tall] is Read.PACK:
            fields["line_up"] = 1
        if (fields["rows"] + 1) * fields["vectors"] <= free_registers:
            height = fields["n_per_block" if vector == "m" else "m_per_block"]
            correcting = _EXCESS_ROW_COST / height if packed[tall].flipped else 0
            yield cycles * instruction.cycles * (1 + correcting), fields | {"instruction": instruction.name}


def _lined_up(gemm: Gemm, in_words: Gemm, tall: str, instruction: Instruction) -> Gemm | None:
    """The GEMM in words as it costs with `line_up`, or None if that would not be cheaper."""
    values, words = gemm.operands[tall], in_words.operands[tall]
    if not words.view.parts or not values.view.dtype.is_integer:
        return None
    along_k = replace(values.walks["k"], loads=instruction.k_pack)
    as_parts = min(words.walks[axis].vector_cycles(instruction.lanes) for axis in AXES[tall][1:])
    if along_k.stride != 1 or along_k.vector_cycles(instruction.lanes) >= as_parts:
        return None
    operand = replace(words, walks=words.walks | {"k": along_k})
    return Gemm(in_words.sizes, in_words.operands | {tall: operand})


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
