"""Quantized models against unoptimized ONNX Runtime.

It runs a QDQ model in floats. Most scales here are powers of two, which makes that exact, ties included.
"""

import re

import numpy as np
import pytest
from onnx_models import (
    ROUTES,
    compiled,
    declared,
    evaluated,
    imported,
    ints,
    loose,
    model_of,
    normal,
    one_node,
    onnx,
    runtime_results,
)
from quantized_cases import exact_conv, random_bytes

import miopen_ir
from miopen_ir.dialect.tensor import TensorProductOp
from miopen_ir.dialect.types import dtype_of

f32, u8, i8, i32 = np.float32, np.uint8, np.int8, np.int32


def data(dtype, *shape, seed=0):
    return random_bytes(np.random.default_rng([seed, *shape]), shape, dtype)


def powers(count, exponent):
    return f32(2.0 ** (exponent + np.arange(count) % 3))


def assert_equal(route, model, inputs):
    for ours, theirs in zip(route(model, inputs), runtime_results(model, inputs), strict=True):
        assert len(np.unique(theirs)) > min(theirs.size // 8, 3), "the case saturates, and so shows little"
        np.testing.assert_array_equal(ours, theirs, strict=True)


def typed(nodes, inputs, weights, opset=21, **outputs):
    model = model_of(nodes, inputs, weights, outputs, opset)
    for value, (name, dtype) in zip(model.graph.output, outputs.items()):
        value.CopyFrom(declared(name, dtype, None))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def product_types(model, inputs):
    _, function = imported(model, inputs)
    return {str(dtype_of(op.operands[0])) for op in function.walk() if isinstance(op, TensorProductOp)}


def stored_types(model):
    """The element type that each launch writes."""
    return re.findall(r"\dx(u8|i8|i32|f32)\b", model.report())


def qdq(product, x, w, **changes):
    """`product` is a node that makes `sums` of `xf`, `wf` and `bf`."""
    zero = x.dtype.type
    weights = {"xs": f32(2**-5), "xz": zero(101), "w": w, "ws": f32(2**-7), "wz": w.dtype.type(0)}
    weights |= {"b": i32([900, -7000, 31, 20000, -1, 0]), "ys": f32(1), "yz": zero(3)} | changes
    weights.setdefault("bs", weights["xs"] * weights["ws"])
    x_axis, w_axis = weights.pop("x_axis", 1), weights.pop("w_axis", 0)
    nodes = f"""
        xf = DequantizeLinear <axis = {x_axis}> (x, xs, xz)
        wf = DequantizeLinear <axis = {w_axis}> (w, ws, wz)
        bf = DequantizeLinear <axis = 0> (b, bs)
        {product}
        y = QuantizeLinear(sums, ys, yz)"""
    return typed(nodes, {"x": x}, weights, y=weights["yz"].dtype), {"x": x}


CONV = "sums = Conv <pads = [1, 0, 2, 1], strides = [1, 2]> (xf, wf, bf)"
GROUPED = 'sums = Conv <group = {}, auto_pad = "SAME_UPPER", dilations = [1, 1]> (xf, wf, bf)'
X, W = data(u8, 2, 6, 5, 6), data(i8, 6, 6, 3, 2)
ROWS, MATRIX = data(u8, 5, 19), data(i8, 19, 6)
PER_CHANNEL = {"ws": powers(6, -8), "wz": np.zeros(6, i8)}
ON_INTEGERS = {
    "per tensor": qdq(CONV, X, W),
    "per channel": qdq(CONV, X, W, **PER_CHANNEL),
    "int8 data": qdq(CONV, data(i8, 2, 6, 5, 6), W),
    "uint8 weights": qdq(CONV, X, data(u8, 6, 6, 3, 2), wz=u8(128)),
    "weight zero points": qdq(
        CONV, X, data(u8, 6, 6, 3, 2), ws=powers(6, -8), wz=u8([0, 255, 7, 128, 99, 1])
    ),
    "a bias with its own scale": qdq(CONV, X, W, bs=f32(2**-9)),
    "a bias that would overflow": qdq(CONV, X, W, b=i32([2**31 - 128, -(2**31), 0, 1, 2, 3])),
    "groups": qdq(GROUPED.format(2), X, data(i8, 6, 3, 3, 3), **PER_CHANNEL),
    "depthwise": qdq(GROUPED.format(6), X, data(i8, 6, 1, 3, 3), **PER_CHANNEL),
    "three channels": qdq("sums = Conv <pads = [1, 2, 1, 0]> (xf, wf)", X[:, :3], data(i8, 16, 3, 3, 3)),
    "one axis": qdq("sums = Conv <pads = [1, 1]> (xf, wf)", X[:, :, 0], W[..., 0]),
    "relu": qdq("c = Conv(xf, wf, bf) sums = Relu(c)", X, W, **PER_CHANNEL),
    "gemm": qdq("sums = Gemm <transB = 1> (xf, wf, bf)", ROWS, MATRIX.T, **PER_CHANNEL),
    "gemm with factors": qdq(
        "sums = Gemm <transA = 1, alpha = 0.5, beta = 2.0> (xf, wf, bf)", ROWS.T, MATRIX
    ),
    "matmul": qdq("sums = MatMul(xf, wf)", data(u8, 2, 3, 19), MATRIX, w_axis=1, **PER_CHANNEL),
    "matmul of a vector": qdq("sums = MatMul(xf, wf)", ROWS[0], MATRIX, w_axis=1, **PER_CHANNEL),
    "transposed weights": qdq("t = Transpose(wf) sums = MatMul(xf, t)", ROWS, MATRIX.T, **PER_CHANNEL),
    "matmul of two activations": qdq("t = Transpose(xf) sums = MatMul(xf, t)", ROWS, MATRIX, ys=f32(4)),
}
IN_FLOATS = {
    "a scale for each input channel": qdq(CONV, X, W, xs=powers(6, -6), xz=np.full(6, 9, u8), bs=f32(2**-9)),
    "weight scales along the sum": qdq(CONV, X, W, w_axis=1, **PER_CHANNEL),
    "transposed convolution": qdq("sums = ConvTranspose <strides = [2, 2]> (xf, wf, bf)", X, W),
    "16 bits": qdq(CONV, X.astype(np.uint16) * 3, W, ys=f32(2**-6)),
}


@ROUTES
@pytest.mark.parametrize("name", [*ON_INTEGERS, *IN_FLOATS])
def test_products_in_qdq_form(route, name):
    model, inputs = (ON_INTEGERS | IN_FLOATS)[name]
    assert_equal(route, model, inputs)
    assert product_types(model, inputs) <= ({"u8", "i8"} if name in ON_INTEGERS else {"f32"})


def test_sums_that_could_overflow_are_taken_in_floats():
    x, w = np.full((1, 2**17), 255, u8), np.full((2**17, 1), -128, i8)
    model, inputs = qdq("sums = MatMul(xf, wf)", x, w, xz=u8(0), ys=f32(2**13), yz=u8(200))
    assert evaluated(model, inputs)[0].item() == 200 - 128


BETWEEN = [
    "MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (a)",
    "AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (a)",
    "AveragePool <kernel_shape = [2, 2], pads = [1, 1, 1, 1]> (a)",
    "AveragePool <kernel_shape = [2, 2], pads = [1, 0, 0, 1], count_include_pad = 1> (a)",
    "GlobalAveragePool(a)",
    "Add(a, b)",
    "Mul(a, b)",
    "Relu(a)",
    "Clip(a, third, three)",
    "Concat <axis = 1> (a, a)",
    "Concat <axis = 1> (a, b)",
    "Pad(a, pads)",
    "Pad(a, pads, three)",
    "Pad(a, pads, third)",
    'Pad <mode = "reflect"> (a, pads)',
    'Resize(a, "", scales)',
    'Resize <mode = "linear"> (a, "", scales)',
    "Flatten(a)",
    "Transpose <perm = [0, 2, 3, 1]> (a)",
    "SpaceToDepth <blocksize = 2> (a)",
]


@ROUTES
@pytest.mark.parametrize(("dtype", "scale"), [(u8, 2**-3), (i8, 2**-3), (u8, -(2**-2))])
@pytest.mark.parametrize("op", BETWEEN)
def test_ops_between_quantized_tensors(route, op, dtype, scale):
    nodes = f"""
        q = QuantizeLinear(x, s, z)     a = DequantizeLinear(q, s, z)
        r = QuantizeLinear(x, t, other) b = DequantizeLinear(r, t, other)
        floats = {op}
        y = QuantizeLinear(floats, s, z)"""
    inputs = {"x": normal(2, 3, 4, 4) * 8}
    weights = {"s": f32(scale), "z": dtype(77), "t": f32(2**-4), "other": dtype(20), "three": f32(3)}
    weights |= {"third": f32(1 / 3), "pads": ints(0, 0, 1, 2, 0, 0, 0, 1), "scales": f32([1, 1, 2, 2])}
    assert_equal(route, typed(nodes, inputs, weights, y=dtype, floats=f32), inputs)


TIES = f32([[-np.inf, -1e30, -2.5, -1.5, -0.5, 0], [0.5, 1.5, 2.5, 253.5, 1e6, np.inf]])
ODD = f32(0.0123), u8(131)
CONVERSIONS = {
    "ties": one_node("QuantizeLinear", TIES, f32(1), i8(-3)),
    "no zero point": one_node("QuantizeLinear", TIES, f32(1)),
    "odd scale": one_node("QuantizeLinear", normal(4000), *ODD),
    "along an axis": one_node(
        "QuantizeLinear", normal(3, 4, 5), f32([0.1, 0.02, 0.3]), i8([1, -90, 7]), axis=0
    ),
    "16 bits": one_node("QuantizeLinear", normal(50), f32(4e-5), np.int16(-900)),
    "blocks": one_node(
        "QuantizeLinear", normal(2, 5), powers(6, -6).reshape(2, 3), data(i8, 2, 3), block_size=2
    ),
    "half": one_node("QuantizeLinear", normal(50, dtype=np.float16), np.float16(0.03), i8(4)),
    "back": one_node("DequantizeLinear", X, *ODD, opset=10),
    "back along an axis": one_node("DequantizeLinear", W, normal(2), i8([-128, 127]), axis=-1),
    "back from int32": one_node("DequantizeLinear", i32([2**31 - 1, -77, 2**24 + 1]), f32(0.3)),
    "dynamic": one_node("DynamicQuantizeLinear", normal(7, 9), outputs=3),
    "dynamic and positive": one_node("DynamicQuantizeLinear", normal(7, 9) + 9, outputs=3),
}
SCALES = f32(0.021), u8(140), W, np.abs(normal(6)) * f32(0.01), np.zeros(6, i8), f32(0.11), u8(100)
INTEGER_OPS = {
    "QLinearConv": one_node("QLinearConv", X, *SCALES, i32([5, -900, 0, 1, 7, 9999]), pads=[1] * 4, opset=10),
    "QLinearConv of int8": one_node(
        "QLinearConv", X.view(i8), f32(0.02), i8(-9), W[:, :2], f32(0.004), i8(0), f32(0.1), i8(5), group=3
    ),
    "QLinearMatMul": one_node("QLinearMatMul", ROWS, *SCALES[:2], MATRIX, *SCALES[3:]),
    "ConvInteger": one_node("ConvInteger", X, W.view(u8), u8(255), u8(3), pads=[1] * 4, dilations=[2, 1]),
    "ConvInteger with no zero points": one_node("ConvInteger", X, W.view(u8)),
    "MatMulInteger": one_node("MatMulInteger", ROWS, MATRIX.view(u8), u8(9), data(u8, 6)),
    "MatMulInteger of a batch": one_node(
        "MatMulInteger", data(u8, 2, 3, 19), data(u8, 2, 19, 4), u8(9), u8(1)
    ),
}


def with_weights_as_inputs(model, inputs):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    model.graph.input.extend(declared(name, array.dtype, array.shape) for name, array in weights.items())
    del model.graph.initializer[:]
    return model, inputs | weights


@ROUTES
@pytest.mark.parametrize("name", [*CONVERSIONS, *INTEGER_OPS])
def test_single_ops_with_parameters_that_are_known_or_given_at_run_time(route, name):
    model, inputs = (CONVERSIONS | INTEGER_OPS)[name]
    # Without VNNI, ONNX Runtime's own products of uint8 and int8 saturate.
    is_mixed = name in ("QLinearConv", "QLinearConv of int8", "QLinearMatMul")
    expected = by_reference(model, inputs) if is_mixed else runtime_results(model, inputs)
    for case in ((model, inputs), with_weights_as_inputs(model, inputs)):
        for ours, theirs in zip(route(*case), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def by_reference(model, inputs):
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(model).run(None, inputs)


OWN_OPS = [
    ("QLinearAdd(x, s, z, b, t, z, s, z)", i8),
    ("QLinearMul(x, s, z, b, t, z, s, z)", i8),
    ("QLinearConcat <axis = -1> (s, z, x, s, z, b, t, z)", i8),
    ("QLinearWhere(chosen, x, s, z, b, t, z, s, z)", i8),
    ("QLinearLeakyRelu <alpha = 0.25> (x, s, z, t, z)", i8),
    ("QLinearSigmoid(x, s, z, fine, z)", i8),
    ("QLinearSoftmax <axis = 1, opset = 21> (x, t, z, fine, z)", i8),
    ("QGemm <transB = 1, alpha = 0.5> (x, s, z, b, t, z, bias)", f32),
    ("DequantizeLinear(x, s, z)", f32),
]


@pytest.mark.parametrize(("op", "dtype"), OWN_OPS)
def test_onnx_runtimes_own_ops(op, dtype):
    inputs = {"x": data(i8, 6, 9) // 2}
    weights = {
        "s": f32(2**-3),
        "t": f32(2**-5),
        "fine": f32(2**-8),
        "z": i8(-6),
        "b": data(i8, 6, 9, seed=1) // 2,
    }
    weights |= {"chosen": normal(6, 9) > 0, "bias": i32([1, -500, 0, 7, 9000, 3])}
    model = typed(f"y = com.microsoft.{op}", inputs, weights, y=dtype)
    assert_equal(evaluated, model, inputs)


def test_zero_points_that_are_left_out_have_the_type_of_the_data():
    inputs, weights = {"x": W}, {"s": f32(0.3), "z": i8(0)}
    given, left_out = (
        evaluated(typed(f"y = com.microsoft.QLinearLeakyRelu({operands})", inputs, weights, y=i8), inputs)
        for operands in ("x, s, z, s, z", 'x, s, "", s')
    )
    np.testing.assert_array_equal(left_out, given, strict=True)


def test_its_pooling_with_channels_last_is_refused():
    nodes = "y = com.microsoft.QLinearGlobalAveragePool <channels_last = 1> (x, s, z, s, z)"
    with pytest.raises(miopen_ir.Error, match=r"com\.microsoft\.QLinearGlobalAveragePool"):
        evaluated(typed(nodes, {"x": X}, {"s": f32(1), "z": u8(0)}, y=u8), {"x": X})


def test_a_zero_point_for_each_filter_of_conv_integer():
    zeros = data(i8, 6)
    (y,) = evaluated(*one_node("ConvInteger", X, W, u8(200), zeros, pads=[1] * 4))
    np.testing.assert_array_equal(y, exact_conv(X, W, 200, zeros, padding=1))


@ROUTES
def test_float_weights_that_the_model_quantizes_itself(route):
    """This is how PyTorch exports a model that was trained for quantization."""
    nodes = """
        q = QuantizeLinear(x, xs, xz)  same = Cast <to = 3> (q)  xf = DequantizeLinear(same, xs, xz)
        wq = QuantizeLinear <axis = 0> (w, ws, wz)  wf = DequantizeLinear <axis = 0> (wq, ws, wz)
        y = Conv <pads = [1, 1, 1, 1]> (xf, wf, b)"""
    inputs = {"x": normal(1, 3, 6, 6)}
    weights = {"xs": f32(2**-5), "xz": i8(-4), "w": normal(6, 3, 3, 3), "b": powers(6, -1), **PER_CHANNEL}
    model = typed(nodes, inputs, weights, y=f32)
    assert_equal(route, model, inputs)
    assert product_types(model, inputs) == {"u8"}


def test_weights_of_four_bits():
    model, inputs = qdq(CONV, X, W // 16, ws=f32(2**-3))
    expected = runtime_results(model, inputs)
    for tensor in model.graph.initializer:
        if tensor.name in ("w", "wz"):
            values = onnx.numpy_helper.to_array(tensor)
            tensor.CopyFrom(onnx.helper.make_tensor(tensor.name, tensor.INT4, values.shape, values.ravel()))
    np.testing.assert_array_equal(evaluated(model, inputs), expected)
    assert product_types(model, inputs) == {"u8"}


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (qdq(CONV, X, W, ws=powers(5, -8), wz=np.zeros(5, i8)), r"DequantizeLinear 'wf'.*\[6\].*has \[5\]"),
        (qdq(CONV, X, W, b=i32([1, 2])), r"Conv 'sums': its bias must have the shape \[6\]"),
        (one_node("ConvInteger", X, W, data(u8, 6)), "its data must have one scale and one zero point"),
        (one_node("ConvInteger", X, data(i8, 6, 6, 6, 6)), "ConvInteger 'y0'"),
        (one_node("QuantizeLinear", normal(4), f32(1), output_dtype=17), "but not to float8"),
    ],
)
def test_refusals(case, message):
    with pytest.raises(miopen_ir.Error, match=message):
        evaluated(*case)


def small_network():
    """A stem, pooling, a residual block with a projection, a concat, a depthwise layer and a classifier."""
    nodes = """
        stem = Conv <pads = [1, 1, 1, 1]> (x, w0, b)  active = Relu(stem)
        pooled = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (active)
        left = Conv <pads = [1, 1, 1, 1]> (pooled, w1, b)  right = Conv(pooled, w2)
        sum = Add(left, right)
        depthwise = Conv <group = 16, pads = [1, 1, 1, 1]> (sum, w3)  gate = Sigmoid(depthwise)
        gated = Mul(depthwise, gate)
        smooth = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (sum)  leaky = LeakyRelu(smooth)
        joined = Concat <axis = 1> (gated, leaky)
        mean = GlobalAveragePool(joined)  flat = Flatten(mean)
        y = Gemm <transB = 1> (flat, w4, b)"""
    shapes = [(16, 3, 3, 3), (16, 16, 3, 3), (16, 16, 1, 1), (16, 1, 3, 3), (16, 32)]
    weights = {f"w{at}": normal(*shape) / f32(np.prod(shape[1:]) ** 0.5) for at, shape in enumerate(shapes)}
    inputs = {"x": normal(2, 3, 12, 12)}
    model = model_of(nodes, inputs, weights | {"b": normal(16) / 4}, opset=17)
    for node in model.graph.node:
        node.name = node.output[0]
    return onnx.shape_inference.infer_shapes(model), inputs


def quantized_by_the_tool(folder, form, activations):
    tool = pytest.importorskip("onnxruntime.quantization")
    (model, inputs), path = small_network(), folder / "quantized.onnx"
    if form == "dynamic":
        tool.quantize_dynamic(model, path, weight_type=tool.QuantType.QUInt8)
        return onnx.load(path), inputs

    class Calibration(tool.CalibrationDataReader):
        feeds = iter([inputs])

        def get_next(self):
            return next(self.feeds, None)

    # With all 8 bits of the weights, ONNX Runtime's own products saturate where there is no VNNI.
    settings = {"activation_type": tool.QuantType[activations], "per_channel": True, "reduce_range": True}
    tool.quantize_static(model, path, Calibration(), tool.QuantFormat[form], **settings)
    return onnx.load(path), inputs


def assert_within_two_steps(actual, model, inputs):
    """Scales from calibration are no powers of two, so a value that is all but a tie may go either way."""
    (expected,) = runtime_results(model, inputs)
    assert np.abs(actual - expected).max() <= np.ptp(expected) * 2 / 255


@ROUTES
@pytest.mark.parametrize(
    ("form", "activations"),
    [("QDQ", "QUInt8"), ("QDQ", "QInt8"), ("QOperator", "QUInt8"), ("QOperator", "QInt8"), ("dynamic", None)],
)
def test_what_onnx_runtimes_quantizer_writes(route, tmp_path, form, activations):
    model, inputs = quantized_by_the_tool(tmp_path, form, activations)
    assert_within_two_steps(route(model, inputs)[0], model, inputs)
    assert product_types(model, inputs) == {"u8"}


def test_tensors_stay_bytes_from_layer_to_layer(tmp_path):
    model, inputs = quantized_by_the_tool(tmp_path, "QDQ", "QInt8")
    loaded = miopen_ir.load(model)
    assert_within_two_steps(loaded.run(inputs)[0], model, inputs)
    *between, last = stored_types(loaded)
    assert set(between) == {"u8"} and last == "f32"


@pytest.mark.long
@pytest.mark.parametrize("form", ["QDQ", "dynamic"])
def test_run_time_sizes(tmp_path, form):
    model, _ = quantized_by_the_tool(tmp_path, form, "QUInt8")
    del model.graph.value_info[:]
    model.graph.output[0].CopyFrom(declared("y", f32, ["n", 16]))
    loaded = miopen_ir.load(loose(model, "x", "n", 3, "h", "w"))
    for shape in [(1, 3, 12, 12), (3, 3, 9, 14), (2, 3, 16, 5)]:
        inputs = {"x": normal(*shape)}
        assert_within_two_steps(loaded.run(inputs)[0], model, inputs)


@pytest.mark.long
@pytest.mark.parametrize("arch", ["cpu", "gpu"])
def test_on_opencl_and_checked_layer_by_layer(device, tmp_path, arch):
    model, inputs = quantized_by_the_tool(tmp_path, "QDQ", "QUInt8")
    loaded = miopen_ir.load(model, device="opencl", arch=arch)
    assert_within_two_steps(loaded.run(inputs)[0], model, inputs)
    assert loaded.check(inputs)


@pytest.mark.long
def test_its_ir_loads_again(tmp_path):
    model, inputs = ON_INTEGERS["int8 data"]
    (tmp_path / "model.mlir").write_text(miopen_ir.load(model).ir())
    again = miopen_ir.load(tmp_path / "model.mlir")
    np.testing.assert_array_equal(again.run([inputs["x"]]), runtime_results(model, inputs))


def test_graphs_that_other_compilers_got_wrong(shared):
    paths = sorted((shared / "failing/graphs").glob("qdq_*.onnx"))
    assert paths
    for model in map(onnx.load, paths):
        shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
        assert_equal(compiled, model, {"x": data(u8, *shape)})
