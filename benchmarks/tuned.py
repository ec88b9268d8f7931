"""Default against tuned parameters: tunes a workload afresh, then races the two again in this process.

python benchmarks/tuned.py --commands-file FILE [--budget 30] [--only 1,4] [driver flags such as -n 8 -F 1]
"""

from __future__ import annotations

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from timing import race

from miopen_ir.errors import Error
from miopen_ir.loader import load_problem
from miopen_ir.tools.cli import FAILURE, ArgumentParser, run_tool, seconds_argument
from miopen_ir.tools.tune_output import Progress
from miopen_ir.tools.workload_arguments import add_workload_arguments, select_workload
from miopen_ir.tuning.search import DEFAULT_BUDGET, Job, Settings
from miopen_ir.tuning.session import tune_jobs
from miopen_ir.verification import make_arrays
from miopen_ir.verification.running import TEST_SCALARS


def race_again(job: Job, configs: set[str]) -> dict[str, float]:
    arrays, calls = make_arrays(job.problem), {}
    for config in configs:
        executable = load_problem(job.problem, replace(job.options, perf_config=config))
        prepared = executable.prepare(arrays) if job.options.constant_filter else None
        calls[config] = partial(executable.run, arrays, TEST_SCALARS, prepared)
    return race(calls)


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
        progress = Progress(entries, arguments.budget)
        ends = tune_jobs(jobs, Settings(budget=arguments.budget), database, listener=progress)
    print("default ms   tuned ms speedup   tried  problem")
    totals = [0.0, 0.0]
    for entry, job, end in zip(entries, jobs, ends):
        if isinstance(end, Error):
            print(f"FAILED {entry.text}: {end}")
            continue
        times = race_again(job, {end.default_config, end.perf_config})
        default, tuned = times[end.default_config] * 1e3, times[end.perf_config] * 1e3
        totals = [totals[0] + entry.count * default, totals[1] + entry.count * tuned]
        print(
            f"{default:10.3f} {tuned:10.3f} {default / tuned:6.2f}x "
            f"{end.tried:3}/{end.candidates:<3}  {entry.text}"
        )
        print(
            f"    default {end.default_config}" + f"\n    winner  {end.perf_config}" * end.tuned, flush=True
        )
    if totals[1]:
        print(
            f"{totals[0]:10.3f} {totals[1]:10.3f} {totals[0] / totals[1]:6.2f}x  in all, with repeats counted"
        )
    return FAILURE if any(isinstance(end, Error) for end in ends) else 0


if __name__ == "__main__":
    sys.exit(run_tool(main))
