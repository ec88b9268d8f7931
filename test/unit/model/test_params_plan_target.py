"""Tile parameters, launch plans and targets, as values and as text."""

import json
from dataclasses import replace

import pytest

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.params import parse_perf_config
from miopen_ir.model.plan import Buffer, Function, Launch, Plan, Scalar
from miopen_ir.model.target import MachineKind, Target, choose_target

CPU = "cpu:lanes=8,rows=4,vectors=2,m_per_block=8,n_per_block=32,k_per_block=16"
DEVICE = Target(MachineKind.CPU, 2, 4096, 64, lanes=16, vector_registers=32)


@pytest.mark.parametrize(
    "text",
    [
        "64,32,32,4,2,2",
        "v2:64,32,32,4,2,2,3",
        CPU,
        CPU + ",split_k=2,a=prepack",
        "direct:lanes=4,vector=g,g=8",
    ],
)
def test_a_perf_config_comes_back(text):
    assert parse_perf_config(text).perf_config == text
    assert parse_perf_config(f" {text.replace(',', ', ')}\n") == parse_perf_config(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("64,32,32,4,2", "needs 6 fields.* but has 5"),
        ("64,32,32,4,3,2", r"mPerThread \(3\) must divide mPerBlock \(32\)"),
        ("48,32,32,4,2,2", r"blockSize \(48\) must divide .* \(256\)"),
        ("64,32,32,0,2,2", "k_per_block must be a whole number from 1"),
        ("64,32,32,x,2,2", "k_per_block must be a whole number from 1"),
        ("tpu:lanes=8", "unknown kind of parameters 'tpu'"),
        ("cpu:lanes=8", "lack rows, vectors"),
        (CPU + ",colour=red", "have no 'colour'"),
        (CPU + ",rows=2", "'rows' is given twice"),
        (CPU.replace("lanes=8", "lanes=3"), "lanes must be one of 1, 2, 4, 8, 16"),
        ("direct:lanes=4,vector=n,n=6", "lanes must divide n"),
    ],
)
def test_a_bad_perf_config_is_refused(text, message):
    with pytest.raises(ArgumentError, match=message):
        parse_perf_config(text)


def test_a_plan_comes_back_from_json():
    gapped = Buffer("c", "inout", DType.F16, (2, 3), (8, 2), 0)
    buffers = (Buffer("a", "in", DType.F32, (2, 3)), gapped, Buffer("s", "scratch", DType.I32, (5,)))
    launches = (Launch("pack", ("a", "s"), (4,), (1,), prepare=True), Launch("k", ("s", "c"), (8,), (2,)))
    function = Function("f", buffers, launches, (Scalar("beta", DType.F32),), CPU, True, 0.25)
    plan = Plan((function, Function("empty", (), ())), "-w")
    assert Plan.from_json(plan.to_json()) == plan
    assert (gapped.nbytes, function.scratch_bytes) == (26, 20)
    packed = json.loads(plan.to_json())["functions"][0]["buffers"][0]
    assert packed == {"name": "a", "role": "in", "dtype": "f32", "shape": [2, 3]}


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "functions": [{}]}'])
def test_other_json_is_no_plan(text):
    with pytest.raises(ArgumentError, match="not a launch plan"):
        Plan.from_json(text)


def test_arch_picks_the_schedule_and_the_device_keeps_its_limits():
    assert choose_target(None, None, None) == choose_target("gfx906", 64, None)
    assert choose_target(None, None, DEVICE) == choose_target("cpu", None, DEVICE) == DEVICE
    assert choose_target("sm_90", 7, DEVICE) == replace(DEVICE, kind=MachineKind.GPU, compute_units=7)
    assert choose_target("cpu:sse", None, DEVICE) == replace(
        DEVICE, lanes=4, vector_registers=16, instructions=("sse2",)
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("arch", "units", "wave_size"),
    [
        ("gfx908", 120, 64),
        ("amdgcn-amd-amdhsa:gfx942:xnack-", 304, 64),
        ("gfx1100", 96, 32),
        ("sm_90a", 132, 32),
    ],
)
def test_a_known_chip_has_its_own_units(arch, units, wave_size):
    target = choose_target(arch, None, None)
    assert (target.kind, target.compute_units, target.wave_size) == (MachineKind.GPU, units, wave_size)


@pytest.mark.parametrize(("arch", "hint"), [("gfx9008", "gfx908"), ("sm_9", "sm_90")])
def test_an_unknown_chip_gets_a_warning(arch, hint):
    with pytest.warns(UserWarning, match=f"unknown chip '{arch}'.*{hint}"):
        assert choose_target(arch, None, None).kind is MachineKind.GPU


@pytest.mark.parametrize(
    ("arch", "num_cu", "message"),
    [("cpu:3", None, "unknown arch 'cpu:3'"), ("gfx", None, "unknown arch 'gfx'"), ("cpu", 0, "but is 0")],
)
def test_a_bad_target_is_refused(arch, num_cu, message):
    with pytest.raises(ArgumentError, match=message):
        choose_target(arch, num_cu, None)
