"""The machine that a kernel is shaped for, and the table of the chips that `arch` can name."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass, replace
from enum import StrEnum

from miopen_ir.errors import ArgumentError

KIB = 2**10
MIB = 2**20

DEFAULT_ARCH = "gfx906"

CACHE_LINE_BYTES = 64
"""Assumed for every machine, because the builders of kernels see their parameters but not the target."""


class MachineKind(StrEnum):
    CPU = "cpu"
    """A few cores with vector registers and caches. A work-group is a single item."""
    GPU = "gpu"
    """Many compute units that run the items of a work-group in step, and give them local memory to share."""


class SourceLanguage(StrEnum):
    """What kernels can be spelled in. The values are those of `--emit`."""

    OPENCL = "opencl"
    C = "c"
    CUDA = "cuda"


@dataclass(frozen=True)
class Target:
    """What a machine has. The runtime describes each device as one, and `CHIPS` has those with a name."""

    kind: MachineKind
    compute_units: int
    """The cores of a CPU, or the units of a GPU: NVIDIA calls them multiprocessors."""
    local_memory: int
    """The bytes that one work-group may allocate."""
    max_work_group: int
    """The most items in one work-group."""
    lanes: int = 8
    """The f32 values in one vector register of a CPU."""
    vector_registers: int = 16
    upstream_tiles: bool = False
    """Whether default tiles come from upstream's table, as they do for an AMD chip with no device."""
    first_level_cache: int = 32 * KIB
    """The bytes of one CPU core's data cache. OpenCL reports neither cache, so devices get these defaults."""
    second_level_cache: int = MIB
    wave_size: int = 64
    """The items that a GPU runs in step: a wavefront, or a warp."""
    item_registers: int = 256
    """The f32 registers that one item of a GPU can use without spilling."""
    instructions: tuple[str, ...] = ()
    """The families of vector and matrix instructions that the machine has."""
    language: SourceLanguage = SourceLanguage.OPENCL
    """What the device's compiler takes."""
    upstream_grid: bool = False
    """Whether K also stays whole by default, as upstream's tests expect of the chip that they name."""
    slow_instructions: tuple[str, ...] = ()
    """Those of its families that gain nothing on this machine, so that no default uses them."""
    memory_bytes_per_cycle: float = 4.0
    """What one CPU core can stream from main memory, however well it prefetches."""
    flushes_halves: bool = False
    """Whether its matrix instructions read subnormal f16 as zero, so that no default uses those of f16."""
    failed_instructions: tuple[str, ...] = ()
    """The names of the matrix instructions that did not pass their trial on this device."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", MachineKind(self.kind))

    @property
    def schedule(self) -> MachineKind:
        """The name that `kind` was released under."""
        return self.kind


def instructions_macro(family: str) -> str:
    """The macro through which a host tells a kernel's compiler that the processor has this family."""
    return f"MIOPEN_IR_HAS_{family.upper()}"


def _cpu(lanes: int, registers: int, *instructions: str) -> Target:
    """An instruction set says nothing of cores or caches, so those are a common desktop's."""
    return Target(
        MachineKind.CPU,
        compute_units=8,
        local_memory=256 * KIB,
        max_work_group=1,
        lanes=lanes,
        vector_registers=registers,
        instructions=instructions,
    )


def _gpu(units: int, local_memory: int) -> Target:
    return Target(MachineKind.GPU, units, local_memory, max_work_group=256)


def _amd(units: int, wave_size: int, *instructions: str) -> Target:
    return replace(_gpu(units, 64 * KIB), wave_size=wave_size, instructions=instructions, upstream_tiles=True)


def _nvidia(units: int, *instructions: str) -> Target:
    return replace(_gpu(units, 48 * KIB), wave_size=32, instructions=instructions)


# Several products share one name. The units are those of the product in the comment; `num_cu` sets others.
CHIPS: dict[str, Target] = {
    "cpu:sse": _cpu(4, 16, "sse2"),
    "cpu:neon": _cpu(4, 32, "neon"),
    "cpu:dotprod": _cpu(4, 32, "neon", "dotprod"),  # Arm's Neoverse N1 and later
    "cpu:avx2": _cpu(8, 16, "sse2", "avx2"),
    "cpu:avxvnni": _cpu(8, 16, "sse2", "avx2", "avxvnni"),  # Alder Lake
    "cpu:avx512": _cpu(16, 32, "sse2", "avx2", "avx512f"),
    "cpu:avx512vnni": _cpu(16, 32, "sse2", "avx2", "avx512f", "avx512vnni"),  # Cascade Lake
    "cpu:avx512bf16": _cpu(16, 32, "sse2", "avx2", "avx512f", "avx512vnni", "avx512bf16"),  # Zen 4
    "gpu": _gpu(64, 32 * KIB),  # OpenCL promises this much local memory on any GPU.
    "gfx803": _amd(64, 64),  # MI8
    "gfx900": _amd(64, 64),  # MI25
    "gfx906": replace(_amd(64, 64), upstream_grid=True),  # MI60
    "gfx908": _amd(120, 64, "mfma", "mfma.i8x16"),  # MI100
    # MI210, or one of the two dies of an MI250
    "gfx90a": replace(_amd(104, 64, "mfma", "mfma.bf16", "mfma.i8x16"), flushes_halves=True),
    "gfx942": _amd(304, 64, "mfma", "mfma.bf16", "mfma.i8x32"),  # MI300X
    "gfx950": _amd(256, 64, "mfma", "mfma.bf16", "mfma.i8x32"),  # MI350X
    "gfx1030": _amd(80, 32),  # Radeon RX 6900 XT
    "gfx1100": _amd(96, 32, "wmma"),  # Radeon RX 7900 XTX
    "gfx1101": _amd(60, 32, "wmma"),  # Radeon RX 7800 XT
    "gfx1102": _amd(32, 32, "wmma"),  # Radeon RX 7600
    "sm_70": _nvidia(80),  # V100
    "sm_75": _nvidia(40),  # T4
    "sm_80": _nvidia(108, "mma.sync"),  # A100
    "sm_86": _nvidia(84, "mma.sync"),  # A40
    "sm_89": _nvidia(142, "mma.sync"),  # L40S
    "sm_90": _nvidia(132, "mma.sync"),  # H100 SXM
}
_OTHER_NAMES = {
    "cpu": "cpu:avx2",
    "cpu:": "cpu:avx2",
    "cpu:4": "cpu:sse",
    "cpu:8": "cpu:avx2",
    "cpu:16": "cpu:avx512",
}

# How each vendor's chips are spelled, and what is assumed of one that is not in the table.
_FAMILIES = {
    r"(?:amdgcn-amd-amdhsa:)?(?P<chip>gfx[0-9a-f]+)(?::[a-z]+[+-])*": _amd(64, 64),
    r"(?P<chip>sm_[0-9]+)[a-z]?": _nvidia(64),
}


def choose_target(arch: str | None, num_cu: int | None, device: Target | None) -> Target:
    """The target for the options `arch` and `num_cu`, when compiling for `device` or for none.

    OpenCL runs any kernel on any device, so with a device `arch` only chooses the kind of kernel, and for a
    CPU its vectors. The device's own units and limits still hold.
    """
    if num_cu is not None and num_cu < 1:
        raise ArgumentError(f"num_cu must be at least 1, but is {num_cu}")
    if device is None:
        target = _chip_named(arch or DEFAULT_ARCH)
    elif arch is None:
        target = device
    else:
        named = _chip_named(arch)
        if named.kind is MachineKind.GPU and device.language is SourceLanguage.C:
            raise ArgumentError(f"C runs on a CPU, but the arch {arch} is a GPU")
        target = replace(device, kind=named.kind)
        if arch.startswith("cpu:"):
            target = replace(
                target,
                lanes=named.lanes,
                vector_registers=named.vector_registers,
                instructions=named.instructions,
                slow_instructions=named.slow_instructions,
            )
    return target if num_cu is None else replace(target, compute_units=num_cu)


def known_chip(arch: str) -> Target | None:
    """The row of `CHIPS` that `arch` names, with or without a vendor's prefix and feature flags."""
    for spelling in _FAMILIES:
        if found := re.fullmatch(spelling, arch):
            return CHIPS.get(found["chip"])
    return CHIPS.get(_OTHER_NAMES.get(arch, arch))


def _chip_named(arch: str) -> Target:
    if chip := known_chip(arch):
        return chip
    for spelling, assumed in _FAMILIES.items():
        if found := re.fullmatch(spelling, arch):
            known = ", ".join(name for name in CHIPS if re.fullmatch(spelling, name))
            warnings.warn(
                f"unknown chip '{found['chip']}', so the tiles are chosen for a general GPU of its vendor; "
                f"the known ones are {known}",
                stacklevel=1,
            )
            return assumed
    raise ArgumentError(
        f"unknown arch '{arch}'; choose cpu, cpu:avx512, cpu:avx2, cpu:neon, cpu:sse, "
        "cpu:LANES (4, 8 or 16), a CPU with dot products (cpu:avx512vnni, cpu:avx512bf16, cpu:avxvnni or "
        "cpu:dotprod), gpu, or a chip such as gfx906 or sm_90"
    )
