"""A progress bar on standard error, for work that keeps a person waiting."""

from __future__ import annotations

import shutil
import sys
import threading
import time
from typing import Self

BAR_WIDTH = 24
QUIET_SECONDS = 0.5  # Work that ends sooner shows nothing.


class ProgressBar:
    """Shows only on a terminal or in a notebook, and wipes itself at the end. Any thread may advance it."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._is_watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._start, self._shown, self._lock = time.monotonic(), "", threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r" + " " * len(self._shown), end="\r", file=sys.stderr, flush=True)

    def advance(self) -> None:
        with self._lock:
            self._done += 1
            seconds = time.monotonic() - self._start
            if not self._is_watched or seconds < QUIET_SECONDS:
                return
            bar = ("#" * (BAR_WIDTH * self._done // self._total)).ljust(BAR_WIDTH, ".")
            line = f"{self._title} [{bar}] {self._done}/{self._total}, {seconds:.0f} s"
            self._shown = line[: shutil.get_terminal_size().columns - 1]
            print("\r" + self._shown, end="", file=sys.stderr, flush=True)
