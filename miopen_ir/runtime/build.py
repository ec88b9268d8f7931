"""From OpenCL source to a built program."""

from __future__ import annotations

import hashlib
import os
import tempfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from miopen_ir.errors import DeviceError
from miopen_ir.runtime.cache import cache_dir, read_entry, write_entry
from miopen_ir.runtime.opencl import cl

# `cl.Program` would add a cache that fails in a read-only home, and turn a driver's remarks into warnings.
BuiltProgram = cl._cl._Program

_TRIAL_SOURCE = "kernel void trial(global int *answer) { answer[0] = 42; }"


@lru_cache(maxsize=64)
def build_program(context: cl.Context, device: cl.Device, source: str, options: str) -> BuiltProgram:
    program, log = _build(context, device, source, options)
    if log is not None:
        raise DeviceError(f"{device.name.strip()} cannot build the kernel; {_save_source(source)}\n{log}")
    return program


def trial_failure(context: cl.Context, device: cl.Device) -> str | None:
    """Why the device cannot build and run a kernel, if so. Success is remembered on disk."""
    key = f"trial {_identity(device)}"
    if read_entry(key) is not None:
        return None
    program, log = _build(context, device, _TRIAL_SOURCE, "")
    if log is not None:
        return log.splitlines()[0]
    answer = bytearray(4)
    queue, kernel = cl.CommandQueue(context, device), cl.Kernel(program, "trial")
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, len(answer))
    kernel.set_arg(0, buffer)
    cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
    cl.enqueue_copy(queue, memoryview(answer), buffer)
    if 42 not in answer:
        return "a trial kernel gave a wrong result"
    write_entry(key, b"")
    return None


def _identity(device: cl.Device) -> str:
    return f"{device.platform.version} {device.name} {device.driver_version}"


def _build(
    context: cl.Context, device: cl.Device, source: str, options: str
) -> tuple[BuiltProgram, str | None]:
    """The program, and the driver's log if the build failed."""
    program = BuiltProgram(context, source)
    try:
        program._build(f"{options} {os.environ.get('PYOPENCL_BUILD_OPTIONS', '')}".strip().encode(), [device])
    except cl.Error as error:
        log = ""
        with suppress(cl.Error):
            log = str(program.get_build_info(device, cl.program_build_info.LOG)).strip()
        return program, log or str(error)
    return program, None


def _save_source(source: str) -> str:
    name = f"failed-{hashlib.sha256(source.encode()).hexdigest()[:12]}"
    with suppress(OSError):
        cache_dir().mkdir(parents=True, exist_ok=True)
        path = cache_dir() / f"{name}.cl"
        path.write_text(source, encoding="utf-8")
        return f"its source is saved in {path}"
    with suppress(OSError):
        path = Path(tempfile.mkdtemp(prefix="miopen-ir-")) / f"{name}.cl"
        path.write_text(source, encoding="utf-8")
        return f"its source is saved in {path}"
    return "there is no room to save its source"
