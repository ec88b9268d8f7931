"""oneDNN's verbose logs, and benchdnn's command lines and batch files."""

import pytest

from miopen_ir.workloads import parse_command, read_workload

SIZES = "mb2_ic4oc6_ih10oh5kh3sh2dh0ph1_iw10ow5kw3sw2dw0pw1"
STRIDED = "-n 2 -c 4 -k 6 -H 10 -W 10 -u 2 -v 2 -p 1 -q 1"
SMALL = "-n 2 -c 4 -k 6 -H 9 -W 9"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "w").write_text(text)
        return read_workload(tmp_path / "w")

    return read


def problems(*commands):
    return [problem for command in commands for problem in parse_command(command).problems]


def record(start, direction, tensors, sizes=SIZES):
    return f"{start},convolution,jit:avx2,{direction},{tensors},,alg:convolution_direct,{sizes},0.1\n"


def tensors(src="f32", wei="f32", bia="undef", dst="f32", tag="aBcd8b"):
    data = f"src_{src}::blocked:{tag}:f0 wei_{wei}:p:blocked:Acdb8a:f0"
    return f"{data} bia_{bia}::undef::f0 dst_{dst}::blocked:{tag}:f0"


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (
            record("mkldnn_verbose,exec", "forward_training", "fsrc:nchw fwei:Ohwi16o fbia:x fdst:nChw16c"),
            "conv -F 1 -b 1",
        ),
        (
            record("onednn_verbose,v1,exec", "backward_data", tensors(tag="acdb").replace("::bl", ":a:bl")),
            "conv -F 2",
        ),
        (record("dnnl_verbose,exec,cpu", "backward_weights", tensors(bia="f32")), "conv -F 4 -b 1"),
        (
            record("[0] onednn_verbose,1693533460193.3,exec,gpu:0", "forward_inference", tensors(tag="acdb")),
            "conv -F 1 -I NHWC -O NHWC",
        ),
        (
            record("onednn_verbose,exec,cpu", "forward_inference", tensors("u8", "s8", dst="u8")),
            "convint8 -F 1",
        ),
        (
            record("onednn_verbose,exec,cpu", "backward_data", tensors("f32", "bf16", dst="bf16")),
            "convbfp16 -F 2",
        ),
        (record("onednn_verbose,primitive,create:cache_miss,cpu", "backward_data", tensors()), "conv -F 2"),
    ],
)
def test_verbose_records(read, text, command):
    found = read(text)
    assert (found.problems, found.broken) == (problems(f"{command} {STRIDED}"), [])


def test_only_runs_count_and_a_cut_record_is_reported(read):
    run = record("onednn_verbose,exec,cpu", "forward_training", tensors())
    others = "onednn_verbose,exec,cpu,matmul,brg,undef,,,,2x3:3x4,0.1\n" + run.replace(
        "exec", "create:dispatch"
    )
    found = read(run.replace("exec", "create:cache_miss") + run + run + others + run[:-20])
    assert [(entry.line, entry.count) for entry in found.entries] == [(2, 2)]
    assert ":6: error: the record is cut short" in found.broken[0]
    assert "matmul records are not read" in found.warnings[0]


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("$ numactl -l ./benchdnn --conv -v5 --dir=BWD_D ic4oc6ih9kh3 > log\nic4oc6ih9kh3", ["-F 2", "-F 1"]),
        ("benchdnn --deconv ic4oc6ih9kh3\nbenchdnn ic4oc6ih9kh3", ["-F 1 -m trans", "-F 1"]),
        ("./benchdnn --conv\n--dir=BWD_D\nic4oc6ih9kh3", ["-F 2"]),
        ("ic4oc6ih9kh3 --deconv", ["-F 1 -m trans"]),
        ("0:PASSED __REPRO: --conv --dir=BWD_W ic4oc6ih9kh3", ["-F 4"]),
        ('perf,cpu,jit,,--mode=P --conv --dir=BWD_W ic4oc6ih9kh3n"a",0.1,2', ["-F 4"]),
        ("The slow one is `ic4oc6ih9kh3`.", ["-F 1"]),
        ("--bia-dt=f32 --stag=axb --cfg=f32_full ic4oc6ih9kh3", ["-F 1 -b 1 -I NHWC"]),
        ("--pool mb1ic4ih9kh3\n--matmul 2x3:3x4\n--conv ic4oc6ih9kh3", ["-F 1"]),
        (
            "#!/bin/sh\nfor d in FWD_I BWD_D; do ./benchdnn --conv --dir=$d ic4oc6ih9kh3; done",
            ["-F 1", "-F 2"],
        ),
        ("python train.py --batch=32 --dir=data\nic4oc6ih9kh3", ["-F 1"]),
    ],
)
def test_benchdnn_lines(read, text, commands):
    found = read(text)
    assert (found.problems, found.broken) == (problems(*(f"conv {SMALL} {flags}" for flags in commands)), [])


def test_batch_files_nest_and_share_their_options(read, tmp_path):
    (tmp_path / "inputs").mkdir()
    (tmp_path / "inputs/set").write_text("--dir=BWD_D --batch=shapes\n--batch=set\n")
    (tmp_path / "inputs/shapes").write_text("ic4oc6ih9kh3\nic4oc6ih9\n")
    found = read("--mb=3 --batch=inputs/set\n--mb=5 ic4oc6ih9kh3")
    assert found.problems == problems(f"conv {SMALL} -n 3 -F 2", f"conv {SMALL} -n 5 -F 2")
    assert found.broken[0].endswith(":1: error: in inputs/set:1: in shapes:2: the descriptor has no kh")
    assert "includes itself" in found.broken[1]


@pytest.mark.parametrize("sizes", ["ih7oh14kh4sh2", "ih1oh4kh4ph0", "ih7oh14kh3sh2ph1", "iw7ow9kw3pw0"])
def test_sizes_that_only_a_deconvolution_has(read, sizes):
    assert "--deconv" in read("ic4oc6" + sizes).broken[0]
    assert read("--deconv ic4oc6" + sizes).problems[0].transposed


@pytest.mark.parametrize("sizes", ["ih7oh9kh3ph2", "ih7oh13kh1ph3", "ih7oh9kh1"])
def test_wide_padding_is_still_a_convolution(read, sizes):
    assert not read("ic4oc6" + sizes).problems[0].transposed
