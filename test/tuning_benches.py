"""Benches for the tuner's tests. The worker process imports them from here."""

import os
import re
import signal
from dataclasses import replace
from pathlib import Path

from miopen_ir.model.problem import GemmProblem
from miopen_ir.model.target import Target
from miopen_ir.tuning.bench import Bench, Machine, Measurement
from miopen_ir.tuning.search import Job

FAULTS = {
    "crash": "*(volatile global int *)8 = 1;",
    "hang": "for (volatile int spin = 1; spin;) {}",
    "wrong": "return;",
    None: "for (volatile int spin = 0; spin < 3000000; spin++) {}",  # a default that is surely beaten
    "good": "",
}


def jobs(*sizes):
    return [Job(GemmProblem(m=size, n=8, k=8)) for size in sizes]


def with_statement(program, statement):
    """The program with one statement put in front of its last kernel."""
    source, kernel = program.source, program.plan.functions[0].launches[-1].kernel
    body = source.index("{", re.search(rf"\b(group_of_)?{kernel}\(", source).end()) + 1
    return replace(program, source=source[:body] + statement + source[body:])


class FaultyBench(Bench):
    """Real kernels, each with one statement put in front."""

    def candidates(self):
        return ["default", "crash", "hang", "wrong", "good"]

    def compile(self, perf_config):
        return with_statement(super().compile(None), FAULTS[perf_config])


class ScriptedBench(Bench):
    """No device. Each of six candidates wins, but with `KILL_MARK` the third kills the tuner."""

    def open(self, device):
        return Machine("scripted", "1.0", Target("cpu", 2, 1024, 1), str(os.getppid()), "compiler")

    def start(self, problem, options):
        return ["default", *map(str, range(1, 7))], 1.0

    def lead_with(self, perf_config):
        pass

    def judge(self, perf_config):
        if perf_config == "3" and "KILL_MARK" in os.environ:
            Path(os.environ["KILL_MARK"]).touch()
            os.kill(os.getppid(), signal.SIGKILL)
        return Measurement("won", 1 / (1 + int(perf_config)), 1.0)
