"""The Winograd schedule's parameters. Its kernel is the CPU schedule's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

from miopen_ir.dialect.gemm import ProductOp
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.schedules.base import WINOGRAD_TILES, Algorithm, Candidate, Read, Request, winograd_with
from miopen_ir.passes.schedules.cpu.modes import Store
from miopen_ir.passes.schedules.cpu.schedule import CpuSchedule
from miopen_ir.passes.schedules.winograd import tiles


@dataclass(frozen=True, kw_only=True)
class WinogradSchedule(CpuSchedule):
    """Winograd's F(tile x tile, 3x3). The copies that pack A and B and that store C apply its matrices.

    So no operand can be read in place, and a block holds all the planes of its tiles.
    """

    kind = "winograd"
    choices: ClassVar = {
        **CpuSchedule.choices,
        "tile": (2, 4),
        "a": (Read.PACK, Read.PREPACK),
        "b": (Read.PACK, Read.PREPACK),
        "c": (Store.BLOCK,),
        "split_k": (1,),
    }
    tile: int
    c: Store = Store.BLOCK

    @property
    def planes(self) -> int:
        """A transformed tile has this many points."""
        return (self.tile + 2) ** 2

    @property
    def algorithm(self) -> Algorithm:
        return winograd_with(self.tile)

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Candidate]:
        is_wanted = request.allow_winograd and request.target.kind is MachineKind.CPU
        is_the_only_way = Algorithm.IMPLICIT_GEMM not in request.forms  # The IR already has Winograd's GEMM.
        if is_wanted or is_the_only_way:
            gemms = {tile: request.forms[key] for key, tile in WINOGRAD_TILES.items() if key in request.forms}
            choices = [
                choice for tile, gemm in gemms.items() for choice in tiles.choices(gemm, tile, request.target)
            ]
            yield from cls._cheapest_first(choices, request)

    def can_compute(self, op: ProductOp) -> bool:
        return op.sizes["g"] == self.planes and "c" in op.matrices

    def without_scratch(self) -> Self | None:
        return None  # Packing in the kernel needs other blocks than packing ahead.
