"""The rows of `COMMON_OPS` for buffers. Whatever moves a vector is left to the language's `VectorMemory`."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from miopen_ir.codegen.language import VectorMemory
from miopen_ir.codegen.text import Precedence
from miopen_ir.codegen.writer import KernelWriter, Text
from miopen_ir.dialect import flat, types
from miopen_ir.dialect.kernel import AllocOp, LaunchOp
from miopen_ir.dialect.types import lanes_of
from miopen_ir.errors import IRError


def allocate(writer: KernelWriter, op: AllocOp) -> None:
    space = op.space.data
    if space == "local" and not isinstance(op.parent_op(), LaunchOp):
        raise IRError(op, f"{writer.language.name} wants local memory at the top level of its kernel")
    name = writer.names.fresh(op.result.name_hint or "buffer")
    scalar, size = writer.scalar_type(op.result), op.result.type.element_count()
    writer.line(writer.language.allocations[space].format(scalar=scalar, name=name, size=size))
    writer.texts[op.result] = Text(name)
    writer.spaces[op.result] = space


def local_arrays(launch: LaunchOp) -> list[int]:
    """The bytes of each array that the launch has in local memory."""
    ops = launch.body.block.ops
    arrays = [op.result for op in ops if isinstance(op, AllocOp) and op.space.data == "local"]
    return [array.type.element_count() * types.dtype_of(array).itemsize for array in arrays]


def flatten(writer: KernelWriter, op: flat.FlattenOp) -> None:
    """An allocation is declared flat, so its flat form is the same variable."""
    if not isinstance(op.source.owner, AllocOp):
        raise IRError(op, "only an alloc is flattened inside a launch; flatten other buffers before it")
    writer.texts[op.result] = writer.texts[op.source]
    writer.spaces[op.result] = writer.spaces[op.source]


def load(writer: KernelWriter, op: flat.BufferLoadOp) -> None:
    memory, buffer, clauses = _memory(writer, op, op.result), _pointer(writer, op), op.clauses
    other = writer.use(clauses["else"]) if "else" in clauses else writer.splat(op.result, "0")
    mask = writer.use(clauses["mask"]) if "mask" in clauses else None
    if memory.lanes == 1:
        code = _element(writer, op)
    elif lanes_of(op.offset) > 1:
        code = memory.gather(buffer, writer.use(op.offset), mask, other)
    elif mask:
        (size,) = types.shape_of(op.buffer)
        size //= types.dtype_of(op.result).itemsize // types.dtype_of(op.buffer).itemsize
        code = memory.masked_load(buffer, writer.size(size, "elements"), writer.use(op.offset), mask, other)
    else:
        code = memory.load(buffer, writer.use(op.offset, Precedence.PRODUCT))
    condition = _condition(writer, op)
    writer.declare(op.result, f"{condition} ? {code} : {other}" if condition else code)


def store(writer: KernelWriter, op: flat.BufferStoreOp) -> None:
    memory, buffer, value = _memory(writer, op, op.value), writer.use(op.buffer), writer.use(op.value)
    mask = writer.use(op.clauses["mask"]) if "mask" in op.clauses else None
    if memory.lanes == 1:
        code = f"{buffer}[{writer.use(op.offset)}] = {value}"
    elif lanes_of(op.offset) > 1:
        code = memory.scatter(buffer, writer.use(op.offset), value, mask)
    else:
        code = memory.store(buffer, writer.use(op.offset, Precedence.PRODUCT), value, mask)
    condition = _condition(writer, op)
    writer.line(f"if ({condition}) {code};" if condition else f"{code};")


def _pointer(writer: KernelWriter, op: flat.BufferLoadOp) -> str:
    """The buffer, as a pointer to the elements that `op` reads."""
    if not op.reinterpret:
        return writer.use(op.buffer)
    pointer = writer.language.pointer.format(
        space=writer.spaces[op.buffer], scalar=writer.scalar_type(op.result)
    )
    return f"(({pointer}){writer.use(op.buffer)})"


def _condition(writer: KernelWriter, op: flat.BufferAccessOp) -> str:
    """What must hold for the access to happen at all, if anything. The mask of a scalar counts too."""
    tests = [value for name, value in op.clauses.items() if name != "else" and lanes_of(value) == 1]
    return " && ".join(writer.use(test, Precedence.COMPARISON) for test in tests)


def _element(writer: KernelWriter, op: flat.BufferLoadOp) -> str:
    """The element that a scalar load reads."""
    add, buffer = op.offset.owner, _pointer(writer, op)
    if op.row_pointer and isinstance(add, arith.AddiOp):
        return f"({buffer} + {writer.use(add.lhs, Precedence.PRODUCT)})[{writer.use(add.rhs)}]"
    return f"{buffer}[{writer.use(op.offset)}]"


def _memory(writer: KernelWriter, op: flat.BufferAccessOp, value: SSAValue) -> VectorMemory:
    buffer, offset, *_ = op.operands
    if buffer not in writer.spaces:
        raise IRError(op, "the buffer must come from a miopen.flatten")
    return writer.language.vector_memory(
        space=writer.spaces[buffer],
        scalar=writer.scalar_type(value),
        lanes=lanes_of(value),
        stride=op.stride,
        index=writer.scalar_type(offset),
        read_only=buffer in writer.read_only,
        aligned=bool(op.aligned),
        helpers=writer.helpers,
    )
