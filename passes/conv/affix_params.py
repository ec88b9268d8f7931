"""-miopen-affix-params: chooses the schedule and its tiles."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block

from miopen_ir.dialect.annotations import PERF_CONFIG, PROBLEM
from miopen_ir.dialect.attributes import get_params
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.gemm import GemmOp, GridwiseGemmOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.views import buffer_of
from miopen_ir.model.options import Options
from miopen_ir.passes.analysis.traits import Gemm
from miopen_ir.passes.base import FunctionPass, blaming, ops_of, require_static
from miopen_ir.passes.conv import winograd
from miopen_ir.passes.conv.conv_to_gemm import lower_convolution, record_problem
from miopen_ir.passes.schedules import Forms
from miopen_ir.passes.schedules.choice import (
    affix,
    affix_to_gemm,
    record_launch_sizes,
    target_of,
    warn_if_too_late,
)


@dataclass(frozen=True)
class AffixParams(FunctionPass):
    """Gives each convolution or GEMM its `params`: the schedule for the target, and that schedule's tiles.

    A `perf_config` comes first, then a tuning record, then the schedule's own choice. The options `arch`,
    `num_cu` and `perf_config` beat the attributes of those names, and replace earlier `params`. The pass
    may run before or after the lowering to GEMMs, or be left to `-miopen-gemm-to-gridwise`.
    """

    name = "miopen-affix-params"
    accepts = Level.CONVOLUTION
    has_work_until = Level.GRIDWISE

    arch: str | None = None
    num_cu: int | None = None
    perf_config: str | None = None
    options: Options = field(default=Options(), repr=False)

    def run(self, function: FuncOp) -> None:
        given = {name: getattr(self, name) for name in ("arch", "num_cu", "perf_config")}
        options = replace(self.options, **{name: value for name, value in given.items() if value is not None})
        warn_if_too_late(function, options)
        record_problem(function)
        for op in ops_of(function, ConvOp):
            with blaming(op):
                affix(op, forms_of(op, options), options)
        for product in ops_of(function, GemmOp, GridwiseGemmOp):
            with blaming(product):
                affix_to_gemm(product, options)
        record_launch_sizes(function)
        # Whoever verifies the function has to know if any of its ops rounds as Winograd does.
        chosen = filter(None, map(get_params, ops_of(function, ConvOp, GemmOp, GridwiseGemmOp)))
        if (texts := [params.perf_config for params in chosen]) and (
            PROBLEM.of(function) is None or PERF_CONFIG.of(function) is None
        ):
            PERF_CONFIG.put(function, StringAttr(" + ".join(dict.fromkeys(texts))))


def forms_of(op: ConvOp, options: Options) -> Forms:
    """The phases of backward data share their parameters, so the one with the most work stands for all."""
    require_static(op)
    forms = {}
    for tile in (0, *(() if winograd.obstacle(op) else winograd.TILES)):
        trial = Block()
        lower_convolution(op, trial, tile, join=target_of(op, options).schedule == "cpu")
        gemms = [Gemm.of(gemm, buffer_of(op.filter)) for gemm in ops_of(trial, GemmOp)]
        for inner in reversed(list(trial.ops)):
            trial.erase_op(inner)
        if gemms:
            forms[tile] = max(gemms, key=lambda gemm: gemm.multiplications)
    return forms
