import os
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from api_support import integers, plain_conv, python
from c_programs import needs

import miopen_ir
from miopen_ir import DeviceError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.network import Network, Step
from miopen_ir.model.plan import Buffer, Function, Launch, Plan, Program
from miopen_ir.runtime import open_device, preferred_device, processor
from miopen_ir.runtime.native import libraries
from miopen_ir.tools import gen

pytestmark = needs("cc")

GROUPS = 64
# `count` adds one to what the mirrored work-group of the launch before has written, and notes its thread.
SOURCE = f"""
unsigned long pthread_self(void);
int usleep(unsigned);
void part_of_count(void *const *arguments, char *local, long first, long end) {{
  const int *before = arguments[0];
  int *after = arguments[1], *threads = arguments[2];
  for (long group = first; group < end; group++) {{
    if (threads[group] == 0) usleep(1000);
    after[group] = before[{GROUPS - 1} - group] + 1;
    threads[group] = pthread_self() >> 12 | 1;
  }}
}}
"""


def program(source=SOURCE, pairs=1):
    buffers = tuple(Buffer(name, "inout", DType.I32, (GROUPS,)) for name in ("a", "b", "threads"))
    pair = [Launch("count", (*names, "threads"), (GROUPS,), (1,)) for names in ("ab", "ba")]
    return Program(source, Plan((Function("counting", buffers, tuple(pair * pairs)),)))


def counted(pairs=1, device="native"):
    """Checks the counts, and returns the number of threads that took part."""
    arrays = {name: np.zeros(GROUPS, np.int32) for name in ("a", "b", "threads")}
    once = program()
    first_only = replace(once.plan.functions[0], launches=once.plan.functions[0].launches[:1])
    open_device(device).load(replace(once, plan=Plan((first_only,)))).run(arrays)
    threads = len(set(arrays["threads"]))
    open_device(device).load(program(pairs=pairs)).run(arrays)
    assert set(arrays["a"]) == {2 * pairs}
    return threads


IN_A_NEW_PROCESS = f"""
import runpy, sys
sys.path.insert(0, {os.path.dirname(__file__) + "/../../.."!r})
counted = runpy.run_path({__file__!r})["counted"]
"""


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """A new cache, and a compiler that counts its runs. The function forgets what is loaded, and counts."""
    log, compiler = tmp_path / "log", tmp_path / "counting cc"
    log.touch()
    compiler.write_text(f'#!/bin/sh\necho >> "{log}"\nexec cc "$@"\n')
    compiler.chmod(0o700)
    monkeypatch.setenv("CC", f"'{compiler}'")
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path / "cache"))
    device = open_device("native")

    def builds_of_one_load():
        log.write_text("")
        libraries._load.cache_clear()
        device.load(program())
        return len(log.read_text())

    return builds_of_one_load


def test_a_launch_starts_only_when_the_one_before_is_over():
    counted(pairs=500)


def test_each_launch_is_timed_whichever_thread_runs_it():
    source = "int usleep(unsigned); void part_of_nap(void *a, char *b, long c, long d) { usleep(2000); }"
    launches = tuple(Launch("nap", (), (groups,), (1,)) for groups in (2, 1, 0, 2, 1))
    step = Step(Program(source, Plan((Function("naps", (), launches),))), {})
    seconds = open_device("native").load_network(Network("naps", {}, {}, [step])).time_launches({})
    assert seconds.pop(2) == 0
    assert min(seconds) >= 0.002


def test_calls_from_several_threads_with_small_stacks():
    x, w = integers(2, 8, 12, 12), integers(16, 8, 3, 3)
    layer, expected = miopen_ir.Conv(w, padding=1, device="native"), plain_conv(x, w, padding=1)
    layer(x)
    before = threading.stack_size(128 * 1024)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda scale: layer(x * scale), range(20)))
    finally:
        threading.stack_size(before)
    for scale, result in enumerate(results):
        np.testing.assert_array_equal(result, scale * expected)


def test_it_follows_omp_num_threads_works_after_a_fork_and_never_starts_opencl():
    code = """
import os
assert counted() == 3
if (child := os.fork()) == 0:
    os._exit(counted())
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
assert "pyopencl" not in sys.modules
"""
    python(IN_A_NEW_PROCESS + code, OMP_NUM_THREADS=3)


def test_it_uses_the_threads_of_pytorch():
    pytest.importorskip("torch")
    code = """
import os, torch
torch.set_num_threads(3)
torch.ones(2**20).exp()
before = set(os.listdir("/proc/self/task"))
assert counted() == 3
assert set(os.listdir("/proc/self/task")) == before
torch.set_num_threads(1)
assert counted() == 1
"""
    python(IN_A_NEW_PROCESS + code)


def test_a_library_is_built_once_for_each_kind_of_processor(builds, monkeypatch):
    assert (builds(), builds()) == (1, 0)
    fewer = frozenset(sorted(processor.features())[1:])
    monkeypatch.setattr(processor, "features", lambda: fewer)
    assert (builds(), builds()) == (1, 0)


def test_a_damaged_library_is_built_again(builds, tmp_path):
    builds()
    for entry in (tmp_path / "cache" / "libraries").iterdir():
        entry.write_bytes(entry.read_bytes()[:2000])
    assert (builds(), builds()) == (1, 0)


@pytest.mark.parametrize(("folder", "mode"), [(".", 0o777), ("libraries", 0o777), ("libraries", 0o770)])
def test_a_folder_that_others_can_write_is_not_used(builds, tmp_path, folder, mode):
    builds()
    (tmp_path / "cache" / folder).chmod(mode)
    with pytest.warns(UserWarning, match="other users can write to"):
        assert (builds(), builds()) == (1, 1)


def test_a_file_that_others_can_write_is_replaced(builds, tmp_path):
    builds()
    for entry in (tmp_path / "cache" / "libraries").iterdir():
        entry.chmod(entry.stat().st_mode | stat.S_IWOTH)
    assert (builds(), builds()) == (1, 0)


def test_a_failed_build_shows_the_log_and_keeps_only_the_source(builds, tmp_path):
    before = set((tmp_path / "cache" / "libraries").iterdir())
    device = open_device("native")
    device.start_build(program("#error on purpose"))
    with pytest.raises(DeviceError, match=r"(?s)cannot build the kernel; its source is saved.*on purpose"):
        device.load(program("#error on purpose"))
    assert set((tmp_path / "cache" / "libraries").iterdir()) == before
    assert [file.read_text() for file in (tmp_path / "cache").glob("failed-*.c")] == ["#error on purpose"]


@pytest.mark.parametrize(
    ("compiler", "message"),
    [
        ("no-such-cc", "'no-such-cc', which CC names, was not found"),
        ("'cc", "cannot read"),
        ("true", "no library"),
    ],
)
def test_a_compiler_that_does_not_work_is_named(compiler, message, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(DeviceError, match=message):
        miopen_ir.gemm(integers(2, 2), integers(2, 2), device="native")


def test_what_is_for_a_gpu_or_for_opencl_is_refused():
    with pytest.raises(miopen_ir.Error, match="GPU"):
        miopen_ir.gemm(integers(64, 64), integers(64, 64), device="native", arch="gpu")
    compiled = miopen_ir.compile(miopen_ir.GemmProblem(m=2, n=2, k=2), arch="cpu")
    with pytest.raises(DeviceError, match="is OpenCL C"):
        open_device("native").load(Program(compiled.source, compiled.plan))


def test_the_preferred_device_is_native_where_there_is_a_compiler(monkeypatch, device):
    for variable in ("MIOPEN_IR_DEVICE", "PYOPENCL_CTX", "CC"):
        monkeypatch.delenv(variable, raising=False)
    opencl = open_device("opencl")
    assert preferred_device(consider_gpus=False) is open_device("native")
    assert preferred_device("gpu") is open_device() is opencl
    monkeypatch.setenv("CC", "no-such-cc")
    assert preferred_device() is opencl
    monkeypatch.setenv("CC", shutil.which("false"))
    with pytest.warns(UserWarning, match="using OpenCL, because the C compiler"):
        assert preferred_device(consider_gpus=False) is opencl


@pytest.mark.parametrize("flags", [[], ["--perf_config", "16,16,16,4,4,4"], ["-c"]])
def test_load_takes_opencl_for_the_tiles_of_a_gpu(flags, tmp_path, monkeypatch):
    monkeypatch.setattr("miopen_ir.runtime.discovery._GPU_FILES", ())
    for variable in ("MIOPEN_IR_DEVICE", "PYOPENCL_CTX"):
        monkeypatch.delenv(variable, raising=False)
    path = str(tmp_path / "gemm.mlir")
    assert gen.main(["--operation", "gemm", "-m", "4", "-n", "4", "-k", "4", "-o", path, *flags]) == 0
    model, a = miopen_ir.load(path), integers(1, 4, 4)
    np.testing.assert_array_equal(model.run([a, a, np.zeros_like(a)])[-1], a @ a)
    assert (model._device is open_device("native")) == (not flags)
