"""The runtime alone, on a program written by hand."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from api_support import TEST_FOLDER_ON_PATH, python
from hand_written_program import ONE, SOURCE, arrays, program

from miopen_ir import ArgumentError, DeviceError, DType
from miopen_ir.model.plan import Buffer, Plan, Program
from miopen_ir.runtime import list_devices, open_device


def test_a_plan_runs_in_order_with_its_scalars(device):
    given = arrays(1, 10)
    seconds = device.load(program()).run(given, {"alpha": 0.5})
    assert given["y"].tolist() == [11] * 8
    assert seconds > 0


@pytest.mark.parametrize("way", ["polling", "sleeping", "reading back"])
def test_a_result_is_whole_however_it_is_waited_for(device, monkeypatch, way):
    monkeypatch.setattr("miopen_ir.runtime.opencl.waiting.POLLING_SECONDS", 60 if way == "polling" else 0)
    monkeypatch.setattr(device.launcher, "writes_in_place", device.writes_in_place and way != "reading back")
    given = arrays(1, 10, 2**20)
    device.load(program(2**20)).run(given, ONE)
    assert given["y"][-1] == 22 and (given["y"] == 22).all()


def test_prepared_buffers_are_not_remade_and_survive_other_runs(device):
    executable = device.load(program())
    prepared = executable.prepare({"w": np.full(8, 100, np.float32)})
    executable.run(arrays(5, 5), ONE)
    given = arrays(np.nan, 1)
    executable.run(given, ONE, prepared)
    assert given["y"].tolist() == [202] * 8


def test_threads_share_kernels_and_scratch_without_mixing_results(device):
    executables = {size: device.load(program(size)) for size in (64, 4096)}

    def is_right(value):
        size = 64 if value % 3 else 4096
        given = arrays(value, value, size)
        executables[size].run(given, ONE)
        return (given["y"] == 4 * value).all()

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(is_right, range(600)))


def test_scratch_is_reused_and_what_is_kept_is_bounded(device, monkeypatch):
    assert device.launcher.scratch([4096, 64])[0] is device.launcher.scratch([1024])[0]
    monkeypatch.setattr("miopen_ir.runtime.opencl.launcher.KEPT_SCRATCH_BYTES", 10_000)
    assert device.launcher.scratch([20_000])[0] is not device.launcher.scratch([20_000])[0]
    device.launcher.scratch([9000])
    device.launcher.scratch([4000, 4000])
    assert sum(size for size, _ in device.launcher._scratch) <= 10_000


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (None, "'y' needs a NumPy array"),
        (np.zeros(7, np.float32), "'y' needs 8 contiguous"),
        (np.zeros(16, np.float32)[::2], "'y' needs 8 contiguous"),
        (np.zeros(8), "'y' holds float32, not float64"),
        (np.frombuffer(bytes(32), np.float32), "read-only"),
    ],
)
def test_an_array_that_a_kernel_would_overrun_is_refused(device, wrong, message):
    with pytest.raises(ArgumentError, match=message):
        device.load(program()).run(arrays(1, 1) | {"y": wrong}, ONE)


def test_arrays_that_overlap_get_buffers_that_do_not(device, monkeypatch):
    wrapped, make_buffer = [], cl.Buffer

    def noting_buffer(context, flags, size, memory=None):
        if flags & cl.mem_flags.USE_HOST_PTR:
            assert not any(np.may_share_memory(memory, other) for other in wrapped)
            wrapped.append(memory)
        return make_buffer(context, flags, size, memory)

    monkeypatch.setattr(cl, "Buffer", noting_buffer)
    whole = np.arange(12, dtype=np.float32)
    expected = 2 * (whole[:8] + whole[4:])
    device.load(program()).run({"w": whole[:8], "x": whole[4:], "y": whole[2:10]}, ONE)
    assert (whole[2:10] == expected).all()
    assert len(wrapped) == (3 if device.shares_host_memory else 0)


def test_a_missing_scalar_is_named(device):
    with pytest.raises(ArgumentError, match="scalar 'alpha'"):
        device.load(program()).run(arrays(1, 1))


def test_a_build_failure_shows_the_log_and_saves_the_source(device):
    source = SOURCE.replace("2 *", "no_such_name *")
    with pytest.raises(DeviceError, match="no_such_name") as failure:
        device.load(program(source=source))
    assert Path(re.search(r"saved in (.*)", str(failure.value))[1]).read_text() == source


def test_buffers_that_fit_only_one_at_a_time_are_refused_with_their_sizes(device):
    size = device.queue.device.max_mem_alloc_size
    count = device.queue.device.global_mem_size // size + 1
    buffers = tuple(Buffer(f"b{index}", "scratch", DType.I8, (size,)) for index in range(count))
    plan = Plan((replace(program().plan.functions[0], buffers=buffers),))
    with pytest.raises(DeviceError, match=r"too large: it needs [\d.]+ .iB \(b0 [\d.]+ .iB, "):
        device.load(Program(SOURCE, plan))


def test_devices_are_chosen_by_number_name_or_object(device):
    [line] = [line for line in list_devices() if device.name in line]
    assert open_device(line.split()[0]) is device
    assert open_device(f":{device.name.upper()}") is device
    assert open_device(device.queue.device) is device
    assert open_device(device.queue).queue == device.queue
    for spec in ("9", "0:9", "no such platform"):
        with pytest.raises(DeviceError, match=f"matches '{spec}'; there are: 0:0"):
            open_device(spec)


def test_a_device_that_cannot_build_is_reported_with_what_to_install(tmp_path):
    code = """
        import miopen_ir.runtime
        import numpy as np
        a = np.ones((2, 2), "f")
        for attempt in (miopen_ir.runtime.open_device, lambda: miopen_ir.gemm(a, a)):
            try: attempt()
            except miopen_ir.DeviceError as error: print(error)
    """
    done = python(code, MIOPEN_IR_CACHE_DIR=tmp_path, PYOPENCL_BUILD_OPTIONS="-no-such-option")
    assert len(re.findall("cannot build and run a trial kernel: .*; install .*pocl", done.stdout)) == 2


def test_with_no_driver_the_message_says_what_to_install(tmp_path):
    code = """
        import miopen_ir.runtime
        print(len(miopen_ir.list_devices()))
        try: miopen_ir.runtime.open_device()
        except miopen_ir.DeviceError as error: print(error)
    """
    count, _, message = python(code, OCL_ICD_VENDORS=tmp_path).stdout.partition("\n")
    if count != "0":
        pytest.skip("PyOpenCL finds a driver of its own")
    assert re.match(r"no OpenCL device found; .*miopen-ir\[pocl\]", message)


def pocl_threads(device, cores, **variables):
    """The compute units, and the cores of each thread that is pinned, in a process kept to `cores`."""
    if "Portable" not in device.driver:
        pytest.skip("the device is not PoCL's")
    code = f"""
        import os
        os.sched_setaffinity(0, {cores})
        from miopen_ir.runtime import open_device
        environment = dict(os.environ)
        units = open_device().target.compute_units
        assert os.environ == environment and os.sched_getaffinity(0) == set({cores})
        masks = [sorted(os.sched_getaffinity(int(thread))) for thread in os.listdir("/proc/self/task")]
        print([units, sorted(mask for mask in masks if mask != {cores})])
    """
    return json.loads(
        python(code, **{"POCL_MAX_PTHREAD_COUNT": None, "POCL_AFFINITY": None} | variables).stdout
    )


def test_pocl_keeps_to_the_affinity_mask(device):
    assert pocl_threads(device, [max(os.sched_getaffinity(0))]) == [1, []]


def test_pocls_threads_are_pinned_unless_the_user_says_otherwise(device):
    cores = sorted(os.sched_getaffinity(0))[-2:]
    if len(cores) < 2:
        pytest.skip("there is only one core")
    assert pocl_threads(device, cores) == [2, [[core] for core in cores]]
    assert pocl_threads(device, cores, POCL_AFFINITY=0) == [2, []]
    assert pocl_threads(device, cores, POCL_MAX_PTHREAD_COUNT=1) == [1, []]


RUN_IN_A_NEW_PROCESS = f"""
{TEST_FOLDER_ON_PATH}
from hand_written_program import *
from miopen_ir.runtime import open_device
given = arrays(1, 2); device = open_device(); device.load(program()).run(given, ONE)
print(given["y"][0], device.shares_host_memory)
"""


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="oclgrind is not installed")
def test_a_device_with_memory_of_its_own_gets_copies():
    done = python(RUN_IN_A_NEW_PROCESS, "oclgrind", PYOPENCL_CTX=None)
    assert (done.stdout, done.stderr) == ("6.0 False\n", "")


def test_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / "home").touch()  # permissions would not stop root
    (tmp_path / "tmp").mkdir()
    unset = dict.fromkeys(("MIOPEN_IR_CACHE_DIR", "XDG_CACHE_HOME", "POCL_CACHE_DIR"))
    done = python(RUN_IN_A_NEW_PROCESS, HOME=tmp_path / "home", TMPDIR=tmp_path / "tmp", **unset)
    assert done.stdout.startswith("6.0") and done.stderr == ""
    assert not list((tmp_path / "tmp").iterdir())


def test_on_a_full_disk_the_drivers_caches_move_or_the_message_says_so(tmp_path):
    code = """
        import shutil, miopen_ir.runtime.opencl.environment as environment
        real = shutil.disk_usage
        def report(full):
            shutil.disk_usage = lambda path: real(path)._replace(free=0) if full(path) else real(path)
            environment._settings.cache_clear()
            try: print(environment._settings())
            except environment.DeviceError as error: print(error)
        report(lambda path: "full-home" in path.parts)
        report(lambda path: True)
    """
    done = python(code, XDG_CACHE_HOME=tmp_path / "full-home", TMPDIR=tmp_path, POCL_CACHE_DIR=None)
    moved, refused = done.stdout.splitlines()
    assert f"'PYOPENCL_NO_CACHE': '1', 'POCL_CACHE_DIR': '{tmp_path}/miopen-ir-pocl-" in moved
    assert "set POCL_CACHE_DIR" in refused


def test_an_interrupt_waits_for_the_kernels_that_write_the_callers_memory(device, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pyopencl.enqueue_copy", interrupt)
    monkeypatch.setattr("miopen_ir.runtime.opencl.executable.wait_closely", interrupt)
    given = arrays(1, 1, 2**20)
    with pytest.raises(KeyboardInterrupt):
        device.load(program(2**20)).run(given, ONE)
    assert given["y"][-1] == 4 or not device.shares_host_memory
