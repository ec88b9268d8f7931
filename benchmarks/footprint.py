"""What it costs to get a network going, each time in a new process: seconds to a first result, and memory.

pip install -e '.[bench]'
python benchmarks/footprint.py [NETWORK]
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from runtimes import RUNTIMES

MODULES = {"miopen-ir": "miopen_ir", "ONNX Runtime": "onnxruntime"}
MEMORY_BATCH = 8
WARM_STARTS = 5


class Footprint(NamedTuple):
    """In MiB: the peak over the idle process, and how much the process grows after its first runs."""

    peak: float
    growth: float


def megabytes(field: str) -> float:
    """`VmRSS` is the memory that this process holds now, and `VmHWM` the most that it ever held."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def first_result(runtime: str, model: str, inputs: str) -> None:
    RUNTIMES[runtime](model)(np.load(inputs))
    print(time.time())


def first_result_of_inductor(name: str) -> None:
    """Its clock starts only when PyTorch is imported and the network is built."""
    import networks
    import torch
    import torch._inductor.config

    network, x = networks.build(name), networks.images(1)
    torch._inductor.config.freezing = True
    start = time.time()
    with torch.no_grad():
        torch.compile(network)(x)
    print(time.time() - start)


def memory(runtime: str, model: str, inputs: str, runs: str) -> None:
    """Prints a `Footprint`."""
    x = np.load(inputs)
    __import__(MODULES[runtime])
    idle = megabytes("VmRSS")
    run = RUNTIMES[runtime](model)
    for _ in range(3):
        run(x)
    settled = megabytes("VmRSS")
    for _ in range(int(runs)):
        run(x)
    print(json.dumps([megabytes("VmHWM") - idle, megabytes("VmRSS") - settled]))


def in_new_process(cache: Path, function: str, *arguments: object) -> str:
    caches = dict.fromkeys(("MIOPEN_IR_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "POCL_CACHE_DIR"), str(cache))
    command = [sys.executable, __file__, "--call", function, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.splitlines()[-1]


def export(name: str, batch: int, folder: Path) -> tuple[Path, Path]:
    import networks

    model, inputs, x = folder / f"{batch}.onnx", folder / f"{batch}.npy", networks.images(batch)
    model.write_bytes(networks.to_onnx(networks.build(name), x))
    np.save(inputs, x.numpy())
    return model, inputs


def report_first_results(name: str, folder: Path) -> None:
    files = export(name, 1, folder)

    def seconds(runtime: str) -> float:
        start = time.time()
        return float(in_new_process(folder / "cache", "first_result", runtime, *files)) - start

    cold = seconds("miopen-ir")
    inductor = float(in_new_process(folder / "inductor", "first_result_of_inductor", name))
    print(f"First result, empty caches: {cold:.1f} s; Inductor {inductor:.1f} s; {cold / inductor:.2f} times")
    starts = [(seconds("miopen-ir"), seconds("OpenVINO")) for _ in range(WARM_STARTS)]
    warm, openvino = map(min, zip(*starts))
    print(f"First result, warm caches: {warm:.2f} s; OpenVINO {openvino:.2f} s; {warm / openvino:.2f} times")


def measure_memory(name: str, folder: Path, runs: int) -> dict[str, Footprint]:
    """Only the last of the three processes makes `runs` further runs."""
    files = export(name, MEMORY_BATCH, folder)
    return {
        label: Footprint(*json.loads(in_new_process(folder / "memory", "memory", runtime, *files, count)))
        for label, runtime, count in (
            ("ONNX Runtime", "ONNX Runtime", 0),
            ("miopen-ir, empty caches", "miopen-ir", 0),
            ("miopen-ir, warm caches", "miopen-ir", runs),
        )
    }


def report_memory(name: str, folder: Path, runs: int) -> None:
    footprints = measure_memory(name, folder, runs)
    for label, footprint in footprints.items():
        print(f"Peak memory at batch {MEMORY_BATCH}, {label}: {footprint.peak:.0f} MiB")
    print(f"{runs} more runs add {footprints['miopen-ir, warm caches'].growth:.1f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("network", nargs="?", default="resnet50")
    parser.add_argument("--runs", type=int, default=1000, help="the runs that must not grow the process")
    parser.add_argument("--only", choices=("time", "memory"))
    parser.add_argument("--call", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.call:
        globals()[arguments.call[0]](*arguments.call[1:])
        return
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "memory":
            report_first_results(arguments.network, Path(folder))
        if arguments.only != "time":
            report_memory(arguments.network, Path(folder), arguments.runs)


if __name__ == "__main__":
    main()
