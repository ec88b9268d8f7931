"""Tunes the layers of a whole program where they run.

A kernel that runs again and again finds its weights and its input in the caches. In a network the weights
come from memory, the input lies wherever the layer before left it, and other tiles win. So each candidate is
built into the whole network, and its time is that of its launches in a run of the network.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from miopen_ir.compiler import compile_module
from miopen_ir.dialect.function import functions_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import SourceProgram, Specialization
from miopen_ir.model.dtypes import numpy_type
from miopen_ir.model.options import Options, ParamsLookup
from miopen_ir.model.plan import Function, Program
from miopen_ir.model.problem_text import is_layer_text
from miopen_ir.model.target import Target
from miopen_ir.network.compiling import cut_into_steps, link
from miopen_ir.network.reading import read_program
from miopen_ir.network.step_programs import compile_steps
from miopen_ir.passes.conv.tuning_space import tuning_space_of
from miopen_ir.runtime.work_groups import WorkGroupTooLarge, with_smaller_groups
from miopen_ir.tuning.bench import BaseBench, Machine
from miopen_ir.tuning.lookup import with_stored_params
from miopen_ir.tuning.search import Job
from miopen_ir.verification.evaluation import obstacle
from miopen_ir.verification.running import WatchedFunction
from miopen_ir.verification.trials import Trial, make_trial

if TYPE_CHECKING:
    from miopen_ir.runtime import Device
    from miopen_ir.runtime.network import BoundNetwork
    from miopen_ir.verification import Verdict

COMPILE_LIMIT = 3600.0  # seconds for the tuner's worker to read and build the whole program


@dataclass(frozen=True)
class Layer:
    """The steps that share a tuning record. `text` names the first of them for people."""

    job: Job
    steps: Sequence[int]
    text: str

    @property
    def count(self) -> int:
        return len(self.steps)


@dataclass(frozen=True)
class Variant:
    """The whole network, ready to run, with one program for each of its steps."""

    programs: Sequence[Program]
    bound: BoundNetwork


class TunableProgram:
    """A program as `load` builds it before any of its layers has a record, and the variants of that."""

    def __init__(
        self, program: SourceProgram, given: Specialization, options: Options, device: Device
    ) -> None:
        self._device, self._options = device, replace(options, device=device.target)
        self._function, self._steps, texts = cut_into_steps(program, given, self._options)
        modules = {text: step.module for text, step in zip(texts, self._steps)}
        while True:
            stored = with_stored_params(self._options, device.name, device.driver)
            assert stored.lookup is not None
            untuned = replace(stored, lookup=_WithoutLayers(stored.lookup))
            with program.locating():
                compiled = compile_steps(program.name, modules, untuned, device.start_build)
            try:
                self.default = self._variant([compiled[text].program for text in texts])
                break
            except WorkGroupTooLarge as error:
                self._options = with_smaller_groups(self._options, error)

        steps_of_job: dict[Job, list[int]] = defaultdict(list)
        for index, text in enumerate(texts):
            for problem, constant_filter, _ in compiled[text].answers:
                if is_layer_text(problem):
                    steps_of_job[Job(problem, replace(options, constant_filter=constant_filter))].append(
                        index
                    )
        self.layers = [
            Layer(job, steps, ", ".join(self._steps[steps[0]].origins) or job.text)
            for job, steps in steps_of_job.items()
        ]
        random = np.random.default_rng(0)
        self._arrays = {
            buffer.name: random.uniform(-1, 1, buffer.elements).astype(numpy_type(buffer.dtype))
            for buffer in link(self._function, self._steps, self.default.programs).arguments
        }

    def slowest_first(self) -> list[Layer]:
        """The layers in the order in which tuning them gains most, should the search be interrupted."""
        self.seconds_of_steps(self.default)  # The first run also touches fresh memory.
        seconds = self.seconds_of_steps(self.default)
        return sorted(self.layers, key=lambda layer: -sum(seconds[index] for index in layer.steps))

    def seconds_of_steps(self, variant: Variant) -> list[float]:
        seconds = iter(variant.bound.time_launches(self._arrays))
        return [
            sum(next(seconds) for launch in program.plan.functions[0].launches if not launch.prepare)
            for program in variant.programs
        ]

    def candidates(self, layer: Layer) -> list[str]:
        return tuning_space_of(self._steps[layer.steps[0]].module, self._options)

    def with_tiles(self, layer: Layer, perf_config: str) -> Variant:
        programs = list(self.default.programs)
        recompiled: dict[Program, Program] = {}  # Steps that are alike have the same program.
        for index in layer.steps:
            if programs[index] not in recompiled:
                options = replace(self._options, perf_config=perf_config)
                recompiled[programs[index]] = compile_module(self._steps[index].module.clone(), options)
            programs[index] = recompiled[programs[index]]
        return self._variant(programs)

    def trials(self, layer: Layer) -> dict[int, Trial]:
        """Test data and its judge for each distinct step of the layer, by the step's index."""
        distinct = {self.default.programs[index]: index for index in layer.steps}
        functions = {index: functions_of(self._steps[index].module)[0] for index in distinct.values()}
        if error := next(filter(None, map(obstacle, functions.values())), None):
            raise ArgumentError(f"its candidates cannot be verified: {error}")
        return {index: make_trial(function, 0, "the layer") for index, function in functions.items()}

    def _variant(self, programs: list[Program]) -> Variant:
        return Variant(programs, self._device.load_network(link(self._function, self._steps, programs)))


@dataclass(frozen=True)
class _WithoutLayers:
    """A lookup that finds the records of problems, but none of layers. It can be sent to another process."""

    lookup: ParamsLookup

    def __call__(self, problem: str, target: Target, constant_filter: bool) -> str | None:
        return None if is_layer_text(problem) else self.lookup(problem, target, constant_filter)


@dataclass(frozen=True)
class ProgramFile:
    """All that a worker process needs to build the same network as the user's."""

    path: str
    function: str | None
    given: Specialization
    options: Options


class LayerBench(BaseBench[Variant]):
    """The seconds of a layer that occurs several times are the mean of its steps'."""

    _trials: Mapping[int, Trial]

    def open(self, device: str | None, file: ProgramFile | None = None) -> Machine:
        assert file is not None
        machine, program = super().open(device), read_program(file.path, file.function)
        self._program = TunableProgram(program, file.given, file.options, self.device)
        return machine

    def start(self, text: str, options: Options) -> tuple[list[str], float]:
        (self._layer,) = (
            layer
            for layer in self._program.layers
            if (layer.job.text, layer.job.options.constant_filter) == (text, options.constant_filter)
        )
        self.default = self.leader = self._program.default
        self._trials = self._program.trials(self._layer)
        return self._lineup(self._program.candidates(self._layer))

    def _build(self, perf_config: str) -> Variant:
        variant = self._program.with_tiles(self._layer, perf_config)
        self._run(variant)  # Some drivers finish compiling at the first launch.
        return variant

    def _function(self, kernel: Variant) -> Function:
        return kernel.programs[self._layer.steps[0]].plan.functions[0]

    def _run(self, kernel: Variant) -> float:
        seconds = self._program.seconds_of_steps(kernel)
        return fmean(seconds[index] for index in self._layer.steps)

    def _verify(self, kernel: Variant) -> Verdict:
        for index, trial in self._trials.items():
            function = WatchedFunction(self.device, kernel.programs[index])
            _, after = function.run(trial.arguments)
            if not (verdict := trial.judge(after, function.plan.perf_config)):
                break
        return verdict
