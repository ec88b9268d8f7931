"""Finding and choosing an OpenCL device."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, lru_cache
from typing import TypeAlias

from miopen_ir.errors import ArgumentError, DeviceError
from miopen_ir.runtime.fork import note_driver_started
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.device import OpenCLDevice
from miopen_ir.runtime.opencl.drivers import WHAT_TO_INSTALL, Driver, driver_of
from miopen_ir.runtime.opencl.environment import driver_environment, pinning_new_threads
from miopen_ir.runtime.signals import keeping_signal_handlers, starting_threads_without_signals

OpenCLSpec: TypeAlias = str | int | cl.Device | cl.Context | cl.CommandQueue | None

_lock = threading.RLock()


def open_opencl_device(spec: OpenCLSpec, prove: bool) -> OpenCLDevice:
    """The OpenCL part of `open_device`, which describes the arguments."""
    if spec is None:
        spec = os.environ.get("PYOPENCL_CTX", "")
    if not isinstance(spec, str | int | cl.Device | cl.Context | cl.CommandQueue):
        raise ArgumentError(
            "device must be a string such as 'native' or '0:1', or a PyOpenCL device, context or queue, "
            f"not {type(spec).__name__}"
        )
    with _lock:
        try:
            return _by_name(str(spec), prove) if isinstance(spec, str | int) else _by_object(spec)
        except cl.Error as error:
            raise DeviceError(f"cannot open the OpenCL device: {error}") from None


def list_opencl_devices() -> list[str]:
    with _lock:
        return [
            f"{platform_index}:{device_index}  {device.name.strip()} "
            f"({platform.name.strip()} {device.driver_version.strip()}, "
            f"{device.max_compute_units} compute units)"
            for platform_index, (platform, devices) in enumerate(_platforms())
            for device_index, device in enumerate(devices)
        ]


@contextmanager
def _starting_a_driver() -> Iterator[None]:
    """Surrounds the calls in which a driver may start its threads and install signal handlers."""
    note_driver_started()
    # In this order, a signal that arrives meanwhile waits until the program's handlers are back.
    with starting_threads_without_signals(), keeping_signal_handlers():
        yield


@cache
def _platforms() -> list[tuple[cl.Platform, list[cl.Device]]]:
    """Each platform with its devices. PyOpenCL raises an error where it finds none of either."""
    found = []
    with driver_environment(), suppress(cl.Error):
        with _starting_a_driver():
            platforms = cl.get_platforms()
        for platform in platforms:
            devices: list[cl.Device] = []
            pinning = pinning_new_threads() if driver_of(platform) is Driver.POCL else nullcontext()
            with suppress(cl.Error), pinning, _starting_a_driver():
                devices += platform.get_devices()
            found.append((platform, devices))
    return found


@cache
def _by_name(spec: str, prove: bool) -> OpenCLDevice:
    if not any(devices for _, devices in _platforms()):
        raise DeviceError(f"no OpenCL device found; {WHAT_TO_INSTALL}")
    # Where no platform has the word in its name, "opencl" stands for any.
    candidates = _matching(spec) or (_matching("") if spec.strip().lower() == "opencl" else [])
    if not candidates:
        raise DeviceError(f"no OpenCL device matches '{spec}'; there are: {'; '.join(list_opencl_devices())}")
    needs_trial = prove or len(candidates) > 1
    failures = []
    for candidate in sorted(candidates, key=_preference):
        try:
            device = _by_object(candidate)
            failure = device.trial_failure if needs_trial else None
        except cl.Error as error:
            failure = str(error)
        if failure is None:
            return device
        failures.append(f"{candidate.name.strip()}: {failure}")
    raise DeviceError(f"no OpenCL device can be used ({'; '.join(failures)}); {WHAT_TO_INSTALL}")


def _matching(spec: str) -> list[cl.Device]:
    platform_word, _, device_words = spec.partition(":")
    device_word = device_words.partition(",")[0]  # PYOPENCL_CTX may list several devices; we use the first.
    platforms = _platforms()
    found = []
    for platform_index in _choices(platform_word, [platform.name for platform, _ in platforms]):
        _, devices = platforms[platform_index]
        found += [devices[index] for index in _choices(device_word, [device.name for device in devices])]
    return found


def _choices(word: str, names: Sequence[str]) -> list[int]:
    """The indices of the names that `word` picks. It is an index, or part of a name."""
    word = word.strip().lower()
    if word.isdecimal() and int(word) < len(names):
        return [int(word)]
    if word.isdecimal() and len(word) == 1:
        return []  # One digit is a wrong index, while a number such as 4090 is part of a name.
    return [index for index, name in enumerate(names) if word in name.lower()]


def _preference(device: cl.Device) -> tuple[bool, ...]:
    """A sort key that puts the best device first. Each item is a drawback, and the worst comes first."""
    driver = driver_of(device.platform)
    is_gpu = bool(device.type & cl.device_type.GPU)
    # Our CPU kernels run up to twice as fast on PoCL as on Intel's runtime.
    is_slower_cpu_driver = not is_gpu and driver is not Driver.POCL
    is_old_pocl_from_pypi = "PoCL 3.0-rc" in device.platform.version
    return (driver is Driver.OCLGRIND, not is_gpu, is_slower_cpu_driver, is_old_pocl_from_pypi)


@lru_cache(maxsize=16)
def _by_object(spec: cl.Device | cl.Context | cl.CommandQueue) -> OpenCLDevice:
    with _starting_a_driver():
        if isinstance(spec, cl.CommandQueue):
            return OpenCLDevice(spec)
        context = spec if isinstance(spec, cl.Context) else cl.Context([spec])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        return OpenCLDevice(cl.CommandQueue(context, context.devices[0], profiling))
