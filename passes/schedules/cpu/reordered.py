"""The CPU schedule, for a convolution whose input is first copied into the order of its filter."""

from __future__ import annotations

from collections.abc import Iterator

from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.traits import ACCUMULATOR_BYTES
from miopen_ir.passes.schedules.base import Algorithm, Candidate, Request
from miopen_ir.passes.schedules.cpu import costs, tiles
from miopen_ir.passes.schedules.cpu.schedule import CpuSchedule


class ReorderedSchedule(CpuSchedule):
    """Its fields and its kernel are the CPU schedule's. `conv/reordered_input.py` makes the copy."""

    kind = "reordered"

    @property
    def algorithm(self) -> Algorithm:
        return Algorithm.REORDERED_INPUT

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Candidate]:
        gemm, target = request.forms.get(Algorithm.REORDERED_INPUT), request.target
        if gemm is None or target.kind is not MachineKind.CPU or request.workspace_limit is not None:
            return
        filter, copy = gemm.operands["a"], gemm.operands["b"]
        # The other way is to pack the filter, which is free if it is constant, and cheaper if it is smaller.
        if filter.is_constant or filter.stored_bytes < copy.stored_bytes:
            return
        elements = copy.stored_bytes / ACCUMULATOR_BYTES
        copying = costs.LAUNCH_CYCLES + elements * costs.REORDER_CYCLES / target.compute_units
        choices = ((cycles + copying, fields) for cycles, fields in tiles.choices(gemm, request))
        yield from cls._cheapest_first(choices, request)
