"""Seeded random problems and tiles for the matrix schedule."""

import random
from dataclasses import replace

from random_problems import random_problem

from miopen_ir.errors import ArgumentError
from miopen_ir.instructions import Scope, instructions_of
from miopen_ir.model.dtypes import DType
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Direction
from miopen_ir.model.target import CHIPS
from miopen_ir.passes.schedules.matrix.params import depth_step
from miopen_ir.passes.schedules.matrix.schedule import MatrixSchedule

FAMILIES = {"mfma": ("gfx908", "gfx90a", "gfx942"), "wmma": ("gfx1100",), "mma": ("sm_80", "sm_90")}
DIRECTIONS = (Direction.FORWARD, Direction.BACKWARD_DATA, Direction.BACKWARD_WEIGHT)
MOST_FLOPS = 3e6  # A twin is slow.


def matrix_case(family, seed):
    """The directions take turns. Even seeds leave the tiles to the compiler, and odd ones draw them."""
    rng = random.Random(f"{family} {seed}")
    chip = rng.choice(FAMILIES[family])
    rows = [row for row in instructions_of(CHIPS[chip], Scope.WAVE) if row.mantissa_bits is None]
    row = rng.choice(rows)
    problem = problem_of(rng, row.a.dtype, DIRECTIONS[seed % len(DIRECTIONS)])
    options = Options(arch=chip, matrix_instructions=True, num_cu=rng.choice([None, 64]))
    return problem, replace(options, perf_config=tiles_for(rng, row).perf_config) if seed % 2 else options


def problem_of(rng, dtype, direction):
    while True:
        problem = random_problem(rng.randrange(10**9))
        is_conv = isinstance(problem, ConvProblem)
        # A cast to bf16 does not fit in f16, nor the other way round.
        casts = [getattr(problem, f"{name}_cast", None) for name in ("input", "filter", "output")]
        is_exact = dtype is DType.F32 or not {DType.F16, DType.BF16, DType.F32} & set(casts) - {dtype}
        has_direction = problem.direction is direction if is_conv else direction is Direction.FORWARD
        if problem.dtype is dtype and is_exact and has_direction and 0 < problem.flops < MOST_FLOPS:
            return problem


def tiles_for(rng, row):
    while True:
        m, n = (side * rng.randint(1, 2) for side in (row.m, row.n))
        kpack = row.a.values_in_a_word * rng.choice([1, 2, 4])
        try:
            return MatrixSchedule(
                instruction=row.name,
                m_per_block=m * rng.randint(1, 3),
                n_per_block=n * rng.randint(1, 2),
                m_per_wave=m,
                n_per_wave=n,
                kpack_per_block=depth_step(row, kpack) // kpack * rng.randint(1, 3),
                kpack=kpack,
                split_k=rng.choice([1, 1, 2, 3]),
            )
        except ArgumentError:  # An item would have too much to copy.
            continue
