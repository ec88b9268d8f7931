"""Devices, launches and the kernel cache. PyOpenCL and NumPy are imported when a device is first needed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from miopen_ir.runtime.cache import cache_dir
from miopen_ir.support.lazy import lazy_exports

if TYPE_CHECKING:
    from miopen_ir.runtime.device import Device, DeviceSpec
    from miopen_ir.runtime.discovery import list_devices, open_device
    from miopen_ir.runtime.executable import Executable
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "device": ("Device", "DeviceSpec"),
            "discovery": ("list_devices", "open_device"),
            "executable": ("Executable",),
        },
    )

__all__ = ["Device", "DeviceSpec", "Executable", "cache_dir", "list_devices", "open_device"]
