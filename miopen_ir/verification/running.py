"""Runs one function on test data, and reports its time and verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from miopen_ir.model.plan import Buffer, Function, Program
from miopen_ir.model.problem import Problem
from miopen_ir.verification import reference
from miopen_ir.verification.arrays import Argument, Distribution, make_arrays, poisoned
from miopen_ir.verification.compare import Verdict, changed_input, verify
from miopen_ir.verification.reference import Array

if TYPE_CHECKING:
    from miopen_ir.runtime import Device, Executable

# Their products with small whole numbers are exact.
TEST_SCALARS: Mapping[str, float] = {"alpha": 1.5, "beta": -0.5}
# Kernels may rely on a scratch buffer being aligned as OpenCL aligns its own allocations.
_SCRATCH_ALIGNMENT_BYTES = 128


@dataclass(frozen=True)
class FunctionReport:
    """What running one function showed.

    `verdict` is None if nothing was checked, and `seconds` is 0 if no device was involved. `caveat` is a
    sentence about a check that was asked for but could not be made.
    """

    name: str
    verdict: Verdict | None
    seconds: float = 0.0
    flops: int = 0
    caveat: str = ""

    @property
    def ok(self) -> bool:
        return self.verdict is None or self.verdict.ok

    @property
    def warnings(self) -> list[str]:
        """A sentence for each way in which the checks fell short of what was asked for."""
        found = [self.caveat] if self.caveat else []
        if self.verdict is not None and self.verdict.ok and self.verdict.caveat:
            found.append(f"the check of @{self.name} tells little: {self.verdict.caveat}")
        return found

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
    distribution: Distribution = Distribution.ZERO_MEAN,
    repeat: int = 1,
    check: bool = True,
) -> FunctionReport:
    """Run `executable` on test data `repeat` times. Report the best time, and the first run's verdict."""
    function, result = executable.function, problem.result.name
    before = make_arrays(problem, seed, integers, distribution=distribution)
    after = {name: array.copy() for name, array in before.items()}
    times = [executable.run(after, TEST_SCALARS)]
    for _ in range(repeat - 1):
        times.append(executable.run(after | {result: before[result].copy()}, TEST_SCALARS))
    verdict = verify_buffers(problem, before, after, function.perf_config, integers) if check else None
    return FunctionReport(function.name, verdict, min(times), counted_flops(problem))


def verify_buffers(
    problem: Problem,
    before: Mapping[str, Array],
    after: Mapping[str, Array],
    perf_config: str | None,
    exact: bool = False,
) -> Verdict:
    """Check every buffer of a run with `TEST_SCALARS`: the result is right, and the others are unchanged."""
    result = problem.result.name
    for name in before:
        if name != result and (failure := changed_input(name, before[name], after[name])) is not None:
            return failure
    return verify(problem, before, after[result], TEST_SCALARS, perf_config, exact)


def counted_flops(problem: Problem) -> int:
    """The problem's operations, or 0 for one phase of backward data, which does only a part of them."""
    return problem.flops if reference.written_pixels(problem) is None else 0


class WatchedFunction:
    """One function of a program, run so that neither its launch plan nor an earlier run can hide a fault.

    Every buffer is copied to the device and back, even one that the plan says is only read. Scratch buffers,
    and those that the plan says are overwritten, start as poison. A device otherwise reuses its scratch
    memory, where a kernel that lost a step would find the right values from the last run.
    """

    def __init__(self, device: Device, program: Program, index: int = 0) -> None:
        self.plan: Function = program.plan.functions[index]
        buffers = tuple(replace(buffer, role="inout") for buffer in self.plan.buffers)
        watched = replace(program.plan, functions=(replace(self.plan, buffers=buffers),))
        self._executable = device.load(replace(program, plan=watched))

    def run(self, arguments: Sequence[Argument]) -> tuple[float, dict[int, Array]]:
        """Return the seconds spent in kernels, and each buffer afterwards by its position in `arguments`."""
        given = {position: value for position, value in enumerate(arguments) if isinstance(value, np.ndarray)}
        numbers = [value for value in arguments if not isinstance(value, np.ndarray)]
        scalars = {scalar.name: value for scalar, value in zip(self.plan.scalars, numbers, strict=True)}

        arrays = {buffer.name: _scratch(buffer) for buffer in self.plan.buffers if buffer.role == "scratch"}
        from_host = [buffer for buffer in self.plan.buffers if buffer.role != "scratch"]
        after = {}
        for (position, array), buffer in zip(given.items(), from_host, strict=True):
            after[position] = poisoned(buffer.dtype, array.size) if buffer.role == "out" else array.copy()
            arrays[buffer.name] = after[position]
        return self._executable.run(arrays, scalars), after


def _scratch(buffer: Buffer) -> Array:
    itemsize = buffer.dtype.itemsize
    roomy = poisoned(buffer.dtype, buffer.elements + _SCRATCH_ALIGNMENT_BYTES // itemsize)
    start = -roomy.ctypes.data % _SCRATCH_ALIGNMENT_BYTES // itemsize
    return roomy[start : start + buffer.elements]
