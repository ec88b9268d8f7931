"""The worker process's side of a search: it builds, times, verifies and races one problem's kernels."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from miopen_ir import runtime
from miopen_ir.errors import Error
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Function, Program
from miopen_ir.model.problem import Problem
from miopen_ir.model.target import Target
from miopen_ir.runtime.work_groups import WorkGroupTooLarge, with_smaller_groups
from miopen_ir.support.fingerprint import compiler_fingerprint
from miopen_ir.tuning.records import Outcome

if TYPE_CHECKING:
    from miopen_ir.runtime import Executable
    from miopen_ir.runtime.executable import Arrays, Prepared
    from miopen_ir.verification import Verdict

SLOW = 1.5
"""A candidate whose first timing is this many times the leader's is not timed again."""
MARGIN = 0.97
"""A time must be below this share of a rival's for the difference to count as real."""
SHARE_OF_ROUNDS = 0.7
"""A winner must be the faster one in this share of a race's rounds."""

_SHORTEST_TIMING = 0.003  # seconds for which a short kernel is run again and again, to make one timing
_LONG_RUN = 0.1  # seconds; from here on, cold caches do not matter and one run makes a timing
_FINGERPRINT_DIGITS = 16
# These variables decide which physical GPU a device's index stands for.
_DEVICE_MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")


class _RaceLength(NamedTuple):
    fewest_rounds: int
    most_rounds: int
    seconds: float


_SCREENING = _RaceLength(fewest_rounds=2, most_rounds=5, seconds=0.3)
_FINAL = _RaceLength(fewest_rounds=5, most_rounds=21, seconds=1.0)


class Machine(NamedTuple):
    """What a worker process reports about the device that it has opened."""

    device: str
    driver: str
    target: Target
    slot: str
    """Names the hardware on its host, so that two devices of the same model differ."""
    compiler: str
    """The fingerprint of the compiler in that process."""


class Measurement(NamedTuple):
    """The part of a `Trial` that the bench finds out."""

    outcome: Outcome
    seconds: float = 0.0
    default_seconds: float = 0.0
    scratch_bytes: int = 0
    note: str = ""


@dataclass(frozen=True)
class Kernel:
    """A candidate that has been built. `prepared` is its packed filter, if the filter is constant."""

    executable: Executable
    prepared: Prepared | None


Built = TypeVar("Built")
"""What a bench makes of a candidate in order to time it."""


def alternate(timers: Sequence[Callable[[], float]], fewest: int, most: int, aim: float) -> list[list[float]]:
    """Calls every timer once in each round, and returns the list of seconds from each.

    There are from `fewest` to `most` rounds, stopping after about `aim` seconds. The order changes from round
    to round, so that a machine which speeds up or slows down favours no timer.
    """
    times: list[list[float]] = [[] for _ in timers]
    start = time.perf_counter()
    for turn in range(most):
        if turn >= fewest and time.perf_counter() - start > aim:
            break
        for place in range(len(timers)):
            index = (turn + place) % len(timers)
            times[index].append(timers[index]())
    return times


def beats(times: Sequence[float], rival: Sequence[float]) -> bool:
    """Whether `times` is faster than `rival` in most rounds, in the median round, and at its best.

    Noise can fake any one of these, but seldom all three.
    """
    ratios = [own / other for own, other in zip(times, rival)]
    wins_most_rounds = sum(ratio < 1 for ratio in ratios) >= SHARE_OF_ROUNDS * len(ratios)
    return wins_most_rounds and median(ratios) < MARGIN and min(times) < MARGIN * min(rival)


class BaseBench(ABC, Generic[Built]):
    """A `Worker` calls `open` once, then `start` for each job, and `judge` for each of its candidates.

    A subclass has `start`, which sets `default` and `leader`. It returns all candidates, with the default
    first, and the default's seconds.
    """

    default: Built
    leader: Built

    def open(self, device: str | None) -> Machine:
        opened = self.device = runtime.open_device(device, prove=False)
        if opened.shares_host_memory:
            cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else "all"
            slot = f"cores {cores}"
        else:
            slot = f"{opened.address()} {[os.environ.get(name) for name in _DEVICE_MASKS]}"
        compiler = compiler_fingerprint()[:_FINGERPRINT_DIGITS]
        return Machine(opened.name, opened.driver, opened.target, slot, compiler)

    def lead_with(self, perf_config: str) -> None:
        """Makes a winner from an earlier process the leader."""
        self.leader = self._build(perf_config)

    def judge(self, perf_config: str) -> Measurement:
        """Builds, times, verifies and races a candidate. It stops as soon as the candidate cannot win."""
        try:
            kernel = self._build(perf_config)
        except Error as error:
            return Measurement("refused", note=str(error).partition("\n")[0])
        seconds = self.time(kernel)
        if seconds > SLOW * self.time(self.leader):
            return Measurement("slow", seconds)
        own, leader = self._race([kernel, self.leader], _SCREENING)
        if min(own) >= MARGIN * min(leader):
            return Measurement("lost", min(own))
        if not (verdict := self._verify(kernel)):
            return Measurement("wrong", min(own), note=verdict.message)
        # The final needs new rounds. Those that picked the candidate out are biased in its favour.
        rivals = [self.default] if self.leader is self.default else [self.default, self.leader]
        own, *others = self._race([kernel, *rivals], _FINAL)
        if not all(beats(own, other) for other in others):
            return Measurement("lost", min(own))
        self.leader = kernel
        return Measurement("won", min(own), min(others[0]), self._function(kernel).scratch_bytes)

    def time(self, kernel: Built) -> float:
        """One timing. A short kernel runs several times for it, as the first run finds the caches cold."""
        times = [self._run(kernel)]
        end = time.perf_counter() + _SHORTEST_TIMING
        while times[0] < _LONG_RUN and (len(times) < 2 or time.perf_counter() < end):
            times.append(self._run(kernel))
        return max(min(times), 1e-9)  # Timings are divided by, so none may be 0.

    def _race(self, kernels: list[Built], length: _RaceLength) -> list[list[float]]:
        return alternate([partial(self.time, kernel) for kernel in kernels], *length)

    def _lineup(self, candidates: Sequence[str]) -> tuple[list[str], float]:
        """What `start` returns, once the default has been built."""
        default = self._function(self.default).perf_config or ""
        (default_times,) = self._race([self.default], _SCREENING)
        return list(dict.fromkeys([default, *candidates])), min(default_times)

    @abstractmethod
    def _build(self, perf_config: str) -> Built: ...

    @abstractmethod
    def _function(self, kernel: Built) -> Function: ...

    @abstractmethod
    def _run(self, kernel: Built) -> float:
        """Runs it once, and returns its seconds."""

    @abstractmethod
    def _verify(self, kernel: Built) -> Verdict: ...


class Bench(BaseBench[Kernel]):
    """Times a problem alone. Candidates stay out of the kernel cache, as only one is ever needed again."""

    def start(self, problem: Problem, options: Options) -> tuple[list[str], float]:
        from miopen_ir.verification import make_arrays

        self.problem, self.options = problem, replace(options, device=self.device.target)
        self.device.check_fits({name: t.span * t.dtype.itemsize for name, t in problem.tensors.items()})
        self.device.expect_build("tuning")
        self.inputs = make_arrays(problem)
        self.arrays = self._copy_of_inputs()  # for timing, since a faulty candidate may write to any of them
        self.default = self.leader = self._build_default()
        return self._lineup(self.candidates()[1:])

    def candidates(self) -> list[str]:
        from miopen_ir.compiler import tuning_space

        return tuning_space(self.problem, self.options)

    def compile(self, perf_config: str | None) -> Program:
        from miopen_ir.compiler import compile_problem

        return compile_problem(self.problem, replace(self.options, perf_config=perf_config))

    def _build_default(self) -> Kernel:
        """As the loader does, this chooses again if the driver refuses the size of the work-groups."""
        while True:
            try:
                return self._build(None)
            except WorkGroupTooLarge as error:
                self.options = with_smaller_groups(self.options, error)

    def _build(self, perf_config: str | None) -> Kernel:
        executable = self.device.load(self.compile(perf_config))
        kernel = Kernel(executable, executable.prepare(self.inputs) if self.options.constant_filter else None)
        self._run(kernel)  # Some drivers finish compiling at the first launch.
        return kernel

    def _run(self, kernel: Kernel) -> float:
        from miopen_ir.verification.running import TEST_SCALARS

        start = time.perf_counter()
        in_kernels = kernel.executable.run(self.arrays, TEST_SCALARS, kernel.prepared)
        # On a CPU, the host's clock is the better measure, as it includes the cost of each launch. On any
        # other device it would mostly measure the copies.
        return time.perf_counter() - start if self.device.shares_host_memory else in_kernels

    def _function(self, kernel: Kernel) -> Function:
        return kernel.executable.function

    def _verify(self, kernel: Kernel) -> Verdict:
        from miopen_ir.verification.running import TEST_SCALARS, verify_buffers

        after = self._copy_of_inputs()
        kernel.executable.run(after, TEST_SCALARS, kernel.prepared)
        return verify_buffers(self.problem, self.inputs, after, kernel.executable.function.perf_config)

    def _copy_of_inputs(self) -> Arrays:
        return {name: array.copy() for name, array in self.inputs.items()}
