"""Integer products with zero points, at the tensor level."""

import numpy as np
import pytest
from device_programs import run_on_device
from quantized_cases import exact_conv, random_bytes, requantized
from tensor_programs import module_of

from miopen_ir.frontends.layers.quantized import integer_conv, integer_matmul
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.quantization import quantized


@pytest.mark.parametrize(
    ("arch", "groups", "weights"),
    [
        ("cpu", 1, np.int8),
        pytest.param("gpu", 2, np.uint8, marks=pytest.mark.long),
        pytest.param("cpu", 2, np.uint8, marks=pytest.mark.long),
        pytest.param("cpu", 24, np.int8, marks=pytest.mark.long),
    ],
)
def test_a_convolution_pads_with_the_zero_point_and_requantizes(device, arch, groups, weights):
    generator = np.random.default_rng(0)
    x = random_bytes(generator, (2, 24, 7, 6), np.uint8)
    w = random_bytes(generator, (24, 24 // groups, 3, 3), weights)
    w_zero_points = random_bytes(generator, 24, weights) if weights is np.uint8 else None
    bias = generator.integers(-9999, 9999, 24).astype(np.int32)

    def requantize(total):
        return quantized(scalar.convert(total, DType.F32) * 2.0**-11, 7, DType.U8)

    def build(b, x):
        zeros = None if w_zero_points is None else b.constant(w_zero_points)
        geometry = {"strides": [1, 1], "dilations": [1, 1], "padding": [(1, 1)] * 2, "groups": groups}
        return b.map(requantize, integer_conv(b, x, b.constant(w), 131, zeros, b.constant(bias), **geometry))

    (result,) = run_on_device(module_of(build, x), [x], device, arch)
    sums = exact_conv(x, w, 131, 0 if w_zero_points is None else w_zero_points, padding=1, groups=groups)
    np.testing.assert_array_equal(result, requantized(sums + bias[:, None, None], 2.0**-11, 7, np.uint8))


@pytest.mark.long
def test_a_matrix_product_takes_out_both_zero_points(device):
    generator = np.random.default_rng(0)
    x, w = random_bytes(generator, (2, 19, 30), np.int8), random_bytes(generator, (2, 30, 21), np.uint8)
    zeros = random_bytes(generator, 21, np.uint8)
    module = module_of(lambda b, x, w: integer_matmul(b, x, w, -5, b.constant(zeros)), x, w)
    (result,) = run_on_device(module, [x, w], device, "cpu")
    np.testing.assert_array_equal(result, (x.astype(int) + 5) @ (w.astype(int) - zeros))
