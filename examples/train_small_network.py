"""Trains a small network on PyTorch and on miopen-ir from the same start, and compares losses and times.

    pip install 'miopen-ir[torch]'
    OMP_WAIT_POLICY=PASSIVE python train_small_network.py

The task is to remove noise from images of random stripes. Without that variable, PyTorch's threads spin
between its ops and take the cores from OpenCL's.
"""

import argparse
import copy
import sys
import time

import torch
from torch import nn

import miopen_ir.torch

TOLERANCE = 1e-3  # relative: rounding differences grow over the steps


def make_network(width):
    return nn.Sequential(
        nn.Conv2d(3, width, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(width, width, 3, padding=1),
        nn.ReLU(),
        nn.ConvTranspose2d(width, 3, 4, stride=2, padding=1),
    )


def make_batch(batch, size):
    across, down, phase = torch.randn(3, batch, 3, 1, 1) * 0.3
    pixels = torch.arange(size)
    clean = torch.sin(across * pixels + down * pixels[:, None] + 10 * phase)
    return clean + 0.3 * torch.randn_like(clean), clean


def step(network, optimizer, noisy, clean):
    time.sleep(0.03)  # until the other contender's threads stop spinning
    start = time.perf_counter()
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(network(noisy), clean)
    loss.backward()
    optimizer.step()
    return loss.item(), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--size", type=int, default=64, help="the images' height and width, an even number")
    parser.add_argument("--width", type=int, default=64, help="the hidden layers' channels")
    options = parser.parse_args()

    torch.manual_seed(0)
    stock = make_network(options.width)
    networks = (stock, miopen_ir.torch.convert(copy.deepcopy(stock)))
    runs = [(n, torch.optim.SGD(n.parameters(), lr=0.02, momentum=0.9)) for n in networks]

    print("step   PyTorch  miopen-ir")
    worst, times = 0.0, []
    for index in range(options.steps):
        batch = make_batch(options.batch, options.size)
        (theirs, ours), seconds = zip(*(step(*run, *batch) for run in runs))
        worst = max(abs(ours - theirs) / theirs, worst)
        times.append(seconds)
        if index % 10 == 0 or index == options.steps - 1:
            print(f"{index:4}  {theirs:8.5f}  {ours:9.5f}")
    print(f"largest relative difference in the loss: {worst:.1e} (limit {TOLERANCE:.0e})")
    theirs, ours = map(min, zip(*times))
    print(f"best step: PyTorch {theirs * 1e3:.1f} ms, miopen-ir {ours * 1e3:.1f} ms: {theirs / ours:.2f}x")
    return 0 if worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
