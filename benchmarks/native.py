"""The native route against OpenCL on the same processor: first results, tiny calls, and the kernels' speed.

python benchmarks/native.py
"""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from timing import race

import miopen_ir

ROUTES = ("native", "opencl")
TINY_CALLS = 200  # in one timed round
# The shapes of the input and the filter, the stride, and the groups.
LAYERS = {
    "7x7, stride 2": ((1, 3, 224, 224), (64, 3, 7, 7), 2, 1),
    "3x3": ((1, 128, 28, 28), (128, 128, 3, 3), 1, 1),
    "1x1": ((1, 1024, 14, 14), (256, 1024, 1, 1), 1, 1),
    "depthwise 3x3": ((1, 144, 56, 56), (144, 1, 3, 3), 1, 144),
}


def random(shape: tuple[int, ...]) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def show(label: str, seconds: dict[str, float], unit: float) -> None:
    native, opencl = (seconds[route] for route in ROUTES)
    print(f"| {label} | {native / unit:.2f} | {opencl / unit:.2f} | {native / opencl:.2f} |", flush=True)


def repeatedly(call: Callable[[], Any]) -> None:
    for _ in range(TINY_CALLS):
        call()


def time_tiny_calls() -> None:
    x, w = random((1, 4, 8, 8)), random((4, 4, 3, 3))
    for label, calls in {
        "conv": {route: partial(miopen_ir.conv, x, w, device=route) for route in ROUTES},
        "Conv": {route: partial(miopen_ir.Conv(w, device=route), x) for route in ROUTES},
    }.items():
        seconds = race({route: partial(repeatedly, call) for route, call in calls.items()})
        show(f"a tiny `{label}`, us", seconds, TINY_CALLS * 1e-6)


def time_layer(label: str, x: Any, w: Any, stride: int, groups: int) -> None:
    settings = {"stride": stride, "padding": w.shape[-1] // 2, "groups": groups}
    calls = {route: partial(miopen_ir.Conv(w, **settings, device=route), x) for route in ROUTES}
    first, results = {}, []
    for route, call in calls.items():
        start = time.perf_counter()
        results.append(call())
        first[route] = time.perf_counter() - start
    np.testing.assert_allclose(*results, atol=1e-4 * np.abs(results[0]).max())
    show(f"{label}: first result, s", first, 1)
    show(f"{label}: a call, ms", race(calls), 1e-3)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MIOPEN_IR_CACHE_DIR"], os.environ["POCL_CACHE_DIR"] = f"{folder}/ours", f"{folder}/pocl"
        print("| | native | OpenCL | ratio |\n|---|---|---|---|")
        time_tiny_calls()  # These come first, so that the layers find the process running.
        for label, (x, w, stride, groups) in LAYERS.items():
            time_layer(label, random(x), random(w), stride, groups)


if __name__ == "__main__":
    main()
