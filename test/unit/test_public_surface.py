"""What users' programs may rely on. A line of public_surface.txt may grow, but nothing in it may change.

A line is a name, then its parameters if users call it, then the members, bases or flags that they may use.
"""

import dataclasses
import inspect
import re
from enum import Enum
from importlib import import_module
from pathlib import Path

import pytest

import miopen_ir
from miopen_ir.api.keywords import ConvKeywords

ROOT = Path(__file__).parents[2]
LINES = Path(__file__).with_name("public_surface.txt").read_text("utf-8").splitlines()
PINNED = dict(line.split(":", 1) for line in LINES)
TOOLS = ("gen", "opt", "run", "compile", "driver", "tune", "explain", "update_checks")


def parameters(function):
    """Without the annotations, and with `...` for a default that is no literal."""

    def plain(parameter):
        default = parameter.default.value if isinstance(parameter.default, Enum) else parameter.default
        literal = default is parameter.empty or isinstance(default, str | float | int | tuple | None)
        return parameter.replace(annotation=parameter.empty, default=default if literal else ...)

    listed = [plain(parameter) for parameter in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(listed)).replace("Ellipsis", "...")


def members(value):
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    bases = getattr(value, "__mro__", ())
    return {*dir(value), *(field.name for field in fields), *(base.__name__ for base in bases)}


def flags(tool, capsys):
    with pytest.raises(SystemExit):
        raise SystemExit(import_module(f"miopen_ir.tools.{tool}").main(["--help"]))
    heads = re.findall(r"^ {2}(-\S.*?)(?: {2}|$)", capsys.readouterr().out, re.MULTILINE)
    return sorted({flag for head in heads for flag in re.findall(r"(?:^|, )(-[\w-]+)", head)})


def test_the_exported_names_are_the_pinned_ones():
    pinned = [name.removeprefix("miopen_ir.") for name in PINNED if re.fullmatch(r"miopen_ir\.\w+", name)]
    assert sorted(miopen_ir.__all__) == sorted(pinned)
    assert sorted(ConvKeywords.__annotations__) == PINNED["keywords"].split()


def test_the_manual_imports_only_what_is_pinned():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    pages.remove(ROOT / "docs" / "extending.md")  # It is about the inside of the compiler.
    text = "\n".join(page.read_text("utf-8") for page in pages)
    imports = re.findall(r"^from (miopen_ir\S*) import (.+)", text, re.MULTILINE)
    imported = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    assert imported and imported - set(PINNED) == set()


@pytest.mark.parametrize("name", [name for name in PINNED if name.startswith("miopen_ir.")])
def test_a_name_keeps_its_parameters_and_members(name):
    if name.startswith("miopen_ir.torch."):
        pytest.importorskip("torch")
    if name.startswith("miopen_ir.onnx_backend."):
        pytest.importorskip("onnx")
    module, _, attribute = name.rpartition(".")
    value = getattr(import_module(module), attribute)
    signature, words = re.fullmatch(r" ?(\(.*\))?(.*)", PINNED[name]).groups()
    assert signature is None or parameters(value) == signature
    assert set(words.split()) - members(value) == set()


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_keeps_its_flags(tool, capsys):
    assert flags(tool, capsys) == PINNED[f"miopen-{tool.replace('_', '-')}"].split()
