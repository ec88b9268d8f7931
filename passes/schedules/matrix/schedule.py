"""The matrix schedule, as the passes see it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Self

from miopen_ir.algebra import Expr
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import Gemm
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.base import Algorithm, Candidate, MatrixOffer, Request
from miopen_ir.passes.schedules.direct.tiles import suits
from miopen_ir.passes.schedules.gpu import sharing
from miopen_ir.passes.schedules.gpu.schedule import SlabSchedule
from miopen_ir.passes.schedules.matrix import kernel, operands, tiles
from miopen_ir.passes.schedules.matrix.params import OPEN_INSTRUCTIONS, MatrixParams, depth_step
from miopen_ir.support.integers import ceil_div, round_up


class MatrixSchedule(MatrixParams, SlabSchedule):
    """`params.py` has its fields, `tiles.py` its cost model, and `kernel.py` its builder."""

    is_specialized = True

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Candidate]:
        gemm, target = request.forms.get(Algorithm.IMPLICIT_GEMM), request.target
        if gemm is None or target.kind is not MachineKind.GPU or not request.matrix.instructions:
            return
        # The direct schedule is better for a narrow GEMM, where these tiles would be mostly padding.
        is_narrow = suits(gemm, target)
        if is_narrow and not request.matrix.is_asked_for:
            return
        usable = operands.usable(request.matrix.instructions, _factors(gemm))
        for rank, (cost, fields) in enumerate(tiles.best_choices(gemm, request, usable)):
            yield Candidate(0.0 if is_narrow and rank == 0 else cost, cls(**fields))

    def completed(self, gemm: Gemm, offer: MatrixOffer) -> Self:
        """Chooses the instruction. The slab keeps its depth if that can take one, but may get other packs."""
        views, instructions = _factors(gemm), offer.instructions
        self.require(bool(instructions), "the target has no matrix instructions")
        usable = operands.usable(instructions, views)
        self.require(bool(usable), f"no matrix instruction multiplies {operands.describe_types(views)} here")
        fitting = [row for row in usable if self.m_per_wave % row.m == self.n_per_wave % row.n == 0]
        preferred = OPEN_INSTRUCTIONS[self.instruction]
        row = min(fitting or usable, key=lambda row: (self.depth % row.k > 0, row.m != preferred))
        depth, least = round_up(self.depth, row.k), row.a.values_in_a_word
        kpack = min(max(self.kpack, least), least * sharing.MAX_LANES)
        while depth % depth_step(row, kpack):
            kpack //= 2
        return self.with_fields(instruction=row.name, kpack=kpack, kpack_per_block=depth // kpack)

    def check_operands(self, gemm: Gemm) -> None:
        operands.require_operands(self, _factors(gemm))

    @property
    def work_group_size(self) -> int:
        return self.block_size

    def local_memory(self, sizes: dict[str, int]) -> int:
        block, words = (self.m_per_block, self.n_per_block), self.kpack_per_block * self.pack_words
        return tiles.local_bytes(self.row, block, words, self.pack_words, self.block_size)

    def fitted_to(self, sizes: dict[str, int]) -> Self:
        return self.with_fields(split_k=min(self.split_k, ceil_div(sizes["k"], self.depth)))

    def build_gemm(self, op: GridwiseGemmOp, launcher: Launcher) -> None:
        kernel.build_gemm(op, self, launcher)

    def lower_blockwise_copy(self, op: BlockwiseCopyOp, b: Builder, item: Expr) -> None:
        kernel.copy_own_part(op, self, b, item)

    def lower_blockwise_gemm(self, op: BlockwiseGemmOp, b: Builder, item: Expr) -> None:
        kernel.multiply_own_tile(op, self, b, item)


def _factors(gemm: Gemm) -> list[Resolved]:
    return [gemm.operands[role].view for role in "ab"]
