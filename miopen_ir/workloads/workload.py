"""Reads a workload file of any format, and merges what it holds into distinct problems."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import Problem
from miopen_ir.support.files import FilePath, decode_text, display_name, read_bytes, starts_as_onnx
from miopen_ir.workloads.command import Command, RunFlags, build_command
from miopen_ir.workloads.command_text import format_command
from miopen_ir.workloads.driver_lines import LOG_PREFIX
from miopen_ir.workloads.findings import Finding, Found, Note
from miopen_ir.workloads.flags import CONV, Family
from miopen_ir.workloads.overrides import Overrides
from miopen_ir.workloads.text_file import read_lines

MAX_PROBLEMS = 100_000
MAX_WORKLOAD_BYTES = 2**30

_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# A Markdown fence, a prompt or a record of oneDNN's shows that a text was pasted or logged.
_PASTED = re.compile(
    r"^(?:```|\$ |(?:\(\S{1,60}\) )?[\w.-]{1,60}@\S{1,200}[$#] |\w{4,6}_verbose,)", re.MULTILINE
)
_SHELL_SYNTAX = re.compile(
    r"""^[ \t]*+ (?:
        for [ \t]+ (?: \w+[ \t]+in[ \t] | \(\( )                      # a loop
      | (?:if|while) [ \t]+ (?: \[ | test[ ] | true\b | false\b )     # a condition
      | \w++ [ \t]*+ \(\) [ \t{]*+ $ | function [ \t]+ \w++ [ \t(){]*+ $  # a function
      # a variable's value in an assignment or among flags
      | (?= [^#\n]*? (?<!-) \$[{(\w] ) [^#\n]*? (?: = | [ \t]--?[A-Za-z] )
    )""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass
class Entry:
    """One distinct problem, as a command for it alone and as text that reads back as that command."""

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
    """An entry for each of the command's directions."""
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
    workload = Workload(source)
    if starts_as_onnx(data):
        from miopen_ir.workloads.onnx_model import read_model

        return _fill(workload, read_model(data, source, defines), overrides, before_number=": node ")
    text = _TERMINAL_COLOUR.sub("", decode_text(data, source))
    folder = Path(path).parent
    if _is_script(text):
        from miopen_ir.workloads.shell import read_script

        return _fill(workload, read_script(text, defines, source, folder), overrides)
    if defines:
        workload.warnings.append(f"{source}: warning: --define has no effect on a file with no variables")
    return _fill(workload, read_lines(text, folder), overrides)


def _is_script(text: str) -> bool:
    if text[:4096].lstrip().startswith("#!"):
        return True
    return not (LOG_PREFIX.search(text) or _PASTED.search(text)) and _SHELL_SYNTAX.search(text) is not None


@dataclass
class _Repeats:
    """The first of several commands with the same flags, and the lines of them all."""

    first: Found
    lines: list[int] = field(default_factory=list)


def _fill(
    workload: Workload, findings: Iterable[Finding], override_words: Sequence[str], before_number: str = ":"
) -> Workload:
    """Fills in the workload. In messages, `before_number` stands between its source and a line's number."""
    commands, notes = _sort_findings(workload, findings)
    overrides = Overrides(override_words, _family_of_overrides(commands))
    workload.run = overrides.run
    entries: dict[str, Entry] = {}
    for repeats in commands:
        found = repeats.first
        try:
            command = replace(build_command(overrides.apply(found)), run=overrides.run)
        except ArgumentError as error:
            notes += [Note(line, str(error)) for line in repeats.lines]
            continue
        notes += [Note.warning(found.line, warning) for warning in command.warnings]
        if not found.flags.given:
            notes.append(Note.warning(found.line, "the command has no flags, so every size is a default"))
        if found.flags["dump_output"]:
            notes.append(Note.warning(found.line, "-o has no effect inside a workload file"))
        for entry in split_command(command, found.line, found.name):
            merged = entries.setdefault(entry.text, replace(entry, count=0))
            merged.count += len(repeats.lines)
    workload.entries = list(entries.values())
    _add_messages(workload, notes + overrides.warnings(), before_number)
    return workload


def _sort_findings(workload: Workload, findings: Iterable[Finding]) -> tuple[list[_Repeats], list[Note]]:
    """Returns the distinct commands and the notes, and counts the skipped lines in `workload`."""
    commands: dict[object, _Repeats] = {}
    errors: list[Note] = []
    warnings: dict[str, Note] = {}  # Each is given once, for the first line that it applies to.
    for finding in findings:
        if isinstance(finding, Found):
            flags = finding.flags
            key = (flags.family, flags.dtype, *flags.given.items(), finding.per_sample)
            commands.setdefault(key, _Repeats(finding)).lines.append(finding.line)
        elif not isinstance(finding, Note):
            workload.skipped += 1
        elif finding.broken:
            errors.append(finding)
        else:
            warnings.setdefault(finding.message, finding)
        if max(len(commands), len(errors)) > MAX_PROBLEMS:
            what = "broken lines" if len(errors) > MAX_PROBLEMS else "distinct commands"
            raise ArgumentError(f"{workload.source} has more than the limit of {MAX_PROBLEMS} {what}")
    return list(commands.values()), [*errors, *warnings.values()]


def _family_of_overrides(commands: list[_Repeats]) -> Family:
    """The family whose letters the overrides use: the file's, if it has only one, and otherwise `conv`."""
    families = set()
    for repeats in commands:
        found = repeats.first
        # The GEMM of a network's layer counts as a convolution, so that `-n` stays the batch size.
        is_layer = found.name or found.per_sample
        families.add(CONV if is_layer else found.flags.family)
    return families.pop() if len(families) == 1 else CONV


def _add_messages(workload: Workload, notes: list[Note], before_number: str) -> None:
    warned = set()
    for note in sorted(dict.fromkeys(notes), key=lambda note: note.line):
        place = f"{workload.source}{before_number}{note.line}" if note.line else workload.source
        if note.broken:
            workload.broken.append(f"{place}: error: {note.message}")
        elif note.message not in warned:
            warned.add(note.message)
            workload.warnings.append(f"{place}: warning: {note.message}")
