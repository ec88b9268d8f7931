"""-miopen-blockwise-gemm-to-threadwise: shares out a work-group's ops."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from miopen_ir.dialect.attributes import get_params
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp, LaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.errors import ArgumentError
from miopen_ir.model.params import CpuParams
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.base import FunctionPass, ops_of, replacing
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.schedules import schedule_for


@dataclass(frozen=True)
class BlockwiseGemmToThreadwise(FunctionPass):
    """Splits each blockwise copy and GEMM into what one item does at a time: vectors and register tiles.

    Each copy runs its vectors along whichever dimension the view's address makes cheapest.
    """

    name = "miopen-blockwise-gemm-to-threadwise"
    accepts = Level.BLOCKWISE

    def run(self, function: FuncOp) -> None:
        resolver = Resolver()
        for launch in ops_of(function, LaunchOp):
            for op in ops_of(launch, BlockwiseCopyOp, BlockwiseGemmOp):
                with replacing(op) as block:
                    params = get_params(launch)
                    if params is None or params.block_size != launch.extents[1]:
                        raise ArgumentError(f"{op.name} needs a launch with 'params' that fit its block_size")
                    if isinstance(op, BlockwiseCopyOp) and op.matrix and not isinstance(params, CpuParams):
                        raise ArgumentError("only the CPU schedule can copy through a matrix")
                    builder, item = (
                        Builder(block, launch.body.block, resolver),
                        resolver.indices.expr(launch.ids[1]),
                    )
                    if isinstance(op, BlockwiseCopyOp):
                        schedule_for(params).copy_to_threadwise(op, params, builder, item)
                    else:
                        assert isinstance(op, BlockwiseGemmOp)
                        schedule_for(params).gemm_to_threadwise(op, params, builder, item)
