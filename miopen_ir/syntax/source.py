"""A file's text, and diagnostics that point into it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation

from miopen_ir.dialect.locations import origins
from miopen_ir.errors import Error, IRError
from miopen_ir.support.files import FilePath, display_name, read_text
from miopen_ir.syntax.limits import MAX_FILE_BYTES, TOO_DEEP

Severity = Literal["error", "warning", "remark", "note"]
SPLIT_MARKER = "// -----"
_SHOWN = 160  # characters of a source line
_MESSAGE_LENGTH = 1000


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    message: str
    file: str
    line: int
    column: int
    source_line: str

    def __str__(self) -> str:
        """Line 0 stands for a file that has no lines to show."""
        message = self.message
        if len(message) > _MESSAGE_LENGTH:
            message = message[:_MESSAGE_LENGTH] + "..."
        if self.line == 0:
            return _printable(f"{self.file}: {self.severity}: {message}")
        start = max(0, min(self.column - _SHOWN // 2, len(self.source_line) - _SHOWN))
        lead = "..." if start > 0 else ""
        shown = lead + self.source_line[start : start + _SHOWN]
        if start + _SHOWN < len(self.source_line):
            shown += "..."
        indent = re.sub(r"[^\t]", " ", shown[: len(lead) + self.column - 1 - start])
        head = f"{self.file}:{self.line}:{self.column}: {self.severity}: {message}"
        return f"{_printable(head)}\n{_printable(shown)}\n{indent}^"


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\t" else "?" for char in text)


class SourceError(Error):
    """Text that cannot be parsed, verified or lowered."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__("\n".join(map(str, diagnostics)))
        self.diagnostics = diagnostics


@dataclass(frozen=True)
class Source:
    """A whole file, or the part of it that starts at `first_line`."""

    text: str
    name: str = "<string>"
    first_line: int = 1

    @staticmethod
    def read(path: FilePath) -> Source:
        """`-` is standard input."""
        return Source(read_text(path, MAX_FILE_BYTES), display_name(path))

    def split(self) -> list[Source]:
        """The parts between lines that say `// -----`."""
        parts, line = [], self.first_line
        for text in re.split(rf"(?m)^[ \t]*{SPLIT_MARKER}[ \t]*(?:\n|\Z)", self.text):
            parts.append(Source(text, self.name, line))
            line += text.count("\n") + 1
        return parts

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def place(self, offset: int) -> tuple[int, int]:
        """The line and the column, both from 1."""
        index = bisect_right(self._line_starts, offset) - 1
        return self.first_line + index, offset - self._line_starts[index] + 1

    def diagnostic(self, line: int, column: int, message: str, severity: Severity = "error") -> Diagnostic:
        index = line - self.first_line
        text = self.lines[index] if 0 <= index < len(self.lines) else ""
        return Diagnostic(severity, " ".join(message.splitlines()), self.name, line, column, text)

    def at_op(self, op: object, message: str, severity: Severity = "error") -> Diagnostic:
        """An op that a pass made without a location takes that of the op around it."""
        while isinstance(op, Operation):
            for origin in origins(op.location):
                if isinstance(origin, FileLineColLoc):
                    return self.diagnostic(origin.line.data, origin.column.data, message, severity)
            op = op.parent_op()
        return self.diagnostic(self.first_line, 1, message, severity)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Gives each `IRError` raised inside its place in this text."""
        try:
            yield
        except IRError as error:
            raise SourceError(self.at_op(error.op, str(error))) from None
        except RecursionError:
            raise SourceError(self.at_op(None, TOO_DEEP)) from None
