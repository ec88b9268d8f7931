"""The matrix instructions of GPUs: AMD's MFMA and WMMA, and NVIDIA's `mma.sync`.

The items of a wave hold the three matrices between them, and run the instruction together. Each layout below
cuts rows and columns into digits, and says which digits number the lane and which the lane's elements.

An AMD spelling calls a built-in function of Clang on the registers `a`, `b` and `c`. An NVIDIA spelling is
the name of an instruction of PTX.
"""

from __future__ import annotations

from miopen_ir.algebra import View
from miopen_ir.instructions.instruction import WORD_BITS, Fragment, Instruction, Scope
from miopen_ir.model.dtypes import DType

MMA_SYNC = "mma.sync"
_MFMA_LANES = 64
_MFMA_ROWS_IN_A_RUN = 4


def _mfma(suffix: str, family: str, dtype: DType, side: int, k: int, operand: str, rate: int) -> Instruction:
    """Lanes lie along M in A, and along N in B and C. The wave has `groups` such lines of lanes.

    The groups share out K in A and B. In C they take turns at four rows each.
    """
    groups = _MFMA_LANES // side
    along_k = {"group": groups, "value": k // groups}
    turns = side // (groups * _MFMA_ROWS_IN_A_RUN)
    along_m = {"turn": turns, "group": groups, "run": _MFMA_ROWS_IN_A_RUN}
    a = View.of(row=side, column=k).unmerge(column=along_k).merge(lane=["group", "row"], element=["value"])
    b = View.of(row=k, column=side).unmerge(row=along_k).merge(lane=["group", "column"], element=["value"])
    c = View.of(row=side, column=side).unmerge(row=along_m)
    name = f"mfma_{dtype.accumulator}_{side}x{side}x{k}{suffix}"
    return Instruction(
        name=name,
        family=family,
        scope=Scope.WAVE,
        a=Fragment(dtype, a),
        b=Fragment(dtype, b),
        c=Fragment(dtype.accumulator, c.merge(lane=["group", "column"], element=["turn", "run"])),
        spelling=f"__builtin_amdgcn_{name}(as_{operand}(a), as_{operand}(b), c, 0, 0, 0)",
        cycles=side * side * k / (_MFMA_LANES * rate),
    )


def _wmma(suffix: str, dtype: DType, arguments: str) -> Instruction:
    """Each half of the wave holds all of A and B. One half has the even rows of C, and the other the odd."""
    matrix = View.of(row=16, column=16)
    twice = matrix.add_dim(half=2)
    c = matrix.unmerge(row={"pair": 8, "half": 2}).merge(lane=["half", "column"], element=["pair"])
    name = f"wmma_{dtype.accumulator}_16x16x16_{suffix}"
    return Instruction(
        name=name,
        family="wmma",
        scope=Scope.WAVE,
        a=Fragment(dtype, twice.merge(lane=["half", "row"], element=["column"])),
        b=Fragment(dtype, twice.merge(lane=["half", "column"], element=["row"])),
        c=Fragment(dtype.accumulator, c),
        spelling=f"__builtin_amdgcn_{name}_w32({arguments})",
        cycles=32,
    )


def _mma(ptx_type: str, dtype: DType, mantissa_bits: int | None = None) -> Instruction:
    """The wave is eight quads of four lanes. A quad has a row of A and of C, and a column of B.

    The lanes of a quad take turns along K, a word each, and along N in C, two sums each.
    """
    along_k = {"turn": 2, "member": 4, "value": WORD_BITS // (8 * dtype.itemsize)}
    along_m, k, lane = {"half": 2, "quad": 8}, 8 * along_k["value"], ["quad", "member"]
    a = View.of(row=16, column=k).unmerge(row=along_m, column=along_k)
    b = View.of(row=k, column=8).unmerge(row=along_k)
    c = View.of(row=16, column=8).unmerge(row=along_m, column={"member": 4, "pair": 2})
    sums = "s32" if dtype.is_integer else "f32"
    return Instruction(
        name=f"mma_m16n8k{k}_{ptx_type}",
        family=MMA_SYNC,
        scope=Scope.WAVE,
        a=Fragment(dtype, a.merge(lane=lane, element=["turn", "half", "value"])),
        b=Fragment(dtype, b.merge(lane=["column", "member"], element=["turn", "value"])),
        c=Fragment(dtype.accumulator, c.merge(lane=lane, element=["half", "pair"])),
        spelling=f"mma.sync.aligned.m16n8k{k}.row.col.{sums}.{ptx_type}.{ptx_type}.{sums}",
        cycles=8,
        mantissa_bits=mantissa_bits,
    )


GPU_INSTRUCTIONS = (
    # The rate is an estimate of the products that it makes in the time in which an item makes one of f32.
    _mfma("f32", "mfma", DType.F32, 32, 2, "float", rate=2),
    _mfma("f32", "mfma", DType.F32, 16, 4, "float", rate=2),
    _mfma("f16", "mfma", DType.F16, 32, 8, "half4", rate=8),
    _mfma("f16", "mfma", DType.F16, 16, 16, "half4", rate=8),
    _mfma("bf16_1k", "mfma.bf16", DType.BF16, 16, 16, "short4", rate=8),
    _mfma("i8", "mfma.i8x16", DType.I8, 16, 16, "int", rate=8),
    _mfma("_i8", "mfma.i8x32", DType.I8, 16, 32, "long", rate=32),
    _wmma("f16", DType.F16, "as_half16(a), as_half16(b), c"),
    _wmma("bf16", DType.BF16, "as_short16(a), as_short16(b), c"),
    # Both operands are signed, and the sums do not saturate.
    _wmma("iu8", DType.I8, "true, a, true, b, c, false"),
    _mma("f16", DType.F16),
    _mma("bf16", DType.BF16),
    _mma("s8", DType.I8),
    _mma("tf32", DType.F32, mantissa_bits=10),
)
