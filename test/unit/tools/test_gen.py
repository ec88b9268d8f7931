import json
import shlex
import subprocess
import sys

import pytest

from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.syntax import parse_module, print_module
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


def test_numbered_axes_are_height_width_depth_as_in_rocmlir_gen(capsys):
    layouts = "--fil_layout gkc012 --in_layout ngc012 --out_layout ndhwk"
    assert gen.main(f"{SMALL} --in_d 5 --fil_d 4 --conv_stride_w 2 {layouts}".split()) == 0
    printed = capsys.readouterr().out
    assert "memref<1x6x4x2x3x4xf32>, memref<2x1x4x7x9x5xf32>, memref<2x2x6x4x1x6xf32>" in printed
    assert "strides = [1 : i32, 2 : i32, 1 : i32]" in printed


def test_a_gemm():
    assert problem("--operation gemm -p") == "gemm m=1024 n=512 k=769"
    flags = "-operation gemm -g 2 -m 3 -n 4 -k 5 -transA=True -transB false -transC -t f8E4M3FNUZ"
    assert problem(flags) == "gemm m=3 n=4 k=5 batch=2 dtype=fp8 a_layout=gkm c_layout=gnm"


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        ("-t f16 -out_datatype f32", ["f16", "f16", "f32"]),
        ("-fil_dtype bf16 -in_dtype bf16 -out_dtype bf16", ["bf16"] * 3),
        ("-t fp8_bf8", ["f8E4M3FNUZ", "f8E5M2FNUZ", "f32"]),
        ("-ta i8 -tb i8", ["i8", "i8", "i32"]),
        ("-t i8 -c_dtype i8", ["i8"] * 3),
    ],
)
@pytest.mark.parametrize("operation", ["conv", "gemm"])
def test_each_tensor_may_have_its_own_type(operation, flags, types, capsys):
    assert gen.main(["-p", "--operation", operation, *flags.split()]) == 0
    (function,) = parse_module(capsys.readouterr().out).ops
    assert [str(argument.type.element_type) for argument in function.args] == types


def test_v4r1_gives_a_function_for_each_phase_that_has_work():
    flags = f"{SMALL} --operation conv_bwd_data --conv_stride_h 2 --conv_stride_w 4 -v4r1".split()
    assert [found.gemm_id for found in gen.read_request([*flags, "1"])[1]] == [0, 1, 2, 4, 5, 6]
    assert [found.gemm_id for found in gen.read_request([*flags, "0"])[1]] == [None]


def test_flags_for_upstreams_host_program_get_a_remark_and_change_nothing(capsys):
    assert gen.main(["-p"]) == 0
    plain = capsys.readouterr().out
    assert (
        gen.main(
            [
                "-p",
                "-ph",
                "-pr",
                "-rand",
                "1",
                "-rand_type",
                "float",
                "-perf_config",
                "v3:32,64,8,32,32,4,4,1,2,1",
            ]
        )
        == 0
    )
    printed = capsys.readouterr()
    assert printed.out == plain
    assert printed.err.count("remark: ") == 5


def test_local_scope_has_no_aliases_and_reads_back(capsys):
    flags = ["--operation", "gemm", "-p"]
    assert gen.main([*flags, "--mlir-print-local-scope"]) == 0
    local = capsys.readouterr().out
    assert local.startswith("module") and "#transform_map" not in local
    assert gen.main(flags) == 0
    assert print_module(parse_module(local)) == capsys.readouterr().out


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


@pytest.mark.parametrize(
    ("flags", "instruction"),
    [
        ("--arch gfx908 -x2", "mfma"),
        ("--arch gfx942 -mfma=on -wmma=off", "mfma"),
        ("--arch gfx1100 -mfma=infer -wmma=infer", "wmma"),
        ("--arch sm_80 --matrix-instructions=on", "mma_"),
        ("--arch gfx90a --perf_config v3:32,64,8,32,32,4,1,1,2,1,1", "mfma"),
        ("--arch gfx90a", None),
        ("--arch gfx90a -mfma=off -wmma=infer", None),
        ("--arch gfx906 -mfma=infer", None),
        ("--arch gfx90a -x2 --matrix-instructions=off", None),
    ],
)
def test_flags_choose_matrix_instructions(capsys, flags, instruction):
    problem = "--operation gemm -m 32 -n 32 -k 32 -t f16 --emit=plan"
    assert gen.main([*problem.split(), *flags.split()]) == 0
    printed = capsys.readouterr()
    assert f"matrix:instruction={instruction}" in printed.out if instruction else "matrix:" not in printed.out
    assert printed.err == ""


def test_matrix_instructions_on_a_chip_without_any_get_a_remark(capsys):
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


@pytest.mark.parametrize(
    "flags", [f"{SMALL} -pv", "--operation gemm -m 5 -n 7 -k 9 -transA -t f16 -tc f32 -rand 3 -pv_with_cpp"]
)
def test_pv_runs_and_verifies(flags, capsys):
    assert gen.main(flags.split()) == 0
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
        ("-p -m 3", 2, "-m needs --operation gemm"),
        ("-p --operation gemm --in_h 3", 2, "--in_h describes a convolution"),
        ("--operation gemm -m 3", 2, "give -n, -k, or -p"),
        ("-p --operation gemm --store-method atomic_add", 2, "can only be set"),
        ("-p -fil_dtype i8", 1, "cannot multiply i8 by f32"),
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
