"""The environment variables and thread placement that PyOpenCL and PoCL need when they start."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from miopen_ir.errors import DeviceError
from miopen_ir.runtime.cache import user_cache_root

_ROOM_FOR_A_BUILD = 16 * 2**20  # bytes


@contextmanager
def driver_environment() -> Iterator[None]:
    """Sets the variables that are read at start-up. They are unset again, so no child process gets them."""
    before = {name: os.environ.get(name) for name in _settings()}
    os.environ.update(_settings())
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def pinning_new_threads() -> Iterator[None]:
    """Pins each thread that PoCL starts within the block to a core of the process's affinity mask.

    This is for the masks with which PoCL's own pinning cannot be used: see `_settings`.
    """
    before = _native_threads()
    yield
    cores, started = _cores_to_fill(), sorted(_native_threads() - before)
    if "POCL_AFFINITY" not in os.environ and len(started) == len(cores):
        for thread, core in zip(started, cores):
            with suppress(OSError):
                os.sched_setaffinity(thread, [core])


def _native_threads() -> set[int]:
    """The ids of this process's threads that Python did not start."""
    with suppress(OSError):
        every_thread = {int(name) for name in os.listdir("/proc/self/task")}
        return every_thread - {thread.native_id for thread in threading.enumerate()}
    return set()


@cache
def _cores_to_fill() -> list[int]:
    """The cores that each get one of PoCL's threads.

    The list is empty if the user has asked for another number of threads. They probably run several
    processes, which must not all pin their threads to the same cores.
    """
    chosen = {"POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"} & os.environ.keys()
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    return cores if all(os.environ[name] == str(len(cores)) for name in chosen) else []


@cache
def _settings() -> dict[str, str]:
    """The environment variables to set, with their values."""
    settings = {}
    if cores := _cores_to_fill():
        if len(cores) != os.cpu_count():  # PoCL counts all the machine's cores, whatever the mask.
            settings["POCL_MAX_PTHREAD_COUNT"] = str(len(cores))
        # Unpinned threads often wake on the same core. PoCL can pin them, but it always pins thread i to
        # core i, which is right only if the mask starts at core 0 and has no holes.
        if "POCL_AFFINITY" not in os.environ and cores == list(range(len(cores))):
            settings["POCL_AFFINITY"] = "1"
    # PyOpenCL keeps its generated launch code through pytools, and fails if it cannot.
    if not _has_room(user_cache_root() / "pytools"):
        settings["PYOPENCL_NO_CACHE"] = "1"
    if not _has_room(Path(os.environ.get("POCL_CACHE_DIR") or user_cache_root() / "pocl" / "kcache")):
        settings["POCL_CACHE_DIR"] = _temporary_folder()
    return settings


def _has_room(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"x")
        return shutil.disk_usage(folder).free >= _ROOM_FOR_A_BUILD
    except OSError:
        return False


def _temporary_folder() -> str:
    """PoCL cannot build without writing files, so it gets a folder for the life of this process."""
    for parent in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"):
        if parent and os.path.isdir(parent) and _has_room(Path(parent)):
            with suppress(OSError):
                folder = tempfile.mkdtemp(prefix="miopen-ir-pocl-", dir=parent)
                atexit.register(_remove_if_owner, folder, os.getpid())
                return folder
    raise DeviceError(
        "the OpenCL driver needs a folder to build in, but the cache and temporary folders are full or "
        "read-only; set POCL_CACHE_DIR to a folder with some room"
    )


def _remove_if_owner(folder: str, owner: int) -> None:
    """A forked child inherits the exit handlers, but must not remove its parent's folder."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
