"""What MLIR's bufferization leaves behind: casts of memrefs, and tensors that turn into buffers and back."""

import numpy as np
import pytest
from imported_programs import check, function_text, imported, whole_numbers

import miopen_ir

X = whole_numbers(3, 4)
TYPES = "!m = memref<3x4xf32>\n!open = memref<3x4xf32, strided<[?, ?], offset: ?>>\n"


def run(text, tmp_path, *arrays):
    (tmp_path / "program.mlir").write_text(text)
    return miopen_ir.load(tmp_path / "program.mlir").run(arrays)


@pytest.mark.parametrize(
    ("to_buffer", "to_tensor"),
    [
        ("to_memref %a : !open", "to_tensor %flat : memref<12xf32>"),
        ("to_buffer %a read_only : !a to !open", "to_tensor %flat restrict writable : memref<12xf32> to !r"),
    ],
    ids=["MLIR 19", "MLIR 21"],
)
def test_buffers_inside_a_function_on_tensors(to_buffer, to_tensor, tmp_path):
    body = f"""%x = bufferization.{to_buffer}
        %y = memref.alloc() : !m
        %cast = memref.cast %y : !m to !open
        linalg.negf ins(%x : !open) outs(%cast : !open)
        %flat = memref.reinterpret_cast %y to offset: [0], sizes: [12], strides: [1] : !m to memref<12xf32>
        %r = bufferization.{to_tensor}"""
    (result,) = run(TYPES + function_text(body, X.ravel(), X), tmp_path, X)
    np.testing.assert_array_equal(result, -X.ravel())


def test_tensors_inside_a_function_on_buffers(tmp_path):
    text = """!t = tensor<3x4xf32>
    func.func @main(%a: !m, %b: !m) {
        %x = bufferization.to_tensor %a restrict : !m to !t
        %empty = bufferization.alloc_tensor() : !t
        %y = linalg.negf ins(%x : !t) outs(%empty : !t) -> !t
        %one = arith.constant 1 : index
        %nine = arith.constant 9.0 : f32
        %z = tensor.insert %nine into %y[%one, %one] : !t
        bufferization.materialize_in_destination %z in writable %b : (!t, !m) -> ()
        return
    }"""
    expected = -X
    expected[1, 1] = 9
    np.testing.assert_array_equal(run(TYPES + text, tmp_path, X, X * 0), [X, expected])


def test_a_map_may_ask_for_its_indices():
    body = """%r = linalg.map outs(%a : !a) () {
        %column = linalg.index 1 : index
        %whole = arith.index_cast %column : index to i32
        %float = arith.sitofp %whole : i32 to f32
        linalg.yield %float : f32
    }"""
    check(body, np.float32([[0, 1, 2, 3]] * 3), X)


def test_a_reinterpretation_that_is_no_reshape_is_refused():
    text = """func.func @main(%a: !m, %b: memref<4x3xf32>) {
        %t = memref.reinterpret_cast %a to offset: [0], sizes: [4, 3], strides: [1, 4]
            : !m to memref<4x3xf32, strided<[1, 4]>>
        linalg.negf ins(%t : memref<4x3xf32, strided<[1, 4]>>) outs(%b : memref<4x3xf32>)
        return
    }"""
    with pytest.raises(miopen_ir.Error, match=r"memref.reinterpret_cast: .* must both be packed"):
        imported(TYPES + text)


def test_a_form_that_cannot_be_read_names_its_op():
    body = "%r = linalg.pack %a inner_dims_pos = [1] inner_tiles = [4] into %a : !a -> !r"
    with pytest.raises(miopen_ir.Error, match=r"error: .*linalg.pack"):
        imported(function_text(body, X, X))
    body = "%c = arith.constant true\n%r = scf.if %c -> !r { scf.yield %a : !a } else { scf.yield %a : !a }"
    with pytest.raises(miopen_ir.Error, match=r"error: '\(' expected, while reading scf.if\n"):
        imported(function_text(body, X, X))
