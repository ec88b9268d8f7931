"""From a problem to source code and a launch plan, with no device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp

from miopen_ir.codegen import emit_program
from miopen_ir.dialect.build import build_module
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Program
from miopen_ir.model.problem import Problem
from miopen_ir.passes.conv.tuning_space import tuning_space
from miopen_ir.passes.pipeline import lower, lower_to_flat
from miopen_ir.support.garbage import without_garbage_collection

__all__ = ["compile_module", "compile_problem", "problem_ir", "tuning_space"]


@without_garbage_collection()
def compile_problem(problem: Problem, options: Options = Options()) -> Program:
    """The source and the launch plan for `problem`."""
    module = build_module(problem)
    with _blaming_the_caller():
        lower(module, options)
    return emit_program(module, options.language)


@without_garbage_collection()
def compile_module(module: ModuleOp, options: Options = Options()) -> Program:
    """Runs whatever passes remain, in place, and emits the result."""
    lower(module, options)
    return emit_program(module, options.language)


def problem_ir(problem: Problem, options: Options = Options(), lowered: bool = False) -> str:
    """The IR as text: as the problem states it or, if `lowered`, at the flat level."""
    from miopen_ir.syntax import print_module

    module = build_module(problem)
    if lowered:
        with _blaming_the_caller():
            lower_to_flat(module, options)
    return print_module(module)


@contextmanager
def _blaming_the_caller() -> Iterator[None]:
    """A caller who gave a problem wrote no IR, so an error in the IR is one in the problem or the options."""
    try:
        yield
    except IRError as error:
        raise ArgumentError(str(error)) from None
