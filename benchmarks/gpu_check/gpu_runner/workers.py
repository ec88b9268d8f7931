"""Runs jobs in other processes, so that a kernel that crashes or hangs costs only its own case.

After a fault, CUDA refuses every later call of the process. So a worker that has failed is replaced.
"""

from __future__ import annotations

import multiprocessing
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

Outcome = dict[str, Any]
Work = Callable[[int], Outcome]

SECONDS_FOR_A_JOB = 90


def run_jobs(
    work: Work, jobs: Iterable[int], processes: int, deadline: float, patience: float = SECONDS_FOR_A_JOB
) -> Iterator[tuple[int, Outcome]]:
    """Yields each job with its outcome, until `time.monotonic` reaches `deadline`.

    A job that raises, crashes or takes longer than `patience` seconds gets an outcome with a "failure".
    """
    waiting, busy = deque(jobs), list[_Worker]()
    try:
        while (waiting or busy) and time.monotonic() < deadline:
            while waiting and len(busy) < processes:
                busy.append(_Worker(work))
                busy[-1].begin(waiting.popleft())
            next_due = min(deadline, *(worker.began + patience for worker in busy))
            wait([worker.pipe for worker in busy], max(next_due - time.monotonic(), 0))
            for worker in list(busy):
                if (outcome := worker.outcome(patience)) is None:
                    continue
                yield worker.job, outcome
                if waiting and "failure" not in outcome:
                    worker.begin(waiting.popleft())
                else:
                    worker.stop()
                    busy.remove(worker)
    finally:
        for worker in busy:
            worker.stop()


class _Worker:
    def __init__(self, work: Work) -> None:
        context = multiprocessing.get_context("spawn")  # No GPU driver survives a fork.
        self.pipe, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(work, other_end), daemon=True)
        self._process.start()
        other_end.close()

    def begin(self, job: int) -> None:
        self.job, self.began = job, time.monotonic()
        self.pipe.send(job)

    def outcome(self, patience: float) -> Outcome | None:
        """None while the job is still running."""
        if not self.pipe.poll():
            is_late = time.monotonic() >= self.began + patience
            return {"failure": f"it had not finished after {patience:g} s"} if is_late else None
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.stop()
            return {"failure": f"its process ended with the status {self._process.exitcode}"}

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(work: Work, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and stops its workers.
    while True:
        job = pipe.recv()
        try:
            pipe.send(work(job))
        except Exception as error:
            pipe.send({"failure": f"{type(error).__name__}: {error}"})
