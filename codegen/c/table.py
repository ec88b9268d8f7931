"""How C spells the flat level. A kernel is a function that computes one work-group of one item."""

from __future__ import annotations

from miopen_ir.codegen.c import choices
from miopen_ir.codegen.c.entry_points import entry_points
from miopen_ir.codegen.c.lanewise import CLanewise, math_function
from miopen_ir.codegen.c.prelude import PRELUDE
from miopen_ir.codegen.c.shuffles import shuffle
from miopen_ir.codegen.c.vector_memory import CVectorMemory
from miopen_ir.codegen.common_ops import COMMON_OPS
from miopen_ir.codegen.language import Language
from miopen_ir.codegen.text import Precedence
from miopen_ir.codegen.writer import KernelWriter
from miopen_ir.dialect import flat, flat_math
from miopen_ir.dialect.kernel import BarrierOp
from miopen_ir.model.dtypes import DType


def _prefetch(writer: KernelWriter, op: flat.BufferPrefetchOp) -> None:
    """Asks for a read, into the second-level cache."""
    place = f"{writer.use(op.buffer)} + {writer.use(op.offset, Precedence.PRODUCT)}"
    writer.line(f"__builtin_prefetch({place}, 0, 2);")


C = Language(
    name="C",
    version="C for GCC or Clang",
    prelude=PRELUDE,
    after_helpers="// The kernels\n",
    scalar_types={
        DType.F32: "float",
        DType.F16: "ushort",
        DType.BF16: "ushort",
        DType.FP8: "uchar",
        DType.BF8: "uchar",
        DType.I8: "schar",  # On Arm, a plain char has no sign.
        DType.U8: "uchar",
        DType.I32: "int",
    },
    index_types={32: "int", 64: "long"},
    condition_type="int",
    vector_literal="(({type}){{{values}}})",
    lanewise=CLanewise,
    helper_prefix="HELPER",
    kernel_head="KERNEL void group_of_{name}({parameters})",
    leading_parameters=("const long group_of_grid", "char *restrict local"),
    entry_points=entry_points,
    read_buffer="const {scalar} *restrict {name}",
    written_buffer="{scalar} *restrict {name}",
    group_id="group_of_grid",
    item_id="0",
    allocations={
        "local": "local_array({scalar}, {name}, {size});",
        "private": "{scalar} {name}[{size}] __attribute__((aligned(64)));",
    },
    unroll="#pragma GCC unroll {trips}",
    hot_condition=lambda condition, helpers: f"hot_loop({condition})",
    vector_memory=CVectorMemory,
    ops={
        **COMMON_OPS,
        BarrierOp: lambda writer, op: None,  # One item has nobody to wait for.
        flat.BufferPrefetchOp: _prefetch,
        flat_math.MathOp: math_function,
        flat.ShuffleOp: shuffle,
        flat_math.CompareOp: choices.compare,
        flat.SelectOp: choices.select,
    },
    repeat_their_operands=(flat.InRangeOp, flat_math.MathOp, flat.ShuffleOp),
)
