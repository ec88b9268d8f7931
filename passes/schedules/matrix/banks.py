"""Where a slab's packs lie in local memory, so that lanes which are served together use different banks.

The packs of one depth lie side by side along M or N, and the depths follow each other. Two kinds of gap move
them to other banks. Which gaps a slab gets is found by trying each on its writes and on its reads.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod
from typing import TypeVar

from miopen_ir.algebra import Expr
from miopen_ir.passes.schedules.gpu import costs
from miopen_ir.passes.schedules.gpu.sharing import ROWS, Sharing
from miopen_ir.passes.schedules.matrix.fragments import Reading

Number = TypeVar("Number", int, Expr)
Access = Sequence[tuple[int, int]]
"""The word of K and the line at which each of the lanes that are served together starts its vector."""

DEPTHS_IN_A_GROUP = 4  # That is as many depths as a wave's reads can span.


@dataclass(frozen=True)
class SlabLayout:
    """All gaps count packs."""

    shape: tuple[int, ...]
    """The words of K, and the lines."""
    pack_words: int
    line_gap: int
    """Follows each stretch of lines that fills the banks once."""
    depth_gap: int
    """Follows each depth."""
    group_gap: int
    """Follows each group of depths."""

    def address(self, word: Number, line: Number) -> Number:
        lines_in_a_stretch, depth = costs.BANKS // self.pack_words, word // self.pack_words
        packs_in_a_depth = (
            self.shape[1] + self.shape[1] // lines_in_a_stretch * self.line_gap + self.depth_gap
        )
        before = depth * packs_in_a_depth + depth // DEPTHS_IN_A_GROUP * self.group_gap
        return (before + line + line // lines_in_a_stretch * self.line_gap) * self.pack_words + (
            word % self.pack_words
        )

    @property
    def words(self) -> int:
        return self.address(self.shape[0] - 1, self.shape[1] - 1) + 1

    def conflicts(self, accesses: Sequence[Access]) -> int:
        """The most turns that one of the accesses takes. Lanes that read the same word share a turn."""
        worst = 1
        for access in accesses:
            in_bank = defaultdict(set)
            for address in (self.address(word, line) for word, line in access):
                in_bank[address % costs.BANKS].add(address)
            worst = max(worst, *map(len, in_bank.values()))
        return worst


@cache
def lay_out(sharing: Sharing, reading: Reading) -> SlabLayout:
    """The smallest layout among those with the fewest conflicts."""
    accesses = _reads(reading), _writes(sharing)
    layouts = sorted(_layouts(sharing.shape, reading.pack_words), key=lambda layout: layout.words)
    best, fewest = layouts[0], None
    for layout in layouts:
        turns = sum(map(layout.conflicts, accesses))
        if fewest is None or turns < fewest:
            best, fewest = layout, turns
        if turns == len(accesses):
            break
    return best


def most_words(shape: tuple[int, ...], pack_words: int) -> int:
    """An upper bound on the size of any layout."""
    return SlabLayout(shape, pack_words, 1, costs.BANKS // pack_words - 1, 1).words


def _layouts(shape: tuple[int, ...], pack_words: int) -> Iterator[SlabLayout]:
    for gaps in product((0, 1), range(costs.BANKS // pack_words), (0, 1)):
        yield SlabLayout(shape, pack_words, *gaps)


def _in_turns(starts: Sequence[tuple[int, int]], lanes: int) -> list[Access]:
    """Local memory serves as many neighbouring items at once as fill its banks with vectors of `lanes`."""
    together = costs.BANKS // lanes
    return [starts[first : first + together] for first in range(0, len(starts), together)]


@cache
def _reads(reading: Reading) -> list[Access]:
    starts = [reading.start(Expr.of(lane)) for lane in range(reading.instruction.lanes)]
    return _in_turns([(word.constant, line.constant) for line, word in starts], reading.pack_words)


def _writes(sharing: Sharing) -> list[Access]:
    rows, columns = sharing.runs
    places = (sharing.place(Expr.of(item)) for item in range(prod(sharing.items)))
    starts = [(row.constant * rows, column.constant * columns) for row, column in places]
    return _in_turns(starts, sharing.lanes(ROWS))
