import io
import sys

import numpy as np
import pytest
from small_models import RELU_MATMUL, UPDATE, assert_all_equal, relu_matmul_case, update_case, written

from miopen_ir.frontends.program import TensorSpec
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.tools import explain, opt, run
from miopen_ir.tools.array_files import inputs_among, read_arrays, write_arrays

INPUTS, EXPECTED = relu_matmul_case()
FILES = ("--inputs", "in.npz", "--outputs", "out.npz")


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    """Runs a tool in a folder that has `model.mlir` and `in.npz`."""
    monkeypatch.chdir(tmp_path)
    written(tmp_path, RELU_MATMUL)
    np.savez("in.npz", **INPUTS)

    def call(*words, module=run):
        try:
            status = module.main(words)
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return call


def saved(path="out.npz"):
    with np.load(path) as arrays:
        return dict(arrays)


def test_it_runs_on_the_users_arrays(tool):
    status, out, err = tool("model.mlir", *FILES, "--report", "--verify")
    assert (status, err) == (0, "")
    assert "verifies OK" in out
    assert "line 9, line 11" in out
    assert list(saved()) == ["result0", "result1"]
    assert_all_equal(saved().values(), EXPECTED)


@pytest.mark.parametrize(
    "save",
    [
        lambda: np.savez_compressed("in.npz", **INPUTS),
        lambda: np.savez("in.npz", *INPUTS.values()),
        lambda: np.savez("in.npz", result0=EXPECTED[0], **INPUTS),
        lambda: np.savez("in.npz", **{name: x.astype(">f4", order="F") for name, x in INPUTS.items()}),
    ],
    ids=["compressed", "unnamed", "with the results", "big-endian by columns"],
)
def test_arrays_may_be_saved_in_other_ways(tool, save):
    save()
    assert tool("model.mlir", *FILES)[::2] == (0, "")
    assert_all_equal(saved().values(), EXPECTED)


def test_an_array_that_is_not_used_gets_a_warning(tool):
    np.savez("in.npz", labels=np.arange(3), **INPUTS)
    status, out, err = tool("model.mlir", "--inputs", "in.npz")
    assert (status, err) == (0, "warning: these arrays are no inputs, and were not used: labels\n")
    assert f"result0: float32 (3, 8), from 0 to {EXPECTED[0].max():g}" in out


def test_the_program_may_come_through_a_pipe(tool, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(RELU_MATMUL.encode("utf-16"))))
    assert tool(*FILES)[0] == 0
    assert_all_equal(saved().values(), EXPECTED)


def test_every_argument_of_a_function_on_memrefs_is_saved(tool, tmp_path):
    inputs, (c, a) = update_case()
    np.savez("in.npz", **inputs)
    assert tool(written(tmp_path, UPDATE + RELU_MATMUL), *FILES, "--function", "update")[0] == 0
    assert_all_equal([saved()[name] for name in inputs], [c, inputs["arg1"], a])


def test_random_inputs_are_saved_beside_their_results(tool):
    assert tool("model.mlir", "--outputs", "out.npz", "--shape", "arg0=3x4")[::2] == (0, "")
    np.testing.assert_array_equal(saved()["result1"], 2 * saved()["arg0"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "cannot read in.npz"),
        (lambda path: path.write_text("1, 2, 3"), "in.npz is not an .npz file"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "cannot read the arrays in in.npz"),
        (lambda path: np.savez(path, arg0=np.array([None])), "cannot read the arrays in in.npz"),
        (lambda path: np.savez(path, x=1, y=2), "in.npz: the input 'arg0' is missing; the file has x, y"),
        (lambda path: np.savez(path, arg0=np.ones((3, 4)), arg1=1), "'arg0' must be float32, but is float64"),
    ],
)
def test_bad_inputs_get_one_message_and_leave_the_old_outputs(tool, tmp_path, spoil, message):
    spoil(tmp_path / "in.npz")
    (tmp_path / "out.npz").write_text("old")
    status, out, err = tool("model.mlir", *FILES)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert (tmp_path / "out.npz").read_text() == "old"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--inputs", "in.npz", "--outputs", "in.npz"], 1, "would overwrite the inputs"),
        (["--outputs", "model.mlir"], 1, "would overwrite the program"),
        (["--report", "--check-races"], 2, "--check-races cannot be combined with --report"),
        (["--shape", "3x4"], 2, "is not a name and a shape"),
        (["--shape", "x=3x4"], 1, "model.mlir:3:1: error: --shape: there is no input named 'x'"),
        (["--shape", "arg0=3x5"], 1, "cannot have the shape [3, 5]"),
    ],
)
def test_wrong_flags_are_refused(tool, words, status, message):
    found, _, err = tool("model.mlir", *words)
    assert found == status
    assert message in err


def test_each_tool_fixes_run_time_sizes(tool):
    shape = ("--shape", "arg0=3,4")
    assert "tensor<1x3x8xf32>" in tool("model.mlir", *shape, "-miopen-import", module=opt)[1]
    assert "M = " in tool("model.mlir", *shape, module=explain)[1]
    status, out, err = tool("model.mlir", "--verify")
    assert (status, err) == (0, "warning: taking the first size of arg0 to be 1; --shape gives another\n")
    assert "verifies OK" in out


@pytest.mark.parametrize("dtype", [DType.BF16, DType.BF8, DType.F16])
def test_any_name_and_type_survives_the_file(tmp_path, dtype):
    array = np.array([[0.5, -2]]).astype(numpy_type(dtype))
    specs = [TensorSpec(name, array.dtype, array.shape) for name in ("file", "/layer.1/out:0")]
    write_arrays(str(tmp_path / "a.npz"), {spec.name: array for spec in specs})
    assert_all_equal(inputs_among(read_arrays(str(tmp_path / "a.npz")), specs, [], []).values(), [array] * 2)


@pytest.fixture
def onnx_model(tool, tmp_path):
    """`net.onnx`, whose weights are in `net.data`. The product is an output, so the Relu cannot be fused."""
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[batch, 4] x) => (float[batch, 8] product, float[batch, 8] y) {
            [dense] product = MatMul(x, w)
            [last] y = Relu(product)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(INPUTS["arg1"], "w"))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    np.savez("in.npz", x=INPUTS["arg0"])
    return "net.onnx"


def test_an_onnx_models_arrays_and_nodes_go_by_name(tool, onnx_model):
    status, out, err = tool(onnx_model, *FILES, "--report", "--check-layers")
    assert (status, err) == (0, "")
    assert "verifies OK" in out
    assert "MatMul 'dense'" in out
    assert list(saved()) == ["product", "y"]
    assert_all_equal(saved().values(), [INPUTS["arg0"] @ INPUTS["arg1"], EXPECTED[0]])


def test_the_other_tools_start_from_an_onnx_models_tensor_ir(tool, onnx_model):
    words = (onnx_model, "--shape", "x=3x4")
    status, _, err = tool(*words, "-miopen-fuse-elementwise", "-o", "net.mlir", module=opt)
    assert status == 0
    assert err.startswith("net.onnx: remark: Relu 'last': not fused")
    np.savez("in.npz", INPUTS["arg0"])
    assert tool("net.mlir", *FILES)[::2] == (0, "")
    assert_all_equal([saved()["result1"]], [EXPECTED[0]])
    assert "M = " in tool(*words, module=explain)[1]


@pytest.mark.parametrize(("module", "flag"), [(run, "--outputs"), (opt, "-o")])
@pytest.mark.parametrize("file", ["net.onnx", "net.data"])
def test_no_output_replaces_a_model_or_its_weights(tool, onnx_model, tmp_path, module, flag, file):
    before = (tmp_path / file).read_bytes()
    status, _, err = tool(onnx_model, flag, file, module=module)
    assert (status, err) == (1, f"error: writing {file} would overwrite the program that is being read\n")
    assert (tmp_path / file).read_bytes() == before
