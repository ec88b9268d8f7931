"""Quantizes networks with ONNX Runtime's own tool, and races its int8 kernels against ours.

Each distance is the root mean square of the difference from the fp32 network's result, as a share of that of
the result. It is taken over images that the quantizer has not seen.

pip install -e '.[bench]'
python benchmarks/quantized_networks.py [NETWORK ...] [--batch 1 8] [--activations int8] [--format QOperator]
"""

from __future__ import annotations

import argparse
import logging
import tempfile
from functools import partial
from pathlib import Path

import networks
import numpy as np
import runtimes
import torch
from onnxruntime import quantization
from timing import race

CALIBRATION_IMAGES, TEST_IMAGES = 8, 16
TYPES = {"uint8": quantization.QuantType.QUInt8, "int8": quantization.QuantType.QInt8}
COLUMNS = ["Network", "Batch", "miopen-ir, ms", "ONNX Runtime, ms", "Speed"]
COLUMNS += ["Our distance", "Its distance", "Ratio"]


def batches(batch: int, images: int, first_seed: int) -> list[np.ndarray]:
    seeds = range(first_seed, first_seed + max(images // batch, 1))
    return [networks.images(batch, seed=seed).numpy() for seed in seeds]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, batch: int) -> None:
        self.feeds = ({"x": x} for x in batches(batch, CALIBRATION_IMAGES, first_seed=100))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantize(network: torch.nn.Module, batch: int, path: Path, arguments: argparse.Namespace) -> None:
    floats = path.with_suffix(".fp32.onnx")
    floats.write_bytes(networks.to_onnx(network, networks.images(batch)))
    quantization.quant_pre_process(floats, floats, skip_symbolic_shape=True)
    quantization.quantize_static(
        floats,
        path,
        Calibration(batch),
        quant_format=quantization.QuantFormat.from_string(arguments.format),
        per_channel=not arguments.per_tensor,
        activation_type=TYPES[arguments.activations],
        weight_type=TYPES["int8"],
    )
    floats.unlink()


def distance(run: runtimes.Run, inputs: list[np.ndarray], expected: np.ndarray) -> float:
    return float(np.linalg.norm(np.stack([run(x) for x in inputs]) - expected) / np.linalg.norm(expected))


def measure(name: str, batch: int, path: Path, arguments: argparse.Namespace) -> list[str]:
    network = networks.build(name)
    quantize(network, batch, path, arguments)
    runs = {"ours": runtimes.ours(str(path), arguments.device), "theirs": runtimes.onnx_runtime(str(path))}
    inputs = batches(batch, TEST_IMAGES, first_seed=200)
    expected = np.stack([network(torch.from_numpy(x)).numpy() for x in inputs])
    our_distance, their_distance = (distance(run, inputs, expected) for run in runs.values())
    ours, theirs = race(
        {key: partial(run, inputs[0]) for key, run in runs.items()}, arguments.rounds
    ).values()
    times = [f"{ours * 1e3:.3g}", f"{theirs * 1e3:.3g}", f"{theirs / ours:.2f}x"]
    distances = [f"{our_distance:.4f}", f"{their_distance:.4f}", f"{our_distance / their_distance:.2f}"]
    return [name, str(batch), *times, *distances]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", default=["resnet50", "mobilenet_v2"])
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.add_argument("--activations", choices=TYPES, default="uint8", help="ONNX Runtime's faster on x86")
    parser.add_argument("--format", choices=["QDQ", "QOperator"], default="QDQ")
    parser.add_argument("--per-tensor", action="store_true", help="one scale for all of a layer's weights")
    parser.add_argument("--device", help="for `load`; by default, the one that it picks")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the quantized models there")
    arguments = parser.parse_args()
    if unknown := set(arguments.networks) - set(networks.NETWORKS):
        parser.error(f"there is no network {', '.join(sorted(unknown))}")
    logging.disable(logging.WARNING)  # The quantizer has advice on every layer.
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    with torch.no_grad(), tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for batch in arguments.batch:
            for name in arguments.networks:
                row = measure(name, batch, folder / f"{name}_{batch}.onnx", arguments)
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
