"""A loaded model takes no more memory than in ONNX Runtime, and running it takes no more still."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from small_models import RELU_MATMUL, written

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a process's memory is read from /proc")

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
NOISE_MIB = 1

THOUSAND_RUNS = """
import sys, numpy, miopen_ir
from footprint import megabytes

inputs = [numpy.ones((1024, 4), "f"), numpy.ones((4, 8), "f")]
model = miopen_ir.load(sys.argv[1], device=sys.argv[2])
for count in (50, 1000):
    before = megabytes("VmRSS")
    for _ in range(count):
        model.run(inputs)
print(megabytes("VmRSS") - before)
"""


@pytest.mark.parametrize("device", ["native", pytest.param("opencl", marks=pytest.mark.long)])
def test_a_thousand_runs_do_not_grow_the_process(device, tmp_path):
    script = f"import sys; sys.path.append({str(BENCHMARKS)!r})" + THOUSAND_RUNS
    command = [sys.executable, "-c", script, written(tmp_path, RELU_MATMUL), device]
    assert float(subprocess.check_output(command)) < NOISE_MIB


@pytest.mark.long
def test_resnet_50_at_batch_8_peaks_no_higher_than_in_onnx_runtime(tmp_path, monkeypatch):
    for needed in ("torch", "onnx", "onnxruntime"):
        pytest.importorskip(needed)
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.setenv("MIOPEN_IR_DEVICE", "native")
    measure_memory = runpy.run_path(str(BENCHMARKS / "footprint.py"))["measure_memory"]
    theirs, cold, warm = measure_memory("resnet50", tmp_path, runs=10).values()
    assert max(cold.peak, warm.peak) <= theirs.peak
    assert warm.growth < NOISE_MIB
