"""The fields of the direct schedule. They are apart from its class so that its builders can import them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from miopen_ir.model.params import MAX_UNROLLED, Params
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.schedules.base import Read
from miopen_ir.passes.schedules.cpu.modes import Prefetch


@dataclass(frozen=True, kw_only=True)
class DirectParams(Params):
    """For GEMMs with too little reuse to repay staging: each item reads its tile's operands in place.

    A register tile is `g` by `m` by `n` elements, and an item computes `repeat` tiles. With `unroll` = 1, no
    loop over k is left. With `a` = `prepack`, a launch of its own first lays A out along `vector`.
    The operands in `prefetch` are fetched from front to back, a little ahead of the tiles.

    The kernel has two forms, and the `perf_config` names the form by its `block_size`. The CPU form is
    written with 1, and has vectors of `lanes` along the axis `vector`. The GPU form is written with the
    number of its items, and puts neighbouring items along that axis.
    """

    kind = "direct"
    choices: ClassVar = {
        **Params.choices,
        "vector": ("g", "m", "n", "k"),
        "unroll": (0, 1),
        "a": (Read.DIRECT, Read.PREPACK),
        "prefetch": tuple(Prefetch),
    }
    lanes: int
    vector: str
    g: int = 1
    m: int = 1
    n: int = 1
    repeat: int = 1
    unroll: int = 0
    block_size: int = 1
    split_k: int = 1
    a: Read = Read.DIRECT
    prefetch: Prefetch = Prefetch.NONE

    def check_fields(self) -> None:
        accumulators = self.g * self.m * self.n
        if self.vector != "k":
            self.require(getattr(self, self.vector) % self.lanes == 0, f"lanes must divide {self.vector}")
            accumulators //= self.lanes
        self.require(accumulators <= MAX_UNROLLED, f"the tile exceeds {MAX_UNROLLED} accumulators")

    @property
    def machine(self) -> MachineKind:
        return MachineKind.CPU if self.block_size == 1 else MachineKind.GPU

    @property
    def interleaves_k(self) -> bool:
        """On a GPU the parts of K stand in for lanes, so neighbouring items read neighbouring elements."""
        return self.vector == "k" and self.machine is MachineKind.GPU
