"""-miopen-gridwise-gemm-to-blockwise: makes the kernels."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from miopen_ir.dialect.attributes import get_params
from miopen_ir.dialect.gemm import CopyOp, FillOp, GridwiseGemmOp, ReduceOp
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.passes.analysis.coverage import record_partial_writes
from miopen_ir.passes.analysis.hazards import check_hazards
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.base import FunctionPass, blaming, ops_of, replacing, require_static
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules import elementwise, schedule_for
from miopen_ir.passes.schedules.choice import affix, affix_to_gemm, check_algorithm


@dataclass(frozen=True)
class GridwiseGemmToBlockwise(FunctionPass):
    """Turns each gridwise op into a `miopen.launch`, in which one work-group does one block of the work.

    The op's `params` pick the schedule. It lays out the grid, the staging buffers and the loop over K,
    and fills that loop with `miopen.blockwise_copy` and `miopen.blockwise_gemm`.
    """

    name = "miopen-gridwise-gemm-to-blockwise"
    accepts = Level.GRIDWISE

    options: Options = field(default=Options(), repr=False)

    def run(self, function: FuncOp) -> None:
        ops = ops_of(function, GridwiseGemmOp, FillOp, CopyOp, ReduceOp)
        for op in ops:
            if op.parent_op() is not function:
                raise ArgumentError(f"{op.name} must stand directly in its function, to become a launch")
            require_static(op)
            with blaming(op):
                check_hazards(op)
                if get_params(op) is None and isinstance(op, GridwiseGemmOp):
                    affix_to_gemm(op, self.options)
        record_partial_writes(function)
        fallback = next((op.attributes["params"] for op in ops if isinstance(op, GridwiseGemmOp)), None)
        resolver = Resolver()
        for index, op in enumerate(ops, len(ops_of(function, LaunchOp))):
            if fallback is not None:
                op.attributes.setdefault("params", fallback)
            with replacing(op) as block:
                if get_params(op) is None:
                    affix(op, {}, self.options)
                params = get_params(op)
                assert params is not None
                launcher = Launcher(block, f"{_label(op, function)}_{index}", params, resolver)
                if isinstance(op, GridwiseGemmOp):
                    check_algorithm(params, op)
                    schedule_for(params).to_blockwise(op, params, launcher)
                else:
                    elementwise.to_blockwise(op, params, launcher)


def _label(op: Operation, function: FuncOp) -> str:
    if not isinstance(op, GridwiseGemmOp):
        return op.name.removeprefix("miopen.")
    named = re.search(r"conv[123]d(_transpose)?(_bwd_(data|weight|bias))?", function.sym_name.data)
    return named[0] if named else "gemm"
