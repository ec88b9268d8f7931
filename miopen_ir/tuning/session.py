"""Tuning a list of problems, here or on a cluster. Only this process writes the database."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from miopen_ir.errors import Error
from miopen_ir.support.files import FilePath
from miopen_ir.tuning.journal import Journal
from miopen_ir.tuning.lookup import default_database, use_in_this_process
from miopen_ir.tuning.records import Trial, TuningResult
from miopen_ir.tuning.search import Event, Job, Searcher, Settings


class Listener:
    """Is told how a run goes. This base class ignores it all."""

    def capacity(self, devices: int) -> None:
        """Is told how many jobs can run at once."""

    def hear(self, job: int, event: Event) -> None:
        """Is told of an event of the job with this index, after the event has gone to the database."""


def tune_jobs(
    jobs: Sequence[Job],
    settings: Settings,
    database: FilePath | None = None,
    scheduler: str | None = None,
    listener: Listener | None = None,
) -> list[TuningResult | Error]:
    """Tunes each job, and returns its result or its error. One that fails does not stop the rest.

    This process uses the winners from then on, even if they went to another database than the default one.
    """
    path = default_database() if database is None else database
    is_default = os.path.realpath(path) == os.path.realpath(default_database())
    journal, audience = Journal(path), listener or Listener()
    ends: dict[int, TuningResult | Error] = {}

    def on_event(index: int, event: Event) -> None:
        if isinstance(event, Trial | TuningResult):
            journal.add(event)
        if isinstance(event, TuningResult):
            in_default_database = is_default and journal.holds(event.key)
            unstored_winner = event.perf_config if event.tuned and not in_default_database else None
            use_in_this_process(event.key, unstored_winner)
        if isinstance(event, TuningResult | Error):
            ends[index] = event
        audience.hear(index, event)

    if scheduler is not None:
        from miopen_ir.tuning.cluster import search_on_cluster

        search_on_cluster(scheduler, jobs, settings, journal.histories, on_event, audience.capacity)
    else:
        with closing(Searcher(settings)) as searcher:
            searcher.machine()  # If there is no device, this gives one error and not one for each job.
            for index, job in enumerate(jobs):
                end: TuningResult | Error
                try:
                    end = searcher.search(job, partial(journal.histories, job), partial(on_event, index))
                except Error as error:
                    end = error
                on_event(index, end)
    return [ends[index] for index in range(len(jobs))]
