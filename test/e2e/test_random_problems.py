"""Seeded random problems on the device, against the reference.

MIOPEN_IR_TEST_SEEDS=FIRST:LAST runs a longer sweep. Each seed is one problem under each schedule.
"""

import os

import pytest
from random_problems import random_options, random_problem

from miopen_ir.loader import load_problem
from miopen_ir.problem_text import problem_to_text
from miopen_ir.verification.running import run_and_verify

SEEDS = range(*map(int, os.environ.get("MIOPEN_IR_TEST_SEEDS", "0:24").split(":")))


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_problem(seed, schedule):
    problem = random_problem(seed)
    options = random_options(seed, schedule)
    executable = load_problem(problem, options)
    for integers in (True, False):
        report = run_and_verify(problem, executable, seed=seed, integers=integers)
        assert report.ok, (
            f"{problem_to_text(problem)}\n{options}\n{executable.function.perf_config}\n{report}"
        )
    assert options.workspace_limit is None or executable.function.scratch_bytes == 0
