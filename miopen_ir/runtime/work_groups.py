"""What to do when a driver cannot run a kernel in work-groups as large as its tiles need.

A kernel that uses many registers can have a lower limit than its device has, and only its build reveals that.
"""

from __future__ import annotations

from dataclasses import replace

from miopen_ir.errors import DeviceError
from miopen_ir.model.options import Options


class WorkGroupTooLarge(DeviceError):
    """The kernel was built, but runs only in work-groups of at most `limit` items."""

    def __init__(self, message: str, limit: int = 0) -> None:
        super().__init__(message)
        self.limit = limit


def with_smaller_groups(options: Options, error: WorkGroupTooLarge) -> Options:
    """The options with which to compile again after `error`.

    It raises that error if compiling again cannot help: the user chose the tiles, or this limit was in force.
    """
    target = options.device
    if options.perf_config is not None or target is None or not 0 < error.limit < target.max_work_group:
        raise error
    return replace(options, device=replace(target, max_work_group=error.limit))
