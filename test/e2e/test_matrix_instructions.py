"""Kernels with matrix instructions: run through their twins, and compiled for the vendors' chips.

MIOPEN_IR_TEST_SEEDS=FIRST:LAST chooses other seeds for the long run. CLANG can name a recent clang.
"""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from cuda_programs import CudaOnCpu, compile_with_nvrtc, in_cuda, needs_nvrtc
from matrix_problems import FAMILIES, matrix_case
from random_problems import KINDS_OF_DATA

import miopen_ir
from miopen_ir.compiler import compile_problem
from miopen_ir.instructions.gpu import GPU_INSTRUCTIONS, MMA_SYNC
from miopen_ir.loader import load_problem
from miopen_ir.model.options import Options
from miopen_ir.model.problem_text import problem_from_text, problem_to_text
from miopen_ir.model.target import CHIPS
from miopen_ir.verification.running import run_and_verify

SEEDS = range(*map(int, os.environ.get("MIOPEN_IR_TEST_SEEDS", "0:18").split(":")))
QUICK_CASES = [("mfma", 2), ("wmma", 3), ("mma", 4)]  # one for each direction
LONG_CASES = [pytest.param(family, seed, marks=pytest.mark.long) for seed in SEEDS for family in FAMILIES]
LAYER = "conv batch=2 in_channels=9 out_channels=37 input_size=5,7 filter_size=3,3 padding=1,1,1,1 bias"
NVIDIA_ROWS = [row for row in GPU_INSTRUCTIONS if row.family == MMA_SYNC]

LINALG_LAYER = """
!Result = tensor<1x4x4x20xf16>
func.func @layer(%x: tensor<1x6x6x8xf16>, %w: tensor<3x3x8x20xf16>) -> !Result {
  %zeros = arith.constant dense<0.0> : !Result
  %sums = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x6x6x8xf16>, tensor<3x3x8x20xf16>)
      outs(%zeros : !Result) -> !Result
  %y = linalg.max ins(%sums, %zeros : !Result, !Result) outs(%zeros : !Result) -> !Result
  return %y : !Result
}
"""


def check(problem, executable, seed=0):
    assert executable.function.perf_config.startswith("matrix:")
    for data, settings in KINDS_OF_DATA.items():
        report = run_and_verify(problem, executable, seed=seed, **settings)
        assert report.ok, f"{problem_to_text(problem)}\n{executable.function.perf_config}\n{data}: {report}"


def layer_for(row):
    """A problem of the instruction's type, and options that name the instruction."""
    tiles = f"m_per_block=32,kpack_per_block=8,kpack={2 * row.a.values_in_a_word}"
    options = Options(arch="gpu", perf_config=f"matrix:instruction={row.name},{tiles}")
    return problem_from_text(f"{LAYER} dtype={row.a.dtype}"), options


def name_of(row):
    return row.name


@pytest.mark.parametrize(("family", "seed"), [*QUICK_CASES, *LONG_CASES])
def test_random_problem(family, seed):
    problem, options = matrix_case(family, seed)
    check(problem, load_problem(problem, options, "opencl"), seed)


@pytest.mark.long
@pytest.mark.parametrize("row", GPU_INSTRUCTIONS, ids=name_of)
def test_every_twin(row):
    problem, options = layer_for(row)
    check(problem, load_problem(problem, options, "opencl"))


@pytest.mark.long
def test_a_long_sum_is_added_up_in_levels():
    problem = problem_from_text("gemm m=3 n=5 k=20000 dtype=f32")
    options = Options(arch="gfx908", matrix_instructions=True, workspace_limit=0)
    check(problem, load_problem(problem, options, "opencl"))


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_the_twin_in_cuda():
    problem, options = layer_for(NVIDIA_ROWS[0])
    check(problem, CudaOnCpu(compile_problem(problem, in_cuda(options))))


@pytest.mark.long
def test_a_fused_call_at_run_time_sizes():
    random = np.random.default_rng(0)
    w, bias = random.integers(-3, 4, (20, 6, 3, 3)).astype(np.float16), np.arange(20, dtype=np.float16)
    same = {"padding": 1, "activation": "relu6", "device": "opencl", "dynamic": True}
    for shape in ((1, 6, 5, 7), (3, 6, 9, 4)):
        x = random.integers(-3, 4, shape).astype(np.float16)
        x[0, 0, 0, :2] = np.inf, 2.0**-20
        found = miopen_ir.conv(x, w, bias, arch="sm_80", matrix_instructions=True, **same)
        np.testing.assert_allclose(found, miopen_ir.conv(x, w, bias, winograd=False, **same), atol=1e-5)


@pytest.mark.long
@pytest.mark.filterwarnings("error:no matrix instructions")
def test_a_whole_program(tmp_path):
    path = tmp_path / "layer.mlir"
    path.write_text(LINALG_LAYER)
    random = np.random.default_rng(0)
    inputs = [random.integers(-3, 4, shape).astype(np.float16) for shape in ((1, 6, 6, 8), (3, 3, 8, 20))]
    model = miopen_ir.load(path, device="opencl", arch="gfx1100", matrix_instructions=True)
    windows = np.lib.stride_tricks.sliding_window_view(inputs[0].astype(np.float32), (3, 3), (1, 2))
    expected = np.maximum(np.einsum("nhwcyx,yxck->nhwk", windows, inputs[1].astype(np.float32)), 0)
    np.testing.assert_array_equal(model.run(inputs)[0], expected)


@needs_nvrtc
@pytest.mark.parametrize("row", NVIDIA_ROWS, ids=name_of)
def test_nvrtc_takes_the_instruction(row):
    problem, options = layer_for(row)
    ptx, log = compile_with_nvrtc(
        compile_problem(problem, in_cuda(options)).source, "sm_80", "--ptxas-options=-v"
    )
    assert row.spelling in ptx
    assert " 0 bytes stack frame" in log
    assert "exchange" not in ptx


def assembly(source, *flags):
    clang = os.environ.get("CLANG") or shutil.which("clang") or shutil.which("clang-15")
    if not clang:
        pytest.skip("Clang is not installed")
    command = [clang, "-x", "cl", "-cl-std=CL1.2", "-O1", "-w", "-S", "-o", "-", *flags, "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    version = re.search(r"version (\d+)", subprocess.check_output([clang, "--version"], text=True))
    if done.returncode and int(version[1]) < 19 and {"-mcpu=gfx942", "-mcpu=gfx1100"} & set(flags):
        pytest.skip("this Clang is too old for the chip")
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


@pytest.mark.long
@pytest.mark.parametrize("row", GPU_INSTRUCTIONS, ids=name_of)
def test_clang_takes_the_instruction(row):
    source = compile_problem(*layer_for(row)).source
    if row in NVIDIA_ROWS:
        flags = [
            "-target",
            "nvptx64--nvidiacl",
            "-march=sm_80",
            "-Xclang",
            "-target-feature",
            "-Xclang",
            "+ptx70",
        ]
        assert row.spelling in assembly(source, *flags)
        return
    chip = next(name for name, chip in CHIPS.items() if row.family in chip.instructions)
    text = assembly(source, "-target", "amdgcn-amd-amdhsa", f"-mcpu={chip}", "-nogpulib")
    assert f"v_{row.name}" in text
