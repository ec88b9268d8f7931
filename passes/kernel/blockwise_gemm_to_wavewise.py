"""-miopen-blockwise-gemm-to-wavewise: shares out a work-group's product among its waves."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from miopen_ir.dialect.kernel import BlockwiseGemmOp, LaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.errors import ArgumentError
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.base import FunctionPass, ops_of, replacing
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.schedules.base import schedule_of


@dataclass(frozen=True)
class BlockwiseGemmToWavewise(FunctionPass):
    """Turns each blockwise GEMM that has `waves` into a `miopen.wavewise_gemm` on the wave's own tile.

    Only the matrix schedule makes such GEMMs. If this pass is left out, the next one does its work too.
    """

    name = "miopen-blockwise-gemm-to-wavewise"
    accepts = Level.BLOCKWISE

    def run(self, function: FuncOp) -> None:
        resolver = Resolver()
        for launch in ops_of(function, LaunchOp):
            schedule = schedule_of(launch)
            _, items = launch.extents
            _, item_id = launch.ids
            for op in ops_of(launch, BlockwiseGemmOp):
                if op.waves is None:
                    continue
                with replacing(op) as block:
                    if schedule is None or schedule.kind != "matrix" or schedule.work_group_size != items:
                        raise ArgumentError(
                            "'waves' needs a launch with matrix 'params' that fit its block_size"
                        )
                    builder = Builder(block, launch.body.block, resolver)
                    schedule.lower_blockwise_gemm(op, builder, resolver.indices.expr(item_id))
