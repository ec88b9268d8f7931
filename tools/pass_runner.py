"""Runs passes one at a time, so that each result can be verified, shown, timed and checked by running it."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from miopen_ir.errors import ArgumentError, Error, IRError
from miopen_ir.model.options import Options
from miopen_ir.passes.registry import PassGroup, describe_crash
from miopen_ir.syntax import verify_module

EVERY_PASS = "*"


@dataclass
class Timer:
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    def report(self) -> str:
        total = sum(self.seconds.values())
        rule = f"==={'-' * 73}==="
        lines = [rule, "... Execution time report ...".center(len(rule)).rstrip(), rule]
        lines += [f"  Total Execution Time: {total:.4f} seconds", "", "  ----Wall Time----  ----Name----"]
        rows = [*self.seconds.items(), ("Total", total)]
        return "\n".join(
            lines + [f"  {spent:8.4f} ({spent / (total or 1):6.1%})  {name}" for name, spent in rows]
        )


@dataclass(kw_only=True)
class PassRunner:
    context: Context
    options: Options
    print_ir: Callable[[ModuleOp], str]
    dumps: Mapping[str, Collection[str]]  # for "Before" and "After", the names of passes or EVERY_PASS
    verify_each: bool = True
    numerically: bool = False
    timer: Timer = field(default_factory=Timer)

    def run(self, module: ModuleOp, passes: Sequence[ModulePass]) -> None:
        """Raises `IRError`."""
        original = module.clone() if self.numerically else None
        for step in passes:
            self._run(module, step, original)

    def _run(self, module: ModuleOp, step: ModulePass, original: ModuleOp | None) -> None:
        self._dump(module, "Before", step)
        if isinstance(step, PassGroup):
            with blaming(module, f"-{step.name}"):
                members = step.passes(module)
            for member in members:
                self._run(module, member, original)
        else:
            self._apply(module, step)
        self._dump(module, "After", step)
        if original is not None and not isinstance(step, PassGroup):
            self._check_numerically(module, original, step.name)

    def _apply(self, module: ModuleOp, step: ModulePass) -> None:
        with self.timer.timing(step.name), blaming(module, f"-{step.name}"):
            step.apply(self.context, module)
        if self.verify_each:
            try:
                with self.timer.timing("Verifier"):
                    verify_module(module)
            except IRError as error:
                raise IRError(error.op, f"after -{step.name}: {error}") from None

    def _dump(self, module: ModuleOp, when: str, step: ModulePass) -> None:
        wanted = self.dumps.get(when, ())
        if step.name in wanted or (EVERY_PASS in wanted and not isinstance(step, PassGroup)):
            print(
                f"// -----// IR Dump {when} {step.name} //----- //\n{self.print_ir(module)}", file=sys.stderr
            )

    def _check_numerically(self, module: ModuleOp, original: ModuleOp, name: str) -> None:
        from miopen_ir.dialect.function import functions_of
        from miopen_ir.verification.modules import check_numerically

        functions = {function.sym_name.data: function for function in functions_of(module)}
        with self.timer.timing("Numerical checks"), blaming(module, "the numerical check"):
            try:
                wrong = [
                    report for report in check_numerically(module, original, self.options) if not report.ok
                ]
            except IRError as error:
                raise IRError(error.op, f"cannot run the IR after -{name}: {error}") from None
        if wrong:
            raise IRError(functions.get(wrong[0].name, module), f"-{name} changed the result: {wrong[0]}")


@contextmanager
def blaming(module: ModuleOp, culprit: str) -> Iterator[None]:
    """Turns whatever goes wrong with the IR into an `IRError`, also a bug in somebody's pass."""
    try:
        yield
    except (ArgumentError, DiagnosticException) as error:
        raise IRError(module, f"{culprit} failed: {error}") from None
    except (Error, MemoryError, OSError, RecursionError):
        raise
    except Exception as error:
        raise IRError(module, f"{culprit} crashed: {describe_crash(error)}") from None
