"""Driver commands in a list or a log, wherever on the line they start."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from miopen_ir.errors import ArgumentError
from miopen_ir.workloads.command import DRIVER_NAME
from miopen_ir.workloads.findings import Finding, Found, Note, Skipped
from miopen_ir.workloads.flags import BASES, CONV, FAMILIES, Invocation

MAX_COMMAND_LENGTH = 65536

_FLAG = r"--?[A-Za-z_!@#$%^]"
_ANY_FLAG = re.compile(rf"(?<!\S){_FLAG}")
_STEMS = "|".join(family.name for family in FAMILIES)
_NAMED = re.compile(rf"{DRIVER_NAME}[\"']?\s+(?=[A-Za-z]|{_FLAG})")
_BARE = re.compile(rf"(?<![\w./\\-])(?:{_STEMS})\w{{0,8}}\s+{_FLAG}")
_OLD_PREFIX = re.compile(r"miopenConvolution(Forward|BackwardData|BackwardWeights)\w{0,20}:")
_OLD_DIRECTIONS = {"Forward": 1, "BackwardData": 2, "BackwardWeights": 4}
_TYPOGRAPHY = str.maketrans(
    {"\N{EN DASH}": "-", "\N{MINUS SIGN}": "-", "\N{EM DASH}": "--", "\N{ZERO WIDTH SPACE}": ""}
    | dict.fromkeys("\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}", '"')
)
# A word ends the command if it starts a comment or a redirection. Backslashes are Windows's, not escapes.
_WORD = re.compile(r"""\s*+(?!#|//\s|[12]>|\\n)((?:"[^"]*"|'[^']*'|\\(?![n]?")|[^\s"'`;|&<>\\])++)""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_SHAPE_FLAGS = ("batchsize", "in_channels", "in_w", "out_channels", "fil_w")


def read_driver_line(number: int, line: str) -> Iterator[Finding]:
    line = line if line.isascii() else line.translate(_TYPOGRAPHY)
    if not _ANY_FLAG.search(line) and "river" not in line:  # most of a verbose log
        yield Skipped(number)
        return
    starts = [named.end() for named in _NAMED.finditer(line)]
    bare = _BARE.search(line, 0, starts[0] if starts else len(line))
    # After a flag, `conv` is that flag's value.
    if bare and not re.search(rf"(?:^|\s){_FLAG}\S*\s+$", line[: bare.start()][-80:]):
        starts.insert(0, bare.start())
    if not starts:
        yield _read_baseless(number, line)
    previous = 0
    for start in starts:
        prefix = line[previous:start]
        if previous and re.search(r"\s#\s", prefix):
            return
        old = _OLD_PREFIX.search(prefix)
        words = _split(line[start : start + MAX_COMMAND_LENGTH + 1])
        if words is None:
            yield Note(number, f"the command is longer than the limit of {MAX_COMMAND_LENGTH} characters")
            return
        yield read_driver_words(number, words, _OLD_DIRECTIONS[old[1]] if old else 0)
        previous = start + 1


def read_driver_words(number: int, words: Sequence[str], direction: int = 0) -> Finding:
    """From the base command on. `direction` stands in for a missing `-F`."""
    if not words or words[0].startswith("-"):
        is_problem = any(map(CONV.find, words))
        return Note(number, "the base command, such as conv, is missing") if is_problem else Skipped(number)
    if not re.match(_STEMS, words[0]):
        return Skipped(number)
    try:
        flags = _read(tuple(words))
    except ArgumentError as error:
        return Note(number, str(error))
    if direction and flags.family is CONV and "forw" not in flags.given:
        flags = flags.updated({"forw": direction})
    return Found(number, flags)


def looks_like_convolution(words: Sequence[str]) -> bool:
    """Of the driver's operations, only a convolution has both output channels and a filter."""
    names = {flag.name for word in words if (flag := CONV.find(word))}
    return "out_channels" in names and bool(names & {"fil_h", "fil_w"})


def _read_baseless(number: int, line: str) -> Finding:
    """rocMLIR leaves out the base command. A line that lost its start must not pass for that."""
    words = _split(line[:MAX_COMMAND_LENGTH]) if "-k" in line or "--out" in line else None
    if not words or not looks_like_convolution(words):
        return Skipped(number)
    if words[0].startswith("-"):
        found = read_driver_words(number, ["conv", *words])
        if not isinstance(found, Found) or all(name in found.flags.given for name in _SHAPE_FLAGS):
            return found
    elif words[0] in BASES:
        return read_driver_words(number, words)
    return Note(number, "these are a convolution's flags, but the command's start is missing or misspelt")


@lru_cache(maxsize=4096)  # logs repeat heavily
def _split(text: str) -> tuple[str, ...] | None:
    words, position = [], 0
    while word := _WORD.match(text, position):
        words.append(_QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", word[1]))
        position = word.end()
    return None if position > MAX_COMMAND_LENGTH else tuple(words)


@lru_cache(maxsize=4096)
def _read(words: tuple[str, ...]) -> Invocation:
    return Invocation.read(words)
