"""Remarks: what a pass says about a choice that it made. They change nothing, and need no listener."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.ir import Operation

Listener = Callable[[Operation, str], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def remark(op: Operation, message: str) -> None:
    if (listener := _listener.get()) is not None:
        listener(op, message)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Tells `listener` of each remark that is made inside."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
