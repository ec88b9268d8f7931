"""The drivers that get special treatment."""

from __future__ import annotations

from enum import Enum, auto

from miopen_ir.runtime.opencl import cl

WHAT_TO_INSTALL = (
    "install your GPU's OpenCL driver, or PoCL for the CPU: `apt install pocl-opencl-icd`, "
    "`conda install -c conda-forge pocl`, or with no root `pip install 'miopen-ir[pocl]'`"
)


class Driver(Enum):
    POCL = auto()
    OCLGRIND = auto()  # a simulator that finds races and bad accesses
    OTHER = auto()


def driver_of(platform: cl.Platform) -> Driver:
    if "Portable Computing Language" in platform.name:
        return Driver.POCL
    return Driver.OCLGRIND if "Oclgrind" in platform.name else Driver.OTHER


def is_cpu(device: cl.Device) -> bool:
    """Oclgrind claims to be every type of device at once. We use it as a GPU."""
    return bool(device.type & cl.device_type.CPU) and driver_of(device.platform) is not Driver.OCLGRIND
