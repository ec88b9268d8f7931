"""Named linalg ops against NumPy, and against the `linalg.generic` that MLIR makes of each."""

import shutil
import subprocess

import numpy as np
import pytest
from imported_programs import check, computing_ops, function_text, imported, whole_numbers
from numpy.lib.stride_tricks import sliding_window_view
from tensor_programs import evaluate

from miopen_ir import Error

MLIR_OPT = shutil.which("mlir-opt-19")
SIZES = {"n": 2, "g": 2, "c": 3, "f": 4, "m": 2, "d": 6, "h": 8, "w": 9}
TAPS, STRIDES, DILATIONS = {"d": 2, "h": 3, "w": 2}, {"d": 1, "h": 2, "w": 3}, {"d": 2, "h": 1, "w": 2}

# Each name with the dimensions of its input, its filter and its output.
CONVOLUTIONS = """
    conv_1d_ncw_fcw ncw fcw nfw; conv_1d_nwc_wcf nwc wcf nwf;
    conv_2d_nchw_fchw nchw fchw nfhw; conv_2d_nhwc_hwcf nhwc hwcf nhwf; conv_2d_nhwc_fhwc nhwc fhwc nhwf;
    conv_2d_ngchw_fgchw ngchw fgchw ngfhw; conv_2d_ngchw_gfchw ngchw gfchw ngfhw;
    conv_2d_nhwgc_gfhwc nhwgc gfhwc nhwgf;
    conv_3d_ncdhw_fcdhw ncdhw fcdhw nfdhw; conv_3d_ndhwc_dhwcf ndhwc dhwcf ndhwf;
    depthwise_conv_1d_ncw_cw ncw cw ncw; depthwise_conv_1d_nwc_wc nwc wc nwc;
    depthwise_conv_1d_nwc_wcm nwc wcm nwcm; depthwise_conv_2d_nchw_chw nchw chw nchw;
    depthwise_conv_2d_nhwc_hwc nhwc hwc nhwc; depthwise_conv_2d_nhwc_hwcm nhwc hwcm nhwcm;
    depthwise_conv_3d_ncdhw_cdhw ncdhw cdhw ncdhw; depthwise_conv_3d_ndhwc_dhwc ndhwc dhwc ndhwc;
    depthwise_conv_3d_ndhwc_dhwcm ndhwc dhwcm ndhwcm
""".strip().split(";")
PRODUCTS = {
    "matmul": "mk,kn->mn",
    "matmul_transpose_a": "km,kn->mn",
    "matmul_transpose_b": "mk,nk->mn",
    "batch_matmul": "bmk,bkn->bmn",
    "batch_matmul_transpose_a": "bkm,bkn->bmn",
    "batch_matmul_transpose_b": "bmk,bnk->bmn",
    "batch_reduce_matmul": "bmk,bkn->mn",
    "matvec": "mk,k->m",
    "vecmat": "k,kn->n",
    "batch_matvec": "bmk,bk->bm",
    "batch_vecmat": "bk,bkn->bn",
    "mmt4d": "bzmk,yznk->bymn",
    "dot": "k,k->",
}


def windows(x, layout):
    """The windows of `x`, with their taps last, and the op's attributes."""
    axes = [letter for letter in layout if letter in TAPS]
    reach = [(TAPS[axis] - 1) * DILATIONS[axis] + 1 for axis in axes]
    every = sliding_window_view(x, reach, [layout.index(axis) for axis in axes])
    steps = [STRIDES.get(letter, 1) for letter in layout] + [DILATIONS[axis] for axis in axes]
    attributes = ", ".join(
        f"{name} = dense<{[table[axis] for axis in axes]}> : tensor<{len(axes)}xi64>"
        for name, table in (("strides", STRIDES), ("dilations", DILATIONS))
    )
    return every[tuple(slice(None, None, step) for step in steps)], f"{{{attributes}}}"


def binary(name, attributes=""):
    return f"%r = linalg.{name} {attributes} ins(%a, %b : !a, !b) outs(%c : !c) -> !r"


def convolution_case(row):
    name, input, filter, output = row.split()
    x = whole_numbers(*(SIZES[letter] for letter in input))
    w = whole_numbers(*((SIZES | TAPS)[letter] for letter in filter))
    taps = "".join(letter.upper() for letter in input if letter in TAPS)
    filter = "".join(letter.upper() if letter in TAPS else letter for letter in filter)
    viewed, attributes = windows(x, input)
    sums = np.einsum(f"{input}{taps},{filter}->{output}", viewed, w)
    initial = whole_numbers(*sums.shape)
    return binary(name, attributes), sums + initial, x, w, initial


def pooling_case(layout, kind):
    x = whole_numbers(*(SIZES[letter] for letter in layout))
    viewed, attributes = windows(x, layout)
    combine = {"sum": np.add, "max": np.maximum, "min": np.minimum}[kind]
    pooled = combine.reduce(viewed, tuple(range(x.ndim, viewed.ndim)))
    initial, window = whole_numbers(*pooled.shape), whole_numbers(*viewed.shape[x.ndim :])
    return binary(f"pooling_{layout}_{kind}", attributes), combine(pooled, initial), x, window, initial


def product_case(name):
    sizes = dict(zip("bmknyz", (2, 3, 4, 5, 3, 2)))
    a, b = (whole_numbers(*map(sizes.get, dims)) for dims in PRODUCTS[name].split("->")[0].split(","))
    sums = np.asarray(np.einsum(PRODUCTS[name], a, b))
    initial = np.asarray(whole_numbers(*sums.shape))
    return binary(name), np.asarray(sums + initial), a, b, initial


POOLINGS = [(layout, kind) for layout in ("nwc", "nhwc", "ndhwc") for kind in ("sum", "max", "min")]
POOLINGS += [(layout, kind) for layout in ("ncw", "nchw") for kind in ("sum", "max")]


@pytest.mark.parametrize("row", CONVOLUTIONS, ids=lambda row: row.split()[0])
def test_a_convolution_accumulates_onto_its_output(row):
    assert check(*convolution_case(row)) == ["conv", "map"]


@pytest.mark.parametrize(("layout", "kind"), POOLINGS)
def test_pooling(layout, kind):
    assert check(*pooling_case(layout, kind)) == ["reduce", "map"]


@pytest.mark.parametrize("name", PRODUCTS)
def test_matrix_products(name):
    assert check(*product_case(name)) == ["reduce" if name == "dot" else "matmul", "map"]


@pytest.mark.skipif(not MLIR_OPT, reason="needs mlir-opt-19")
@pytest.mark.parametrize("flag", ["--linalg-generalize-named-ops", "--mlir-print-op-generic"])
def test_mlir_spells_each_op_so_that_it_imports_alike(flag):
    cases = [convolution_case(row) for row in CONVOLUTIONS if "nhwgc" not in row]  # MLIR 19 lacks that one.
    cases += [pooling_case(*pair) for pair in POOLINGS[3:6]] + list(map(product_case, PRODUCTS))
    named = [function_text(*case) for case in cases]
    command = [MLIR_OPT, "--split-input-file", flag]
    done = subprocess.run(
        command, input="\n// -----\n".join(named), text=True, capture_output=True, check=True
    )
    for (_, expected, *arrays), text, other in zip(cases, named, done.stdout.split("// -----"), strict=True):
        function = imported(other)
        np.testing.assert_array_equal(evaluate(function, arrays)[0], expected)
        assert computing_ops(function) == computing_ops(imported(text))


def test_a_convolution_without_channels():
    x, w = whole_numbers(5, 6), whole_numbers(2, 3)
    sums = np.einsum("hwyx,yx->hw", sliding_window_view(x, w.shape), w)
    assert check(binary("conv_2d"), sums, x, w, np.zeros_like(sums)) == ["conv", "map"]


def test_a_neutral_output_adds_no_op_and_a_splat_filter_is_still_a_filter():
    x = whole_numbers(2, 3, dtype=np.int8)
    body = """%w = arith.constant dense<2> : tensor<3x4xi8>
        %zero = arith.constant dense<0> : !r
        %r = linalg.matmul ins(%a, %w : !a, tensor<3x4xi8>) outs(%zero : !r) -> !r"""
    assert check(body, x.astype(np.int32) @ np.full((3, 4), 2, np.int32), x) == ["matmul"]


def test_zero_points_are_subtracted():
    a, b = whole_numbers(2, 3, dtype=np.int8), whole_numbers(3, 4, dtype=np.int8)
    body = """%p = arith.constant -128 : i32
        %q = arith.constant 3 : i32
        %zero = arith.constant dense<0> : !r
        %r = linalg.quantized_matmul ins(%a, %b, %p, %q : !a, !b, i32, i32) outs(%zero : !r) -> !r"""
    assert "matmul" in check(body, (a.astype(np.int32) + 128) @ (b.astype(np.int32) - 3), a, b)


def test_a_matmul_follows_its_indexing_maps():
    a, b = whole_numbers(3, 2), whole_numbers(3, 4)
    maps = ", ".join(f"affine_map<(m, n, k) -> ({dims})>" for dims in ("k, m", "k, n", "m, n"))
    check(binary("matmul", f"indexing_maps = [{maps}]"), a.T @ b, a, b, np.zeros((2, 4), np.float32))


X, Y = np.abs(whole_numbers(2, 3)) + 1, whole_numbers(3, 2).reshape(2, 3) + np.float32(0.5)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("add ins(%a, %b : !a, !b) outs(%e : !r) -> !r", X + Y),
        ("div ins(%a, %b : !a, !b) outs(%e : !r) -> !r", X / Y),
        ("min ins(%a, %b : !a, !b) outs(%e : !r) -> !r", np.minimum(X, Y)),
        ("rsqrt ins(%a : !a) outs(%e : !r) -> !r", X**-0.5),
        ("elemwise_unary {fun = #linalg.unary_fn<exp>} ins(%b : !b) outs(%e : !r) -> !r", np.exp(Y)),
        ("elementwise kind=#linalg.elementwise_kind<sub> ins(%a, %b : !a, !b) outs(%e : !r) -> !r", X - Y),
        ("copy ins(%b : !b) outs(%e : !r) -> !r", Y.astype(np.int32)),
        ("map { arith.subf } ins(%a, %b : !a, !b) outs(%e : !r)", X - Y),
        (
            "map ins(%b : !b) outs(%e : !r) (%x: f32) { %y = math.absf %x : f32 linalg.yield %y : f32 }",
            abs(Y),
        ),
        ("reduce { arith.addf } ins(%b : !b) outs(%e : !r) dimensions = [0]", Y.sum(0)),
        ("transpose ins(%b : !b) outs(%e : !r) permutation = [1, 0]", Y.T),
        ("broadcast ins(%b : !b) outs(%e : !r) dimensions = [1]", np.stack([Y] * 4, 1)),
        ("softmax dimension(1) ins(%b : !b) outs(%e : !r) -> !r", np.exp(Y) / np.exp(Y).sum(1)[:, None]),
    ],
    ids=lambda case: case.split()[0] if isinstance(case, str) else "",
)
def test_other_named_ops(op, expected):
    check(f"%e = tensor.empty() : !r\n%r = linalg.{op}", expected, X, Y, rtol=1e-6)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("matmul", "dimension 0 of operand #1 must have size 3, but has 2"),
        ("conv_2d", "it reads indices 0 to 2 of a dimension of size 2"),
        ("conv_2d {strides = dense<0> : tensor<2xi64>}", "each number in 'strides' must be at least 1"),
        ("matmul {cast = #linalg.type_fn<cast_unsigned>}", "its operands can only be cast as signed"),
        ("batch_matmul", "operand #0 must have 3 dimensions, but has 2"),
    ],
)
def test_a_wrong_op_is_refused_at_its_line(op, message):
    with pytest.raises(
        Error, match=f"test.mlir:6:6: error: cannot compile linalg.{op.split()[0]}: {message}"
    ):
        check(binary(op), X, X, X, X)
