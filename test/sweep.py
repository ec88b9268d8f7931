"""The long sweep behind `make sweep`: seeded random problems on both schedules, against the reference.

Each kernel runs on every kind of test data. One line is printed for each problem, and a summary at the end.
"""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

# The processes already fill the cores, so idle threads must not spin. NumPy reads these as it loads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("POCL_AFFINITY", "0")

from random_problems import KINDS_OF_DATA, random_options, random_problem

from miopen_ir.compiler import compile_problem
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.model.target import SourceLanguage
from miopen_ir.runtime import open_device
from miopen_ir.verification.running import run_and_verify

SCHEDULES = ("cpu", "gpu")


def schedules_of(device):
    """With MIOPEN_IR_DEVICE=native the kernels are C, which has no schedule for GPUs."""
    return ("cpu",) if device.target.language is SourceLanguage.C else SCHEDULES


def failures_of(seed):
    """A line for each way in which the seed's kernels are wrong. An exception counts as one."""
    try:
        return list(_check(seed))
    except Exception as error:
        return [f"{type(error).__name__}: {error}"]


def _check(seed):
    problem, device = random_problem(seed), open_device()
    for schedule in schedules_of(device):
        options = replace(random_options(seed, schedule), device=device.target)
        # Each kernel is its own program. Building several as one was measured to save almost nothing.
        executable = device.load(compile_problem(problem, options))
        kernel = f"{schedule} ({executable.function.perf_config})"
        if options.workspace_limit == 0 and executable.function.scratch_bytes:
            yield f"{kernel} uses scratch memory despite workspace_limit=0"
        for data, settings in KINDS_OF_DATA.items():
            report = run_and_verify(problem, executable, seed=seed, **settings)
            if not report.ok:
                yield f"{kernel} on {data}: {report.verdict}"


def seed_range(text):
    first, last = map(int, text.split(":"))
    if first >= last:
        raise ValueError
    return range(first, last)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=seed_range, metavar="FIRST:LAST", help="LAST itself is not included")
    parser.add_argument("--jobs", type=int, default=1, help="processes to run at once (default: 1)")
    arguments = parser.parse_args(words)
    seeds, start, failed = arguments.seeds, time.monotonic(), []
    # Unlike multiprocessing.Pool, this pool reports a process that a kernel has crashed.
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        for seed, failures in zip(seeds, pool.map(failures_of, seeds)):
            line = f"{seed:5}  {'FAILED' if failures else 'OK':6}  {problem_to_text(random_problem(seed))}"
            print(line, *failures, sep="\n       ", flush=True)
            if failures:
                failed.append(seed)
    print(
        f"{len(seeds) - len(failed)} of {len(seeds)} problems agree with the NumPy reference on each "
        f"schedule, on all data ({', '.join(KINDS_OF_DATA)}), in {time.monotonic() - start:.0f} s"
    )
    if failed:
        print("failed seeds:", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
