"""Single ops against ONNX Runtime, in old and new opsets."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
from onnx_models import ROUTES, assert_agree, check, evaluated, ints, normal, one_node, onnx, runtime_results

from miopen_ir.frontends.onnx.ops import LOWERINGS

IMAGE, VECTOR = normal(2, 6, 5, 4), normal(6)
POSITIVE = np.abs(normal(6, seed=1)) + np.float32(0.1)
HALF = IMAGE.astype(np.float16)
BYTES = np.random.default_rng(0).integers(0, 256, (1, 2, 5, 4)).astype(np.uint8)
TIES = np.float32([[1, 3, 3, 0], [2, 2, -1, 2]])
SPECIAL = np.float32([-np.inf, -100, -2.5, -0.5, 0, 0.5, 1.5, 2.5, 100, np.inf, np.nan])
END = np.iinfo(np.int64).max
TYPES = onnx.TensorProto


def case(op, *arrays, **attributes):
    words = [op, *(f"{name}={value}" for name, value in attributes.items())]
    return pytest.param(*one_node(op, *arrays, **attributes), id=" ".join(words))


def grid(*lists):
    return np.stack(np.meshgrid(*lists, indexing="ij"), -1)


INDEX_TUPLES = [
    grid([0, 1], [2, 3], range(5), range(4)),
    grid([1], [5, 0, -3], [4, 2]),
    grid([1, 0], [2, 1, 0]).swapaxes(0, 1),
    np.int64([[0, 3, 1], [1, -1, 1], [0, 0, 4]]),
    ints(1, 2, 3, 0),
]
UNARY = (
    "Abs Neg Exp Erf Floor Ceil Round Sign Sin Cos Atan Tanh Sinh Cosh Asinh Reciprocal Relu LeakyRelu Elu"
)
UNARY += (
    " Selu Celu Gelu Sigmoid HardSigmoid HardSwish Mish Softplus Softsign Shrink ThresholdedRelu Identity"
)
REDUCTIONS = "Sum Mean Max Min L1 L2 SumSquare LogSumExp"
CASES = [
    *(case(op, IMAGE * 3) for op in UNARY.split()),
    *(case(op, SPECIAL) for op in ("Round", "IsNaN", "IsInf", "Relu", "LeakyRelu", "Sigmoid", "Tanh")),
    *(case(op, POSITIVE) for op in ("Log", "Sqrt")),
    *(case(op, IMAGE, normal(6, 1, 4)) for op in ("Add", "Sub", "Mul", "Div", "PRelu")),
    *(case(op, TIES, np.float32(2)) for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")),
    *(case(op, VECTOR, normal(3, 1), np.float32(0.2)) for op in ("Sum", "Mean", "Max", "Min")),
    *(case(op, TIES > 1, TIES > 2) for op in ("And", "Or", "Xor")),
    *(case("Pow", POSITIVE, exponent) for exponent in (np.float32(2), np.float32(-0.7), ints(3), VECTOR)),
    *(case("Hardmax", np.round(IMAGE), axis=1, opset=opset) for opset in (11, 13)),
    case("Mul", HALF, np.float16(0.3)),
    case("Not", TIES > 1),
    case("Where", TIES > 1, normal(4), np.float32(-1)),
    case("Gelu", IMAGE, approximate="tanh"),
    case("HardSigmoid", IMAGE, alpha=0.4, beta=0.1),
    case("Clip", IMAGE, opset=10, min=-0.5),
    case("Clip", IMAGE, None, np.float32(0.3)),
    case("Clip", IMAGE, np.float32(1), np.float32(-1)),
    case("Add", BYTES, np.uint8(200)),
    case("Greater", BYTES, np.uint8(130)),
    *(case("Cast", IMAGE * 20, to=to) for to in (TYPES.FLOAT16, TYPES.DOUBLE, TYPES.INT32, TYPES.INT8)),
    case("Cast", IMAGE * np.float32(1e12), to=TYPES.INT64),
    case("Cast", np.abs(IMAGE) * 60, to=TYPES.UINT8),
    case("Cast", TIES, to=TYPES.BOOL),
    *(case("Cast", x, to=TYPES.FLOAT) for x in (BYTES, HALF, TIES > 1)),
    case("CastLike", IMAGE, np.float16(0)),
    case("Conv", HALF, normal(4, 3, 3, 3, dtype=np.float16), normal(4, dtype=np.float16), group=2),
    case("Conv", normal(1, 2, 9), normal(3, 2, 3), strides=[2], pads=[0, 2]),
    case("Conv", normal(1, 2, 4, 5, 3), normal(2, 2, 2, 3, 1), auto_pad="SAME_LOWER"),
    case("ConvTranspose", IMAGE, normal(6, 2, 3, 2), normal(4), group=2, strides=[2, 3]),
    case("Gemm", normal(3, 5), normal(4, 5), normal(4), transB=1),
    case("Gemm", normal(5, 3), normal(5, 4), normal(3, 1), transA=1, alpha=0.5, beta=-2.0),
    case("Gemm", normal(3, 5), normal(5, 4), alpha=3.0),
    case("MatMul", IMAGE, normal(4, 3)),
    case("MatMul", normal(2, 1, 3, 4), normal(5, 4, 2)),
    case("MatMul", IMAGE, normal(4)),
    case("MatMul", normal(5), normal(2, 5, 3)),
    case("MatMul", VECTOR, POSITIVE),
    case("BatchNormalization", IMAGE, VECTOR, normal(6, seed=2), normal(6, seed=3), POSITIVE, epsilon=0.1),
    case("BatchNormalization", normal(3, 6), VECTOR, VECTOR, VECTOR, POSITIVE, opset=9),
    case("BatchNormalization", IMAGE, VECTOR, VECTOR, VECTOR, POSITIVE, training_mode=1, outputs=3),
    case("BatchNormalization", IMAGE, *[np.abs(normal(6, 5, 4))] * 4, spatial=0, opset=7),
    case("InstanceNormalization", IMAGE, VECTOR, POSITIVE),
    case("InstanceNormalization", HALF, *[VECTOR.astype(np.float16)] * 2),
    case("GroupNormalization", IMAGE, VECTOR, POSITIVE, num_groups=3),
    case("LayerNormalization", IMAGE, normal(5, 4), normal(5, 4, seed=1), axis=-2, outputs=3),
    case("LayerNormalization", IMAGE, normal(4), opset=13),
    case("LpNormalization", IMAGE, axis=1),
    case("MeanVarianceNormalization", IMAGE),
    case("LRN", IMAGE, size=3, alpha=0.5),
    *(case(op, IMAGE * 30, axis=1, opset=opset) for op in ("Softmax", "LogSoftmax") for opset in (11, 13)),
    case("Softmax", IMAGE, opset=9),
    *(case(f"Global{kind}Pool", IMAGE) for kind in ("Average", "Max", "Lp")),
    case("MaxPool", BYTES, kernel_shape=[2, 2], pads=[1, 0, 0, 1]),
    *(
        case("MaxPool", np.round(IMAGE), kernel_shape=[3, 2], pads=[1] * 4, storage_order=order, outputs=2)
        for order in (0, 1)
    ),
    *(case(f"Reduce{kind}", IMAGE, ints(-1, 1), keepdims=0) for kind in REDUCTIONS.split()),
    *(case(f"Reduce{kind}", IMAGE, axes=[2, 3], opset=11) for kind in ("Sum", "Mean", "Max")),
    case("ReduceMean", HALF),
    case("ReduceSum", IMAGE, noop_with_empty_axes=1),
    *(case(op, TIES, axis=1, select_last_index=last) for op in ("ArgMax", "ArgMin") for last in (0, 1)),
    case("Reshape", IMAGE, ints(0, -1, 2)),
    *(case("Flatten", IMAGE, axis=axis) for axis in (0, -1, 4)),
    case("Squeeze", normal(1, 3, 1)),
    case("Squeeze", normal(1, 3, 1), axes=[-1], opset=11),
    case("Unsqueeze", TIES, ints(-1, 0)),
    case("Transpose", IMAGE),
    case("Transpose", BYTES, perm=[0, 2, 3, 1]),
    case("Expand", normal(3, 1), ints(2, 1, 4)),
    case("Tile", TIES, ints(2, 3)),
    case("Concat", TIES, normal(2, 0), normal(2, 3), axis=-1),
    case("Split", normal(2, 7), axis=1, num_outputs=3, outputs=3),
    case("Split", IMAGE, ints(1, 0, 5), axis=1, outputs=3),
    case("Split", IMAGE, split=[2, 4], axis=1, outputs=2, opset=11),
    case("Slice", IMAGE, starts=[1, -3], ends=[END, 9], axes=[1, 3], opset=9),
    case("Slice", IMAGE, ints(-1, 9), ints(-END, 0), ints(-1, 1), ints(-1, -2)),
    case("Slice", VECTOR, ints(-50), ints(-END), ints(0), ints(-1)),
    case("Slice", VECTOR, ints(4), ints(2)),
    case("Gather", IMAGE, np.int64(-1), axis=1),
    case("Gather", IMAGE, np.int64([[2, 1, 0], [4, 4, 0]]), axis=2),
    *(case("GatherND", IMAGE, indices) for indices in INDEX_TUPLES),
    *(case("ScatterND", IMAGE, x, normal(*x.shape[:-1], *IMAGE.shape[x.shape[-1] :])) for x in INDEX_TUPLES),
    case("GatherND", BYTES, grid([0, 0], [1, 0, 1])),
    case("ScatterND", BYTES, ints(0, 1), BYTES[0, 0]),
    case("Pad", IMAGE, pads=[0, 0, 1, -1, 0, 1, 2, 0], value=1.5, opset=10),
    case("Pad", IMAGE, ints(1, 2), np.float32(-np.inf), ints(-2)),
    *(case("Pad", IMAGE, ints(0, 0, 3, 1, 0, 0, -1, 2), mode=mode) for mode in ("reflect", "edge", "wrap")),
    *(case("DepthToSpace", normal(2, 8, 2, 3), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    case("SpaceToDepth", normal(2, 3, 4, 6), blocksize=2),
    case("Dropout", IMAGE, np.float32(0.5), np.bool_(False), outputs=2),
    case("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 1.5], opset=7),
    case("Upsample", IMAGE, np.float32([1, 1, 2, 3]), mode="linear", opset=9),
    case("Resize", IMAGE, np.float32([1, 1, 0.7, 2.5]), opset=10),
    case("Resize", BYTES, None, None, ints(8, 7), axes=[3, 2]),
    case("Resize", IMAGE, None, None, ints(8, 7), axes=[2, 3], keep_aspect_ratio_policy="not_smaller"),
    case("Resize", IMAGE, None, np.float32([1, 1, 0.5, 0.6]), mode="linear", antialias=1),
    case("Resize", HALF, None, np.float32([1, 1, 2, 2]), mode="linear"),
    case(
        "Resize",
        IMAGE,
        np.float32([0, 0, -0.2, 0.3, 1, 1, 0.9, 1.4]),
        None,
        ints(2, 6, 4, 5),
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=7.0,
    ),
]


@ROUTES
@pytest.mark.parametrize(("model", "inputs"), CASES)
def test_op_agrees_with_onnx_runtime(route, model, inputs):
    check(route, model, inputs)


SHAPE = ints(2, 6, -5, 4)
SHAPE_ARITHMETIC = [
    parameters
    for opset in (7, 9, 11, 12)
    for parameters in (
        case("Unsqueeze", np.array(5), axes=[0], opset=opset),
        case("Unsqueeze", SHAPE, axes=[2, 0], opset=opset),
        case("Squeeze", SHAPE[None, :, None], axes=[0, 2], opset=opset),
        case("Gather", SHAPE, np.int64(1), opset=opset),
        case("Concat", SHAPE, SHAPE, axis=0, opset=opset),
        case("Div", SHAPE, np.int64(4), opset=opset),
        case("ReduceProd", SHAPE, keepdims=0, opset=opset),
        case("Split", SHAPE, split=[1, 3], outputs=2, opset=opset),
    )
]


@pytest.mark.parametrize(
    ("model", "inputs"),
    # The one case that is left out gives constants that int32 cannot hold.
    [*(each for each in CASES if each.id != f"Cast to={TYPES.INT64}"), *SHAPE_ARITHMETIC],
)
def test_op_on_constants_agrees_with_onnx_runtime(model, inputs):
    folded = copy.deepcopy(model)
    del folded.graph.input[:]
    folded.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(inputs["x"]), "x"))
    assert_agree(evaluated(folded, {}), runtime_results(model, inputs))


# ONNX Runtime has dropped these forms.
@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (one_node("Add", IMAGE, VECTOR, broadcast=1, axis=1, opset=6), IMAGE + VECTOR[:, None, None]),
        (one_node("Mul", IMAGE, normal(5, 4), broadcast=1, opset=6), IMAGE * normal(5, 4)),
        (
            one_node("PRelu", IMAGE, VECTOR, opset=6),
            np.where(IMAGE < 0, IMAGE * VECTOR[:, None, None], IMAGE),
        ),
        (one_node("Gemm", TIES, normal(4, 6), VECTOR, broadcast=1, opset=6), TIES @ normal(4, 6) + VECTOR),
        (one_node("Dropout", IMAGE, is_test=1, opset=6), IMAGE),
        (one_node("Upsample", IMAGE, height_scale=2.0, width_scale=1.0, opset=6), IMAGE.repeat(2, axis=2)),
        (one_node("Not", TIES > 1, opset=1), TIES <= 1),
    ],
)
def test_forms_before_opset_7(node, expected):
    assert_agree(evaluated(*node), [expected])


def test_group_norm_of_opset_18_has_a_scale_for_each_group():
    scale, bias = normal(3), normal(3, seed=1)
    old = one_node("GroupNormalization", IMAGE, scale, bias, num_groups=3, opset=18)
    new = one_node("GroupNormalization", IMAGE, scale.repeat(2), bias.repeat(2), num_groups=3)
    assert_agree(evaluated(*old), evaluated(*new))


def test_gemm_of_the_newest_opsets_takes_any_rank():
    if onnx.defs.get_schema("Gemm").since_version < 29:
        pytest.skip("this version of onnx has only matrices")
    weights, bias = normal(3, 4), normal(3)
    node = one_node("Gemm", IMAGE, weights, bias, transB=1, opset=29)
    assert_agree(evaluated(*node), [IMAGE @ weights.T + bias])


def test_a_transposed_convolution_grows_to_any_output_shape():
    """No tap reaches the pixels that are added, so they hold only the bias."""
    weights, bias = normal(6, 2, 2, 2), normal(2)
    (plain,) = evaluated(*one_node("ConvTranspose", IMAGE, weights))
    grown = one_node("ConvTranspose", IMAGE, weights, bias, output_shape=[9, 5])
    assert_agree(evaluated(*grown), [np.pad(plain, [(0, 0), (0, 0), (0, 3), (0, 0)]) + bias[:, None, None]])


@ROUTES
@pytest.mark.parametrize("fmod", [0, 1])
def test_mod_is_exact_for_any_quotient(route, fmod):
    if not fmod and onnx.defs.onnx_opset_version() < 28:
        pytest.skip("this version of onnx takes floats only with fmod=1")
    scales = np.float32(10.0 ** np.arange(-30, 37, 3))
    values = np.concatenate([normal(len(scales)) * scales, SPECIAL])
    node = one_node("Mod", values[:, None], values, fmod=fmod, opset=21 if fmod else 28)
    with np.errstate(all="ignore"):
        expected = (np.fmod if fmod else np.mod)(values[:, None], values)
    np.testing.assert_array_equal(route(*node)[0], expected)


def test_the_manual_lists_every_op():
    manual = (Path(__file__).parents[4] / "docs/onnx.md").read_text()
    assert set(LOWERINGS) - set(re.findall(r"\w+", manual)) == set()


def test_log_softmax_keeps_a_probability_near_one():
    (y,) = evaluated(*one_node("LogSoftmax", np.float32([[0, -20, -20], [5, 5, -np.inf]])))
    np.testing.assert_allclose(
        y, [[-2 * np.exp(-20), -20, -20], [-np.log(2), -np.log(2), -np.inf]], rtol=1e-6
    )
