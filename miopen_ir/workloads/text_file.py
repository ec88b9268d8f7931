"""Reads a text file that is not a script. Each line is recognized by itself, so formats can be mixed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from miopen_ir.workloads.autotvm import is_record, read_record
from miopen_ir.workloads.benchdnn import BenchdnnReader, continues_benchdnn, is_benchdnn_line
from miopen_ir.workloads.driver_lines import continues, read_driver_line
from miopen_ir.workloads.findings import Finding
from miopen_ir.workloads.lines import logical_lines
from miopen_ir.workloads.onednn_verbose import VerboseReader, is_verbose_line
from miopen_ir.workloads.pasted_text import without_markup

_QUOTATION_MARKS = re.compile(r"(?:>\s*)*")  # What mail and Markdown put in front of each quoted line.


def read_lines(text: str, folder: Path) -> Iterator[Finding]:
    """`folder` is the file's own, where the files that it names are looked for."""
    benchdnn, verbose = BenchdnnReader(folder), VerboseReader()
    for number, line in _unwrapped(logical_lines(text)):
        if is_record(line):
            yield read_record(number, line)
        elif is_verbose_line(line):
            yield from verbose.read(number, line)
        elif is_benchdnn_line(line):
            yield from benchdnn.read(number, line)
        else:
            yield from read_driver_line(number, line)
    yield from verbose.finish()


def _unwrapped(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The lines without markup, and with each wrapped command joined under the number of its first line."""
    first, joined = 0, ""
    for number, line in lines:
        if not is_record(line):
            line = _QUOTATION_MARKS.sub("", without_markup(line), count=1).strip()
        if not line:
            continue
        if joined and (continues(joined, line) or continues_benchdnn(joined, line)):
            joined += " " + line
            continue
        if joined:
            yield first, joined
        first, joined = number, line
    if joined:
        yield first, joined
