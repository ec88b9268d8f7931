"""The fields of the matrix schedule. They are apart from its class so that its builders can import them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from miopen_ir.instructions import WORD_BITS, Instruction
from miopen_ir.instructions.gpu import GPU_INSTRUCTIONS
from miopen_ir.model.params import MAX_UNROLLED, Params
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.schedules.gpu.params import MAX_BLOCK_SIZE
from miopen_ir.passes.schedules.gpu.sharing import MAX_LANES
from miopen_ir.support.integers import ceil_div

OPEN_INSTRUCTIONS = {"any": None, "any16": 16, "any32": 32}
"""These leave the instruction to the chip and the operands' types. Two of them prefer a number of rows."""

_ROWS = {row.name: row for row in GPU_INSTRUCTIONS}


@dataclass(frozen=True, kw_only=True)
class MatrixParams(Params):
    """A work-group owns a block of C, and has one wave for each tile of `m_per_wave` by `n_per_wave`.

    A slab of K is `kpack_per_block` packs deep, and a pack has `kpack` values.
    """

    kind = "matrix"
    choices: ClassVar = {"instruction": (*OPEN_INSTRUCTIONS, *_ROWS), "kpack": (1, 2, 4, 8, 16, 32)}
    instruction: str
    m_per_block: int = 64
    n_per_block: int = 64
    m_per_wave: int = 32
    n_per_wave: int = 32
    kpack_per_block: int = 4
    kpack: int = 4
    split_k: int = 1

    def check_fields(self) -> None:
        m, n = self.m_per_block, self.n_per_block
        for axis, block, wave in (("m", m, self.m_per_wave), ("n", n, self.n_per_wave)):
            self.require(
                block % wave == 0, f"{axis}_per_wave ({wave}) must divide {axis}_per_block ({block})"
            )
        if self.is_open:
            return
        row, items = self.row, self.block_size
        self.require(
            self.m_per_wave % row.m == self.n_per_wave % row.n == 0,
            f"the wave's tile must be a whole number of the instruction's, which is {row.m} x {row.n}",
        )
        least = row.a.values_in_a_word
        self.require(
            least <= self.kpack <= least * MAX_LANES,
            f"kpack must be from {least} to {least * MAX_LANES} for {row.a.dtype}, "
            f"which is at most {MAX_LANES * WORD_BITS} bits",
        )
        step = depth_step(row, self.kpack)
        self.require(self.depth % step == 0, f"kpack_per_block * kpack must be a multiple of {step}")
        self.require(
            items <= MAX_BLOCK_SIZE, f"its waves have {items} items, and the limit is {MAX_BLOCK_SIZE}"
        )
        self.require(
            m * n <= MAX_UNROLLED * items,
            f"an item may hold {MAX_UNROLLED} sums, but would get {m * n // items}",
        )
        fetched = ceil_div(self.depth * (m + n), items)
        self.require(
            fetched <= MAX_UNROLLED,
            f"an item may copy {MAX_UNROLLED} values at a time, but would get {fetched}",
        )

    @property
    def machine(self) -> MachineKind:
        return MachineKind.GPU

    @property
    def is_open(self) -> bool:
        return self.instruction in OPEN_INSTRUCTIONS

    @property
    def row(self) -> Instruction:
        """The instruction's row in the table."""
        self.require(not self.is_open, "the instruction has to be named here")
        return _ROWS[self.instruction]

    @property
    def waves(self) -> tuple[int, int]:
        """The rows and columns of the block's grid of wave tiles."""
        return self.m_per_block // self.m_per_wave, self.n_per_block // self.n_per_wave

    @property
    def block_size(self) -> int:
        rows, columns = self.waves
        return rows * columns * self.row.lanes

    @property
    def depth(self) -> int:
        """The values of K in a slab."""
        return self.kpack_per_block * self.kpack

    @property
    def pack_words(self) -> int:
        return self.kpack // self.row.a.values_in_a_word

    @property
    def block(self) -> dict[str, int]:
        return {"g": 1, "m": self.m_per_block, "n": self.n_per_block, "k": self.depth}


def depth_step(instruction: Instruction, kpack: int) -> int:
    """The least depth of a slab. A lane reads whole packs, which may serve several instructions."""
    return instruction.k * max(1, kpack // instruction.k_pack)
