"""-miopen-resolve-views: from views to flat buffers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.dialects import scf
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from miopen_ir.algebra import Check, Expr, Var
from miopen_ir.algebra.lanes import shared_by_lanes
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import BY_DIFFERENCES
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.flat import FlattenOp, InRangeOp
from miopen_ir.dialect.kernel import AllocOp, IndexOp, LaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.loops import LoadOp, PrefetchOp, StoreOp
from miopen_ir.dialect.naming_sizes import symbols_in
from miopen_ir.dialect.views import ViewOp
from miopen_ir.dialect.walking import all_ops
from miopen_ir.errors import ArgumentError
from miopen_ir.model.sizes import surely_less, typical
from miopen_ir.passes.analysis.indices import Indices
from miopen_ir.passes.analysis.launches import sizes_computed_in
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.base import FunctionPass, ops_of, replacing
from miopen_ir.passes.builders.arithmetic import Arithmetic, lane_variable
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.differences import CarryingArithmetic
from miopen_ir.passes.builders.memory import Flatten, Memory
from miopen_ir.passes.schedules.base import schedule_of


@dataclass(frozen=True)
class ResolveViews(FunctionPass):
    """Composes each load's and store's chain into an offset and the bounds checks that its ranges need.

    A vector whose lanes lie in a few runs becomes one masked access for each run. Casts and epilogues are
    expanded where they apply. Index arithmetic is shared and hoisted out of loops as it is built, and each
    launch gets `index_bits`: 32, unless some index needs 64. A loop marked `by_differences` carries its
    counter's quotients and remainders from trip to trip.

    With run-time sizes the typical ones decide the width, and the launch gets the condition that it suffices.
    """

    name = "miopen-resolve-views"
    accepts = Level.LOOPS

    def run(self, function: FuncOp) -> None:
        resolver, flat = Resolver(), cache(_flatten)
        has_run_time_sizes = bool(symbols_in(function))
        for launch in ops_of(function, LaunchOp):
            arithmetic = _resolve_accesses(launch, resolver, flat)
            arithmetic.may_reach(*launch.extents, *_loop_ends(launch, resolver.indices))
            if has_run_time_sizes:
                arithmetic.may_reach(*sizes_computed_in(launch))
            _choose_index_bits(launch, arithmetic.largest, resolver)
        for unused in reversed(all_ops(function)):
            if unused.results and unused.parent and _is_dead(unused):
                unused.parent.erase_op(unused)


def _resolve_accesses(launch: LaunchOp, resolver: Resolver, flat: Flatten) -> Arithmetic:
    """Replaces the launch's indices and accesses. Returns the arithmetic, which knows their range."""
    kernel, schedule = launch.body.block, schedule_of(launch)
    carries = any(BY_DIFFERENCES.of(loop) for loop in ops_of(launch, scf.ForOp))
    arithmetic_class = CarryingArithmetic if carries else Arithmetic
    arithmetic = arithmetic_class(Builder(kernel, kernel, resolver))
    whole_vectors = schedule is not None and schedule.checks_whole_vectors
    branchless = schedule is not None and schedule.avoids_branches
    for op in ops_of(launch, IndexOp, LoadOp, StoreOp, PrefetchOp):
        arithmetic.serve(op)
        if type(op) is IndexOp:
            value = arithmetic.value(resolver.indices.definition(op), name=op.result.name_hint)
            resolver.indices.replace(op.result, value)
            continue
        with replacing(op) as block:
            _resolve(op, Builder(block, kernel, resolver), arithmetic, flat, whole_vectors, branchless)
    arithmetic.finish()
    return arithmetic


def _loop_ends(launch: LaunchOp, indices: Indices) -> list[int]:
    """A counter reaches its loop's end, which is one more than any index that is made from it."""
    ends = [loop.ub.owner for loop in ops_of(launch, scf.ForOp)]
    return [indices.expr(end.result).most for end in ends if isinstance(end, ConstantOp)]


def _choose_index_bits(launch: LaunchOp, largest: int, resolver: Resolver) -> None:
    """`largest` is the greatest magnitude of any index. A launch that already has 64 bits keeps them."""
    if typical(largest) >= 2**63:
        raise ArgumentError("an index may exceed 64 bits; compute indices with miopen.index")
    is_wide = typical(largest) >= 2**31 or plain(launch.index_bits) == 64
    bits = 64 if is_wide else 32
    launch.index_bits = types.i32(bits)
    kernel = launch.body.block
    Builder(kernel, kernel, resolver).require_at_most(largest, 2 ** (bits - 1) - 1)


def _is_dead(op: Operation) -> bool:
    for result in op.results:
        if result.first_use is not None:
            return False
    return isinstance(op, ViewOp | AllocOp) or (not op.regions and is_trivially_dead(op))


def _flatten(buffer: SSAValue) -> SSAValue:
    """Adds the buffer's `miopen.flatten`, after the declarations that the buffer stands among."""
    op, owner = FlattenOp(buffer), buffer.owner
    if isinstance(owner, Operation):
        assert owner.parent is not None
        later = owner
        while isinstance(later.next_op, AllocOp | ConstantOp):
            later = later.next_op
        owner.parent.insert_op_after(op, later)
    else:
        first = next(other for other in owner.ops if not isinstance(other, FlattenOp))
        owner.insert_op_before(op, first)
    op.result.name_hint = buffer.name_hint
    return op.result


def _still_needed(checks: Sequence[Check], op: Operation, indices: Indices) -> list[Check]:
    """Inside an `scf.if` on a variable's range, that range is narrower, and may rule more checks out."""
    if not checks:
        return []
    narrowed = {}
    while (parent := op.parent_op()) is not None:
        test = parent.cond.owner if type(parent) is scf.IfOp else None
        if type(test) is InRangeOp and op.parent_region() is parent.regions[0]:
            variable, (low, high) = indices.expr(test.operand).as_atom(), test.bounds
            if isinstance(variable, Var):
                least = low if low is not None and surely_less(variable.least, low) else variable.least
                most = variable.most if high is None or surely_less(variable.most, high) else high - 1
                if surely_less(most, least):  # The branch is never taken, but a range cannot be empty.
                    most = least
                narrowed[variable] = Expr.of(Var(variable.name, least, most))
        op = parent
    return [check for check in checks if Check(check.value.substitute(narrowed), check.extent).needed]


def _resolve(
    op: Operation, b: Builder, arithmetic: Arithmetic, flat: Flatten, whole_vectors: bool, branchless: bool
) -> None:
    """Builds the flat form of one load, store or prefetch."""
    assert type(op) is LoadOp or type(op) is StoreOp or type(op) is PrefetchOp
    moved: SSAValue | None = None  # A prefetch moves no value.
    if type(op) is LoadOp:
        moved = op.result
    elif type(op) is StoreOp:
        moved = op.value
    lanes = 1 if moved is None else types.lanes_of(moved)
    lane = lane_variable(lanes)

    def simplified(checks: Sequence[Check]) -> list[Check]:
        checks = _still_needed(checks, op, b.indices)
        return [shared_by_lanes(check, lane) for check in checks] if whole_vectors and lanes > 1 else checks

    memory = Memory(b, arithmetic, flat, simplified, branchless)
    whole = b.resolver.resolve(op.view)
    view = whole.placed(b.indices.coordinates(op.coordinates, [Expr.of(lane)], op.symbols))
    if moved is None:
        memory.prefetch(view)
    elif type(op) is LoadOp:
        moved.replace_all_uses_with(memory.load(view, lanes, moved.name_hint))
    else:
        memory.store(moved, view)
