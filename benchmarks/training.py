"""Races a training step: plain PyTorch against a converted network and against our `torch.compile` backend.

pip install -e '.[bench]'
python benchmarks/training.py [NETWORK ...] [--batch 8] [--size 224] [--channels-last] [--routes converted]
python benchmarks/training.py --inference --batch 1

All contenders start from the same weights. The run fails if their first gradients or losses differ.
"""

from __future__ import annotations

import argparse
import copy
import sys
from collections.abc import Callable
from functools import partial

import networks
import torch
from timing import race
from torch import Tensor, nn

import miopen_ir.torch
from miopen_ir.torch.backend import compile_graph

PEER = "PyTorch"
ROUTES: dict[str, Callable[[nn.Module], nn.Module]] = {
    "converted": miopen_ir.torch.convert,
    "compiled": lambda network: torch.compile(network, backend=compile_graph),
}
LEARNING_RATE = 1e-3
COMPARED_STEPS = 3  # Rounding differences grow with each step, also between two of PyTorch's own layouts.
OUTPUT_TOLERANCE = 1e-3  # of the largest output
LOSS_TOLERANCE = 1e-3  # of the loss
GRADIENT_TOLERANCE = 5e-2  # of its norm; rounding flips some ReLUs, and a deep network magnifies that


def trainer(network: nn.Module, x: Tensor, target: Tensor) -> Callable[[], float]:
    """A function that takes one step, and returns the loss before it."""
    optimizer = torch.optim.SGD(network.parameters(), lr=LEARNING_RATE, momentum=0.9)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(network(x), target)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def first_steps(network: nn.Module, step: Callable[[], float]) -> tuple[Tensor, Tensor]:
    """The first step's whole gradient, and the losses of the first few steps."""
    losses = [step()]
    gradient = torch.cat([parameter.grad.flatten() for parameter in network.parameters()])
    losses += [step() for _ in range(COMPARED_STEPS - 1)]
    return gradient, torch.tensor(losses)


def make_contenders(name: str, options: argparse.Namespace) -> tuple[dict[str, nn.Module], Tensor]:
    """The network on each route and on plain PyTorch, and its input."""
    layout = torch.channels_last if options.channels_last else torch.contiguous_format
    stock = networks.build(name).to(memory_format=layout)
    x = networks.images(options.batch, options.size).to(memory_format=layout)
    torch.compiler.reset()
    return {route: ROUTES[route](copy.deepcopy(stock)) for route in options.routes} | {PEER: stock}, x


def show(name: str, route: str, seconds: dict[str, float], agreement: str) -> None:
    print(
        f"{name:16} {route:10} {seconds[route] * 1e3:8.1f} ms, {PEER} {seconds[PEER] * 1e3:8.1f} ms: "
        f"{seconds[PEER] / seconds[route]:.2f}x; {agreement}"
    )


def race_training(name: str, options: argparse.Namespace) -> bool:
    """Prints a line for each route, and returns whether all of them agreed with PyTorch."""
    contenders, x = make_contenders(name, options)
    with torch.no_grad():
        target = torch.randn_like(contenders[PEER](x))
    steps = {route: trainer(network.train(), x, target) for route, network in contenders.items()}

    starts = {route: first_steps(contenders[route], step) for route, step in steps.items()}
    their_gradient, their_losses = starts[PEER]
    seconds, agreed = race(steps, options.rounds), True
    for route in options.routes:
        gradient, losses = starts[route]
        gradient_error = ((gradient - their_gradient).norm() / their_gradient.norm()).item()
        loss_error = (losses / their_losses - 1).abs().max().item()
        agreed &= gradient_error <= GRADIENT_TOLERANCE and loss_error <= LOSS_TOLERANCE
        show(name, route, seconds, f"gradient within {gradient_error:.0e}, losses within {loss_error:.0e}")
    return agreed


@torch.no_grad()
def race_inference(name: str, options: argparse.Namespace) -> bool:
    """The same for a forward pass, whose outputs are compared."""
    contenders, x = make_contenders(name, options)
    calls = {route: partial(network.eval(), x) for route, network in contenders.items()}
    theirs = calls[PEER]()
    errors = {route: (calls[route]() - theirs).abs().max() / theirs.abs().max() for route in options.routes}
    seconds = race(calls, options.rounds)
    for route, error in errors.items():
        show(name, route, seconds, f"output within {error:.0e}")
    return all(error <= OUTPUT_TOLERANCE for error in errors.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="*", default=["resnet50"], help=", ".join(networks.NETWORKS))
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--size", type=int, default=networks.IMAGE_SIZE, help="the images' height and width")
    parser.add_argument("--rounds", type=int, default=5, help="the best time of this many is reported")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--inference", action="store_true", help="race a forward pass with no gradients")
    options = parser.parse_args()
    if unknown := set(options.networks) - set(networks.NETWORKS):
        parser.error(f"no such network: {', '.join(sorted(unknown))}")
    race_network = race_inference if options.inference else race_training
    agreed = [race_network(name, options) for name in options.networks]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
