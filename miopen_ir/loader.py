"""From a problem to something that runs: through the tuning records, and the caches in memory and on disk."""

from __future__ import annotations

import json
import threading
import warnings
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from miopen_ir import runtime
from miopen_ir.errors import Error
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Plan, Program
from miopen_ir.model.problem import ConvProblem, Problem
from miopen_ir.model.problem_text import filter_words, problem_to_text, tuning_texts
from miopen_ir.model.sizes import typical
from miopen_ir.model.target import choose_target
from miopen_ir.runtime.cache import read_entry, write_entry
from miopen_ir.runtime.work_groups import WorkGroupTooLarge, with_smaller_groups
from miopen_ir.support.fingerprint import compiler_fingerprint
from miopen_ir.tuning.lookup import may_have_stored_params, stored_params

if TYPE_CHECKING:
    from miopen_ir.runtime import Device, DeviceSpec, Executable

_DEFAULT_OPTIONS = Options()
_loading = threading.Lock()


def load_problem(
    problem: Problem, options: Options = _DEFAULT_OPTIONS, device: DeviceSpec = None
) -> Executable:
    """The problem, compiled and built for a device. One that cannot fit is refused before it is compiled.

    Unless `options` has a `lookup` or a `perf_config`, the tiles come from the tuning database if it has any.
    A problem with run-time sizes comes set to its typical ones, and `Executable.at` sets others.
    """
    opened = runtime.open_device(device, prove=False)
    opened.check_fits(
        {name: typical(tensor.span) * tensor.dtype.itemsize for name, tensor in problem.tensors.items()}
    )
    tuned = tuned_config(problem, options, opened)
    return _load(problem, replace(options, device=opened.target, lookup=None), tuned, opened)


def tuned_config(problem: Problem, options: Options, device: Device) -> str | None:
    """The `perf_config` of the tuning record that `load_problem` would use, if there is one."""
    options = replace(options, device=device.target)
    if options.lookup is None and options.perf_config is None:
        own, *similar = tuning_texts(problem)
        return stored_params(own, options, device.name, device.driver, *similar)
    return _looked_up(problem, options)


def may_be_tuned(problem: ConvProblem, options: Options) -> bool:
    """False if `tuned_config` would find no record for the problem, at any batch and any input size."""
    if options.perf_config is not None:
        return False
    return options.lookup is not None or may_have_stored_params(filter_words(problem))


def load_program(problem: Problem, options: Options = _DEFAULT_OPTIONS) -> Program:
    """`compile_problem`, through the cache on disk. A hit runs no pass and does not import xDSL."""
    return _program(problem, replace(options, lookup=None), _looked_up(problem, options))


def _looked_up(problem: Problem, options: Options) -> str | None:
    """The tuned `perf_config` that `options.lookup` has for the problem.

    The functions below take this answer in place of the lookup, so that a new record makes a new cache key.
    """
    if options.lookup is None or options.perf_config is not None:
        return None
    target = choose_target(options.arch, options.num_cu, options.device)
    found = (options.lookup(text, target, options.constant_filter) for text in tuning_texts(problem))
    return next(filter(None, found), None)


@lru_cache(maxsize=1024)
def _load(problem: Problem, options: Options, tuned: str | None, device: Device) -> Executable:
    # A hit in this function's cache never waits. Threads that miss it together take turns, and all but the
    # first then hit the cache of `_load_alone`.
    with _loading:
        return _load_alone(problem, options, tuned, device)


@lru_cache(maxsize=16)
def _load_alone(problem: Problem, options: Options, tuned: str | None, device: Device) -> Executable:
    if tuned is not None:
        try:
            return _at_typical_sizes(_program(problem, options, tuned, device), device)
        except Error as error:
            warnings.warn(
                f"passing over the tuning record of '{problem_to_text(problem)}': {error}", stacklevel=1
            )
    while True:
        try:
            return _at_typical_sizes(_program(problem, options, None, device), device)
        except WorkGroupTooLarge as error:
            options = with_smaller_groups(options, error)


def _at_typical_sizes(program: Program, device: Device) -> Executable:
    return device.load(program, sizes=program.plan.functions[0].typical_sizes)


def _program(problem: Problem, options: Options, tuned: str | None, device: Device | None = None) -> Program:
    key = "\n".join(["program", compiler_fingerprint(), problem_to_text(problem), repr(options), repr(tuned)])
    if (stored := read_entry(key)) is not None:
        source, plan = json.loads(stored)
        return Program(source, Plan.from_json(plan))
    if device is not None:
        device.expect_build(key)
    from miopen_ir.compiler import compile_problem

    if tuned:
        options = replace(options, lookup=lambda *_: tuned)
    program = compile_problem(problem, options)
    # If the compiler passed over the record, the program is not stored, so that the warning comes each time.
    if tuned is None or program.plan.functions[0].tuned:
        write_entry(key, json.dumps([program.source, program.plan.to_json()]).encode())
    return program
