"""`miopen-tune`: searches each problem's parameters, and looks after the database of winners."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import replace

from miopen_ir import runtime
from miopen_ir.errors import ArgumentError, DeviceError, Error
from miopen_ir.network.reading import is_onnx_path
from miopen_ir.support.files import write_whole
from miopen_ir.tools.cli import FAILURE, ArgumentParser, report, run_tool, seconds_argument
from miopen_ir.tools.tune_output import record_lines, tune_and_show
from miopen_ir.tools.workload_arguments import add_workload_arguments, select_workload
from miopen_ir.tuning.database import Database
from miopen_ir.tuning.exchange import read_records_to_merge, records_to_text
from miopen_ir.tuning.lookup import default_database
from miopen_ir.tuning.search import DEFAULT_BUDGET, DEFAULT_CANDIDATE_LIMIT, Job, Settings
from miopen_ir.workloads import Workload

_DESCRIPTION = """\
Searches for the fastest parameters of each problem, and stores those that are right and beat the default.

Problems are given as to miopen-driver. Given an ONNX model or an .mlir file, it tunes the fused layers that
miopen_ir.load runs, and times each within the whole model.

An interrupted run resumes, and a larger budget carries on."""
_USAGE = """%(prog)s BASE [FLAG VALUE]...
       %(prog)s --commands-file FILE [BASE] [FLAG VALUE]...
       %(prog)s MODEL [--shape NAME=1x3x224x224] [--function NAME] [--arch ARCH] [--winograd=false]
       %(prog)s --list | --export FILE | --merge FILE"""
_EXAMPLE = """
miopen-tune conv -n 8 -c 64 -H 56 -W 56 -k 64 -y 3 -x 3 -p 1 -q 1 -F 1
miopen-tune --commands-file training.log --budget 60
miopen-tune resnet50.onnx --budget 10
"""


def main(argv: Sequence[str] | None = None) -> int:
    return run_tool(lambda: _run(list(sys.argv[1:] if argv is None else argv)))


def _parser() -> ArgumentParser:
    parser = ArgumentParser("miopen-tune", _DESCRIPTION, _EXAMPLE, usage=_USAGE)
    add_workload_arguments(parser)
    search = parser.add_argument_group("searching")
    for flag, default, meaning in (
        ("--budget", DEFAULT_BUDGET, "for each problem or layer"),
        ("--candidate-limit", DEFAULT_CANDIDATE_LIMIT, "to build, time, verify and race one candidate"),
    ):
        help = f"{meaning} [{default:g}]"
        search.add_argument(flag, type=seconds_argument, default=default, metavar="SECONDS", help=help)
    search.add_argument("--constant-filter", action="store_true", help="tune for a filter prepared only once")
    search.add_argument("--retune", action="store_true", help="measure again what earlier runs have tried")
    search.add_argument(
        "--device", help="native, opencl or PLATFORM[:DEVICE] (default: for a model, as miopen_ir.load)"
    )
    search.add_argument("--scheduler", metavar="ADDRESS", help="spread the problems over a Dask cluster")
    database = parser.add_argument_group("the database")
    database.add_argument("--tuning-db", metavar="FILE", help="in place of tuning.db in the cache folder")
    instead = parser.add_argument_group("in place of searching").add_mutually_exclusive_group()
    instead.add_argument(
        "--emit-tuning-space", action="store_true", help="print the candidates' perf_configs"
    )
    instead.add_argument("--list", action="store_true", help="print the records")
    instead.add_argument("--export", metavar="FILE", help="write them as text (- is standard output)")
    instead.add_argument(
        "--merge",
        action="extend",
        nargs="+",
        metavar="FILE",
        help="add those of an export or another database",
    )
    return parser


def _run(argv: list[str]) -> int:
    parser = _parser()
    arguments, words = parser.parse_known_args(argv)
    if arguments.list or arguments.export is not None or arguments.merge:
        if words or arguments.commands_file:
            parser.error("--list, --export and --merge work on the whole database, and take no problem")
        _manage(arguments)
        return 0
    if any(word.endswith(".mlir") or is_onnx_path(word) for word in words):
        from miopen_ir.tools.tune_model import tune_model

        return tune_model(parser, arguments, words, _settings(arguments))
    workload = select_workload(parser, arguments, words)
    jobs = []
    for entry in workload.entries:
        options = replace(entry.command.options, perf_config=None)
        if arguments.constant_filter:
            options = replace(options, constant_filter=True)
        jobs.append(Job(entry.problem, options))
    if arguments.emit_tuning_space:
        _emit_spaces(workload, jobs, arguments.device)
        return FAILURE if workload.broken else 0
    return _tune(workload, jobs, arguments)


def _settings(arguments: argparse.Namespace) -> Settings:
    return Settings(
        budget=arguments.budget,
        candidate_limit=arguments.candidate_limit,
        retune=arguments.retune,
        device=arguments.device,
    )


def _tune(workload: Workload, jobs: list[Job], arguments: argparse.Namespace) -> int:
    ends = tune_and_show(
        workload.entries, jobs, _settings(arguments), arguments.tuning_db, arguments.scheduler
    )
    failures = [(entry, end) for entry, end in zip(workload.entries, ends) if isinstance(end, Error)]
    for entry, error in failures:
        report(f"{workload.source}:{entry.line}: error: {error}" if workload.source else str(error))
    return FAILURE if failures or workload.broken else 0


def _emit_spaces(workload: Workload, jobs: list[Job], device: str | None) -> None:
    from miopen_ir.compiler import tuning_space

    target = None
    try:
        target = runtime.open_device(device, prove=False).target
    except DeviceError:
        # If every job names its arch, and the user asked for no device, the candidates need none.
        if device is not None or not all(job.options.arch for job in jobs):
            raise
    for entry, job in zip(workload.entries, jobs):
        if len(jobs) > 1:
            print(f"# {entry.text}")
        assert not isinstance(job.problem, str)  # Only a model's layers are given as text.
        print("\n".join(tuning_space(job.problem, replace(job.options, device=target))))


def _manage(arguments: argparse.Namespace) -> None:
    """Does `--merge`, `--list` or `--export`."""
    database = Database(default_database() if arguments.tuning_db is None else arguments.tuning_db)
    if arguments.merge:
        offered = [record for path in arguments.merge for record in read_records_to_merge(path)]
        print(f"{database.path}: took {database.merge(offered)} of {len(offered)} records")
        return
    exists = os.path.exists(database.path)
    if not exists and arguments.tuning_db is not None:
        raise ArgumentError(f"there is no tuning database {database.path}")
    records = database.records() if exists else []
    if arguments.list:
        noun = "record" if len(records) == 1 else "records"
        print(f"{database.path}: {len(records)} {noun}", file=sys.stderr)
        sys.stdout.writelines(f"{line}\n" for line in record_lines(records))
    elif os.path.realpath(arguments.export) == os.path.realpath(database.path):
        raise ArgumentError(f"--export {arguments.export} would overwrite the database")
    else:
        write_whole(arguments.export, records_to_text(records))


if __name__ == "__main__":
    sys.exit(main())
