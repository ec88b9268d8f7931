"""What every pass does: walk the functions, refuse IR of an earlier level, and locate its errors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.levels import Level, level_of, next_pass
from miopen_ir.errors import ArgumentError, IRError

OpT = TypeVar("OpT", bound=Operation)


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """Refuses ops from before the level `accepts`, and leaves alone those that are already past it."""

    accepts: ClassVar[Level]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            for inner in function.walk():
                if (level := level_of(inner)) < self.accepts:
                    raise IRError(
                        inner, f"-{self.name} cannot take {inner.name}: run -{next_pass(level)} first"
                    )
            with blaming(function):
                self.run(function)

    def run(self, function: FuncOp) -> None:
        raise NotImplementedError


@contextmanager
def blaming(op: Operation) -> Iterator[None]:
    """Gives errors about sizes and parameters a place in the IR."""
    try:
        yield
    except (ArgumentError, VerifyException) as error:
        raise IRError(op, str(error)) from None


def ops_of(root: Operation | Block, *kinds: type[OpT]) -> list[OpT]:
    return [op for op in root.walk() if isinstance(op, kinds)]


def require_static(op: Operation) -> None:
    for operand in op.operands:
        if min(types.shape_of(operand), default=1) < 1:
            raise IRError(op, f"lowering needs static sizes of at least 1, but an operand is {operand.type}")


@contextmanager
def replacing(op: Operation) -> Iterator[Block]:
    """Yields a block, whose ops then take the place and the location of `op`."""
    block, parent = Block(), op.parent_block()
    assert parent is not None
    with blaming(op):
        yield block
    for new in block.walk():
        if new.location is UNKNOWN_LOC:
            new.location = op.location
    for new in list(block.ops):
        parent.insert_op_before(block.detach_op(new), op)
    parent.erase_op(op)
