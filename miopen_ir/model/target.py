"""The machine that a kernel is shaped for."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal

from miopen_ir.errors import ArgumentError

DEFAULT_ARCH = "gfx906"
DEFAULT_NUM_CU = 64

# Lanes of f32 in a vector register, and the number of such registers.
_INSTRUCTION_SETS = {"sse": (4, 16), "neon": (4, 32), "avx2": (8, 16), "avx512": (16, 32)}
_INSTRUCTION_SETS |= {"4": (4, 16), "8": (8, 16), "16": (16, 32)}


@dataclass(frozen=True)
class Target:
    """A schedule and the limits that it must keep. The runtime describes each device as one."""

    schedule: Literal["cpu", "gpu"]
    compute_units: int
    local_memory: int  # bytes for one work-group
    max_work_group: int
    lanes: int = 8
    vector_registers: int = 16
    upstream_tiles: bool = False  # an AMD chip named with no device in play


def choose_target(arch: str | None, num_cu: int | None, device: Target | None) -> Target:
    """`arch` picks the schedule, or else the device does. A device's limits hold under either."""
    if num_cu is not None and num_cu < 1:
        raise ArgumentError(f"num_cu must be at least 1, but is {num_cu}")
    if device is None:
        target = _parse_arch(arch or DEFAULT_ARCH)
    elif arch is None:
        target = device
    else:
        named = _parse_arch(arch)
        target = replace(device, schedule=named.schedule)
        if arch.startswith("cpu:"):
            target = replace(target, lanes=named.lanes, vector_registers=named.vector_registers)
    return target if num_cu is None else replace(target, compute_units=num_cu)


def _parse_arch(arch: str) -> Target:
    kind, _, instruction_set = arch.partition(":")
    if kind == "cpu" and (instruction_set or "avx2") in _INSTRUCTION_SETS:
        lanes, registers = _INSTRUCTION_SETS[instruction_set or "avx2"]
        return Target("cpu", 8, 256 * 1024, 1, lanes, registers)
    if re.fullmatch(r"(amdgcn-amd-amdhsa:)?gfx[0-9a-f]+(:[a-z]+[+-])*", arch):
        return Target("gpu", DEFAULT_NUM_CU, 64 * 1024, 256, upstream_tiles=True)
    if re.fullmatch(r"sm_[0-9]+[a-z]?", arch):
        return Target("gpu", DEFAULT_NUM_CU, 48 * 1024, 256)
    if arch == "gpu":
        return Target("gpu", DEFAULT_NUM_CU, 32 * 1024, 256)
    raise ArgumentError(
        f"unknown arch '{arch}'; choose cpu, cpu:avx512, cpu:avx2, cpu:neon, cpu:sse, "
        "cpu:LANES (4, 8 or 16), gpu, or a chip such as gfx906 or sm_90"
    )
