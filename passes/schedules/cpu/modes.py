"""The choices that the CPU schedule's parameters name with a word."""

from __future__ import annotations

from enum import StrEnum


class Store(StrEnum):
    """How the sums get from the registers to C. With several slabs of K, it is always `BLOCK`."""

    TILE = "tile"
    """Through a small buffer for each register tile, so that a costly store is compiled only once."""
    DIRECT = "direct"
    BLOCK = "block"
    """Through a buffer for the whole block, which can be transposed on its way out."""


class Prefetch(StrEnum):
    """The operands whose next part is fetched while the register tiles run."""

    NONE = "none"
    A = "a"
    B = "b"
    C = "c"
    AB = "ab"
    AC = "ac"
    BC = "bc"
    ABC = "abc"

    @staticmethod
    def of(roles: list[str]) -> Prefetch:
        return Prefetch("".join(sorted(roles))) if roles else Prefetch.NONE

    def includes(self, role: str) -> bool:
        return self is not Prefetch.NONE and role in self.value


def tall_and_wide(vector: str) -> tuple[str, str]:
    """The roles of the operand that is broadcast, and of the one that has the axis `vector`."""
    return ("b", "a") if vector == "m" else ("a", "b")
