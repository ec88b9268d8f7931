"""Compiles the distinct steps of a network: from the cache on disk, or else on several cores."""

from __future__ import annotations

import json
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from miopen_ir.compiler import compile_module
from miopen_ir.errors import Error
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Plan, Program
from miopen_ir.network.answers import Answer, noting_answers, still_hold
from miopen_ir.runtime.cache import read_entry, write_entry
from miopen_ir.support.fingerprint import compiler_fingerprint
from miopen_ir.support.garbage import collecting_garbage_afterwards
from miopen_ir.support.progress import ProgressBar
from miopen_ir.support.worker import Worker
from miopen_ir.syntax import Source, parse_module

CORES_PER_PROCESS = 2  # While the passes lower one step, the device's compiler builds the one before.
MIN_STEPS_PER_PROCESS = 6  # A new process first spends the time of a few steps on its imports.
WORKER_PATIENCE_SECONDS = 600


class CompiledStep(NamedTuple):
    program: Program
    answers: list[Answer]


def compile_steps(
    name: str, modules: Mapping[str, ModuleOp], options: Options, when_ready: Callable[[Program], None]
) -> dict[str, CompiledStep]:
    """Compiles each module, whose key is its text. `when_ready` gets each program as soon as it exists."""
    compiled = {text: step for text in modules if (step := _stored(text, options))}
    for step in compiled.values():
        when_ready(step.program)
    waiting = deque(text for text in modules if text not in compiled)
    with ProgressBar(f"Compiling {name}", len(waiting)) as progress:

        def accept(text: str, step: CompiledStep) -> None:
            compiled[text] = step
            when_ready(step.program)
            progress.advance()

        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        processes = min(cores // CORES_PER_PROCESS, len(waiting) // MIN_STEPS_PER_PROCESS)
        assistants = [_Assistant(waiting, options, accept) for _ in range(processes - 1)]
        try:
            while (text := _take(waiting)) is not None:
                accept(text, _compile(text, modules[text], options))
            for assistant in assistants:
                assistant.finish()
        finally:
            waiting.clear()
            for assistant in assistants:
                assistant.dismiss()
        # A step that went wrong in another process is compiled here, where its message can name its place.
        for text in [text for text in modules if text not in compiled]:
            accept(text, _compile(text, modules[text], options))
    return compiled


def _take(waiting: deque[str]) -> str | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


def _key(text: str, options: Options) -> str:
    return "\n".join(["step", compiler_fingerprint(), repr(replace(options, lookup=None)), text])


def _stored(text: str, options: Options) -> CompiledStep | None:
    if (stored := read_entry(_key(text, options))) is None:
        return None
    source, plan, answers = json.loads(stored)
    step = CompiledStep(Program(source, Plan.from_json(plan)), [Answer(*answer) for answer in answers])
    return step if still_hold(step.answers, options) else None


def _compile(text: str, module: ModuleOp, options: Options) -> CompiledStep:
    answers: list[Answer] = []
    # A copy is lowered, so that its kernels are freed at once, and not kept until all steps are done.
    with collecting_garbage_afterwards():
        program = compile_module(module.clone(), noting_answers(options, answers))
    write_entry(_key(text, options), json.dumps([program.source, program.plan.to_json(), answers]).encode())
    return CompiledStep(program, answers)


class _Assistant:
    """A thread that takes steps from `waiting`, and has a process of its own compile them."""

    def __init__(
        self, waiting: deque[str], options: Options, accept: Callable[[str, CompiledStep], None]
    ) -> None:
        self._waiting, self._options, self._accept = waiting, options, accept
        self._worker, self._busy = Worker(StepCompiler), threading.Lock()
        self._thread = threading.Thread(target=self._work, name="miopen-ir compile", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        try:
            with suppress(Error):
                # It takes no step before its imports are done, so that nobody ever waits for those.
                self._worker.call(WORKER_PATIENCE_SECONDS, "start", self._options)
                while self._compile_next():
                    pass
        finally:
            self._worker.close()

    def _compile_next(self) -> bool:
        with self._busy:
            text = _take(self._waiting)
            if text is not None and (step := self._worker.call(WORKER_PATIENCE_SECONDS, "compile", text)):
                self._accept(text, step)
            return text is not None

    def finish(self) -> None:
        """Waits until the step that is being compiled, if any, is done."""
        with self._busy:
            pass

    def dismiss(self) -> None:
        self._worker.close()


class StepCompiler:
    """An assistant's process holds one of these."""

    def start(self, options: Options) -> None:
        self._options = options

    def compile(self, text: str) -> CompiledStep | None:
        """None if the step gives a warning or an error, which only the user's process can show."""
        with warnings.catch_warnings(action="error"), suppress(Error, Warning):
            return _compile(text, parse_module(Source(text, "step")), self._options)
        return None
