"""A hash of the compiler's source, which tells one version's kernels and timings from another's."""

from __future__ import annotations

import hashlib
import os
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]

# The parts of the package that have no say in what a kernel looks like.
_NOT_THE_COMPILER = {
    "api",
    "explain",
    "loader.py",
    "runtime",
    "support",
    "tools",
    "torch",
    "tuning",
    "verification",
    "workloads",
}


@cache
def compiler_fingerprint() -> str:
    """Changes with any source file of the compiler, so that an upgrade or an edit gets new kernels."""
    digest = hashlib.sha256()
    for folder, subfolders, files in os.walk(PACKAGE, followlinks=True):
        skipped = _NOT_THE_COMPILER if Path(folder) == PACKAGE else set()
        subfolders[:] = sorted(set(subfolders) - skipped - {"__pycache__"})
        for name in sorted(set(files) - skipped):
            if name.endswith(".py"):
                digest.update(name.encode() + b"\0" + Path(folder, name).read_bytes())
    return digest.hexdigest()
