"""-miopen-add-cpu-hints: steers LLVM towards good code for a CPU."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import HOT
from miopen_ir.dialect.flat import BufferLoadOp
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.walking import all_ops
from miopen_ir.passes.analysis.launches import is_for_cpu, space_of
from miopen_ir.passes.base import FunctionPass, ops_of
from miopen_ir.passes.builders.builder import flag


@dataclass(frozen=True)
class AddCpuHints(FunctionPass):
    """Gives the launches of CPU schedules three hints for LLVM. None of them changes a result.

    The launch gets `scalar_index_bits = 64`. With 32, LLVM spends seconds proving that it may widen offsets.

    A loop that carries values, as a register tile's does, becomes `hot`. LLVM gives registers to the deepest
    loops first, and would otherwise spill the tile's sums for the sake of a copy.

    A load of `buffer[row + k]` in the loop over `k` gets a `row_pointer`. Given four such offsets into one
    buffer, LLVM would add them as a vector, and spill sums to make room for it.
    """

    name = "miopen-add-cpu-hints"
    accepts = Level.FLAT
    only_for_emitting = True

    def run(self, function: FuncOp) -> None:
        for launch in filter(is_for_cpu, ops_of(function, LaunchOp)):
            launch.scalar_index_bits = types.i32(64)
            for op in all_ops(launch):
                if type(op) is scf.ForOp:
                    HOT.put(op, flag(bool(op.iter_args)))
                elif type(op) is BufferLoadOp:
                    op.row_pointer = flag(_walks_along_a_row(op))


def _walks_along_a_row(op: BufferLoadOp) -> bool:
    """Whether `op` reads one element of a global buffer at `row + k`, a sum that nothing else uses."""
    if types.lanes_of(op.result) > 1 or op.clauses or space_of(op.buffer) != "global":
        return False
    add = op.offset.owner
    return isinstance(add, arith.AddiOp) and op.offset.has_one_use() and _is_counted(add.rhs, op.parent)


def _is_counted(value: SSAValue, block: Block | None) -> bool:
    """Whether `value` is the counter of the loop whose body is `block`, or a multiple of it."""
    counter = value.owner.lhs if isinstance(value.owner, arith.MuliOp) else value
    return isinstance(counter, BlockArgument) and counter.block is block and counter.index == 0
