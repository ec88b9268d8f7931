"""Progress on standard error, for work that keeps a person waiting."""

from __future__ import annotations

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import Self

BAR_WIDTH = 24
QUIET_SECONDS = 0.5  # Work that ends sooner shows nothing.
QUIET_SERIES_SECONDS = 2.0  # A series takes longer to show, so that a few single calls stay silent.
SERIES_GAP_SECONDS = 1.0  # A longer pause ends a series.


class StatusLine:
    """Shows only on a terminal or in a notebook, and wipes itself at the end."""

    def __init__(self) -> None:
        self._is_watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._shown = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r" + " " * len(self._shown), end="\r", file=sys.stderr, flush=True)

    def show(self, line: str) -> None:
        if self._is_watched:
            self._shown = line[: shutil.get_terminal_size().columns - 1]
            print("\r" + self._shown, end="", file=sys.stderr, flush=True)


class ProgressBar(StatusLine):
    """For work with a known number of steps. Any thread may advance it."""

    def __init__(self, title: str, total: int) -> None:
        super().__init__()
        self._title, self._total, self._done = title, total, 0
        self._start, self._lock = time.monotonic(), threading.Lock()

    def advance(self) -> None:
        with self._lock:
            self._done += 1
            seconds = time.monotonic() - self._start
            if seconds >= QUIET_SECONDS:
                bar = ("#" * (BAR_WIDTH * self._done // self._total)).ljust(BAR_WIDTH, ".")
                self.show(f"{self._title} [{bar}] {self._done}/{self._total}, {seconds:.0f} s")


class Series:
    """For steps that follow each other closely, where nobody knows how many will come.

    The user's code runs between them and may print, so each step wipes its own line.
    """

    def __init__(self, title: str) -> None:
        self._title, self._steps, self._seconds, self._latest_end = title, 0, 0.0, -inf

    @contextmanager
    def step(self) -> Iterator[None]:
        start = time.monotonic()
        if start - self._latest_end > SERIES_GAP_SECONDS:
            self._steps, self._seconds = 0, 0.0
        self._steps += 1
        with StatusLine() as status:
            if self._seconds >= QUIET_SERIES_SECONDS:
                status.show(f"{self._title} {self._steps}, {self._seconds:.0f} s so far")
            yield
        self._latest_end = time.monotonic()
        self._seconds += self._latest_end - start
