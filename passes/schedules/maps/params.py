"""The parameters of a map or a reduction."""

from __future__ import annotations

from dataclasses import dataclass

from miopen_ir.model.params import Params
from miopen_ir.model.target import MachineKind, Target

GPU_ITEMS = 256
GPU_LANES = 4  # An item of a GPU loads at most 16 bytes at once.


@dataclass(frozen=True, kw_only=True)
class MapParams(Params):
    """What a map or a reduction may use of the machine. Its loops follow from its operands' addresses.

    Vectors have at most `lanes` lanes, and work-groups at most `block_size` items: 1 selects the CPU form.
    The work is cut up so that it keeps `units` cores or compute units busy.
    """

    kind = "map"
    lanes: int
    block_size: int = 1
    units: int = 1

    @staticmethod
    def for_target(target: Target) -> MapParams:
        if target.kind is MachineKind.CPU:
            return MapParams(lanes=target.lanes, units=target.compute_units)
        items = power_of_two_within(min(GPU_ITEMS, target.max_work_group))
        return MapParams(lanes=GPU_LANES, block_size=items, units=target.compute_units)

    def check_fields(self) -> None:
        self.require(self.block_size.bit_count() == 1, "block_size must be a power of two")

    @property
    def machine(self) -> MachineKind:
        return MachineKind.CPU if self.block_size == 1 else MachineKind.GPU


def power_of_two_within(limit: int) -> int:
    """The largest power of two that does not exceed `limit`, and at least 1."""
    return 1 << (max(limit, 1).bit_length() - 1)
