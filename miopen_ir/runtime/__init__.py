"""Running compiled programs.

The modules here hold what does not depend on how a program is run: the interfaces `Device` and `Executable`,
the cache on disk, and the care for the host program's signals and forks. Each way of running, called a route,
has a folder of its own: `opencl/` and `native/`. NumPy and PyOpenCL are imported when they are first needed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from miopen_ir.runtime.cache import cache_dir
from miopen_ir.support.lazy import lazy_exports

if TYPE_CHECKING:
    from miopen_ir.runtime.device import Device
    from miopen_ir.runtime.discovery import DeviceSpec, list_devices, open_device, preferred_device
    from miopen_ir.runtime.executable import Executable
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "device": ("Device",),
            "discovery": ("DeviceSpec", "list_devices", "open_device", "preferred_device"),
            "executable": ("Executable",),
        },
    )

__all__ = [
    "Device",
    "DeviceSpec",
    "Executable",
    "cache_dir",
    "list_devices",
    "open_device",
    "preferred_device",
]
