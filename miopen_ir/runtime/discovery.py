"""From what a user calls a device to the route that opens it. A route is imported only when it is used."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from glob import glob
from typing import TYPE_CHECKING, Any, TypeAlias

from miopen_ir.errors import DeviceError
from miopen_ir.model.target import MachineKind, choose_target
from miopen_ir.runtime.device import NATIVE, Device
from miopen_ir.runtime.fork import refuse_after_fork

if TYPE_CHECKING:
    from miopen_ir.runtime.opencl.discovery import OpenCLSpec

    DeviceSpec: TypeAlias = Device | OpenCLSpec
else:
    DeviceSpec = Any

_GPU_FILES = ("/dev/nvidia[0-9]*", "/dev/kfd", "/dev/dri/renderD*", "/dev/dxg")


def open_device(spec: DeviceSpec = None, *, prove: bool = True) -> Device:
    """The device that `spec` names, or else the one that the environment names, or else OpenCL's best.

    `spec` is "native", "opencl", `PLATFORM[:DEVICE]` with each a number or part of a name, or a PyOpenCL
    device, context or queue. The same `spec` gives the same device again, with the kernels that it has built.
    In the environment, `MIOPEN_IR_DEVICE` comes before `PYOPENCL_CTX`.

    With `prove`, the device must first pass a trial. Without it, the trial is run now only if there are
    several devices to choose from.
    """
    if isinstance(spec, Device):
        spec.check_usable()
        return spec
    if spec is None:
        spec = os.environ.get("MIOPEN_IR_DEVICE") or None
    if isinstance(spec, str) and spec.strip().lower() == NATIVE:
        from miopen_ir.runtime.native.device import open_native_device

        return open_native_device(prove)
    refuse_after_fork()
    from miopen_ir.runtime.opencl.discovery import open_opencl_device

    return open_opencl_device(spec, prove)


def preferred_device(arch: str | None = None, *, consider_gpus: bool = True) -> Device:
    """The device that suits this machine, for callers whose default is not OpenCL.

    That is the one that the environment names, or else a GPU, or else the native route if there is a C
    compiler, or else OpenCL on the processor. Kernels for a GPU's `arch` run only through OpenCL.
    """
    is_named = os.environ.get("MIOPEN_IR_DEVICE") or os.environ.get("PYOPENCL_CTX")
    if is_named or (arch is not None and choose_target(arch, None, None).kind is MachineKind.GPU):
        return open_device(prove=False)
    # Starting OpenCL takes long, so it is asked only if the system shows signs of a GPU.
    if consider_gpus and any(map(glob, _GPU_FILES)):
        with suppress(DeviceError):
            if (device := open_device(prove=False)).target.kind is MachineKind.GPU:
                return device
    return _native_if_it_works() or open_device(prove=False)


def _native_if_it_works() -> Device | None:
    from miopen_ir.runtime.native.compiler import NoCompiler

    try:
        return open_device(NATIVE)
    except NoCompiler:
        return None
    except DeviceError as error:
        warnings.warn(f"using OpenCL, because {error}", stacklevel=1)
        return None


def list_devices() -> list[str]:
    """One line for each OpenCL device, which starts with the `PYOPENCL_CTX` that picks it."""
    refuse_after_fork()
    from miopen_ir.runtime.opencl.discovery import list_opencl_devices

    return list_opencl_devices()
