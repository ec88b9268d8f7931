"""Runs and checks every function of a module, whatever its level. The module itself never changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from miopen_ir import runtime
from miopen_ir.compiler import compile_module
from miopen_ir.dialect.annotations import PERF_CONFIG
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.function import functions_of
from miopen_ir.errors import IRError
from miopen_ir.model.options import Options
from miopen_ir.verification.evaluation import Argument, evaluate, obstacle
from miopen_ir.verification.reference import Array
from miopen_ir.verification.running import FunctionReport
from miopen_ir.verification.trials import make_trial

if TYPE_CHECKING:
    from miopen_ir.runtime import DeviceSpec, Executable

_DEFAULT_OPTIONS = Options()


def check_module(
    module: ModuleOp,
    options: Options = _DEFAULT_OPTIONS,
    *,
    device: DeviceSpec = None,
    verify: bool = True,
    repeat: int = 1,
    seed: int = 0,
) -> Iterator[FunctionReport]:
    """Lowers the module the rest of the way, and runs each function on a device `repeat` times."""
    for function, executable in zip(functions_of(module), _executables(module, options, device)):
        yield _run(function, executable, verify, repeat, seed)


def check_numerically(
    module: ModuleOp, original: ModuleOp, options: Options = _DEFAULT_OPTIONS
) -> Iterator[FunctionReport]:
    """Checks that passes kept what `original` computes: with NumPy down to gridwise, on a device below."""
    functions, sources = functions_of(module), functions_of(original)
    if [function.function_type for function in functions] != [source.function_type for source in sources]:
        raise IRError(module, "the functions or their arguments have changed, so results cannot be compared")
    needs_device = any(map(obstacle, functions))
    executables = list(_executables(module, options, None)) if needs_device else []
    for index, (function, source) in enumerate(zip(functions, sources)):
        if obstacle(function):
            yield _run(source, executables[index], verify=True, repeat=1, seed=0)
        else:
            trial = make_trial(source, seed=0)
            after = {
                position: found.values for position, found in evaluate(function, trial.arguments).items()
            }
            verdict = trial.judge(after, plain(PERF_CONFIG.of(function)))
            yield FunctionReport(function.sym_name.data, verdict)


def _executables(module: ModuleOp, options: Options, spec: DeviceSpec) -> Iterator[Executable]:
    if not functions_of(module):
        raise IRError(module, "there is no function to run")
    device = runtime.open_device(spec)
    program = compile_module(module.clone(), replace(options, device=device.target))
    return (device.load(program, index) for index in range(len(program.plan.functions)))


def _run(function: FuncOp, executable: Executable, verify: bool, repeat: int, seed: int) -> FunctionReport:
    trial = make_trial(function, seed)
    seconds, after = _run_once(executable, trial.arguments)
    for _ in range(repeat - 1):
        seconds = min(seconds, _run_once(executable, trial.arguments)[0])
    verdict = trial.judge(after, executable.function.perf_config) if verify else None
    return FunctionReport(function.sym_name.data, verdict, seconds, trial.flops)


def _run_once(executable: Executable, arguments: Sequence[Argument]) -> tuple[float, dict[int, Array]]:
    plan = executable.function
    given = {position: value for position, value in enumerate(arguments) if isinstance(value, np.ndarray)}
    buffers = dict(zip(given, (buffer for buffer in plan.buffers if buffer.role != "scratch"), strict=True))
    after = {
        position: array if buffers[position].role == "in" else array.copy()
        for position, array in given.items()
    }
    scalars = zip(plan.scalars, (value for value in arguments if isinstance(value, float)), strict=True)
    arrays = {buffers[position].name: array for position, array in after.items()}
    return executable.run(arrays, {scalar.name: value for scalar, value in scalars}), after
