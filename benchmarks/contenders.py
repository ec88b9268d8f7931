"""One problem as a whole call to each library, on the same data."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import miopen_ir
from miopen_ir.model.problem import ConvProblem, Direction

Call = Callable[[], Any]
THREADS = len(os.sched_getaffinity(0))


def channels_last(array: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


@dataclass(frozen=True)
class Data:
    problem: ConvProblem
    x: Any
    w: Any
    dy: Any

    @staticmethod
    def random(problem: ConvProblem) -> Data:
        generator = np.random.default_rng(0)
        shapes = problem.input_shape, problem.filter_shape, problem.output_shape
        return Data(problem, *(generator.standard_normal(shape, np.float32) for shape in shapes))

    def map(self, change: Callable[[Any], Any]) -> Data:
        return Data(self.problem, change(self.x), change(self.w), change(self.dy))

    @property
    def settings(self) -> dict[str, Any]:
        problem = self.problem
        padding = tuple(before for before, _ in problem.padding)
        return {
            "stride": problem.stride,
            "padding": padding,
            "dilation": problem.dilation,
            "groups": problem.groups,
        }


def ours(data: Data, constant_filter: bool = False, **keywords: Any) -> Call:
    """Each problem gets a kernel for its own sizes, as a layer that runs again and again does."""
    problem, settings = data.problem, data.settings | {"dynamic": False} | keywords
    if constant_filter:
        layer = miopen_ir.Conv(data.w, **settings)
        return lambda: layer(data.x)
    if problem.direction is Direction.FORWARD:
        return lambda: miopen_ir.conv(data.x, data.w, **settings)
    if problem.direction is Direction.BACKWARD_DATA:
        return lambda: miopen_ir.conv_backward_data(data.dy, data.w, problem.input_shape, **settings)
    return lambda: miopen_ir.conv_backward_weight(data.x, data.dy, problem.filter_shape, **settings)


def pytorch(data: Data, device: str = "cpu") -> Call:
    """The gradients go through the op that autograd calls, asked for one result."""
    # PyTorch's own copies, which have its preferred alignment.
    tensors, problem = data.map(lambda array: torch.from_numpy(array).clone().to(device)), data.problem
    stride, padding, dilation, groups = data.settings.values()
    shared = (stride, padding, dilation, False, [0] * problem.rank, groups)
    if problem.direction is Direction.FORWARD:
        return lambda: torch.convolution(tensors.x, tensors.w, None, *shared)
    wanted = int(problem.direction is Direction.BACKWARD_WEIGHT)
    mask = [index == wanted for index in range(3)]
    return lambda: torch.ops.aten.convolution_backward(tensors.dy, tensors.x, tensors.w, None, *shared, mask)[
        wanted
    ]


def onnx_runtime(data: Data) -> Call:
    """Forward, with the filter as a constant and every graph optimization on."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    stride, padding, dilation, groups = data.settings.values()
    node = helper.make_node(
        "Conv", ["x", "w"], ["y"], strides=stride, pads=padding * 2, dilations=dilation, group=groups
    )
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, data.x.shape)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, data.dy.shape)
    graph = helper.make_graph([node], "conv", [x], [y], [numpy_helper.from_array(data.w, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": data.x})[0]
