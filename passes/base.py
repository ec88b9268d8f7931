"""What every pass does: walk the functions, refuse IR of an earlier level, and locate its errors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.levels import FOREIGN_BUFFER_OPS, Level, level_of, next_pass, ops_above
from miopen_ir.dialect.walking import all_ops
from miopen_ir.dialect.walking import ops_of as ops_of
from miopen_ir.errors import ArgumentError, IRError


@dataclass(frozen=True)
class PipelinePass(ModulePass):
    """A pass of the pipeline. It refuses ops that an earlier pass must lower, and leaves later ones alone.

    A pass that has a field `options` is given the caller's options there.
    """

    accepts: ClassVar[Level]
    """The earliest level that the pass understands. It refuses ops of the levels before that."""

    has_work_until: ClassVar[Level | None] = None
    """The last level at which the pipeline still runs the pass. The default is `accepts`."""

    only_for_emitting: ClassVar[bool] = False
    """Whether the pass is left out when the caller wants flat IR, and no source."""

    only_for_readers: ClassVar[bool] = False
    """Whether the pass only annotates IR for people to read. It is skipped when nobody sees that IR."""

    only_for_readable_source: ClassVar[bool] = False
    """Whether the pass changes nothing but the source's names and comments."""

    @classmethod
    def has_work_at(cls, level: Level) -> bool:
        """Whether the pipeline needs this pass for IR that starts at `level`."""
        return level <= (cls.accepts if cls.has_work_until is None else cls.has_work_until)

    def check_level(self, function: FuncOp) -> None:
        for op in ops_above(function, self.accepts):
            if op.name not in FOREIGN_BUFFER_OPS:
                raise IRError(op, f"-{self.name} cannot take {op.name}: run -{next_pass(level_of(op))} first")


@dataclass(frozen=True)
class FunctionPass(PipelinePass):
    """A pass that works on one function at a time. A subclass defines `run`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            self.check_level(function)
            with blaming(function):
                self.run(function)

    def run(self, function: FuncOp) -> None:
        raise NotImplementedError


@contextmanager
def blaming(op: Operation) -> Iterator[None]:
    """Turns an error about sizes or parameters, which has no place of its own, into one located at `op`."""
    try:
        yield
    except (ArgumentError, VerifyException) as error:
        raise IRError(op, str(error)) from None


def require_sizes(op: Operation) -> None:
    """Refuses an op that has an empty operand, or a `?` that has no formula."""
    for operand in op.operands:
        if any(size < 1 for size in types.shape_of(operand)):
            raise IRError(op, f"lowering needs sizes of at least 1, but an operand is {operand.type}")


@contextmanager
def replacing(op: Operation) -> Iterator[Block]:
    """Yields an empty block to build in. Afterwards its ops take the place and the location of `op`."""
    block, parent = Block(), op.parent_block()
    assert parent is not None
    with blaming(op):
        yield block
    for new in all_ops(block):
        if new.location is UNKNOWN_LOC:
            new.location = op.location
    while (first := block.first_op) is not None:
        parent.insert_op_before(block.detach_op(first), op)
    parent.erase_op(op)
