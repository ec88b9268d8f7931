"""The guard against running kernels in a forked child, where they would wait forever for missing threads."""

from __future__ import annotations

import os

from miopen_ir.errors import DeviceError

_driver_started = False
_forked_after_start = False


def note_driver_started() -> None:
    """Records that this process may now have a driver's threads."""
    global _driver_started
    _driver_started = True


def refuse_after_fork() -> None:
    """Call this before taking any lock, because the child may have inherited the lock in its taken state."""
    if _forked_after_start:
        raise DeviceError(
            "this process was forked after OpenCL had started, and the driver's threads do not survive a "
            "fork; start workers with multiprocessing.get_context('spawn')"
        )


def _note_fork() -> None:
    global _forked_after_start
    _forked_after_start = _driver_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
