"""The GPU schedule, as the passes see it."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Self

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.base import Algorithm, Candidate, Request, Schedule
from miopen_ir.passes.schedules.gpu import kernel, sharing, tiles
from miopen_ir.passes.schedules.gpu.params import GpuParams
from miopen_ir.support.integers import ceil_div


class SlabSchedule(Schedule):
    """What the schedules that are built on `kernel.SlabLoop` have in common: this one, and the matrix one."""

    def work_groups(self, sizes: dict[str, int]) -> int:
        return self.split_k * prod(ceil_div(sizes[axis], self.block[axis]) for axis in "gmn")

    def stores_along_m(self, c: SSAValue) -> bool:
        return sharing.contiguous_dim(Resolver().resolve(c)) == sharing.ROWS

    @property
    def checks_whole_vectors(self) -> bool:
        return True


class GpuSchedule(GpuParams, SlabSchedule):
    """`params.py` has its fields, `tiles.py` its cost model, and `kernel.py` its builder."""

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Candidate]:
        if request.target.kind is not MachineKind.GPU or Algorithm.IMPLICIT_GEMM not in request.forms:
            return
        gemm, upstream = request.forms[Algorithm.IMPLICIT_GEMM], None
        if request.target.upstream_tiles:
            upstream = cls(**tiles.upstream_choice(gemm, request))
            yield Candidate(0.0, upstream)
        for instructions, fields in tiles.best_choices(gemm, request):
            if (schedule := cls(**fields)) != upstream:
                yield Candidate(instructions, schedule)

    @property
    def work_group_size(self) -> int:
        return self.block_size

    def local_memory(self, sizes: dict[str, int]) -> int:
        return sharing.staged_bytes(self.m_per_block, self.n_per_block, self.k_per_block)

    def fitted_to(self, sizes: dict[str, int]) -> Self:
        return self.with_fields(split_k=min(self.split_k, ceil_div(sizes["k"], self.k_per_block)))

    def build_gemm(self, op: GridwiseGemmOp, launcher: Launcher) -> None:
        kernel.build_gemm(op, self, launcher)

    def lower_blockwise_copy(self, op: BlockwiseCopyOp, b: Builder, item: Expr) -> None:
        kernel.copy_own_part(op, op.source, op.target, self.block_size, b, item)

    def lower_blockwise_gemm(self, op: BlockwiseGemmOp, b: Builder, item: Expr) -> None:
        kernel.multiply_own_part(op, self, b, item)
