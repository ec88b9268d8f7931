"""Races ResNet-50 on a GPU against PyTorch's cuDNN, with TF32 off and all data already on the device.

PYOPENCL_CTX=nvidia python benchmarks/cudnn.py [--batch 64]
"""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from statistics import geometric_mean

import numpy as np
import pyopencl.array
import torch
from contenders import Call, Data, ours, pytorch
from suites import resnet_problems
from timing import race

from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.runtime import open_device

CALLS = 5  # in each timing, so that the wait at its end counts for little


def then_wait(call: Call, wait: Call) -> Call:
    return lambda: ([call() for _ in range(CALLS)], wait())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth problem")
    parser.add_argument("--torch-device", default="cuda", help="cpu tries out this script with no GPU")
    arguments = parser.parse_args()
    device, on_gpu = open_device(), arguments.torch_device != "cpu"
    if on_gpu and not (torch.cuda.is_available() and device.target.schedule == "gpu"):
        sys.exit(f"this needs a CUDA build of PyTorch, and PYOPENCL_CTX set to the GPU, not {device.name}")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True

    ratios = defaultdict(list)
    for problem in resnet_problems(arguments.batch)[:: arguments.every]:
        data = Data.random(problem)
        mine = ours(data.map(lambda array: pyopencl.array.to_device(device.queue, array)), arch="gpu")
        theirs = pytorch(data, arguments.torch_device)
        expected = theirs().cpu().numpy()
        if not np.abs(mine().get() - expected).max() <= 1e-3 * np.abs(expected).max():
            sys.exit(f"the results differ on {problem_to_text(problem)}")
        wait = torch.cuda.synchronize if on_gpu else torch.cpu.synchronize
        calls = {"ours": then_wait(mine, device.queue.finish), "peer": then_wait(theirs, wait)}
        seconds = race(calls, arguments.rounds)
        ratios[problem.direction].append(seconds["peer"] / seconds["ours"])
        speed = CALLS * problem.flops / seconds["ours"] / 1e9
        print(f"{ratios[problem.direction][-1]:5.2f}x {speed:7.0f} GFLOP/s  {problem_to_text(problem)}")
    print(f"{device.name} against PyTorch {torch.__version__} on {arguments.torch_device}")
    for direction, found in ratios.items():
        print(f"{direction}: {geometric_mean(found):.2f}x, slowest {min(found):.2f}x")


if __name__ == "__main__":
    main()
