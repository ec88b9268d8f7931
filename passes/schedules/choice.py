"""Where an op's parameters come from: a `perf_config`, else a tuning record, else a schedule's cost model."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from math import prod

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import ARCH, BLOCK_SIZE, GRID_SIZE, NUM_CU, PERF_CONFIG, TUNED
from miopen_ir.dialect.attributes import ParamsAttr, ScheduledOp, get_params
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.model.target import MachineKind, Target, choose_target
from miopen_ir.passes.base import ops_of
from miopen_ir.passes.remarks import remark
from miopen_ir.passes.schedules.base import WINOGRAD_TILES, Algorithm, Forms, Schedule, schedule_of
from miopen_ir.passes.schedules.direct.schedule import DirectSchedule
from miopen_ir.passes.schedules.maps.params import MapParams
from miopen_ir.passes.schedules.matrix.offer import (
    heeds_request,
    matrix_offer,
    why_unused,
    with_request_in_ir,
)
from miopen_ir.passes.schedules.matrix.params import MatrixParams
from miopen_ir.passes.schedules.ranking import advice_on_idle_units, best_params, check_params, parse_schedule
from miopen_ir.support.integers import ceil_div

MATRIX = MatrixParams.kind

FormsOn = Callable[[MachineKind], Forms]
"""Gives an op's forms in a kernel for that kind of machine. There are none if the op holds no GEMM."""


def target_of(op: Operation, options: Options) -> Target:
    """The machine to compile for: the one that the options name, or else the one that the IR names."""
    if options.device is not None or options.arch:
        return choose_target(options.arch, options.num_cu, options.device)
    num_cu = plain(NUM_CU.around(op)) if options.num_cu is None else options.num_cu
    target = choose_target(plain(ARCH.around(op)), num_cu, None)
    if options.needs_cpu and target.kind is not MachineKind.CPU:
        return choose_target("cpu", options.num_cu, None)
    return target


class Chooser:
    """Chooses parameters for the ops of one function. Equal ops share one run of the cost model."""

    def __init__(self, function: FuncOp, options: Options) -> None:
        self.function, self.options = function, options
        self._modelled: dict[Hashable, Schedule] = {}

    def affix(self, op: ScheduledOp, forms_on: FormsOn, problems: Iterable[str] = ()) -> None:
        """Chooses parameters for `op`, and stores them in its `params` attribute.

        `problems` are the texts under which a tuning record may be filed, the most exact one first.
        Parameters that the op already has are kept, unless the options ask for others.
        """
        options, present = self.options, schedule_of(op)
        asks_anew = options.arch is not None or options.perf_config is not None
        if present is not None and options.matrix_instructions is not None:
            asks_anew |= options.matrix_instructions != (present.kind == MATRIX)
        if present is not None and not asks_anew:
            # They may have been chosen for another machine.
            if options.device is not None and (forms := forms_on(present.machine)):
                check_params(present, forms, options.device, options)
            return
        chosen = self._choose(op, forms_on, problems)
        op.params = ParamsAttr(chosen)
        PERF_CONFIG.put(self.function, StringAttr(chosen.perf_config))
        if options.arch:
            op.arch = StringAttr(options.arch)

    def affix_to_map(self, op: ScheduledOp) -> None:
        """The parameters of a map or a reduction only describe the target, so there is nothing to rank."""
        if op.params is None or self.options.arch:
            op.params = ParamsAttr(MapParams.for_target(target_of(op, self.options)))

    def _choose(self, op: ScheduledOp, forms_on: FormsOn, problems: Iterable[str]) -> Schedule:
        options, target = with_request_in_ir(self.options, op), target_of(op, self.options)
        forms = forms_on(target.kind)
        if not forms:
            return DirectSchedule.without_a_gemm(target)
        if perf_config := options.perf_config or plain(op.perf_config):
            given = parse_schedule(perf_config)
            is_ruled_out = given.kind == MATRIX and self.options.matrix_instructions is False
            if not given.is_open and not is_ruled_out:
                check_params(given, forms_on(given.machine), target, options)
                return given
            if followed := self._followed(op, given, forms, target):
                return followed
        for problem in problems if options.lookup else ():
            if tuned := self._tuning_record(problem, forms_on, target, options):
                TUNED.put(self.function, UnitAttr())
                return tuned
        if isinstance(op, GridwiseGemmOp):
            options = replace(options, workspace_limit=0)  # It is too late to split K, or to pack ahead.
        signatures = tuple((algorithm, gemm.signature) for algorithm, gemm in forms.items())
        key = (target, options.workspace_limit, options.matrix_instructions, signatures)
        if key not in self._modelled:
            self._modelled[key] = best_params(forms, target, options)
            advice = advice_on_idle_units(self._modelled[key], forms, target, options)
            if advice and not isinstance(op, GridwiseGemmOp):
                remark(op, advice)
        chosen = self._modelled[key]
        if options.matrix_instructions and chosen.kind != MATRIX:
            message = f"no matrix instructions are used, because {why_unused(forms, target, options)}"
            _tell(op, message, as_warning=self.options.matrix_instructions is True)
        return chosen

    def _followed(self, op: ScheduledOp, given: Schedule, forms: Forms, target: Target) -> Schedule | None:
        """Completes a `perf_config` for matrix instructions. If that fails, it says why and returns None."""
        options = replace(self.options, matrix_instructions=True)
        try:
            given.require(self.options.matrix_instructions is not False, "matrix instructions are off")
            given.require(
                Algorithm.IMPLICIT_GEMM in forms, "the op is already lowered with Winograd's algorithm"
            )
            completed = given.completed(forms[Algorithm.IMPLICIT_GEMM], matrix_offer(target, options))
            check_params(completed, forms, target, options)
        except ArgumentError as error:
            _tell(op, f"the default tiles are used: {error}", as_warning=bool(options.perf_config))
            return None
        return completed

    def _tuning_record(
        self, problem: str, forms_on: FormsOn, target: Target, options: Options
    ) -> Schedule | None:
        """The stored parameters for `problem`. A record that does not fit gets a warning instead."""
        gemms = forms_on(target.kind).values()
        assert options.lookup is not None
        has_constant = any(operand.is_constant for gemm in gemms for operand in gemm.operands.values())
        text = options.lookup(problem, target, has_constant or options.constant_filter)
        if text is None:
            return None
        try:
            tuned = parse_schedule(text)
            if tuned.algorithm in WINOGRAD_TILES and not options.winograd:
                return None
            if not heeds_request(tuned, target, options):
                return None
            check_params(tuned, forms_on(tuned.machine), target, options)
        except ArgumentError as error:
            warnings.warn(f"passing over the tuning record of '{problem}': {error}", stacklevel=1)
            return None
        return tuned


def _tell(op: Operation, message: str, as_warning: bool) -> None:
    """Reports a request that was not followed.

    The caller's own request gets a warning. One in the IR may have been meant for another machine, so it
    only gets a remark.
    """
    if as_warning:
        warnings.warn(message, stacklevel=1)
    else:
        remark(op, message)


def warn_if_too_late(function: FuncOp, options: Options) -> None:
    """Warns if the options ask for other tiles, or another machine, than the launches were built for."""
    launches = ops_of(function, LaunchOp) if options.arch or options.perf_config else []
    if not launches:
        return
    chosen = plain(PERF_CONFIG.of(function))
    if options.perf_config:
        option = "perf_config"
        given = parse_schedule(options.perf_config)
        texts = (chosen or "").split(" + ")  # A function of several ops lists the choices of them all.
        agrees = given.perf_config in texts or (given.is_open and texts[0].startswith(given.kind))
    else:
        option, wanted = "arch", target_of(function, options).kind
        agrees = all(params.machine is wanted for params in filter(None, map(get_params, launches)))
    if not agrees:
        tiles = f" with '{chosen}'" if chosen else ""
        name = function.sym_name.data
        warnings.warn(f"{option} has no effect on @{name}, which is already lowered{tiles}", stacklevel=1)


def record_launch_sizes(function: FuncOp) -> None:
    """Sets upstream's `block_size` and `grid_size`, which are those of the function's first gridwise GEMM."""
    first = next(iter(ops_of(function, GridwiseGemmOp)), None)
    if first is not None and (schedule := schedule_of(first)) is not None:
        grid = prod(ceil_div(first.sizes[axis], schedule.block[axis]) for axis in "gmn")
        BLOCK_SIZE.put(function, types.i32(schedule.work_group_size))
        GRID_SIZE.put(function, None if is_dynamic(grid) else types.i32(grid))
