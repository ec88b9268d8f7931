from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from small_models import RELU_MATMUL, UPDATE, assert_all_equal, relu_matmul_case, update_case, written

import miopen_ir

INPUTS, EXPECTED = relu_matmul_case()
A, B = INPUTS.values()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return written(tmp_path_factory.mktemp("model"), RELU_MATMUL)


@pytest.fixture(scope="module")
def model(path):
    return miopen_ir.load(path)


def described(specs):
    return [(spec.name, spec.dtype, spec.shape) for spec in specs]


def test_inputs_and_outputs_have_names_types_and_shapes(model, path):
    assert described(model.inputs) == [("arg0", np.float32, ("arg0_0", 4)), ("arg1", np.float32, (4, 8))]
    fixed = miopen_ir.load(path, shapes={"arg0": (3, 4)})
    assert fixed.inputs[0].shape == (3, 4)
    assert described(fixed.outputs) == [("result0", np.float32, (3, 8)), ("result1", np.float32, (3, 4))]
    with pytest.raises(miopen_ir.Error, match=r"must have the shape \(3, 4\), but has \(2, 4\)"):
        fixed.run([A[:2], B])


def test_inputs_go_by_name_or_in_order(model):
    for inputs in (INPUTS, {"arg1": B, "arg0": A}, [A, B], (A, B)):
        assert_all_equal(model.run(inputs), EXPECTED)


def test_each_run_may_have_another_batch(model):
    for rows in (1, 3, 1):
        inputs, expected = relu_matmul_case(rows)
        assert_all_equal(model.run(inputs), expected)


def test_inputs_may_lie_anyhow_in_memory(model):
    read_only = A.copy()
    read_only.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + A.tobytes(), np.float32, offset=1).reshape(A.shape)
    for a in (np.asfortranarray(A), A[::-1].copy()[::-1], A.astype(">f4"), read_only, unaligned):
        assert_all_equal(model.run([a, B]), EXPECTED)
    overlapping = B.reshape(-1)[:12].reshape(3, 4)
    assert_all_equal(model.run([overlapping, B]), [np.maximum(overlapping @ B, 0), 2 * overlapping])


def test_threads_get_their_own_results_and_keep_them(model):
    cases = [relu_matmul_case(rows=1 + seed % 2 * 2, seed=seed) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.run, [inputs for inputs, _ in cases]))
    for result, (_, expected) in zip(results, cases):
        assert_all_equal(result, expected)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"arg0": A}, "the input 'arg1' is missing; the model takes 'arg0', 'arg1'"),
        (INPUTS | {"x": A}, "the model has no input named 'x'"),
        ([A], "the model takes 2 inputs"),
        (A, "inputs must be a dict or a list of arrays, not ndarray"),
        ([A.tolist(), B], "the input 'arg0' must be a NumPy array, not list"),
        ([A.astype(np.float64), B], "the input 'arg0' must be float32, but is float64"),
        ([A, B.T], r"the input 'arg1' must have the shape \(4, 8\), but has \(8, 4\)"),
        ([A[0], B], r"the input 'arg0' must have the shape \(arg0_0, 4\), but has \(4,\)"),
        ([np.ma.masked_less(A, 0), B], "the input 'arg0' is a masked array"),
    ],
)
def test_wrong_inputs_get_one_error(model, inputs, message):
    with pytest.raises(miopen_ir.ArgumentError, match=message):
        model.run(inputs)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"shapes": {"x": (3, 4)}}, "no input named 'x'"),
        ({"shapes": {"arg0": (3, 5)}}, "must have the shape"),
        ({"shapes": {"arg0": (-1, 4)}}, "must be at least 1"),
        ({"shapes": {"arg0": (1.5, 4)}}, "takes integers"),
        ({"shapes": (3, 4)}, "must map the names of inputs to their shapes"),
        ({"shapes": np.array([3, 4])}, "must map the names of inputs to their shapes"),
        ({"shapes": {"arg0": "3x4"}}, "must map the names of inputs to their shapes"),
        ({"shapes": {"arg0": np.array([3, 5])}}, "must have the shape"),
        ({"function": 0}, "function must be a name"),
        ({"function": "other"}, "has no one function named 'other'"),
        ({"arch": "z80"}, "z80"),
    ],
)
def test_wrong_keywords_get_one_error(path, keywords, message):
    with pytest.raises(miopen_ir.Error, match=message):
        miopen_ir.load(path, **keywords)


@pytest.mark.parametrize(
    ("name", "advice"), [("net.PT", "use torch.compile"), ("net.onnx.data", "give the .onnx file")]
)
def test_a_model_in_another_format_gets_advice(name, advice, tmp_path):
    (tmp_path / name).write_bytes(bytes(16))
    with pytest.raises(miopen_ir.Error, match=f"{name} .*{advice}"):
        miopen_ir.load(tmp_path / name)


def test_a_function_on_memrefs_returns_them_and_leaves_the_callers_arrays(tmp_path):
    both = written(tmp_path, UPDATE + RELU_MATMUL)
    with pytest.raises(miopen_ir.Error, match="choose among update, layer"):
        miopen_ir.load(both)
    model = miopen_ir.load(both, function="update")
    inputs, expected = update_case()
    assert [spec.name for spec in model.outputs] == ["arg0", "arg2"]
    assert_all_equal(model.run(inputs), expected)
    assert_all_equal(model.run(inputs | {"arg1": 3}), expected)
    assert_all_equal([inputs["arg0"]], [update_case()[0]["arg0"]])
    assert model.check()


def test_the_ir_loads_as_the_same_model(model, tmp_path):
    model.run(INPUTS)
    assert "miopen.tensor_matmul" in model.ir()
    assert_all_equal(miopen_ir.load(written(tmp_path, model.ir())).run(INPUTS), EXPECTED)


def test_before_any_run_an_open_batch_is_taken_to_be_one(path):
    with pytest.warns(UserWarning, match="taking the run-time size 'arg0_0' to be 1"):
        assert "tensor<1x4xf32>" in miopen_ir.load(path).ir()


def test_the_report_shows_which_ops_share_a_launch(model):
    model.run(INPUTS)
    head, *rows, total = model.report().splitlines()
    assert "source ops" in head
    assert total.startswith(f"{len(rows)} launches")
    assert any("line 9, line 11" in row and "3x8xf32" in row for row in rows)
    assert "line 17" in rows[-1]
