"""What run-time sizes cost on ResNet-50's layers, against fixed kernels.

python benchmarks/sizes.py [--direction forward] [--channels-last] [--device native]
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from miopen_ir.loader import load_problem
from miopen_ir.model.layout import Layout
from miopen_ir.model.open_problems import opened
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Direction

OPEN_SIZES = {"fixed": "", "batch": "n", "images": "nhw"}
TARGETS = {"batch": 0.95, "images": 0.85}
STAGES = [(56, 64), (28, 128), (14, 256), (7, 512)]  # ResNet-50's sides and inner widths


def resnet_layers(batch: int) -> Iterator[ConvProblem]:
    """The 23 distinct convolutions of ResNet-50 v1.5."""
    layers = [(224, 3, 64, 7, 2)]
    side_before, width_before = 56, 64
    for side, width in STAGES:
        stride = side_before // side
        layers += [(side_before, width_before, width, 1, 1), (side_before, width, width, 3, stride)]
        layers += [(side_before, width_before, 4 * width, 1, stride), (side, width, 4 * width, 1, 1)]
        layers += [(side, 4 * width, width, 1, 1), (side, width, width, 3, 1)]
        side_before, width_before = side, 4 * width
    for side, inputs, outputs, taps, stride in dict.fromkeys(layers):
        yield ConvProblem(
            batch=batch,
            in_channels=inputs,
            out_channels=outputs,
            input_size=(side, side),
            filter_size=(taps, taps),
            stride=(stride, stride),
            padding=((taps // 2, taps // 2),) * 2,
        )


def time_layer(problem: ConvProblem, device: str | None, rounds: int) -> dict[str, float]:
    """The best seconds of each kernel. They take turns on the same arrays, and their results must agree."""
    kernels = {
        name: load_problem(opened(problem, sizes), Options(), device) for name, sizes in OPEN_SIZES.items()
    }
    random = np.random.default_rng(0)
    arguments = [buffer for buffer in kernels["fixed"].function.buffers if buffer.role != "scratch"]
    arrays = {buffer.name: random.random(buffer.elements, np.float32) for buffer in arguments}
    result, expected = arrays[problem.result.name], None
    for kernel in kernels.values():
        result.fill(0)
        kernel.run(arrays)
        expected = result.copy() if expected is None else expected
        assert np.abs(result - expected).max() <= 1e-3 * expected.max(), problem
    times = [[kernel.run(arrays) for kernel in kernels.values()] for _ in range(rounds)]
    return dict(zip(kernels, np.min(times, axis=0)))


def layers(arguments: argparse.Namespace) -> None:
    speeds: dict[str, list[float]] = {name: [] for name in TARGETS}
    print("| Layer | fixed, ms | run-time batch | run-time batch and image |\n|---|---|---|---|")
    for direction in arguments.direction or ["forward", "backward_data", "backward_weight"]:
        for layer in list(resnet_layers(arguments.batch))[:: arguments.every]:
            problem = replace(layer, direction=Direction(direction))
            if arguments.channels_last:
                orders = {"input_layout": "nhwgc", "filter_layout": "gkyxc", "output_layout": "nhwgk"}
                problem = replace(problem, **{name: Layout(order) for name, order in orders.items()})
            seconds = time_layer(problem, arguments.device, arguments.rounds)
            for name, found in speeds.items():
                found.append(seconds["fixed"] / seconds[name])
            taps, side = layer.filter_size[0], layer.input_size[0]
            label = f"{direction}, {side}x{side}, {layer.in_channels}->{layer.out_channels}, {taps}x{taps}"
            ratios = " | ".join(f"{found[-1]:.2f}" for found in speeds.values())
            print(f"| {label}/{layer.stride[0]} | {seconds['fixed'] * 1e3:.2f} | {ratios} |", flush=True)
    means = (f"{geometric_mean(speeds[name]):.3f} (target {target})" for name, target in TARGETS.items())
    print(f"| geometric mean | | {' | '.join(means)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--direction", action="append", choices=[direction.value for direction in Direction])
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--device")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth layer")
    layers(parser.parse_args())


if __name__ == "__main__":
    main()
