"""miopen-update-checks: writes a lit test's CHECK lines from its RUN lines."""

from __future__ import annotations

import codecs
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from miopen_ir.errors import Error
from miopen_ir.support.files import decode_text, read_bytes, write_whole
from miopen_ir.syntax.limits import MAX_FILE_BYTES
from miopen_ir.tools.check_lines import FUNCTION, Block, checks_for
from miopen_ir.tools.cli import FAILURE, ArgumentParser, report, run_tool

_RUN = re.compile(r"\s*//\s*RUN:(.*)")
_FILECHECK = re.compile(r"(?P<before>(?:.*(?:\||&&))?)\s*(?:FileCheck|filecheck)\b(?P<flags>[^|&]*%s[^|&]*)")
_INPUT_FILE = re.compile(r"(?:<|--?input-file[= ])\s*(\S+)")
_PREFIX = re.compile(r"--?check-prefix(?:es)?[= ]\s*(?:[\w-]+,)*([\w-]+)")
# As in lit: a failure anywhere in a pipe counts, and `not` is built in.
_PRELUDE = 'set -o pipefail; not() { ! "$@"; }; '


@dataclass(frozen=True)
class _Run:
    line: int
    command: str
    prefix: str | None  # None if the output does not go to FileCheck


def _runs(lines: Sequence[str]) -> Iterator[_Run]:
    command, start = "", 0
    for number, line in enumerate(lines, 1):
        if not (found := _RUN.match(line)):
            continue
        start = start if command else number
        command += found[1].rstrip()
        if command.endswith("\\"):
            command = command[:-1]
            continue
        if checked := _FILECHECK.fullmatch(command):
            shown = f"{checked['before']} cat {' '.join(_INPUT_FILE.findall(checked['flags']))}"
            yield _Run(start, shown, ["CHECK", *_PREFIX.findall(checked["flags"])][-1])
        elif "%t" in command and not re.search("FileCheck|filecheck", command):
            yield _Run(start, command, None)  # a later line may read what it writes
        command = ""


def _execute(run: _Run, path: str, folder: str) -> str:
    test = Path(path).absolute()
    meanings = {"s": str(test), "S": str(test.parent), "p": str(test.parent), "t": os.path.join(folder, "t")}
    command = re.sub("%([sSpt%])", lambda found: shlex.quote(meanings.get(found[1], "%")), run.command)
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    result = subprocess.run(
        ["bash", "-c", _PRELUDE + command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        cwd=folder,
        env=os.environ | {"PATH": search_path},
    )
    if result.returncode:
        cause = f"this RUN line ended with status {result.returncode}\n{result.stderr}"
        raise Error(f"{path}:{run.line}: error: {cause.rstrip()}")
    return result.stdout


def _collect(lines: Sequence[str], path: str) -> dict[str, list[Block]]:
    """The checks by prefix."""
    runs = list(_runs(lines))
    if not any(run.prefix for run in runs):
        raise Error(f"{path}: error: no RUN line ends in `FileCheck %s`")
    checks: dict[str, list[Block]] = {}
    with tempfile.TemporaryDirectory(prefix="miopen-checks-") as folder:
        for run in runs:
            blocks = checks_for(_execute(run, path, folder), str(Path(path).absolute()))
            if run.prefix and not blocks:
                raise Error(f"{path}:{run.line}: error: this RUN line prints nothing to check")
            if run.prefix and checks.setdefault(run.prefix, blocks) != blocks:
                raise Error(
                    f"{path}:{run.line}: error: an earlier RUN line uses the prefix {run.prefix} for other "
                    "output; give this one its own --check-prefix"
                )
    return checks


def _rewritten(lines: Sequence[str], checks: dict[str, list[Block]]) -> list[str]:
    """A function's checks go above it. Those of output that the file does not define go to the end."""
    old = re.compile(rf"\s*//\s*(?:{'|'.join(checks)})(?:-(?:NEXT|SAME|LABEL|DAG|NOT|EMPTY|COUNT-\d+))?:")
    kept = [line for line in lines if not old.match(line)]
    while kept and not kept[-1].strip():
        kept.pop()
    functions = [(at, found[1]) for at, line in enumerate(kept) if (found := FUNCTION.match(line))]
    above: dict[int, list[str]] = {}
    for prefix, blocks in checks.items():
        at = -1
        for block in blocks:
            at = next((line for line, name in functions if line > at and name == block.function), len(kept))
            place = at
            while 0 < place < len(kept) and re.match(r"\s*//\s*expected-", kept[place - 1]):
                place -= 1  # `@+1` must go on meaning the function
            width = len(f"// {prefix}-LABEL: ")
            above.setdefault(place, []).extend(
                f"// {prefix}{suffix}: ".ljust(width) + pattern for suffix, pattern in block.checks
            )
    result = [text for at, line in enumerate(kept) for text in (*above.get(at, ()), line)]
    return [*result, *([""] + above[len(kept)] if len(kept) in above else []), ""]


def update(path: str, write: bool) -> bool:
    """Whether the file was current. Its line ends and its byte-order mark stay."""
    data = read_bytes(path, MAX_FILE_BYTES)
    lines = decode_text(data, path).split("\n")
    updated = _rewritten(lines, _collect(lines, path))
    if write and updated != lines:
        write_whole(path, _encoded_like(data, updated, path))
    return updated == lines


def _encoded_like(original: bytes, lines: list[str], path: str) -> bytes:
    try:
        original.decode()
    except UnicodeDecodeError:
        raise Error(f"{path}: error: FileCheck needs UTF-8, and this file is in another encoding") from None
    newline = "\r\n" if b"\r\n" in original else "\n"
    return codecs.BOM_UTF8 * original.startswith(codecs.BOM_UTF8) + newline.join(lines).encode()


def _run(words: Sequence[str] | None) -> int:
    parser = ArgumentParser(
        "miopen-update-checks",
        "Runs each test's RUN lines, as lit would, and replaces its CHECK lines with ones that match.",
        "miopen-update-checks tests/my_pass.mlir",
    )
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if a file would change")
    arguments = parser.parse_args(words)
    if "-" in arguments.files:
        parser.error("a test is updated in place, so it cannot come from standard input")
    status = 0
    for path in arguments.files:
        try:
            current = update(path, write=not arguments.check)
            print(f"{path}: {'current' if current else 'out of date' if arguments.check else 'updated'}")
            status = FAILURE if arguments.check and not current else status
        except Error as error:
            report(str(error))
            status = FAILURE
    return status


def main(words: Sequence[str] | None = None) -> int:
    return run_tool(lambda: _run(words))


if __name__ == "__main__":
    sys.exit(main())
