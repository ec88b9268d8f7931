"""Whole functions: real exporters' files, open sizes, calls, and what cannot be compiled."""

from pathlib import Path

import numpy as np
import pytest
from imported_programs import check, computing_ops, imported, whole_numbers
from tensor_programs import evaluate

from miopen_ir import Error
from miopen_ir.compiler import compile_module
from miopen_ir.syntax import parse_module

EXPORTED = Path(__file__).resolve().parents[5] / "shared" / "failing" / "mlir"
X = whole_numbers(4, 6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", sorted(EXPORTED.glob("*.mlir")), ids=lambda path: path.stem)
def test_an_exported_file_gives_pytorchs_result(path):
    saved = dict(np.load(path.with_suffix(".npz")))
    expected = saved.pop("result0")
    arrays = [saved[f"arg{position}"] for position in range(len(saved))]
    function = imported(path.read_text(), [array.shape for array in arrays])
    np.testing.assert_allclose(evaluate(function, arrays)[0], expected, atol=1e-5)
    assert "conv" in computing_ops(function)


OPEN_SIZES = """func.func @main(%x: tensor<?x6xf32>, %scale: f32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %x, %c0 : tensor<?x6xf32>
  %enough = arith.cmpi sgt, %rows, %c1 : index
  cf.assert %enough, "too few rows"
  %rest = arith.subi %rows, %c1 : index
  %tail = tensor.extract_slice %x[1, 0] [%rest, 6] [1, 1] : tensor<?x6xf32> to tensor<?x6xf32>
  %scales = tensor.splat %scale[%rest] : tensor<?x6xf32>
  %scaled = arith.mulf %tail, %scales : tensor<?x6xf32>
  %flat = tensor.collapse_shape %scaled [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
  return %flat : tensor<?xf32>
}"""


def test_sizes_follow_from_the_arguments():
    function = imported(OPEN_SIZES, [(4, 6), ()])
    assert str(function.function_type) == "(tensor<4x6xf32>, tensor<f32>) -> tensor<18xf32>"
    np.testing.assert_array_equal(evaluate(function, [X, np.asarray(3, np.float32)])[0], 3 * X[1:].ravel())


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (None, r"test.mlir:1:1: error: an argument is tensor<\?x6xf32>, but each size must be known"),
        ([(4, 5), ()], r"argument 0 is tensor<\?x6xf32>, so it cannot have the shape \[4, 5\]"),
        ([(4, 6)], "@main takes 2 arguments, not 1"),
        ([(1, 6), ()], 'test.mlir:6:3: error: cf.assert "too few rows" fails'),
    ],
)
def test_sizes_that_are_missing_or_wrong(shapes, message):
    with pytest.raises(Error, match=message):
        imported(OPEN_SIZES, shapes)


def test_one_error_names_every_op_that_cannot_be_compiled():
    body = """%0 = tosa.rfft2d %a : (!a) -> !a
        %1 = linalg.map { math.cbrt } ins(%0 : !a) outs(%a : !a)
        %2 = tosa.rfft2d %1 : (!a) -> !a
        %r = linalg.fill_rng_2d ins(%2 : !a) outs(%a : !a) -> !r"""
    message = r"4:6: error: cannot compile tosa.rfft2d, math.cbrt \(line 5\), linalg.fill_rng_2d \(line 7\)"
    with pytest.raises(Error, match=message):
        check(body, X, X)


CALLS = """!t = tensor<4x6xf32>
func.func private @twice(%x: !t) -> !t {
  %y = tosa.add %x, %x : (!t, !t) -> !t
  return %y : !t
}
func.func @main(%x: !t) -> !t {
  %y = call @twice(%x) : (!t) -> !t
  %z = call @twice(%y) : (!t) -> !t
  return %z : !t
}"""


def test_calls_are_inlined_and_private_callees_removed():
    function = imported(CALLS)
    assert function.sym_name.data == "main"
    np.testing.assert_array_equal(evaluate(function, [X])[0], 4 * X)


def test_recursion_is_refused():
    with pytest.raises(Error, match="@twice calls itself"):
        imported(CALLS.replace("tosa.add %x, %x : (!t, !t)", "call @twice(%x) : (!t)"))


def test_host_code_is_left_alone_but_never_emitted():
    text = """func.func private @print(memref<4xf32>)
    func.func @main() {
      %0 = memref.alloc() : memref<4xf32>
      call @print(%0) : (memref<4xf32>) -> ()
      return
    }"""
    with pytest.warns(UserWarning, match="cannot compile func.call, so @main stays as it is"):
        assert computing_ops(imported(text)) == ["alloc", "call"]
        with pytest.raises(Error):
            compile_module(parse_module(text))
