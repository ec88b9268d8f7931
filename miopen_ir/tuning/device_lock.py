"""Tuners on one host take turns at a device, since each would spoil the other's timings."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def sole_use(slot: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """Holds a lock file for the device `slot` within the block, and calls `on_wait` if it has to wait for it.

    The system drops the lock when its holder dies. Where there are no locks, tuning goes on without one.
    """
    name = f"miopen-ir-device-{hashlib.sha256(slot.encode()).hexdigest()[:16]}.lock"
    with ExitStack() as stack:
        with suppress(OSError, ImportError):
            import fcntl

            path = os.path.join(tempfile.gettempdir(), name)
            flags = os.O_RDONLY | os.O_NOFOLLOW
            # In a shared folder, Linux refuses O_CREAT for a file that another user has made.
            if not os.path.exists(path):
                flags |= os.O_CREAT
            file = os.open(path, flags, 0o644)
            stack.callback(os.close, file)
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(file, fcntl.LOCK_EX)
        yield
