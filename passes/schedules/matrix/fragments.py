"""The wave-level GEMM: which words each lane reads, and how they become an instruction's fragments.

Everything here is read off the views in the instruction's row. Only the order of K is changed. A sum may be
taken in any order, provided that A and B agree, so each lane gets neighbours along K, whichever values the
instruction believes it to have. For `mma.sync` and packs of four words, the lanes of a quad hold:

    word of K, for the instruction     0 1 2 3 4 5 6 7   0 1 2 3 4 5 6 7     two instructions
    lane that holds it                 0 1 2 3 0 1 2 3   0 1 2 3 0 1 2 3
    word of the slab that it is given  0 4 8 c 1 5 9 d   2 6 a e 3 7 b f     in hexadecimal

So one load of 128 bits gives a lane its share of two instructions, for one row of A or one column of B.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.flat import ShuffleOp
from miopen_ir.dialect.instructions import MultiplyAddOp, WavewiseGemmOp
from miopen_ir.errors import ArgumentError
from miopen_ir.instructions import Instruction
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.schedules.gpu.sharing import COLUMNS, ROWS, Sharing

MAX_UNROLLED_INSTRUCTIONS = 2048


@dataclass(frozen=True)
class Reading:
    """How the lanes of a wave read the operand `role` for an instruction.

    A line is a row of A or a column of B. In one round, a lane reads `run` neighbouring words of each of its
    lines.
    """

    instruction: Instruction
    role: str
    pack_words: int

    @property
    def words_of_a_line(self) -> int:
        """Those that one lane gives to one instruction."""
        return self.instruction.b.words

    @property
    def run(self) -> int:
        return max(self.pack_words, self.words_of_a_line)

    @property
    def steps(self) -> int:
        """The instructions along K that one round serves."""
        return self.run // self.words_of_a_line

    @property
    def depth(self) -> int:
        """The words of K in a round."""
        return self.steps * self.instruction.k_words

    def start(self, lane: Expr) -> tuple[Expr, Expr]:
        """The lane's first line within an instruction's tile, and its first word of K within a round."""
        line, k = self.instruction.word_at(self.role, lane, 0)
        return line, k // _distance_between_lanes(self.instruction) * self.run

    def registers(self) -> list[tuple[int, int]]:
        """For each word of the fragment, its line after the lane's first, and its rank along K."""
        words = range(getattr(self.instruction, self.role).words)
        places = [self.instruction.word_at(self.role, Expr(), word) for word in words]
        along_k = sorted({k.constant for _, k in places})
        return [(line.constant, along_k.index(k.constant)) for line, k in places]


@cache
def _distance_between_lanes(instruction: Instruction) -> int:
    """The words of K from one lane's first word to the next lane's, among the lanes that share a line."""
    firsts = {instruction.word_at("b", Expr.of(lane), 0)[1].constant for lane in range(instruction.lanes)}
    return min(firsts - {0}, default=1)


@cache
def share_sums(instruction: Instruction, shape: tuple[int, ...]) -> Sharing:
    """How the lanes share a wave tile. In every instruction's C they form a grid, and each takes a box."""

    def place(lane: int, element: int) -> list[int]:
        return [at.constant for at in instruction.c.at(Expr.of(lane), Expr.of(element))]

    firsts = [place(lane, 0) for lane in range(instruction.lanes)]
    starts = [sorted(set(along_axis)) for along_axis in zip(*firsts)]
    return Sharing(shape, tuple(map(len, starts)), tuple(second for _, second, *_ in starts), COLUMNS)


def _sums_by_fragment(b: Builder, tile: SSAValue, instruction: Instruction, lane: Expr) -> SSAValue:
    """A lane's sums in a wave tile, as the instructions' tiles down x those across x elements."""
    _, m, n = types.shape_of(tile)

    def place(down: Expr, across: Expr, element: Expr) -> list[Expr | int]:
        row, column = instruction.c.at(lane, element)
        return [0, down * instruction.m + row, across * instruction.n + column]

    return b.window(
        tile, (m // instruction.m, n // instruction.n, instruction.c.elements), place, "fragments"
    )


def sums_in_registers(b: Builder, instruction: Instruction, shape: tuple[int, ...], lane: Expr) -> SSAValue:
    """A wave tile in private memory, fragment by fragment. Other lanes' elements are out of range."""
    sharing = share_sums(instruction, (instruction.m, instruction.n))
    down, across = shape[0] // instruction.m, shape[1] // instruction.n
    own = b.alloc("sums", "private", (1, down * across, instruction.c.elements), instruction.c.dtype)

    def place(_: Expr, row: Expr, column: Expr) -> list[Expr]:
        owner, (row_slot, column_slot) = sharing.owner_and_slot([row % instruction.m, column % instruction.n])
        fragment = row // instruction.m * across + column // instruction.n
        return [owner - lane, fragment, row_slot * sharing.part_shape[COLUMNS] + column_slot]

    return b.window(own, (1, *shape), place, "sums_tile")


def lower_wavewise_gemm(op: WavewiseGemmOp, b: Builder, item: Expr) -> None:
    """In each round a lane reads its words of A and B, and the wave runs the instruction on each pair."""
    instruction = op.row
    lane, elements = item % instruction.lanes, instruction.c.elements
    readings = {role: Reading(instruction, role, plain(op.pack_words)) for role in "ab"}
    depth, steps = readings["a"].depth, readings["a"].steps
    if op.sizes["k"] % depth:
        raise ArgumentError(f"K must be a multiple of {depth} words, but has {op.sizes['k']}")
    sums = _sums_by_fragment(b, op.c, instruction, lane)
    tiles = list(product(*map(range, types.shape_of(sums)[:2])))
    if (count := len(tiles) * op.sizes["k"] // instruction.k_words) > MAX_UNROLLED_INSTRUCTIONS:
        raise ArgumentError(
            f"it unrolls into {count} instructions, past the limit of {MAX_UNROLLED_INSTRUCTIONS}"
        )
    zeros = b.number(0, instruction.c.dtype, elements)
    totals = {
        tile: b.load(sums, [*tile, 0], elements, name="sum") if op.accumulate else zeros for tile in tiles
    }
    for first_word in range(0, op.sizes["k"], depth):
        from_a, from_b = (
            _load_fragments(b, getattr(op, role), readings[role], lane, first_word) for role in "ab"
        )
        # Instructions that follow each other add to different sums, so that none waits for the one before.
        for step, (down, across) in product(range(steps), tiles):
            operands = from_a[down][step], from_b[across][step], totals[down, across]
            totals[down, across] = b.value(MultiplyAddOp.of(instruction, *operands), "sum")
    for tile, total in totals.items():
        b.store(total, sums, [*tile, 0])


def _load_fragments(
    b: Builder, operand: SSAValue, reading: Reading, lane: Expr, first_word: int
) -> list[list[SSAValue]]:
    """The fragments of one round: for each instruction's tile along the operand, one for each step."""
    role, lanes, registers = reading.role, reading.pack_words, reading.registers()
    side = reading.instruction.m if role == "a" else reading.instruction.n
    first_line, own_word = reading.start(lane)
    lines = sorted({line for line, _ in registers})
    tiles = []
    for start in range(0, types.shape_of(operand)[COLUMNS], side):
        packs = [
            b.load(operand, [0, first_word + own_word + word, first_line + start + line], lanes, ROWS, role)
            for line in lines
            for word in range(0, reading.run, lanes)
        ]
        fragments = []
        for step in range(reading.steps):
            skipped = step * reading.words_of_a_line
            picks = [lines.index(line) * reading.run + skipped + rank for line, rank in registers]
            is_one_pack = len(packs) == 1 and picks == list(range(lanes))
            fragments.append(
                packs[0] if is_one_pack else b.value(ShuffleOp(packs, picks), f"{role}_fragment")
            )
        tiles.append(fragments)
    return tiles
