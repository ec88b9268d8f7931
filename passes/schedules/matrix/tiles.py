"""The matrix schedule's tiles, and the cost model that ranks them.

It shares the GPU model's view of a launch: how many waves a unit runs, and what a split K costs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import ceil, log
from typing import Any, NamedTuple

from miopen_ir.instructions import WORD_BITS, Instruction
from miopen_ir.passes.analysis.traits import Gemm
from miopen_ir.passes.builders.long_sums import MAX_PARTS, MAX_RUN, is_long
from miopen_ir.passes.schedules.base import Request
from miopen_ir.passes.schedules.gpu import costs
from miopen_ir.passes.schedules.gpu.kernel import MAX_PLAIN_TERMS
from miopen_ir.passes.schedules.gpu.sharing import ALIGNMENT_BYTES, MAX_LANES
from miopen_ir.passes.schedules.gpu.tiles import CANDIDATES, Model
from miopen_ir.passes.schedules.matrix.banks import most_words
from miopen_ir.passes.schedules.matrix.operands import Fetch
from miopen_ir.passes.schedules.matrix.params import depth_step
from miopen_ir.support.integers import ceil_div

Choice = tuple[float, dict[str, Any]]


class Tile(NamedTuple):
    m_per_block: int
    n_per_block: int
    m_per_wave: int
    n_per_wave: int


TILES = [
    Tile(128, 128, 64, 64),
    Tile(128, 128, 64, 32),
    Tile(64, 256, 64, 64),
    Tile(128, 64, 64, 32),
    Tile(64, 128, 32, 64),
    Tile(128, 64, 32, 32),
    Tile(64, 128, 32, 32),
    Tile(64, 64, 32, 32),
    Tile(128, 32, 32, 32),
    Tile(32, 128, 32, 32),
    Tile(64, 32, 32, 32),
    Tile(32, 64, 32, 32),
    Tile(64, 16, 16, 16),
    Tile(16, 64, 16, 16),
    Tile(32, 32, 16, 16),
    Tile(16, 16, 16, 16),
]
DEPTHS_IN_WORDS = (32, 16, 8)

# An item's registers, as estimated from what compilers used for ResNet-50.
FIXED_REGISTERS = 40
REGISTERS_PER_FETCHED = 3  # for each register of the next slab: that one, an address and a check
MAX_FETCHED = 32  # With more, the carried digits of a filter gradient's K made NVRTC spill.


def local_bytes(
    instruction: Instruction, block: Sequence[int], words: int, pack_words: int, items: int
) -> int:
    """An upper bound on a slab of A and one of B that are `words` deep, and on what the twin exchanges."""
    slabs = sum(most_words((words, lines), pack_words) for lines in block)
    return WORD_BITS // 8 * (slabs + items * instruction.exchanged_words) + 2 * ALIGNMENT_BYTES


def best_choices(gemm: Gemm, request: Request, instructions: Sequence[Instruction]) -> list[Choice]:
    """The model's best choices that fit the device, cheapest first."""
    choices = [choice for row in instructions for choice in _MatrixModel(gemm, request, row).matrix_choices()]
    return sorted(choices, key=lambda choice: choice[0])[:CANDIDATES]


class _MatrixModel(Model):
    def __init__(self, gemm: Gemm, request: Request, instruction: Instruction) -> None:
        super().__init__(gemm, request)
        self.instruction, self.has_run_time_k = instruction, gemm.operands["a"].walks["k"].varies
        self.fetches = [Fetch.of(gemm.operands[role].view, instruction) for role in "ab"]

    def matrix_choices(self) -> Iterator[Choice]:
        row = self.instruction
        for tile, words in product(TILES, DEPTHS_IN_WORDS):
            depth = words * row.a.values_in_a_word
            packs = (MAX_LANES * row.a.values_in_a_word // part for part in (1, 2, 4))
            kpack = next((kpack for kpack in packs if depth % depth_step(row, kpack) == 0), None)
            if kpack and tile.m_per_wave % row.m == tile.n_per_wave % row.n == 0:
                yield from self._choices_at(tile, depth, kpack)

    def _choices_at(self, tile: Tile, depth: int, kpack: int) -> Iterator[Choice]:
        row, sizes, target = self.instruction, self.sizes, self.target
        m, n, wave_m, wave_n = tile
        items, sums = m * n // (wave_m * wave_n) * row.lanes, wave_m * wave_n // row.lanes
        words, pack_words = depth // row.a.values_in_a_word, kpack // row.a.values_in_a_word
        if (
            items > target.max_work_group
            or local_bytes(row, (m, n), words, pack_words, items) > target.local_memory
        ):
            return
        shared = [
            (fetch, fetch.share((words, lines), pack_words, items))
            for fetch, lines in zip(self.fetches, (m, n))
        ]
        down, across, steps = wave_m // row.m, wave_n // row.n, depth // row.k
        read_words = steps * (down * row.a.words + across * row.b.words)
        fetched = sum(fetch.registers(sharing) for fetch, sharing in shared)
        if fetched > MAX_FETCHED:
            return
        fragments = read_words // 2  # Compilers read about half a slab ahead.
        other_registers = FIXED_REGISTERS + REGISTERS_PER_FETCHED * fetched + fragments

        multiplying = steps * down * across * row.cycles
        fetching = sum(fetch.cost(sharing, items) for fetch, sharing in shared)
        traffic = costs.INSTRUCTIONS_PER_FETCHED_VALUE * words * (m + n) / items
        each_slab = multiplying + read_words + fetching + traffic + costs.SLAB_INSTRUCTIONS
        each_sum = costs.STORED_SUM_INSTRUCTIONS + costs.STORE_INSTRUCTIONS
        start_and_end = costs.WORK_GROUP_INSTRUCTIONS + sums * each_sum
        groups = sizes["g"] * ceil_div(sizes["m"], m) * ceil_div(sizes["n"], n)
        fields = {
            "instruction": row.name,
            **tile._asdict(),
            "kpack_per_block": depth // kpack,
            "kpack": kpack,
        }
        for total, splits in self.launches(groups, items, depth, each_slab, start_and_end):
            if sums * self._levels(splits) + other_registers <= target.item_registers:
                yield total, fields | {"split_k": splits}

    def _levels(self, splits: int) -> int:
        """How many times over an item holds its sums, because they are long."""
        terms = ceil_div(self.sizes["k"], splits)
        if not self.has_run_time_k and not is_long(terms, self.instruction.c.dtype, MAX_PLAIN_TERMS):
            return 1
        return 1 + max(1, ceil(log(terms / MAX_RUN, MAX_PARTS)))
