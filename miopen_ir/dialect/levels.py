"""The levels of the IR, and which pass leads out of each."""

from __future__ import annotations

from enum import IntEnum

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from miopen_ir.dialect import fused, gemm, kernel, loops, tensor


class Level(IntEnum):
    TENSOR = -1
    CONVOLUTION = 0
    GEMM = 1
    GRIDWISE = 2
    BLOCKWISE = 3
    THREADWISE = 4
    LOOPS = 5
    FLAT = 6


_NEXT_PASS = (
    "miopen-conv-to-gemm",
    "miopen-gemm-to-gridwise",
    "miopen-gridwise-gemm-to-blockwise",
    "miopen-blockwise-gemm-to-threadwise",
    "miopen-threadwise-gemm-lowering",
    "miopen-resolve-views",
    "miopen-bufferize",
)
_LEVELS: dict[type[Operation], Level] = {
    **dict.fromkeys(tensor.TENSOR_OPS, Level.TENSOR),
    gemm.GemmOp: Level.GEMM,
    **dict.fromkeys((fused.MapOp, fused.ReductionOp), Level.GRIDWISE),
    **dict.fromkeys((gemm.GridwiseGemmOp, gemm.FillOp, gemm.CopyOp, gemm.ReduceOp), Level.GRIDWISE),
    **dict.fromkeys((kernel.BlockwiseCopyOp, kernel.BlockwiseGemmOp), Level.BLOCKWISE),
    **dict.fromkeys((kernel.ThreadwiseCopyOp, kernel.ThreadwiseGemmOp), Level.THREADWISE),
    **dict.fromkeys((loops.LoadOp, loops.StoreOp, loops.PrefetchOp, kernel.IndexOp), Level.LOOPS),
}


def level_of(op: Operation) -> Level:
    """The last level at which `op` may appear. Views count as flat: unused ones do no harm."""
    if isinstance(op, FuncOp) and any(isinstance(type, TensorType) for type in op.function_type.outputs):
        return Level.TENSOR  # It may have no tensor op at all, and only return an argument or a constant.
    return (
        Level.CONVOLUTION
        if op.name.startswith("miopen.conv") and op.name[11].isdigit()
        else _LEVELS.get(type(op), Level.FLAT)
    )


def level_within(root: Operation) -> Level:
    return min(map(level_of, root.walk()))


def next_pass(level: Level) -> str:
    return _NEXT_PASS[level]
