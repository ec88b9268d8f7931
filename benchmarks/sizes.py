"""What run-time sizes cost: on ResNet-50's layers against fixed kernels, and on wav2vec2 against PyTorch.

python benchmarks/sizes.py layers [--direction forward] [--channels-last] [--device native]
python benchmarks/sizes.py speech
"""

from __future__ import annotations

import argparse
import copy
import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import geometric_mean

import numpy as np
from timing import settle

from miopen_ir.api.dispatch import forget_calls
from miopen_ir.loader import load_problem
from miopen_ir.model.layout import Layout
from miopen_ir.model.open_problems import opened
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Direction

OPEN_SIZES = {"fixed": "", "batch": "n", "images": "nhw"}
TARGETS = {"batch": 0.95, "images": 0.85}
STAGES = [(56, 64), (28, 128), (14, 256), (7, 512)]  # ResNet-50's sides and inner widths

SPEECH_MODEL = "facebook/wav2vec2-base-960h"
SAMPLES_A_SECOND = 16_000
CLIPS, CLIPS_TO_WARM_UP = 20, 3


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


def speech(arguments: argparse.Namespace) -> None:
    """Each clip has a new length. Every round plans our calls again, and only a compilation would be kept."""
    import torch
    from transformers import Wav2Vec2ForCTC

    from miopen_ir.torch import convert

    plain = Wav2Vec2ForCTC.from_pretrained(SPEECH_MODEL).eval()
    models = {"plain": plain, "converted": convert(copy.deepcopy(plain))}
    random, speeds = np.random.default_rng(0), []
    limits = [int(seconds * SAMPLES_A_SECOND) for seconds in (arguments.shortest, arguments.longest)]
    print("| Samples | PyTorch, s | converted, s | speed | converted, first round, s | largest difference |")
    print("|---|---|---|---|---|---|")
    for length in random.integers(*limits, CLIPS):
        clip = torch.from_numpy(random.standard_normal((1, length), np.float32))
        rounds, logits = {name: [] for name in models}, {}
        for name in list(models) * arguments.rounds:
            forget_calls()
            settle()
            start = time.perf_counter()
            with torch.no_grad():
                logits[name] = models[name](clip).logits
            rounds[name].append(time.perf_counter() - start)
        seconds = {name: min(times) for name, times in rounds.items()}
        speeds.append(seconds["plain"] / seconds["converted"])
        difference = (logits["plain"] - logits["converted"]).abs().max() / logits["plain"].abs().max()
        first = rounds["converted"][0]
        times = f"{seconds['plain']:.3f} | {seconds['converted']:.3f}"
        print(f"| {length} | {times} | {speeds[-1]:.2f} | {first:.3f} | {difference:.1e} |", flush=True)
    warm = speeds[CLIPS_TO_WARM_UP:]
    print(f"After the third clip: at least {min(warm):.2f}, and {geometric_mean(warm):.2f} on average.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    of_layers, of_speech = commands.add_parser("layers"), commands.add_parser("speech")
    of_layers.set_defaults(run=layers)
    of_layers.add_argument(
        "--direction", action="append", choices=[direction.value for direction in Direction]
    )
    of_layers.add_argument("--channels-last", action="store_true")
    of_layers.add_argument("--batch", type=int, default=8)
    of_layers.add_argument("--device")
    of_layers.add_argument("--rounds", type=int, default=15)
    of_layers.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth layer")
    of_speech.set_defaults(run=speech)
    of_speech.add_argument("--rounds", type=int, default=3)
    of_speech.add_argument("--shortest", type=float, default=4, metavar="SECONDS")
    of_speech.add_argument("--longest", type=float, default=14, metavar="SECONDS")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
