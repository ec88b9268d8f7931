"""The direct schedule, as the passes see it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Self

from xdsl.ir import Block, SSAValue

from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.matrices import Matrix
from miopen_ir.model.target import MachineKind, Target
from miopen_ir.passes.analysis.traits import ACCUMULATOR_BYTES
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.base import Algorithm, Candidate, Read, Request, Schedule
from miopen_ir.passes.schedules.direct import kernel, tiles
from miopen_ir.passes.schedules.direct.params import DirectParams
from miopen_ir.support.integers import round_up


class DirectSchedule(DirectParams, Schedule):
    """`params.py` has its fields, `tiles.py` its cost model, and `kernel.py` its builder."""

    is_specialized = True

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Candidate]:
        gemm = request.forms.get(Algorithm.IMPLICIT_GEMM)
        if gemm is None or not tiles.suits(gemm, request.target):
            return
        seen = set()
        for cycles, fields in tiles.best_choices(gemm, request):
            if (schedule := cls(**fields)) not in seen:
                seen.add(schedule)
                yield Candidate(cycles, schedule)

    @classmethod
    def without_a_gemm(cls, target: Target) -> Self:
        """The parameters for fills and copies that belong to no GEMM."""
        items = min(tiles.GPU_SMALL_GROUP, target.max_work_group) if target.kind is MachineKind.GPU else 1
        return cls(lanes=1, vector="n", block_size=items)

    @property
    def work_group_size(self) -> int:
        return self.block_size

    def scratch_bytes(self, sizes: dict[str, int]) -> int:
        packed = sizes["g"] * sizes["m"] * round_up(sizes["k"], self.split_k) if self.a is Read.PREPACK else 0
        return super().scratch_bytes(sizes) + ACCUMULATOR_BYTES * packed

    def fitted_to(self, sizes: dict[str, int]) -> Self:
        return self.with_fields(split_k=min(self.split_k, sizes["k"]))

    def without_scratch(self) -> Self | None:
        return self.with_fields(split_k=1, a=Read.DIRECT)

    @property
    def block(self) -> dict[str, int]:
        """Nothing is staged, so the GEMM needs no padding: each tile checks its own bounds."""
        return dict.fromkeys("gmnk", 1)

    def stores_along_m(self, c: SSAValue) -> bool:
        return self.vector == "m"

    def prepack(self, block: Block, operand: SSAValue, role: str, matrix: Matrix | None) -> SSAValue | None:
        return kernel.prepack_a(block, operand, self) if role == "a" and self.a is Read.PREPACK else None

    def build_gemm(self, op: GridwiseGemmOp, launcher: Launcher) -> None:
        kernel.build_gemm(op, self, launcher)

    @property
    def vector_lanes(self) -> int:
        return self.lanes if self.machine is MachineKind.CPU else 1

    @property
    def avoids_branches(self) -> bool:
        """LLVM would sink an unrolled tile's arithmetic below its last branch, and spill every load."""
        return self.unroll == 1
