"""The CPU schedule, as the passes see it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Self

from xdsl.ir import Block, SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.gemm import CopyOp, FillOp, GridwiseGemmOp, ReduceOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.dialect.matrices import Matrix, get_matrix
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.traits import ACCUMULATOR_BYTES, Gemm
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.base import Algorithm, Candidate, Read, Request, Schedule
from miopen_ir.passes.schedules.cpu import copies, kernel, packing, tiles
from miopen_ir.passes.schedules.cpu.costs import Choice
from miopen_ir.passes.schedules.cpu.modes import Prefetch, Store
from miopen_ir.passes.schedules.cpu.params import CpuParams
from miopen_ir.support.integers import ceil_div, round_up

ALIGNMENT_BYTES = 512  # This is the most that aligning a work-group's buffers adds to them.


class CpuSchedule(CpuParams, Schedule):
    """`params.py` has its fields, `tiles.py` its cost model, and `kernel.py` its builder."""

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Candidate]:
        if request.target.kind is MachineKind.CPU and Algorithm.IMPLICIT_GEMM in request.forms:
            yield from cls._cheapest_first(
                tiles.choices(request.forms[Algorithm.IMPLICIT_GEMM], request), request
            )

    @classmethod
    def _cheapest_first(cls, choices: Iterable[Choice], request: Request) -> Iterator[Candidate]:
        """A model makes thousands of choices. Only those that are asked for are built and checked."""
        for cycles, fields in sorted(choices, key=lambda choice: choice[0]):
            schedule = cls(**fields)
            sizes, limit = request.forms[schedule.algorithm].sizes, request.workspace_limit
            fits_workspace = limit is None or schedule.scratch_bytes(sizes) <= limit
            if fits_workspace and schedule.local_memory(sizes) <= request.target.local_memory:
                yield Candidate(cycles, schedule)

    def variations(self, gemm: Gemm) -> Iterator[Self]:
        """The same tiles with other ways to fetch the operands."""
        yield self.with_fields(prefetch=Prefetch.ABC if self.prefetch is Prefetch.NONE else Prefetch.NONE)
        for role in "ab":
            operand = gemm.operands[role]
            worth_trying = {Read.PACK: True, Read.DIRECT: operand.is_plain, Read.PREPACK: operand.is_weights}
            for mode in self.choices[role]:
                if worth_trying[mode]:
                    yield self.with_fields(**{role: mode})
        for prefetch in (Prefetch.A, Prefetch.B, Prefetch.C):
            yield self.with_fields(prefetch=prefetch)

    @property
    def work_group_size(self) -> int:
        return 1

    def local_memory(self, sizes: dict[str, int]) -> int:
        elements = sum(packing.packed_elements(self, role) for role in "ab" if self.read(role) is Read.PACK)
        has_several_slabs = sizes["k"] > self.k_per_block * self.split_k
        if self.c is Store.BLOCK or has_several_slabs:
            elements += self.planes * (self.m_per_block * self.n_per_block + self.lanes)
        return ACCUMULATOR_BYTES * elements + ALIGNMENT_BYTES

    def scratch_bytes(self, sizes: dict[str, int]) -> int:
        return super().scratch_bytes(sizes) + packing.prepacked_bytes(self, sizes)

    def fitted_to(self, sizes: dict[str, int]) -> Self:
        largest = sizes | {self.vector: round_up(sizes[self.vector], self.lanes)}
        splits = min(self.split_k, sizes["k"])
        return self.with_fields(
            m_per_block=min(self.m_per_block, largest["m"]),
            n_per_block=min(self.n_per_block, largest["n"]),
            k_per_block=min(self.k_per_block, ceil_div(sizes["k"], splits)),
            split_k=splits,
        )

    def without_scratch(self) -> Self | None:
        in_place = {role: Read.DIRECT for role in "ab" if self.read(role) is Read.PREPACK}
        return self.with_fields(split_k=1, **in_place)

    def stores_along_m(self, c: SSAValue) -> bool:
        return self.vector == "m"

    def prepack(self, block: Block, operand: SSAValue, role: str, matrix: Matrix | None) -> SSAValue | None:
        if self.read(role) is not Read.PREPACK:
            return None
        return packing.prepack(block, operand, role, self, matrix)

    def build_gemm(self, op: GridwiseGemmOp, launcher: Launcher) -> None:
        kernel.GemmKernel(op, self, launcher).build()

    @property
    def vector_lanes(self) -> int:
        return self.lanes

    def build_elementwise(self, op: FillOp | CopyOp | ReduceOp, launcher: Launcher) -> None:
        if isinstance(op, CopyOp) and len(types.shape_of(op.source)) == 3:
            packing.build_prepack(op, self, launcher)
        else:
            super().build_elementwise(op, launcher)

    def lower_blockwise_copy(self, op: BlockwiseCopyOp, b: Builder, item: Expr) -> None:
        runs_once = packing.packs_a_constant(op)
        if matrix := get_matrix(op):
            copies.copy_through_matrix(b, op.source, op.target, matrix, self.lanes, runs_once)
        else:
            copies.copy_block(b, op.source, op.target, self.lanes, runs_once)

    def lower_blockwise_gemm(self, op: BlockwiseGemmOp, b: Builder, item: Expr) -> None:
        kernel.run_register_tiles(op, self, b)
