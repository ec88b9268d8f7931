import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from api_support import plain_conv, plain_gradient, python

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        assert runpy.run_path(str(EXAMPLES / name))["main"]() == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("shape", "dynamic", "sizes"),
    [("-n 2 -H 7 -W 6", [], ""), ("-n 4 -H 12 -W 9", ["--dynamic=n,h,w"], "n=2,h=7,w=6")],
)
def test_a_plain_host_runs_the_emitted_source_and_plan(tmp_path, shape, dynamic, sizes):
    config = f"conv {shape} -c 3 -k 4 -y 3 -x 3 -p 1 -q 1 -u 2 -v 2 -F 2"
    for kind in ("opencl", "plan"):
        flags = ["--arch", "cpu", "--conv-config", config, *dynamic, f"--emit={kind}", "-o", tmp_path / kind]
        subprocess.run([Path(sys.executable).with_name("miopen-gen"), *flags], check=True)
    saved = tmp_path / "arrays.npz"
    words = [str(tmp_path / "opencl"), str(tmp_path / "plan"), f"--save={saved}", f"--sizes={sizes}"]
    python(f"""
        import runpy, sys
        sys.modules["miopen_ir"] = None  # so that importing it fails
        sys.argv = ["", *{words}]
        runpy.run_path({str(EXAMPLES / "plain_host.py")!r}, run_name="__main__")
    """)
    [function] = json.loads((tmp_path / "plan").read_text())["functions"]
    assert {buffer["name"]: buffer["role"] for buffer in function["buffers"]}["input"] == "out"
    with np.load(saved) as arrays:
        w, dy, dx = (
            arrays["filter"].reshape(4, 3, 3, 3),
            arrays["output"].reshape(2, 4, 4, 3),
            arrays["input"],
        )
    expected = plain_gradient(lambda unit: plain_conv(unit, w, 2, 1), (2, 3, 7, 6), dy)
    np.testing.assert_array_equal(dx, expected.ravel())


def test_training_follows_pytorchs_loss_curve(run_example):
    pytest.importorskip("torch")
    printed = run_example("train_small_network.py", "--steps=21", "--batch=4", "--size=12", "--width=8")
    theirs, ours = np.array(re.findall(r"^ +\d+ +([\d.]+) +([\d.]+)$", printed, re.MULTILINE), float).T
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)
    assert ours[-1] < ours[0]


def test_a_saved_resnet_gives_pytorchs_logits(run_example, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[16], depths=[1], layer_type="basic")
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    printed = run_example(
        "resnet50_inference.py", "--model", tmp_path, "--batch=1", "--size=32", "--rounds=1"
    )
    assert float(re.search(r"logits: (\S+)", printed)[1]) < 1e-3
