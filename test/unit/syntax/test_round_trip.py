"""Every level prints, parses back and prints the same, and LLVM reads the generic form."""

import shutil
import subprocess

import pytest
from ir_samples import COMMANDS, CONVOLUTION, levels, texts

from miopen_ir.codegen import emit_program
from miopen_ir.syntax import Source, parse_module, print_module

STYLES = {"compact": {}, "2021": {"syntax": "2021"}, "generic": {"generic": True}}


@pytest.mark.parametrize(
    ("sample", "style"),
    [*((sample, "compact") for sample in COMMANDS), ("split-k", "2021"), ("winograd", "generic")],
)
def test_every_spelling_reads_back_as_the_same_ir(sample, style):
    for module in levels(sample).values():
        text = print_module(module, **STYLES[style])
        parsed = parse_module(text, on_remark=lambda warning: pytest.fail(str(warning)))
        assert print_module(parsed, **STYLES[style]) == text
        assert style == "compact" or print_module(parsed) == print_module(module)


@pytest.mark.parametrize("sample", COMMANDS)
def test_text_loses_nothing_that_the_plan_needs(sample):
    *_, flat = levels(sample).values()
    assert emit_program(parse_module(print_module(flat))).plan == emit_program(flat).plan


def test_llvm_accepts_the_generic_form():
    tool = shutil.which("mlir-opt-19") or shutil.which("mlir-opt")
    if tool is None:
        pytest.skip("LLVM's mlir-opt is not installed")
    everything = "// -----\n".join(text for sample in COMMANDS for text in texts(sample, generic=True))
    flags = ["--allow-unregistered-dialect", "--split-input-file"]
    result = subprocess.run([tool, *flags], input=everything, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[:2000]
    assert result.stdout.count("func.func") == everything.count("func.func")


def test_values_are_numbered_and_keys_sorted():
    assert (
        print_module(parse_module(CONVOLUTION))
        .splitlines()[2]
        .startswith('    miopen.conv2d(%arg0, %arg1, %arg2) {dilations = [1, 1], filter_layout = ["g", ')
    )


def test_a_kernels_names_never_collide():
    text = """func.func @f(%x: index) {
      miopen.launch "k" (%arg0, %i) {block_size = 1, grid_size = 1} {
        %a = arith.addi %x, %i : index
        %a_7 = arith.addi %a, %arg0 : index
        %a_1_2 = arith.addi %a, %a_7 : index
      }
      return
    }"""
    printed = print_module(parse_module(text))
    assert "%a_2 = arith.addi %a, %a_1 : index" in printed
    assert "%a_1 = arith.addi %a, %arg1 : index" in printed
    assert print_module(parse_module(printed)) == printed


def test_any_name_survives():
    module = parse_module(
        CONVOLUTION.replace("@conv", '@"schön \\"*/"').replace("{\n    f", '{ note = "é", f')
    )
    (function,) = parse_module(print_module(module)).ops
    assert function.sym_name.data == 'schön "*/'
    assert function.body.block.first_op.attributes["note"].data == "é"


@pytest.mark.parametrize(
    "data",
    [
        CONVOLUTION.replace("\n", "\r\n").encode(),
        CONVOLUTION.encode("utf-8-sig"),
        CONVOLUTION.replace("\n", "\r\n").encode("utf-16"),
        ("// größe → 卷积 {(\n" + CONVOLUTION).encode(),
        ("// größe\n" + CONVOLUTION).encode("cp1252"),
        CONVOLUTION.replace("  ", "\u00a0\t").rstrip().encode(),
    ],
    ids=["crlf", "bom", "utf-16", "non-ascii comment", "code page", "pasted spaces"],
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / "f.mlir").write_bytes(data)
    assert print_module(parse_module(Source.read(tmp_path / "f.mlir"))) == print_module(
        parse_module(CONVOLUTION)
    )


def test_locations_from_other_tools_are_passed_over():
    located = CONVOLUTION.replace("return", "return loc(#loc1)") + '#loc1 = loc("model.py":3:4)\n'
    assert print_module(parse_module(located)) == print_module(parse_module(CONVOLUTION))
