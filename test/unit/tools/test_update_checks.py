import shutil
import subprocess

import pytest
from ir_samples import CONVOLUTION, texts

from miopen_ir.tools import update_checks

RUN = "// RUN: cat %S/output | FileCheck %s\n"


def updated(folder, text, output):
    """`cat` stands in for a tool here. The guide's example runs the real one."""
    (folder / "output").write_text(output)
    test = folder / "a test.mlir"
    test.write_bytes(text.encode())
    assert update_checks.main([str(test)]) == 0
    return test


def passes(test, output, tool="filecheck"):
    return subprocess.run([tool, test], input=output, capture_output=True, text=True).returncode == 0


@pytest.mark.parametrize("tool", ["filecheck", "FileCheck-15"])
def test_checks_ignore_names_but_not_data_flow(tmp_path, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    output = texts("split-k")[5]
    test = updated(tmp_path, RUN, output)
    assert passes(test, output.replace("%", "%x").replace("#transform_map", "#view"), tool)
    assert not passes(test, output.replace("miopen.transform %arg0", "miopen.transform %arg1"), tool)
    assert not passes(test, output.replace("by [#transform_map1]", "by [#transform_map0]"), tool)


def test_checks_go_above_their_function_and_replace_old_ones(tmp_path):
    source = (
        f"{RUN}// A note.\n// CHECK-NOT: old\n// OTHER: kept\n// expected-remark @+1 {{{{x}}}}\n{CONVOLUTION}"
    )
    output = "module {\n  func.func @conv(%arg0: i32) {\n    %0 = f %arg0 {a = [[1]]}\n    return\n  }\n}\n"
    test = updated(tmp_path, source, output)
    assert test.read_text().splitlines()[1:10] == [
        "// A note.",
        "// OTHER: kept",
        "// CHECK-LABEL: func.func @conv(",
        "// CHECK-SAME:  %[[ARG0:[^ ]+]]: i32) {",
        r"// CHECK-NEXT:  %[[V0:[^ ]+]] = f %[[ARG0]] {a = {{\[\[}}1]]}",
        "// CHECK-NEXT:  return",
        "// CHECK-NEXT:  }",
        "// expected-remark @+1 {{x}}",
        CONVOLUTION.splitlines()[0],
    ]
    assert passes(test, output)


def test_check_tells_current_from_stale_and_writes_nothing(tmp_path):
    test = updated(tmp_path, RUN + CONVOLUTION, "one\n\ntwo\n")
    before = test.read_text()
    assert update_checks.main(["--check", str(test)]) == 0
    (tmp_path / "output").write_text("three\n")
    assert update_checks.main(["--check", str(test)]) == 1
    assert test.read_text() == before


def test_prefixes_continuations_and_line_ends(tmp_path):
    runs = ["\ufeff// RUN: echo one > %t", "// RUN: cat %t \\", "// RUN: | FileCheck %s --check-prefix=A"]
    runs += ["// RUN: not grep -c x %t | FileCheck --check-prefixes A,B %s"]
    runs += ["// RUN: echo two >> %t && FileCheck %s -check-prefix C < %t"]
    test = updated(tmp_path, "\r\n".join(runs), "")
    checks = ["// A:       one", "// B:       0", "// C:       one", "// C-NEXT:  two"]
    assert test.read_bytes().decode() == "\r\n".join([*runs, "", *checks, ""])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("// CHECK: kept\n", "no RUN line ends in"),
        (
            "\n// RUN: echo why >&2 && false | FileCheck %s\n",
            ":2: error: this RUN line ended with status 1\nwhy",
        ),
        ("// RUN: true | FileCheck %s\n", "prints nothing to check"),
        ("// RUN: echo a | FileCheck %s\n// RUN: echo b | FileCheck %s\n", "its own --check-prefix"),
    ],
)
def test_a_refusal_leaves_the_file(tmp_path, capsys, text, message):
    (tmp_path / "t.mlir").write_text(text)
    assert update_checks.main([str(tmp_path / "t.mlir")]) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "t.mlir").read_text() == text
