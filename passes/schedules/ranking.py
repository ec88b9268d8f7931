"""Ranks the candidates of all schedules, and checks parameters that came from elsewhere."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import replace

from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.model.params import SCHEDULES, params_class, parse_perf_config
from miopen_ir.model.target import MachineKind, Target
from miopen_ir.passes.schedules.base import Algorithm, Candidate, Forms, Request, Schedule
from miopen_ir.passes.schedules.matrix.offer import matrix_offer

_WORTH_FILLING_A_GPU = 2**23  # multiplications. With fewer, the launch itself takes much of the time.

_WHAT_WINOGRAD_TAKES = "Winograd takes a 2-D 3x3 convolution of floats in one group, at stride and dilation 1"
_WHAT_REORDERING_TAKES = "it takes a forward convolution of f32 whose filter and input differ in order"


def parse_schedule(perf_config: str) -> Schedule:
    schedule = parse_perf_config(perf_config)
    if not isinstance(schedule, Schedule):
        raise ArgumentError(f"invalid perf_config '{perf_config}': it is not for a convolution or a GEMM")
    return schedule


def ranked_candidates(forms: Forms, target: Target, options: Options) -> Iterator[Candidate]:
    """Parameters that fit the target, with their costs, best guess first.

    The specialized schedules go first. If the caller takes only their first candidate, the cost models of the
    others never run.
    """
    request = Request(forms, target, options.workspace_limit, options.winograd, matrix_offer(target, options))
    classes = [found for found in map(params_class, SCHEDULES) if issubclass(found, Schedule)]
    for specialized in (True, False):
        proposals = [found.candidates(request) for found in classes if found.is_specialized == specialized]
        yield from heapq.merge(*proposals, key=lambda candidate: candidate.cost)


def best_params(forms: Forms, target: Target, options: Options) -> Schedule:
    best = next(ranked_candidates(forms, target, options), None)
    if best is None:
        raise ArgumentError(f"no tiles fit the target's {target.local_memory} bytes of local memory")
    return best.schedule


def advice_on_idle_units(chosen: Schedule, forms: Forms, target: Target, options: Options) -> str | None:
    """Names better parameters if upstream's table or the workspace limit leaves most of a GPU idle."""
    gemm = forms[chosen.algorithm]
    groups = chosen.work_groups(gemm.sizes)
    if groups is None or groups >= target.compute_units or gemm.multiplications < _WORTH_FILLING_A_GPU:
        return None
    unlimited = replace(options, workspace_limit=None)
    better = best_params(forms, replace(target, upstream_tiles=False), unlimited)
    more = better.work_groups(gemm.sizes)
    if more is not None and more < 2 * groups:
        return None
    launched = "1 work-group" if groups == 1 else f"{groups} work-groups"
    advice = (
        f"'{chosen.perf_config}' launches {launched} on {target.compute_units} compute units; "
        f"the perf_config '{better.perf_config}' would launch {more or 'more'}"
    )
    scratch = better.scratch_bytes(gemm.sizes)
    return f"{advice}, with {scratch} bytes of scratch" if scratch else advice


def check_params(schedule: Schedule, forms: Forms, target: Target, options: Options) -> None:
    """Refuses parameters that the op, the device or the workspace cannot take."""
    gemm, reorders = forms.get(schedule.algorithm), schedule.algorithm is Algorithm.REORDERED_INPUT
    if gemm is None:
        hint = _WHAT_REORDERING_TAKES if reorders else _WHAT_WINOGRAD_TAKES
        reason = f"it is for another algorithm than this op allows; {hint}"
        raise ArgumentError(f"invalid perf_config '{schedule.perf_config}': {reason}")

    def require(needed: int, what: str, limit: int) -> None:
        schedule.require(needed <= limit, f"it needs {needed} {what}, and the limit is {limit}")

    schedule.check_operands(gemm)
    fitted = schedule.fitted_to(gemm.sizes)
    if options.workspace_limit is not None:
        schedule.require(not reorders, "it copies the input, which any workspace limit rules out")
        require(fitted.scratch_bytes(gemm.sizes), "bytes of scratch", options.workspace_limit)
    # A named GPU really has the local memory in its row of the table. For a named CPU that is only a guess.
    gpu_kernel_for_a_gpu = schedule.machine is MachineKind.GPU and target.kind is MachineKind.GPU
    if options.device is not None or gpu_kernel_for_a_gpu:
        require(fitted.local_memory(gemm.sizes), "bytes of local memory", target.local_memory)
    if options.device is not None:
        require(schedule.work_group_size, "items in a work-group", target.max_work_group)
