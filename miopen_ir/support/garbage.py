"""Keeps Python's collector of cycles from slowing the compiler down."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Pauses the collector while IR is built, because it would scan the same live ops over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def collecting_garbage_afterwards() -> Iterator[None]:
    """Pauses the collector, and then frees the IR that the block has dropped. It scans only new objects."""
    with without_garbage_collection():
        yield
        gc.collect(0)
