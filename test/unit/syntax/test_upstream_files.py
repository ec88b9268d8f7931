"""Upstream's own tests, run where they lie."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from miopen_ir.model.plan import Plan
from miopen_ir.syntax import Source, parse_module, print_module
from miopen_ir.tools import gen, opt, run

FOLDER = Path(__file__).resolve().parents[4] / "shared" / "upstream-tests"
TOOLS = {"miopen-gen": (gen, []), "miopen-opt": (opt, []), "mlir-opt": (opt, ["--syntax=2021"])}


def files_in(name):
    absent = pytest.param(None, marks=pytest.mark.skip(reason="../shared is absent"))
    return [pytest.param(path, id=path.stem) for path in sorted(FOLDER.glob(f"{name}/*.mlir"))] or [absent]


@pytest.mark.parametrize("path", files_in("must-pass"))
def test_must_pass(path, capsys):
    runs = re.findall(r"RUN:(.*)\|\s*FileCheck(.*)", path.read_text().replace("%s", shlex.quote(str(path))))
    assert runs
    for command, flags in runs:
        name, *words = shlex.split(command)
        tool, extra = TOOLS[name]
        assert tool.main([*extra, *words]) == 0
        printed = capsys.readouterr().out
        result = subprocess.run(
            ["filecheck", *shlex.split(flags)], input=printed, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("path", files_in("inputs"))
def test_every_function_lowers_to_opencl(path, capsys):
    assert opt.main([str(path), "--emit=plan"]) == 0  # the plan comes from the emitter, with the source
    printed = capsys.readouterr()
    assert "warning" not in printed.err
    functions = Plan.from_json(printed.out).functions
    assert [f.name for f in functions] == re.findall(r"(?m)^\s*(?:func\.)?func @(\w+)", path.read_text())
    assert all(function.launches for function in functions)


@pytest.mark.parametrize("path", files_in("current"))
def test_todays_rock_is_read_with_no_warning_and_prints_as_our_ir(path):
    messages = []
    printed = print_module(parse_module(Source.read(path), on_remark=messages.append))
    assert {message.severity for message in messages} <= {"remark"}
    assert not re.search(r"rock\.(conv|gemm|transform)", printed)
    assert print_module(parse_module(printed, on_remark=messages.append)) == printed


@pytest.mark.long
@pytest.mark.parametrize("arch", ["cpu", "gpu"])
@pytest.mark.parametrize("path", files_in("current"))
def test_todays_rock_runs_and_verifies(path, arch, capsys):
    assert run.main([str(path), "--verify", "--repeat=1", f"--arch={arch}"]) == 0
    assert capsys.readouterr().out.count("verifies OK") == path.read_text().count("func.func @")
