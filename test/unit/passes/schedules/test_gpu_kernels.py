"""The GPU schedule's corners on the device, and through real GPU compilers."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from miopen_ir.compiler import compile_problem
from miopen_ir.errors import Error
from miopen_ir.model.options import Options
from miopen_ir.model.problem_text import problem_from_text
from miopen_ir.verification import make_arrays
from miopen_ir.verification.running import run_and_verify

LAYER = "conv batch=2 in_channels=11 out_channels=20 input_size=9,7 filter_size=3,3 padding=1,1,1,1"
BENCHMARKS = Path(__file__).resolve().parents[4] / "benchmarks"


def load(device, text, perf_config=None, **limits):
    problem = problem_from_text(text)
    options = Options(arch="gpu", perf_config=perf_config, device=replace(device.target, **limits))
    return problem, device.load(compile_problem(problem, options))


@pytest.mark.parametrize(
    ("text", "perf_config"),
    [
        (LAYER, "256,128,128,8,4,4"),
        (LAYER + " direction=backward_data dilation=2,1", "6,9,4,5,3,1"),
        # Here the padding of the input's columns is stored, so it must not be read as real data.
        ("conv batch=1 in_channels=9 out_channels=9 input_size=10 filter_size=1 padding=0,3", "4,8,8,4,2,2"),
    ],
)
def test_chosen_tiles(device, text, perf_config):
    report = run_and_verify(*load(device, text, perf_config), integers=True)
    assert report.ok, report


def test_a_small_device_splits_k_and_gives_the_same_bits_each_time(device):
    text = LAYER.replace("batch=2", "batch=16") + " direction=backward_weight"
    problem, executable = load(device, text, compute_units=16, local_memory=16 * 1024, max_work_group=64)
    assert [launch.local_size for launch in executable.function.launches] == [(64,), (64,)]
    assert run_and_verify(problem, executable).ok
    results = set()
    for _ in range(3):
        arrays = make_arrays(problem)
        executable.run(arrays)
        results.add(arrays["filter"].tobytes())
    assert len(results) == 1


def test_a_matrix_vector_product_shares_k_among_neighbouring_items(device):
    problem, executable = load(device, "gemm m=37 n=1 k=301")
    assert "vector=k" in executable.function.perf_config
    assert "split_k=32" in executable.function.perf_config
    assert run_and_verify(problem, executable, integers=True).ok


@pytest.fixture
def static(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module("gpu_static")


def usage_of(static, chip, perf_config):
    problem = problem_from_text(
        "conv batch=64 in_channels=128 out_channels=128 input_size=28,28 filter_size=3,3 padding=1,1,1,1"
    )
    try:
        _, (usage,) = static.measure(problem, chip, Options(arch=chip, perf_config=perf_config))
    except Error as error:
        if "is missing; install" not in str(error):
            raise
        pytest.skip(str(error))
    return usage


@pytest.mark.parametrize("chip", ["gfx908", "sm_90"])
def test_a_real_gpu_compiler_keeps_the_tile_in_registers(static, chip):
    usage = usage_of(static, chip, "256,128,128,16,4,4")
    assert usage.spills == 0
    assert usage.registers > 64
    # Each slab has 1024 products, and 64 local loads.
    assert 0.65 <= static.density(usage, matrix_instructions=False) < 1024 / (1024 + 64)


@pytest.mark.long
def test_accumulation_registers_count_as_spills_only_if_they_hold_spills(static):
    usage = usage_of(static, "gfx908", "matrix:instruction=mfma_f32_32x32x2f32")
    assert static.count("v_accvgpr", usage.whole) > 0
    assert usage.spills == 0
    assert usage_of(static, "gfx908", "64,128,128,4,4,4").spills > 0  # An item has 256 sums.
