"""-miopen-mark-alignment: finds the vectors that a GPU can move with one instruction."""

from __future__ import annotations

from dataclasses import dataclass
from math import gcd

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from miopen_ir.dialect.flat import BufferAccessOp, BufferLoadOp, BufferStoreOp, SelectOp
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.sizes import SizeOp
from miopen_ir.dialect.types import lanes_of
from miopen_ir.model.sizes import Size
from miopen_ir.passes.analysis.launches import is_for_cpu, space_of
from miopen_ir.passes.base import FunctionPass, ops_of
from miopen_ir.passes.builders.builder import flag

_DEEPEST = 16  # operations that are followed back from an offset before the search gives up


@dataclass(frozen=True)
class MarkAlignment(FunctionPass):
    """Marks a vector load or store as `aligned` when its offset is always a multiple of its lanes.

    Only global and local memory on a GPU are marked. A CPU moves vectors at any address, and private
    arrays end up in registers. Marks that the IR already has are derived afresh.
    """

    name = "miopen-mark-alignment"
    accepts = Level.FLAT
    only_for_emitting = True

    def run(self, function: FuncOp) -> None:
        for launch in ops_of(function, LaunchOp):
            on_gpu = not is_for_cpu(launch)
            for op in ops_of(launch, BufferAccessOp):
                op.aligned = flag(on_gpu and _is_aligned(op))


def _is_aligned(op: BufferAccessOp) -> bool:
    assert isinstance(op, BufferLoadOp | BufferStoreOp)
    lanes = lanes_of(op.result if isinstance(op, BufferLoadOp) else op.value)
    return lanes > 1 and space_of(op.buffer) != "private" and known_factor(op.offset) % lanes == 0


def known_factor(value: SSAValue, assumed: frozenset[SSAValue] = frozenset(), depth: int = _DEEPEST) -> int:
    """A number that divides `value` every time it is computed. For zero, which all numbers divide, it is 0.

    A value that a loop carries has a factor if it starts with it, and if each trip keeps it. While a trip
    is examined, the value is in `assumed`, and counts as a multiple of anything.
    """

    def factor_of(operand: SSAValue) -> int:
        return known_factor(operand, assumed, depth - 1)

    if value in assumed:
        return 0
    if depth == 0:
        return 1
    if isinstance(value, BlockArgument):
        loop, end = value.block.parent_op(), value.block.last_op
        if not isinstance(loop, scf.ForOp) or end is None or value.index == 0:
            return 1
        position = value.index - 1  # the counter comes before the carried values
        kept = known_factor(end.operands[position], assumed | {value}, depth - 1)
        return gcd(factor_of(loop.iter_args[position]), kept)
    op = value.owner
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr):
        return abs(int(op.value.value.data))
    if isinstance(op, SizeOp) and isinstance(op.value.data, Size):
        return gcd(*op.value.data.terms.values())
    if isinstance(op, arith.AddiOp | arith.SubiOp | arith.RemSIOp):
        return gcd(factor_of(op.lhs), factor_of(op.rhs))
    if isinstance(op, arith.MuliOp):
        return factor_of(op.lhs) * factor_of(op.rhs)
    if isinstance(op, SelectOp):
        return gcd(factor_of(op.chosen), factor_of(op.other))
    return 1
