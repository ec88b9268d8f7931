"""Lists, logs, AutoTVM records and benchdnn descriptors."""

import json

import pytest

from miopen_ir.errors import ArgumentError
from miopen_ir.workloads import UsageError, parse_command, read_workload, workload

LAYER = "-n 2 -c 4 -H 9 -W 8 -k 6 -y 3 -x 2"


@pytest.fixture
def read(tmp_path):
    def read(text, overrides="", encoding="utf-8"):
        (tmp_path / "w").write_bytes(text.encode(encoding))
        return read_workload(tmp_path / "w", {}, overrides.split())

    return read


def problems(*commands):
    return [problem for command in commands for problem in parse_command(command).problems]


@pytest.mark.parametrize(
    "text",
    [
        f"conv {LAYER} -F 2",
        f"{LAYER} -F 2",
        f"\t./bin/MIOpenDriver\tconv\t{LAYER}\t-F\t2.\t",
        f"conv {LAYER} -F 2  # was: MIOpenDriver conv -n 3",
        f"# conv -n 5\nconv layers (it's a title)\n-----\nconv {LAYER} -F 2",
        f"conv \\\r\n  {LAYER} \\ \r\n  -F 2\r\n",
        f".\\bin\\MIOpenDriver.exe conv `\n {LAYER} ^\n -F 2",
        f'& "C:\\Program Files\\MIOpenDriver.exe" conv {LAYER} -F 2',
        f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver conv {LAYER} -F 2 -t 1",
        f"A=$B -c\n1407 MIOpen(HIP): Command [LogCmdFindConvolution] MIOpenDriver conv {LAYER} -F 2",
        f" 50%|##  #| 1/2\r\x1b[1mMIOpen(HIP): Command [Log] ./bin/MIOpenDriver conv {LAYER} -F 2\x1b[0m\n",
        f"miopenConvolutionBackwardData: ./bin/MIOpenDriver conv {LAYER}",
        f"miopenConvolutionForward: ./bin/MIOpenDriver conv {LAYER} -F 2",
        f"MIOPEN_FIND_MODE=1 MIOpenDriver conv {LAYER} -F 2 2>&1 | tee log",
        f'{{"log": "MIOpenDriver conv {LAYER} -F 2\\n", "stream": "stderr"}}',
        f"1. `conv {LAYER} -F 2`",
        f"conv\N{NO-BREAK SPACE}{LAYER} \N{EN DASH}F 2",
        f"conv {LAYER} -F 2 -# 0 -$ 0 -! 1 -^ 0",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_one_command_in_many_forms(read, text, encoding):
    found = read(text, encoding=encoding)
    assert (found.problems, found.broken) == (problems(f"conv {LAYER} -F 2"), [])


def test_duplicates_merge_and_broken_lines_stop_nothing(read):
    lines = [
        f"conv {LAYER} -F 1 -t 1",
        "MIOpenDriver pool -n 1 -c 4 -y 2 -x 2",
        f"conv {LAYER} -t",
        "2 -c 4 -H 9 -W 8 -k 6 -y 3 -x 2 -m conv -g 1",
        "-W 8 -k 6 -y 3 -x 2",
        f"convfp64 {LAYER}",
        f"conv {LAYER} -g 3",
        f"conv {LAYER} -F 3 -V 0; MIOpenDriver gemm -m 4",
        f"conv {LAYER} -g 3",
    ]
    found = read("\n".join(lines))
    assert found.problems == problems(f"conv {LAYER} -F 3", "gemm -m 4")
    assert [(entry.line, entry.count) for entry in found.entries] == [(1, 2), (8, 1), (8, 1)]
    assert [int(message.split(":")[1]) for message in found.broken] == [3, 4, 5, 6, 7, 9]
    assert "3 groups do not divide" in found.broken[-1]
    assert (found.skipped, found.run.verify) == (1, True)


def test_overrides(read):
    text = f"conv {LAYER} -F 1\nconv {LAYER} -F 1 -n 9\ngemm -n 7\nCBAInfer -F 5"
    found = read(text, "convfp16 -n 4 -F 4 -i 2")
    assert found.problems == problems(
        f"convfp16 {LAYER} -n 4 -F 4", "gemmfp16 -n 7", "CBAInferfp16 -F 5 -n 4"
    )
    assert (found.entries[0].count, found.run.iter) == (2, 2)
    assert any("--batchsize does not apply to gemm" in warning for warning in found.warnings)
    assert read("gemm -n 7", "-n 4").problems == problems("gemm -n 4")
    assert read("conv -F 1 -p 1 --pad_h_end 2", "-p 0").problems == problems("conv -F 1")
    assert read("conv -F 1 -z same", "-y 5").problems == problems("conv -F 1 -y 5 -p 2 -q 1")
    with pytest.raises(UsageError, match="no flag --nope"):
        read(text, "--nope 1")


def test_limits(read, monkeypatch):
    assert "longer than the limit" in read("conv" + " -n 1" * 20000).broken[0]
    assert "nested too deeply" in read('{"i": ' + "[" * 100000).broken[0]
    monkeypatch.setattr(workload, "MAX_PROBLEMS", 2)
    with pytest.raises(ArgumentError, match="limit of 2 distinct commands"):
        read("conv -n 1\nconv -n 2\nconv -n 3")


def old_record(*arguments):
    return json.dumps({"i": ["llvm", "task", [], {}, arguments, {}], "r": [[0.1], 0, 1, 2], "v": 0.1})


def new_record(task, data, weight, *rest, dtype="float32"):
    arguments = [["TENSOR", data, dtype], ["TENSOR", weight, dtype], *rest]
    return json.dumps({"input": ["llvm", task, arguments, {}], "result": [[1e9], 4, 1, 2], "version": 0.2})


X, W, F32 = [2, 4, 9, 8], [6, 4, 3, 2], "float32"


@pytest.mark.parametrize(
    ("record", "command"),
    [
        (old_record("conv2d", [*X, F32], [*W, F32], [2, 1], [1, 0], "NCHW", F32), "-u 2 -p 1"),
        (old_record("conv2d", [*X, F32], [*W, F32], 2, 1, [1, 3], "NCHW", F32), "-u 2 -v 2 -p 1 -q 1 -j 3"),
        (old_record("depthwise_conv2d_nchw", [*X, F32], [4, 2, 3, 2, F32], [1, 1], [0, 0], F32), "-k 8 -g 4"),
        (
            new_record("conv2d_NCHWc.x86", X, W, [1, 1], [1, 2, 3, 4], [2, 1], "NCHW", "NCHW", F32),
            "-p 1 -q 2 --pad_h_end 3 --pad_w_end 4 -l 2",
        ),
        (
            new_record("conv2d_nhwc.cuda", [2, 9, 8, 4], [3, 2, 4, 6], [1, 1], [0, 0], [1, 1], F32),
            "-I NHWC -O NHWC -f HWCN",
        ),
        (
            new_record("depthwise_conv2d_nhwc.arm_cpu", [2, 9, 8, 4], [3, 2, 4, 2], 1, 0, 1, F32),
            "-k 8 -g 4 -I NHWC -O NHWC -f HWCN",
        ),
        (new_record("group_conv2d_nchw.cuda", X, [6, 2, 3, 2], [1, 1], [0, 0], [1, 1], 2, F32), "-g 2"),
        (
            new_record("conv2d_transpose_nchw.cuda", X, [4, 6, 3, 2], [2, 2], [1, 0, 1, 0], F32, [1, 0]),
            "-m trans -u 2 -v 2 -p 1 -Y 1",
        ),
        (
            new_record(
                "conv3d_ncdhw.cuda", [2, 4, 5, 9, 8], [6, 4, 1, 3, 2], 1, [1, 0, 0, 1, 0, 0], 1, 1, F32
            ),
            "-_ 3 --in_d 5 --fil_d 1 --pad_d 1",
        ),
    ],
)
def test_autotvm_convolutions(read, record, command):
    assert read("# a comment\n" + record).problems == problems(f"conv {LAYER} -F 1 {command}")


def test_autotvm_matrix_products(read):
    records = [
        old_record("dense", [2, 5, "float16"], [7, 5, "float16"], [7, "float16"]),
        old_record("dense", [2, 5, F32], [7, 5, F32], 0),
        new_record("dense_int8.cuda", [2, 5], [7, 5], None, "int32", dtype="int8"),
    ]
    sizes = "-m 3 -k 5 -n 7 -v 1"
    expected = problems(f"gemmfp16 {sizes} --bias 1", f"gemm {sizes}", f"gemmint8 {sizes}")
    assert read("\n".join(records), "-n 3").problems == expected
    batched = new_record("batch_matmul.x86", [4, 3, 5], [4, 7, 5])
    assert read(batched).problems == problems(f"gemm {sizes} -b 4")


def test_autotvm_records_that_give_no_problem(read):
    good = new_record("conv2d_nchw.cuda", X, W, 1, 0, 1, F32)
    records = [
        good[:60],
        good.replace("[6, 4,", "[6, 5,"),
        good.replace("float32", "float64"),
        good.replace("[2, 4,", "[2.5, 4,"),
        '{"input": [1]}',
        new_record("pool.cuda", X, W),
        json.dumps({"i": [['["abc"]', "llvm"], [[], []]], "v": "v0.6"}),
    ]
    found = read("\n".join(records))
    causes = ["not valid JSON", "the filter is for 5", "float64", "whole numbers", "fields of an AutoTVM log"]
    assert [cause in message for cause, message in zip(causes, found.broken, strict=True)] == [True] * 5
    assert (found.entries, found.skipped) == ([], 1)
    assert "auto-scheduler" in found.warnings[0]


@pytest.mark.parametrize(
    ("descriptor", "command"),
    [
        ("ic4oc6ih9kh3", "-H 9 -W 9"),
        ('g2mb5ic4oc6_ih9kh3sh2dh1ph1_iw8kw2_n"a#b" # note', "-n 5 -g 2 -H 9 -W 8 -x 2 -u 2 -l 2 -p 1"),
        ("ic4oc6_iw8ow4kw3pw1sw2", "-H 1 -y 1 -W 8 -v 2 -q 1 --pad_w_end 0"),
        ("ic4oc6_iw8ow4kw3sw2", "-H 1 -y 1 -W 8 -v 2 -q 0 --pad_w_end 1"),
        ("ic4oc6_iw8ow4kw1sw2pw0", "-H 1 -y 1 -W 8 -v 2 -x 1"),
        ("ic4oc6_id5od5kd3", "-_ 3 --in_d 5 -H 5 -W 5 --pad_d 1 -p 1 -q 1"),
        ("--dir=BWD_WB --mb=3\nic4oc6ih9kh3", "-H 9 -W 9 -n 3 -F 4 -b 1"),
        ("--dir=BWD_D --dt=bf16\n--reset ic4oc6ih9kh3", "-H 9 -W 9"),
        (
            "--deconv ic4oc6ih4oh8kh3sh2ph1",
            "-m trans -H 4 -W 4 -u 2 -v 2 -p 1 -q 1 --pad_h_end 0 --pad_w_end 0",
        ),
    ],
)
def test_benchdnn(read, descriptor, command):
    found = read(descriptor)
    assert (found.problems, found.broken) == (problems("conv -n 2 -c 4 -k 6 -F 1 " + command), [])


@pytest.mark.parametrize(
    ("descriptor", "message"),
    [
        ("ic4oc6ih9", "has no kh"),
        ("ic4oc6ih9kh3zz1", "from 'zz1' on"),
        ("ic4oc6ih9oh2kh3ph0", "oh is 2, but"),
        ("--dt=f32:s8:f32 ic4oc6ih9kh3", "not supported"),
        ("--batch=other_file", "not a file"),
    ],
)
def test_broken_benchdnn(read, descriptor, message):
    (found,) = read("\n" + descriptor).broken
    assert ":2: error: " in found
    assert message in found


PUBLIC = {
    "Mobilenet_v1_FP32_BS64.txt": 62,
    "Shufflenet_v2_FP16_BS128.txt": 47,
    "bf16_nhwc_commands.txt": 413,
    "int8.txt": 68,
    "mali_v0.03.log": 454,
    "permuted_layouts.txt": 9,
    "resnet50_old_log.txt": 60,
    "resnet50_v1.5.sh": 59,
    "shapes_3d": 21,
    "shapes_basic": 54,
    "shapes_mobilenet_dw": 9,
    "transposed.txt": 8 * 3,
}


@pytest.mark.parametrize(("name", "count"), PUBLIC.items())
def test_public_workloads_list_and_read_back(shared, read, name, count):
    found = read_workload(shared / "workloads" / name, {"cmd": "conv", "bs": "8"})
    assert (len(found.entries), found.broken, found.skipped) == (count, [], 0)
    assert read("\n".join(entry.text for entry in found.entries)).problems == found.problems


def test_the_public_list_with_broken_lines(shared):
    found = read_workload(shared / "workloads" / "mituna_all.txt")
    assert [int(message.split(":")[1]) for message in found.broken] == [762, 763, 1341]
    assert found.skipped == 96  # its bnorm and pool commands
