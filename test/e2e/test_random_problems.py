"""Seeded random problems on the device, against the reference.

MIOPEN_IR_TEST_SEEDS=FIRST:LAST chooses other seeds. The tests after the first take a third of them.
`make sweep` runs the first test's problems more cheaply, and is the way to run hundreds.
"""

import os
import random
from dataclasses import replace

import pytest
from random_problems import (
    KINDS_OF_DATA,
    VECTOR_WIDTHS,
    random_depthwise,
    random_options,
    random_problem,
    random_reordered,
    random_winograd,
)

from miopen_ir.compiler import tuning_space
from miopen_ir.loader import load_problem, load_program
from miopen_ir.model.options import Options
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.verification.running import run_and_verify

SEEDS = range(*map(int, os.environ.get("MIOPEN_IR_TEST_SEEDS", "0:15").split(":")))
FEWER_SEEDS = SEEDS[: -(-len(SEEDS) // 3)]


def check(problem, executable, seed):
    for data, settings in KINDS_OF_DATA.items():
        report = run_and_verify(problem, executable, seed=seed, **settings)
        assert report.ok, f"{problem_to_text(problem)}\n{executable.function.perf_config}\n{data}: {report}"


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_problem(seed, schedule):
    problem, options = random_problem(seed), random_options(seed, schedule)
    executable = load_problem(problem, options)
    check(problem, executable, seed)
    assert options.workspace_limit is None or executable.function.scratch_bytes == 0


@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_winograd(seed):
    problem, options = random_winograd(seed)
    executable = load_problem(problem, options)
    assert executable.function.perf_config.startswith("winograd")
    check(problem, executable, seed)


@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_reordered_input(seed):
    problem, options = random_reordered(seed)
    executable = load_problem(problem, options)
    assert "reordered_input" in [buffer.name for buffer in executable.function.buffers]
    check(problem, executable, seed)


@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_depthwise(seed):
    problem, options = random_depthwise(seed), Options(arch=VECTOR_WIDTHS[seed % len(VECTOR_WIDTHS)])
    check(problem, load_problem(problem, options), seed)


@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_a_candidate_of_the_tuner(seed, device):
    problem = random_winograd(seed)[0] if seed % 3 == 0 else random_problem(seed + 10**6)
    arch = "gpu" if seed % 4 == 1 else VECTOR_WIDTHS[seed % len(VECTOR_WIDTHS)]
    options = Options(arch=arch, device=device.target)
    default, *others = tuning_space(problem, options)
    chosen = random.Random(seed).choice(others or [default])
    check(problem, load_problem(problem, replace(options, perf_config=chosen)), seed)


@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_without_x86_intrinsics(seed, device):
    """The path that wide vectors take on every other processor."""
    for candidate in range(100 * seed, 100 * seed + 100):
        problem = random_problem(candidate)
        options = Options(arch=VECTOR_WIDTHS[candidate % 2], device=device.target)
        program = load_program(problem, options)
        if "MIOPEN_IR_PORTABLE" in program.source:
            plan = replace(program.plan, build_options=f"{program.plan.build_options} -D MIOPEN_IR_PORTABLE")
            check(problem, device.load(replace(program, plan=plan)), seed)
            return
    pytest.fail("no kernel has a portable variant")
