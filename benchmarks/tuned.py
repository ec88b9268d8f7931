"""Default against tuned parameters: tunes a workload afresh, then races the two again in this process.

python benchmarks/tuned.py --commands-file FILE [--budget 30] [--only 1,4] [driver flags such as -n 8 -F 1]
"""

from __future__ import annotations

import sys
import tempfile
import time
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from miopen_ir.errors import Error
from miopen_ir.loader import load_problem
from miopen_ir.tools.cli import FAILURE, ArgumentParser, run_tool, seconds_argument
from miopen_ir.tools.tune_output import Progress
from miopen_ir.tools.workload_arguments import add_workload_arguments, select_workload
from miopen_ir.tuning.bench import alternate
from miopen_ir.tuning.records import TuningResult
from miopen_ir.tuning.search import DEFAULT_BUDGET, Job, Settings
from miopen_ir.tuning.session import Event, tune_jobs
from miopen_ir.verification import make_arrays
from miopen_ir.verification.running import TEST_SCALARS

STARTED = time.monotonic()
ROUNDS = (20, 200, 3.0)  # fewest, most, and the seconds to aim for


class Stopwatch(Progress):
    """Also keeps the longest time that a problem took."""

    longest, since = 0.0, None

    def hear(self, job: int, event: Event) -> None:
        super().hear(job, event)
        if isinstance(event, TuningResult | Error):
            now = time.monotonic()
            self.longest, self.since = max(self.longest, now - (self.since or STARTED)), now


def race_again(job: Job, result: TuningResult) -> tuple[float, float]:
    """The default's median seconds, and the winner's median speedup over rounds that run back to back."""
    arrays, timers = make_arrays(job.problem), []
    for config in dict.fromkeys([result.default_config, result.perf_config]):
        executable = load_problem(job.problem, replace(job.options, perf_config=config))
        prepared = executable.prepare(arrays) if job.options.constant_filter else None
        run = partial(executable.run, arrays, TEST_SCALARS, prepared)
        timers.append(lambda run=run: timeit.repeat(run, number=1, repeat=2)[1])
    times = alternate(timers, *ROUNDS)
    return median(times[0]), median(default / tuned for default, tuned in zip(times[0], times[-1]))


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def main() -> int:
    parser = ArgumentParser("tuned.py", __doc__ or "")
    add_workload_arguments(parser)
    parser.add_argument("--budget", type=seconds_argument, default=DEFAULT_BUDGET, help="seconds a problem")
    parser.add_argument("--only", type=numbers, metavar="N,N", help="these problems, counted from 1")
    parser.add_argument("--constant-filter", action="store_true")
    parser.add_argument("--tuning-db", help="keep the records here, and resume (default: a temporary file)")
    arguments, words = parser.parse_known_args()
    entries = select_workload(parser, arguments, words).entries
    if not all(1 <= number <= len(entries) for number in arguments.only or ()):
        parser.error(f"--only takes numbers from 1 to {len(entries)}")
    entries = [entries[number - 1] for number in arguments.only or ()] or entries
    jobs = [
        Job(e.problem, replace(e.command.options, constant_filter=arguments.constant_filter)) for e in entries
    ]
    with tempfile.TemporaryDirectory() as folder:
        database = arguments.tuning_db or Path(folder, "tuning.db")
        progress = Stopwatch(entries, arguments.budget)
        ends = tune_jobs(jobs, Settings(budget=arguments.budget), database, listener=progress)
    print("default ms   tuned ms speedup   tried  problem")
    speedups = []
    for entry, job, end in zip(entries, jobs, ends):
        if isinstance(end, Error):
            print(f"FAILED {entry.text}: {end}")
            continue
        seconds, speedup = race_again(job, end)
        speedups.append(speedup)
        print(
            f"{seconds * 1e3:10.3f} {seconds / speedup * 1e3:10.3f} {speedup:6.2f}x "
            f"{end.tried:3}/{end.candidates:<3}  {entry.text}\n    default {end.default_config}"
            + f"\n    winner  {end.perf_config}"
            * end.tuned,
            flush=True,
        )
    if speedups:
        print(
            f"Tuned against default: {geometric_mean(speedups):.3f}x, from {min(speedups):.3f}x to "
            f"{max(speedups):.3f}x; {sum(speedup > 1.1 for speedup in speedups)} of {len(speedups)} gain "
            f"over 10%. The longest search took {progress.longest:.1f} s."
        )
    return FAILURE if any(isinstance(end, Error) for end in ends) else 0


if __name__ == "__main__":
    sys.exit(run_tool(main))
