"""Compiling with no device."""

from __future__ import annotations

from dataclasses import dataclass, field

from miopen_ir.api.keywords import make_options
from miopen_ir.errors import ArgumentError
from miopen_ir.loader import load_program
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Plan
from miopen_ir.model.problem import Problem


@dataclass(frozen=True)
class Compiled:
    """A problem's OpenCL C `source`, and the `plan` by which a host runs it."""

    problem: Problem
    source: str = field(repr=False)
    plan: Plan = field(repr=False)
    _options: Options = field(repr=False)

    @property
    def scratch_bytes(self) -> int:
        """The device memory that a run needs besides its operands and result."""
        return self.plan.functions[0].scratch_bytes

    def ir(self, lowered: bool = False) -> str:
        """The IR before the passes, or with `lowered` after the last of them."""
        from miopen_ir.compiler import problem_ir

        return problem_ir(self.problem, self._options, lowered)


def compile(
    problem: Problem,
    *,
    arch: str | None = None,
    num_cu: int | None = None,
    perf_config: str | None = None,
    workspace_limit: int | None = None,
    winograd: bool = True,
    constant_filter: bool = False,
    matrix_instructions: bool | None = None,
) -> Compiled:
    """Compiles for `arch`: `cpu`, `cpu:avx512`, `gpu`, or a chip such as `gfx906`, which is the default.

    `constant_filter` promises that the host runs the plan's `prepare` launches only once. The compiler then
    counts work on the filter alone as free.
    """
    if not isinstance(problem, Problem):
        raise ArgumentError(f"problem must be a ConvProblem or a GemmProblem, not {type(problem).__name__}")
    options = make_options(
        arch, perf_config, workspace_limit, winograd, constant_filter, num_cu, matrix_instructions
    )
    program = load_program(problem, options)
    return Compiled(problem, program.source, program.plan, options)
