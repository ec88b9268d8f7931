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


def resnet() -> Iterator[Match]:
    for problem in resnet_problems():
        data = Data.random(problem)
        last = data.map(channels_last)
        calls = {"nchw": ours(data), "torch": pytorch(data), "nhwc": ours(last), "torch nhwc": pytorch(last)}
        rows = {
            "ResNet-50, NCHW": ("nchw", ("torch",)),
            f"ResNet-50, NCHW, {problem.direction.replace('_', ' ')}": ("nchw", ("torch",)),
            "ResNet-50, channels-last": ("nhwc", ("torch nhwc",)),
        }
        if problem.direction is Direction.FORWARD and (problem.filter_size, problem.stride) == (
            (3, 3),
            (1, 1),
        ):
            rows["ResNet-50 3x3 forward, NCHW, against the faster layout"] = ("nchw", ("torch", "torch nhwc"))
        yield Match(problem, calls, rows)


def _inference(row: str, problem: ConvProblem) -> Match:
    data = Data.random(problem)
    peers = {
        "torch": pytorch(data),
        "torch nhwc": pytorch(data.map(channels_last)),
        "onnx": onnx_runtime(data),
    }
    return Match(problem, {"nchw": ours(data, constant_filter=True), **peers}, {row: ("nchw", tuple(peers))})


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
    suite.__name__: suite for suite in (resnet, mali, depthwise, volume, half)
}
