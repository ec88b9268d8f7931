"""Driver commands in a list, a log or pasted text, wherever on the line they start."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from miopen_ir.errors import ArgumentError
from miopen_ir.workloads.command import BACKWARD_DATA, BACKWARD_WEIGHT, DRIVER_NAME, FORWARD, FUSIONS
from miopen_ir.workloads.findings import Finding, Found, Note, Skipped
from miopen_ir.workloads.flags import BASE_STEMS, BASES, CONV, FAMILIES, FUSED, Invocation, Values, shorten
from miopen_ir.workloads.pasted_text import FLAG, CommandWords, command_at
from miopen_ir.workloads.rocmlir import is_gemm_flag, looks_like_gemm, read_gemm

# What MIOpen itself writes in front of a command, today and in old releases.
LOG_PREFIX = re.compile(
    r"Command \[Log|\[LogCmd\w{1,30}\]|MIOpen[^\n]{0,20}: Command \[|miopenConvolution\w{1,30}: "
)
_OLD_PREFIX = re.compile(r"miopenConvolution(Forward|BackwardData|BackwardWeights)\w{0,20}:")
_OLD_DIRECTIONS = {"Forward": FORWARD, "BackwardData": BACKWARD_DATA, "BackwardWeights": BACKWARD_WEIGHT}

_ANY_FLAG = re.compile(rf"(?<!\S){FLAG}")
_STEMS = "|".join(BASE_STEMS)
_DRIVER = re.compile(rf"{DRIVER_NAME}[\"'`]?\s+(?=[A-Za-z]|{FLAG})")
_BASE_COMMAND = re.compile(rf"(?<![\w./\\-])_{{0,2}}((?:{_STEMS})\w{{0,8}})\s+(?={FLAG})")
_FLAG_AT_END = re.compile(rf"(?:^|\s){FLAG}[^\s=]*(?:\s+|=)$")
# Flags with no base command open their line, a list item, a column or a quotation.
_FLAGS_ALONE = re.compile(rf"(?:^(?:[-*+>$]\s+|\d+[.)]\s+)*|[\t|`\"'] ?|: )(?={FLAG})")
# Only a convolution has these flags, and MIOpen writes them late, so they survive the loss of a line's start.
_CONVOLUTION_TAIL = re.compile(r"(?<!\S)(?:-l \d+ -j \d|-m (?:conv|trans) -)")
_UNFINISHED_PREFIX = re.compile(rf"(?:{DRIVER_NAME}(?:\s+(?:{_STEMS})\w{{0,8}})?|\[LogCmd\w+\])$")
_SHAPE_FLAGS = ("batchsize", "in_channels", "in_w", "out_channels", "fil_w")


def read_driver_line(number: int, line: str) -> Iterator[Finding]:
    if not _ANY_FLAG.search(line) and not _DRIVER.search(line):  # This is most of a verbose log.
        yield Skipped(number)
        return
    try:
        starts = _command_starts(line)
        if not starts:
            yield from _read_without_base(number, line)
        for previous, start, end in zip([0, *starts], starts, [*starts[1:], None]):
            prefix = line[previous:start]
            if start != starts[0] and re.search(r"\s#\s", prefix):  # The rest of the line is a comment.
                return
            command = command_at(line, start, end)
            if _is_mention(command):
                yield Skipped(number)
                continue
            for finding in read_driver_words(number, command.words):
                if isinstance(finding, Found):
                    yield from _warn_of_prose(number, command)
                    finding = Found(number, _as_logged(finding.flags, prefix))
                yield finding
    except ArgumentError as error:
        yield Note(number, str(error))


def read_driver_words(number: int, words: Sequence[str]) -> list[Finding]:
    """Reads the words that follow the driver's name. The last finding is the one for the command itself."""
    if not words or words[0].startswith("-"):
        if any(map(CONV.find, words)):
            return [Note(number, "the base command, such as conv, is missing")]
        return [Skipped(number)]
    if not words[0].startswith(BASE_STEMS) and not looks_like_convolution(words):
        return [Skipped(number)]
    if words[0] == "gemm" and any(map(is_gemm_flag, words)):
        return read_gemm(number, words[1:])
    try:
        return [Found(number, _read_flags(tuple(words)))]
    except ArgumentError as error:
        return [Note(number, str(error))]


def looks_like_convolution(words: Sequence[str]) -> bool:
    """Of the driver's operations, only a convolution has channels in and out, and a filter."""
    names = _flag_names(words)
    return "out_channels" in names and bool(names & {"fil_h", "fil_w"})


def continues(above: str, line: str) -> bool:
    """Whether `line` is the rest of the command on the line `above`, which a mail or a terminal wrapped.

    It is if it goes on where that command stops, and repeats none of its flags.
    """
    if _UNFINISHED_PREFIX.search(above[-80:]):
        if above.endswith("]"):
            return _DRIVER.search(line) is not None and not LOG_PREFIX.search(line)
        return re.match(rf"{FLAG}|(?:{_STEMS})\w{{0,8}}\s+{FLAG}", line) is not None
    starts_with_flag = _is_known_flag(line.split(maxsplit=1)[0])
    last_word = above.rsplit(maxsplit=1)[-1]
    if last_word in BASES and last_word not in ("conv", "gemm"):  # Those two may be a heading or a value.
        return starts_with_flag
    lacks_value = _is_known_flag(last_word) and "=" not in last_word
    is_value_and_flags = re.match(rf"[\w.,]+(?:$|\s+{FLAG}|`)", line) is not None
    if not (starts_with_flag or (lacks_value and is_value_and_flags)):
        return False
    starts = _command_starts(above) or [found.end() for found in _FLAGS_ALONE.finditer(above)]
    if not starts or (_command_starts(line) and not lacks_value):
        return False
    try:
        first, second = command_at(above, starts[-1]), command_at(line, 0)
    except ArgumentError:  # Reading the overlong line will report it.
        return False
    first_names, second_names = _flag_names(first.words), _flag_names(second.words)
    is_other_operation = not first.words or not first.words[0].startswith((*BASE_STEMS, "-"))
    if is_other_operation and second_names >= set(_SHAPE_FLAGS):
        return False
    return first.is_open and first_names.isdisjoint(second_names) and not _repeats_a_gemm_flag(first, second)


def _repeats_a_gemm_flag(first: CommandWords, second: CommandWords) -> bool:
    return any(word in first.words for word in second.words if is_gemm_flag(word))


def _is_mention(command: CommandWords) -> bool:
    """Whether a sentence only names a command, as in "MIOpenDriver conv is slow"."""
    has_arguments = any(word.startswith("-") or word.isdigit() for word in command.words)
    stands_alone = len(command.words) == 1 and command.is_open and command.words[0].isalnum()
    return not has_arguments and not stands_alone


def _is_known_flag(word: str) -> bool:
    spelling = word.partition("=")[0]
    return word.startswith("-") and (is_gemm_flag(word) or any(family.find(spelling) for family in FAMILIES))


def _flag_names(words: Sequence[str]) -> set[str]:
    """The long names of the convolution's flags among these words."""
    return {flag.name for word in words if (flag := CONV.find(word.partition("=")[0]))}


@lru_cache(maxsize=4096)  # Logs repeat the same commands many times.
def _command_starts(line: str) -> list[int]:
    """Where each command's first word is: after the driver's name, or at a base command with flags."""
    starts = {driver.end() for driver in _DRIVER.finditer(line)}
    for base in _BASE_COMMAND.finditer(line):
        # In `-m conv -g 1` or `--op gemm --config`, the word is a flag's value.
        if not _FLAG_AT_END.search(line[max(base.start() - 80, 0) : base.start()]):
            starts.add(base.start(1))
    return sorted(starts)


def _as_logged(flags: Invocation, prefix: str) -> Invocation:
    """The flags that give the problem which MIOpen ran, where its log spells that differently."""
    if not LOG_PREFIX.search(prefix):
        return flags
    corrections: Values = {}
    if flags.family is CONV:
        old = _OLD_PREFIX.search(prefix)
        if old and "forw" not in flags.given:
            corrections["forw"] = _OLD_DIRECTIONS[old[1]]
        if flags["mode"] == "trans":  # The log has the output channels of one group.
            corrections["out_channels"] = flags["out_channels"] * flags["group_count"]
    elif flags.family is FUSED and FUSIONS[flags["fusion_mode"]] == "na":
        # Here the log has the flags of `bnorm`, where -m is the kind of batch norm and -I is no layout.
        if "activMode" in flags.given and "bnMode" not in flags.given:
            corrections = {"bnMode": flags["activMode"], "activMode": FUSED.defaults["activMode"]}
        if flags["in_layout"] in ("0", "1"):
            corrections["in_layout"] = None
    return flags.updated(corrections)


def _read_without_base(number: int, line: str) -> Iterator[Finding]:
    """Reads flags with no base command, as in rocMLIR's lists. A command that lost its start is reported."""
    is_read, position = False, 0
    for found in _FLAGS_ALONE.finditer(line):
        if found.end() < position:
            continue
        command = command_at(line, found.end())
        position = found.end() + command.length
        if looks_like_gemm(command.words):
            yield from read_gemm(number, command.words)
        elif _flag_names(command.words) >= set(_SHAPE_FLAGS):
            yield from read_driver_words(number, ["conv", *command.words])
        else:
            continue
        yield from _warn_of_prose(number, command)
        is_read = True
    if is_read:
        return
    words = line.split()
    if words[0] in BASES and looks_like_convolution(words):
        yield from read_driver_words(number, words)
    elif looks_like_convolution(words) or _CONVOLUTION_TAIL.search(line) or _is_fragment(words):
        yield Note(number, "these are a convolution's flags, but the command's start is missing or misspelt")
    elif any(map(is_gemm_flag, words)) and {"-m", "-n", "-k"} & set(words):
        # On a command line of rocmlir-gen, the GEMM's flags follow the program's name.
        first_flag = _ANY_FLAG.search(line)
        yield from read_gemm(number, command_at(line, first_flag.start() if first_flag else 0).words)
    else:
        if {"-m", "-n", "-k"} <= set(words):
            yield Note.warning(number, "this looks like a GEMM, but is neither the driver's nor rocMLIR's")
        yield Skipped(number)


def _is_fragment(words: list[str]) -> bool:
    """Whether these are only a convolution's flags with numbers, after at most a log's prefix."""
    first_flag = next((index for index, word in enumerate(words) if re.match(FLAG, word)), len(words))
    flags, values = words[first_flag::2], words[first_flag + 1 :: 2]
    if first_flag:
        names_a_program = re.fullmatch(r"[A-Za-z./]\S*[^:]", words[first_flag - 1])
        is_cut_number = first_flag == 1 and words[0].isdigit()
        if names_a_program or (len(values) < 2 and not is_cut_number):
            return False
    return bool(values) and all(map(CONV.find, flags)) and all(map(str.isdigit, values))


def _warn_of_prose(number: int, command: CommandWords) -> Iterator[Note]:
    if command.prose:
        yield Note.warning(number, f"the text after the command was left out: {shorten(command.prose)}")


@lru_cache(maxsize=4096)  # Logs repeat the same commands many times.
def _read_flags(words: tuple[str, ...]) -> Invocation:
    return Invocation.read(words)
