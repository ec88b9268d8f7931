"""TOSA's ops against NumPy, in the spellings of several versions."""

import numpy as np
import pytest
from imported_programs import check, whole_numbers
from numpy.lib.stride_tricks import sliding_window_view

from miopen_ir import Error

X, ROW = whole_numbers(4, 6), whole_numbers(1, 6)
IMAGE = whole_numbers(2, 5, 6, 3)
WITH_NAN = np.float32([[1, np.nan, 3], [np.nan, np.nan, np.nan]])


def const(name, value, type):
    return f'%{name} = "tosa.const"() <{{values = dense<{value}> : tensor<{type}>}}> : () -> tensor<{type}>\n'


def shape(name, values):
    count = len(values)
    attribute = f"dense<{values}> : tensor<{count}xindex>"
    return f"%{name} = tosa.const_shape {{values = {attribute}}} : () -> !tosa.shape<{count}>\n"


def windows(image, padding, taps, **pad):
    padded = np.pad(image, [(0, 0), *padding, (0, 0)], **pad)
    return sliding_window_view(padded, taps, range(1, image.ndim - 1))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%r = tosa.sub %a, %b : (!a, !b) -> !r", X - ROW),
        ("%r = tosa.mul %a, %b {shift = 0 : i8} : (!a, !b) -> !r", X * ROW),
        (const("s", 0, "1xi8") + "%r = tosa.mul %a, %b, %s : (!a, !b, tensor<1xi8>) -> !r", X * ROW),
        ("%r = tosa.sigmoid %a : (!a) -> !r", 1 / (1 + np.exp(-X))),
        ("%r = tosa.negate %a : (!a) -> !r", -X),
        ("%r = tosa.greater_equal %a, %b : (!a, !b) -> !r", X >= ROW),
        (
            """%p = tosa.greater %a, %b : (!a, !b) -> tensor<4x6xi1>
            %q = tosa.logical_not %p : (tensor<4x6xi1>) -> tensor<4x6xi1>
            %r = tosa.select %q, %a, %b : (tensor<4x6xi1>, !a, !b) -> !r""",
            np.minimum(X, ROW),
        ),
        (
            "%r = tosa.clamp %a {min_fp = -1.0 : f32, max_fp = 2.0 : f32, min_int = 0, max_int = 0}"
            " : (!a) -> !r",
            X.clip(-1, 2),
        ),
        ("%r = tosa.reduce_sum %a {axis = 1 : i32} : (!a) -> !r", X.sum(1, keepdims=True)),
        ("%r = tosa.reduce_min %a axis(0) : (!a) -> !r", X.min(0, keepdims=True)),
        ("%r = tosa.reshape %a {new_shape = array<i64: 3, -1>} : (!a) -> !r", X.reshape(3, 8)),
        (shape("s", [2, 12]) + "%r = tosa.reshape %a, %s : (!a, !tosa.shape<2>) -> !r", X.reshape(2, 12)),
        ("%r = tosa.transpose %a perms([1, 0]) : (!a) -> !r", X.T),
        (const("p", [1, 0], "2xi32") + "%r = tosa.transpose %a, %p : (!a, tensor<2xi32>) -> !r", X.T),
        (
            shape("s", [1, 2]) + "%r = tosa.slice %a, %s, %s : (!a, !tosa.shape<2>, !tosa.shape<2>) -> !r",
            X[1:2, 2:4],
        ),
        (
            shape("s", [1, 0, 2, 3])
            + const("v", 7.0, "1xf32")
            + "%r = tosa.pad %a, %s, %v : (!a, !tosa.shape<4>, tensor<1xf32>) -> !r",
            np.pad(X, [(1, 0), (2, 3)], constant_values=7),
        ),
        ("%r = tosa.concat %a, %b {axis = 0 : i32} : (!a, !b) -> !r", np.vstack([X, ROW])),
        ("%r = tosa.reverse %a {axis = 1 : i32} : (!a) -> !r", X[:, ::-1]),
        (shape("s", [2, 3]) + "%r = tosa.tile %a, %s : (!a, !tosa.shape<2>) -> !r", np.tile(X, (2, 3))),
    ],
    ids=range(19),
)
def test_ops_on_matrices(body, expected):
    check(body, expected, X, ROW, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_a_cast_to_integers_rounds_to_even_and_saturates(dtype):
    x, limits = np.float32([0.5, 1.5, -2.5, 2.7, 3e9, -3e9]), np.iinfo(dtype)
    check("%r = tosa.cast %a : (!a) -> !r", np.array([0, 2, -2, 3, limits.max, limits.min], dtype), x)


@pytest.mark.parametrize("mode", ["{axis = 1 : i32, nan_mode = IGNORE}", "axis(1) nan_mode<IGNORE>"])
def test_nan_mode(mode):
    check(f"%r = tosa.reduce_max %a {mode} : (!a) -> !r", np.float32([[3], [np.nan]]), WITH_NAN)
    check("%r = tosa.reduce_max %a axis(1) : (!a) -> !r", np.float32([[np.nan], [np.nan]]), WITH_NAN)


def test_average_pooling_does_not_count_padding():
    means = np.nanmean(windows(IMAGE, [(1, 1), (2, 0)], (3, 3), constant_values=np.nan)[:, ::2], (4, 5))
    body = (
        "%r = tosa.avg_pool2d %a kernel([3, 3]) stride([2, 1]) pad([1, 1, 2, 0]) acc_type(f32) : (!a) -> !r"
    )
    check(body, means, IMAGE, rtol=1e-6)


def test_padding_reads_as_the_zero_point():
    x, w, bias = IMAGE.astype(np.int8), whole_numbers(4, 2, 2, 3, dtype=np.int8), np.int32([100])
    taps = windows(x.astype(np.int32) + 128, [(1, 0), (0, 1)], (2, 2))
    body = const("p", -128, "1xi8") + const("q", 2, "1xi8")
    body += """%r = tosa.conv2d %a, %b, %c, %p, %q pad([1, 0, 0, 1]) stride([1, 1]) dilation([1, 1])
        acc_type(i32) : (!a, !b, !c, tensor<1xi8>, tensor<1xi8>) -> !r"""
    check(body, np.einsum("nhwcyx,fyxc->nhwf", taps, w.astype(np.int32) - 2) + bias, x, w, bias)


def test_conv3d():
    x, w, bias = whole_numbers(1, 3, 4, 5, 2), whole_numbers(3, 2, 1, 2, 2), whole_numbers(3)
    taps = windows(x, [(1, 0), (0, 0), (0, 2)], (2, 1, 2))[:, :, :, ::2]
    body = """%r = tosa.conv3d %a, %b, %c {pad = array<i64: 1, 0, 0, 0, 0, 2>, stride = array<i64: 1, 1, 2>,
        dilation = array<i64: 1, 1, 1>} : (!a, !b, !c) -> !r"""
    assert check(body, np.einsum("ndhwczyx,fzyxc->ndhwf", taps, w) + bias, x, w, bias) == ["conv", "map"]


@pytest.mark.parametrize("out_pad", [[0, 0, 0, 0], [-1, 1, 0, -2], [2, 5, 1, -1]])
def test_a_transposed_convolution_is_cropped_or_lengthened(out_pad):
    w, bias, margin = whole_numbers(4, 2, 3, 3), whole_numbers(4), 5
    whole = np.zeros((2, 10, 13, 4), np.float32)
    for y, x in np.ndindex(2, 3):
        whole[:, y : y + 9 : 2, x : x + 11 : 2] += IMAGE @ w[:, y, x].T
    top, bottom, left, right = out_pad
    padded = np.pad(whole, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
    expected = padded[:, margin - top : margin + 10 + bottom, margin - left : margin + 13 + right] + bias
    body = f"%r = tosa.transpose_conv2d %a, %b, %c out_pad({out_pad}) stride([2, 2]) : (!a, !b, !c) -> !r"
    check(body, expected, IMAGE, w, bias)


def test_a_convolution_in_groups():
    w, bias = whole_numbers(6, 1, 1, 1), whole_numbers(6)
    geometry = "pad([0, 0, 0, 0]) stride([1, 1]) dilation([1, 1])"
    body = f"%r = tosa.conv2d %a, %b, %c {geometry} {{group = 3}} : (!a, !b, !c) -> !r"
    check(body, IMAGE.repeat(2, axis=-1) * w.ravel() + bias, IMAGE, w, bias)


def test_matmul_with_zero_points():
    a, b = whole_numbers(2, 3, 4, dtype=np.int8), whole_numbers(2, 4, 5, dtype=np.int8)
    body = const("p", 127, "1xi8") + const("q", -128, "1xi8")
    body += "%r = tosa.matmul %a, %b, %p, %q : (!a, !b, tensor<1xi8>, tensor<1xi8>) -> !r"
    check(body, (a.astype(np.int32) - 127) @ (b.astype(np.int32) + 128), a, b)


def test_matmul():
    a, b = whole_numbers(2, 3, 4), whole_numbers(2, 4, 5)
    assert check("%r = tosa.matmul %a, %b : (!a, !b) -> !r", a @ b, a, b) == ["matmul"]


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("mul %a, %a {shift = 1 : i8} : (!a, !a)", "its shift must be 0"),
        (
            "negate %a {quantization_info = #tosa.unary_quant<input_zp = 1, output_zp = 0>} : (!a)",
            "the zero points",
        ),
        ("negate %a {input1_zp = 1 : i32} : (!a)", "the zero point 'input1_zp' must be 0"),
        ("transpose %a perms([1, 0]) : (!a)", r"its result has the sizes \[6, 4\], but is declared as"),
        ("reverse %a : (!a)", "it needs the attribute 'axis'"),
        ("add %a : (!a)", "it needs 2 operands"),
        ("conv2d %a : (!a)", "its operands or attributes are malformed"),
    ],
)
def test_what_would_change_the_result_is_refused(op, message):
    with pytest.raises(Error, match=f"test.mlir:4:6: error: cannot compile tosa.{op.split()[0]}: {message}"):
        check(f"%r = tosa.{op} -> !r", X, X)


WHOLE, COUNTS = np.int32([[-13, -6, 7, 100]]), np.int32([[0], [1], [2]])


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("logical_left_shift %a, %b", WHOLE * 2**COUNTS),
        ("logical_right_shift %a, %b", (WHOLE.view(np.uint32) // 2**COUNTS)),
        ("arithmetic_right_shift %a, %b {round = false}", np.floor(WHOLE / 2**COUNTS)),
        ("arithmetic_right_shift %a, %b {round = true}", np.floor(WHOLE / 2**COUNTS + 0.5)),
        ("intdiv %a, %b", np.array([[0, 0, 0, 0], [-13, -6, 7, 100], [-6, -3, 3, 50]])),
    ],
)
def test_shifts_and_division(op, expected):
    check(f"%r = tosa.{op} : (!a, !b) -> !r", expected.astype(np.int32), WHOLE, COUNTS)


@pytest.mark.parametrize(
    ("mode", "row"), [("NEAREST_NEIGHBOR", [0, 0, 4, 4, 12, 12]), ("BILINEAR", [0, 1, 3, 6, 10, 12])]
)
def test_resize_doubles_a_row_about_the_centers_of_its_pixels(mode, row):
    operands = shape("s", [1, 1, 4, 2]) + shape("o", [0, -1]) + shape("e", [0, 1])
    types = "(!a, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> !r"
    body = f"{operands}%r = tosa.resize %a, %s, %o, %e {{mode = {mode}}} : {types}"
    check(body, np.float32(row).reshape(1, 1, 6, 1), np.float32([0, 4, 12]).reshape(1, 1, 3, 1))
