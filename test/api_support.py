"""What the tests of the Python calls share. The convolution here knows nothing of problems or layouts."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

TEST_FOLDER_ON_PATH = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})"
"""A line with which code for `python` can import the tests' helpers."""


def integers(*shape, dtype=np.float32, seed=0):
    """Small enough that every sum is exact."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def channels_last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def plain_conv(x, w, stride=1, padding=0, dilation=1, groups=1):
    rank = x.ndim - 2
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *np.broadcast_to(padding, (rank, 2))])
    size = (np.array(x.shape[2:]) - dilation * (np.array(w.shape[2:]) - 1) - 1) // stride + 1
    x = x.reshape(len(x), groups, -1, *x.shape[2:])
    w = w.astype(np.float64).reshape(groups, -1, *w.shape[1:])
    total = 0
    for tap in np.ndindex(w.shape[3:]):
        window = [slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in zip(tap, dilation, size, stride)]
        total = total + np.einsum("ngc...,gkc->ngk...", x[(..., *window)], w[(..., *tap)])
    return total.reshape(len(x), -1, *size)


def plain_gradient(function, shape, dy):
    """Of a linear function, one element at a time."""
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.array([np.sum(function(unit) * dy) for unit in units]).reshape(shape)


def python(code, *prefix, **variables):
    """Runs `code` in a new process, which must succeed. A variable set to None is removed."""
    environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
    command = [*prefix, sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


def torch_activation(torch, activation, x):
    name, *parameters = (activation,) if isinstance(activation, str) else activation
    if name == "gelu_tanh":
        return torch.nn.functional.gelu(x, approximate="tanh")
    return (torch.clip if name == "clip" else getattr(torch.nn.functional, name))(x, *parameters)
