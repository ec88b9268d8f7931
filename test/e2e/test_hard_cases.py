"""What random problems seldom reach: known pitfalls, long sums, NaN, and indices past 32 bits."""

import os
from itertools import product

import numpy as np
import pytest

from miopen_ir.errors import DeviceError
from miopen_ir.loader import load_problem
from miopen_ir.model.layout import Layout
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Epilogue
from miopen_ir.verification import logical_view, make_arrays, reference, verify
from miopen_ir.verification.running import run_and_verify
from miopen_ir.workloads import parse_command

both_schedules = pytest.mark.parametrize("arch", ["cpu", "gpu"])


def run(problem, executable, before, scalars=None):
    after = before[problem.result.name].copy()
    executable.run(before | {problem.result.name: after}, scalars or {})
    return after


@pytest.mark.parametrize("share", range(4))
def test_pitfalls_of_other_libraries(share, shared):
    """Each line takes one schedule, or in a longer sweep both."""
    lines = [line for line in (shared / "pitfalls.txt").read_text().splitlines() if line.startswith("conv")]
    schedules = ["cpu", "gpu"] if "MIOPEN_IR_TEST_SEEDS" in os.environ else ["gpu" if share == 1 else "cpu"]
    assert lines[share::4]
    for line, arch in product(lines[share::4], schedules):
        for problem in parse_command(line).problems:
            report = run_and_verify(problem, load_problem(problem, Options(arch=arch)))
            assert report.ok, f"{line} ({problem.direction}, {arch}): {report}"


@both_schedules
def test_split_k_gives_the_same_bits_on_every_run(arch):
    sizes = {"input_size": (40, 40), "filter_size": (3, 3)}
    problem = ConvProblem(batch=32, in_channels=4, out_channels=8, direction="backward_weight", **sizes)
    executable = load_problem(problem, Options(arch=arch, num_cu=16, winograd=False))
    assert executable.function.scratch_bytes > 0, "this problem is meant to split K"
    before = make_arrays(problem)
    first = run(problem, executable, before)
    assert verify(problem, before, first).ok
    assert {run(problem, executable, before).tobytes() for _ in range(10)} == {first.tobytes()}


@both_schedules
@pytest.mark.parametrize("direction", ["forward", "backward_data"])
def test_nan_and_infinity_reach_only_their_own_outputs(arch, direction):
    problem = ConvProblem(
        batch=2,
        in_channels=5,
        out_channels=7,
        input_size=(9, 11),
        filter_size=(3, 2),
        stride=(2, 1),
        padding=((1, 1), (0, 2)),
        direction=direction,
        epilogue=Epilogue(beta=True, activation="relu"),
    )
    before, source = make_arrays(problem), problem.operand_names[1]
    before[source][[0, 40, 200, -1]] = [np.nan, np.inf, -np.inf, np.nan]
    before[problem.result.name][:] = np.nan  # a beta of 0 must not read this
    after = run(problem, load_problem(problem, Options(arch=arch)), before, {"beta": 0})
    assert 0 < np.isnan(after).mean() < 0.2
    verdict = verify(problem, before, after, {"beta": 0})
    assert verdict.ok, verdict


@pytest.mark.parametrize(("cast", "largest"), [("fp8", 240), ("bf8", 57344)])
def test_a_cast_to_one_byte_saturates_but_makes_infinity_nan(cast, largest):
    sizes = {"batch": 1, "in_channels": 1, "out_channels": 1, "input_size": (5,), "filter_size": (1,)}
    problem = ConvProblem(**sizes, input_cast=cast)
    arrays = make_arrays(problem)
    arrays["input"][:], arrays["filter"][:] = [1e30, -1e30, np.inf, -np.inf, np.nan], 1
    result = run(problem, load_problem(problem, Options()), arrays)
    np.testing.assert_array_equal(result, [largest, -largest, np.nan, np.nan, np.nan])


@both_schedules
def test_coordinates_past_32_bits(arch):
    """In 32 bits, the outer taps would wrap around to the pixels beside the middle one."""
    far = 2**32 + 1
    shape = {"input_size": (20,), "filter_size": (3,), "dilation": (far,), "padding": ((far, far),)}
    problem = ConvProblem(batch=2, in_channels=3, out_channels=4, **shape)
    report = run_and_verify(problem, load_problem(problem, Options(arch=arch)), integers=True)
    assert report.ok, report


@both_schedules
def test_offsets_past_32_bits(arch, device):
    if not device.shares_host_memory:
        pytest.skip("the device would copy 4 GiB of gaps")
    sizes = {"batch": 2, "in_channels": 3, "out_channels": 3, "input_size": (20,), "filter_size": (1,)}
    packed, strides = ConvProblem(dtype="fp8", **sizes), (2**31 + 64, 60, 20, 1)
    layouts = {"input_layout": Layout("ngcw", strides), "output_layout": Layout("ngkw", strides)}
    problem = ConvProblem(dtype="fp8", **sizes, **layouts)
    try:
        device.check_fits({name: tensor.span for name, tensor in problem.tensors.items()})
    except DeviceError as error:
        pytest.skip(str(error))
    small = make_arrays(packed, integers=True)
    views = {name: logical_view(tensor, small[name]) for name, tensor in packed.tensors.items()}
    # Pages that nothing touches take no memory.
    arrays = {name: np.zeros(tensor.span, small[name].dtype) for name, tensor in problem.tensors.items()}
    for name, tensor in problem.tensors.items():
        logical_view(tensor, arrays[name])[...] = views[name]
    load_problem(problem, Options(arch=arch)).run(arrays)
    result = logical_view(problem.result, arrays["output"])
    np.testing.assert_array_equal(result.astype(float), reference.compute(packed, views).astype(float))
