"""The dot-product instructions of CPUs. Each lane multiplies a word of A by a word of B, and adds to its sum.

A is the operand that is broadcast. Each spelling is assembly over the registers `a`, `b` and `c`, and may use
the spare register `t`.
"""

from __future__ import annotations

from collections.abc import Iterator

from miopen_ir.algebra import View
from miopen_ir.instructions.instruction import WORD_BITS, Fragment, Instruction, Scope
from miopen_ir.model.dtypes import DType


def _dot_product(
    name: str,
    family: str,
    lanes: int,
    types: tuple[DType, DType],
    spelling: str,
    widened_bits: int | None = None,
    cycles: float = 1.0,
) -> Instruction:
    left, right = types
    k = WORD_BITS // (widened_bits or 8 * left.itemsize)
    in_every_lane = View.of(row=1, column=k).pick(row=0).add_dim(lane=lanes)

    def by_column(rows: int) -> View:
        return View.of(row=rows, column=lanes).merge(lane=["column"], element=["row"])

    return Instruction(
        name=name,
        family=family,
        scope=Scope.VECTOR,
        a=Fragment(left, in_every_lane.merge(lane=["lane"], element=["column"]), widened_bits),
        b=Fragment(right, by_column(k), widened_bits),
        c=Fragment(left.accumulator, by_column(1)),
        spelling=spelling,
        cycles=cycles,
    )


def _vnni(family: str, lanes: int, prefix: str = "") -> Iterator[Instruction]:
    """One operand of `vpdpbusd` is unsigned and the other signed. Either can be the one that is broadcast."""
    bits = WORD_BITS * lanes
    yield _dot_product(
        f"vpdpbusd_{bits}", family, lanes, (DType.U8, DType.I8), prefix + "vpdpbusd %[b], %[a], %[c]"
    )
    yield _dot_product(
        f"vpdpbusd_{bits}_swapped", family, lanes, (DType.I8, DType.U8), prefix + "vpdpbusd %[a], %[b], %[c]"
    )
    yield _dot_product(
        f"vpdpwssd_{bits}", family, lanes, (DType.I8, DType.I8), prefix + "vpdpwssd %[b], %[a], %[c]", 16
    )


def _pmaddwd(family: str, lanes: int) -> Instruction:
    """Bytes of either sign are widened to 16 bits. `vpmaddubsw` takes them as they are, but saturates."""
    spelling = "vpmaddwd %[b], %[a], %[t]; vpaddd %[t], %[c], %[c]"
    return _dot_product(
        f"vpmaddwd_{WORD_BITS * lanes}", family, lanes, (DType.I8, DType.I8), spelling, 16, 1.5
    )


CPU_INSTRUCTIONS = (
    *_vnni("avx512vnni", 16),
    # Without the prefix, an assembler picks the encoding that needs AVX-512.
    *_vnni("avxvnni", 8, prefix="%{vex%} "),
    _pmaddwd("avx512f", 16),
    _pmaddwd("avx2", 8),
    _dot_product("vdpbf16ps_512", "avx512bf16", 16, (DType.BF16, DType.BF16), "vdpbf16ps %[b], %[a], %[c]"),
    _dot_product("sdot", "dotprod", 4, (DType.I8, DType.I8), "sdot %[c].4s, %[a].16b, %[b].16b"),
    _dot_product("udot", "dotprod", 4, (DType.U8, DType.U8), "udot %[c].4s, %[a].16b, %[b].16b"),
)
