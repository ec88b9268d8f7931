"""Reading users' files as they really save them, and writing files whole or not at all."""

from __future__ import annotations

import codecs
import os
import stat
import sys
from contextlib import suppress

from miopen_ir.errors import ArgumentError, Error

MAX_FILE_BYTES = 256 * 2**20
FilePath = str | os.PathLike[str]

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def display_name(path: FilePath) -> str:
    """What messages call this input."""
    return "<stdin>" if path == "-" else os.fspath(path)


def read_bytes(path: FilePath, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a file, or of standard input for `-`."""
    try:
        if path == "-":
            data = sys.stdin.buffer.read(limit + 1) if sys.stdin else b""
            size = len(data)
        else:
            with open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size  # 0 for a pipe
                data = b"" if size > limit else file.read(size + 1 if size else limit + 1)
    except OSError as error:
        raise ArgumentError(f"cannot read {display_name(path)}: {error.strerror or error}") from None
    except ValueError as error:
        raise ArgumentError(f"cannot read {display_name(path)!r}: {error}") from None
    if max(size, len(data)) > limit:
        amount = f"{limit // 2**20} MiB" if limit % 2**20 == 0 else f"{limit} bytes"
        raise ArgumentError(f"{display_name(path)} is larger than the limit of {amount}")
    return data


def read_text(path: FilePath, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a file, or of standard input for `-`, with `\\n` ending each line."""
    return decode_text(read_bytes(path, limit), display_name(path))


def decode_text(data: bytes, name: str) -> str:
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        # An old Windows code page, or a log cut in the middle of a character: the ASCII in it is sound.
        text = data.decode(encoding, errors="replace")
    text = text.rstrip("\0\x1a")
    if "\0" in text[:4096]:
        raise ArgumentError(f"{name} is not a text file")
    # Files that were joined keep their marks. A lone CR ends lines only in a file that has no LF.
    text = text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text if "\n" in text else text.replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        high_bytes = data[high:512:2]
        if 4 * high_bytes.count(0) > 3 * len(high_bytes) and 0 not in data[low:512:2]:
            return encoding
    return "utf-8"


def write_whole(path: FilePath, data: str | bytes) -> None:
    """Replaces the file in one step, so a failure leaves what was there. `-` is standard output."""
    content = data.encode(errors="replace") if isinstance(data, str) else data
    if path == "-":
        if isinstance(data, str):
            sys.stdout.write(data)
        else:
            sys.stdout.flush()
            sys.stdout.buffer.write(data)
        return
    try:
        _replace(path, content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None


def _replace(path: FilePath, content: bytes) -> None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):  # /dev/null or a pipe must stay what it is
        with open(path, "wb") as stream:
            stream.write(content)
        return
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.write(content)
        if mode is not None:
            os.chmod(temporary, stat.S_IMODE(mode))
        os.replace(temporary, target)
    finally:
        with suppress(OSError):
            os.unlink(temporary)
