"""Batch files and command lines of benchdnn, oneDNN's benchmark: descriptors and their options."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path

from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import Direction
from miopen_ir.support.files import read_text
from miopen_ir.workloads.findings import Finding, Note, Skipped
from miopen_ir.workloads.flags import shorten
from miopen_ir.workloads.lines import logical_lines
from miopen_ir.workloads.onednn_descriptor import SIZE, Usage, findings_for, read_descriptor

MAX_OPTION_VALUES = 32
MAX_COMBINATIONS = 32**3
MAX_BATCH_FILES = 1000
MAX_BATCH_NESTING = 20

# benchdnn calls each kind of operation a driver.
_CONVOLUTIONS = ("conv", "deconv")
_PRODUCTS = ("matmul", "ip", "brgemm")
_OTHER_DRIVERS = (
    *("binary", "bnorm", "concat", "eltwise", "gnorm", "graph", "lnorm", "lrn", "pool", "prelu"),
    *("reduction", "reorder", "resampling", "rnn", "shuffle", "softmax", "sum", "zeropad"),
)
_DRIVERS = (*_CONVOLUTIONS, *_PRODUCTS, *_OTHER_DRIVERS)
# The options that change a problem, with their defaults. Each takes a list, and all combinations run.
_DEFAULTS = {"dir": "FWD_D", "dt": "f32", "mb": "0", "bia-dt": "", "stag": "any", "dtag": "any"}
_OLD_NAMES = {"cfg": "dt", "bia_dt": "bia-dt"}
_DIRECTIONS = {  # Each with whether it has a bias.
    "FWD_B": (Direction.FORWARD, True),
    "FWD_D": (Direction.FORWARD, False),
    "FWD_I": (Direction.FORWARD, False),
    "BWD_D": (Direction.BACKWARD_DATA, False),
    "BWD_W": (Direction.BACKWARD_WEIGHT, False),
    "BWD_WB": (Direction.BACKWARD_WEIGHT, True),
}
_TYPE = r"bf16|f8_e\dm\d|f4_e\dm\d|[fsu]\d+"

_OPTION = (
    rf"--(?:reset|{'|'.join(_DRIVERS)})(?!\S)"
    r"|--(?:dir|dt|cfg|mb|batch|alg|bia[-_]dt|[swd]tag|attr-[a-z-]+)="
)
# A line of a batch file: a descriptor, or one of benchdnn's own options, after any number of other options.
_BATCH_LINE = re.compile(rf"(?:-(?:-[a-z]|v\d)\S*+\s+)*?(?:{_OPTION}|_?{SIZE}{{2}})")
_PROGRAM = re.compile(r"""benchdnn(?:\.exe)?["']?\s+(?=-|\w*ic\d)""")
# A descriptor amid other text, such as benchdnn's output, with the options in front of it.
_QUOTED_PROBLEM = re.compile(
    rf"""(?<![^\s,`"'|(])(?:--[a-z]\S{{0,200}}+\s+){{0,30}}{SIZE}{{4,}}+(?:n"[^"]*"|n[^\s,`]+)?"""
)
_CHANNELS = re.compile(r"ic\d+_*oc\d|ic\d\w{1,60}?oc\d")
_END_OF_COMMAND = re.compile(r"[`;|]|\s&|\s\d?>")
_WORD = re.compile(r'(?:"[^"]*"?|[^\s"#])+|#.*')


def is_benchdnn_line(line: str) -> bool:
    if _BATCH_LINE.match(line) or _PROGRAM.search(line):
        return True
    return _CHANNELS.search(line) is not None and _QUOTED_PROBLEM.search(line) is not None


def continues_benchdnn(above: str, line: str) -> bool:
    """Whether `line` is the rest of a wrapped command line that has not come to its problem yet."""
    if not _PROGRAM.search(above) or _CHANNELS.search(above) or "--batch=" in above:
        return False
    return line.startswith("--") or _BATCH_LINE.match(line) is not None


class BenchdnnReader:
    """Takes a file's lines in order, because an option holds until the next `--reset`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._driver = "conv"
        self._options: dict[str, list[str]] = {}
        self._open_files: list[Path] = []  # The chain of `--batch` files that is being read.
        self._files_read = 0

    def read(self, number: int, line: str) -> Iterator[Finding]:
        """Reads a line of a batch file, or a whole command line, which shares no options with other lines."""
        if _BATCH_LINE.match(line):
            yield from self._read_arguments(number, line)
        elif programs := list(_PROGRAM.finditer(line)):
            for program in programs:
                arguments = _END_OF_COMMAND.split(line[program.end() :], maxsplit=1)[0].rstrip(".")
                yield from BenchdnnReader(self._folder)._read_arguments(number, arguments)
        else:
            for problem in _QUOTED_PROBLEM.findall(line):
                reader = BenchdnnReader(self._folder) if problem.startswith("--") else self
                yield from reader._read_arguments(number, problem)

    def _read_arguments(self, number: int, text: str) -> Iterator[Finding]:
        words = [_unquoted(word) for word in _WORD.findall(text) if not word.startswith("#")]
        drivers = [word[2:] for word in words if word.startswith("--") and word[2:] in _DRIVERS]
        if drivers:  # The first driver on a line also holds for what stands in front of it.
            self._driver = drivers[0]
        for word in words:
            try:
                if word.startswith("-"):
                    option, _, value = word.lstrip("-").partition("=")
                    yield from self._apply_option(number, _OLD_NAMES.get(option, option), _unquoted(value))
                elif self._driver in _CONVOLUTIONS:
                    yield from self._read_problem(number, word)
                else:
                    if self._driver in _PRODUCTS:
                        yield Note.warning(number, f"benchdnn's --{self._driver} problems are not read")
                    yield Skipped(number)
            except ArgumentError as error:
                yield Note(number, str(error))

    def _apply_option(self, number: int, option: str, text: str) -> Iterator[Finding]:
        if option in _DEFAULTS:
            values = list(dict.fromkeys((text or _DEFAULTS[option]).split(",")))
            if len(values) > MAX_OPTION_VALUES:
                raise ArgumentError(
                    f"--{option} has {len(values)} values, and the limit is {MAX_OPTION_VALUES}"
                )
            self._options[option] = values
        elif option == "reset":
            self._options = {}
        elif option in _DRIVERS:
            self._driver = option
        elif option == "batch":
            yield from self._read_batch_file(number, text)
        else:
            yield Note.warning(number, f"benchdnn's --{shorten(option)} has no effect here")

    def _read_batch_file(self, number: int, name: str) -> Iterator[Finding]:
        """Reads the file as if its lines stood in place of `--batch`, so they count as the line `number`."""
        # Like benchdnn, look beside the files that led here, and then among the driver's own inputs.
        folders = [path.parent for path in reversed(self._open_files)]
        folders += [self._folder, self._folder / "inputs" / self._driver]
        try:
            path = next((folder / name).resolve() for folder in folders if (folder / name).is_file())
        except (StopIteration, OSError, ValueError):
            raise ArgumentError(
                f"--batch names {shorten(name)}, which is not a file in {folders[0]}"
            ) from None
        if path in self._open_files:
            raise ArgumentError(f"--batch names {shorten(name)}, which includes itself")
        if len(self._open_files) >= MAX_BATCH_NESTING or self._files_read >= MAX_BATCH_FILES:
            raise ArgumentError(f"--batch is limited to {MAX_BATCH_FILES} files, {MAX_BATCH_NESTING} deep")
        text = read_text(path)
        self._files_read += 1
        self._open_files.append(path)
        for inner_number, line in logical_lines(text):
            for finding in self._read_arguments(number, line):
                if isinstance(finding, Note) and finding.broken:
                    finding = Note(number, f"in {shorten(name)}:{inner_number}: {finding.message}")
                yield finding
        self._open_files.pop()

    def _read_problem(self, number: int, descriptor: str) -> Iterator[Finding]:
        problem, name = read_descriptor(descriptor, transposed=self._driver == "deconv")
        choices = [self._options.get(option, [default]) for option, default in _DEFAULTS.items()]
        if prod(map(len, choices)) > MAX_COMBINATIONS:
            raise ArgumentError(f"the options have more than the limit of {MAX_COMBINATIONS} combinations")
        for values in product(*choices):
            try:
                yield from findings_for(number, problem, _usage(dict(zip(_DEFAULTS, values))), name)
            except ArgumentError as error:
                yield Note(number, str(error))


def _unquoted(word: str) -> str:
    is_quoted = len(word) > 1 and word[0] == word[-1] and word[0] in "\"'"
    return word[1:-1] if is_quoted else word


def _usage(options: dict[str, str]) -> Usage:
    if options["dir"].upper() not in _DIRECTIONS:
        raise ArgumentError(f"--dir={shorten(options['dir'])} is none of {', '.join(_DIRECTIONS)}")
    if not re.fullmatch("[0-9]{1,19}", options["mb"]):
        raise ArgumentError(f"--mb={shorten(options['mb'])} is not a whole number")
    direction, bias = _DIRECTIONS[options["dir"].upper()]
    # The types are written `u8:s8:s32`, `u8s8s32` or, if all three are the same, `f32`.
    types = tuple(re.findall(_TYPE, options["dt"]))
    if len(types) not in (1, 3):
        raise ArgumentError(f"the types '{shorten(options['dt'])}' are not supported: give one type or three")
    return Usage(
        direction=direction,
        bias=bias or options["bia-dt"] not in ("", "undef"),
        types=types * 3 if len(types) == 1 else types,
        input_tag=options["stag"],
        output_tag=options["dtag"],
        batch=int(options["mb"]),
    )
