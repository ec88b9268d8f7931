"""Runs one function on test data, and reports its time and verdict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from miopen_ir.model.problem import Problem
from miopen_ir.verification import reference
from miopen_ir.verification.arrays import make_arrays
from miopen_ir.verification.compare import Verdict, verify

if TYPE_CHECKING:
    from miopen_ir.runtime import Executable

TEST_SCALARS: Mapping[str, float] = {"alpha": 1.5, "beta": -0.5}  # exact on small integers


@dataclass(frozen=True)
class FunctionReport:
    """`verdict` is None if nothing was checked, and `seconds` is 0 if no device was involved."""

    name: str
    verdict: Verdict | None
    seconds: float = 0.0
    flops: int = 0

    @property
    def ok(self) -> bool:
        return self.verdict is None or self.verdict.ok

    @property
    def gflops(self) -> float:
        return self.flops / self.seconds / 1e9 if self.seconds else 0.0

    def __str__(self) -> str:
        parts = [f"{self.seconds * 1e3:.3f} ms"] if self.seconds else []
        if self.gflops:
            parts.append(f"{self.gflops:.1f} GFLOP/s")
        if self.verdict is not None:
            parts.append(f"verifies {self.verdict}" if self.ok else str(self.verdict))
        return f"@{self.name}: {', '.join(parts) or 'ran'}"


def run_and_verify(
    problem: Problem,
    executable: Executable,
    *,
    seed: int = 0,
    integers: bool = False,
    repeat: int = 1,
    check: bool = True,
) -> FunctionReport:
    """Checks the first run, whose result starts as NaN. The time is the best of `repeat` runs."""
    function, name = executable.function, problem.result.name
    before = make_arrays(problem, seed, integers)
    after = before[name].copy()
    times = [executable.run(before | {name: after}, TEST_SCALARS)]
    for _ in range(repeat - 1):
        times.append(executable.run(before | {name: before[name].copy()}, TEST_SCALARS))
    verdict = verify(problem, before, after, TEST_SCALARS, function.perf_config, integers) if check else None
    return FunctionReport(function.name, verdict, min(times), counted_flops(problem))


def counted_flops(problem: Problem) -> int:
    """Zero for one phase of backward data, which does only a part of the problem's work."""
    return problem.flops if reference.written_pixels(problem) is None else 0
