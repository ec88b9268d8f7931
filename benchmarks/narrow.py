"""How much faster ResNet-50's forward layers run in int8 and bf16 than in our fp32 without Winograd.

python benchmarks/narrow.py [--device native] [--arch cpu:avx2] [--layout NCHW] [--batch N] [--types i8 bf16]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import ml_dtypes
import numpy as np
from contenders import Data, channels_last
from suites import resnet_problems
from timing import race

import miopen_ir
from miopen_ir.model.problem import Direction

LAYOUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"NHWC": channels_last, "NCHW": np.asarray}
# The types of the data and of the filter, and the error that is allowed, as a share of the largest result.
TYPES: dict[str, tuple[Any, Any, float]] = {
    "u8": (np.uint8, np.int8, 0),
    "i8": (np.int8, np.int8, 0),
    "quantized": (np.uint8, np.int8, 0),
    "bf16": (ml_dtypes.bfloat16, ml_dtypes.bfloat16, 2**-8),
}
X_ZERO_POINT, Y_SCALE, Y_ZERO_POINT = 7, 8, 128
QUANTIZATION = miopen_ir.Quantization(1, X_ZERO_POINT, 1, 0, Y_SCALE, Y_ZERO_POINT)


def calls_for(data: Data, names: list[str], **keywords: Any) -> dict[str, Callable[[], Any]]:
    """Small whole numbers give the same exact sums in every type, so fp32 checks the others."""
    x, w = np.abs(np.round(data.x * 4)), np.round(data.w / data.w.std() * 4)
    layer = partial(miopen_ir.Conv, **data.settings, winograd=False, dynamic=False, **keywords)
    calls: dict[str, Callable[[], Any]] = {"f32": partial(layer(w), x)}
    sums = calls["f32"]()
    for name in names:
        data_type, filter_type, tolerance = TYPES[name]
        if name == "quantized":
            convolve = layer(w.astype(filter_type), quantization=QUANTIZATION)
            calls[name] = partial(convolve, x.astype(data_type) + X_ZERO_POINT)
            expected = np.clip(np.rint(sums / Y_SCALE) + Y_ZERO_POINT, 0, 255)
        else:
            calls[name], expected = partial(layer(w.astype(filter_type)), x.astype(data_type)), sums
        error = np.abs(calls[name]().astype(np.float32) - expected).max()
        assert error <= tolerance * np.abs(expected).max(), f"{name} is off by {error}"
    return calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--layout", choices=LAYOUTS, default="NHWC")
    parser.add_argument("--types", choices=TYPES, nargs="+", default=list(TYPES))
    parser.add_argument("--device")
    parser.add_argument("--arch", help="holds all types to these instructions")
    arguments = parser.parse_args()
    rows = []
    print(f"{'f32, ms':>8}", *(f"{name:>9}" for name in arguments.types))
    for problem in resnet_problems(arguments.batch):
        if problem.direction is Direction.FORWARD:
            data = Data.random(problem).map(LAYOUTS[arguments.layout])
            calls = calls_for(data, arguments.types, device=arguments.device, arch=arguments.arch)
            rows.append(seconds := race(calls, arguments.rounds))
            gains = (f"{seconds['f32'] / seconds[name]:8.2f}x" for name in arguments.types)
            layer = f"{problem.input_shape} * {problem.filter_shape}, stride {problem.stride[0]}"
            print(f"{seconds['f32'] * 1e3:8.2f}", *gains, layer, flush=True)
    for name in arguments.types:
        gains = [row["f32"] / row[name] for row in rows]
        in_all = sum(row["f32"] for row in rows) / sum(row[name] for row in rows)
        print(
            f"{name}, {len(rows)} layers: {in_all:.2f} times as fast as f32 in all, "
            f"{geometric_mean(gains):.2f} in the geometric mean, and {min(gains):.2f} at worst."
        )


if __name__ == "__main__":
    main()
