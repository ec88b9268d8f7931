"""`miopen-tune MODEL` times fused layers within their network, and `load` uses what it finds."""

import re
import sys
from pathlib import Path

import pytest
from layer_benches import RiggedLayerBench
from onnx_models import assert_agree, loose, model_of, normal, onnx, runtime_results

import miopen_ir
from miopen_ir.tools import tune, tune_model
from miopen_ir.tuning.database import Database

INPUTS = {"x": normal(1, 16, 6, 6)}
# The two layers in the middle are alike.
LAYERS = """
    [first] a = Conv(x, w0)
    [second] b = Conv(a, w1)  c = Relu(b)
    [third] d = Conv(c, w2)  e = Relu(d)
    flat = Flatten(e)
    [last] y = MatMul(flat, w3)
"""
WEIGHTS = {f"w{seed}": normal(16, 16, 1, 1, seed=seed) for seed in range(3)} | {"w3": normal(576, 8)}


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    return Database(tmp_path / "tuning.db")


def saved(folder, model):
    onnx.save(model, folder / "net.onnx")
    return str(folder / "net.onnx")


def tiles(model):
    return [line.split()[-1] for line in model.report().splitlines() if re.search("Conv|MatMul", line)]


def test_load_uses_the_winners_and_a_wrong_candidate_is_none(database, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tune_model, "LayerBench", RiggedLayerBench)
    proto = model_of("a = Conv(x, w0) y = Relu(a)", INPUTS, WEIGHTS)
    path = saved(tmp_path, proto)
    before = tiles(miopen_ir.load(path))
    assert tune.main([path, "--budget", "600"]) == 0
    assert re.findall(": (wrong|won), ", capsys.readouterr().err) == ["wrong", "won"]
    (record,) = database.records()
    assert re.fullmatch("layer conv .* fused=maximumf", record.key.problem)
    tuned = miopen_ir.load(path)
    assert tiles(tuned) == [record.perf_config] != before
    assert_agree(tuned.run(INPUTS), runtime_results(proto, INPUTS))

    export, other = str(tmp_path / "records.jsonl"), Database(tmp_path / "other.db")
    assert (
        tune.main(["--export", export]) == tune.main(["--merge", export, "--tuning-db", str(other.path)]) == 0
    )
    assert other.records() == [record]


@pytest.mark.long
@pytest.mark.parametrize("device", ["native", "opencl"])
def test_layers_that_are_alike_are_tuned_together_and_a_second_run_resumes(device, tmp_path, capsys):
    path = saved(tmp_path, loose(model_of(LAYERS, INPUTS, WEIGHTS), "x", "n", 16, 6, 6))
    words = ["--shape", "x=2x16x6x6", path, "--budget", "0.1", "--device", device]
    assert tune.main(words) == 0
    table = capsys.readouterr().out
    assert dict(re.findall(r"(?m)^ +(\d) .* 1/\d+ +Conv '(second)'", table)) == {"2": "second"}
    assert "'first'" in table and "'last'" in table and "'third'" not in table
    assert tune.main(words) == 0
    assert capsys.readouterr().err.count("tuned already") == 3


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 1, "net.onnx has no convolution or matrix product"),
        (["--shape", "z=1"], 1, "no input named 'z'"),
        (["--scheduler", "somewhere"], 2, "--scheduler is not for a model"),
        (["-n", "8"], 2, "unknown flag '-n'"),
    ],
)
def test_a_wrong_call_gets_one_message(flags, status, message, tmp_path, capsys):
    with pytest.raises(SystemExit, match=f"^{status}$"):
        sys.exit(tune.main([saved(tmp_path, model_of("y = Relu(x)", INPUTS)), *flags]))
    assert message in capsys.readouterr().err
