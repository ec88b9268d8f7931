"""ONNX's own backend tests, for every case that has only our ops and computes in float32, or is quantized."""

import io
import re
import unittest
import warnings

import numpy as np
import pytest
from onnx_models import model_of, normal, onnx

from miopen_ir import Error, onnx_backend
from miopen_ir.frontends.onnx.ops import LOWERINGS

QUANTIZED = "quantize|qlinear|(conv|matmul)integer"
LEFT_OUT = [
    "_expanded",  # These repeat another case through its function body, in places in float64.
    "training_dropout(?!_zero)",  # They expect NumPy's random numbers.
    # It counts taps beyond the padding. ONNX Runtime and PyTorch do not.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "gather_2d_indices|gathernd|scatternd",  # Their indices are data.
    "cast(like)?_.*(FLOAT[468]|INT[24])",
    "quantizelinear_(e[45]m|u?int[24]|float4)",  # These narrow types work only as weights.
    "castlike_.*DOUBLE",  # It has an input of float64.
]


def is_ours(case):
    graph = case.model.graph
    return (
        all(node.op_type in LOWERINGS for node in graph.node)
        and (
            graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
            or re.search(QUANTIZED, case.name)
        )
        and not re.search("|".join(LEFT_OUT), case.name)
    )


@pytest.mark.long
def test_backend_tests_of_onnx():
    from onnx.backend.test import BackendTest
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        cases, runner = load_model_tests(kind="node"), BackendTest(onnx_backend, __name__)
    for case in cases:
        case.model = case.model or onnx.load(f"{case.model_dir}/model.onnx")
    names = [f"{case.name}_cpu" for case in cases if is_ours(case)]
    suite = unittest.TestSuite(map(runner.test_cases["OnnxBackendNodeModelTest"], names))
    log = io.StringIO()
    result = unittest.TextTestRunner(log).run(suite)
    assert result.wasSuccessful() and not result.skipped, log.getvalue()
    assert result.testsRun > 400


def test_one_node_and_one_model():
    x = normal(2, 3)
    outputs = onnx_backend.run_node(onnx.helper.make_node("Relu", ["x"], ["y"]), [x])
    np.testing.assert_array_equal(outputs["y"], np.maximum(x, 0))
    (y,) = onnx_backend.run_model(model_of("y = Relu(x)", {"x": x}), x)
    np.testing.assert_array_equal(y, np.maximum(x, 0))


def test_it_says_what_it_lacks():
    ours, other = (model_of(f"y = {op}(x)", {"x": normal(3, 3)}) for op in ("Relu", "Det"))
    assert onnx_backend.is_compatible(ours) and not onnx_backend.is_compatible(other)
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA")
    with pytest.raises(Error, match="one device is 'CPU'"):
        onnx_backend.prepare(ours, "CUDA")
    with pytest.raises(Error, match="unknown keyword 'shape'"):
        onnx_backend.prepare(ours, shape=(3, 3))
