"""-miopen-threadwise-gemm-lowering: one item's ops as loops, loads and stores."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from miopen_ir.dialect.kernel import LaunchOp, ThreadwiseCopyOp, ThreadwiseGemmOp
from miopen_ir.dialect.levels import Level
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.base import FunctionPass, ops_of, replacing
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.copy_loops import lower_copy
from miopen_ir.passes.builders.gemm_loops import lower_gemm


@dataclass(frozen=True)
class ThreadwiseGemmLowering(FunctionPass):
    """Turns threadwise copies and GEMMs into `scf` loops of `miopen.load`, `miopen.store` and arithmetic.

    A register tile is unrolled into SSA values. A merged dimension gets one loop for each of its parts,
    so that addresses need no division or remainder.
    """

    name = "miopen-threadwise-gemm-lowering"
    accepts = Level.THREADWISE

    def run(self, function: FuncOp) -> None:
        resolver = Resolver()
        for launch in ops_of(function, LaunchOp):
            for copy in ops_of(launch, ThreadwiseCopyOp):
                with replacing(copy) as block:
                    lower_copy(copy, Builder(block, launch.body.block, resolver))
            for gemm in ops_of(launch, ThreadwiseGemmOp):
                with replacing(gemm) as block:
                    lower_gemm(gemm, Builder(block, launch.body.block, resolver))
