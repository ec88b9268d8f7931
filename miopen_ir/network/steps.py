"""Cuts a function on buffers into steps, each of which is a function of its own.

A step is one op that computes, with the views that it reads and writes through. No name from the whole
program appears in its function, so equal layers print as equal text. That text is the key under which a step
is compiled and cached.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from miopen_ir.dialect import locations, types
from miopen_ir.dialect.annotations import BUFFERS
from miopen_ir.dialect.constants import constant_values
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.declarations import plain_list
from miopen_ir.dialect.flat import FlattenOp
from miopen_ir.dialect.function import CONSTANT
from miopen_ir.dialect.gemm import ScratchOp
from miopen_ir.dialect.kernel import KernelCallOp
from miopen_ir.dialect.views import SplatOp, ViewOp, buffer_of
from miopen_ir.model.sizes import is_dynamic

_COPIED_WHERE_USED = ViewOp | SplatOp | FlattenOp | ConstantOp


@dataclass(frozen=True)
class StepIR:
    module: ModuleOp
    buffers: dict[str, SSAValue]
    """For each argument of the step, the buffer of the whole function that it stands for."""
    origins: tuple[str, ...]
    layout: str


def steps_of(function: FuncOp) -> Iterator[StepIR]:
    """One step for each op that computes. IR that has launches stays one step, as they may share kernels."""
    block = function.body.block
    computing = [op for op in block.ops if not isinstance(op, _COPIED_WHERE_USED | ScratchOp | ReturnOp)]
    lowered = any(isinstance(op, KernelCallOp) for op in computing)
    constants = set(constant_values(function))
    groups = [computing] if lowered else [[op] for op in computing]
    for ops in groups:
        yield _step(ops, block, constants)


def _step(ops: Sequence[Operation], outer: Block, constants: set[SSAValue]) -> StepIR:
    block = Block()
    copies: dict[SSAValue, SSAValue] = {}
    buffers: dict[str, SSAValue] = {}

    def copy(op: Operation) -> None:
        """Copies `op` after the views that it uses. The buffers under those become the step's arguments."""
        for value in (value for inner in op.walk() for value in inner.operands):
            owner = value.owner
            is_from_outside = owner is outer or (isinstance(owner, Operation) and owner.parent is outer)
            if value in copies or not is_from_outside:
                continue
            if isinstance(owner, _COPIED_WHERE_USED):
                copy(owner)
            else:
                buffers[f"buffer{len(buffers)}"] = value
                copies[value] = block.insert_arg(value.type, len(block.args))
        block.add_op(op.clone(copies))

    for op in ops:
        copy(op)
    block.add_op(ReturnOp())
    step = FuncOp(ops[-1].name.removeprefix("miopen."), (block.arg_types, []), Region(block))
    step.location = ops[-1].location
    BUFFERS.put(step, types.string_array(buffers))
    marks = [{CONSTANT: UnitAttr()} if value in constants else {} for value in buffers.values()]
    step.arg_attrs = ArrayAttr(map(DictionaryAttr, marks))
    origins = tuple(text for op in ops for text in locations.labels(op.location))
    return StepIR(ModuleOp([step]), buffers, origins, _layout(ops[-1]))


def _layout(op: Operation) -> str:
    """The sizes of the written buffer in memory order, and for a convolution the names of its dimensions."""
    if isinstance(op, KernelCallOp):
        return ""
    target = op.tensors[op.written] if isinstance(op, ConvOp) else op.operands[-1]
    shape = ["?" if is_dynamic(size) else size for size in types.shape_of(buffer_of(target))]
    sizes = "x".join(map(str, [*shape, types.dtype_of(buffer_of(target))]))
    if not isinstance(op, ConvOp):
        return sizes
    names = plain_list(op.input_layout if op.written == "input" else op.output_layout)
    return f"{sizes} {''.join(name[0] for name in names)}"
