"""Splits a list or a batch file into its logical lines."""

from __future__ import annotations

import re
from collections.abc import Iterator

# The mark that continues a line: a backslash in sh, a backtick in PowerShell, a caret in cmd.
_CONTINUED = re.compile(r"(?:\\|\s[`^])$")
_COMMENT = re.compile(r"#|//|::|(?i:rem)\s")


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are neither empty nor comments, each with its number. Continued lines are joined."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = line.strip()
        if not parts and (not line or _COMMENT.match(line)):
            continue
        closes_markdown_code = line.endswith("`") and line.count("`") % 2 == 0
        if _CONTINUED.search(line[-2:]) and not closes_markdown_code:
            parts.append(line[:-1])
        else:
            yield number - len(parts), " ".join([*parts, line]).strip()
            parts = []
