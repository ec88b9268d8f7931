"""Whole graphs: what is folded, what is compiled in, and what may be an input or an output."""

import numpy as np
import pytest
from onnx_models import (
    ROUTES,
    assert_agree,
    check,
    compiled,
    declared,
    evaluated,
    imported,
    ints,
    loose,
    model_of,
    normal,
    onnx,
    runtime_results,
)

import miopen_ir
from miopen_ir.dialect.constants import constant_array
from miopen_ir.frontends.program import Specialization

X = normal(2, 4, 5, 3)
W = normal(4, 4, 1, 1)

CHANNEL_SHUFFLE = """
    shape = Shape(x)
    zero = Constant<value_int = 0>()
    batch = Gather(shape, zero)
    front = Constant<value_ints = [0]>()
    batches = Unsqueeze(batch, front)
    channels = Shape<start = 1, end = 2>(x)
    two = Constant<value_ints = [2]>()
    half = Div(channels, two)
    pixels = Shape<start = 2>(x)
    grouped_shape = Concat<axis = 0>(batches, two, half, pixels)
    grouped = Reshape(x, grouped_shape)
    swapped = Transpose<perm = [0, 2, 1, 3, 4]>(grouped)
    y = Reshape(swapped, shape)
"""
GRID = """
    width = Shape<start = 3>(x)
    count = Squeeze(width)
    limit = Cast<to = 1>(count)
    zero = Constant<value_float = 0.0>()
    one = Constant<value_float = 1.0>()
    grid = Range(zero, limit, one)
    sums = CumSum(grid, axis)
    y = Add(x, sums)
"""
BRANCH = """
    batch = Shape<end = 1>(x)
    wanted = Constant<value_ints = [2]>()
    is_wanted = Equal(batch, wanted)
    a = Relu(x)
    y = If(is_wanted) <
        then_branch = first () => (float[?, ?, ?, ?] t) { t = Conv(a, w) },
        else_branch = second () => (float[?, ?, ?, ?] t) { t = Neg(a) }>
"""


def computing_ops(model, inputs):
    names = [op.name for op in imported(model, inputs)[1].body.block.ops]
    return [name for name in names if name not in ("miopen.tensor_view", "arith.constant", "func.return")]


@ROUTES
@pytest.mark.parametrize(
    ("text", "x", "ops"),
    [
        (CHANNEL_SHUFFLE, X, []),
        (GRID, X, ["map"]),
        (BRANCH, X, ["map", "conv"]),
        (BRANCH, X[:1], ["map", "map"]),
        ("v = Mul(w, w) u = Identity(v) y = Conv(x, u)", X, ["conv"]),
        ("unused = NonZero(x) y = Relu(x)", X, ["map"]),
    ],
)
def test_only_the_work_on_data_is_left(route, text, x, ops):
    model = loose(model_of(text, {"x": x}, {"w": W, "axis": np.int64(0)}), "x", "n", 4, "h", "w")
    assert computing_ops(model, {"x": x}) == [f"miopen.tensor_{op}" for op in ops]
    check(route, model, {"x": x})


def test_nodes_may_be_out_of_order():
    model = model_of("y = Add(a, b) b = Abs(a) a = Sin(x)", {"x": X})
    model.graph.output[0].CopyFrom(declared("y", np.float32, X.shape))
    check(evaluated, model, {"x": X})


def test_local_functions_are_inlined():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "own" : 1]>
        graph (float[2, 4, 5, 3] x) => (float[2, 4, 5, 3] y) { y = own.Leaky<slope = 0.3>(x) }
        <domain: "own", opset_import: ["" : 21]>
        Leaky<slope>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
    """)
    check(evaluated, model, {"x": X})


def test_sparse_weights():
    model = model_of("y = Add(x, w)", {"x": X})
    values, places = onnx.numpy_helper.from_array(np.float32([7, 8]), "w"), np.int64([[0, 1], [4, 2]])
    sparse = onnx.helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(places), [5, 3])
    model.graph.sparse_initializer.append(sparse)
    model.graph.output[0].CopyFrom(declared("y", np.float32, X.shape))
    check(evaluated, model, {"x": X})


def test_building_twice_copies_no_weights():
    model = model_of("y = Conv(x, w)", {"x": X}, {"w": W})
    program, function = imported(model, {"x": X})
    again = program.build(Specialization({"x": X.shape}))
    first, second = (
        next(constant_array(op.results[0]) for op in ir.walk() if op.name == "arith.constant")
        for ir in (function, again)
    )
    np.testing.assert_array_equal(first, W)
    assert np.shares_memory(first, second)


def test_outputs_may_be_inputs_constants_repeats_shapes_or_empty():
    text = "a = Relu(x) b = Identity(a) shape = Shape(x) none = Slice(x, one, one)"
    outputs = ["x", "a", "b", "w", "shape", "none"]
    inputs = {"unused": normal(3), "x": X}
    model = model_of(text, inputs, {"w": W, "one": ints(1)}, outputs)
    model.graph.output[0].CopyFrom(declared("x", np.float32, X.shape))
    model.graph.output[3].CopyFrom(declared("w", np.float32, W.shape))
    results = compiled(model, inputs)
    assert_agree(results, runtime_results(model, inputs))
    assert not np.shares_memory(results[0], X) and not np.shares_memory(results[1], results[2])


def test_a_batch_may_be_empty():
    model = loose(model_of("a = Conv(x, w) y = GlobalAveragePool(a)", {"x": X}, {"w": W}), "x", "n", 4, 5, 3)
    (y,) = miopen_ir.load(model).run([X[:0]])
    assert (y.shape, y.dtype) == ((0, 4, 1, 1), np.float32)


def test_an_input_that_decides_a_shape_is_compiled_in():
    model = miopen_ir.load(model_of("y = Reshape(x, shape)", {"x": X, "shape": ints(1, 1)}))
    for shape in [(8, 15), (-1, 3)]:
        np.testing.assert_array_equal(model.run([X, ints(*shape)])[0], X.reshape(shape))


def test_a_weight_that_is_also_an_input_is_a_default():
    proto = model_of("y = Mul(x, w)", {"x": X, "w": normal(3)}, {"w": normal(3)})
    model = miopen_ir.load(proto)
    assert [spec.name for spec in model.inputs] == ["x"]
    for inputs in ({"x": X, "w": normal(3, seed=1)}, {"x": X}):
        assert_agree(model.run(inputs), runtime_results(proto, inputs))


def test_bytes_go_in_and_labels_come_out():
    text = "a = Cast<to = 1>(x) b = Cast<to = 1>(shift) c = Add(a, b) y = ArgMax<axis = 1>(c)"
    inputs = {"x": np.uint8([[100, 200, 3], [255, 0, 128]]), "shift": ints(0, -70, 126)}
    model = miopen_ir.load(model_of(text, inputs))
    assert_agree(model.run(inputs), [np.int64([[1], [0]])])
    with pytest.raises(miopen_ir.Error, match="the input 'shift' must fit into int32"):
        model.run(inputs | {"shift": ints(0, 2**32, 0)})


def test_run_time_sizes_have_names():
    model = miopen_ir.load(loose(model_of("y = Relu(x)", {"x": X}), "x", "batch", -1, None, "?"))
    assert model.inputs[0].shape == ("batch", "x_1", "x_2", "x_3")
    assert model.outputs[0].shape[0] == "batch"


@pytest.mark.long
def test_graphs_that_other_compilers_got_wrong(shared):
    paths = [path for path in (shared / "failing/graphs").glob("*.onnx") if not path.name.startswith("qdq")]
    assert paths
    for path in paths:
        model = miopen_ir.load(path)
        inputs = {spec.name: normal(*spec.shape, seed=seed) for seed, spec in enumerate(model.inputs)}
        assert_agree(model.run(inputs), runtime_results(onnx.load(path), inputs))
