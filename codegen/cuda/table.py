"""How CUDA C++ spells the flat level. A work-group is a block, and an item is a thread."""

from __future__ import annotations

from miopen_ir.codegen.buffer_ops import local_arrays
from miopen_ir.codegen.common_ops import COMMON_OPS, shuffle_by_lanes
from miopen_ir.codegen.cuda.lanewise import ON_THE_DEVICE, CudaLanewise, math_function
from miopen_ir.codegen.cuda.prelude import PRELUDE
from miopen_ir.codegen.cuda.vector_memory import CudaVectorMemory
from miopen_ir.codegen.language import Language
from miopen_ir.codegen.matrix_instructions import WaveSyntax
from miopen_ir.dialect import flat, flat_math
from miopen_ir.dialect.attributes import get_params
from miopen_ir.dialect.instructions import exchanged_words
from miopen_ir.dialect.kernel import BarrierOp, LaunchOp
from miopen_ir.errors import IRError
from miopen_ir.instructions import WORD_BITS
from miopen_ir.model.dtypes import DType
from miopen_ir.model.target import KIB, MachineKind

_ALIGNMENT = 16  # bytes: the widest load
_MOST_THREADS = 1024  # in one block, on every chip
_MOST_SHARED_BYTES = 48 * KIB  # that a kernel may declare, on every chip


def _check_launch(launch: LaunchOp) -> None:
    advice = "choose an NVIDIA chip, such as sm_90, as the arch"
    params, (_, items) = get_params(launch), launch.extents
    if params is not None and params.machine is MachineKind.CPU:
        raise IRError(launch, f"CUDA runs on a GPU, but this kernel was made for a CPU; {advice}")
    if items > _MOST_THREADS:
        raise IRError(launch, f"a block has at most {_MOST_THREADS} threads, but this kernel has {items}")
    shared = sum(size + -size % _ALIGNMENT for size in local_arrays(launch))
    shared += WORD_BITS // 8 * exchanged_words(launch)
    if shared > _MOST_SHARED_BYTES:
        raise IRError(
            launch,
            f"a CUDA kernel may declare {_MOST_SHARED_BYTES} bytes of shared memory, "
            f"but this one needs {shared}; take smaller tiles, or {advice}",
        )


CUDA = Language(
    name="CUDA",
    version="CUDA C++",
    prelude=PRELUDE,
    scalar_types={
        DType.F32: "float",
        DType.F16: "ushort",
        DType.BF16: "ushort",
        DType.FP8: "uchar",
        DType.BF8: "uchar",
        DType.I8: "schar",  # A plain char has a sign only if the host's has.
        DType.U8: "uchar",
        DType.I32: "int",
    },
    index_types={32: "int", 64: "slong"},  # On Windows, a long has 32 bits.
    condition_type="int",
    vector_literal="{type}{{{values}}}",
    lanewise=CudaLanewise,
    helper_prefix="HELPER",
    check_launch=_check_launch,
    kernel_head='extern "C" __global__ __launch_bounds__({items})\nvoid {name}({parameters})',
    # Unless it is told that one block is enough, ptxas spills a few registers to make room for another.
    matrix_kernel_head='extern "C" __global__ __launch_bounds__({items}, 1)\nvoid {name}({parameters})',
    read_buffer="const {scalar} *__restrict__ {name}",
    written_buffer="{scalar} *__restrict__ {name}",
    group_id="blockIdx.x",
    item_id="threadIdx.x",
    allocations={
        "local": f"__shared__ __align__({_ALIGNMENT}) {{scalar}} {{name}}[{{size}}];",
        "private": "{scalar} {name}[{size}];",
    },
    unroll="#pragma unroll {trips}",
    hot_condition=lambda condition, helpers: condition,
    vector_memory=CudaVectorMemory,
    waves=WaveSyntax(
        vector="{scalar}x{lanes}",
        local_words="int *",
        always_inline="",  # Every helper is.
        barrier="__syncthreads();",
        as_float="as_type<float>({})",
        as_int="as_type<int>({})",
        asm="asm",
        has_ptx=f"{ON_THE_DEVICE} && __CUDA_ARCH__ >= 800",
        has_amd_builtins=False,
    ),
    ops={
        **COMMON_OPS,
        BarrierOp: lambda writer, op: writer.line("__syncthreads();"),
        flat.BufferPrefetchOp: lambda writer, op: None,  # A GPU hides latency by running other waves.
        flat_math.MathOp: math_function,
        flat.ShuffleOp: lambda writer, op: shuffle_by_lanes(writer, op, "{vector}.lanes[{lane}]"),
    },
    repeat_their_operands=(flat.InRangeOp, flat_math.MathOp, flat.ShuffleOp),
)
