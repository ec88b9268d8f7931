"""The trial of matrix instructions. The CPU's device poses as a GPU, whose "instruction" is the twin."""

from dataclasses import replace

import pytest

from miopen_ir.loader import load_problem
from miopen_ir.model.dtypes import DType
from miopen_ir.model.options import Options
from miopen_ir.model.problem import GemmProblem
from miopen_ir.model.target import CHIPS
from miopen_ir.runtime import open_device
from miopen_ir.runtime.opencl import cl, matrix_trial
from miopen_ir.runtime.opencl import device as opencl_device
from miopen_ir.verification.running import run_and_verify

PROBLEM = GemmProblem(m=16, n=16, k=32, dtype=DType.BF16)
INSTRUCTION = "mfma_f32_16x16x16bf16_1k"


@pytest.fixture
def open_gpu(monkeypatch, tmp_path):
    """Opens a GPU with one instruction, which runs `fault` on its sums unless the twin is asked for."""
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path))
    real, build = open_device("opencl").queue.device, matrix_trial.build_program
    chip = replace(CHIPS["gfx942"], instructions=("mfma.bf16",), upstream_tiles=False)
    monkeypatch.setattr(opencl_device, "describe", lambda _: chip)

    def opened(fault):
        def build_with_fault(context, device, source, options):
            faulty = source.replace(
                "#endif\n  return c;", f"#ifndef MIOPEN_IR_PORTABLE\n{fault}\n#endif\n#endif\nreturn c;"
            )
            return build(context, device, faulty, options)

        for module in (matrix_trial, opencl_device):
            monkeypatch.setattr(module, "build_program", build_with_fault)
        return opencl_device.OpenCLDevice(cl.CommandQueue(cl.Context([real])))

    return opened


@pytest.mark.filterwarnings("error")
def test_an_instruction_that_agrees_is_used_and_not_tried_again(open_gpu):
    executable = load_problem(PROBLEM, device=open_gpu(""))
    assert INSTRUCTION in executable.function.perf_config
    assert run_and_verify(PROBLEM, executable).ok
    assert open_gpu("this is not C").target.failed_instructions == ()


def test_another_layout_gives_a_warning_and_the_general_schedule(open_gpu):
    with pytest.warns(UserWarning, match=f"trial of the matrix instruction {INSTRUCTION}: .* sums differ"):
        gpu = open_gpu("c = c.s1023;")
    executable = load_problem(PROBLEM, device=gpu)
    assert "matrix" not in executable.function.perf_config
    assert run_and_verify(PROBLEM, executable).ok
    # A kernel that names the instruction all the same gets its twin.
    named = Options(perf_config=f"matrix:instruction={INSTRUCTION},m_per_block=32,n_per_block=32")
    assert run_and_verify(PROBLEM, load_problem(PROBLEM, named, gpu)).ok


def test_an_instruction_that_does_not_build_fails_its_trial(open_gpu):
    with pytest.warns(UserWarning, match="cannot be built"):
        assert open_gpu("this is not C").target.failed_instructions == (INSTRUCTION,)


@pytest.mark.long
@pytest.mark.parametrize("row", matrix_trial.GPU_INSTRUCTIONS, ids=lambda row: row.name)
def test_every_trial_runs(row):
    device = open_device("opencl")
    assert matrix_trial.instruction_failure(row, device.context, device.queue.device) is None
