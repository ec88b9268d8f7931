"""`miopen-driver`, as its users call it."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from miopen_ir.model.problem import BATCH_NORM_TENSORS
from miopen_ir.runtime import Executable
from miopen_ir.tools import driver
from miopen_ir.verification import make_arrays
from miopen_ir.workloads import parse_command

LAYER = "conv -n 2 -c 3 -H 6 -W 5 -k 4 -y 3 -x 2"
GEMM = "gemm -m 3 -k 5 -n 4"


@pytest.fixture
def drive(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def drive(command):
        try:
            status = driver.main(command.split())
        except SystemExit as ended:
            status = ended.code
        return (status, *capsys.readouterr())

    return drive


@pytest.fixture
def faulty_kernels(monkeypatch):
    """Every GEMM leaves its last element off by one."""
    run = Executable.run

    def faulty(self, arrays, *rest):
        seconds = run(self, arrays, *rest)
        if "c" in arrays:
            arrays["c"][-1] += 1
        return seconds

    monkeypatch.setattr(Executable, "run", faulty)


def test_the_lines_that_scripts_read(drive):
    status, out, err = drive(f"{LAYER} -b 1 -t 1 -w 1 -i 2")
    assert (status, err, out.split("\n")[0]) == (0, "", f"MIOpenDriver {LAYER} -b 1 -t 1 -w 1 -i 2")
    assert "error" not in out.lower()
    directions = ["Forward", "Backward Data", "Backward Weights", "Backward Bias"]
    for pattern in (
        r"^MIOpen (.*) Conv\. Algorithm: [135], Solution: \d/\w+$",
        r"^GPU Kernel Time (.*) Conv\. Elapsed: \d+\.\d{6} ms \(average\)$",
        r"^Wall-clock Time (.*) Conv\. Elapsed: \S+ ms, Auxiliary API calls: \S+ ms \(GWSS: \S+\)$",
    ):
        assert re.findall(pattern, out, re.MULTILINE) == directions
    verdicts = re.findall(r"^(.*) Verifies OK on CPU reference \(\S+ < \S+\)$", out, re.MULTILINE)
    backward = [f"Backward Convolution {what}" for what in ("Data", "Weights", "Bias")]
    assert verdicts == ["Forward Convolution", *backward]
    assert "stats: name, n, c, ho, wo, x, y, k, flopCnt, bytesRead, bytesWritten, GFLOPs, GB/s, timeMs" in out
    assert "stats: fwd-conv3x2u1, 2, 3, 4, 4, 2, 3, 4,  4608, 1024, 512, " in out
    assert out.count("(default)") == 4


def test_raw_files_in_and_out(drive):
    generator = np.random.default_rng(0)
    shapes = {"x": (2, 3, 6, 5), "w": (4, 3, 3, 2), "b": (4,), "dy": (2, 4, 4, 4)}
    data = {name: generator.integers(-4, 5, shape).astype(np.float32) for name, shape in shapes.items()}
    for name, array in data.items():
        array.tofile(name)
    assert drive(f"{LAYER} -b 1 -d x -e w -a b -D dy -o 1 -V 0")[0] == 0
    windows = np.lib.stride_tricks.sliding_window_view(data["x"], (3, 2), (2, 3))
    expected = {
        "fwd_out": np.einsum("nchwyx,kcyx->nkhw", windows, data["w"]) + data["b"][:, None, None],
        "bwd_dwei": np.einsum("nchwyx,nkhw->kcyx", windows, data["dy"]),
        "bwd_db": data["dy"].sum((0, 2, 3)),
    }
    for name, array in expected.items():
        np.testing.assert_array_equal(np.fromfile(f"dump_{name}_gpu.bin", np.float32), array.ravel())
    assert Path("dump_bwd_din_gpu.bin").stat().st_size == data["x"].nbytes

    status, _, err = drive(f"{LAYER} -b 1 -F 1 -d w")
    assert (status, err) == (1, "error: w has 288 bytes, but the input is 180 elements of f32, 720 bytes\n")


def test_timed_runs_do_not_feed_beta(drive):
    a, b, c = (np.arange(size, dtype=np.float32) for size in (15, 20, 12))
    for name, array in zip("abc", (a, b, c)):
        array.tofile(name)
    assert drive(f"{GEMM} -u 1 -A 2 -B -1 --a_data a --b_data b --c_data c -o 1 -t 1 -i 3")[0] == 0
    expected = 2 * (a.reshape(5, 3).T @ b.reshape(5, 4)).ravel() - c
    np.testing.assert_array_equal(np.fromfile("dump_fwd_out_gpu.bin", np.float32), expected)


def test_a_fusion_without_a_convolution_only_normalizes(drive):
    x = np.arange(8, dtype=np.float32)
    x.tofile("x")
    command = "CBAInfer -F 2 -m 0 -n 1 -c 2 -H 2 -W 2 -d x -o 1"
    assert drive(command)[0] == 0
    arrays = make_arrays(parse_command(command).problems[0])
    scale, shift, mean, variance = (arrays[name].repeat(4) for name in BATCH_NORM_TENSORS)
    expected = (x - mean) / np.sqrt(variance + 1e-5) * scale + shift
    np.testing.assert_allclose(np.fromfile("dump_fwd_out_gpu.bin", np.float32), expected, atol=1e-5)


def test_a_wrong_result_fails(drive, faulty_kernels):
    status, out, _ = drive(GEMM)
    assert status == 1
    assert re.search(r"^Forward GEMM FAILED: \S+ > \S+\n  c\[g=0, m=2, n=3\] is ", out, re.MULTILINE)


def test_a_workload_goes_on_after_every_kind_of_failure(drive, faulty_kernels):
    lines = [GEMM, "conv -F 1 -n 99999999999", "conv -n", f"{LAYER} -F 2", f"{LAYER} -F 2 -V 0"]
    Path("w").write_text("\n".join(lines))
    status, out, err = drive("--commands-file w -i 1 --json r.json --csv r.csv")
    records = json.loads(Path("r.json").read_text())
    assert status == 1
    assert [(r["line"], r["count"], r["verdict"]) for r in records] == [
        (1, 1, "FAILED"),
        (2, 1, "NOT RUN"),
        (4, 2, "OK"),
    ]
    assert re.findall(r"^w:(\d): error: ", err, re.MULTILINE) == ["3", "1", "2"]
    assert "[3/3] conv -n 2" in err
    good = records[2]
    assert good["gflops"] == pytest.approx(4608 / good["time_ms"] / 1e6)
    cells = [
        f"{good['time_ms']:.3f}",
        f"{good['gflops']:.1f}",
        f"{good['padding_share']:.1%}",
        "default",
        "OK",
    ]
    assert out.split("\n")[-3].split()[2:7] == cells
    with open("r.csv", newline="") as file:
        assert [row["command"] for row in csv.DictReader(file)] == [record["command"] for record in records]


def test_ctrl_c_keeps_what_finished(drive, monkeypatch):
    def interrupted(entry, *rest, run_entry=driver.run_entry):
        if entry.line == 2:
            assert len(json.loads(Path("r.json").read_text())) == 1
            raise KeyboardInterrupt
        return run_entry(entry, *rest)

    monkeypatch.setattr(driver, "run_entry", interrupted)
    Path("w").write_text(f"{GEMM}\n{LAYER}")
    status, out, err = drive("--commands-file w --json r.json")
    assert (status, "total: 1 OK" in out, "error" in out + err) == (130, True, False)


def test_a_name_stays_text_in_a_cell(drive):
    Path("w").write_text('ic1oc1ih3kh1n"=cmd(),x"')
    status, out, _ = drive("--commands-file w --list --csv -")
    (row,) = csv.DictReader(out.splitlines())
    assert (status, row["name"]) == (0, "'=cmd(),x")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "give a command"),
        ("conv --nope 1", 2, "conv has no flag --nope"),
        ("conv --define a=1", 2, "--define needs --commands-file"),
        ("--commands-file w --define a", 2, "NAME=VALUE"),
        ("conv -H 1", 1, "the output height would be -1"),
        ("conv --arch z80", 1, "unknown arch 'z80'"),
        ("--commands-file absent", 1, "cannot read absent"),
        ("--commands-file w", 1, "w holds no convolution or GEMM"),
        ("--commands-file w --json ./w", 1, "would overwrite the workload"),
        ("conv --csv no/r.csv", 1, "its folder does not exist"),
    ],
)
def test_mistakes_get_one_line(drive, command, status, message):
    Path("w").write_text("# nothing\n")
    found, _, err = drive(command)
    assert (found, err.count("\n")) == (status, 1)
    assert message in err


def test_help_and_devices(drive, device):
    assert "-A, --alpha" in drive("--help")[1]
    assert "-u, --transA" in drive("gemmfp16 -h")[1]
    assert device.name in drive("--devices")[1]


def test_listing_loads_nothing_heavy():
    code = (
        "import sys; from miopen_ir.tools.driver import main; main(['conv', '--list']); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "-F 4" in loaded
    assert not {"numpy", "pyopencl", "xdsl", "lark"} & set(loaded.split())
