"""From a problem to something that runs, through the caches in memory and on disk."""

from __future__ import annotations

import hashlib
import json
import os
import threading
import warnings
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from miopen_ir import __version__, runtime
from miopen_ir.errors import Error
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Plan, Program
from miopen_ir.model.problem import Problem
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.model.target import choose_target
from miopen_ir.runtime.cache import read_entry, write_entry
from miopen_ir.tuning.lookup import stored_params

if TYPE_CHECKING:
    from miopen_ir.runtime import Device, DeviceSpec, Executable

# Code that has no say in what a kernel looks like.
_NOT_THE_COMPILER = {"api", "runtime", "tools", "tuning", "verification", "workloads", "__pycache__"}
_NOT_THE_COMPILER |= {"explain", "support", "torch", "__init__.py", "loader.py"}
_DEFAULT_OPTIONS = Options()
_loading = threading.Lock()


def load_problem(
    problem: Problem, options: Options = _DEFAULT_OPTIONS, device: DeviceSpec = None
) -> Executable:
    """The problem, compiled and built for a device. One that cannot fit is refused first.

    Without a `lookup` or a `perf_config` in `options`, the tuning database is asked.
    """
    opened = runtime.open_device(device, prove=False)
    opened.check_fits({name: t.span * t.dtype.itemsize for name, t in problem.tensors.items()})
    options = replace(options, device=opened.target)
    if options.lookup is None and options.perf_config is None:
        tuned = stored_params(problem_to_text(problem), options, opened.name, opened.driver)
        return _load(problem, options, tuned, opened)
    return _load(problem, *_settle(problem, options), opened)


def load_program(problem: Problem, options: Options = _DEFAULT_OPTIONS) -> Program:
    """`compile_problem` through the cache on disk. A hit runs no pass and imports no xDSL."""
    return _program(problem, *_settle(problem, options))


def _settle(problem: Problem, options: Options) -> tuple[Options, str | None]:
    """Options that are a plain value, and the tuned parameters: a new record is a new cache key."""
    tuned = None
    if options.lookup is not None and options.perf_config is None:
        target = choose_target(options.arch, options.num_cu, options.device)
        tuned = options.lookup(problem_to_text(problem), target)
    return replace(options, lookup=None), tuned


@lru_cache(maxsize=1024)
def _load(problem: Problem, options: Options, tuned: str | None, device: Device) -> Executable:
    with _loading:  # threads that miss together share one compilation, while hits never wait
        return _load_alone(problem, options, tuned, device)


@lru_cache(maxsize=16)
def _load_alone(problem: Problem, options: Options, tuned: str | None, device: Device) -> Executable:
    if tuned is not None:
        try:
            return device.load(_program(problem, options, tuned, device))
        except Error as error:
            warnings.warn(
                f"passing over the tuning record of '{problem_to_text(problem)}': {error}", stacklevel=1
            )
    return device.load(_program(problem, options, None, device))


def _program(problem: Problem, options: Options, tuned: str | None, device: Device | None = None) -> Program:
    key = "\n".join(["program", compiler_fingerprint(), problem_to_text(problem), repr(options), repr(tuned)])
    if (stored := read_entry(key)) is not None:
        source, plan = json.loads(stored)
        return Program(source, Plan.from_json(plan))
    if device is not None:
        device.expect_build(key)
    from miopen_ir.compiler import compile_problem

    program = compile_problem(problem, replace(options, lookup=(lambda *_: tuned) if tuned else None))
    if tuned is None or program.plan.functions[0].tuned:  # a record that is passed over must warn each time
        write_entry(key, json.dumps([program.source, program.plan.to_json()]).encode())
    return program


@cache
def compiler_fingerprint() -> str:
    """Changes with any source file of the compiler, so that an upgrade or an edit gets new kernels."""
    root = Path(__file__).parent
    digest = hashlib.sha256(__version__.encode())
    for folder, folders, files in os.walk(root, followlinks=True):
        skipped = _NOT_THE_COMPILER if Path(folder) == root else {"__pycache__"}
        folders[:] = sorted(set(folders) - skipped)
        for name in sorted(set(files) - skipped):
            if name.endswith(".py"):
                digest.update(name.encode() + b"\0" + Path(folder, name).read_bytes())
    return digest.hexdigest()
