"""Keeps a driver from changing what signals do to the program that calls us."""

from __future__ import annotations

import ctypes
import signal
from collections.abc import Iterator
from contextlib import contextmanager

_libc = ctypes.CDLL(None)

# The processor raises these in the thread that is at fault, so blocking them would only hide the cause.
_FAULTS = {
    signal.SIGABRT,
    signal.SIGBUS,
    signal.SIGFPE,
    signal.SIGILL,
    signal.SIGSEGV,
    signal.SIGSYS,
    signal.SIGTRAP,
}


class _Action(ctypes.Structure):
    """C's `struct sigaction`. Only the handler is read; the rest is saved and restored as it is."""

    _fields_ = (("handler", ctypes.c_void_p), ("mask_and_flags", ctypes.c_char * 256))


class _Symbol(ctypes.Structure):
    """C's `Dl_info`, which says what library an address lies in."""

    _fields_ = tuple((name, ctypes.c_void_p) for name in ("file", "library", "name", "address"))


@contextmanager
def keeping_signal_handlers() -> Iterator[None]:
    """Undoes the signal handlers that a library installs within the block. It works in any thread.

    LLVM, on which most drivers build, takes over fifteen signals. Its handler swallows SIGUSR1, and at any
    other signal it resets all fifteen to what they were when it started. It installs them again only after
    that handler has run, so once they are undone, they stay away.
    """
    before = {number: _action_of(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        for number, action in before.items():
            handler = _action_of(number).handler
            if handler != action.handler and _is_a_librarys(handler) and not _driver_may_keep(number):
                _libc.sigaction(number, ctypes.byref(action), None)


@contextmanager
def starting_threads_without_signals() -> Iterator[None]:
    """Threads that start within the block never receive signals, and nor do the processes that they start.

    A terminal sends Ctrl-C, and a job scheduler its warning, to every process of the job. That includes the
    linker that one of PoCL's threads is waiting for, and PoCL aborts the program if the linker dies.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - _FAULTS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _action_of(number: int) -> _Action:
    action = _Action()
    _libc.sigaction(number, None, ctypes.byref(action))
    return action


def _is_a_librarys(handler: int | None) -> bool:
    """False for the default, for "ignore", and for a handler that another Python thread has set meanwhile."""
    interpreter = _library_at(ctypes.cast(ctypes.pythonapi.Py_IsInitialized, ctypes.c_void_p).value)
    return _library_at(handler) not in (None, interpreter)


def _library_at(address: int | None) -> int | None:
    symbol = _Symbol()
    return symbol.library if _libc.dladdr(ctypes.c_void_p(address), ctypes.byref(symbol)) else None


def _driver_may_keep(number: int) -> bool:
    """In OpenCL C, an integer division by zero must not trap. PoCL sees to that with a handler of SIGFPE."""
    return number == signal.SIGFPE and signal.getsignal(number) in (signal.SIG_DFL, None)
