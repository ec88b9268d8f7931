"""Seeded random problems as C: natively, under other compilers, under AddressSanitizer, and on Arm."""

from dataclasses import replace

import pytest
from c_programs import ARM_GCC, CLANG, STRICT, StandaloneProgram, in_c, needs, on_x86, succeed
from random_problems import (
    KINDS_OF_DATA,
    VECTOR_WIDTHS,
    random_depthwise,
    random_options,
    random_problem,
    random_winograd,
)

from miopen_ir.loader import load_problem, load_program
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Epilogue
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.model.target import CHIPS
from miopen_ir.runtime.native.compiler import FOR_THIS_PROCESSOR, OPTIMIZING, flags_for
from miopen_ir.verification.running import TEST_SCALARS, run_and_verify


def seeds(quick, long):
    """The first `quick` seeds, and as many more for `make test-long`."""
    return [
        *range(quick),
        *(pytest.param(seed, marks=pytest.mark.long) for seed in range(quick, quick + long)),
    ]


def case(seed):
    if seed % 5 == 3:
        return random_winograd(seed)
    if seed % 5 == 4:
        return random_depthwise(seed), Options(arch=VECTOR_WIDTHS[seed // 5 % len(VECTOR_WIDTHS)])
    return random_problem(seed), random_options(seed, "cpu")


def check(problem, executable, seed):
    for data, settings in KINDS_OF_DATA.items():
        report = run_and_verify(problem, executable, seed=seed, **settings)
        assert report.ok, f"{problem_to_text(problem)}\n{executable.function.perf_config}\n{data}: {report}"


def check_standalone(seed, folder, compiler, emulator=(), arch=None):
    problem, options = case(seed)
    if arch is not None and options.perf_config is None:
        options = replace(options, arch=arch)
    program = load_program(problem, in_c(options))
    check(problem, StandaloneProgram(program, dict(TEST_SCALARS), folder, compiler, emulator), seed)


@needs("cc")
@pytest.mark.parametrize("seed", seeds(10, 90))
def test_natively(seed):
    problem, options = case(seed)
    check(problem, load_problem(problem, options, "native"), seed)


@needs(CLANG)
@pytest.mark.parametrize("seed", seeds(1, 19))
def test_built_by_clang(seed, tmp_path):
    check_standalone(seed, tmp_path, [CLANG, "-O2", FOR_THIS_PROCESSOR, *STRICT])


@needs("gcc")
@on_x86
@pytest.mark.parametrize("instructions", ["x86-64", "x86-64-v3"])
@pytest.mark.parametrize("seed", seeds(1, 19))
def test_on_openmp_with_fewer_instructions(seed, instructions, tmp_path):
    check_standalone(seed, tmp_path, ["gcc", "-O2", f"-march={instructions}", "-fopenmp", *STRICT])


@needs("gcc")
@pytest.mark.parametrize("seed", seeds(2, 18))
def test_under_address_sanitizer(seed, tmp_path, monkeypatch):
    """It cannot see into x86's masked moves, so the portable ones are used."""
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # Containers often forbid what that needs.
    flags = ["-O1", FOR_THIS_PROCESSOR, "-DMIOPEN_IR_PORTABLE", "-fsanitize=address"]
    check_standalone(seed, tmp_path, ["gcc", *flags])


@needs("gcc")
def test_address_sanitizer_notices_a_short_local_array(tmp_path):
    problem = random_problem(0)
    tiles = "cpu:lanes=4,rows=2,vectors=1,m_per_block=2,n_per_block=4,k_per_block=4"
    program = load_program(problem, in_c(Options(perf_config=tiles)))
    short = program.source.replace("scalar name[size]", "scalar name[size - 4]")
    compiler = ["gcc", "-w", "-fsanitize=address"]
    standalone = StandaloneProgram(replace(program, source=short), dict(TEST_SCALARS), tmp_path, compiler)
    with pytest.raises(AssertionError, match="stack-buffer-overflow"):
        check(problem, standalone, 0)


@needs(ARM_GCC, "qemu-aarch64")
@pytest.mark.parametrize("compiler", [ARM_GCC, pytest.param(CLANG, marks=needs(CLANG))])
@pytest.mark.parametrize("seed", seeds(1, 14))
def test_on_arm(seed, compiler, tmp_path):
    target = ["--target=aarch64-linux-gnu"] if compiler == CLANG else []
    command = [compiler, *target, "-O2", "-static", *STRICT]
    check_standalone(seed, tmp_path, command, ["qemu-aarch64"], "cpu:neon")


@pytest.mark.parametrize("compiler", [pytest.param(name, marks=needs(name)) for name in ("gcc", CLANG)])
def test_it_is_standard_c11_without_warnings(compiler):
    for seed in range(5):
        problem, options = case(seed)
        source = load_program(problem, in_c(options)).source
        flags = ["-std=c11", "-pedantic", *STRICT, FOR_THIS_PROCESSOR, "-fsyntax-only"]
        succeed(compiler, *flags, "-x", "c", "-", input=source.encode())


@needs("gcc")
@on_x86
def test_a_long_epilogue_leaves_the_registers_to_the_loop_over_k():
    layouts = {"filter_layout": "gkyxc", "input_layout": "nhwgc", "output_layout": "nhwgk"}
    sizes = {
        "batch": 1,
        "in_channels": 512,
        "out_channels": 128,
        "input_size": (28, 28),
        "filter_size": (1, 1),
    }
    problem = ConvProblem(**sizes, **layouts, epilogue=Epilogue(bias=True, residual=True, activation="silu"))
    tiles = "cpu:lanes=16,vector=m,rows=7,vectors=3,m_per_block=128,n_per_block=28,k_per_block=512"
    options = Options(arch="cpu:avx512", perf_config=tiles + ",a=prepack,b=direct,prefetch=abc")
    command = ["gcc", *OPTIMIZING, *flags_for(CHIPS["cpu:avx512"]), "-S", "-o-", "-xc", "-"]
    assembly = succeed(*command, input=load_program(problem, in_c(options)).source.encode()).decode()
    products = [line for line in assembly.splitlines() if "vfmadd231ps" in line]
    assert len(products) >= 7 * 3
    assert [line for line in products if "(%rsp)" in line] == []
