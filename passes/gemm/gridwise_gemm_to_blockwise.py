"""-miopen-gridwise-gemm-to-blockwise: makes the kernels."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from miopen_ir.dialect.fused import ElementwiseOp
from miopen_ir.dialect.gemm import CopyOp, FillOp, GridwiseGemmOp, ReduceOp
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.naming_sizes import name_sizes
from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.passes.analysis.coverage import record_partial_writes
from miopen_ir.passes.analysis.hazards import check_hazards
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.base import FunctionPass, blaming, ops_of, replacing, require_sizes
from miopen_ir.passes.builders.fills import pad_with_zeros
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.conv.affix_params import AffixParams
from miopen_ir.passes.schedules.base import schedule_of
from miopen_ir.passes.schedules.maps.kernel import build_map


@dataclass(frozen=True)
class GridwiseGemmToBlockwise(FunctionPass):
    """Turns each gridwise op into a `miopen.launch`, in which one work-group does one block of the work.

    The schedule in the op's `params` lays out the grid, the staging buffers and the loop over K, and fills
    that loop with `miopen.blockwise_copy` and `miopen.blockwise_gemm`. A map or a reduction becomes loops of
    `miopen.load` and `miopen.store` at once. If an op has no `params`, `-miopen-affix-params` runs on it
    first.
    """

    name = "miopen-gridwise-gemm-to-blockwise"
    accepts = Level.GRIDWISE

    options: Options = field(default=Options(), repr=False)

    def run(self, function: FuncOp) -> None:
        name_sizes(function)
        gridwise = GridwiseGemmOp | FillOp | CopyOp | ReduceOp | ElementwiseOp
        ops = [op for op in function.walk() if isinstance(op, gridwise)]
        for op in ops:
            if op.parent_op() is not function:
                raise ArgumentError(f"{op.name} must stand directly in its function, to become a launch")
            require_sizes(op)
            with blaming(op):
                check_hazards(op)
        if lacking := [op for op in ops if op.params is None]:
            AffixParams(options=self.options).run_on(function, lacking)
        record_partial_writes(function)
        resolver = Resolver()
        for index, op in enumerate(ops, len(ops_of(function, LaunchOp))):
            label = f"{_label(op, function)}_{index}"
            with replacing(op) as block:
                if isinstance(op, ElementwiseOp):
                    build_map(op, block, label, resolver)
                    continue
                schedule = schedule_of(op)
                assert schedule is not None
                launcher = Launcher(block, label, schedule, resolver)
                if isinstance(op, GridwiseGemmOp):
                    schedule.check_algorithm(op)
                    pad_with_zeros(op)
                    schedule.convert_operands(op)
                    schedule.build_gemm(op, launcher)
                else:
                    schedule.build_elementwise(op, launcher)


def _label(op: Operation, function: FuncOp) -> str:
    """What the kernel is named after. A GEMM takes a convolution's name, if its function's name has one."""
    if not isinstance(op, GridwiseGemmOp):
        return op.name.removeprefix("miopen.")
    named = re.search(r"conv[123]d(_transpose)?(_bwd_(data|weight|bias))?", function.sym_name.data)
    return named[0] if named else "gemm"
