"""Small programs for the tests of `load` and of the tools, each with its result in plain NumPy."""

import numpy as np

# relu(a @ b), and a's doubled elements. The rows of `a` are a run-time size.
RELU_MATMUL = """
#same = affine_map<(i, j) -> (i, j)>
func.func @layer(%a: tensor<?x4xf32>, %b: tensor<4x8xf32>) -> (tensor<?x8xf32>, tensor<?x4xf32>) {
  %first = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %a, %first : tensor<?x4xf32>
  %empty = tensor.empty(%rows) : tensor<?x8xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x8xf32>) -> tensor<?x8xf32>
  %c = linalg.matmul ins(%a, %b : tensor<?x4xf32>, tensor<4x8xf32>)
      outs(%zeros : tensor<?x8xf32>) -> tensor<?x8xf32>
  %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%c : tensor<?x8xf32>) outs(%empty : tensor<?x8xf32>) {
  ^bb0(%x: f32, %unused: f32):
    %positive = arith.maximumf %x, %zero : f32
    linalg.yield %positive : f32
  } -> tensor<?x8xf32>
  %twice = arith.addf %a, %a : tensor<?x4xf32>
  return %y, %twice : tensor<?x8xf32>, tensor<?x4xf32>
}
"""

# c = transpose(a) @ a + beta * c, on memrefs.
UPDATE = """
func.func @update(%c: memref<1x2x2xf32>, %beta: f32, %a: memref<1x3x2xf32>) {
  %0 = miopen.epilogue %c (%beta : f32) {inputs = ["beta"]} : memref<1x2x2xf32> to memref<1x2x2xf32>
  miopen.gemm %0 = %a * %a : memref<1x2x2xf32> = memref<1x3x2xf32> * memref<1x3x2xf32>
  func.return
}
"""


def _whole_numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(np.float32)


def relu_matmul_case(rows=3, seed=0):
    """The inputs by name, and the outputs in order."""
    a, b = _whole_numbers(rows, 4, seed=seed), _whole_numbers(4, 8, seed=seed)
    return {"arg0": a, "arg1": b}, [np.maximum(a @ b, 0), 2 * a]


def update_case():
    c, a = _whole_numbers(1, 2, 2), _whole_numbers(1, 3, 2)
    return {"arg0": c, "arg1": np.float32(3), "arg2": a}, [a.swapaxes(1, 2) @ a + 3 * c, a]


def written(folder, text, name="model.mlir"):
    (folder / name).write_text(text)
    return str(folder / name)


def assert_all_equal(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)
