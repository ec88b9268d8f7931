"""When a model goes over to run-time sizes, and what it does with sizes that its kernels cannot take."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx_models import assert_agree, declared, loose, model_of, normal, onnx, runtime_results
from small_models import written

import miopen_ir

CONV = "c = Conv<strides=[2, 2]>(x, w) y = Relu(c)"


def named(nodes, **weights):
    model = loose(model_of(nodes, {"x": normal(1, 2, 3, 3)}, weights), "x", "batch size", 2, "class", "1st")
    model.graph.output[0].CopyFrom(declared("y", np.float32, None))
    return model


def check(loaded, model, shapes):
    for batch, height, width in shapes:
        inputs = {"x": normal(batch, 2, height, width)}
        assert_agree(loaded.run(inputs), runtime_results(model, inputs))


@pytest.mark.parametrize("device", ["native", pytest.param("opencl", marks=pytest.mark.long)])
def test_the_batch_opens_first_and_then_the_image(device):
    model = named(CONV, w=normal(3, 2, 3, 3))
    loaded = miopen_ir.load(model, device=device)
    check(loaded, model, [(2, 9, 9), (2, 9, 9)])
    assert loaded.compilations == 1
    check(loaded, model, [(batch, 9, 9) for batch in (3, 1, 17, 2, 4)])
    assert loaded.compilations == 2
    shapes = [(1 + side % 3, side, 3 + side * 7 % 31) for side in range(33, 2, -1)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda shape: check(loaded, model, [shape]), shapes))
    assert loaded.compilations == 3

    for _ in range(3):
        with pytest.raises(miopen_ir.Error, match="Conv"):
            loaded.run([normal(1, 2, 2, 9)])
    check(loaded, model, [(5, 3, 3)])
    assert loaded.compilations == 3
    assert "?x3x?x?xf32" in loaded.report()
    assert loaded.check().ok
    (empty,) = loaded.run([normal(0, 2, 9, 9)])
    assert empty.shape == (0, 3, 4, 4)


@pytest.mark.parametrize(("dynamic", "compilations"), [(True, 1), (False, 3)])
def test_the_keyword_decides(dynamic, compilations):
    model = named("y = Relu(x)")
    loaded = miopen_ir.load(model, dynamic=dynamic)
    check(loaded, model, [(2, 3, 4), (1, 1, 1), (3, 5, 2), (1, 1, 1)])
    assert loaded.compilations == compilations


def test_far_larger_inputs_get_tiles_of_their_own():
    model = named("y = Relu(x)")
    loaded = miopen_ir.load(model, dynamic=True)
    check(loaded, model, [(1, 2, 2), (4, 100, 100), (4, 90, 80), (1, 3, 3)])
    assert loaded.compilations == 2


@pytest.mark.long
def test_a_program_that_needs_its_image_size_keeps_an_open_batch():
    nodes = 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , scales)'
    model = named(nodes, scales=np.array([1, 1, 2, 2], np.float32))
    loaded = miopen_ir.load(model, dynamic=True)
    check(loaded, model, [(batch, side, 4) for side in (3, 5) for batch in (1, 2, 5)])
    assert loaded.compilations == 2


LINALG = """
func.func @f(%x: tensor<?x2x?x?xf32>, %w: tensor<3x2x3x3xf32>) -> tensor<?x3x?x?xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : tensor<?x2x?x?xf32>
  %height = tensor.dim %x, %c2 : tensor<?x2x?x?xf32>
  %width = tensor.dim %x, %c3 : tensor<?x2x?x?xf32>
  %inner = arith.subi %width, %c2 : index
  %padded = tensor.pad %x low[0, 0, 1, 0] high[0, 0, 1, 0] {
  ^bb0(%a: index, %b: index, %c: index, %d: index):
    tensor.yield %zero : f32
  } : tensor<?x2x?x?xf32> to tensor<?x2x?x?xf32>
  %empty = tensor.empty(%n, %height, %inner) : tensor<?x3x?x?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x3x?x?xf32>) -> tensor<?x3x?x?xf32>
  %sums = linalg.conv_2d_nchw_fchw ins(%padded, %w : tensor<?x2x?x?xf32>, tensor<3x2x3x3xf32>)
      outs(%zeros : tensor<?x3x?x?xf32>) -> tensor<?x3x?x?xf32>
  %y = linalg.mul ins(%sums, %sums : tensor<?x3x?x?xf32>, tensor<?x3x?x?xf32>)
      outs(%empty : tensor<?x3x?x?xf32>) -> tensor<?x3x?x?xf32>
  return %y : tensor<?x3x?x?xf32>
}
"""
TOSA = """
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x1xf32> {
  %sum = tosa.add %a, %b : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %y = tosa.reduce_sum %sum {axis = 1 : i32} : (tensor<?x?xf32>) -> tensor<?x1xf32>
  return %y : tensor<?x1xf32>
}
"""


def test_linalg_works_its_sizes_out_from_the_arguments(tmp_path):
    loaded, w = miopen_ir.load(written(tmp_path, LINALG), dynamic=True), normal(3, 2, 3, 3)
    for batch, height, width in [(2, 6, 7), (1, 1, 3), (3, 4, 19)]:
        x = normal(batch, 2, height, width)
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)]), (3, 3), (2, 3)
        )
        assert_agree(loaded.run([x, w]), [np.einsum("nchwyx,kcyx->nkhw", windows, w) ** 2])
    assert loaded.compilations == 1


def test_sizes_that_must_be_equal_are_tied(tmp_path):
    loaded = miopen_ir.load(written(tmp_path, TOSA), dynamic=True)
    for shape, other in [((2, 5), (2, 5)), ((1, 1), (1, 1)), ((7, 33), (7, 33)), ((3, 4), (1, 4))]:
        assert loaded.compilations <= 1  # Only the last pair, which broadcasts, needs another.
        a, b = normal(*shape), normal(*other, seed=1)
        assert_agree(loaded.run([a, b]), [(a + b).sum(axis=1, keepdims=True)])


def test_a_network_with_run_time_sizes_comes_back_from_the_cache(tmp_path, monkeypatch):
    model = named("y = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(x, w)", w=normal(3, 2, 3, 3))
    onnx.save(model, tmp_path / "net.onnx")
    check(miopen_ir.load(tmp_path / "net.onnx", dynamic=True), model, [(2, 9, 8)])
    monkeypatch.delattr("miopen_ir.network.compiling.compile_network")
    check(miopen_ir.load(tmp_path / "net.onnx", dynamic=True), model, [(2, 9, 8), (1, 1, 1), (5, 17, 4)])
