"""What a fused bias, residual and SiLU add to the time of ResNet-50's forward convolutions.

python benchmarks/fusion.py [--batch N]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from statistics import geometric_mean

import numpy as np
from contenders import Data, channels_last
from suites import resnet_problems
from timing import race

import miopen_ir
from miopen_ir.model.problem import Direction

LAYOUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"NCHW": np.asarray, "NHWC": channels_last}


def measure(data: Data, rounds: int) -> dict[str, float]:
    """`data.dy` serves as the residual."""
    bias = np.random.default_rng(1).standard_normal(len(data.w), np.float32)
    alone = miopen_ir.Conv(data.w, **data.settings)
    fused = miopen_ir.Conv(data.w, bias, **data.settings, activation="silu")
    total = alone(data.x) + bias[:, None, None] + data.dy
    expected = total * (1 + np.tanh(total / 2)) / 2
    found = fused(data.x, residual=data.dy)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
    return race({"alone": lambda: alone(data.x), "fused": lambda: fused(data.x, residual=data.dy)}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--layout", choices=LAYOUTS, help="both by default")
    arguments = parser.parse_args()
    problems = [p for p in resnet_problems(arguments.batch) if p.direction is Direction.FORWARD]
    for layout in [arguments.layout] if arguments.layout else LAYOUTS:
        times = []
        for problem in problems:
            seconds = measure(Data.random(problem).map(LAYOUTS[layout]), arguments.rounds)
            times.append((seconds["fused"], seconds["alone"]))
            layer = f"{problem.input_shape} * {problem.filter_shape}, stride {problem.stride[0]}"
            print(f"{seconds['fused'] / seconds['alone']:5.2f}x {seconds['alone'] * 1e3:7.2f} ms  {layer}")
        ratios, (fused, alone) = [fused / alone for fused, alone in times], np.sum(times, axis=0)
        print(
            f"{layout}, {len(ratios)} layers: fused takes {fused / alone:.2f} times the time in all, "
            f"{geometric_mean(ratios):.2f} in the geometric mean, and {max(ratios):.2f} at worst."
        )


if __name__ == "__main__":
    main()
