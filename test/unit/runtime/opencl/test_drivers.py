"""Drivers with faults and limits that the one at hand lacks, played by that one."""

from types import SimpleNamespace

import pyopencl as cl
import pytest
from hand_written_program import ONE, arrays, program

from miopen_ir import DeviceError, GemmProblem
from miopen_ir.compiler import tuning_space
from miopen_ir.loader import load_problem
from miopen_ir.model.options import Options
from miopen_ir.runtime import open_device
from miopen_ir.runtime.opencl import build, discovery, trial
from miopen_ir.runtime.opencl.device import OpenCLDevice
from miopen_ir.runtime.opencl.drivers import Driver
from miopen_ir.runtime.opencl.target import describe
from miopen_ir.verification.running import run_and_verify


def reopened(device, monkeypatch, **answers):
    """A new `Device` on the same queue, whose driver gives these answers about itself."""
    for name, answer in answers.items():
        monkeypatch.setattr(cl.Device, name, answer)
    return OpenCLDevice(device.queue)


@pytest.fixture
def unknown_driver(monkeypatch, tmp_path):
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("miopen_ir.runtime.opencl.device.driver_of", lambda _: Driver.OTHER)


def test_a_driver_that_cuts_loops_short_runs_nothing(device, unknown_driver, monkeypatch):
    assert OpenCLDevice(device.queue).trial_failure is None
    monkeypatch.setattr(trial, "_SOURCE", trial._SOURCE.replace("&&", "&& steps < 65535 &&"))
    with pytest.raises(DeviceError, match="ended a loop of 70,000 steps after 65,535"):
        open_device(cl.CommandQueue(device.context)).load(program())


def test_a_driver_that_is_too_old_runs_nothing(device, unknown_driver, monkeypatch):
    with pytest.raises(DeviceError, match=r"it has OpenCL 1\.1, and the kernels need 1\.2"):
        reopened(device, monkeypatch, version="OpenCL 1.1 Mesa 22.3.6").load(program())


@pytest.fixture
def compiles(device, unknown_driver, monkeypatch):
    """A function that builds and runs a program as a new process would, and says if it compiled source."""
    monkeypatch.setattr(build, "driver_of", lambda _: Driver.OTHER)
    monkeypatch.setattr(OpenCLDevice, "trial_failure", None)
    make_program, inputs = cl.Program, []
    monkeypatch.setattr(cl, "Program", lambda *given: inputs.append(given[-1]) or make_program(*given))

    def run():
        build.build_program.cache_clear()
        given = arrays(1, 2)
        OpenCLDevice(device.queue).load(program()).run(given, ONE)
        assert (given["y"] == 6).all()
        return isinstance(inputs[-1], str)

    return run


def test_a_binary_is_kept_for_each_version_of_a_driver(compiles, monkeypatch):
    assert (compiles(), compiles()) == (True, False)
    monkeypatch.setattr(cl.Device, "driver_version", "the next")
    assert (compiles(), compiles()) == (True, False)


def test_a_binary_that_the_driver_refuses_is_built_again(compiles, monkeypatch):
    monkeypatch.setattr(build, "read_entry", lambda *_: b"no binary of any driver" * 10)
    assert compiles()


def test_without_a_timer_the_hosts_clock_is_used(device, monkeypatch):
    executable = reopened(device, monkeypatch, profiling_timer_resolution=0).load(program())
    monkeypatch.setattr(cl.Event, "profile", SimpleNamespace(start=0, end=0))
    assert executable.run(arrays(1, 1), ONE) > 0


def test_a_result_is_uploaded_only_for_a_run_that_may_be_checked(device, monkeypatch):
    copying = OpenCLDevice(device.queue)
    copying.launcher.shares_host_memory = copying.launcher.writes_in_place = False
    executable, uploads, make_buffer = copying.load(program()), [], cl.Buffer

    def noting_buffer(context, flags, size, memory=None):
        if memory is not None:
            uploads.append(memory)
        return make_buffer(context, flags, size, memory)

    monkeypatch.setattr(cl, "Buffer", noting_buffer)
    for run, uploads_result in ((executable.run_unchecked, False), (executable.run, True)):
        given = arrays(1, 2)
        run(given, ONE, None)
        assert (given["y"] == 6).all()
        assert any(memory is given["y"] for memory in uploads) == uploads_result


def test_a_kernels_own_limit_on_work_groups_shrinks_our_tiles_and_refuses_the_users(device, monkeypatch):
    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda *_: 32)
    problem = GemmProblem(m=67, n=69, k=5)
    executable = load_problem(problem, Options(arch="gpu"))
    assert all(launch.local_size[0] <= 32 for launch in executable.function.launches)
    assert run_and_verify(problem, executable).ok
    with pytest.raises(DeviceError, match="at most 32 items, but its tiles need 64"):
        load_problem(problem, Options(arch="gpu", perf_config="64,16,16,4,2,2"))


INTEL, AMD, NVIDIA = 0x8086, 0x1002, 0x10DE


def a_gpu(vendor_id, name="", extensions="", **more):
    return SimpleNamespace(
        vendor_id=vendor_id,
        name=name,
        extensions=extensions,
        type=cl.device_type.GPU,
        platform=SimpleNamespace(name=""),
        max_compute_units=96,
        local_mem_size=2**16,
        max_work_group_size=256,
        max_work_item_sizes=[256],
        **more,
    )


def an_nvidia_gpu(major, minor):
    capability = {"compute_capability_major_nv": major, "compute_capability_minor_nv": minor}
    return a_gpu(NVIDIA, "NVIDIA", "cl_khr_fp64 cl_nv_device_attribute_query", **capability)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("gpu", "wave_size", "instructions"),
    [
        (a_gpu(AMD, "gfx90a:sramecc+:xnack-"), 64, ("mfma", "mfma.bf16", "mfma.i8x16")),
        (a_gpu(AMD, "gfx1101"), 32, ("wmma",)),
        (a_gpu(AMD, "gfx999"), 64, ()),
        (an_nvidia_gpu(9, 0), 32, ("mma.sync",)),
        (an_nvidia_gpu(7, 5), 32, ()),
        (an_nvidia_gpu(6, 1), 32, ()),
    ],
)
def test_a_gpu_keeps_its_own_units_and_takes_the_rest_from_the_table_of_chips(gpu, wave_size, instructions):
    target = describe(gpu)
    assert (target.compute_units, target.wave_size, target.instructions) == (96, wave_size, instructions)
    assert not target.upstream_tiles


def test_an_intel_gpu_gets_tiles_that_leave_room_in_its_fewer_registers():
    def sums_of_an_item(vendor_id):
        device = a_gpu(vendor_id)
        default = tuning_space(GemmProblem(m=2048, n=2048, k=2048), Options(device=describe(device)))[0]
        items, rows, columns, *_ = map(int, default.removeprefix("v2:").split(","))
        return rows * columns // items

    assert sums_of_an_item(INTEL) <= 32 < sums_of_an_item(AMD)


def test_the_order_in_which_devices_are_tried():
    def device(name, kind, version=""):
        return SimpleNamespace(platform=SimpleNamespace(name=name, version=version), type=kind)

    best_first = [
        device("NVIDIA CUDA", cl.device_type.GPU),
        device("Portable Computing Language", cl.device_type.CPU, "OpenCL 3.0 PoCL 6.0"),
        device("Portable Computing Language", cl.device_type.CPU, "OpenCL 3.0 PoCL 3.0-rc2"),
        device("Intel(R) OpenCL", cl.device_type.CPU),
        device("Oclgrind", cl.device_type.CPU | cl.device_type.GPU),
    ]
    worst_first = best_first[::-1]
    assert sorted(worst_first, key=discovery._preference) == best_first
