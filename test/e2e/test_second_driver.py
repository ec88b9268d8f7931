"""Every schedule on Intel's CPU runtime, so that no kernel leans on what only PoCL allows.

`scripts/setup.sh --all` installs the runtime where no other test or program finds it.
"""

import sys
from pathlib import Path

import pytest
from api_support import TEST_FOLDER_ON_PATH, python

LIBRARY = Path(sys.prefix, "intel-opencl/lib/libintelocl.so")

IMAGE = "conv batch=2 in_channels=5 out_channels=18 input_size=9,10 filter_size=3,3 padding=1,1,1,1"
DEPTHWISE = "conv batch=2 in_channels=6 out_channels=6 groups=6 input_size=7,19 filter_size=3,3"
WINOGRAD = "winograd:lanes=8,vector=m,rows=5,vectors=2,m_per_block=16,n_per_block=5,k_per_block=32,tile=4"
CASES = [
    (f"{IMAGE} bias activation=relu", "cpu", None),
    (f"{IMAGE} direction=backward_data stride=2,2 dtype=f16", "cpu", None),
    (f"{IMAGE} direction=backward_weight dtype=bf16", "cpu", None),
    (IMAGE, "cpu:8", WINOGRAD),
    (DEPTHWISE, "cpu", None),
    (f"{IMAGE} dtype=i8", "gpu", None),
    (f"{IMAGE} direction=backward_weight", "gpu", "v2:8,8,16,8,2,2,3"),
]

# Warnings are errors here, because this driver writes a log for every build.
RUN_CASES = f"""
{TEST_FOLDER_ON_PATH}
import signal, warnings
from api_support import integers, plain_conv
from miopen_ir import Conv
from miopen_ir.loader import load_problem
from miopen_ir.model.options import Options
from miopen_ir.model.problem_text import problem_from_text
from miopen_ir.verification.running import run_and_verify

warnings.simplefilter("error", UserWarning)
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
for text, arch, perf_config in {CASES}:
    problem = problem_from_text(text)
    report = run_and_verify(problem, load_problem(problem, Options(arch=arch, perf_config=perf_config)))
    assert report.ok, f"{{text}}: {{report}}"

both, w = integers(2, 6, 9), integers(3, 3, 1)
expected = both.copy()
expected[:, 3:] = plain_conv(both[:, :3], w)
Conv(w)(both[:, :3], out=both[:, 3:])
assert (both == expected).all()
signal.raise_signal(signal.SIGUSR1)
"""

# Plain PyOpenCL decides whether the runtime knows this processor, so that no fault of ours can skip the test.
CAN_BUILD = """
import pyopencl as cl
try:
    [intel] = [platform for platform in cl.get_platforms() if "Intel" in platform.name]
    cl.Program(cl.Context(intel.get_devices()), "kernel void empty(void) {}").build()
except (cl.Error, ValueError) as error:
    print(error)
"""


def test_a_short_set_of_problems_on_intels_runtime(tmp_path):
    if not LIBRARY.exists():
        pytest.skip("Intel's OpenCL runtime is not installed")
    (tmp_path / "intel.icd").write_text(f"{LIBRARY}\n")
    only_intel = {"OCL_ICD_VENDORS": tmp_path, "PYOPENCL_CTX": "Intel(R) OpenCL"}
    if failure := python(CAN_BUILD, PYOPENCL_NO_CACHE=1, **only_intel).stdout:
        pytest.skip(f"Intel's runtime does not work on this processor: {failure}")
    done = python(RUN_CASES, **only_intel)
    assert (done.stdout, done.stderr) == ("handled\n", "")
