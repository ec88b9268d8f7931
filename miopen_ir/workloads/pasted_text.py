"""Takes a command's words out of the text around it: a log's prefix, Markdown, JSON or a sentence."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from miopen_ir.errors import ArgumentError

MAX_COMMAND_LENGTH = 65536

FLAG = r"--?[A-Za-z_!@#$%^~&]"  # How a flag starts. MIOpenDriver ran out of letters, and uses signs too.

_TYPOGRAPHY = str.maketrans(
    {"\N{EN DASH}": "-", "\N{MINUS SIGN}": "-", "\N{NON-BREAKING HYPHEN}": "-", "\N{EM DASH}": "--"}
    | {"\N{ZERO WIDTH SPACE}": ""}
    | dict.fromkeys("\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}", '"')
    | dict.fromkeys("\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}", "'")
)
_BETWEEN_LIST_ITEMS = re.compile(r"""['"], ?['"]""")
_FLAG_AS_LIST_ITEM = re.compile(rf"""['"], ?['"]{FLAG}\w*['"], ?['"]""")
_WORD = re.compile(
    r"""\s*+
    (?! \# | //\s | [12]> | \\n )       # A comment, a redirection or an escaped line end ends the command.
    ( -& | (?: "[^"]*" | '[^']*'
             | \\(?!n?")                # A backslash is part of a Windows path, not an escape.
             | [^\s"'`;|&<>\\] )++ )""",
    re.VERBOSE,
)
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
# In a table with tabs between its columns, the words of a command have spaces between them.
_NEXT_COLUMN = re.compile(rf"(?<= )[^\s-]\S*+ *+(\t)(?!\s*{FLAG})")
_CLOSING_MARKS = "*_~.,:!?)]}"


@dataclass(frozen=True)
class CommandWords:
    words: tuple[str, ...]
    length: int  # In characters of the line.
    is_open: bool  # Nothing ends the command before the end of its line, so the next line may continue it.
    prose: str = ""  # Words after the command that were taken for the rest of a sentence.


def without_markup(line: str) -> str:
    """Undoes what word processors, Markdown and Python's printing of a list do to a command."""
    if not line.isascii():
        line = line.translate(_TYPOGRAPHY)
    if _FLAG_AS_LIST_ITEM.search(line):
        line = _BETWEEN_LIST_ITEMS.sub(" ", line)
    return line.replace("**", "")


def command_at(line: str, start: int, end: int | None = None) -> CommandWords:
    """The command whose first word is at `line[start]`. It goes no further than `line[end]`."""
    rest = text = line[start : min(end or len(line), start + MAX_COMMAND_LENGTH + 1)]
    for quote in "\"'":
        is_inside = line.count(quote, 0, start) % 2 == 1
        found = re.search(rf"(?:\\[rn]){{0,2}}\\?{quote}(\w?)", text) if is_inside else None
        # A quote in front of a word opens a value. What came before the command was then an apostrophe.
        if found and not found[1]:
            text = text[: found.start()]
    if column := _NEXT_COLUMN.search(text):
        text = text[: column.start(1)]
    return _split(text, reaches_line_end=text == rest)


@lru_cache(maxsize=4096)  # Logs repeat the same commands many times.
def _split(text: str, reaches_line_end: bool) -> CommandWords:
    words, position = [], 0
    while word := _WORD.match(text, position):
        words.append(_QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", word[1]))
        position = word.end()
    if position > MAX_COMMAND_LENGTH:
        raise ArgumentError(f"the command is longer than the limit of {MAX_COMMAND_LENGTH} characters")

    flags = [index for index, word in enumerate(words) if re.match(FLAG, word)]
    if flags:
        last_value = flags[-1] if "=" in words[flags[-1]] else flags[-1] + 1
        after = words[last_value + 1 :]
        value = words[last_value].rstrip(_CLOSING_MARKS) if last_value < len(words) else ""
        if value and value != words[last_value]:
            return CommandWords((*words[:last_value], value), position, False, " ".join(after))
        if _is_prose(after):
            return CommandWords(tuple(words[: last_value + 1]), position, False, " ".join(after))
    return CommandWords(tuple(words), position, reaches_line_end and not text[position:].strip())


def _is_prose(words: list[str]) -> bool:
    """Whether these words go on with a sentence. A stray word, or a flag that lost its dash, does not."""
    if words and words[0].startswith("("):
        return True
    return len(words) > 1 and words[0].isalpha() and not words[1].isdigit()
