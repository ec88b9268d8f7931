"""The command for whoever has a GPU, with PoCL or a stand-in for CuPy in place of one."""

import json
import os
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from c_programs import needs
from cuda_programs import compile_with_nvrtc, needs_nvrtc
from gpu_cases import Recipe, accepted_range, checks, problem_case, race_of, races, resnet50_layers
from gpu_packing import pack
from gpu_runner.bundle import Bundle
from gpu_runner.checking import outside_range
from gpu_runner.report import Report
from gpu_runner.workers import run_jobs
from random_problems import KINDS_OF_DATA, random_problem

from miopen_ir.instructions import Scope, instructions_of
from miopen_ir.model.dtypes import DType
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Direction
from miopen_ir.model.problem_text import problem_from_text
from miopen_ir.model.target import CHIPS
from miopen_ir.verification import make_arrays, reference
from miopen_ir.verification.arrays import logical_view
from miopen_ir.verification.running import TEST_SCALARS

ROOT = Path(__file__).resolve().parents[2]
COMMAND = ROOT / "benchmarks" / "gpu_check"
STAND_IN = ROOT / "test" / "cuda_on_cpu"
TARGET = replace(CHIPS["sm_80"], compute_units=4)
FACTS = {"Compiled for": "sm_80"}

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")


def python(*words, folder, **environment):
    command = [sys.executable, *map(str, words)]
    variables = os.environ | environment
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=1500)


def run_elsewhere(bundle, *flags, also_without=()):
    """Runs a bundle where nothing can be imported that a machine with NumPy, CuPy and PyTorch would lack."""
    hidden = bundle.parent / "hidden"
    hidden.mkdir(exist_ok=True)
    for name in ("miopen_ir", "xdsl", "pyopencl", "ml_dtypes", "lark", *also_without):
        (hidden / f"{name}.py").write_text(f"raise ModuleNotFoundError('no module named {name}')")
    path = os.pathsep.join(map(str, [hidden, STAND_IN]))
    done = python(bundle, "--jobs=1", *flags, folder=bundle.parent, PYTHONPATH=path)
    assert "Traceback" not in done.stderr, done.stderr
    report = bundle.parent / "gpu-report.md"
    return done, report.read_text() if report.exists() else None


def small_case(text, target):
    return problem_case(problem_from_text(text), Options(device=target, perf_config="16,8,8,4,2,2"), seed=0)


def plant(bundle, faults):
    """Changes the CUDA of some cases. `faults` has the old and the new text, by the index of the case."""
    with zipfile.ZipFile(bundle) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    for index, (old, new) in faults.items():
        case = json.loads(files[f"cases/{index}.json"])
        assert old in case["sources"]["cuda"]
        case["sources"]["cuda"] = case["sources"]["cuda"].replace(old, new, 1)
        files[f"cases/{index}.json"] = json.dumps(case)
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


@needs("g++")
def test_a_bundle_runs_elsewhere_and_reports_each_planted_fault(tmp_path):
    barrier = "__syncthreads();"
    faults = {
        0: (barrier, ""),
        1: (barrier, barrier + "__builtin_trap();"),
        2: (barrier, barrier + "c[81] = 0;"),
        3: (barrier, barrier + "((ushort *)a)[0] = 1;"),
    }
    recipes = [Recipe("GEMMs", partial(small_case, "gemm m=9 n=9 k=12 dtype=bf16"))] * (len(faults) + 1)
    pack(tmp_path / "bundle.pyz", recipes, TARGET, ["opencl", "cuda"], FACTS)
    plant(tmp_path / "bundle.pyz", faults)
    done, report = run_elsewhere(tmp_path / "bundle.pyz", also_without=["torch"])
    assert done.returncode == 1
    assert "| all | 1 | 4 | 0 |" in done.stdout and "Route: cuda" in report and "Peer: none" in report
    expected = ["elements of c are wrong", "its process ended", "past the end of c", "a should only be read"]
    for failure, message in zip(report.split("\nCase ")[1:], expected, strict=True):
        assert message in failure and "gemm" in failure and "16,8,8,4,2,2" in failure


@pytest.mark.long
@needs("g++")
@needs_torch
def test_races_check_their_results_and_report_both_times(tmp_path):
    layer = ConvProblem(
        batch=2,
        in_channels=16,
        out_channels=24,
        input_size=(8, 8),
        filter_size=(3, 3),
        stride=(2, 2),
        padding=[(1, 1)] * 2,
    )
    recipes = [
        race_of(replace(layer, direction=direction, dtype=dtype))
        for dtype in (DType.F32, DType.F16)
        for direction in (Direction.FORWARD, Direction.BACKWARD_DATA, Direction.BACKWARD_WEIGHT)
    ]
    cases = pack(tmp_path / "bundle.pyz", [*recipes, recipes[0]], TARGET, ["cuda"], FACTS)
    assert [case["perf_config"].startswith("matrix") for case in cases[:6]] == [False] * 3 + [True] * 3
    plant(tmp_path / "bundle.pyz", {6: ("threadIdx.x", "threadIdx.x / 2")})
    done, report = run_elsewhere(tmp_path / "bundle.pyz", "--torch-device=cpu")
    assert done.returncode == 1
    assert report.count("| 16>24 8x8 3x3/2 |") == 6 and report.count("differs from PyTorch's") == 1
    assert "| f32 forward | 1 | 1 | 0 |" in report and "on the CPU" in report


@pytest.mark.long
@needs("g++")
@needs_nvrtc
def test_packed_checks_of_every_kind_pass_through_cuda(tmp_path):
    flags = ["--arch=sm_90", "--checks=33", "--races=0", "--jobs=2"]
    done = python(COMMAND, "--pack=h100.pyz", *flags, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    done, report = run_elsewhere(tmp_path / "h100.pyz", "--minutes=24", also_without=["torch"])
    assert done.returncode == 0 and "| all | 33 | 0 | 0 |" in report, report
    bundle = Bundle(tmp_path / "h100.pyz")
    for index, case in enumerate(bundle.manifest["cases"]):
        if case["kind"].startswith("mma"):
            assert "mma.sync" in compile_with_nvrtc(bundle.case(index)["sources"]["cuda"]).ptx, case
    assert report.count("\n| mma_") == 4


@pytest.mark.long
@needs_torch
def test_the_one_command_on_opencl(tmp_path):
    flags = ["--checks=8", "--races=2", "--batch=1", "--torch-device=cpu", "--jobs=1"]
    done = python(COMMAND, *flags, folder=tmp_path, PYOPENCL_CTX="Portable")
    assert done.returncode == 0, done.stderr
    report = (tmp_path / "gpu-report.md").read_text()
    assert "Route: opencl" in report and "| all | 8 | 0 | 0 |" in report and "## Each race" in report


def test_with_no_gpu_a_bundle_says_what_it_needs(tmp_path):
    pack(tmp_path / "bundle.pyz", [], TARGET, ["opencl", "cuda"], FACTS)
    done, report = run_elsewhere(tmp_path / "bundle.pyz", also_without=["cupy"])
    assert (done.returncode, report) == (1, None)
    assert done.stderr.startswith("error: found no GPU (opencl: no module named pyopencl; cuda: no module")


@pytest.mark.parametrize("seed", range(30))
def test_the_accepted_range_holds_the_reference_and_little_else(seed):
    problem = random_problem(seed)
    settings = list(KINDS_OF_DATA.values())[seed % len(KINDS_OF_DATA)]
    before, result = make_arrays(problem, seed, **settings), problem.result
    low, high = (end.astype(float) for end in accepted_range(problem, before, "integers" in settings))
    right = before[result.name].copy()
    views = {name: logical_view(tensor, before[name]) for name, tensor in problem.tensors.items()}
    logical_view(result, right)[...] = reference.compute(problem, views, TEST_SCALARS)
    right = right.astype(float)
    assert outside_range("y", right, low, high) is None
    at = np.nanargmax(np.abs(right))
    right[at] += max(abs(right[at]), 1) * (1e-3 if result.dtype.itemsize == 4 else 0.3)
    assert f"element {at} is" in outside_range("y", right, low, high)


def test_a_job_that_hangs_fails_and_those_after_the_deadline_do_not_run():
    (outcome,) = run_jobs(time.sleep, [60], 1, time.monotonic() + 30, patience=0.2)
    assert outcome == (60, {"failure": "it had not finished after 0.2 s"})
    assert not list(run_jobs(time.sleep, [60, 60], 1, time.monotonic() + 0.2))


def test_a_report_with_checks_that_did_not_run_is_not_a_pass():
    layer = {"name": "a layer", "dtype": "f16", "flops": 4e9}
    cases = [{"kind": "GEMMs"}] * 2 + [{"kind": "f16 forward", "layer": layer, "perf_config": "tiles"}] * 3
    outcomes = {0: {}, 2: {"ours": 0.002, "peer": 0.001}, 3: {"ours": 0.001, "peer": 0.002}}
    report = Report(cases, {}, outcomes)
    assert not report.ok and "| GEMMs | 1 | 0 | 1 |" in str(report)
    assert "| f16 forward | 2 | 0 | 1 | 1.00 | 0.50 | 0.5 |" in str(report)
    assert "| a layer | f16 forward | 2.000 | 1.000 | 0.50 | 2.00 | `tiles` |" in str(report)
    assert replace(report, outcomes=outcomes | {1: {}}).ok


def test_the_cases_cover_each_kind_and_all_of_resnet50():
    assert len(resnet50_layers(1)) == 23 and len(races(1000, 1)) == 136
    instructions = {row.name for row in instructions_of(CHIPS["gfx942"], Scope.WAVE)}
    kinds = {recipe.kind for recipe in checks(20, CHIPS["gfx942"])}
    assert instructions < kinds and len(kinds - instructions) == 6
