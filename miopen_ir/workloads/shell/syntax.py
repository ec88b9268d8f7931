"""Parses a script. A line that cannot be parsed is reported and left out, so that the rest is still read."""

from __future__ import annotations

import re

from lark import Token, Tree, UnexpectedInput, UnexpectedToken

from miopen_ir.errors import ArgumentError
from miopen_ir.workloads.findings import Note
from miopen_ir.workloads.flags import shorten
from miopen_ir.workloads.grammars import grammar

MAX_SCRIPT_LENGTH = 16 * 2**20
MAX_SYNTAX_FAULTS = 20

Node = Tree[Token]

_HERE_DOCUMENT = re.compile(r"""^[^#(]*?(?<!<)<<-?\s*['"\\]?([A-Za-z_]\w*)""")
_CLOSERS = {"_FI": "fi", "_DONE": "done", "_ESAC": "esac", "_CLOSE": "}", "RPAR": ")"}


def parse_script(text: str) -> tuple[Node, list[Note]]:
    if len(text) > MAX_SCRIPT_LENGTH:
        raise ArgumentError(f"the script is larger than the limit of {MAX_SCRIPT_LENGTH >> 20} MiB")
    lines = _without_here_documents([line.rstrip() for line in text.rstrip().split("\n")])
    last = len(lines)
    notes: list[Note] = []
    while len(notes) <= MAX_SYNTAX_FAULTS:
        try:
            return grammar("shell/shell").parse("\n".join(lines) + "\n\n"), notes
        except UnexpectedInput as error:
            closer = _missing_closer(error)
            if closer:
                notes.append(Note(last, f"the script ends without its '{closer}'"))
                lines.append(closer)
                continue
            # The fault is on the last line with text, up to where the parser stopped.
            faulty = next((n for n in range(min(error.line, len(lines)), 0, -1) if lines[n - 1]), 1)
            column = error.column - 1 if faulty == error.line else 0
            rest = lines[faulty - 1][column:] or lines[faulty - 1]
            notes.append(Note(faulty, f"cannot read this shell syntax: {shorten(rest)}"))
            _blank_logical_line(lines, faulty - 1)
    raise ArgumentError(
        f"more than {MAX_SYNTAX_FAULTS} lines are not shell syntax that can be read; "
        f"the first is line {notes[0].line}: {notes[0].message}"
    )


def _missing_closer(error: UnexpectedInput) -> str | None:
    """The word that would close the open block, if the script ended inside one."""
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return next((word for name, word in _CLOSERS.items() if name in error.accepts), None)
    return None


def _blank_logical_line(lines: list[str], index: int) -> None:
    """Empties this line, and those that backslashes join to it."""
    first = last = index
    while first > 0 and lines[first - 1].endswith("\\"):
        first -= 1
    while last + 1 < len(lines) and lines[last].endswith("\\"):
        last += 1
    for blanked in range(first, last + 1):
        lines[blanked] = ""


def _without_here_documents(lines: list[str]) -> list[str]:
    """Empties the lines between each `<<WORD` and the later line that is only WORD."""
    end = None
    last_seen = {line.strip(): index for index, line in enumerate(lines)}
    for index, line in enumerate(lines):
        if end is not None:
            end = None if line.strip() == end else end
            lines[index] = ""
        elif "<<" in line and (found := _HERE_DOCUMENT.match(line)):
            end = found[1] if last_seen.get(found[1], 0) > index else None
    return lines
