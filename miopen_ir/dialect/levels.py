"""The levels of the IR, and which pass leads out of each."""

from __future__ import annotations

from enum import IntEnum
from functools import cache

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from miopen_ir.dialect import conv, fused, gemm, instructions, kernel, loops, tensor
from miopen_ir.dialect.walking import all_ops


class Level(IntEnum):
    """The levels from top to bottom. Lowering counts up, so a higher level has the smaller number."""

    FOREIGN = -2
    TENSOR = -1
    CONVOLUTION = 0
    GEMM = 1
    GRIDWISE = 2
    BLOCKWISE = 3
    THREADWISE = 4
    LOOPS = 5
    FLAT = 6


_NEXT_PASS = {
    Level.FOREIGN: "miopen-import",
    Level.TENSOR: "miopen-bufferize",
    Level.CONVOLUTION: "miopen-conv-to-gemm",
    Level.GEMM: "miopen-gemm-to-gridwise",
    Level.GRIDWISE: "miopen-gridwise-gemm-to-blockwise",
    Level.BLOCKWISE: "miopen-blockwise-gemm-to-threadwise",
    Level.THREADWISE: "miopen-threadwise-gemm-lowering",
    Level.LOOPS: "miopen-resolve-views",
}
_LEVELS: dict[type[Operation], Level] = {
    **dict.fromkeys(tensor.TENSOR_OPS, Level.TENSOR),
    **dict.fromkeys(conv.CONV_OPS.values(), Level.CONVOLUTION),
    gemm.GemmOp: Level.GEMM,
    **dict.fromkeys((fused.MapOp, fused.ReductionOp), Level.GRIDWISE),
    **dict.fromkeys((gemm.GridwiseGemmOp, gemm.FillOp, gemm.CopyOp, gemm.ReduceOp), Level.GRIDWISE),
    **dict.fromkeys((kernel.BlockwiseCopyOp, kernel.BlockwiseGemmOp), Level.BLOCKWISE),
    instructions.WavewiseGemmOp: Level.BLOCKWISE,
    **dict.fromkeys((kernel.ThreadwiseCopyOp, kernel.ThreadwiseGemmOp), Level.THREADWISE),
    **dict.fromkeys((loops.LoadOp, loops.StoreOp, loops.PrefetchOp, kernel.IndexOp), Level.LOOPS),
}


_FOREIGN_DIALECTS = ("linalg.", "tosa.", "tensor.", "bufferization.")
FOREIGN_BUFFER_OPS = frozenset(
    f"memref.{name}"
    for name in [
        "alloc",
        "alloca",
        "cast",
        "collapse_shape",
        "copy",
        "dealloc",
        "expand_shape",
        "get_global",
        "reinterpret_cast",
        "subview",
    ]
)
"""`-miopen-import` replaces these too. The other passes let them stand, since host code may have them."""


def is_foreign_computation(op: Operation) -> bool:
    """Whether `op` is of linalg or TOSA, or makes a tensor and is neither ours nor a constant."""
    if op.name.startswith(_FOREIGN_DIALECTS):
        return True
    return _makes_tensor(op) and not op.name.startswith("miopen.") and op.name != "arith.constant"


def _makes_tensor(op: Operation) -> bool:
    result = next(iter(op.results), None)
    return result is not None and type(result.type) is TensorType


def level_of(op: Operation) -> Level:
    """The last level at which `op` may appear. Views count as flat: unused ones do no harm."""
    if is_foreign_computation(op):
        return Level.FOREIGN
    if type(op) is FuncOp and any(isinstance(type, TensorType) for type in op.function_type.outputs):
        return Level.TENSOR  # It may have no tensor op at all, and only return an argument or a constant.
    return _level_of_kind(type(op))


@cache
def _level_of_kind(kind: type[Operation]) -> Level:
    if kind.name in FOREIGN_BUFFER_OPS or kind.name.startswith(_FOREIGN_DIALECTS):
        return Level.FOREIGN
    return _LEVELS.get(kind, Level.FLAT)


def level_within(root: Operation) -> Level:
    """The highest level of any op inside `root`."""
    return min(map(level_of, _deciding_ops(root)))


def ops_above(root: Operation, level: Level) -> list[Operation]:
    """The ops inside `root` that have to be lowered before the IR is at `level`."""
    return [op for op in _deciding_ops(root) if level_of(op) < level]


def _deciding_ops(root: Operation) -> list[Operation]:
    """`root`, and the ops inside it that may be above the flat level. Most ops of a kernel cannot be."""
    return [op for op in all_ops(root) if op is root or not _is_always_flat(type(op)) or _makes_tensor(op)]


@cache
def _is_always_flat(kind: type[Operation]) -> bool:
    """Whether ops of this kind are flat, unless they make a tensor."""
    return kind is not FuncOp and _level_of_kind(kind) is Level.FLAT


def next_pass(level: Level) -> str:
    return _NEXT_PASS[level]
