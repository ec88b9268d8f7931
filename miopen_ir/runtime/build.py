"""From OpenCL source to a built program."""

from __future__ import annotations

import hashlib
import os
import tempfile
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from miopen_ir.errors import DeviceError
from miopen_ir.runtime.cache import cache_dir, read_entry, write_entry
from miopen_ir.runtime.opencl import cl

# `cl.Program` would add a cache that fails in a read-only home, and turn a driver's remarks into warnings.
BuiltProgram = cl._cl._Program

WHAT_TO_INSTALL = (
    "install your GPU's OpenCL driver, or PoCL for the CPU: `apt install pocl-opencl-icd`, "
    "`conda install -c conda-forge pocl`, or with no root `pip install 'miopen-ir[pocl]'`"
)
_TRIAL_SOURCE = "kernel void trial(global int *answer) { answer[0] = 42; }"

_compiler_started = False


@lru_cache(maxsize=64)
def build_program(context: cl.Context, device: cl.Device, source: str, options: str) -> BuiltProgram:
    program, log = _build(context, device, source, options)
    if log is None:
        return program
    name = device.name.strip()
    if failure := trial_failure(context, device):
        raise DeviceError(f"{name} cannot build even a trial kernel ({failure}); {WHAT_TO_INSTALL}")
    raise DeviceError(f"{name} cannot build the kernel; {_save_source(source)}\n{log}")


def start_compiler(context: cl.Context, device: cl.Device, purpose: str) -> None:
    """Has PoCL load its compiler in the background, which takes over a second once in each process.

    Only a build that misses PoCL's own cache does that. The kernel is named after its `purpose`, so it is
    in that cache when the real kernel is, and the second is then not spent at all.
    """
    global _compiler_started
    if not _compiler_started and "Portable" in device.platform.name and device.max_compute_units > 1:
        _compiler_started = True
        source = f"kernel void start_{_digest(purpose)}(void) {{}}"
        # The real build waits for this one, so it skips Clang's declarations of the built-in functions.
        arguments = (context, device, source, "-D_OPENCL_H_")
        threading.Thread(target=_build, args=arguments, name="miopen-ir start").start()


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


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _identity(device: cl.Device) -> str:
    return f"{device.platform.version} {device.name} {device.driver_version}"


def _build(
    context: cl.Context, device: cl.Device, source: str, options: str
) -> tuple[BuiltProgram, str | None]:
    """The program, and the driver's log if the build failed."""
    program = BuiltProgram(context, source)
    # Without -w, some drivers print a count of warnings about vector calling conventions to stderr.
    options = " ".join(["-w", *options.split(), *os.environ.get("PYOPENCL_BUILD_OPTIONS", "").split()])
    if "Oclgrind" in device.platform.name:  # it widens an optimized vector mask's true to 1, and not to -1
        options += " -cl-opt-disable"
    try:
        program._build(options.encode(), [device])
    except cl.Error as error:
        log = ""
        with suppress(cl.Error):
            log = str(program.get_build_info(device, cl.program_build_info.LOG)).strip()
        return program, log or str(error)
    return program, None


def _save_source(source: str) -> str:
    name = f"failed-{_digest(source)}"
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
