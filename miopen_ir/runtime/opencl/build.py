"""From OpenCL source to a built program."""

from __future__ import annotations

import hashlib
import re
import threading
import warnings
from contextlib import suppress
from functools import lru_cache

from miopen_ir.errors import DeviceError
from miopen_ir.model.target import instructions_macro
from miopen_ir.runtime.cache import Shelf, read_entry, write_entry
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.drivers import Driver, driver_of, is_cpu
from miopen_ir.runtime.processor import instruction_families, processor_identity
from miopen_ir.runtime.signals import keeping_signal_handlers

# PyOpenCL puts the driver's log between two lines of its own.
_LOG_IN_ERROR = re.compile(r"Build on .*?:\n(.*?)\n\(options: ", re.DOTALL)

_warning_filters_lock = threading.Lock()
_compiler_started = False


class BuildFailure(DeviceError):
    """Its message is the driver's log."""


@lru_cache(maxsize=64)
def build_program(context: cl.Context, device: cl.Device, source: str, options: str) -> cl.Program:
    """Builds `source` for the device, or raises a `BuildFailure`."""
    # Some drivers log every successful build, and PyOpenCL turns any log into a warning.
    with _warning_filters_lock, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        # PoCL has a cache of its own, and Oclgrind needs the source to say where a fault is.
        if driver_of(device.platform) is not Driver.OTHER:
            return _build(cl.Program(context, source), device, _flags(device, source, options))
        return _build_through_cache(context, device, source, _flags(device, source, options))


def _build_through_cache(context: cl.Context, device: cl.Device, source: str, flags: list[str]) -> cl.Program:
    """Keeps the driver's binary on disk. A driver for a CPU builds for the processor that it runs on."""
    driver = [device.platform.name, device.platform.version, device.name, device.driver_version]
    key = "\n".join(["binary", *driver, processor_identity(), *flags, source])
    if binary := read_entry(key, Shelf.LIBRARIES):
        with suppress(cl.Error, BuildFailure):  # A driver is free to refuse its own binary.
            return _build(cl.Program(context, [device], [binary]), device, flags)
    program = _build(cl.Program(context, source), device, flags)
    with suppress(cl.Error):
        binaries = dict(zip(program.devices, program.binaries))
        write_entry(key, binaries.get(device, b""), Shelf.LIBRARIES)
    return program


def start_compiler(context: cl.Context, device: cl.Device, purpose: str) -> None:
    """Has PoCL load its compiler in the background, which takes over a second once in each process.

    PoCL loads it at the first build that misses its own cache, so this builds an empty kernel. That kernel
    is named after `purpose`. It is therefore in PoCL's cache exactly when the real kernel is, and then the
    compiler is not loaded at all.
    """
    global _compiler_started
    if _compiler_started or driver_of(device.platform) is not Driver.POCL or device.max_compute_units == 1:
        return
    _compiler_started = True

    def build_empty_kernel() -> None:
        # The real build waits for this one, so it skips Clang's declarations of the built-in functions.
        source = f"kernel void start_{_digest(purpose)}(void) {{}}"
        with suppress(BuildFailure):
            _build(cl.Program(context, source), device, ["-w", "-D_OPENCL_H_"])

    threading.Thread(target=build_empty_kernel, name="miopen-ir start").start()


def _flags(device: cl.Device, source: str, options: str) -> list[str]:
    # Without -w, some drivers print a count of warnings about vector calling conventions to stderr.
    words = ["-w", *options.split()]
    if driver_of(device.platform) is Driver.POCL and is_cpu(device):
        macros = map(instructions_macro, instruction_families())
        words += [f"-D{macro}" for macro in macros if macro in source]
    if driver_of(device.platform) is Driver.OCLGRIND:
        words.append("-cl-opt-disable")  # Its optimizer widens a vector mask's true to 1, and not to -1.
    return words


def _build(program: cl.Program, device: cl.Device, flags: list[str]) -> cl.Program:
    try:
        with keeping_signal_handlers():
            # PyOpenCL's own cache of binaries is turned off, because it fails in a read-only home.
            program.build(flags, [device], cache_dir=False)  # type: ignore[arg-type, unused-ignore]
    except cl.Error as error:
        found = _LOG_IN_ERROR.search(str(error))
        log = found[1].strip() if found else ""
        raise BuildFailure(log or str(error)) from None
    return program


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
