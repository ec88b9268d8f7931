import io
import re
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest
from ir_samples import CONVOLUTION

from miopen_ir.passes.registry import PASSES
from miopen_ir.passes.universe import UNIVERSE
from miopen_ir.tools import opt

BROKEN = CONVOLUTION.replace("strides = [1, 1]", "strides = [2, 1]")
SMALL_TILES = "--perf_config 16,8,8,4,2,2"
PLUGIN = """
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class Stamp(ModulePass):
    name = "stamp"
    text: str
    sizes: tuple[int, ...] = ()
    loud: bool = False
    side: Literal["left", "right"] = "left"

    def apply(self, ctx, op):
        op.attributes["stamp"] = StringAttr(f"{self.text} {self.sizes} {self.loud} {self.side}")


class Drop(ModulePass):
    name = "drop-gemms"

    def apply(self, ctx, op):
        for inner in list(op.walk()):
            if inner.name.endswith("gemm"):
                inner.parent.erase_op(inner)


class Disorder(ModulePass):
    name = "disorder"

    def apply(self, ctx, op):
        block = op.ops.first.body.block
        block.insert_op_before(block.detach_op(block.first_op), block.last_op)


class Crash(ModulePass):
    name = "crash"

    def apply(self, ctx, op):
        return {}["key"]
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs miopen-opt on standard input, in a folder that holds `mine.py`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PLUGIN)

    def run(flags, text=CONVOLUTION):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        try:
            status = opt.main(shlex.split(flags))
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.mark.parametrize(
    "flags",
    [
        "--miopen-affix-params=arch=cpu --miopen-lowering -",
        "-miopen-affix-params='{arch=cpu}' -rock-conv-to-gemm -rock-gemm-to-gridwise",
        "-miopen-lowering='arch=cpu'",
        "-miopen-lowering -arch cpu",
        "-miopen-affix-params=arch=gpu -miopen-lowering --arch=cpu",
        "--pass-pipeline='builtin.module(miopen-affix-params{arch=cpu}, func.func(miopen-lowering), cse)'",
        "-pass-pipeline 'miopen-affix-params{arch=\"cpu\"}' -miopen-lowering -canonicalize",
    ],
)
def test_ways_to_say_the_same(run, flags):
    wanted = run("-miopen-affix-params=arch=cpu -miopen-conv-to-gemm -miopen-gemm-to-gridwise").out
    assert 'arch = "cpu"' in wanted
    assert run(flags).out == wanted


@pytest.mark.parametrize(
    "start",
    ["-miopen-affix-params -miopen-lowering", "-miopen-lowering -miopen-affix-params", "-miopen-lowering"],
)
def test_the_names_of_2021_give_the_same_kernel(run, start):
    steps = " ".join(f"-miopen-lowering-step{step}" for step in range(2, 6))
    flat = run(f"{start} -miopen-affine-transform {steps} {SMALL_TILES}").out
    assert "miopen.buffer_store" in flat
    assert flat == run(f"-miopen-kernel-pipeline {SMALL_TILES}").out


def test_emit_runs_what_remains_from_any_level(run):
    wanted = run(f"--emit=plan {SMALL_TILES}").out
    assert '"launches"' in wanted
    assert run("--emit=plan", run(f"-miopen-lowering --syntax=2021 {SMALL_TILES}").out).out == wanted
    assert run("--emit=plan", run(f"-miopen-kernel-pipeline {SMALL_TILES}").out).out == wanted


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("-miopen-conv-to-gem", 2, "did you mean '-miopen-conv-to-gemm'?"),
        ("-resolve-views", 2, "did you mean '-miopen-resolve-views'?"),
        ("-split-input", 2, "did you mean '-split-input-file'?"),
        ("-miopen-affix-params=cu=1", 2, "has no option 'cu'; it has arch, num-cu, perf-config"),
        ("-miopen-affix-params=num-cu=x", 2, "must be a whole number, not 'x'"),
        ("--pass-pipeline='builtin.module(cse'", 2, "a ')' is missing"),
        ("--pass-pipeline='cse cse'", 2, "cannot read the pass pipeline at 'cse cse'"),
        ("--load-pass-plugin mine.py -stamp", 2, "-stamp needs the option 'text'"),
        ("--load-pass-plugin none.py", 1, "cannot load passes from none.py"),
        ("none.mlir", 1, "cannot read none.mlir"),
        ("-o none/out.mlir", 1, "cannot write none/out.mlir"),
        ("-miopen-affix-params=arch=z80", 1, "<stdin>:2:3: error: unknown arch 'z80'"),
        ("-miopen-conv-to-gemm -miopen-resolve-views", 1, "<stdin>:2:3: error: -miopen-resolve-views cannot"),
        ("--load-pass-plugin mine.py -crash", 1, "-crash crashed: KeyError: 'key' ("),
        (
            "--load-pass-plugin mine.py -miopen-lowering -disorder",
            1,
            "after -disorder: operand #0 is used before",
        ),
    ],
)
def test_refusals(run, flags, status, message):
    result = run(flags)
    assert (result.status, result.out, result.err.count("error:")) == (status, "", 1)
    assert message in result.err


def test_a_failure_leaves_the_output_file(run, tmp_path):
    assert run("-o out.mlir").status == 0
    assert run("-o out.mlir -split-input-file", f"module {{}}\n// -----\n{BROKEN}").status == 1
    assert (tmp_path / "out.mlir").read_text() == run("").out


def test_split_parts_stand_alone_and_keep_their_line_numbers(run):
    result = run("-split-input-file", "// -----\n".join([CONVOLUTION, BROKEN, CONVOLUTION]))
    assert result.status == 1
    assert result.err.startswith("<stdin>:12:3: error: 'miopen.conv2d' op the output's 'ho' is 5")
    assert result.out.split("// -----\n") == [run("").out, "", run("").out]


def expecting(comment, text=BROKEN):
    return text.replace("  miopen.conv2d", f"  // {comment}\n  miopen.conv2d")


@pytest.mark.parametrize(
    "text",
    [
        expecting("expected-error @+1 {{'ho' is 5}}"),
        expecting("expected-error@below {{'ho' is 5}}\n// expected-error @below {{give 3}}"),
        expecting("expected-error-re @+1 {{'ho' is {{[0-9]+}}, but}}"),
        BROKEN.replace("%out) {", "%out) { // expected-error {{give 3}}"),
        BROKEN.replace("%out) {", "%out) {\n// expected-error @above {{give 3}}"),
        BROKEN.replace("%out) {", "%out) {\n\n// expected-error @-2 {{give 3}}"),
        expecting(
            "expected-remark @+1 {{cannot be followed}}",
            CONVOLUTION.replace("%out) {", '%out) {perf_config = "v3:1,2",'),
        ),
        expecting("there is no expected-error here", CONVOLUTION),
    ],
)
def test_expected_diagnostics_pass(run, text):
    result = run("-verify-diagnostics", text)
    assert (result.status, result.err) == (0, "")


@pytest.mark.parametrize(
    ("text", "messages"),
    [
        (BROKEN, ["unexpected error"]),
        (expecting("expected-error @+1 {{ho}}", CONVOLUTION), ['expected error "ho" was not produced']),
        (expecting("expected-error @+1 {{other}}"), ["unexpected error", "was not produced"]),
        (expecting("expected-error @+2 {{ho}}"), ["unexpected error", "was not produced"]),
        (expecting("expected-warning @+1 {{ho}}"), ["unexpected error", "was not produced"]),
        (expecting("expected-error @next {{ho}}", CONVOLUTION), ["cannot read this"]),
        (expecting("expected-error @+1 {ho}", CONVOLUTION), ["cannot read this"]),
        (expecting("expected-error-re {{{{(}}}}"), ["invalid regular expression"]),
    ],
)
def test_missing_and_unexpected_diagnostics_fail(run, text, messages):
    result = run("-verify-diagnostics", text)
    assert result.status == 1
    errors = re.findall(r"(?m)^<stdin>:\d+:\d+: error: .*", result.err)
    assert len(errors) == len(messages)
    assert all(message in error for message, error in zip(messages, errors))


def test_dumps_and_timing_go_to_standard_error(run):
    result = run("-miopen-lowering -mlir-print-ir-after-all -mlir-timing")
    assert result.out == run("-miopen-lowering").out
    assert re.findall(r"IR Dump After (\S+)", result.err) == [
        "miopen-conv-to-gemm",
        "miopen-gemm-to-gridwise",
    ]
    assert run("-miopen-conv-to-gemm").out in result.err
    assert re.search(r"\d\.\d{4} \( *[\d.]+%\)  miopen-gemm-to-gridwise", result.err)
    one = run("-miopen-lowering -mlir-print-ir-before=miopen-gemm-to-gridwise").err
    assert re.findall(r"IR Dump (\w+ \S+)", one) == ["Before miopen-gemm-to-gridwise"]
    group = run("-miopen-lowering -mlir-print-ir-after=miopen-lowering").err
    assert group == f"// -----// IR Dump After miopen-lowering //----- //\n{result.out}\n"


def test_generic_form_and_unknown_ops(run):
    assert '"miopen.conv2d"(%arg0, %arg1, %arg2)' in run("-mlir-print-op-generic").out
    assert run("", '"my.op"() : () -> ()').status == 1
    assert '"my.op"()' in run("-allow-unregistered-dialect", '"my.op"() : () -> ()').out


def test_a_files_pass_gets_typed_options(run):
    result = run("--load-pass-plugin=mine.py -stamp='text=\"a b\" sizes=1,2 loud side=right'")
    assert 'stamp = "a b (1, 2) True right"' in result.out


def test_a_broken_plugin_names_its_line(run, tmp_path):
    (tmp_path / "bad.py").write_text("import json\njson.loads('')\n")
    assert re.fullmatch(
        r"error: .* JSONDecodeError: .*bad\.py, line 2\)\n", run("--load-pass-plugin bad.py").err
    )


def test_a_pass_from_an_entry_point(run, tmp_path, monkeypatch):
    universe = "from xdsl.universe import Universe\nALL = Universe(all_passes={'stamp': lambda: Stamp})\n"
    (tmp_path / "stamping.py").write_text(PLUGIN + universe)
    info = tmp_path / "stamping-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: stamping\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[xdsl.universe]\nstamping = stamping:ALL\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert 'stamp = "hi () False left"' in run("-stamp=text=hi").out


def test_the_first_pass_that_changes_the_result_is_named(run):
    sound = "--verify-each-numerically --load-pass-plugin mine.py -miopen-conv-to-gemm -cse"
    assert run(f"{sound} -miopen-gemm-to-gridwise").status == 0
    result = run(f"{sound} -drop-gemms -canonicalize")
    assert result.status == 1
    assert result.err.startswith("<stdin>:1:1: error: -drop-gemms changed the result: @conv: FAILED")


def test_stock_xdsl_opt_sees_the_dialect_and_the_passes():
    assert set(UNIVERSE.all_passes) == set(PASSES)
    command = ["xdsl-opt", "-p", 'miopen-affix-params{arch="cpu"},miopen-lowering']
    result = subprocess.run(command, input=CONVOLUTION, capture_output=True, text=True)
    assert "miopen.gridwise_gemm" in result.stdout, result.stderr


def test_ten_times_the_functions_take_at_most_twelve_times_the_calls(run):
    def calls(functions):
        count = 0

        def tick(frame, event, argument):
            nonlocal count
            count += 1

        text = "".join(CONVOLUTION.replace("@conv", f"@conv{index}") for index in range(functions))
        sys.setprofile(tick)
        try:
            assert run("-miopen-lowering", text).status == 0
        finally:
            sys.setprofile(None)
        return count

    calls(1)
    start_up = calls(0)
    assert calls(20) - start_up <= 12 * (calls(2) - start_up)
