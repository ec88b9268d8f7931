"""From a problem to OpenCL, with no device."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from miopen_ir.codegen import emit_program
from miopen_ir.dialect.build import build_module
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Program
from miopen_ir.model.problem import Problem
from miopen_ir.passes.conv.tuning_space import tuning_space
from miopen_ir.passes.pipeline import lower

__all__ = ["compile_module", "compile_problem", "problem_ir", "tuning_space"]


def compile_problem(problem: Problem, options: Options = Options()) -> Program:
    return emit_program(_lowered(problem, options))


def compile_module(module: ModuleOp, options: Options = Options()) -> Program:
    """Runs whatever passes remain, in place, and emits the result."""
    lower(module, options)
    return emit_program(module)


def problem_ir(problem: Problem, options: Options = Options(), lowered: bool = False) -> str:
    """The IR as text: as the problem states it, or at the flat level."""
    from miopen_ir.syntax import print_module

    return print_module(_lowered(problem, options) if lowered else build_module(problem))


def _lowered(problem: Problem, options: Options) -> ModuleOp:
    module = build_module(problem)
    try:
        lower(module, options)
    except IRError as error:
        # The caller wrote no IR, so the fault lies in the problem or the options.
        raise ArgumentError(str(error)) from None
    return module
