"""What the tuner prints: its progress, the table of default against tuned, and the stored records."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Protocol

from miopen_ir.errors import Error
from miopen_ir.tuning.records import Record, Trial, TuningResult
from miopen_ir.tuning.search import Event, Job, Settings
from miopen_ir.tuning.session import Listener, tune_jobs


class Entry(Protocol):
    """A problem of a workload, or a layer of a model."""

    @property
    def text(self) -> str: ...

    @property
    def count(self) -> int: ...


def tune_and_show(
    entries: Sequence[Entry],
    jobs: Sequence[Job],
    settings: Settings,
    database: str | None,
    scheduler: str | None = None,
) -> list[TuningResult | Error]:
    """Tunes the job of each entry. The table of those that have ended is printed even after Ctrl-C."""
    progress = Progress(entries, settings.budget)
    try:
        return tune_jobs(jobs, settings, database, scheduler, progress)
    finally:
        if progress.ends:
            print("\n".join(table(entries, progress.ends)), flush=True)


class Progress(Listener):
    """One line on standard error for each trial, with an estimate of the time left."""

    def __init__(self, entries: Sequence[Entry], budget: float) -> None:
        self.ends: dict[int, TuningResult | Error] = {}
        self._entries, self._budget = entries, budget
        self._devices = 1
        self._began: dict[int, float] = {}
        self._durations: list[float] = []
        self._last_end = time.monotonic()
        self._searching: set[int] = set()

    def capacity(self, devices: int) -> None:
        if self._devices and not devices:
            print("waiting for a Dask worker to join the scheduler", file=sys.stderr)
        self._devices = devices

    def hear(self, job: int, event: Event) -> None:
        place, now = f"[{job + 1}/{len(self._entries)}]", time.monotonic()
        if job not in self._began:
            self._began[job] = self._last_end
            print(place, self._entries[job].text, file=sys.stderr)
        line = f"{place}   {_describe(event)}"
        if isinstance(event, Trial):
            self._searching.add(job)
        elif isinstance(event, TuningResult | Error):
            self.ends[job], self._last_end = event, now
            if job in self._searching:  # A job that was tuned already says nothing about the others' time.
                self._durations.append(now - self._began[job])
        if not isinstance(event, str) and len(self.ends) < len(self._entries):
            line += f" (about {_duration(self.seconds_left())} left)"
        print(line, file=sys.stderr, flush=True)

    def seconds_left(self) -> float:
        """A problem is expected to take the mean time of those before it, or at first the whole budget."""
        each = sum(self._durations) / len(self._durations) if self._durations else self._budget
        now = time.monotonic()
        waiting = [job for job in range(len(self._entries)) if job not in self.ends]
        work = sum(max(0.0, each - (now - self._began.get(job, now))) for job in waiting)
        return work / max(1, min(self._devices, len(waiting)))


def _describe(event: Event) -> str:
    if isinstance(event, Trial):
        parts: list[str] = [event.outcome]
        if event.seconds:
            parts.append(f"{event.seconds * 1e3:.3f} ms")
        if event.note:
            parts.append(event.note)
        if event.outcome == "won":
            parts.append(f"{event.default_seconds / event.seconds:.2f}x the default")
        return f"{event.perf_config}: {', '.join(parts)}"
    if isinstance(event, TuningResult):
        verdict = f"tuned, {event.speedup:.2f}x" if event.tuned else "the default stands"
        return f"{verdict}; {event.tried} of {event.candidates} candidates tried"
    return event if isinstance(event, str) else f"not tuned: {event}"


def _duration(seconds: float) -> str:
    minutes = seconds / 60
    if minutes < 2:
        return f"{math.ceil(seconds)} s"
    hours = minutes / 60
    return f"{minutes:.0f} min" if hours < 2 else f"{hours:.1f} h"


def table(entries: Sequence[Entry], ends: dict[int, TuningResult | Error]) -> Iterator[str]:
    """The lines of the table of default against tuned. Its total weighs each problem by its count."""
    yield " count default ms   tuned ms speedup   tried  problem, and the winner's perf_config"
    default = tuned = 0.0
    for index, end in sorted(ends.items()):
        entry = entries[index]
        if isinstance(end, Error):
            yield f"{entry.count:>6} {'-':>10} {'-':>10} {'-':>7} {'FAILED':>7}  {entry.text}"
            continue
        yield (
            f"{entry.count:>6} {end.default_seconds * 1e3:>10.3f} {end.seconds * 1e3:>10.3f} "
            f"{end.speedup:>6.2f}x {f'{end.tried}/{end.candidates}':>7}  {entry.text}"
        )
        yield f"{'':>46}  {end.perf_config if end.tuned else 'the default stands'}"
        default += entry.count * end.default_seconds
        tuned += entry.count * end.seconds
    if tuned:
        yield f"{'total':>6} {default * 1e3:>10.3f} {tuned * 1e3:>10.3f} {default / tuned:>6.2f}x"


def record_lines(records: Sequence[Record]) -> Iterator[str]:
    """The lines of `--list`: a heading for each device, and two lines for each of its records."""

    def device_of(record: Record) -> str:
        return f"{record.key.device} ({record.key.driver}), {record.key.target}"

    in_order = sorted(records, key=lambda record: (device_of(record), record.key))
    for device, its_records in groupby(in_order, device_of):
        yield device
        for record in its_records:
            options = f" [{record.key.options}]" if record.key.options else ""
            day = record.date.partition("T")[0]
            retired = f", retired: {record.retired}" if record.retired else ""
            yield f"  {record.key.problem}{options}"
            yield (
                f"    {record.perf_config}  {record.seconds * 1e3:.3f} ms, "
                f"{record.speedup:.2f}x the default, {day}{retired}"
            )
