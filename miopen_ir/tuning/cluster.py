"""Spreads searches over Dask workers. Each tunes on its own device, and reports its trials as they end."""

from __future__ import annotations

import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from miopen_ir.errors import Error
from miopen_ir.tuning.records import History, Key, Trial, TuningResult, row_values
from miopen_ir.tuning.search import Event, Job, Searcher, Settings

CONNECT_SECONDS = 10
_POLL_SECONDS = 0.1
_SECONDS_BETWEEN_WORKER_COUNTS = 5.0


@dataclass(frozen=True)
class _Task:
    """One job, as a worker gets it. Its device is not known yet, so it carries the history of every one."""

    topic: str
    index: int
    job: Job
    settings: Settings
    histories: Mapping[Key, History]

    def __call__(self) -> tuple[list[Trial], TuningResult | Error]:
        """Reports each trial as a message, and also returns them all, since messages can arrive late."""
        from distributed import get_worker

        trials = []

        def report(event: Trial | str) -> None:
            if isinstance(event, Trial):
                trials.append(event)
            message = event if isinstance(event, str) else row_values(event)
            get_worker().log_event(self.topic, [self.index, message])

        with closing(Searcher(self.settings)) as searcher:
            try:
                return trials, searcher.search(self.job, lambda: self.histories, report)
            except Error as error:
                return trials, error


def search_on_cluster(
    address: str,
    jobs: Sequence[Job],
    settings: Settings,
    histories: Callable[[Job], Mapping[Key, History]],
    on_event: Callable[[int, Event], None],
    on_capacity: Callable[[int], None],
) -> None:
    """Runs the jobs through the scheduler at `address`. `on_capacity` hears how many workers there are.

    When a worker dies, Dask gives its job to another. The trials that it had reported are kept.
    """
    topic = f"miopen-tune-{uuid.uuid4().hex}"
    messages: SimpleQueue[Any] = SimpleQueue()
    heard: dict[int, set[Trial]] = defaultdict(set)

    def pass_on(index: int, event: Trial | str) -> None:
        """Hands on each trial once, though it comes both as a message and with the result."""
        if index in running and event not in heard[index]:
            if isinstance(event, Trial):
                heard[index].add(event)
            on_event(index, event)

    with _connect(address) as client:
        client.subscribe_topic(topic, lambda event: messages.put(event[1]))
        running = {
            index: client.submit(_Task(topic, index, job, settings, histories(job)), key=f"{topic}-{index}")
            for index, job in enumerate(jobs)
        }
        next_count = 0.0
        while running:
            if time.monotonic() >= next_count and client.status == "running":
                next_count = time.monotonic() + _SECONDS_BETWEEN_WORKER_COUNTS
                with suppress(OSError):
                    on_capacity(len(client.nthreads()))
            with suppress(Empty):
                while True:
                    index, message = messages.get(timeout=_POLL_SECONDS)
                    pass_on(index, message if isinstance(message, str) else _read_trial(message))
            for index in [index for index, future in running.items() if future.done()]:
                try:
                    trials, end = running[index].result()
                except Exception as error:  # The worker raised it, or Dask did on losing the worker.
                    if running[index].cancelled():
                        raise Error(f"lost the scheduler at {address}; run again to resume") from None
                    trials, end = [], Error(f"the cluster could not run it: {type(error).__name__}: {error}")
                for trial in trials:
                    pass_on(index, trial)
                del running[index]
                on_event(index, end)


def _read_trial(values: Sequence[Any]) -> Trial:
    width = len(Key._fields)
    return Trial(Key(*values[:width]), *values[width:])


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise Error("tuning on a cluster needs Dask: pip install 'miopen-ir[cluster]'") from None
    if not address.strip():
        raise Error("the scheduler's address is empty")  # Dask would start a cluster of its own.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It logs what it then raises.
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot reach a Dask scheduler at {address}: {error}") from None
