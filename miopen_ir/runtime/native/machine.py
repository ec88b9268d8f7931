"""What this machine's processor has, and how many threads a run may use."""

from __future__ import annotations

import os
import platform
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from miopen_ir.model.target import CHIPS, KIB, MIB, SourceLanguage, Target
from miopen_ir.runtime.processor import cpu_info, features, instruction_families, with_this_processor

LOCAL_MEMORY = 4 * MIB  # `runner.c` gives each thread room for this.
_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")

_is_forked = False


def processor_name() -> str:
    return cpu_info().get("model name", platform.machine())


def chip_name() -> str:
    """The row of `CHIPS` with this processor's vectors."""
    if platform.machine().lower() in ("aarch64", "arm64"):
        return "cpu:neon"
    if "avx512f" in instruction_families():
        return "cpu:avx512"
    return "cpu:avx2" if "avx2" in features() else "cpu:sse"


def describe(threads: int) -> Target:
    chip, sizes = CHIPS[chip_name()], _cache_sizes()
    return replace(
        with_this_processor(chip),
        compute_units=threads,
        local_memory=LOCAL_MEMORY,
        first_level_cache=sizes.get(1, chip.first_level_cache),
        second_level_cache=sizes.get(2, chip.second_level_cache),
        language=SourceLanguage.C,
    )


def _cache_sizes() -> dict[int, int]:
    """The bytes of one core's data caches, by level."""
    sizes = {}
    for folder in _CACHES.glob("index*"):
        with suppress(OSError, ValueError):
            level, kind, size = ((folder / name).read_text().strip() for name in ("level", "type", "size"))
            if kind != "Instruction":
                sizes[int(level)] = int(size.removesuffix("K")) * KIB
    return sizes


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def requested_threads() -> int:
    """The threads for a run that starts now, or 0 to leave that to OpenMP.

    OpenMP's threads do not survive a fork, and it would wait for them forever. So a child works alone.
    """
    if _is_forked:
        return 1
    # OpenMP keeps a count for each calling thread, whereas PyTorch's holds for all of them.
    from_torch = getattr(sys.modules.get("torch"), "get_num_threads", None)
    return from_torch() if from_torch else 0


def expected_threads() -> int:
    """The threads to choose tiles for. This needs no OpenMP library, so it is known before any build."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return requested_threads() or (int(outermost) if outermost.isdecimal() else 0) or usable_cores()


def _note_fork() -> None:
    global _is_forked
    _is_forked = True


os.register_at_fork(after_in_child=_note_fork)
