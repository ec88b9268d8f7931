"""Quotients and remainders of a loop's counter, updated by differences as an odometer's wheels are.

With k = 16 * slab + j, the tap `k mod 3` grows by 1 on each trip, and wraps at 3. The row `k floordiv 3`
grows by 5, and by one more when the tap wraps. An address made of such digits needs only additions.

Below, a wheel is such a remainder. The loop carries each wheel, and each sum of digits that an address needs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from miopen_ir.algebra import Div, Expr, Mod, Var
from miopen_ir.dialect.annotations import BY_DIFFERENCES
from miopen_ir.dialect.flat import InRangeOp, SelectOp
from miopen_ir.dialect.types import INDEX
from miopen_ir.model.sizes import upper_bound
from miopen_ir.passes.builders.arithmetic import Arithmetic, lanes_in
from miopen_ir.passes.builders.builder import Builder


@dataclass(frozen=True)
class Difference:
    """What one trip adds to a value: `constant`, and `wraps[wheel]` more for each wheel that wraps."""

    constant: int
    wraps: dict[Mod, int] = field(default_factory=dict)


def difference(expr: Expr, counter: Var) -> Difference | None:
    """How `expr` changes when `counter` grows by 1, or None if some remainder could wrap twice."""
    constant, wraps = 0, dict[Mod, int]()
    for atom, factor in expr.terms.items():
        if counter not in atom.variables:
            continue
        if isinstance(atom, Var):
            constant += factor
            continue
        wheel = _wheel(atom, expr)
        inner = difference(wheel.operand, counter)
        if inner is None or list(inner.wraps.values()) not in ([], [1]):
            return None
        whole, part = inner.constant // wheel.divisor, inner.constant % wheel.divisor
        if isinstance(atom, Div):
            constant += factor * whole
            changes = {wheel: 1}
        else:
            constant += factor * part
            changes = inner.wraps | {wheel: -wheel.divisor}
        for remainder, amount in changes.items():
            wraps[remainder] = wraps.get(remainder, 0) + factor * amount
    return Difference(constant, {remainder: amount for remainder, amount in wraps.items() if amount})


def _wheel(atom: Div | Mod, within: Expr) -> Mod:
    """The remainder whose wrapping changes `atom` by more than its usual step.

    For `x / 9` that is `x % 9`. But if `within` also has `x / 3 % 3`, which wraps at the same moments, that
    one serves, and the loop carries one value less.
    """
    if isinstance(atom, Mod):
        return atom
    for other in within.terms:
        if isinstance(other, Mod) and atom.divisor % other.divisor == 0:
            finer = atom.operand // (atom.divisor // other.divisor)
            if (finer % other.divisor).as_atom() == other:
                return other
    return Mod(atom.operand, atom.divisor)


@dataclass(frozen=True)
class _Carried:
    value: SSAValue  # the argument of the loop's body
    first: SSAValue  # what it holds in the first trip
    difference: Difference


class CarryingArithmetic(Arithmetic):
    """In a loop marked `by_differences`, sums of the counter's digits become values that the loop carries."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self._carried: dict[scf.ForOp, dict[Expr, _Carried]] = {}

    def value(self, expr: Expr, lanes: int = 1, name: str | None = None) -> SSAValue:
        depth = self._depth(expr)
        loop = self._path[depth].parent_op()
        if isinstance(loop, scf.ForOp) and BY_DIFFERENCES.of(loop) and not expr.constant:
            counter = self._counter(loop)
            moving, rest = expr.partition(lambda atom: counter in atom.variables)
            if counter and lanes == lanes_in(expr) == 1 and self._can_carry(moving, counter, depth):
                self.may_reach(expr.least, expr.most)
                carried = self._carry(loop, moving, counter)
                if not rest.terms:
                    return carried
                return self._once(expr, depth, lambda: arith.AddiOp(self.value(rest), carried), name)
        return super().value(expr, lanes, name)

    def _counter(self, loop: scf.ForOp) -> Var | None:
        """The loop's counter, if it goes up by one from a constant."""
        indices = self._builder.indices
        counter = indices.expr(loop.body.block.args[0]).as_atom()
        simple = indices.expr(loop.step) == Expr.of(1) and not indices.expr(loop.lb).terms
        return counter if simple and isinstance(counter, Var) else None

    def _can_carry(self, moving: Expr, counter: Var, depth: int) -> bool:
        """Carrying `moving` must save a division, and nothing but the counter may change it in the loop."""
        settled = all(self._depth(other) < depth for other in moving.variables - {counter})
        return settled and any(moving.divisions()) and difference(moving, counter) is not None

    def _carry(self, loop: scf.ForOp, moving: Expr, counter: Var) -> SSAValue:
        """Adds `moving`, and first the wheels that it depends on, to the values that the loop carries."""
        known = self._carried.setdefault(loop, {})
        if moving not in known:
            change = difference(moving, counter)
            assert change is not None
            for wheel in change.wraps:
                if wheel != moving.as_atom():
                    self._carry(loop, Expr({wheel: 1}), counter)
            # The value can leave its range for a moment: after the last trip, and between two additions.
            reach = sum(map(upper_bound, [change.constant, *change.wraps.values()]))
            self.may_reach(upper_bound(moving.least, moving.most) + reach)
            first = self.value(moving.substitute({counter: Expr.of(counter.least)}))
            value = loop.body.block.insert_arg(INDEX, len(loop.body.block.args))
            value.name_hint = "digit" if isinstance(moving.as_atom(), Mod) else "walked"
            known[moving] = _Carried(value, first, change)
        return known[moving].value

    def finish(self) -> None:
        """Rebuilds each loop so that it hands its carried values on to the next trip.

        `_carry` has put each wheel before the values that it turns, so they can be stepped in order.
        """
        for loop, carried in self._carried.items():
            end = loop.body.block.last_op
            assert end is not None
            wrapped: dict[Mod, SSAValue] = {}
            following = [self._step(expr, state, wrapped, _inserter(end)) for expr, state in carried.items()]
            end.operands = [*end.operands, *following]
            firsts = [*loop.iter_args, *(state.first for state in carried.values())]
            longer = scf.ForOp(loop.lb, loop.ub, loop.step, firsts, loop.detach_region(loop.body))
            longer.attributes, longer.location = loop.attributes, loop.location
            Rewriter.replace_op(loop, longer, longer.results[: len(loop.results)])

    def _step(
        self, expr: Expr, state: _Carried, wrapped: dict[Mod, SSAValue], add: Callable[[Operation], SSAValue]
    ) -> SSAValue:
        """The value of `expr` in the next trip. `wrapped` has, for each wheel so far, whether it wraps."""
        number, value = self._builder.index_constant, state.value
        if state.difference.constant:
            value = add(arith.AddiOp(value, number(state.difference.constant)))
        for wheel, amount in state.difference.wraps.items():
            if wheel == expr.as_atom():
                wrapped[wheel] = add(InRangeOp(value, wheel.divisor, None))
                wrapped[wheel].name_hint = "wraps"
            value = add(arith.AddiOp(value, add(SelectOp(wrapped[wheel], number(amount), number(0)))))
        return value


def _inserter(before: Operation) -> Callable[[Operation], SSAValue]:
    def insert(op: Operation) -> SSAValue:
        assert before.parent is not None
        before.parent.insert_op_before(op, before)
        return op.results[0]

    return insert
