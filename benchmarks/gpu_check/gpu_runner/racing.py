"""Races one convolution against PyTorch, which calls cuDNN or MIOpen. All data is on the device already."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

import torch

from gpu_runner.bundle import GUARD_BYTES, Bundle, bind
from gpu_runner.hosts import Host

ROUNDS = 5
CALLS = 10  # in each round, so that the wait at its end counts for little
TOLERANCE = 2e-3  # of the largest value. That covers f16's rounding, and the peer's Winograd and FFT in f32.

_TYPES = {"f32": torch.float32, "f16": torch.float16}


def describe_peer(device: str) -> str:
    if device == "cpu":
        return f"PyTorch {torch.__version__} on the CPU"
    if not torch.cuda.is_available():
        raise LookupError(f"PyTorch {torch.__version__} sees no GPU")
    library = f"{'MIOpen' if torch.version.hip else 'cuDNN'} {torch.backends.cudnn.version()}"
    return f"PyTorch {torch.__version__} with {library} on {torch.cuda.get_device_name(device)}"


def run_race(bundle: Bundle, index: int, host: Host, device: str) -> dict[str, Any]:
    """The seconds of one call of "ours" and of the "peer", or a "failure" if the results differ."""
    case, layer = bundle.case(index), bundle.manifest["cases"][index]["layer"]
    dtype, result = _TYPES[layer["dtype"]], layer["result"]
    memory_format = torch.channels_last if layer["channels_last"] else torch.contiguous_format
    torch.manual_seed(index)
    tensors = {
        name: torch.randn(shape, device=device).to(dtype, memory_format=memory_format)
        for name, shape in layer["shapes"].items()
    }

    def in_memory_order(tensor: torch.Tensor) -> torch.Tensor:
        return (tensor.permute(0, 2, 3, 1) if layer["channels_last"] else tensor).flatten()

    operands = {name: in_memory_order(tensors[name]).cpu().numpy() for name in tensors if name != result}
    ours = bind(case, host, operands)
    ours.start()
    found = torch.from_numpy(ours.read(result)[:-GUARD_BYTES]).view(dtype).to(device)

    # Our f32 keeps all its bits, so the peer's must too. Its search for the quickest algorithm can wait.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = False
    expected = in_memory_order(_convolve(layer, {name: tensor.float() for name, tensor in tensors.items()}))
    error = float((found - expected).abs().max() / expected.abs().max())
    if not error <= TOLERANCE:
        return {"failure": f"the result differs from PyTorch's in f32 by {error:.3g} of the largest value"}

    torch.backends.cudnn.benchmark = True
    wait_for_peer = torch.cpu.synchronize if device == "cpu" else lambda: torch.cuda.synchronize(device)
    contenders = {"ours": (ours.start, host.wait), "peer": (lambda: _convolve(layer, tensors), wait_for_peer)}
    rounds = [{name: _seconds(*contender) for name, contender in contenders.items()} for _ in range(ROUNDS)]
    return {name: min(times[name] for times in rounds) for name in contenders}


def _convolve(layer: Mapping[str, Any], tensors: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """The gradients go through the op that autograd calls, asked for one result."""
    x, w, dy = tensors["input"], tensors["filter"], tensors["output"]
    settings = (layer["stride"], layer["padding"], [1, 1], False, [0, 0], 1)
    if layer["result"] == "output":
        return torch.convolution(x, w, None, *settings)
    wanted = [name == layer["result"] for name in ("input", "filter", "bias")]
    return torch.ops.aten.convolution_backward(dy, x, w, None, *settings, wanted)[wanted.index(True)]


def _seconds(call: Callable[[], Any], wait: Callable[[], Any]) -> float:
    """The time of one call among many, after one that warms up."""
    call()
    wait()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    wait()
    return (time.perf_counter() - start) / CALLS
