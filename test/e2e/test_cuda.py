"""Every kind of GPU kernel as CUDA. NVRTC must take it in silence, and it must be right on the CPU."""

import re
from dataclasses import replace

import numpy as np
import pytest
from c_programs import needs
from cuda_programs import CudaOnCpu, compile_with_nvrtc, in_cuda, needs_nvrtc, run_module
from map_cases import CASES
from random_problems import KINDS_OF_DATA, random_depthwise, random_options, random_problem
from random_programs import assert_agrees, random_program
from random_sizes import check_at_many_sizes, randomly_opened
from tensor_programs import module_of

from miopen_ir.codegen.cuda.table import CUDA
from miopen_ir.codegen.program import LANGUAGES, emit_program
from miopen_ir.compiler import compile_module, compile_problem
from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.flat_math import LIBRARY_FUNCTIONS
from miopen_ir.loader import load_program
from miopen_ir.model import scalar
from miopen_ir.model.options import Options
from miopen_ir.model.problem_text import problem_from_text, problem_to_text
from miopen_ir.model.target import SourceLanguage
from miopen_ir.passes.pipeline import lower
from miopen_ir.syntax import parse_module
from miopen_ir.tools import gen
from miopen_ir.verification.running import run_and_verify

pytestmark = needs("g++")

LAYER = "conv batch=2 in_channels=8 out_channels=20 input_size=9,7 filter_size=3,3 padding=1,1,1,1"
SMALL_TILES = "64,16,16,4,2,2"


def quick_and_long(values, quick):
    """Those that are not in `quick` run only under `make test-long`."""
    return [pytest.param(value, marks=[] if value in quick else [pytest.mark.long]) for value in values]


def assert_nvrtc_is_silent(source, chip="sm_90"):
    """Without NVRTC the test ends here as skipped, so this comes after the run on the CPU."""
    pytest.importorskip("cuda.bindings", reason="NVRTC is not installed")
    assert compile_with_nvrtc(source, chip).log == ""


def check(problem, options, seed=0):
    program = load_program(problem, in_cuda(options))
    for data, settings in KINDS_OF_DATA.items():
        report = run_and_verify(problem, CudaOnCpu(program), seed=seed, **settings)
        tiles = program.plan.functions[0].perf_config
        assert report.ok, f"{problem_to_text(problem)}\n{tiles}\n{data}: {report}"
    assert_nvrtc_is_silent(program.source, "sm_80" if seed % 2 else "sm_90")


@pytest.mark.parametrize("seed", quick_and_long(range(60), [1]))
def test_random_problems(seed):
    check(random_problem(seed), random_options(seed, "gpu"), seed)


@pytest.mark.parametrize("seed", quick_and_long(range(10), [1]))
def test_depthwise_layers(seed):
    check(random_depthwise(seed), Options(), seed)


@pytest.mark.parametrize("dtype", quick_and_long(["f32", "f16", "bf16", "fp8", "bf8", "i8"], ["f16"]))
def test_each_element_type(dtype):
    check(problem_from_text(f"{LAYER} dtype={dtype}"), Options(perf_config=SMALL_TILES))


@pytest.mark.parametrize("seed", quick_and_long(range(12), []))
def test_run_time_sizes(seed):
    general = randomly_opened(random_problem(seed), seed)
    program = compile_problem(general, in_cuda(random_options(seed, "gpu")))
    check_at_many_sizes(general, CudaOnCpu(program), seed, count=4)
    assert_nvrtc_is_silent(program.source)


def test_a_small_layer_with_run_time_sizes():
    general = randomly_opened(problem_from_text(LAYER), 0)
    program = compile_problem(general, in_cuda(Options(perf_config=SMALL_TILES)))
    assert program.plan.functions[0].sizes
    check_at_many_sizes(general, CudaOnCpu(program), 0, count=3)
    assert_nvrtc_is_silent(program.source)


@pytest.mark.parametrize("name", quick_and_long(CASES, ["max_of_rows"]))
def test_maps_and_reductions(name):
    case = CASES[name]
    arguments = case.arguments()
    (result,), source = run_module(case.module(arguments), arguments)
    np.testing.assert_array_equal(result, case.expected(*arguments))
    assert_nvrtc_is_silent(source)


@pytest.mark.parametrize("seed", quick_and_long(range(20), []))
def test_fused_programs(seed):
    module, arguments, expected = random_program(seed)
    results, source = run_module(module, arguments)
    assert_agrees(results, expected)
    assert_nvrtc_is_silent(source)


@pytest.mark.parametrize("size", quick_and_long([37, 2**18], [2**18]))
def test_library_functions(size):
    """The larger size is worked on in vectors."""
    names = [name for name, operands in LIBRARY_FUNCTIONS.items() if operands == 1 and name != "acosh"]
    x = np.linspace(0.1, 0.9, size, dtype=np.float32)

    def weighted_sum(x):
        terms = [scalar.apply(f"math.{name}", x) * (index + 1) for index, name in enumerate(names)]
        return sum(terms, scalar.apply("math.powf", x, x))

    (result,), source = run_module(module_of(lambda b, x: b.map(weighted_sum, x), x), [x])
    in_numpy = [getattr(np, re.sub("^a", "arc", name))(x.astype(float)) for name in names]
    np.testing.assert_allclose(result, np.arange(1, len(names) + 1) @ in_numpy + x**x, rtol=1e-5, atol=1e-4)
    assert ("floatx4 each_sin" in source) == (size > 37)
    assert_nvrtc_is_silent(source)


@pytest.mark.parametrize("seed", quick_and_long(range(1, 24, 2), []))
def test_masks_gathers_and_shuffles(seed, monkeypatch):
    """No GPU schedule uses them, but IR that is written by hand may. A CPU's kernels are full of them."""
    monkeypatch.setitem(LANGUAGES, SourceLanguage.CUDA, replace(CUDA, check_launch=lambda launch: None))
    problem, module = random_problem(seed), build_module(random_problem(seed))
    lower(module, random_options(seed, "cpu"))
    program = emit_program(module, SourceLanguage.CUDA)
    report = run_and_verify(problem, CudaOnCpu(program), seed=seed)
    assert report.ok, report
    assert_nvrtc_is_silent(program.source)


@needs_nvrtc
def test_offsets_beyond_32_bits():
    problem = problem_from_text("gemm m=65536 n=65536 k=8")
    source = compile_problem(problem, in_cuda(Options(perf_config=SMALL_TILES))).source
    assert "const slong group = blockIdx.x;" in source
    assert_nvrtc_is_silent(source)


def test_names_that_are_keywords_of_cpp():
    square = "memref<1x8x8xf32>"
    module = parse_module(
        f"func.func @class(%new: {square}, %this: {square}, %and: {square}) "
        'attributes {buffers = ["new", "this", "and"]} {\n'
        f"miopen.gemm %and = %new * %this : {square} = {square} * {square}\nreturn\n}}"
    )
    program = compile_module(module, in_cuda(Options()))
    a, b = np.arange(128, dtype=np.float32).reshape(2, 8, 8)
    arrays = {"new": a, "this": b, "and": np.empty_like(a)}
    CudaOnCpu(program).run(arrays, {})
    np.testing.assert_array_equal(arrays["and"], a.T @ b)


@needs_nvrtc
def test_aligned_vectors_move_at_once_and_halves_convert_in_hardware():
    problem = problem_from_text("gemm m=64 n=64 k=32 dtype=f16")
    source = compile_problem(problem, in_cuda(Options(perf_config="64,32,32,8,4,4"))).source
    ptx, log = compile_with_nvrtc(source, "sm_90", "--ptxas-options=-v")
    assert re.search(r"ld\.global\.nc\.v\d", ptx) and "ld.shared.v4" in ptx
    assert "cvt.f32.f16" in ptx and "cvt.rn.f16.f32" in ptx and "fma.rn.f32" in ptx
    assert " 0 bytes stack frame" in log


@pytest.mark.parametrize(
    ("fault", "message"),
    [("", "FAILED"), ("if (item) __syncthreads();", "different barriers")],
)
def test_the_run_on_the_cpu_notices_a_broken_barrier(fault, message):
    problem = problem_from_text("gemm m=16 n=16 k=12")
    program = load_program(problem, in_cuda(Options(perf_config=SMALL_TILES)))
    broken = replace(program, source=program.source.replace("__syncthreads();", fault, 1))
    with pytest.raises((AssertionError, RuntimeError), match=message):
        report = run_and_verify(problem, CudaOnCpu(broken))
        assert report.ok, str(report)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--arch cpu", "CUDA runs on a GPU, but this kernel was made for a CPU"),
        ("--arch gfx906 --perf_config 256,128,128,56,4,4", "may declare 49152 bytes of shared memory"),
    ],
)
def test_kernels_that_cuda_cannot_run_are_refused(flags, message, capsys):
    assert gen.main(["-p", *flags.split(), "--emit=cuda"]) == 1
    assert message in capsys.readouterr().err
