"""The fields of the CPU schedule. They are apart from its class so that its builders can import them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from miopen_ir.model.params import MAX_UNROLLED, Params
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.traits import free_axis
from miopen_ir.passes.schedules.base import Read
from miopen_ir.passes.schedules.cpu.modes import Prefetch, Store


@dataclass(frozen=True, kw_only=True)
class CpuParams(Params):
    """One item owns a block of C. It packs the operands, and runs register tiles over them.

    Vectors run along the axis `vector`. The operand that has this axis is called wide, and the other one,
    whose elements are broadcast, is called tall. A register tile holds `rows` by `vectors` vectors of sums.
    """

    kind = "cpu"
    choices: ClassVar = {
        **Params.choices,
        "vector": ("m", "n"),
        "a": tuple(Read),
        "b": tuple(Read),
        "c": tuple(Store),
        "prefetch": tuple(Prefetch),
    }
    lanes: int
    vector: str = "n"
    rows: int
    vectors: int
    m_per_block: int
    n_per_block: int
    k_per_block: int
    split_k: int = 1
    a: Read = Read.PACK
    b: Read = Read.PACK
    c: Store = Store.TILE
    prefetch: Prefetch = Prefetch.NONE

    def check_fields(self) -> None:
        self.require(self.rows * self.vectors <= MAX_UNROLLED, f"rows * vectors exceeds {MAX_UNROLLED}")
        self.require(self.width % self.lanes == 0, f"lanes must divide {self.vector}_per_block")

    @property
    def planes(self) -> int:
        """The block's extent along G."""
        return 1

    @property
    def width(self) -> int:
        """The block's extent along the wide operand's axis."""
        return self.m_per_block if self.vector == "m" else self.n_per_block

    @property
    def height(self) -> int:
        """The block's extent along the tall operand's axis."""
        return self.n_per_block if self.vector == "m" else self.m_per_block

    def is_wide(self, role: str) -> bool:
        return free_axis(role) == self.vector

    def read(self, role: str) -> Read:
        return self.a if role == "a" else self.b

    @property
    def machine(self) -> MachineKind:
        return MachineKind.CPU

    @property
    def block(self) -> dict[str, int]:
        return {"g": self.planes, "m": self.m_per_block, "n": self.n_per_block, "k": self.k_per_block}
