"""Logs, lists and pasted text as users bring them."""

from pathlib import Path

import pytest

from miopen_ir.workloads import parse_command, read_workload

SAMPLES = Path(__file__).parent / "samples"
SIZES = "-n 2 -c 4 -H 9 -W 8 -k 6"
LAYER = f"conv {SIZES} -y 3 -x 2 -p 1 -F 2"
LOG = "MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "w").write_bytes(text.encode())
        return read_workload(tmp_path / "w")

    return read


def problems(*commands):
    return [problem for command in commands for problem in parse_command(command).problems]


@pytest.mark.parametrize("expected", sorted(SAMPLES.glob("*.expected")), ids=lambda path: path.stem)
def test_samples(expected):
    if expected.stem.endswith(".onnx"):
        pytest.importorskip("onnx")
    found, lines = read_workload(expected.with_suffix("")), expected.read_text().splitlines()
    if lines[0].startswith("refused: "):
        assert (found.problems, len(found.broken)) == ([], 2)
        assert all("--deconv" in message for message in found.broken)
    else:
        assert (found.problems, found.broken) == (problems(*lines), [])


@pytest.mark.parametrize(
    "text",
    [
        f"{LAYER} -M 1 -N 1 -~ 2 -& 3 -Q 1 -S 87 --use_hip_graph 1 -supportsSplitK true",
        # Wrapped lines.
        f"conv {SIZES} -y 3\n-x 2\n   -p 1 -F 2",
        f"{LOG} conv {SIZES} -y 3 -x\n2 -p 1 -F\n2",
        f"./bin/MIOpenDriver\n{LAYER}",
        f"./bin/MIOpenDriver conv\n{SIZES} -y 3 -x 2 -p 1 -F 2",
        f"> MIOpenDriver conv {SIZES}\n> -y 3 -x 2 -p 1 -F 2",
        f"It is `MIOpenDriver conv {SIZES}\n-y 3 -x 2 -p 1 -F 2`, I think.",
        f"{SIZES} -y 3 -x 2\n--pad_h=1 -F 2",
        f"conv {SIZES} \\\r\r\n -y 3 -x 2 -p 1 -F 2\r\r\n",
        f"#!/bin/sh\r\r\nMIOpenDriver conv {SIZES} \\\r\r\n -y 3 -x 2 -p 1 -F 2\r\r\n",
        # Pasted text.
        f"- *MIOpenDriver {LAYER}*",
        f"__{LAYER}__",
        f"Slow: `{LAYER} `\nconv layers follow",
        f"I can't run MIOpenDriver {LAYER} -I 'NCHW'",
        f"(base) me@gpu:~$ MIOPEN_FIND_MODE=1 MIOpenDriver {LAYER} | tee $LOG",
        f"**MIOpenDriver** {LAYER}",
        f"It's slow (MIOpenDriver {LAYER}), and so are others.",
        f"Running MIOpenDriver {LAYER} takes a second",
        f"| 1 | {LAYER} | 0.3 ms |",
        f"<code>MIOpenDriver {LAYER}</code>",
        f"root@gpu:/src# ./bin/MIOpenDriver {LAYER}",
        f"```sh\nexport PATH=$PATH:bin\n```\nThen `MIOpenDriver {LAYER}`.",
        f"tuningRunner.py --op conv --config='{LAYER}' -o out.tsv",
        f'tuningRunner.py --op conv --config "{LAYER.removeprefix("conv ")}" -o out.tsv',
        f'#!/bin/sh\ntuningRunner.py --op conv --config="{LAYER}"',
        f'{{"command": "{LAYER}", "name": "a -n 3"}}',
        f"Command {['MIOpenDriver', *LAYER.split()]} returned 1",
        f"gfx942\t304\t{LAYER}\tv2:64,64,8\t12.5",
    ],
)
def test_one_command_in_many_forms(read, text):
    found = read(text)
    assert (found.problems, found.broken) == (problems(LAYER), [])


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        (f"convfp16\n{SIZES} -y 3 -x 2", [f"convfp16 {SIZES} -y 3 -x 2"]),
        (f"convfp16 -F 1\n{SIZES} -y 3 -x 2", [f"convfp16 {SIZES} -y 3 -x 2 -F 1"]),
        (f"MIOpenDriver conv is slow, and so is `MIOpenDriver gemm`:\n{LAYER}", [LAYER]),
        (f"`{LAYER}` and `gemm -m 4`", [LAYER, "gemm -m 4"]),
        (f"conv -F 1\n{SIZES} -y 3 -x 2 -F 1", ["conv -F 1", f"conv {SIZES} -y 3 -x 2 -F 1"]),
        (f"MIOpenDriver pool -n 1 -c 4\n-y 2 -x 2\n{LAYER}", [LAYER]),
        (f"{LOG} conv {SIZES}\n-m trans -g 2 -F 1", [f"conv {SIZES} -k 12 -m trans -g 2 -F 1"]),
        (LOG.replace("] ", "]\n") + f" conv {SIZES} -m trans -g 2", [f"conv {SIZES} -k 12 -m trans -g 2"]),
        (f"MIOpenDriver conv {SIZES} -m trans -g 2", [f"conv {SIZES} -m trans -g 2"]),
        (
            f"miopenConvolutionForward: ./bin/MIOpenDriver conv {SIZES} -m trans -g 2",
            [f"conv {SIZES} -k 12 -m trans -g 2 -F 1"],
        ),
        (f"{LOG} CAInferbfp16 {SIZES} -z conv -S 0", [f"CBAInferbfp16 -F 5 {SIZES}"]),
        (f"{LOG} CBAInfer -J 2 -n 2 -c 4 -m 1 -I 0", ["CBAInfer -F 2 -n 2 -c 4 -m 3"]),
        (f"convbf8_bf8 {SIZES} -F 1", [f"convbfp8 {SIZES} -F 1"]),
        ("-g 2 -m 3 -n 4 -k 5\n-m 1 -n 2 -k 3", ["gemm -b 2 -m 3 -n 4 -k 5", "gemm -m 1 -n 2 -k 3"]),
        (
            "gfx90a\t104\t-t i8 -out_datatype i32 -transA true -g 1 -m 3 -n 4 -k 5\tv2:1",
            ["gemmint8 -u 1 -m 3 -n 4 -k 5"],
        ),
        ("-t bf16 -transA false -transB false\n-g 1 -m 3 -n 4 -k 5", ["gemmbfp16 -m 3 -n 4 -k 5"]),
        ("-t f32 -transO true -m 3 -n 4 -k 5 -supportsSplitK true", ["gemm -C 1 -u 1 -v 1 -m 3 -n 4 -k 5"]),
        (
            "rocmlir-gen --operation gemm -t f16 -transB=true -m 3 -n 4 -k 5 -pv",
            ["gemmfp16 -v 1 -m 3 -n 4 -k 5"],
        ),
        ("-t f16 -transQ false -transO false -g 1 -seq_len_q 4 -seq_len_k 4\ngemm", []),
    ],
)
def test_what_a_line_means(read, text, commands):
    found = read(text)
    assert (found.problems, found.broken) == (problems(*commands), [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"#!/bin/sh\nMIOpenDriver {LAYER}\n-u 2 -v 2", "start is missing"),
        (f"10:15:02Z {LAYER}\n10:15:02Z -u 2 -v 2", "start is missing"),
        ("Some text\n-p 2 -q 2", "start is missing"),
        (f"{LAYER}\n-p 2 -q 2", "start is missing"),
        (f"`{LAYER}`\n-u 2 -v 2", "start is missing"),
        ("conv -n 2 -H 4\n0 -W 20", "start is missing"),
        ("[rank0]: -u 1 -v 1 -l 1 -j 1 -g 1", "start is missing"),
        (f"{LAYER} q 1", "expected a flag"),
        (f"MIOpenDriver CBNInfer {SIZES} -y 3", "unknown base command"),
        (f"convfp8_bf8 {SIZES}", "same type"),
        ("-t f64 -transA true -m 3 -n 4 -k 5", "-t takes f32"),
        ("-t f16 -transA true -m 3 -n 4", "has no -k"),
        ("-t f16 -transA true -m 3 -n 4 -k 5 -gemmO 8", "-gemmO"),
    ],
)
def test_what_looks_like_a_problem_is_reported(read, text, message):
    (broken,) = read(text).broken
    assert message in broken


def test_a_result_type_that_is_not_kept_gets_a_warning(read):
    found = read("-t f16 -out_datatype f32 -m 3 -n 4 -k 5")
    assert found.problems == problems("gemmfp16 -m 3 -n 4 -k 5")
    assert "-out_datatype f32 has no effect" in found.warnings[0]
