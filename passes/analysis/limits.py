"""Refuses a finished launch that needs more than its device has.

This cannot be left to the driver, because PoCL aborts the whole process when a kernel asks for too much.
"""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from miopen_ir.dialect.instructions import exchanged_words
from miopen_ir.dialect.kernel import AllocOp, LaunchOp
from miopen_ir.dialect.types import dtype_of
from miopen_ir.errors import IRError
from miopen_ir.instructions import WORD_BITS
from miopen_ir.model.target import Target
from miopen_ir.passes.base import ops_of

# A CPU keeps the private arrays of a whole work-group on one thread's stack, which most often has 8 MiB.
MAX_PRIVATE_BYTES = 4 * 2**20


def check_launches(module: ModuleOp, device: Target) -> None:
    """Parameters are checked when they are chosen, but IR may have been lowered for another machine."""
    for launch in ops_of(module, LaunchOp):
        items, taken = launch.extents[1], {"local": 0, "private": 0}
        for op in ops_of(launch, AllocOp):
            taken[op.space.data] += op.result.type.element_count() * dtype_of(op.result).itemsize
        taken["local"] += WORD_BITS // 8 * exchanged_words(launch)
        for what, needed, limit in (
            ("items in a work-group", items, device.max_work_group),
            ("bytes of local memory", taken["local"], device.local_memory),
            ("bytes of private memory in a work-group", taken["private"] * items, MAX_PRIVATE_BYTES),
        ):
            if needed > limit:
                raise IRError(launch, f"the launch needs {needed} {what}, and the device's limit is {limit}")
