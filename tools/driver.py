"""`miopen-driver`: MIOpenDriver's command line, for one command or a whole workload file."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TextIO

from miopen_ir import runtime
from miopen_ir.errors import ArgumentError, Error
from miopen_ir.tools.cli import FAILURE, ArgumentParser, report, run_tool, seconds_argument
from miopen_ir.tools.driver_output import miopen_lines, progress_line, table
from miopen_ir.tools.driver_records import RecordFiles, entry_record, result_record
from miopen_ir.tools.driver_run import Result, run_entry
from miopen_ir.tools.workload_arguments import add_workload_arguments, select_workload
from miopen_ir.workloads import Workload
from miopen_ir.workloads.flags import BASES, CONV, TYPE_SUFFIXES, Family

if TYPE_CHECKING:
    from miopen_ir.runtime import Device

_DESCRIPTION = f"""\
Compiles, runs, verifies and times convolutions, from MIOpenDriver's command line.

BASE is conv, gemm or CBAInfer, alone for fp32 or followed by a type:
{", ".join(filter(None, TYPE_SUFFIXES.values()))}. `miopen-driver BASE --help` lists its flags."""
_EXAMPLE = """
miopen-driver conv -n 8 -c 64 -H 56 -W 56 -k 64 -y 3 -x 3 -p 1 -q 1 -F 1 -t 1
miopen-driver --commands-file training.log -n 4 --csv results.csv
"""


def main(argv: Sequence[str] | None = None) -> int:
    return run_tool(lambda: _drive(list(sys.argv[1:] if argv is None else argv)))


def _parser(family: Family) -> ArgumentParser:
    usage = "%(prog)s BASE [FLAG VALUE]...\n       %(prog)s --commands-file FILE [BASE] [FLAG VALUE]..."
    parser = ArgumentParser("miopen-driver", _DESCRIPTION, _EXAMPLE, usage=usage, epilog=_flag_help(family))
    add_workload_arguments(parser)
    parser.add_argument("--list", action="store_true", help="only print each problem, as a driver command")
    parser.add_argument("--json", metavar="FILE", help="save the results as they come (- is standard output)")
    parser.add_argument("--csv", metavar="FILE", help="the same, as CSV")
    parser.add_argument(
        "--budget", type=seconds_argument, metavar="SECONDS", help="how long -s 1 tunes each problem"
    )
    parser.add_argument("--devices", action="store_true", help="list the OpenCL devices")
    parser.add_argument("--device", metavar="P:D", help="run on this device (default: as PYOPENCL_CTX says)")
    return parser


def _flag_help(family: Family) -> str:
    lines = [f"flags of {family.name}, each followed by a value:"]
    for flag in family.flags.values():
        short = f"-{flag.letter}," if flag.letter else ""
        spellings = f"{short:3} --{flag.name}"
        value = int(flag.default) if isinstance(flag.default, bool) else flag.default
        lines.append(f"  {spellings:25} {flag.help}" + ("" if value is None else f" [{value}]"))
    return "\n".join(lines)


def _drive(argv: list[str]) -> int:
    parser = _parser(BASES[argv[0]][0] if argv and argv[0] in BASES else CONV)
    arguments, words = parser.parse_known_args(argv)
    if arguments.devices:
        devices = runtime.list_devices()
        if not devices:
            runtime.open_device()  # This fails, with a message that says what to install.
        print("\n".join(devices))
        return 0
    _check_outputs(arguments)
    workload = select_workload(parser, arguments, words)
    if arguments.budget and not workload.run.search:
        parser.error("--budget needs -s 1")
    records = RecordFiles(arguments.json, arguments.csv)
    # When records go to standard output, everything else goes to standard error.
    out = sys.stderr if "-" in (arguments.json, arguments.csv) else sys.stdout
    try:
        if arguments.list:
            records.add(map(entry_record, workload.entries))
            print("\n".join(entry.text for entry in workload.entries), file=out)
            results = []
        elif arguments.commands_file:
            if workload.run.dump_output:
                parser.error("-o 1 needs a single command: each problem would overwrite the last one's file")
            _search(workload, arguments)
            results = _run_file(workload, runtime.open_device(arguments.device), records, out)
        else:
            print("MIOpenDriver", *words, file=out, flush=True)
            if arguments.json or arguments.csv:
                workload.run = replace(workload.run, time=True)
            _search(workload, arguments)
            results = _run_command(workload, runtime.open_device(arguments.device), records, out)
    finally:
        records.finish()
    return FAILURE if workload.broken or any(result.failed for result in results) else 0


def _check_outputs(arguments: argparse.Namespace) -> None:
    """Refuses a --json or --csv path that cannot be written or would overwrite another file of this run."""
    taken = {os.path.realpath(path): "the workload" for path in arguments.commands_file or [] if path != "-"}
    for flag, path in (("--json", arguments.json), ("--csv", arguments.csv)):
        if path is None:
            continue
        target = os.path.realpath(path)
        if target in taken:
            raise ArgumentError(f"{flag} {path} would overwrite {taken[target]}")
        if path != "-" and os.path.isdir(target):
            raise ArgumentError(f"cannot write {path or repr(path)}: it is a folder")
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise ArgumentError(f"cannot write {path}: its folder does not exist")
        taken[target] = f"the output of {flag}"


def _search(workload: Workload, arguments: argparse.Namespace) -> None:
    """With -s 1, tunes each problem that has no --perf_config. One that cannot be tuned still runs later."""
    entries = [entry for entry in workload.entries if entry.command.options.perf_config is None]
    if not workload.run.search or not entries:
        return
    from miopen_ir.tools.tune_output import Progress
    from miopen_ir.tuning.search import DEFAULT_BUDGET, Job, Settings
    from miopen_ir.tuning.session import tune_jobs

    settings = Settings(budget=arguments.budget or DEFAULT_BUDGET, device=arguments.device)
    jobs = [Job(entry.problem, entry.command.options) for entry in entries]
    tune_jobs(jobs, settings, listener=Progress(entries, settings.budget))


def _run_command(workload: Workload, device: Device, records: RecordFiles, out: TextIO) -> list[Result]:
    results = []
    for entry in workload.entries:
        result = run_entry(entry, workload.run, device)
        results.append(result)
        records.add([result_record(result, device.name)])
        print("\n".join(miopen_lines(result, workload.run)), file=out, flush=True)
    return results


def _run_file(workload: Workload, device: Device, records: RecordFiles, out: TextIO) -> list[Result]:
    """Runs every problem, even after one fails. The closing table is also printed after Ctrl-C."""
    flags = replace(workload.run, time=True)
    results: list[Result] = []
    print(f"device: {device.name} ({device.driver})", file=out, flush=True)
    try:
        for number, entry in enumerate(workload.entries, 1):
            print(f"[{number}/{len(workload.entries)}] {entry.text}: ", end="", file=sys.stderr, flush=True)
            try:
                result = run_entry(entry, flags, device)
            except (Error, MemoryError) as error:
                result = Result(entry, refusal=str(error) if isinstance(error, Error) else "out of memory")
            results.append(result)
            records.add([result_record(result, device.name)])
            print(progress_line(result), file=sys.stderr)
            if result.failed:
                cause = result.refusal if result.verdict is None else result.verdict.message
                report(f"{workload.source}:{entry.line}: error: {cause}")
    except KeyboardInterrupt:
        print(file=sys.stderr)
        raise
    finally:
        if results:
            print("\n".join(table(results)), file=out)
    return results


if __name__ == "__main__":
    sys.exit(main())
