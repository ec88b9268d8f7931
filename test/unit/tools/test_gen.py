import json
import shlex
import subprocess
import sys

import pytest

from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.syntax import parse_module
from miopen_ir.tools import gen

SMALL = "--batchsize 2 --in_channels 4 --out_channels 6 --in_h 7 --in_w 9 --fil_h 2 --fil_w 3"
SIZES = "conv batch=2 in_channels=4 out_channels=6 input_size=7,9 filter_size=2,3"


def problem(flags):
    (found,) = gen.read_request(shlex.split(flags))[1]
    return problem_to_text(found)


@pytest.mark.parametrize(
    ("flags", "rest"),
    [
        ("", ""),
        ("-p", ""),
        ("-p=false -t fp16", " dtype=f16"),
        ("-conv_stride_h=2 --dilation-w 3 --out_h 3 --out_w=3", " stride=2,1 dilation=1,3"),
        ("--padding_h 1 --padding_h_r 2 --padding_w_l 3", " padding=1,2,3,0"),
        ("--groupsize 2 --operation conv2d_bwd_weight", " groups=2 direction=backward_weight"),
        (
            "--fil_layout kyxc --in_layout nhwc --out_layout khwn",
            " filter_layout=gkyxc input_layout=nhwgc output_layout=gkhwn",
        ),
        (
            "--operation conv2d_bwd_data --conv_stride_w 2 --kernel_id 1",
            " stride=1,2 direction=backward_data gemm_id=1",
        ),
        ("--flip --beta --bias --activation relu", " flip beta bias activation=relu"),
        ("--transposed --conv_stride_h 2 --output_padding_h 1", " stride=2,1 transposed output_padding=1,0"),
        ("--in_type i8 --fil_type i8 --out_type i32", " dtype=i8"),
        ("--in_cast_type fp8", " input_cast=fp8"),
    ],
)
def test_flags(flags, rest):
    assert problem(f"{SMALL} {flags}") == SIZES + rest


def test_other_ranks():
    assert problem("-p --operation conv1d --in_w 9").endswith("input_size=9 filter_size=3")
    assert problem(f"{SMALL} --in_d 5 --fil_d 4").endswith("input_size=5,7,9 filter_size=4,2,3")


def test_miopens_config_string(capsys):
    config = (
        f"--x2 0 --operation conv2d --kernel_id 0 --num_cu 60 --arch amdgcn-amd-amdhsa:gfx906 {SMALL} "
        "--fil_layout GNHWC --in_layout NHWGC --out_layout NGCHW --in_type fp16 --fil_type fp16 "
        "--out_type fp16 --groupsize 2 --kernel_name mlir_gen_igemm"
    )
    assert gen.main(["--conv-config", config, "--batchsize=3"]) == 0
    printed = capsys.readouterr()
    assert "@mlir_gen_igemm(%arg0: memref<2x3x2x3x2xf16>, %arg1: memref<3x7x9x2x2xf16>, " in printed.out
    assert "%arg2: memref<3x2x3x6x7xf16>)" in printed.out
    assert "num_cu = 60" in printed.out
    assert printed.err == ""


def test_a_driver_command_gives_a_function_for_each_direction(capsys):
    assert gen.main(["--conv-config", "./bin/MIOpenDriver conv -n 2 -H 9 -W 9 -u 2", "--arch=cpu"]) == 0
    ops = [function.body.block.first_op for function in parse_module(capsys.readouterr().out).ops]
    assert [op.name for op in ops] == ["miopen.conv2d", "miopen.conv2d_bwd_data", "miopen.conv2d_bwd_weight"]
    assert ["gemm_id" in op.attributes for op in ops] == [True, False, True]
    assert {op.attributes["arch"].data for op in ops} == {"cpu"}


def test_matrix_instructions_get_a_remark(capsys):
    assert gen.main(["-p", "-x2"]) == 0
    printed = capsys.readouterr()
    assert "xdlopsV2 = true" in printed.out
    assert "the general schedule is used" in printed.err


def test_outputs(tmp_path, capsys):
    flags = [*SMALL.split(), "--perf_config", "16,8,8,4,2,2"]
    assert gen.main([*flags, "--emit=opencl", "-o", str(tmp_path / "k.cl")]) == 0
    assert gen.main([*flags, "--emit", "plan"]) == 0
    (launch,) = json.loads(capsys.readouterr().out)["functions"][0]["launches"]
    assert launch["local_size"] == [16]
    assert f"void {launch['kernel']}(" in (tmp_path / "k.cl").read_text()
    assert gen.main([*flags, "-c"]) == 0
    assert "miopen.buffer_load" in capsys.readouterr().out


def test_pv_runs_and_verifies(capsys):
    assert gen.main([*SMALL.split(), "-pv"]) == 0
    assert "verifies OK" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--batchsize 2 --in_h 3", 2, "give --in_channels, --out_channels, --in_w, --fil_h, --fil_w, or -p"),
        ("-p --batchsiz 2", 2, "unknown flag '--batchsiz'; did you mean '--batchsize'?"),
        ("-p=maybe", 2, "-p is true or false, not 'maybe'"),
        ("-p --in_h x", 2, "invalid int value: 'x'"),
        ("-p --in_h", 2, "expected one argument"),
        ("-p --operation conv4d", 2, "unknown --operation 'conv4d'"),
        ("-p --operation conv2d --in_d 3", 2, "--in_d does not fit a 2-D convolution"),
        ("--conv-config 'conv -n 2' --batchsize 3", 2, "already describes the problem"),
        ("-p --in_h -4", 1, "input size must be at least 1"),
        ("-p --fil_h 40", 1, "the output height would be -7"),
        ("-p --groupsize 3", 1, "3 groups do not divide the 8 input channels"),
        ("-p --out_h 32", 1, "--out_h is 32, but the other sizes give 30"),
        ("-p -t f16 --out_type f32", 1, "--out_type is f32, but with f16 operands the output is f16"),
        ("-p --in_layout nchx", 1, "input layout 'nchx' is not an order"),
        ("-p --kernel_id 1", 1, "only backward data has more than one phase"),
        ("-p --operation conv2d_bwd_data --kernel_id 5", 1, "gemm_id 5 names no phase"),
        ("-p --arch z80", 1, "unknown arch 'z80'"),
        ("-p --perf_config 1,2", 1, "it needs 6 fields"),
    ],
)
def test_refusals(flags, status, message, capsys):
    try:
        result = gen.main(shlex.split(flags))
    except SystemExit as stop:
        result = stop.code
    printed = capsys.readouterr()
    assert (result, printed.out, printed.err.count("\n")) == (status, "", 1)
    assert message in printed.err


def test_compiling_needs_neither_numpy_nor_opencl(tmp_path):
    script = f"""
import sys
from miopen_ir.tools import gen, opt
assert gen.main({[*SMALL.split(), "-o", "conv.mlir"]}) == 0
assert opt.main(["conv.mlir", "--arch=cpu", "--emit=opencl", "-o", "conv.cl"]) == 0
print(sorted({{"numpy", "pyopencl"}} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr
