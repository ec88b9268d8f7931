"""From what a user calls a device to the route that opens it."""

from __future__ import annotations

from typing import TypeAlias

from miopen_ir.runtime.device import Device
from miopen_ir.runtime.fork import refuse_after_fork
from miopen_ir.runtime.opencl.discovery import OpenCLSpec, list_opencl_devices, open_opencl_device

DeviceSpec: TypeAlias = Device | OpenCLSpec


def open_device(spec: DeviceSpec = None, *, prove: bool = True) -> Device:
    """The device that `spec` names, or else the one that `PYOPENCL_CTX` names, or else the best that works.

    `spec` is `PLATFORM[:DEVICE]`, each a number or part of a name, or a PyOpenCL device, context or queue.
    The same `spec` gives the same device again, with the kernels that it has built.

    With `prove`, the device must first pass a trial. Without it, the trial is run now only if there are
    several devices to choose from.
    """
    refuse_after_fork()
    return spec if isinstance(spec, Device) else open_opencl_device(spec, prove)


def list_devices() -> list[str]:
    """One line for each device, which starts with the `PYOPENCL_CTX` that picks it."""
    refuse_after_fork()
    return list_opencl_devices()
