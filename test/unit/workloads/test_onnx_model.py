"""ONNX models as workloads."""

import sys

import numpy as np
import pytest

from miopen_ir.errors import ArgumentError
from miopen_ir.workloads import parse_command, read_workload

onnx = pytest.importorskip("onnx")
node = onnx.helper.make_node


@pytest.fixture
def save(tmp_path):
    def save(nodes, input_shape, **weights):
        value = onnx.helper.make_tensor_value_info
        tensors = [onnx.numpy_helper.from_array(np.ones(s, np.float32), n) for n, s in weights.items()]
        ends = [value("x", 1, input_shape)], [value(nodes[-1].output[0], 1, None)]
        onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", *ends, tensors)), tmp_path / "m")
        return tmp_path / "m"

    return save


def problems(*commands):
    return [parse_command(command).problems[0] for command in commands]


def test_a_network_with_open_dimensions(save):
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"], "first", group=2, strides=[2, 1], pads=[1, 0, 0, 2]),
        node("GlobalAveragePool", ["c"], ["p"]),
        node("Flatten", ["p"], ["f"]),
        node("Gemm", ["f", "d", "e"], ["y"], transB=1, alpha=0.5),
    ]
    path = save(nodes, ["N", 4, "height", 8], w=(600, 2, 3, 2), b=(600,), d=(5, 600), e=(5,))
    found = read_workload(path, {"height": "9"}, ["-n", "3"])
    assert found.problems == problems(
        "conv -F 1 -n 3 -c 4 -H 9 -W 8 -k 600 -g 2 -y 3 -x 2 -u 2 -p 1 --pad_h_end 0 --pad_w_end 2 -b 1",
        "gemm -m 3 -k 600 -n 5 -v 1 --bias 1 -A 0.5",
    )
    assert (found.entries[0].name, found.entries[1].command.scalars) == ("first", {"alpha": 0.5})
    (broken,) = read_workload(path).broken
    assert broken.endswith("node 1: error: first: the shape of x is not known; give --define height=SIZE")


@pytest.mark.parametrize(
    ("kind", "attributes", "flags"),
    [
        ("Conv", {"auto_pad": "SAME_UPPER", "strides": [2]}, "-v 2 --pad_w_end 1"),
        ("Conv", {"auto_pad": "SAME_LOWER", "strides": [2]}, "-v 2 -q 1 --pad_w_end 0"),
        ("Conv", {"auto_pad": "VALID", "dilations": [2]}, "-j 2"),
        ("ConvTranspose", {"strides": [2], "output_padding": [1], "pads": [1, 1]}, "-m trans -v 2 -X 1 -q 1"),
        ("ConvTranspose", {"strides": [2], "auto_pad": "SAME_UPPER"}, "-m trans -v 2 --pad_w_end 1"),
        ("ConvTranspose", {"strides": [2], "output_shape": [18]}, "-m trans -v 2 -X 1"),
    ],
)
def test_padding(save, kind, attributes, flags):
    weight = (6, 4, 3) if kind == "Conv" else (4, 6, 3)
    path = save([node(kind, ["x", "w"], ["y"], **attributes)], [1, 4, 8], w=weight)
    assert read_workload(path).problems == problems("conv -F 1 -_ 1 -n 1 -c 4 -k 6 -W 8 " + flags)


@pytest.mark.parametrize(
    ("weight", "flags", "at_batch_4"), [((5, 7), "-m 6", "-m 12"), ((2, 5, 7), "-m 3 -b 2", "-m 3 -b 4")]
)
def test_matmul(save, weight, flags, at_batch_4):
    path = save([node("MatMul", ["x", "w"], ["y"])], [2, 3, 5], w=weight)
    assert read_workload(path).problems == problems("gemm -k 5 -n 7 " + flags)
    assert read_workload(path, {}, ["-n", "4"]).problems == problems("gemm -k 5 -n 7 " + at_batch_4)


def test_a_cut_file_and_a_missing_extra(save, monkeypatch):
    path = save([node("MatMul", ["x", "w"], ["y"])], [2, 5], w=(5, 7))
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(ArgumentError, match="not a readable ONNX model"):
        read_workload(path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ArgumentError, match=r"miopen-ir\[onnx\]"):
        read_workload(path)


@pytest.mark.parametrize("level", ["ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"])
def test_onnx_runtime_s_optimizer_changes_no_problem(save, tmp_path, level):
    runtime = pytest.importorskip("onnxruntime")
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1, 1, 1, 1]),
        node("Relu", ["c1"], ["r1"]),
        node("Conv", ["r1", "w0"], ["c0"]),
        node("MaxPool", ["c0"], ["p1"], kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
        node("Conv", ["p1", "w2"], ["c2"], group=20, pads=[1, 1, 1, 1]),
        node("Add", ["c2", "p1"], ["sum"]),
        node("Sigmoid", ["sum"], ["gate"]),
        node("Mul", ["sum", "gate"], ["silu"]),
        node("Conv", ["silu", "w3"], ["c3"]),
        node("Softmax", ["c3"], ["s"]),
        node("GlobalAveragePool", ["s"], ["p2"]),
        node("Flatten", ["p2"], ["f"]),
        node("Gemm", ["f", "d1", "e1"], ["g"], transB=1),
        node("Relu", ["g"], ["r2"]),
        node("MatMul", ["r2", "d2"], ["y"]),
    ]
    filters = {"w1": (28, 3, 3, 3), "b1": (28,), "w0": (20, 28, 1, 1), "w2": (20, 1, 3, 3)}
    path = save(nodes, ["N", 3, 12, 12], **filters, w3=(10, 20, 1, 1), d1=(7, 10), e1=(7,), d2=(7, 5))
    model = onnx.load(path)
    model.ir_version, model.opset_import[0].version = 8, 17
    options = runtime.SessionOptions()
    options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, level)
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "optimized"), 3
    runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    assert any(optimized.domain for optimized in onnx.load(tmp_path / "optimized").graph.node)
    found = read_workload(tmp_path / "optimized")
    assert (found.problems, found.broken) == (read_workload(path).problems, [])
    assert len(found.problems) == 6


def with_runtime_ops(path):
    model = onnx.load(path)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    return read_workload(path)


def test_channels_last_ops(save):
    contrib = {"domain": "com.microsoft"}
    nodes = [
        node("NhwcConv", ["x", "w1"], ["c"], **contrib),
        node("NhwcMaxPool", ["c"], ["p"], kernel_shape=[2, 2], strides=[2, 2], **contrib),
        node("NhwcFusedConv", ["p", "w2"], ["y"], activation="Relu", **contrib),
    ]
    found = with_runtime_ops(save(nodes, [1, 10, 9, 4], w1=(6, 3, 2, 4), w2=(5, 6, 1, 1)))
    assert found.problems == problems(
        "conv -F 1 -n 1 -c 4 -H 10 -W 9 -k 6 -y 3 -x 2 -I NHWC -O NHWC -f NHWC",
        "conv -F 1 -n 1 -c 6 -H 4 -W 4 -k 5 -y 1 -x 1 -I NHWC -O NHWC",
    )


def test_a_fused_matmul_and_an_unknown_op(save):
    nodes = [
        node("FusedMatMul", ["x", "w1"], ["a"], transB=1, alpha=0.5, domain="com.microsoft"),
        node("MatMul", ["a", "w2"], ["b"]),
        node("Mystery", ["b"], ["c"], domain="com.microsoft"),
        node("MatMul", ["c", "w2"], ["y"]),
    ]
    found = with_runtime_ops(save(nodes, [2, 3, 5], w1=(2, 7, 5), w2=(7, 4)))
    assert found.problems == problems("gemm -b 2 -m 3 -k 5 -n 7 -v 1 -A 0.5", "gemm -m 6 -k 7 -n 4")
    assert found.broken[0].endswith("the shape of c is not known; shapes stop at a Mystery node")
