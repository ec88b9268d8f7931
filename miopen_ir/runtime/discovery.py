"""Finding and choosing a device."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cache, lru_cache

from miopen_ir.errors import ArgumentError, DeviceError
from miopen_ir.runtime.build import WHAT_TO_INSTALL, trial_failure
from miopen_ir.runtime.device import Device, DeviceSpec
from miopen_ir.runtime.environment import (
    driver_environment,
    note_started,
    pinning_new_threads,
    refuse_after_fork,
)
from miopen_ir.runtime.opencl import cl

_lock = threading.RLock()


def open_device(spec: DeviceSpec = None, *, prove: bool = True) -> Device:
    """The device that `spec` names, or else `PYOPENCL_CTX` does, or else the best one that can build.

    `spec` is `PLATFORM[:DEVICE]`, each a number or part of a name, or a PyOpenCL device, context or queue.
    The same device comes back for the same `spec`, with the kernels that it has built. Without `prove`,
    a trial build is spent only on choosing among several devices.
    """
    refuse_after_fork()
    if isinstance(spec, Device):
        return spec
    if spec is None:
        spec = os.environ.get("PYOPENCL_CTX", "")
    if not isinstance(spec, str | int | cl.Device | cl.Context | cl.CommandQueue):
        raise ArgumentError(
            "device must be a string such as '0:1', or a PyOpenCL device, context or queue, "
            f"not {type(spec).__name__}"
        )
    with _lock:
        note_started()
        try:
            return _by_name(str(spec), prove) if isinstance(spec, str | int) else _by_object(spec)
        except cl.Error as error:
            raise DeviceError(f"cannot open the OpenCL device: {error}") from None


def list_devices() -> list[str]:
    """One line for each device, which starts with the `PYOPENCL_CTX` that picks it."""
    refuse_after_fork()
    with _lock:
        return [
            f"{p}:{d}  {device.name.strip()} ({platform.name.strip()} {device.driver_version.strip()}, "
            f"{device.max_compute_units} compute units)"
            for p, (platform, devices) in enumerate(_platforms())
            for d, device in enumerate(devices)
        ]


@cache
def _platforms() -> list[tuple[cl.Platform, list[cl.Device]]]:
    note_started()
    found = []
    with driver_environment(), suppress(cl.Error):
        for platform in cl.get_platforms():
            devices: list[cl.Device] = []
            with suppress(cl.Error), pinning_new_threads() if "Portable" in platform.name else nullcontext():
                devices += platform.get_devices()
            found.append((platform, devices))
    return found


@cache
def _by_name(spec: str, prove: bool) -> Device:
    if not any(devices for _, devices in _platforms()):
        raise DeviceError(f"no OpenCL device found; {WHAT_TO_INSTALL}")
    candidates = _matching(spec)
    if not candidates:
        raise DeviceError(f"no OpenCL device matches '{spec}'; there are: {'; '.join(list_devices())}")
    failures = []
    for candidate in sorted(candidates, key=_preference):
        try:
            device = _by_object(candidate)
            failure = trial_failure(device.context, candidate) if prove or len(candidates) > 1 else None
        except cl.Error as error:
            failure = str(error)
        if failure is None:
            return device
        failures.append(f"{candidate.name.strip()}: {failure}")
    raise DeviceError(f"no OpenCL device can build a kernel ({'; '.join(failures)}); {WHAT_TO_INSTALL}")


def _matching(spec: str) -> list[cl.Device]:
    platform_word, _, device_words = spec.partition(":")
    device_word = device_words.partition(",")[0]
    platforms = _platforms()
    found = []
    for index in _choices(platform_word, [platform.name for platform, _ in platforms]):
        devices = platforms[index][1]
        found += [devices[d] for d in _choices(device_word, [device.name for device in devices])]
    return found


def _choices(word: str, names: Sequence[str]) -> list[int]:
    word = word.strip().lower()
    if word.isdecimal() and int(word) < len(names):
        return [int(word)]
    if word.isdecimal() and len(word) == 1:  # a wrong index, where "4090" would be part of a name
        return []
    return [index for index, name in enumerate(names) if word in name.lower()]


def _preference(device: cl.Device) -> tuple[bool, bool, bool]:
    """Real devices before a simulator, GPUs before CPUs, and a system's driver before the wheel's old one."""
    from_wheel = "PoCL 3.0-rc" in device.platform.version
    return ("Oclgrind" in device.platform.name, not device.type & cl.device_type.GPU, from_wheel)


@lru_cache(maxsize=16)
def _by_object(spec: cl.Device | cl.Context | cl.CommandQueue) -> Device:
    if isinstance(spec, cl.CommandQueue):
        return Device(spec)
    context = spec if isinstance(spec, cl.Context) else cl.Context([spec])
    profiling = cl.command_queue_properties.PROFILING_ENABLE
    return Device(cl.CommandQueue(context, context.devices[0], profiling))
