"""One problem's search: which candidate comes next, and when to stop. It touches no database."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import isfinite
from numbers import Real
from typing import Any

from miopen_ir.errors import ArgumentError, Error
from miopen_ir.model.options import Options
from miopen_ir.model.problem import Problem
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.support.worker import Worker, WorkerCrashed, WorkerHung
from miopen_ir.tuning.bench import BaseBench, Bench, Machine, Measurement
from miopen_ir.tuning.device_lock import sole_use
from miopen_ir.tuning.records import History, Key, Record, Trial, TuningResult, make_key

DEFAULT_BUDGET = 30.0
DEFAULT_CANDIDATE_LIMIT = 60.0
_START_LIMIT = 120.0  # seconds for a worker process to open its device

Event = Trial | TuningResult | Error | str
"""What a job reports: trials and remarks as it goes, and at last its result or why it has none."""

Report = Callable[[Trial | str], None]
"""Is called with each trial as it ends, and with remarks for the user."""


@dataclass(frozen=True)
class Job:
    problem: Problem | str
    """A string is the text of a layer, and the bench holds the program that has it."""
    options: Options = Options()

    @property
    def text(self) -> str:
        return self.problem if isinstance(self.problem, str) else problem_to_text(self.problem)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to search. Times are in seconds. With `retune`, what earlier runs have tried is tried again."""

    budget: float = DEFAULT_BUDGET
    candidate_limit: float = DEFAULT_CANDIDATE_LIMIT
    retune: bool = False
    device: str | None = None
    bench: type[BaseBench[Any]] = Bench
    bench_arguments: tuple[object, ...] = ()
    """What the bench's `open` takes after the device."""
    open_limit: float = _START_LIMIT

    def __post_init__(self) -> None:
        for name in ("budget", "candidate_limit"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not isfinite(value) or not float(value) > 0:
                raise ArgumentError(f"{name} must be a number of seconds above 0, but is {value!r}")


def _open(worker: Worker, settings: Settings, limit: float) -> Machine:
    machine: Machine = worker.call(limit, "open", settings.device, *settings.bench_arguments)
    return machine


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
            self._machine = _open(self._worker, self.settings, self.settings.open_limit)
        return self._machine

    def search(
        self, job: Job, histories: Callable[[], Mapping[Key, History]], report: Report
    ) -> TuningResult:
        """Waits until no other tuner uses the device, and then searches for as long as the budget allows.

        `histories` is called only after that wait, since the other tuner may have worked on the same job.
        """
        machine = self.machine()
        options = replace(job.options, perf_config=None, lookup=None, device=machine.target)
        key = make_key(job.text, options, machine.device, machine.driver)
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
    """The state of one job's search."""

    def __init__(self, job: Job, key: Key, compiler: str, settings: Settings, worker: Worker) -> None:
        self._job, self._key, self._compiler = job, key, compiler
        self._settings, self._worker = settings, worker
        self._budget_end = time.monotonic() + settings.budget
        self._tried: set[str] = set()
        self._leader: Record | Trial | None = None
        self._to_confirm: list[str] = []  # a stored winner that has to win again, and so goes first

    def resume(self, history: History) -> TuningResult | None:
        """Takes up what earlier runs found. Returns their result if there is no more to do in this budget."""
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
            # The first candidate is always tried, so that even the smallest budget gets somewhere.
            if number > 0 and time.monotonic() >= self._budget_end:
                break
            measured: Measurement | None
            if candidate == default:  # A stored winner has since become the default.
                measured = Measurement("lost", note="it is the default")
            else:
                measured = self._judge(candidate)
            if measured is None:
                break
            rival = self._leader.perf_config if self._leader else ""
            trial = Trial(self._key, self._compiler, candidate, rival=rival, **measured._asdict())
            self._tried.add(candidate)
            if trial.outcome == "won":
                self._leader = trial
            report(trial)
        result = TuningResult(
            self._key,
            self._compiler,
            budget=float(self._settings.budget),
            candidates=len(others),
            tried=len(self._tried.intersection(others)),
            default_config=default,
            default_seconds=default_seconds,
            perf_config=default,
            seconds=default_seconds,
        )
        return self._with_leader(result)

    def _judge(self, candidate: str) -> Measurement | None:
        """Has the worker judge a candidate. None means that time ran out before it had its full limit."""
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
            self._worker.close()  # The kernel may have written anywhere in that process.
        return measured

    def _set_up(self) -> tuple[list[str], float]:
        """Readies the worker, also after a crash. Returns the candidates and the default's seconds."""
        if not self._worker.running:
            _open(self._worker, self._settings, self._limit())
        space: tuple[list[str], float] = self._worker.call(
            self._limit(), "start", self._job.problem, self._job.options
        )
        if self._leader is not None:
            try:
                self._worker.call(self._limit(), "lead_with", self._leader.perf_config)
            except ArgumentError:  # A record that was merged from elsewhere need not fit here.
                self._leader = None
        return space

    def _limit(self) -> float:
        """The seconds allowed for the next step. No step may end after the budget plus one such limit."""
        return self._settings.candidate_limit - max(0.0, time.monotonic() - self._budget_end)

    def _with_leader(self, result: TuningResult) -> TuningResult:
        """The result, with the present leader as its winner."""
        if (leader := self._leader) is None:
            return replace(result, perf_config=result.default_config, seconds=result.default_seconds)
        return replace(
            result,
            perf_config=leader.perf_config,
            seconds=leader.seconds,
            default_seconds=leader.default_seconds,
        )
