"""Runs passes one at a time, so that each result can be verified, shown, timed and checked by running it."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.levels import Level, level_within
from miopen_ir.errors import ArgumentError, Error, IRError
from miopen_ir.model.options import Options
from miopen_ir.passes.registry import PassGroup, describe_crash
from miopen_ir.syntax import verify_module

if TYPE_CHECKING:
    from miopen_ir.verification.modules import PassChecker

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
    _caveats_shown: set[str] = field(default_factory=set, init=False)

    def run(self, module: ModuleOp, passes: Sequence[ModulePass]) -> None:
        """Raises `IRError`."""
        checker = None
        if self.numerically:
            from miopen_ir.verification.modules import PassChecker

            checker = PassChecker(module.clone(), self.options)
            if level_within(module) is Level.FOREIGN:
                self._warn("-miopen-import is not checked: NumPy evaluates linalg and TOSA by importing them")
            if not passes:
                self._warn("--verify-each-numerically checked nothing, since no pass ran")
        for step in passes:
            self._run(module, step, checker)

    def _run(self, module: ModuleOp, step: ModulePass, checker: PassChecker | None) -> None:
        self._dump(module, "Before", step)
        if isinstance(step, PassGroup):
            with blaming(module, f"-{step.name}"):
                members = step.passes(module)
            for member in members:
                self._run(module, member, checker)
        else:
            self._apply(module, step)
        self._dump(module, "After", step)
        if checker is not None and not isinstance(step, PassGroup):
            self._check_numerically(module, checker, step.name)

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

    def _check_numerically(self, module: ModuleOp, checker: PassChecker, pass_name: str) -> None:
        with self.timer.timing("Numerical checks"), blaming(module, "the numerical check"):
            try:
                reports = list(checker.check(module))
            except IRError as error:
                raise IRError(error.op, f"cannot run the IR after -{pass_name}: {error}") from None
            for function, report in zip(functions_of(module), reports):
                for warning in report.warnings:
                    self._warn(warning)
                if report.ok:
                    continue
                # Before the pass is blamed, see whether the fault was there from the start.
                at_first = {found.name: found for found in checker.check_original()}.get(report.name)
                if at_first is not None and not at_first.ok:
                    raise IRError(function, f"the input is wrong before any pass runs: {at_first}")
                raise IRError(function, f"-{pass_name} changed the result: {report}")

    def _warn(self, caveat: str) -> None:
        if caveat not in self._caveats_shown:
            self._caveats_shown.add(caveat)
            print(f"warning: {caveat}", file=sys.stderr)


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
