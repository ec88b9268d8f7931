"""An object in a process of its own. It gets another core, and if it crashes or hangs it takes nothing along.

It is a plain subprocess. `multiprocessing` would import the caller's script again, and cannot be used
from a Dask worker.
"""

from __future__ import annotations

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

from miopen_ir.errors import Error

# A request is (class, method, arguments). A reply is ("returned", value) or ("raised", error).
_ENDED: tuple[str, object] = ("ended", None)  # stands in for a message when the pipe has closed
_LONGEST_WAIT = 1e6  # seconds; the system's timers overflow on much more


class WorkerCrashed(Error):
    """The process ended before it replied."""


class WorkerHung(Error):
    """The process did not reply in time, and has been killed."""


class Worker:
    """A handle on the process, which holds one instance of `served`. A call starts it if need be."""

    def __init__(self, served: type) -> None:
        self._served = served
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None

    def call(self, limit: float, method: str, *arguments: object) -> Any:
        """Runs a method of the instance for at most `limit` seconds."""
        process = self._process or self._start()
        assert process.stdin is not None
        with suppress(OSError, ValueError):  # If the process has ended, that is noticed below.
            pickle.dump((self._served, method, arguments), process.stdin)
            process.stdin.flush()
        try:
            kind, value = self._replies.get(timeout=min(max(limit, 0), _LONGEST_WAIT))
        except Empty:
            self.close()
            raise WorkerHung(f"no answer within {limit:.3g} s") from None
        if kind == "ended":
            cause = self._cause_of_end(process)
            self.close()
            raise WorkerCrashed(cause)
        if kind == "raised":
            raise value
        return value

    def close(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        _kill_with_children(process.pid)
        process.kill()
        with suppress(subprocess.TimeoutExpired):  # A driver may hold on to a killed process.
            process.wait(1)
        with suppress(OSError):
            assert process.stdin is not None
            process.stdin.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self) -> subprocess.Popen[bytes]:
        try:
            self._folder = tempfile.mkdtemp(prefix="miopen-ir-worker-")
            # The drivers' own caches would keep every candidate of a tuner forever.
            environment = os.environ | dict.fromkeys(("POCL_CACHE_DIR", "CUDA_CACHE_PATH"), self._folder)
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
            # After a verification, NumPy's idle threads would still be spinning during the race.
            environment["OPENBLAS_NUM_THREADS"] = "1"
            with open(Path(self._folder, "log"), "wb") as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, self._folder],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=environment,
                    process_group=0,
                )
        except OSError as error:
            raise Error(f"cannot start a worker process: {error}") from None
        self._replies: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=_receive, args=(self._process.stdout, self._replies), daemon=True).start()
        return self._process

    def _cause_of_end(self, process: subprocess.Popen[bytes]) -> str:
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        status = process.returncode or 0
        cause = f"the process ended with status {status}"
        if status < 0:
            cause = f"the process ended on a signal ({signal.strsignal(-status)})"
        with suppress(OSError, IndexError):
            cause += ": " + Path(self._folder, "log").read_text(errors="replace").splitlines()[-1][:200]
        return cause


def _receive(stream: IO[bytes], messages: SimpleQueue[Any]) -> None:
    """Puts each message from the stream on the queue, and at last `_ENDED`."""
    with stream, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(stream))
    messages.put(_ENDED)


def _kill_with_children(worker: int) -> None:
    """Kills the worker's process group. Its only other members are the linkers that the driver starts."""
    with suppress(OSError, AttributeError):
        os.killpg(worker, signal.SIGKILL)


def _serve(folder: str) -> None:
    """The worker process's main function. It answers requests from standard input until that closes."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a kernel or a driver prints must not land among the replies.
    with suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A candidate that crashes leaves no core file.
    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        """Reads requests, and ends this process when its caller goes, even if a kernel never returns."""
        try:
            _receive(sys.stdin.buffer, requests)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    instance, reply = None, _ENDED
    while (request := requests.get()) is not _ENDED:
        served, method, arguments = request
        instance = instance or served()
        try:
            reply = ("returned", getattr(instance, method)(*arguments))
        except Error as error:
            reply = ("raised", error)
        with suppress(BrokenPipeError):
            pickle.dump(reply, replies)
            replies.flush()
    threading.Event().wait()  # `listen` cleans up and ends the process.


if __name__ == "__main__":
    _serve(sys.argv[1])
