"""The workloads, each with its peers. The lists are public, and are read in place from ../shared."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import ml_dtypes
import numpy as np
from contenders import Call, Data, channels_last, onnx_runtime, ours, pytorch

from miopen_ir.model.problem import ConvProblem, Direction
from miopen_ir.workloads import read_workload

WORKLOADS = Path(__file__).resolve().parents[2] / "shared" / "workloads"
DEVICES = ("opencl", "native")


@dataclass(frozen=True)
class Match:
    """Calls that alternate in one race. Each of ours is checked, and compared with its best peer."""

    problem: ConvProblem
    calls: dict[str, Call]
    rows: dict[str, tuple[str, tuple[str, ...]]]  # by the table's row: our call, and its peers
    tolerances: dict[str, float] = field(default_factory=dict)


def resnet_problems(batch: int = 8) -> list[ConvProblem]:
    workload = read_workload(WORKLOADS / "resnet50_v1.5.sh", {"cmd": "conv", "bs": str(batch)})
    return sorted(workload.problems, key=lambda p: (list(Direction).index(p.direction), -p.input_size[0]))


def mali_problems() -> list[ConvProblem]:
    problems = read_workload(WORKLOADS / "mali_v0.03.log").problems
    return [problem for problem in problems if isinstance(problem, ConvProblem) and problem.dtype == "f32"]


def assorted_problems() -> Iterator[ConvProblem]:
    """Kinds of layers that the other lists lack."""
    layers = [  # Each has its channels in and out, its image, its filter and whatever else it needs.
        (128, 128, 17, (1, 7), {}),
        (128, 128, 28, (3, 3), {"dilation": (2, 2)}),
        (96, 256, 27, (5, 5), {"groups": 2}),
        (128, 128, 28, (5, 5), {"groups": 8}),
        (256, 256, 28, (3, 3), {"groups": 32}),
        (64, 128, 32, (5, 5), {"stride": (2, 2)}),
    ]
    for direction in (Direction.FORWARD, Direction.BACKWARD_DATA, Direction.BACKWARD_WEIGHT):
        for inputs, outputs, size, taps, more in layers:
            reach = [count // 2 * more.get("dilation", (1, 1))[0] for count in taps]
            channels = {"in_channels": inputs, "out_channels": outputs}
            sizes = {"input_size": (size, size), "filter_size": taps, "padding": [(x, x) for x in reach]}
            yield ConvProblem(batch=8, direction=direction, **channels, **sizes, **more)


def _in_both_layouts(title: str, problem: ConvProblem, by_direction: bool) -> Match:
    data = Data.random(problem)
    calls, rows = {}, {}
    for layout, laid_out in {"NCHW": data, "channels-last": data.map(channels_last)}.items():
        peer = f"torch {layout}"
        calls[peer] = pytorch(laid_out)
        for device in DEVICES:
            name = f"{layout}, {device}"
            calls[name] = ours(laid_out, device=device)
            rows[f"{title}, {name}"] = (name, (peer,))
            if by_direction and layout == "NCHW":
                rows[f"{title}, {name}, {problem.direction.replace('_', ' ')}"] = (name, (peer,))
    return Match(problem, calls, rows)


def resnet() -> Iterator[Match]:
    return (_in_both_layouts("ResNet-50", problem, by_direction=True) for problem in resnet_problems())


def assorted() -> Iterator[Match]:
    return (_in_both_layouts("Assorted", problem, by_direction=False) for problem in assorted_problems())


def _inference(title: str, problem: ConvProblem) -> Match:
    data = Data.random(problem)
    peers = {
        "torch": pytorch(data),
        "torch nhwc": pytorch(data.map(channels_last)),
        "onnx": onnx_runtime(data),
    }
    calls = {device: ours(data, constant_filter=True, device=device) for device in DEVICES}
    return Match(problem, calls | peers, {f"{title}, {device}": (device, tuple(peers)) for device in DEVICES})


def mali() -> Iterator[Match]:
    return (_inference("TVM log, batch 1, Conv", p) for p in mali_problems() if p.groups == 1)


def depthwise() -> Iterator[Match]:
    problems = (replace(problem, batch=8) for problem in mali_problems() if problem.groups > 1)
    return (_inference("TVM log, depthwise, batch 8, Conv", problem) for problem in problems)


def volume() -> Iterator[Match]:
    sizes = {"input_size": (1000, 32, 32), "filter_size": (1, 5, 5), "padding": ((0, 0), (1, 1), (1, 1))}
    data = Data.random(ConvProblem(batch=3, in_channels=3, out_channels=20, **sizes))
    yield Match(data.problem, {"nchw": ours(data), "torch": pytorch(data)}, {"3-D": ("nchw", ("torch",))})


def half() -> Iterator[Match]:
    for problem in (problem for problem in resnet_problems() if problem.direction is Direction.FORWARD):
        # Multiples of 1/8 that both types hold exactly, so that all three compute the same sums.
        data = Data.random(problem).map(lambda array: np.round(array * 8) / 8)
        calls = {"f32": ours(data)}
        for name, dtype in (("fp16", np.float16), ("bf16", ml_dtypes.bfloat16)):
            calls[name] = ours(data.map(lambda array, dtype=dtype: array.astype(dtype)))
        rows = {f"ResNet-50 forward, {name}, against our fp32": (name, ("f32",)) for name in ("fp16", "bf16")}
        yield Match(problem, calls, rows, {"fp16": 2**-10, "bf16": 2**-7})


SUITES: dict[str, Callable[[], Iterator[Match]]] = {
    suite.__name__: suite for suite in (resnet, assorted, mali, depthwise, volume, half)
}
