"""One problem's search: which candidate comes next, and when to stop. It touches no database."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import isfinite
from numbers import Real

from miopen_ir.errors import ArgumentError, Error
from miopen_ir.model.options import Options
from miopen_ir.model.problem import Problem
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.tuning.bench import Bench, Machine, Measurement
from miopen_ir.tuning.device_lock import sole_use
from miopen_ir.tuning.records import History, Key, Record, Trial, TuningResult, make_key
from miopen_ir.tuning.worker import Worker, WorkerCrashed, WorkerHung

DEFAULT_BUDGET = 30.0
DEFAULT_CANDIDATE_LIMIT = 60.0
_START_LIMIT = 120.0  # for a process to open its device

Event = Trial | TuningResult | Error | str
"""What a job reports: trials and remarks as it goes, and at last its result or why it has none."""

Report = Callable[[Trial | str], None]
"""Hears of each trial as it ends, and of remarks."""


@dataclass(frozen=True)
class Job:
    problem: Problem
    options: Options = Options()


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Times are in seconds. `retune` sets aside what earlier runs have tried."""

    budget: float = DEFAULT_BUDGET
    candidate_limit: float = DEFAULT_CANDIDATE_LIMIT
    retune: bool = False
    device: str | None = None
    bench: type[Bench] = Bench

    def __post_init__(self) -> None:
        for name in ("budget", "candidate_limit"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not isfinite(value) or not float(value) > 0:
                raise ArgumentError(f"{name} must be a number of seconds above 0, but is {value!r}")


class Searcher:
    """Searches problem after problem on one device, and keeps its worker process between them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._worker = Worker(settings.bench)
        self._machine: Machine | None = None

    def close(self) -> None:
        self._worker.close()

    def machine(self) -> Machine:
        if self._machine is None:
            self._machine = self._worker.call(_START_LIMIT, "open", self.settings.device)
        return self._machine

    def search(
        self, job: Job, histories: Callable[[], Mapping[Key, History]], report: Report
    ) -> TuningResult:
        """The budget runs from the moment that the device is free."""
        machine = self.machine()
        options = replace(job.options, perf_config=None, lookup=None, device=machine.target)
        key = make_key(problem_to_text(job.problem), options, machine.device, machine.driver)
        with sole_use(
            machine.slot, lambda: report(f"waiting for another tuner to finish on {machine.device}")
        ):
            history = histories().get(key, History())
            search = _Search(Job(job.problem, options), key, machine.compiler, self.settings, self._worker)
            if (earlier := search.resume(history)) is not None:
                report("tuned already")
                return earlier
            return search.run(report)


class _Search:
    def __init__(self, job: Job, key: Key, compiler: str, settings: Settings, worker: Worker) -> None:
        self._job, self._key, self._compiler = job, key, compiler
        self._settings, self._worker = settings, worker
        self._budget_end = time.monotonic() + settings.budget
        self._tried: set[str] = set()
        self._leader: Record | Trial | None = None
        self._to_confirm: list[str] = []

    def resume(self, history: History) -> TuningResult | None:
        """Takes up what is known. Returns the result if that already answers for this budget."""
        record, result = history.record, history.result
        if not self._settings.retune:
            self._tried = {trial.perf_config for trial in history.trials if trial.compiler == self._compiler}
        if record is not None and not record.retired:
            if record.compiler == self._compiler and not self._settings.retune:
                self._leader = record
                self._tried.add(record.perf_config)
            elif record.perf_config not in self._tried:
                self._to_confirm.append(record.perf_config)
        if result is None or result.compiler != self._compiler or self._settings.retune or self._to_confirm:
            return None
        enough = result.budget >= self._settings.budget or result.tried >= result.candidates
        return self._with_leader(result) if enough else None

    def run(self, report: Report) -> TuningResult:
        try:
            (default, *others), default_seconds = self._set_up()
        except WorkerHung as error:
            raise Error(f"the default kernel gave {error}; raise the limit for a candidate") from None
        except WorkerCrashed as error:
            raise Error(f"the default kernel crashed: {error}") from None
        waiting = [name for name in dict.fromkeys(self._to_confirm + others) if name not in self._tried]
        for number, candidate in enumerate(waiting):
            # However small the budget, a search gets somewhere.
            if number and time.monotonic() >= self._budget_end:
                break
            measured = (
                Measurement("lost", note="it is the default")
                if candidate == default
                else self._judge(candidate)
            )
            if measured is None:
                break
            rival = self._leader.perf_config if self._leader else ""
            trial = Trial(self._key, self._compiler, candidate, rival=rival, **measured._asdict())
            self._tried.add(candidate)
            self._leader = trial if trial.outcome == "won" else self._leader
            report(trial)
        counts = len(others), len(self._tried.intersection(others))
        budget = float(self._settings.budget)
        plain = (default, default_seconds)
        return self._with_leader(TuningResult(self._key, self._compiler, budget, *counts, *plain, *plain))

    def _judge(self, candidate: str) -> Measurement | None:
        """None if time ran out before the candidate had had its fair share."""
        try:
            if not self._worker.running:
                self._set_up()
        except WorkerHung:
            return None
        limit = self._limit()
        try:
            measured: Measurement = self._worker.call(limit, "judge", candidate)
        except WorkerHung as error:
            return Measurement("hung", note=str(error)) if limit >= self._settings.candidate_limit else None
        except Error as error:
            measured = Measurement("crashed", note=str(error))
        if measured.outcome in ("wrong", "crashed"):
            self._worker.close()  # the kernel may have written anywhere
        return measured

    def _set_up(self) -> tuple[list[str], float]:
        if not self._worker.running:
            self._worker.call(self._limit(), "open", self._settings.device)
        space: tuple[list[str], float] = self._worker.call(
            self._limit(), "start", self._job.problem, self._job.options
        )
        if self._leader is not None:
            try:
                self._worker.call(self._limit(), "lead_with", self._leader.perf_config)
            except ArgumentError:  # a merged record need not fit
                self._leader = None
        return space

    def _limit(self) -> float:
        """One candidate's limit, and never past the budget plus that."""
        return self._settings.candidate_limit - max(0.0, time.monotonic() - self._budget_end)

    def _with_leader(self, result: TuningResult) -> TuningResult:
        if (leader := self._leader) is None:
            return replace(result, perf_config=result.default_config, seconds=result.default_seconds)
        return replace(
            result,
            perf_config=leader.perf_config,
            seconds=leader.seconds,
            default_seconds=leader.default_seconds,
        )
