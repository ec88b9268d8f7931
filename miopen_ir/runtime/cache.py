"""The kernel cache: a folder with one file for each key.

Most files hold a checksum, a newline and the payload. The cache only saves time, so whatever goes wrong with
it counts as a miss.

Entries become code that runs in this process, and anyone can compute a checksum. So an entry counts only if
no other user can have written it.
"""

from __future__ import annotations

import hashlib
import os
import stat
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import IO

from miopen_ir.errors import ArgumentError

DEFAULT_LIMIT_MB = 2048
_ENTRY, _PARTIAL = ".entry", ".partial"
_ABANDONED_AFTER = 3600  # seconds; a younger partial file may still have its writer
_DIGEST_SIZE = 64  # SHA-256 in hexadecimal
_ENTRY_MODE = 0o644
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH


class Shelf(StrEnum):
    """A folder within the cache. Each has the size limit to itself."""

    KERNELS = "kernels"
    LIBRARIES = "libraries"
    """Machine code, which is kept only in a `private_folder`."""


def user_cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


def cache_dir() -> Path:
    """The folder of the kernel cache and the tuning database. It need not exist."""
    chosen = os.environ.get("MIOPEN_IR_CACHE_DIR")
    return Path(os.path.expanduser(chosen)) if chosen else user_cache_root() / "miopen-ir"


def private_folder(shelf: Shelf) -> Path:
    """The shelf's folder, created if need be. Raises an `OSError` if other users can write to it."""
    folder = cache_dir() / shelf
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The cache itself may be writable by its group, as a folder is on systems with a group for each user.
    is_open_to_all = folder.parent.stat().st_mode & stat.S_IWOTH
    if is_open_to_all or not _is_trusted(folder.stat()):
        reason = f"other users can write to {folder.parent if is_open_to_all else folder}"
        advice = "change that with `chmod go-w`, or set MIOPEN_IR_CACHE_DIR to a folder of your own"
        warnings.warn(f"built kernels are not cached, because {reason}; {advice}", stacklevel=1)
        raise PermissionError(reason)
    return folder


def read_entry(key: str, shelf: Shelf = Shelf.KERNELS) -> bytes | None:
    with suppress(OSError), open_entry(key, shelf) as file:
        checksum, payload = file.readline(_DIGEST_SIZE + 1), file.read()
        if checksum == _checksum(key, payload) + b"\n":
            return payload
    return None


def write_entry(key: str, payload: bytes, shelf: Shelf = Shelf.KERNELS) -> None:
    store_entry(key, len(payload), lambda file: file.write(_checksum(key, payload) + b"\n" + payload), shelf)


def open_entry(key: str, shelf: Shelf = Shelf.KERNELS) -> IO[bytes]:
    """The file of an entry that has checksums of its own. Raises `OSError` if there is none."""
    path = _path(key, shelf)
    file = path.open("rb")
    if not _is_trusted(os.fstat(file.fileno())):
        file.close()
        raise PermissionError(f"another user may have written {path}")
    with suppress(OSError):
        os.utime(path)  # Eviction takes the entries that were used least recently.
    return file


def store_entry(
    key: str, size: int, write: Callable[[IO[bytes]], object], shelf: Shelf = Shelf.KERNELS
) -> None:
    """Has `write` fill a file with about `size` bytes, unless that alone would exceed the cache's limit.

    The file is then renamed, so that a reader sees either the old entry or the new one. If the machine
    crashes before the data is on disk, a checksum shows it.
    """
    limit = _limit_in_bytes()
    partial = cache_dir() / shelf / (uuid.uuid4().hex + _PARTIAL)
    try:
        path = _path(key, shelf)
        path.parent.mkdir(parents=True, exist_ok=True)
        if size <= limit:
            partial.touch(_ENTRY_MODE)
            with partial.open("wb") as file:
                write(file)
            partial.replace(path)
        _evict(path.parent, limit)
    except OSError:
        with suppress(OSError):
            partial.unlink()


def save_source(source: str, suffix: str) -> str:
    """Saves the source of a failed build, and returns a phrase that says where."""
    name = f"failed-{hashlib.sha256(source.encode()).hexdigest()[:12]}{suffix}"
    for choose_folder in (cache_dir, lambda: Path(tempfile.mkdtemp(prefix="miopen-ir-"))):
        with suppress(OSError):
            path = choose_folder() / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source, encoding="utf-8")
            return f"its source is saved in {path}"
    return "there is no room to save its source"


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only this user or root can have written the file."""
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & _WRITABLE_BY_OTHERS


def _path(key: str, shelf: Shelf) -> Path:
    folder = private_folder(shelf) if shelf is Shelf.LIBRARIES else cache_dir() / shelf
    return folder / (hashlib.sha256(key.encode()).hexdigest()[:40] + _ENTRY)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + b"\0" + payload).hexdigest().encode()


def _limit_in_bytes() -> float:
    text = os.environ.get("MIOPEN_IR_CACHE_LIMIT_MB") or str(DEFAULT_LIMIT_MB)
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 2**20
    raise ArgumentError(f"MIOPEN_IR_CACHE_LIMIT_MB must be a number of megabytes, but is '{text}'")


def _evict(folder: Path, limit: float) -> None:
    """Removes abandoned partial files, and then the oldest entries until the rest fit in `limit` bytes."""
    entries = []
    for file in list(os.scandir(folder)):
        with suppress(OSError):  # Another process may be evicting too.
            status = file.stat()
            if file.name.endswith(_ENTRY):
                entries.append((status.st_mtime_ns, status.st_size, file.path))
            elif file.name.endswith(_PARTIAL) and time.time() - status.st_mtime > _ABANDONED_AFTER:
                os.unlink(file.path)
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total <= limit:
            break
        with suppress(OSError):
            os.unlink(path)
        total -= size
