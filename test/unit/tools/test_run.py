import re

import pytest

from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.registry import make_context
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Epilogue
from miopen_ir.passes.pipeline import passes_to_flat
from miopen_ir.syntax import print_module
from miopen_ir.tools import demo
from miopen_ir.tools.run import main

SIZES = {"batch": 1, "in_channels": 3, "out_channels": 5, "input_size": (6, 7), "filter_size": (3, 2)}

# No problem describes these two: the second GEMM reads what the first one rounded to f16.
BY_HAND = """
func.func @chain(%a: memref<1x9x5xf16>, %b: memref<1x9x7xf16>, %t: memref<1x5x7xf16>, %c: memref<1x7x7xf16>) {
  miopen.gemm %t = %a * %b : memref<1x5x7xf16> = memref<1x9x5xf16> * memref<1x9x7xf16>
  miopen.gemm %c = %t * %t : memref<1x7x7xf16> = memref<1x5x7xf16> * memref<1x5x7xf16>
  func.return
}
func.func @scaled(%c: memref<1x2x2xf32>, %beta: f32, %a: memref<1x3x2xf32>) {
  %0 = miopen.epilogue %c (%beta : f32) {activation = "tanh", inputs = ["beta"]}
      : memref<1x2x2xf32> to memref<1x2x2xf32>
  miopen.gemm %0 = %a * %a : memref<1x2x2xf32> = memref<1x3x2xf32> * memref<1x3x2xf32>
  func.return
}
"""


@pytest.fixture
def run(tmp_path, capsys):
    def run(text, *flags):
        path = tmp_path / "input.mlir"
        path.write_text(text)
        status = main([str(path), *flags])
        return status, *capsys.readouterr()

    return run


def every_level(problem):
    module = build_module(problem)
    texts = [print_module(module)]
    for step in passes_to_flat(module, Options(arch="cpu")):
        step.apply(make_context(), module)
        texts.append(print_module(module))
    return texts


@pytest.mark.parametrize("epilogue", [Epilogue(), Epilogue(alpha=True, beta=True, bias=True)])
def test_ir_verifies_from_every_level(run, epilogue):
    for text in every_level(ConvProblem(padding=((1, 0), (1, 1)), epilogue=epilogue, **SIZES)):
        status, out, err = run(text, "--verify")
        assert (status, err) == (0, "")
        verdict = r"verifies OK \(.*\); compared with NumPy's result for the .* in this same IR"
        assert re.fullmatch(rf"@miopen_conv2d\w+: [\d.]+ ms, [\d.]+ GFLOP/s, {verdict}\n", out)


def test_a_kernel_that_is_not_its_problem_fails(run):
    flat = every_level(ConvProblem(**SIZES))[-1]
    status, out, _ = run(flat.replace('problem = "conv ', 'problem = "conv flip '), "--verify")
    assert status == 1
    assert re.search(r"FAILED: output\[n=0, g=0, k=0, h=0, w=0\] is \S+, but the reference has \S+", out)


def test_functions_written_by_hand_verify(run):
    status, out, _ = run(BY_HAND, "--verify", "--seed", "3")
    assert status == 0
    assert re.findall(r"@(\w+): .* verifies OK", out) == ["chain", "scaled"]


def test_low_ir_with_no_problem_runs_but_cannot_be_verified(run):
    flat = every_level(ConvProblem(**SIZES))[-1].replace("problem = ", "other.problem = ")
    status, out, _ = run(flat)
    assert status == 0
    assert re.fullmatch(r"@\w+: [\d.]+ ms\n", out)
    status, out, err = run(flat, "--verify")
    assert (status, out) == (1, "")
    assert re.match(r".*input.mlir:\d+:\d+: error: cannot verify a function with no 'problem'", err)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("batch=1", "batch=2", "needs input to span 252 elements of f32, but it is memref<1x1x3x6x7xf32>"),
        ("batch=1", "batch=1 bias", "needs 'buffers' to name"),
        ("batch=1", "batches=1", "cannot read the problem"),
    ],
)
def test_a_problem_that_does_not_fit_its_function_is_refused(run, old, new, cause):
    status, _, err = run(every_level(ConvProblem(**SIZES))[-1].replace(old, new), "--verify")
    assert status == 1
    assert re.match(r".*input.mlir:\d+:\d+: error: ", err)
    assert cause in err


def test_only_a_reference_shows_that_a_pass_changed_the_meaning(run, tmp_path):
    reference = tmp_path / "before.mlir"
    reference.write_text(BY_HAND)
    careless = BY_HAND.replace('"tanh"', '"relu"')
    status, out, _ = run(careless, "--verify")
    assert (status, out.count("compared with NumPy's evaluation of this same IR")) == (0, 2)
    status, out, _ = run(careless, "--reference", str(reference))
    assert (status, out.count(f"compared with NumPy's evaluation of {reference}")) == (1, 2)
    assert re.findall(r"@(\w+): .* (OK|FAILED)", out) == [("chain", "OK"), ("scaled", "FAILED")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("f16", "f32", r"input.mlir:2:1: error: results cannot be compared: this function's type is"),
        (
            "func.func @scaled",
            "func.func @other() { return }\nfunc.func @scaled",
            r"2 functions here, and 3 in",
        ),
        ("%beta: f32, %a: memref<1x3x2xf32>)", "%beta: f32, %a: nonsense)", r"before.mlir:7:\d+: error"),
        ("xf16>) {", 'xf16>) attributes {problem = "none"} {', r"before.mlir:2:1: error: .*problem"),
    ],
)
def test_a_reference_that_does_not_fit_is_refused(run, tmp_path, old, new, message):
    (tmp_path / "before.mlir").write_text(BY_HAND.replace(old, new))
    status, out, err = run(BY_HAND, "--reference", str(tmp_path / "before.mlir"))
    assert (status, out) == (1, "")
    assert re.search(message, err)


def test_an_empty_file_is_no_success(run):
    status, _, err = run("", "--verify")
    assert status == 1
    assert "no function to run" in err


def test_wrong_calls(run):
    for flags in (["--repeat", "0"], ["--seed", "-1"], ["--verfy"]):
        with pytest.raises(SystemExit, match="2"):
            run(BY_HAND, *flags)


def test_the_demo_verifies_each_layer(capsys, monkeypatch):
    monkeypatch.setattr(demo, "LAYERS", demo.LAYERS[1:3])  # CI's wheel check runs them all
    assert demo.main(["--batch", "1"]) == 0
    assert capsys.readouterr().out.count("  OK (") == 2
