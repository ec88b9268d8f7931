"""Timing on a machine whose speed drifts: contenders alternate, and each keeps its best round."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

PAUSE = 0.03


def settle() -> None:
    """Waits until the last library's threads have stopped spinning. ONNX Runtime's outlast one pause."""
    time.sleep(PAUSE - 0.01)
    for _ in range(50):
        start = time.process_time()
        time.sleep(0.01)
        if time.process_time() - start < 0.001:
            return


def race(calls: Mapping[str, Callable[[], Any]], rounds: int = 10) -> dict[str, float]:
    """The best seconds of each call. Each timed call follows one that warms up."""
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            settle()
            call()
            start = time.perf_counter()
            call()
            best[name] = min(best[name], time.perf_counter() - start)
    return best
