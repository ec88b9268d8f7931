"""Races whole networks: `load` against ONNX Runtime and OpenVINO, and `torch.compile` against Inductor.

pip install -e '.[bench]'
python benchmarks/whole_networks.py [NETWORK ...] [--batch 1 8] [--torch-compile] [--out DIR]
"""

from __future__ import annotations

import argparse
import csv
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import networks
import numpy as np
import runtimes
import torch
from timing import race

OURS = "miopen-ir"
TOLERANCE = 1e-3  # of the largest result, after up to a hundred layers in fp32

Calls = dict[str, Callable[[], Any]]


@dataclass(frozen=True)
class Result:
    workload: str
    network: str
    seconds: dict[str, float]
    """By contender."""

    @property
    def ratio(self) -> float:
        """Our speed against the fastest peer's."""
        return min(seconds for name, seconds in self.seconds.items() if name != OURS) / self.seconds[OURS]


def through_load(network: torch.nn.Module, x: torch.Tensor, device: str | None) -> Calls:
    loaders = runtimes.RUNTIMES | {OURS: partial(runtimes.ours, device=device)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.onnx")
        path.write_bytes(networks.to_onnx(network, x))
        return {name: partial(load(str(path)), x.numpy()) for name, load in loaders.items()}


def through_torch_compile(network: torch.nn.Module, x: torch.Tensor) -> Calls:
    torch.compiler.reset()
    torch._inductor.config.freezing = True
    ours = torch.compile(network, backend="miopen_ir", options={"freeze": True})
    return {OURS: partial(ours, x), "Inductor": partial(torch.compile(network), x)}


def check(name: str, calls: Calls, expected: np.ndarray) -> None:
    for contender, call in calls.items():
        error = np.abs(np.asarray(call()) - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE:
            sys.exit(f"{contender} differs from plain PyTorch by {error:.2g} on {name}")


def measure(arguments: argparse.Namespace) -> Iterator[Result]:
    for batch in arguments.batch:
        for name in arguments.networks or networks.NETWORKS:
            network, x = networks.build(name), networks.images(batch)
            if arguments.torch_compile:
                route, calls = "torch.compile", through_torch_compile(network, x)
            else:
                route, calls = "load", through_load(network, x, arguments.device)
            check(name, calls, network(x).numpy())
            fitted = "fitted" if name in networks.FITTED else "held out"
            result = Result(f"{route}, batch {batch}, {fitted}", name, race(calls, arguments.rounds))
            print(f"{result.ratio:5.2f}x  {name}, batch {batch}", file=sys.stderr)
            yield result


def table(results: list[Result]) -> Iterator[str]:
    contenders = list(results[0].seconds)
    yield "| " + " | ".join(["Workload", "Network", *(f"{name}, ms" for name in contenders), "Speed"]) + " |"
    yield "|---" * (len(contenders) + 3) + "|"
    for workload, group in groupby(results, key=lambda result: result.workload):
        rows = list(group)
        for row in rows:
            times = " | ".join(f"{seconds * 1e3:.3g}" for seconds in row.seconds.values())
            yield f"| {workload} | {row.network} | {times} | {row.ratio:.2f}x |"
        mean = geometric_mean(row.ratio for row in rows)
        yield f"| {workload} | geometric mean |{' |' * len(contenders)} **{mean:.2f}x** |"


def chart(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.28 * len(results)), layout="constrained")
    axes = figure.add_subplot(xlabel="speed against the fastest peer; right of the line is a win")
    for workload in dict.fromkeys(result.workload for result in results):
        ratios = {place: row.ratio for place, row in enumerate(results) if row.workload == workload}
        axes.bar_label(axes.barh(list(ratios), list(ratios.values()), label=workload), fmt=" %.2fx")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(results)), [result.network for result in results])
    axes.invert_yaxis()
    axes.margins(x=0.1)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=", ".join(networks.NETWORKS))
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.add_argument("--device", help="for `load`; by default, the one that it picks")
    parser.add_argument("--torch-compile", action="store_true", help="with frozen weights on both sides")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    if unknown := set(arguments.networks) - set(networks.NETWORKS):
        parser.error(f"there is no network {', '.join(sorted(unknown))}")
    torch.set_num_threads(runtimes.THREADS)
    with torch.no_grad():
        results = list(measure(arguments))
    arguments.out.mkdir(parents=True, exist_ok=True)
    with (arguments.out / "networks.csv").open("w", newline="") as file:
        rows = [[row.workload, row.network, *pair] for row in results for pair in row.seconds.items()]
        csv.writer(file).writerows([["workload", "network", "contender", "seconds"], *rows])
    chart(results, arguments.out / "networks.png")
    print("\n".join(table(results)))


if __name__ == "__main__":
    main()
