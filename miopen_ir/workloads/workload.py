"""A workload file of any format, as its distinct problems."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import Problem
from miopen_ir.support.files import FilePath, decode_text, display_name, read_bytes
from miopen_ir.workloads import autotvm, benchdnn
from miopen_ir.workloads.command import Command, RunFlags, build_command
from miopen_ir.workloads.command_text import format_command
from miopen_ir.workloads.driver_lines import read_driver_line
from miopen_ir.workloads.findings import Finding, Found, Note
from miopen_ir.workloads.flags import BASES, CONV, FAMILIES, RUN_FLAGS, Family, Invocation, Values

MAX_PROBLEMS = 100_000
MAX_WORKLOAD_BYTES = 2**30

_RUN_FLAGS = frozenset(flag.name for flag in RUN_FLAGS)
_CONTINUED = re.compile(r"(?:\\|\s[`^])$")  # in sh, PowerShell and cmd
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_COMMENT = re.compile(r"#|//|::|(?i:rem)\s")
_LOG = re.compile(r"MIOpen[^\n]{0,20}: Command \[|miopenConvolution\w{1,30}: ")
# Without `#!`, a script shows by a block, or by a variable in an assignment or among flags.
_SHELL = re.compile(
    r"^[ \t]*+(?:for[ \t]+(?:\w+[ \t]+in[ \t]|\(\()|(?:if|while)[ \t]+(?:\[|test |true\b|false\b)"
    r"|\w++[ \t]*+\(\)[ \t{]*+$|function[ \t]+\w++[ \t(){]*+$"
    r"|(?=[^#\n]*?(?<!-)\$[{(\w])[^#\n]*?(?:=|[ \t]--?[A-Za-z]))",
    re.MULTILINE,
)


@dataclass
class Entry:
    """One distinct problem. `command` holds it alone, and `text` reads back as that command."""

    command: Command
    text: str
    line: int  # where it first occurs; in an ONNX model, the node's number
    name: str = ""
    count: int = 1

    @property
    def problem(self) -> Problem:
        return self.command.problems[0]


@dataclass
class Workload:
    """`broken` and `warnings` are complete messages. `skipped` counts the lines of other kinds."""

    source: str
    entries: list[Entry] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: int = 0
    run: RunFlags = field(default_factory=RunFlags)  # from the overrides alone

    @property
    def problems(self) -> list[Problem]:
        return [entry.problem for entry in self.entries]


def split_command(command: Command, line: int = 0, name: str = "") -> list[Entry]:
    entries = []
    for problem in command.problems:
        alone = replace(command, problems=[problem])
        entries.append(Entry(alone, format_command(problem, alone), line, name))
    return entries


def read_workload(
    path: FilePath, defines: Mapping[str, str] | None = None, overrides: Sequence[str] = ()
) -> Workload:
    """Reads a file, or standard input for `-`. A broken line lands in `broken`, and stops nothing.

    `defines` sets a script's variables or a model's named dimensions. `overrides` are driver flags for every
    problem; a base command in front of them sets the element type.
    """
    source = display_name(path)
    data = read_bytes(path, MAX_WORKLOAD_BYTES)
    defines = defines or {}
    if re.match(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]", data):  # ir_version, then a later field
        from miopen_ir.workloads.onnx_model import read_model

        return _collect(Workload(source), read_model(data, source, defines), overrides, ": node ")
    text = _COLOUR.sub("", decode_text(data, source))
    if _is_script(text):
        from miopen_ir.workloads.shell import read_script

        return _collect(Workload(source), read_script(text, defines, source), overrides)
    workload = Workload(source)
    if defines:
        workload.warnings.append(f"{source}: warning: --define has no effect on a file with no variables")
    return _collect(workload, _read_lines(text), overrides)


def _is_script(text: str) -> bool:
    return text[:4096].lstrip().startswith("#!") or (
        not _LOG.search(text) and _SHELL.search(text) is not None
    )


def _read_lines(text: str) -> Iterator[Finding]:
    """Each line is recognized by itself, so files of several formats can be joined."""
    batch_file = benchdnn.BatchReader()
    for number, line in _logical_lines(text):
        if autotvm.is_record(line):
            yield autotvm.read_record(number, line)
        elif benchdnn.is_batch_line(line):
            yield from batch_file.read(number, line)
        else:
            yield from read_driver_line(number, line)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Continued lines joined, under the number of the first; no comment lines or empty ones."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = line.strip()
        if not parts and (not line or _COMMENT.match(line)):
            continue
        if _CONTINUED.search(line[-2:]):
            parts.append(line[:-1])
        else:
            yield number - len(parts), " ".join([*parts, line])
            parts = []


class _Overrides:
    """Letters differ between base commands, so they are read once, and applied by their long names."""

    def __init__(self, words: Sequence[str], letters: Family) -> None:
        self.dtype = None
        if words and not words[0].startswith("-"):
            Invocation.read(words[:1])  # refuses an unknown base command
            (letters, self.dtype), words = BASES[words[0]], words[1:]
        given = letters.read(words, *FAMILIES)
        self.run = RunFlags(**{name: value for name, value in given.items() if name in _RUN_FLAGS})
        self.values: Values = {name: value for name, value in given.items() if name not in _RUN_FLAGS}
        self.misfits: Counter[tuple[str, str]] = Counter()

    def apply(self, found: Found) -> Invocation:
        family, values = found.flags.family, dict(self.values)
        if found.per_sample and "batchsize" in values:
            name, factor = found.per_sample
            values[name] = values.pop("batchsize") * factor
        if "forw" in values and family is not CONV:
            values.pop("forw")
            if self.values["forw"] % 2 == 0 and self.values["forw"]:
                self.misfits["forw", family.name] += 1
        for name in [name for name in values if name not in family.flags]:
            self.misfits[name, family.name] += 1
            del values[name]
        # What an override says about a border or a tensor replaces all that the line said about it.
        stale = {f"{name}_end" for name in values} | {name.replace("_layout", "_strides") for name in values}
        kept = {name: value for name, value in found.flags.given.items() if name not in stale | _RUN_FLAGS}
        return Invocation(family, self.dtype or found.flags.dtype, kept | values)


def _collect(
    workload: Workload, findings: Iterable[Finding], words: Sequence[str], at: str = ":"
) -> Workload:
    notes: list[Note] = []
    commands: dict[object, tuple[Found, list[int]]] = {}
    for found in findings:
        if isinstance(found, Found):
            key = (found.flags.family, found.flags.dtype, *found.flags.given.items(), found.per_sample)
            commands.setdefault(key, (found, []))[1].append(found.line)
        elif isinstance(found, Note):
            notes.append(found)
        else:
            workload.skipped += 1
        if max(len(commands), len(notes)) > MAX_PROBLEMS:
            what = "broken lines" if len(notes) > MAX_PROBLEMS else "distinct commands"
            raise ArgumentError(f"{workload.source} has more than the limit of {MAX_PROBLEMS} {what}")

    # A layer's GEMM counts as a convolution here, so that `-n` stays the batch size.
    families = {
        CONV if found.name or found.per_sample else found.flags.family for found, _ in commands.values()
    }
    overrides = _Overrides(words, families.pop() if len(families) == 1 else CONV)
    workload.run = overrides.run
    entries: dict[str, Entry] = {}
    for found, lines in commands.values():
        try:
            command = replace(build_command(overrides.apply(found)), run=overrides.run)
        except ArgumentError as error:
            notes += [Note(line, str(error)) for line in lines]
            continue
        notes += [Note(found.line, warning, broken=False) for warning in command.warnings]
        if not found.flags.given:
            notes.append(
                Note(found.line, "the command has no flags, so every size is a default", broken=False)
            )
        if found.flags["dump_output"]:
            notes.append(Note(found.line, "-o has no effect inside a workload file", broken=False))
        for entry in split_command(command, found.line, found.name):
            entries.setdefault(entry.text, replace(entry, count=0)).count += len(lines)
    workload.entries = list(entries.values())
    for (name, family), count in overrides.misfits.items():
        notes.append(Note(0, f"--{name} does not apply to {family} ({count} left as they are)", broken=False))

    warned = set()
    for note in sorted(dict.fromkeys(notes), key=lambda note: note.line):
        place = f"{workload.source}{at}{note.line}" if note.line else workload.source
        if note.broken:
            workload.broken.append(f"{place}: error: {note.message}")
        elif note.message not in warned:
            warned.add(note.message)
            workload.warnings.append(f"{place}: warning: {note.message}")
    return workload
