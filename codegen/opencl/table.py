"""How OpenCL C spells the flat level."""

from __future__ import annotations

from miopen_ir.codegen.common_ops import COMMON_OPS, Formula, relu
from miopen_ir.codegen.language import Language, Spelling
from miopen_ir.codegen.matrix_instructions import OPENCL_WAVES
from miopen_ir.codegen.opencl import hints, vectors
from miopen_ir.codegen.opencl.lanewise import OpenCLLanewise
from miopen_ir.codegen.opencl.vector_memory import OpenCLVectorMemory
from miopen_ir.codegen.text import Precedence
from miopen_ir.dialect import flat, flat_math
from miopen_ir.dialect.kernel import BarrierOp

_MATH_FUNCTIONS: dict[str, Spelling] = {
    "relu": relu,
    "sigmoid": Formula("1.0f / (1.0f + exp(-({0})))", Precedence.PRODUCT),
    **{name: Formula(name + "({0})") for name, count in flat_math.LIBRARY_FUNCTIONS.items() if count == 1},
    "powf": Formula("pow({0}, {1})"),
    "fma": Formula("fma({0}, {1}, {2})"),
}

OPENCL = Language(
    name="OpenCL",
    version="OpenCL C 1.2",
    scalar_types=vectors.SCALAR_TYPES,
    index_types={32: "int", 64: "long"},
    condition_type="int",
    vector_literal="({type})({values})",
    lanewise=OpenCLLanewise,
    helper_prefix="static inline",
    kernel_head="__kernel __attribute__((reqd_work_group_size({items}, 1, 1)))\nvoid {name}({parameters})",
    read_buffer="const __global {scalar} *restrict {name}",
    written_buffer="__global {scalar} *restrict {name}",
    pointer="const __{space} {scalar} *",
    group_id="get_group_id(0)",
    item_id="get_local_id(0)",
    allocations={
        "local": "__local {scalar} {name}[{size}] __attribute__((aligned(64)));",
        "private": "__private {scalar} {name}[{size}] __attribute__((aligned(64)));",
    },
    unroll="#pragma unroll {trips}",
    hot_condition=hints.hot_condition,
    vector_memory=OpenCLVectorMemory,
    waves=OPENCL_WAVES,
    ops={
        **COMMON_OPS,
        BarrierOp: lambda writer, op: writer.line("barrier(CLK_LOCAL_MEM_FENCE);"),
        flat.BufferPrefetchOp: hints.prefetch,
        flat_math.MathOp: lambda writer, op: _MATH_FUNCTIONS[op.function.data](writer, op),
        flat.ShuffleOp: vectors.shuffle,
    },
    repeat_their_operands=(flat.InRangeOp, flat_math.MathOp),
)
