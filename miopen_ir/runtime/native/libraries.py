"""From C source to a library that is loaded in this process, through the cache on disk."""

from __future__ import annotations

import _ctypes
import ctypes
import os
import tempfile
import weakref
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path

from miopen_ir.errors import DeviceError
from miopen_ir.runtime.cache import Shelf, private_folder, read_entry, save_source, write_entry
from miopen_ir.runtime.native import machine
from miopen_ir.runtime.native.compiler import BuildFailure, Compiler
from miopen_ir.runtime.processor import processor_identity

_KEPT_LIBRARIES = 64
# While the passes run, a builder waits for the GIL after each of its system calls. In all, that takes as long
# as the compiler does, so one builder cannot keep a core busy.
_BUILDERS_PER_CORE = 3

_Recipe = tuple[Compiler, str, tuple[str, ...]]
_started: dict[_Recipe, Future[ctypes.CDLL]] = {}


def start_build(compiler: Compiler, source: str, flags: tuple[str, ...]) -> None:
    """Builds in the background, on all cores. `load_library` collects the result."""
    if (compiler, source, flags) not in _started:
        _started[compiler, source, flags] = _builders().submit(_load, compiler, source, flags)


def load_library(compiler: Compiler, source: str, flags: tuple[str, ...]) -> ctypes.CDLL:
    """The library stays loaded for as long as something refers to the result."""
    started = _started.pop((compiler, source, flags), None)
    # A build that is still waiting for its turn is done here, since this thread would only wait as well.
    return _load(compiler, source, flags) if started is None or started.cancel() else started.result()


@cache
def _builders() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(
        _BUILDERS_PER_CORE * machine.usable_cores(), thread_name_prefix="miopen-ir build"
    )


@lru_cache(maxsize=_KEPT_LIBRARIES)
def _load(compiler: Compiler, source: str, flags: tuple[str, ...]) -> ctypes.CDLL:
    try:
        key = "\n".join(["library", processor_identity(), compiler.identity, *flags, source])
        if (stored := read_entry(key, Shelf.LIBRARIES)) is not None:
            return _open(stored)
        built = _build(compiler, source, flags)
        library = _open(built)
        write_entry(key, built, Shelf.LIBRARIES)
        return library
    except OSError as error:
        raise DeviceError(f"the C compiler {compiler} made no library that loads: {error}") from None


def _build(compiler: Compiler, source: str, flags: Sequence[str]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="miopen-ir-") as folder:
        source_file, library = Path(folder, "kernels.c"), Path(folder, "kernels.so")
        source_file.write_text(source, encoding="utf-8")
        try:
            compiler.build(source_file, library, flags)
        except BuildFailure as log:
            saved = save_source(source, ".c")
            raise DeviceError(f"the C compiler {compiler} cannot build the kernel; {saved}\n{log}") from None
        return library.read_bytes()


def _open(content: bytes) -> ctypes.CDLL:
    try:
        return _open_in(None, content)
    except OSError:  # Some systems forbid running code from the temporary folder.
        return _open_in(private_folder(Shelf.LIBRARIES), content)


def _open_in(parent: Path | None, content: bytes) -> ctypes.CDLL:
    """Loads a copy in a folder of its own, which nobody can change between the checksum and its use."""
    with tempfile.TemporaryDirectory(prefix="miopen-ir-", dir=parent) as folder:
        path = Path(folder, "kernels.so")
        path.write_bytes(content)
        library = ctypes.CDLL(str(path))
    # The tuner builds thousands of libraries, and a process may have only so many mappings.
    weakref.finalize(library, _ctypes.dlclose, library._handle).atexit = False
    return library


def _forget_builders() -> None:
    """A forked child has none of its parent's threads."""
    _builders.cache_clear()
    _started.clear()


os.register_at_fork(after_in_child=_forget_builders)
