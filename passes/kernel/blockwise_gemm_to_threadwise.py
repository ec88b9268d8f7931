"""-miopen-blockwise-gemm-to-threadwise: shares out a work-group's ops among its items."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from miopen_ir.dialect.instructions import WavewiseGemmOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp, LaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.errors import ArgumentError
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.base import FunctionPass, ops_of, replacing
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.kernel.blockwise_gemm_to_wavewise import BlockwiseGemmToWavewise
from miopen_ir.passes.schedules.base import schedule_of
from miopen_ir.passes.schedules.matrix.fragments import lower_wavewise_gemm


@dataclass(frozen=True)
class BlockwiseGemmToThreadwise(FunctionPass):
    """Splits each blockwise copy and GEMM into what one item does at a time: vectors and register tiles.

    The schedule in the launch's `params` does the splitting. Each copy runs its vectors along whichever
    dimension the view's address makes cheapest. A wavewise GEMM becomes the loads of one lane's fragments,
    and a `miopen.multiply_add` for each pair of them.
    """

    name = "miopen-blockwise-gemm-to-threadwise"
    accepts = Level.BLOCKWISE

    def run(self, function: FuncOp) -> None:
        BlockwiseGemmToWavewise().run(function)
        resolver = Resolver()
        for launch in ops_of(function, LaunchOp):
            schedule = schedule_of(launch)
            _, items = launch.extents
            _, item_id = launch.ids
            for op in ops_of(launch, BlockwiseCopyOp, BlockwiseGemmOp):
                with replacing(op) as block:
                    if schedule is None or schedule.work_group_size != items:
                        raise ArgumentError(f"{op.name} needs a launch with 'params' that fit its block_size")
                    builder = Builder(block, launch.body.block, resolver)
                    item = resolver.indices.expr(item_id)
                    if isinstance(op, BlockwiseCopyOp):
                        schedule.lower_blockwise_copy(op, builder, item)
                    else:
                        assert isinstance(op, BlockwiseGemmOp)
                        schedule.lower_blockwise_gemm(op, builder, item)
            for wavewise in ops_of(launch, WavewiseGemmOp):
                with replacing(wavewise) as block:
                    builder = Builder(block, launch.body.block, resolver)
                    lower_wavewise_gemm(wavewise, builder, resolver.indices.expr(item_id))
