"""What Linux says about this machine's processor. Both routes choose its instructions from this."""

from __future__ import annotations

import platform
from contextlib import suppress
from dataclasses import replace
from functools import cache

from miopen_ir.model.target import Target

ZEN_MEMORY_BYTES_PER_CYCLE = 6.5  # Such a core keeps more loads in flight than a Xeon's.

# The features, as Linux calls them, that each family in `Target.instructions` needs.
_FEATURES = {
    "sse2": {"sse2"},
    "avx2": {"avx2"},
    "avxvnni": {"avx_vnni"},
    "avx512f": {"avx512f", "avx512vl", "avx512bw", "avx512dq"},
    "avx512vnni": {"avx512_vnni", "avx512bw"},
    "avx512bf16": {"avx512_bf16", "avx512bw"},
    "neon": {"asimd"},
    "dotprod": {"asimddp"},
}


@cache
def cpu_info() -> dict[str, str]:
    """What Linux says about the first core. Reading them all is slow where there are many."""
    facts: dict[str, str] = {}
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            key, colon, value = line.partition(":")
            if not colon:
                break
            facts[key.strip()] = value.strip()
    return facts


def features() -> frozenset[str]:
    """The processor's instruction sets, as Linux calls them."""
    info = cpu_info()
    return frozenset((info.get("flags") or info.get("Features", "")).split())


def processor_identity() -> str:
    """Differs between any two processors on which `-march=native` could mean different instructions."""
    model = [cpu_info().get(key, "") for key in ("vendor_id", "cpu family", "model", "CPU part")]
    return " ".join([platform.machine(), *platform.libc_ver(), *model, *sorted(features())])


def instruction_families() -> tuple[str, ...]:
    """The families of instructions that the processor has."""
    found = features()
    return tuple(family for family, needed in _FEATURES.items() if needed <= found)


def slow_families() -> tuple[str, ...]:
    """On Sapphire Rapids, `vdpbf16ps` takes four times as long as a multiply-add, for twice the work."""
    return ("avx512bf16",) if cpu_info().get("vendor_id") == "GenuineIntel" else ()


def with_this_processor(target: Target) -> Target:
    """Adds to a CPU's target what no driver reports."""
    target = replace(target, instructions=instruction_families(), slow_instructions=slow_families())
    if cpu_info().get("vendor_id") == "AuthenticAMD":
        return replace(target, memory_bytes_per_cycle=ZEN_MEMORY_BYTES_PER_CYCLE)
    return target
