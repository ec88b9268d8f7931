"""How a tool is told which problems to work on: one driver command, or a workload file and overrides."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence

from miopen_ir.errors import ArgumentError
from miopen_ir.tools.cli import ArgumentParser, report
from miopen_ir.workloads import UsageError, Workload, parse_command, read_workload
from miopen_ir.workloads.workload import split_command


def add_workload_arguments(parser: ArgumentParser) -> None:
    """Adds --commands-file and --define. `select_workload` takes the words that the parser leaves over."""
    parser.add_argument(
        "--commands-file",
        "--commands_file",
        action="append",
        metavar="FILE",
        help="take every distinct problem in a driver list, a log of MIOpen, oneDNN or AutoTVM, a shell "
        "script, a benchdnn file or an ONNX model (- is standard input); driver flags override each problem",
    )
    parser.add_argument(
        "--define",
        action="append",
        default=[],
        type=_definition,
        metavar="NAME=VALUE",
        help="set a script's variable, or a named dimension of an ONNX model",
    )


def select_workload(parser: ArgumentParser, arguments: argparse.Namespace, words: Sequence[str]) -> Workload:
    """Reads the command or the file, and prints its warnings and its broken lines.

    The tool should go on, but exit with status 1 if any line is broken.
    """
    files = arguments.commands_file or []
    if len(files) > 1:
        parser.error("give --commands-file once; to read several lists, join them")
    if not files and not words:
        parser.error("give a command, such as conv -n 8 -c 64 -k 64, or --commands-file FILE")
    if not files and arguments.define:
        parser.error("--define needs --commands-file")
    try:
        if files:
            workload = read_workload(files[0], dict(arguments.define), words)
        else:
            command = parse_command(words)
            warnings = [f"warning: {warning}" for warning in command.warnings]
            workload = Workload("", split_command(command), warnings=warnings, run=command.run)
    except UsageError as error:
        parser.error(str(error))
    for warning in workload.warnings:
        print(warning, file=sys.stderr)
    for message in workload.broken:
        report(message)
    if not workload.entries:
        raise ArgumentError(f"{workload.source} holds no convolution or GEMM that can be read")
    if files:
        print(_summary(workload), file=sys.stderr)
    return workload


def _definition(text: str) -> tuple[str, str]:
    if not re.match(r"[^=\s]+=", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=VALUE")
    name, _, value = text.partition("=")
    return name, value


def _summary(workload: Workload) -> str:
    distinct, total = len(workload.entries), sum(entry.count for entry in workload.entries)
    parts = ["1 problem" if distinct == 1 else f"{distinct} problems"]
    if total != distinct:
        parts.append(f"{total} with repeats")
    if workload.skipped:
        parts.append(f"{workload.skipped} of other kinds skipped")
    if workload.broken:
        parts.append(f"{len(workload.broken)} broken")
    return f"{workload.source}: {', '.join(parts)}"
