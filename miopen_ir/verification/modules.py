"""Runs and checks every function of a module, whatever its level. The module itself never changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.dialects.func import FuncOp

from miopen_ir import runtime
from miopen_ir.codegen import emit_program
from miopen_ir.compiler import compile_module
from miopen_ir.dialect.annotations import PERF_CONFIG
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.levels import Level, level_within
from miopen_ir.dialect.naming_sizes import at_sizes, name_sizes, symbols_in
from miopen_ir.dialect.types import has_sizes
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Program
from miopen_ir.model.sizes import Sizes
from miopen_ir.passes.pipeline import remaining_passes
from miopen_ir.verification import races
from miopen_ir.verification.arrays import Argument
from miopen_ir.verification.compare import changed_input
from miopen_ir.verification.evaluation import evaluate, obstacle
from miopen_ir.verification.running import FunctionReport, WatchedFunction
from miopen_ir.verification.signature import (
    constant_buffers,
    parameters_of,
    with_constants,
    without_constants,
)
from miopen_ir.verification.trials import Trial, make_trial, stated_problem

if TYPE_CHECKING:
    from miopen_ir.runtime import DeviceSpec

_DEFAULT_OPTIONS = Options()
_NO_SIZES: Sizes = MappingProxyType({})


class Reference(NamedTuple):
    """IR that states what another module must compute. `name` is what verdicts call it."""

    module: ModuleOp
    name: str

    def imported(self) -> Reference:
        """NumPy evaluates only our own ops. So linalg and TOSA mean what the importer makes of them."""
        module = _imported(self.module)
        return (
            self if module is self.module else Reference(module, f"{self.name}, as -miopen-import reads it")
        )


def check_module(
    module: ModuleOp,
    options: Options = _DEFAULT_OPTIONS,
    *,
    device: DeviceSpec = None,
    verify: bool = True,
    repeat: int = 1,
    seed: int = 0,
    reference: Reference | None = None,
    check_races: bool = False,
    sizes: Sizes = _NO_SIZES,
) -> Iterator[FunctionReport]:
    """Lower the module the rest of the way, and run each function on a device `repeat` times.

    Without a `reference`, a function is compared with what it states itself. That checks the passes that
    remain, but not those that made the module. Run-time sizes stay open in the kernels, which then run at
    `sizes`, or else at the typical ones.
    """
    own = Reference(module, "this same IR").imported()
    module, reference = own.module, reference.imported() if reference else own
    sizes = _sizes_to_run_at([module, reference.module], sizes)
    kernels = _Kernels(module, options, device, sizes)
    sources = _counterparts(_sized(module, sizes), reference._replace(module=_sized(reference.module, sizes)))
    for index, source in enumerate(sources):
        trial = make_trial(source, seed, reference.name)
        report = kernels.run(index, trial, verify=verify, repeat=repeat)
        yield kernels.with_race_check(index, trial, report) if check_races else report


class PassChecker:
    """Checks, after each pass, that a module still computes what `original` does.

    NumPy evaluates the IR down to the gridwise level. Below that it runs on a device, and under Oclgrind.
    """

    def __init__(self, original: ModuleOp, options: Options = _DEFAULT_OPTIONS) -> None:
        self._original = Reference(original, "the IR before the first pass").imported()
        self._sizes = _sizes_to_run_at([self._original.module], {})
        self._reference = self._original._replace(module=_sized(self._original.module, self._sizes))
        self._options = options
        self._trials: dict[FuncOp, Trial] = {}
        # The passes below gridwise mostly lead to one and the same program, which is then run only once.
        self._reports: dict[tuple[Program, int, Trial], FunctionReport] = {}

    def check(self, module: ModuleOp) -> Iterator[FunctionReport]:
        module = _imported(module)
        sized = _sized(module, self._sizes)
        functions, sources = functions_of(sized), _counterparts(sized, self._reference)
        kernels = (
            _Kernels(module, self._options, None, self._sizes) if any(map(obstacle, functions)) else None
        )
        for index, (function, source) in enumerate(zip(functions, sources)):
            for trial in self._trials_for(function, source):
                if kernels is not None and obstacle(function):
                    report = self._on_device(kernels, index, trial)
                else:
                    report = _with_numpy(function, trial)
                if not report.ok:
                    break
            yield report

    def check_original(self) -> Iterator[FunctionReport]:
        """Check that the original's ops compute the problem that its attributes state."""
        return self.check(self._original.module)

    def _trials_for(self, function: FuncOp, source: FuncOp) -> Iterator[Trial]:
        if source not in self._trials:
            self._trials[source] = make_trial(source, 0, self._reference.name)
        yield self._trials[source]
        # Later checks and tuning records trust the attribute, so one that a pass wrote must be true as well.
        if stated_problem(function) not in (None, stated_problem(source), self._trials[source].problem_text):
            yield make_trial(function, 0, "the IR after the pass")

    def _on_device(self, kernels: _Kernels, index: int, trial: Trial) -> FunctionReport:
        key = (kernels.program, index, trial)
        if key not in self._reports:
            self._reports[key] = kernels.with_race_check(index, trial, kernels.run(index, trial))
        return self._reports[key]


def check_numerically(
    module: ModuleOp, original: ModuleOp, options: Options = _DEFAULT_OPTIONS
) -> Iterator[FunctionReport]:
    """Check once that passes have kept what `original` computes."""
    return PassChecker(original, options).check(module)


class _Kernels:
    """A copy of a module, lowered to the flat level and compiled for a device."""

    def __init__(self, module: ModuleOp, options: Options, device: DeviceSpec, sizes: Sizes) -> None:
        self._device = runtime.open_device(device)
        self._flat = module.clone()
        self._sizes = sizes
        self.program = compile_module(self._flat, replace(options, device=self._device.target)).at(sizes)
        self._flat = _sized(self._flat, sizes)
        self._constants = [constant_buffers(function) for function in functions_of(self._flat)]

    def run(self, index: int, trial: Trial, *, verify: bool = True, repeat: int = 1) -> FunctionReport:
        function = WatchedFunction(self._device, self.program, index)
        arguments, constants = self._arguments(index, trial), self._constants[index]
        seconds, after = function.run(arguments)
        for _ in range(repeat - 1):
            seconds = min(seconds, function.run(arguments)[0])
        if not verify:
            return FunctionReport(function.plan.name, None, seconds, trial.flops)
        verdict = trial.judge(without_constants(after, constants), function.plan.perf_config)
        for position, values in constants.items():
            if (failure := changed_input("constant", values, after[position])) is not None:
                verdict = replace(failure, compared_with=trial.compared_with)
        return FunctionReport(function.plan.name, verdict, seconds, trial.flops)

    def _arguments(self, index: int, trial: Trial) -> list[Argument]:
        return with_constants(trial.arguments, self._constants[index])

    def with_race_check(self, index: int, trial: Trial, report: FunctionReport) -> FunctionReport:
        """Add what Oclgrind finds to a report that has not failed yet."""
        if not report.ok:
            return report
        program = emit_program(self._flat).at(self._sizes)  # Oclgrind takes OpenCL, whatever the device does.
        try:
            failure = races.find_fault(
                functions_of(self._flat)[index], program, index, self._arguments(index, trial)
            )
        except races.NotChecked as reason:
            return replace(report, caveat=f"@{report.name} was not checked for races: {reason}")
        return report if failure is None else replace(report, verdict=failure)


def _imported(module: ModuleOp) -> ModuleOp:
    """A copy with our own ops in place of linalg's and TOSA's, or else the module itself."""
    if level_within(module) is not Level.FOREIGN:
        return module
    module = module.clone()
    for step in remaining_passes(module):
        if step.accepts is Level.FOREIGN:
            step.apply(Context(), module)
    return module


def _named(module: ModuleOp) -> ModuleOp:
    """A copy in which each plain `?` has its formula, or else the module itself."""
    buffers = [
        x for function in functions_of(module) for x in function.args if isinstance(x.type, MemRefType)
    ]
    if all(map(has_sizes, buffers)):
        return module
    module = module.clone()
    for function in functions_of(module):
        name_sizes(function)
    return module


def _sizes_to_run_at(modules: Sequence[ModuleOp], given: Sizes) -> Sizes:
    symbols = sorted(found for module in modules for found in symbols_in(_named(module)))
    typical = {found.name: found.typical for found in symbols}
    if unknown := [name for name in given if name not in typical]:
        raise ArgumentError(
            f"there is no run-time size named '{unknown[0]}'; the IR has {', '.join(typical) or 'none'}"
        )
    return typical | dict(given)


def _sized(module: ModuleOp, sizes: Sizes) -> ModuleOp:
    return at_sizes(_named(module), sizes) if sizes else module


def _with_numpy(function: FuncOp, trial: Trial) -> FunctionReport:
    after = {position: found.values for position, found in evaluate(function, trial.arguments).items()}
    return FunctionReport(function.sym_name.data, trial.judge(after, plain(PERF_CONFIG.of(function))))


def _counterparts(module: ModuleOp, reference: Reference) -> list[FuncOp]:
    """For each function of `module`, the one in the reference that it is to be compared with."""
    functions, sources = functions_of(module), functions_of(reference.module)
    if not functions and not sources:
        raise IRError(module, "there is no function to run")
    if len(functions) != len(sources):
        raise IRError(
            module,
            f"results cannot be compared: there are {len(functions)} functions here, "
            f"and {len(sources)} in {reference.name}",
        )
    # Functions are paired by name if no name has changed, and otherwise in order.
    by_name = {source.sym_name.data: source for source in sources}
    names = [function.sym_name.data for function in functions]
    if sorted(names) == sorted(by_name):
        sources = [by_name[name] for name in names]
    for function, source in zip(functions, sources):
        if function.function_type != source.function_type and parameters_of(function) != parameters_of(
            source
        ):
            raise IRError(
                function,
                f"results cannot be compared: this function's type is {function.function_type}, "
                f"but in {reference.name} it is {source.function_type}",
            )
    return sources
