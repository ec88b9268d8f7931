"""ONNX's own node tests for Conv and ConvTranspose."""

from importlib import import_module

import numpy as np
import pytest

import miopen_ir

onnx = pytest.importorskip("onnx")


def node_tests():
    """Importing an operator's module records its cases. `collect_testcases` would make every operator's."""
    for operator in ("conv", "convtranspose"):
        import_module(f"onnx.backend.test.case.node.{operator}")
    cases = import_module("onnx.backend.test.case.node")._NodeTestCases
    return {
        case.name: case for case in cases if case.model.graph.node[0].op_type in ("Conv", "ConvTranspose")
    }


CASES = node_tests()


def run_node(node, x, w, bias=None):
    given = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    rank, size = x.ndim - 2, np.array(x.shape[2:])
    stride, dilation = (np.array(given.get(name, [1] * rank)) for name in ("strides", "dilations"))
    reach = dilation * (np.array(w.shape[2:]) - 1) + 1
    pads, mode = given.get("pads", [0] * 2 * rank), given.get("auto_pad")
    padding = "same" if mode == b"SAME_UPPER" else list(zip(pads[:rank], pads[rank:]))
    if node.op_type == "Conv":
        if mode == b"SAME_LOWER":
            padding = [((t + 1) // 2, t // 2) for t in (-(-size // stride) - 1) * stride + reach - size]
        return miopen_ir.conv(x, w, bias, stride, padding, dilation, given.get("group", 1))
    extra = given.get("output_padding", 0)
    if "output_shape" in given:
        extra = given["output_shape"] - ((size - 1) * stride + reach)
    return miopen_ir.conv_transpose(x, w, bias, stride, padding, extra, dilation, given.get("group", 1))


def test_the_cases_were_found():
    assert {"test_basic_conv_with_padding", "test_convtranspose_3d"} <= set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_node(name):
    case = CASES[name]
    [(inputs, [expected])] = case.data_sets
    actual = run_node(case.model.graph.node[0], *inputs)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol)
