"""Reading users' files as they really save them, and writing files whole or not at all."""

from __future__ import annotations

import io
import json
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from miopen_ir.errors import ArgumentError, Error

MAX_FILE_BYTES = 256 * 2**20
_PIECE_BYTES = 2**18
ONNX_START_BYTES = 3
# An ONNX model starts with its field ir_version, and the tag of one of the later fields follows.
_ONNX_START = re.compile(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]")
FilePath = str | os.PathLike[str]


def display_name(path: FilePath) -> str:
    """What messages call this input."""
    return "<stdin>" if path == "-" else os.fspath(path)


def same_file(first: FilePath, second: FilePath) -> bool:
    """Whether both paths lead to one file that exists."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        return False


def read_bytes(path: FilePath, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a file, or of standard input for `-`."""
    with _reading(path):
        if path == "-":
            data = sys.stdin.buffer.read(limit + 1) if sys.stdin else b""
            size = len(data)
        else:
            with open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                # A pipe reports the size 0, so only reading one byte too many shows that it is too long.
                data = b"" if size > limit else file.read((size or limit) + 1)
    _check_size(path, max(size, len(data)), limit)
    return data


def read_pieces(path: FilePath, limit: int) -> Iterator[bytes]:
    """The content of a file, for a caller who never needs all of it in memory."""
    with _reading(path), open(path, "rb") as file:
        size, so_far = os.fstat(file.fileno()).st_size, 0
        while size <= limit and (piece := file.read(_PIECE_BYTES)):
            so_far += len(piece)
            size = max(size, so_far)
            yield piece
    _check_size(path, size, limit)


@contextmanager
def _reading(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ArgumentError(f"cannot read {display_name(path)}: {error.strerror or error}") from None
    except ValueError as error:
        raise ArgumentError(f"cannot read {display_name(path)!r}: {error}") from None


def _check_size(path: FilePath, size: int, limit: int) -> None:
    if size > limit:
        amount = f"{limit // 2**20} MiB" if limit % 2**20 == 0 else f"{limit} bytes"
        raise ArgumentError(f"{display_name(path)} is larger than the limit of {amount}")


def starts_as_onnx(data: bytes) -> bool:
    return _ONNX_START.match(data) is not None


def read_text(path: FilePath, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a file, or of standard input for `-`, with `\\n` ending each line."""
    return decode_text(read_bytes(path, limit), display_name(path))


def decode_text(data: bytes, name: str) -> str:
    """The text in UTF-8, UTF-16 or UTF-32 data, with `\\n` ending each line. `name` is for the error.

    Bytes that do not decode become U+FFFD, so a file in an old code page keeps all of its ASCII.
    """
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()
    # Padding, DOS's end-of-file mark and the byte-order marks of joined files are no part of the content.
    text = text.rstrip("\0\x1a").replace("\ufeff", "")
    if "\0" in text[:4096]:
        raise ArgumentError(f"{name} is not a text file")
    return text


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
    """Writes a temporary file and renames it over the target, keeping links and permissions."""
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
