"""-miopen-affix-params: chooses the schedule and its tiles. No other pass does."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from miopen_ir.dialect.annotations import PERF_CONFIG, PROBLEM
from miopen_ir.dialect.attributes import ScheduledOp
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.function import constant_arguments, enclosing_function, filter_argument
from miopen_ir.dialect.fused import ElementwiseOp
from miopen_ir.dialect.gemm import FillOp, GemmOp, GridwiseGemmOp, ProductOp, TransferOp, WholeProductOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.naming_sizes import name_sizes
from miopen_ir.dialect.views import buffer_of
from miopen_ir.model.options import Options
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.constants import mark_as_constant
from miopen_ir.passes.analysis.traits import Gemm
from miopen_ir.passes.base import FunctionPass, blaming, ops_of, require_sizes
from miopen_ir.passes.conv import reordered_input, winograd
from miopen_ir.passes.conv.conv_to_gemm import lower_convolution, record_problem
from miopen_ir.passes.conv.problem_texts import problem_texts
from miopen_ir.passes.schedules.base import WINOGRAD_TILES, Algorithm, Forms, schedule_of
from miopen_ir.passes.schedules.choice import Chooser, record_launch_sizes, warn_if_too_late


@dataclass(frozen=True)
class AffixParams(FunctionPass):
    """Gives each convolution or GEMM its `params`: the schedule for the target, and that schedule's tiles.

    A `perf_config` comes first, then the op's tuning record, then the schedule's own choice. The options
    `arch`, `num_cu` and `perf_config` take precedence over the attributes of those names, and replace earlier
    `params`. An operand that is a view of a `miopen.constant` argument costs nothing to pack ahead.

    The pass may run before or after the lowering to GEMMs. If it is left out, the first pass that needs
    parameters runs it on the ops that lack them.
    """

    name = "miopen-affix-params"
    accepts = Level.CONVOLUTION
    has_work_until = Level.GRIDWISE

    arch: str | None = None
    num_cu: int | None = None
    perf_config: str | None = None
    options: Options = field(default=Options(), repr=False)

    def run(self, function: FuncOp) -> None:
        warn_if_too_late(function, self._all_options())
        name_sizes(function)
        record_problem(function)
        products = [*ops_of(function, ConvOp), *ops_of(function, GemmOp, GridwiseGemmOp)]
        self.run_on(function, [*products, *ops_of(function, ElementwiseOp)])
        record_launch_sizes(function)

    def run_on(self, function: FuncOp, ops: Sequence[ScheduledOp]) -> None:
        """Chooses for just these ops. A fill, copy or reduce gets the `params` of the first gridwise GEMM."""
        options = self._all_options()
        if options.constant_filter:
            mark_filters_as_constant(function)
        chooser = Chooser(function, options)
        for op in ops:
            if isinstance(op, ConvOp | WholeProductOp):
                with blaming(op):
                    require_sizes(op)
                    if options.workspace_limit is not None:
                        reordered_input.refuse_under_a_limit(op)
                    chooser.affix(op, cache(partial(forms_of, op)), problem_texts(op))
            elif isinstance(op, ElementwiseOp):
                with blaming(op):
                    chooser.affix_to_map(op)
        first_gemm = next(iter(ops_of(function, GridwiseGemmOp)), None)
        for op in ops:
            if op.params is None and first_gemm is not None:
                op.params = first_gemm.params
            if op.params is None:
                with blaming(op):
                    chooser.affix(op, forms_on=lambda machine: {})  # The op holds no GEMM.
        _record_every_choice(function)

    def _all_options(self) -> Options:
        given = {name: getattr(self, name) for name in ("arch", "num_cu", "perf_config")}
        return replace(self.options, **{name: value for name, value in given.items() if value is not None})


def _record_every_choice(function: FuncOp) -> None:
    """Lists the distinct `perf_config` of all the function's ops in its attribute of that name.

    Verification reads the list, because it allows a larger error if any op uses Winograd's algorithm.
    """
    if PROBLEM.of(function) is None or PERF_CONFIG.of(function) is None:
        chosen = filter(None, map(schedule_of, ops_of(function, ConvOp, GemmOp, GridwiseGemmOp)))
        if texts := dict.fromkeys(schedule.perf_config for schedule in chosen):
            PERF_CONFIG.put(function, StringAttr(" + ".join(texts)))


def mark_filters_as_constant(function: FuncOp) -> None:
    """Applies the option `constant_filter`. It skips a filter that the function writes, as a gradient."""
    convolutions = ops_of(function, ConvOp)
    filters = {filter_argument(function), *(buffer_of(op.filter) for op in convolutions)}
    written = {buffer_of(op.tensors[op.written]) for op in convolutions}
    written |= {buffer_of(op.c) for op in ops_of(function, ProductOp)}
    written |= {buffer_of(op.target) for op in ops_of(function, TransferOp)}
    written |= {buffer_of(op.operands[-1]) for op in ops_of(function, FillOp, ElementwiseOp)}
    for argument in function.body.blocks[0].args:
        if argument in filters and argument not in written:
            mark_as_constant(function, argument)


def forms_of(op: ConvOp | WholeProductOp, machine: MachineKind) -> Forms:
    """The GEMM that `op` is or becomes under each algorithm that can compute it, on this kind of machine."""
    function = enclosing_function(op)
    constants = constant_arguments(function)
    if isinstance(op, ConvOp):
        algorithms = [Algorithm.IMPLICIT_GEMM]
        if reordered_input.applies_to(op):
            algorithms.append(Algorithm.REORDERED_INPUT)
        if not winograd.obstacle(op):
            algorithms += WINOGRAD_TILES
        return {key: gemm for key in algorithms if (gemm := _largest_gemm(op, key, machine, constants))}
    gemm = Gemm.of(op, filter_argument(function), constants)
    if "c" in op.matrices:
        return {key: gemm for key, tile in WINOGRAD_TILES.items() if tile == winograd.tile_of(op.sizes["g"])}
    if reordered_input.is_the_copy(op.b):
        return {Algorithm.IMPLICIT_GEMM: gemm, Algorithm.REORDERED_INPUT: gemm}
    return {Algorithm.IMPLICIT_GEMM: gemm}


def _largest_gemm(
    op: ConvOp, algorithm: Algorithm, machine: MachineKind, constants: Collection[SSAValue]
) -> Gemm | None:
    """Lowers `op` into a block that is then thrown away, and describes the largest GEMM in it.

    Only backward data has several. Its phases share their parameters, so the largest stands for all.
    """
    trial = Block()
    lower_convolution(op, trial, algorithm, machine)
    gemms = [Gemm.of(gemm, buffer_of(op.filter), constants) for gemm in ops_of(trial, GemmOp)]
    for inner in reversed(list(trial.ops)):
        trial.erase_op(inner)
    return max(gemms, key=lambda gemm: gemm.multiplications, default=None)
