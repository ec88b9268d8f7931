"""Tuners on one host take turns at a device, since each would spoil the other's timings."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def sole_use(slot: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """The system drops the lock when its holder dies. Where there are no locks, tuning goes on without."""
    name = f"miopen-ir-device-{hashlib.sha256(slot.encode()).hexdigest()[:16]}.lock"
    with ExitStack() as stack:
        with suppress(OSError, ImportError):
            import fcntl

            path = os.path.join(tempfile.gettempdir(), name)
            # Asking to create a file that another user has made is refused in a shared folder.
            file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_CREAT * (not os.path.exists(path)), 0o644)
            stack.callback(os.close, file)
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(file, fcntl.LOCK_EX)
        yield
