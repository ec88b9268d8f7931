"""Reads a bundle: a zip file with compiled cases, and with this package to run them.

manifest.json     what it was compiled for, and a few words on each case
cases/N.json      a case's source in each language, its launch plan, and the bytes of each buffer
cases/N.npz       for a check: its buffers before the run, and the values that it accepts afterwards
values.npz        for each narrow type, the number that each code stands for, since NumPy lacks some types
"""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpu_runner.hosts import BoundFunction, Host

POISON = 0xFF
"""Fills what a kernel must not rely on. As a float it is NaN."""

GUARD_BYTES = 256
"""This much poison follows each buffer, so that a write past its end shows."""


class Bundle:
    def __init__(self, path: Path) -> None:
        self._archive = zipfile.ZipFile(path)
        self.manifest = json.loads(self._archive.read("manifest.json"))

    def case(self, index: int) -> dict[str, Any]:
        return json.loads(self._archive.read(f"cases/{index}.json"))

    def arrays(self, name: str) -> Mapping[str, np.ndarray]:
        return np.load(io.BytesIO(self._archive.read(f"{name}.npz")))


def build(case: Mapping[str, Any], host: Host) -> Any:
    return host.build(case["sources"][host.language], case["plan"]["build_options"])


def bind(case: Mapping[str, Any], host: Host, given: Mapping[str, np.ndarray]) -> BoundFunction:
    """The case's function on the device. A buffer that is not `given` starts as poison."""
    buffers = {name: np.full(size + GUARD_BYTES, POISON, np.uint8) for name, size in case["bytes"].items()}
    for name, array in given.items():
        buffers[name][:-GUARD_BYTES] = array.reshape(-1).view(np.uint8)
    (function,) = case["plan"]["functions"]
    return BoundFunction(host, build(case, host), function, buffers, case["scalars"])
