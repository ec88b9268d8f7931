"""Trains a small network on PyTorch and on miopen-ir from the same start, and compares losses and times.

    pip install 'miopen-ir[torch]'
    python train_small_network.py

The task is to remove noise from images of random stripes.
"""

import argparse
import copy
import sys
import time

import torch
from torch import nn

import miopen_ir.torch

TOLERANCE = 1e-3  # A fraction of the loss. It allows for rounding differences that grow over the steps.
PAUSE_SECONDS = 0.03  # Long enough for the other network's threads to stop spinning.


def make_network(width):
    return nn.Sequential(
        nn.Conv2d(3, width, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(width, width, 3, padding=1),
        nn.ReLU(),
        nn.ConvTranspose2d(width, 3, 4, stride=2, padding=1),
    )


def make_optimizer(network):
    return torch.optim.SGD(network.parameters(), lr=0.02, momentum=0.9)


def make_batch(batch, size):
    across, down, phase = torch.randn(3, batch, 3, 1, 1) * 0.3
    pixels = torch.arange(size)
    clean = torch.sin(across * pixels + down * pixels[:, None] + 10 * phase)
    return clean + 0.3 * torch.randn_like(clean), clean


def step(network, optimizer, noisy, clean):
    """Takes one training step, and returns its loss and its time in seconds."""
    time.sleep(PAUSE_SECONDS)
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
    converted = miopen_ir.torch.convert(copy.deepcopy(stock))
    their_optimizer, our_optimizer = make_optimizer(stock), make_optimizer(converted)

    print("step   PyTorch  miopen-ir")
    worst = 0.0
    their_times, our_times = [], []
    for index in range(options.steps):
        batch = make_batch(options.batch, options.size)
        theirs, their_time = step(stock, their_optimizer, *batch)
        ours, our_time = step(converted, our_optimizer, *batch)
        worst = max(abs(ours - theirs) / theirs, worst)
        their_times.append(their_time)
        our_times.append(our_time)
        if index % 10 == 0 or index == options.steps - 1:
            print(f"{index:4}  {theirs:8.5f}  {ours:9.5f}")
    print(f"largest relative difference in the loss: {worst:.1e} (limit {TOLERANCE:.0e})")
    theirs, ours = min(their_times), min(our_times)
    print(f"best step: PyTorch {theirs * 1e3:.1f} ms, miopen-ir {ours * 1e3:.1f} ms: {theirs / ours:.2f}x")
    return 0 if worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
