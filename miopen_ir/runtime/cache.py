"""The kernel cache: a folder with one file for each key.

Most files hold a checksum, a newline and the payload. The cache only saves time, so whatever goes wrong with
it counts as a miss.
"""

from __future__ import annotations

import hashlib
import os
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from miopen_ir.errors import ArgumentError

DEFAULT_LIMIT_MB = 2048
_ENTRY, _PARTIAL = ".entry", ".partial"
_ABANDONED_AFTER = 3600  # seconds; a younger partial file may still have its writer
_DIGEST_SIZE = 64  # SHA-256 in hexadecimal


def user_cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


def cache_dir() -> Path:
    """The folder of the kernel cache and the tuning database. It need not exist."""
    chosen = os.environ.get("MIOPEN_IR_CACHE_DIR")
    return Path(os.path.expanduser(chosen)) if chosen else user_cache_root() / "miopen-ir"


def read_entry(key: str) -> bytes | None:
    with suppress(OSError), open_entry(key) as file:
        checksum, payload = file.readline(_DIGEST_SIZE + 1), file.read()
        if checksum == _checksum(key, payload) + b"\n":
            return payload
    return None


def write_entry(key: str, payload: bytes) -> None:
    store_entry(key, len(payload), lambda file: file.write(_checksum(key, payload) + b"\n" + payload))


def open_entry(key: str) -> IO[bytes]:
    """The file of an entry that has checksums of its own. Raises `OSError` if there is none."""
    with suppress(OSError):
        os.utime(_path(key))  # Eviction takes the entries that were used least recently.
    return _path(key).open("rb")


def store_entry(key: str, size: int, write: Callable[[IO[bytes]], object]) -> None:
    """Has `write` fill a file with about `size` bytes, unless that alone would exceed the cache's limit.

    The file is then renamed, so that a reader sees either the old entry or the new one. If the machine
    crashes before the data is on disk, a checksum shows it.
    """
    path, limit = _path(key), _limit_in_bytes()
    partial = path.with_name(uuid.uuid4().hex + _PARTIAL)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if size <= limit:
            with partial.open("wb") as file:
                write(file)
            partial.replace(path)
        _evict(path.parent, limit)
    except OSError:
        with suppress(OSError):
            partial.unlink()


def _path(key: str) -> Path:
    return cache_dir() / "kernels" / (hashlib.sha256(key.encode()).hexdigest()[:40] + _ENTRY)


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
