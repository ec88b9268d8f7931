"""Reads the launch plan out of the attributes that -miopen-plan-launches has written."""

from __future__ import annotations

from typing import cast

from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import GEMM_PADDING, PERF_CONFIG, ROLES, TUNED
from miopen_ir.dialect.declarations import plain, plain_list
from miopen_ir.dialect.flat import unflattened
from miopen_ir.dialect.function import functions_of, names_in_plan
from miopen_ir.dialect.kernel import KernelCallOp, LaunchOp
from miopen_ir.errors import IRError
from miopen_ir.model.layout import Role, packed_strides
from miopen_ir.model.plan import Buffer, Function, Launch, Plan, Scalar
from miopen_ir.model.sizes import Symbol, symbols_of

_PADDING_DIGITS = 4  # the IR holds the share as an f32, whose further digits are noise


def read_plan(module: ModuleOp) -> Plan:
    kernels: dict[str | None, LaunchOp] = {}
    functions = []
    for function in functions_of(module):
        if ROLES.of(function) is None:
            raise IRError(function, "cannot emit this function yet: run -miopen-emit-pipeline first")
        kernels |= {plain(op.kernel): op for op in function.body.block.ops if isinstance(op, LaunchOp)}
        try:
            functions.append(_read_function(function, kernels))
        except VerifyException as error:
            raise IRError(function, str(error)) from None
    return Plan(tuple(functions))


def _read_function(function: FuncOp, kernels: dict[str | None, LaunchOp]) -> Function:
    """`kernels` has the launch that defines each kernel."""
    block, names = function.body.block, names_in_plan(function)
    roles: dict[SSAValue, str] = dict(zip(block.args, plain_list(ROLES.of(function))))
    buffers, scalars, launches = [], [], []
    conditions: list[int] = []
    for value, name in names.items():
        if isinstance(value.type, MemRefType):
            buffers.append(_buffer(value, name, cast(Role, roles.get(value, "scratch"))))
        else:
            scalars.append(Scalar(name, types.dtype_of(value)))
    for op in block.ops:
        if isinstance(op, KernelCallOp):
            assert op.kernel is not None
            kernel = kernels[op.kernel.data]
            (groups, items), sizes = kernel.extents, tuple(plain_list(kernel.sizes))
            arguments = tuple(names[unflattened(value)] for value in op.arguments)
            launches.append(
                Launch(op.kernel.data, arguments, (groups * items,), (items,), bool(op.prepare), sizes)
            )
            conditions += plain_list(kernel.conditions)
    return Function(
        name=function.sym_name.data,
        buffers=tuple(buffers),
        launches=tuple(launches),
        scalars=tuple(scalars),
        perf_config=plain(PERF_CONFIG.of(function)),
        tuned=TUNED.of(function) is not None,
        gemm_padding=round(plain(GEMM_PADDING.of(function)) or 0.0, _PADDING_DIGITS),
        sizes=_symbols_in_order(buffers, launches, conditions),
        conditions=tuple(dict.fromkeys(conditions)),
    )


def _symbols_in_order(
    buffers: list[Buffer], launches: list[Launch], conditions: list[int]
) -> tuple[Symbol, ...]:
    """The run-time sizes, in the order of their first use."""
    sizes = [size for buffer in buffers for size in buffer.shape]
    sizes += [size for launch in launches for size in (*launch.global_size, *launch.sizes)]
    symbols = tuple(
        dict.fromkeys(found for size in sizes + conditions for found in sorted(symbols_of([size])))
    )
    if len({found.name for found in symbols}) < len(symbols):
        raise VerifyException(
            f"two of the run-time sizes {list(symbols)} have one name, but different ranges"
        )
    return symbols


def _buffer(value: SSAValue, name: str, role: Role) -> Buffer:
    shape, (strides, offset) = types.shape_of(value), types.strides_of(value)
    if strides == packed_strides(shape) and offset == 0:
        return Buffer(name, role, types.dtype_of(value), shape)
    return Buffer(name, role, types.dtype_of(value), shape, strides, offset)
