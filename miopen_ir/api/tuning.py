"""Tuning from Python. Nothing else in the library ever tunes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from miopen_ir import runtime
from miopen_ir.api.dispatch import forget_calls, recording_calls
from miopen_ir.api.keywords import make_options
from miopen_ir.errors import ArgumentError, Error
from miopen_ir.model.problem import Problem
from miopen_ir.support.files import FilePath
from miopen_ir.tuning.records import TuningResult
from miopen_ir.tuning.search import DEFAULT_BUDGET, DEFAULT_CANDIDATE_LIMIT, Job, Settings
from miopen_ir.tuning.session import tune_jobs

if TYPE_CHECKING:
    from miopen_ir.runtime import DeviceSpec


def tune(
    problem: Problem,
    budget: float = DEFAULT_BUDGET,
    *,
    candidate_limit: float = DEFAULT_CANDIDATE_LIMIT,
    retune: bool = False,
    database: FilePath | None = None,
    arch: str | None = None,
    workspace_limit: int | None = None,
    winograd: bool = True,
    constant_filter: bool = False,
    device: DeviceSpec = None,
    matrix_instructions: bool | None = None,
) -> TuningResult:
    """Searches for `budget` seconds, and stores the winner if it is right and beats the default.

    Later calls use it, in this process and in others. `constant_filter` tunes for a `Conv` layer.
    """
    if not isinstance(problem, Problem):
        raise ArgumentError(
            f"problem must be a ConvProblem or a GemmProblem, not {type(problem).__name__}; "
            "to tune calls on arrays, use tune_calls"
        )
    settings = Settings(budget=budget, candidate_limit=candidate_limit, retune=retune)
    options = make_options(arch, None, workspace_limit, winograd, constant_filter, None, matrix_instructions)
    job = Job(problem, options)
    address = runtime.open_device(device, prove=False).address()
    return _tune([job], settings, address, database)[0]


def tune_calls(
    function: Callable[[], object],
    budget: float = DEFAULT_BUDGET,
    *,
    candidate_limit: float = DEFAULT_CANDIDATE_LIMIT,
    retune: bool = False,
    database: FilePath | None = None,
) -> list[TuningResult]:
    """Calls `function` once, and tunes each distinct problem that it runs for `budget` seconds.

    The problems are those of its arrays, layouts and keywords. A call with a `perf_config` is left out.
    """
    if not callable(function):
        raise ArgumentError(f"tune_calls takes a function of no arguments, not {type(function).__name__}")
    settings = Settings(budget=budget, candidate_limit=candidate_limit, retune=retune)
    with recording_calls() as calls:
        function()
    jobs_by_device: dict[str, list[Job]] = {}
    for call in calls:
        if call.device is not None and call.options.perf_config is None:
            jobs_by_device.setdefault(call.device.address(), []).append(Job(call.problem, call.options))
    results = []
    for address, jobs in jobs_by_device.items():
        distinct_jobs = list(dict.fromkeys(jobs))
        results += _tune(distinct_jobs, settings, address, database)
    return results


def _tune(
    jobs: Sequence[Job], settings: Settings, device: str, database: FilePath | None
) -> list[TuningResult]:
    try:
        ends = tune_jobs(jobs, replace(settings, device=device), database)
    finally:
        forget_calls()
    results = []
    for end in ends:
        if isinstance(end, Error):
            raise end
        results.append(end)
    return results
