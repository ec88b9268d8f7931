"""Seeded random problems with run-time sizes. Each kernel runs at many sizes, against the reference.

MIOPEN_IR_TEST_SEEDS=FIRST:LAST chooses other seeds. All but the first few belong to the long run.
"""

import os

import pytest
from random_problems import (
    VECTOR_WIDTHS,
    random_depthwise,
    random_options,
    random_problem,
    random_reordered,
    random_winograd,
)
from random_sizes import check_at_many_sizes, randomly_opened

from miopen_ir.errors import ArgumentError
from miopen_ir.loader import load_problem, load_program
from miopen_ir.model.open_problems import opened
from miopen_ir.model.options import Options
from miopen_ir.model.problem_text import problem_from_text

SEEDS = range(*map(int, os.environ.get("MIOPEN_IR_TEST_SEEDS", "0:24").split(":")))


def seeds(quick, share=1):
    chosen = SEEDS[: -(-len(SEEDS) // share)]
    return pytest.mark.parametrize(
        "seed", [*chosen[:quick], *(pytest.param(seed, marks=pytest.mark.long) for seed in chosen[quick:])]
    )


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@seeds(quick=3)
def test_random_problem(seed, schedule):
    general = randomly_opened(random_problem(seed), seed)
    device = "opencl" if schedule == "gpu" else None
    check_at_many_sizes(general, load_problem(general, random_options(seed, schedule), device), seed)


@seeds(quick=1, share=3)
def test_winograd(seed):
    problem, options = random_winograd(seed)
    general = randomly_opened(problem, seed)
    executable = load_problem(general, options)
    assert executable.function.perf_config.startswith("winograd")
    check_at_many_sizes(general, executable, seed)


@seeds(quick=2, share=3)
def test_reordered_input(seed):
    problem, options = random_reordered(seed)
    general = randomly_opened(problem, seed)
    check_at_many_sizes(general, load_problem(general, options), seed)


@seeds(quick=1, share=3)
def test_depthwise(seed):
    general = randomly_opened(random_depthwise(seed), seed)
    options = Options(arch=VECTOR_WIDTHS[seed % len(VECTOR_WIDTHS)])
    check_at_many_sizes(general, load_problem(general, options), seed)


def test_sizes_that_need_wide_indices_are_refused_unless_they_are_typical():
    problem = problem_from_text("conv batch=1 in_channels=2 out_channels=2 input_size=64 filter_size=3")
    huge = {"n": 1, "w": 2**30 + 8}
    (narrow,) = load_program(opened(problem, "nw"), Options(arch="cpu")).plan.functions
    assert narrow.accepts({"n": 3, "w": 2**20})
    for sizes in (huge, {"n": 2**20, "w": 2**20}, {"n": 1, "w": 2}, {"n": 0, "w": 8}):
        with pytest.raises(ArgumentError, match=r"as large as|takes . from"):
            narrow.at(sizes)
    wide = load_program(opened(problem, "nw", huge), Options(arch="cpu"))
    assert wide.plan.functions[0].accepts(huge) and "long " in wide.source
