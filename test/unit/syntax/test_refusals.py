"""Bad text gets a located error: never a traceback, and never a hang."""

import re
from collections import Counter
from pathlib import Path

import pytest
from ir_mutations import mutate
from ir_samples import CONVOLUTION

from miopen_ir.codegen import emit_program
from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.passes.pipeline import lower
from miopen_ir.syntax import Source, SourceError, limits, parse_module, print_module


def refusal(text):
    with pytest.raises(SourceError) as caught:
        parse_module(Source(text, "f.mlir"))
    return caught.value


def test_an_error_shows_its_place_line_and_caret():
    assert str(refusal("func.func @f() {\n\t%0 = miopen.tranform %1\n}")).splitlines() == [
        "f.mlir:2:7: error: unknown operation 'miopen.tranform'; did you mean 'miopen.transform'?",
        "\t%0 = miopen.tranform %1",
        "\t     ^",
    ]


def test_a_long_line_is_cut_around_the_caret():
    _, shown, caret = str(refusal("#a = [" + "1, " * 500 + "§" + ", 1" * 500 + "]")).splitlines()
    assert len(shown) < 200
    assert shown[caret.index("^")] == "§"


def test_each_function_reports_its_error():
    broken = CONVOLUTION.replace("strides = [1, 1]", "strides = [2, 1]")
    error = refusal(broken + CONVOLUTION.replace("@conv", "@sound") + broken.replace("@conv", "@other"))
    assert [(found.line, found.column) for found in error.diagnostics] == [(2, 3), (20, 3)]


def chain(layers):
    """Each pair of layers merges and splits the same 6 elements in ways that never cancel."""
    maps = [
        '(d0) -> (d0 floordiv 3, d0 mod 3)> by [<Merge{2, 3} ["m"] at [0] -> ["a", "b"] at [0, 1]>] '
        "bounds = [6] -> [2, 3]>] : memref<2x3xf32> to memref<6xf32>",
        '(d0, d1) -> (d0 + d1 * 2)> by [<Embed{1, 2} ["a", "b"] at [0, 1] -> ["m"] at [0]>] '
        "bounds = [2, 3] -> [6]>] : memref<6xf32> to memref<2x3xf32>",
    ]
    start = "%v{} = miopen.transform %v{} by [#miopen.transform_map<affine_map<"
    ops = [start.format(at + 1, at) + maps[at % 2] for at in range(layers)]
    return "\n".join(["func.func @f(%v0: memref<2x3xf32>) {", *ops, "return }"])


def casts(count):
    ops = [
        f"%v{at + 1} = miopen.cast %v{at} through f16 : memref<4xf32> to memref<4xf32>" for at in range(count)
    ]
    return "\n".join(["func.func @f(%v0: memref<4xf32>) {", *ops, "return }"])


def index_of(terms):
    return f"""func.func @f() {{
      miopen.launch "k" (%group, %item) {{block_size = 2, grid_size = 2}} {{
        %at = miopen.index [{" + ".join(["%item"] * terms)}]
      }}
      return
    }}"""


PAST_A_LIMIT = {
    "regions": ("module {" * 65 + "}" * 65, "nest deeper than the limit of 64"),
    "lists": ("#a = " + "[" * 100_000, "nest deeper than the limit of 64"),
    "signs": ("#a = affine_map<(d0) -> (" + "-" * 5000 + "d0)>", "nested too deeply"),
    "sum": ("#a = affine_map<(d0, d1) -> (" + "d0 + d1 + " * 5000 + "1)>", "limit of 256 operators"),
    "remainders": ("#a = affine_map<(d0) -> (d0" + " mod 7" * 300 + ")>", "limit of 256 operators"),
    "set": ("#a = affine_set<(d0, d1) : (" + "d0 + d1 + " * 300 + "1 >= 0)>", "limit of 256 operators"),
    "coordinates": (index_of(300), "limit of 256 operators"),
    "alias depth": (
        "#a0 = 1\n" + "".join(f"#a{at + 1} = [#a{at}]\n" for at in range(70)),
        "aliases nest deeper than the limit of 64",
    ),
    "aliases": (
        "#a0 = 1\n" + "".join(f"#a{at + 1} = [#a{at}, #a{at}]\n" for at in range(60)),
        "the aliases expand to more than the limit",
    ),
    "digits": ("#a = " + "7" * 10_000, "exceeds the limit of 128 bits"),
    "width": ("#a = 1 : i99999999999", "exceeds the limit of 128 bits"),
    "extent": ("!a = memref<1099511627777xf32>", "the extent 1099511627777 exceeds the limit"),
    "elements": ("!a = memref<1073741824x1073741824xf32>", "exceeds the limit of 72057594037927936 elements"),
    "rank": ("!a = memref<" + "1x" * 33 + "f32>", "33 dimensions exceed the limit of 32"),
    "constant": ("#a = dense<0.0> : tensor<99999999999xf32>", "exceed the limit of 134217728 elements"),
    "open string": ('#a = "' + "a" * 10_000, "this string is never closed"),
    "view layers": (casts(257), "the limit of 256 layers"),
    "view terms": (chain(60), "the limit of 2048 terms"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_limits(case):
    text, cause = PAST_A_LIMIT[case]
    assert cause in refusal(text).diagnostics[0].message


def test_what_is_within_the_limits_reads_back():
    long_sum = "module attributes {my.map = affine_map<(d0, d1) -> (" + "d0 + d1 + " * 128 + "d0)>} {}"
    largest = (chain(22), casts(256), long_sum, index_of(257), "!a = memref<1099511627776xf32>")
    for text in ("module {" * 64 + "}" * 64, *largest, ""):
        printed = print_module(parse_module(text))
        assert print_module(parse_module(printed)) == printed


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "big.mlir", "wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(ArgumentError, match="larger than the limit of 512 MiB"):
        Source.read(tmp_path / "big.mlir")


LIT = Path(__file__).parents[2] / "lit"
MUTATED = [
    "dialect/upstream-transforms",
    "miopen-conv-to-gemm/forward",
    "miopen-affine-transform/maps",
    "miopen-gridwise-gemm-to-blockwise/cpu",
    "miopen-blockwise-gemm-to-threadwise/cpu",
    "miopen-threadwise-gemm-lowering/tile",
    "miopen-resolve-views/outer-product",
]


def outcome(text):
    source = Source(text, "f.mlir")
    try:
        with source.locating():
            module = parse_module(source)
            printed = print_module(module)
            lower(module, Options())
            emit_program(module)
    except SourceError as error:
        assert error.diagnostics[0].file == "f.mlir"
        assert 1 <= error.diagnostics[0].line <= len(source.lines)
        return "error"
    assert print_module(parse_module(printed)) == printed
    return "result"


def forms_of(name):
    written = re.sub(r"(?m)^\s*//.*\n", "", (LIT / f"{name}.mlir").read_text())
    module = parse_module(written)
    forms = [written, print_module(module, generic=True)]
    if "resolve-views" in name:
        lower(module)
        forms.append(print_module(module))
    return forms


def test_mutations_give_a_result_or_a_located_error():
    forms = [text for name in MUTATED for text in forms_of(name)]
    outcomes = Counter(outcome(mutate(forms[seed % len(forms)], seed)) for seed in range(300))
    assert min(outcomes["result"], outcomes["error"]) >= 10
