"""The keyword `quantization`, and bytes of either sign. Every result must be exact."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pyopencl.array import to_device
from quantized_cases import channels_last, exact_conv, random_bytes, requantized

import miopen_ir
from miopen_ir import ArgumentError, Quantization
from miopen_ir.api.dispatch import recording_calls
from miopen_ir.model.problem_text import problem_from_text, problem_to_text

U8, I8 = np.uint8, np.int8
X_SCALE, Y_SCALE = np.float32(0.02), np.float32(0.75)
LONG = pytest.mark.long


class Layer:
    """A seeded quantized convolution, whose results spread over the range of their type."""

    def __init__(self, types=(U8, I8, U8), channels=8, groups=1, has_w_zero_point=False, stride=1):
        rng, (x_type, w_type, y_type) = np.random.default_rng(channels), types
        self.x = random_bytes(rng, (2, channels, 7, 6), x_type)
        self.w = random_bytes(rng, (20, channels // groups, 3, 3), w_type)
        self.bias = rng.integers(-(2**15), 2**15, 20, np.int32)
        self.settings = {"stride": stride, "padding": 1, "groups": groups}
        x_zero_point = x_type(np.iinfo(x_type).min + 121)
        w_zero_point = random_bytes(rng, 20, w_type) if has_w_zero_point else w_type(0)
        self.sums = exact_conv(self.x, self.w, x_zero_point, w_zero_point, **self.settings)
        self.sums += self.bias[:, None, None]
        w_scale = (rng.uniform(40, 120, 20) / self.sums.std() * Y_SCALE / X_SCALE).astype(np.float32)
        y_zero_point = y_type(np.iinfo(y_type).min + 101)
        self.quantization = Quantization(X_SCALE, x_zero_point, w_scale, w_zero_point, Y_SCALE, y_zero_point)
        self.y = requantized(self.sums, (X_SCALE * w_scale / Y_SCALE)[:, None, None], y_zero_point, y_type)

    def conv(self, x=None, **keywords):
        keywords = {"quantization": self.quantization, **self.settings, **keywords}
        return miopen_ir.conv(self.x if x is None else x, self.w, self.bias, **keywords)


@pytest.mark.parametrize(
    ("layer", "layout"),
    [
        ({}, channels_last),
        ({"types": (I8, I8, I8), "channels": 3, "stride": 2}, channels_last),
        pytest.param({"types": (I8, I8, I8), "channels": 5, "stride": 2}, np.asarray, marks=LONG),
        ({"types": (U8, U8, I8), "has_w_zero_point": True, "groups": 2}, channels_last),
        ({"channels": 20, "groups": 20}, channels_last),
        pytest.param(
            {"types": (I8, U8, U8), "channels": 10, "groups": 10, "has_w_zero_point": True},
            np.asarray,
            marks=LONG,
        ),
    ],
)
def test_a_convolution_is_exact(layer, layout):
    layer = Layer(**layer)
    assert len(np.unique(layer.y)) > 100
    assert_array_equal(layer.conv(layout(layer.x)), layer.y, strict=True)


def test_halves_round_to_even_before_the_zero_point_is_added():
    a, b = np.arange(-5, 6, dtype=I8)[:, None], np.ones((1, 1), I8)
    y = miopen_ir.gemm(a, b, quantization=Quantization(0.5, 0, 1, 0, 1, U8(3)))
    assert_array_equal(y[:, 0], U8([1, 1, 1, 2, 3, 3, 3, 4, 5, 5, 5]), strict=True)


@pytest.mark.parametrize("depth", [37, pytest.param(0, marks=LONG)])
def test_a_batch_of_matrix_products_is_exact(depth):
    rng = np.random.default_rng(0)
    a, b = random_bytes(rng, (2, 2, 11, depth), U8), random_bytes(rng, (depth, 19), U8)
    b_zero_point, b_scale = random_bytes(rng, 19, U8), rng.uniform(0.01, 0.02, 19).astype(np.float32)
    y = miopen_ir.gemm(a, b, quantization=Quantization(X_SCALE, 130, b_scale, b_zero_point, Y_SCALE, 90))
    sums = (a - 130.0) @ (b.astype(float) - b_zero_point)
    assert_array_equal(y, requantized(sums, X_SCALE * b_scale / Y_SCALE, 90, U8), strict=True)


@pytest.mark.parametrize(
    ("activation", "steps"),
    [
        ("relu6", (0, 8)),
        pytest.param("relu", (0, 154), marks=LONG),
        pytest.param(("clip", -3, np.inf), (-4, 154), marks=LONG),
    ],
)
def test_an_activation_clamps_what_the_result_stands_for(activation, steps):
    layer = Layer()
    low, high = (101 + step for step in steps)
    assert_array_equal(layer.conv(activation=activation), layer.y.clip(low, high))


def test_a_layer_sums_its_filter_once_and_serves_other_sizes():
    layer = Layer()
    conv = miopen_ir.Conv(
        layer.w, layer.bias, quantization=layer.quantization, dynamic=True, **layer.settings
    )
    with recording_calls() as calls:
        assert_array_equal(conv(layer.x), layer.y)
    assert sum(not launch.prepare for launch in calls[0].executable.function.launches) == 1
    assert_array_equal(pickle.loads(pickle.dumps(conv))(layer.x[:1, :, :4])[:, :, :3], layer.y[:1, :, :3])


@pytest.mark.parametrize("arch", [None, pytest.param("cpu:avx2", marks=LONG)])
def test_a_tap_past_the_row_reads_the_zero_point_wherever_the_row_ends_in_its_tile(arch):
    """The pixel past the row's end reads zeros, so it must not share a load with the last pixel's tap."""
    rng = np.random.default_rng(0)
    w, quantization = random_bytes(rng, (16, 1, 3, 3), I8), Quantization(1, U8(131), 1, 0, 512, I8(-3))
    conv = miopen_ir.Conv(w, padding=1, groups=16, quantization=quantization, dynamic=True, arch=arch)
    for width in [7, *range(1, 18)]:
        x = channels_last(random_bytes(rng, (2, 16, 9, width), U8))
        assert_array_equal(conv(x), requantized(exact_conv(x, w, 131, padding=1, groups=16), 1 / 512, -3, I8))


def test_other_scales_share_the_kernel_and_the_problem_has_a_text():
    layer = Layer()
    halved = layer.quantization._replace(w_scale=layer.quantization.w_scale / 2)
    with recording_calls() as calls:
        layer.conv(channels_last(layer.x))
        y = layer.conv(channels_last(layer.x), quantization=halved)
    (call,) = calls
    assert_array_equal(
        y, requantized(layer.sums, (X_SCALE * halved.w_scale / Y_SCALE)[:, None, None], 101, U8)
    )
    assert problem_from_text(problem_to_text(call.problem)) == call.problem


def test_on_the_arrays_of_a_device():
    layer, queue = Layer(), miopen_ir.runtime.open_device("opencl").queue
    x, w, bias = (to_device(queue, array) for array in (layer.x, layer.w, layer.bias))
    y = miopen_ir.conv(x, w, bias, quantization=layer.quantization, **layer.settings)
    assert_array_equal(y.get(), layer.y)


def test_unsigned_data_at_an_odd_address_gives_exact_sums():
    rng = np.random.default_rng(1)
    a, b = random_bytes(rng, 1 + 24 * 64, U8)[1:].reshape(24, 64), random_bytes(rng, (64, 48), I8)
    assert_array_equal(miopen_ir.gemm(a, b), a.astype(np.int32) @ b.astype(np.int32), strict=True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"x_scale": 0}, "x_scale must be a positive float32, but has 0"),
        ({"y_scale": np.nan}, "y_scale must be a positive float32"),
        ({"x_scale": 1e30, "y_scale": 1e-30}, "too large for float32"),
        ({"x_scale": np.ones(20)}, r"x_scale must be one number, but has shape \(20,\)"),
        ({"w_scale": np.ones(8)}, "or one for each of the 20 output channels"),
        ({"w_scale": None}, "w_scale takes numbers, but is None"),
        ({"x_zero_point": 1.5}, "x_zero_point takes integers of 8 bits, but is 1.5"),
        ({"x_zero_point": -1}, "x_zero_point must be from 0 to 255 for uint8, but is -1"),
        ({"w_zero_point": 128}, "w_zero_point must be from -128 to 127 for int8, but is 128"),
        ({"y_zero_point": 256}, "y_zero_point must be from 0 to 255"),
    ],
)
def test_a_bad_field_is_named(fields, message):
    layer = Layer()
    with pytest.raises(ArgumentError, match=message):
        layer.conv(quantization=layer.quantization._replace(**fields))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"quantization": (1, 0, 1, 0, 1, 0)}, "must be a miopen_ir.Quantization, not tuple"),
        ({"activation": "silu"}, "must be relu, relu6 or a clip, but is silu"),
        ({"alpha": 2.0}, "cannot be combined with alpha"),
        ({"residual": np.zeros(1, U8)}, "or a residual"),
        ({"out": np.zeros((2, 20, 7, 6), I8)}, "out must be uint8, but is int8"),
    ],
)
def test_what_cannot_go_with_it_is_refused(keywords, message):
    with pytest.raises(ArgumentError, match=message):
        Layer().conv(**keywords)


def test_operands_of_other_types_are_refused():
    layer = Layer()
    with pytest.raises(ArgumentError, match="needs int8 or uint8 operands, not float32"):
        miopen_ir.conv(layer.x.astype("f"), layer.w.astype("f"), quantization=layer.quantization)
    with pytest.raises(ArgumentError, match="bias must be int32, but is float32"):
        miopen_ir.conv(layer.x, layer.w, layer.bias.astype("f"), quantization=layer.quantization)
    with pytest.raises(ArgumentError, match="unknown keyword 'quantization'"):
        miopen_ir.conv_transpose(layer.x, layer.w, quantization=layer.quantization)
