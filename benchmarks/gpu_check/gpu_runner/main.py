"""Runs a bundle on a GPU: checks its kernels, races them against PyTorch, and writes a report."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from gpu_runner.bundle import Bundle, build
from gpu_runner.checking import run_check
from gpu_runner.hosts import CudaHost, Host, OpenCLHost
from gpu_runner.report import Report
from gpu_runner.workers import Outcome, run_jobs

ROUTES = {"opencl": OpenCLHost, "cuda": CudaHost}  # in the order in which they are tried
MOST_PROCESSES = 8  # Each takes some hundred MB of the GPU's memory.

# By these shares of the time, the checks and then the builds for the races must give way to the races.
_END_OF_CHECKS, _END_OF_BUILDS = 0.6, 0.75


class CannotRun(Exception):
    """Its message tells the user what is missing."""


def positive(kind: type) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < kind(text) < float("inf"):
            raise ValueError(text)
        return kind(text)

    return positive_number


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--report", type=Path, default=Path("gpu-report.md"), metavar="FILE", help="default: %(default)s")
    add("--minutes", type=positive(float), default=10, help="stop and report by then (default: 10)")
    add("--route", choices=list(ROUTES), help="default: OpenCL if a driver offers a GPU, and else CUDA")
    add("--torch-device", default="cuda", metavar="NAME", help="where the peer runs (default: cuda)")
    processes = min(os.cpu_count() or 1, MOST_PROCESSES)
    add("--jobs", type=positive(int), default=processes, help="processes at once (default: %(default)s)")


def find_host(routes: Sequence[str]) -> Host:
    reasons = []
    for route in routes:
        try:
            return _host(route)
        except Exception as error:  # Each library has errors of its own for a missing driver.
            reasons.append(f"{route}: {' '.join(str(error).split())}")
    raise CannotRun(
        f"found no GPU ({'; '.join(reasons)}). "
        "It takes PyOpenCL with the GPU's OpenCL driver, or CuPy with an NVIDIA card"
    )


def run_bundle(path: Path, arguments: argparse.Namespace, started: float) -> int:
    """Returns the exit status. `started` is the `time.monotonic` from which the minutes count."""
    manifest = Bundle(path).manifest
    if arguments.route not in (None, *manifest["languages"]):
        raise CannotRun(
            f"the bundle has no {arguments.route}, as it is for {manifest['facts']['Compiled for']}"
        )
    host = find_host([arguments.route] if arguments.route else manifest["languages"])
    facts = {"Device": f"{host.name}, {host.units} compute units", "Route": f"{host.language}, {host.driver}"}
    report = Report(manifest["cases"], facts | manifest["facts"])
    report.outcomes |= {index: case for index, case in enumerate(report.cases) if "failure" in case}
    arguments.report.write_text(str(report), "utf-8")  # A path that cannot be written should fail at once.
    try:
        _run_cases(path, host.language, report, arguments, started + 60 * arguments.minutes)
    except KeyboardInterrupt:
        report.facts["Stopped"] = "by Ctrl-C"
    report.facts["Took"] = f"{time.monotonic() - started:.0f} s, of at most {60 * arguments.minutes:g}"
    arguments.report.write_text(str(report), "utf-8")
    print(f"{report.summary()}\nThe whole report is in {arguments.report}.")
    return 0 if report.ok else 1


def _run_cases(path: Path, route: str, report: Report, arguments: argparse.Namespace, end: float) -> None:
    start = time.monotonic()

    def run(action: Callable[..., Outcome], cases: list[int], processes: int, share_of_time: float) -> None:
        work, deadline = partial(_in_worker, action, path, route), start + share_of_time * (end - start)
        waiting = [index for index in cases if index not in report.outcomes]
        for done, (index, outcome) in enumerate(run_jobs(work, waiting, processes, deadline), start=1):
            if action is not _build or "failure" in outcome:
                report.outcomes[index] = outcome
            if "failure" in outcome or done % 25 == 0:
                verdict = outcome.get("failure", "ok").partition("\n")[0]
                print(f"{done} of {len(waiting)}: case {index}: {verdict}", file=sys.stderr)

    races = report.races
    try:
        from gpu_runner.racing import describe_peer, run_race

        report.facts["Peer"] = describe_peer(arguments.torch_device)
    except Exception as error:  # The checks need no peer, so whatever ails PyTorch must not stop them.
        report.facts["Peer"], races = f"none, so there were no races: {error}", []
    print(f"running {len(report.checks)} checks, and then {len(races)} races", file=sys.stderr)
    run(run_check, report.checks, arguments.jobs, _END_OF_CHECKS if races else 1)
    if races:
        # A race needs the GPU to itself. Builds do not, and CuPy and PyOpenCL keep what they make on disk.
        run(_build, races, arguments.jobs, _END_OF_BUILDS)
        run(partial(run_race, device=arguments.torch_device), races, 1, 1)


@cache
def _host(route: str) -> Host:
    return ROUTES[route]()


def _in_worker(action: Callable[..., Outcome], path: Path, route: str, index: int) -> Outcome:
    return action(Bundle(path), index, _host(route))


def _build(bundle: Bundle, index: int, host: Host) -> Outcome:
    build(bundle.case(index), host)
    return {}


def main() -> None:
    """The bundle's own entry point."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_run_flags(parser)
    try:
        sys.exit(run_bundle(Path(sys.argv[0]), parser.parse_args(), time.monotonic()))
    except (CannotRun, OSError) as error:
        sys.exit(f"error: {error}")
