"""Index expressions as `arith` ops: each computed once, in the outermost loop that has its variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import NameLoc, StringAttr
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from miopen_ir.algebra import Check, Div, Expr, Mod, Var
from miopen_ir.algebra.expr import Atom
from miopen_ir.algebra.lanes import LANE
from miopen_ir.algebra.lanes import lane_variable as lane_variable
from miopen_ir.dialect import types
from miopen_ir.dialect.flat import InRangeOp, LanesOp
from miopen_ir.dialect.sizes import DivideBySizeOp
from miopen_ir.dialect.types import INDEX
from miopen_ir.model.sizes import is_dynamic, lowest, upper_bound
from miopen_ir.passes.builders.builder import Builder, binary_op


def lanes_in(expr: Expr | Atom) -> int:
    """How many lanes `expr` has. It has one unless it depends on the lane."""
    for variable in expr.variables:
        if variable.name == LANE:
            return variable.high + 1
    return 1


class Arithmetic:
    """Builds the index arithmetic of one launch. Call `serve` for each op in order, and then ask for values.

    It remembers what it has built, and builds each value as far out as it can. So the result needs no
    elimination of common subexpressions, and no hoisting out of loops. A block's depth counts the loops and
    branches around it.
    """

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._known: defaultdict[Block, dict[Hashable, SSAValue]] = defaultdict(dict)
        self._path: list[Operation] = []  # the op being served and its parents, outermost first
        self._block: Block | None = None  # that of the op being served
        self._depths: dict[Block | None, int] = {}
        self._variable_depths: dict[str, int] = {}  # by key. They hold until another block is served.
        self._reached = {0}

    def may_reach(self, *sizes: int) -> None:
        """Notes that some index may take these values."""
        self._reached.update(sizes)

    @property
    def largest(self) -> int:
        """The greatest magnitude that any index may reach, which decides their width."""
        return upper_bound(*self._reached) if is_dynamic(*self._reached) else max(map(abs, self._reached))

    def serve(self, op: Operation) -> None:
        """What is built from now on goes before `op`, or before a loop around it."""
        if self._path and op.parent is self._block:
            self._path[-1] = op
            return
        self._block, self._path, self._variable_depths = op.parent, [op], {}
        while self._path[0].parent is not self._builder.kernel:
            parent = self._path[0].parent_op()
            assert parent is not None
            self._path.insert(0, parent)
        self._depths = {outer.parent: depth for depth, outer in enumerate(self._path)}

    def finish(self) -> None:
        """Called after the last op has been served, for a subclass that has put work off."""

    def _depth(self, expr: Expr | Atom) -> int:
        """The depth of the innermost block that defines a variable of `expr`."""
        deepest = 0
        for variable in expr.variables:
            depth = self._variable_depths.get(variable.key)
            if depth is None:
                depth = self._variable_depths[variable.key] = self._depth_of_variable(variable)
            if depth > deepest:
                deepest = depth
        return deepest

    def _depth_of_variable(self, variable: Var) -> int:
        if variable.name == LANE:
            return 0
        value = self._builder.indices.values[variable]
        block = value.block if isinstance(value, BlockArgument) else value.owner.parent_block()
        return self._depths.get(block, 0)

    def _once(
        self, key: Hashable, depth: int, build: Callable[[], Operation], name: str | None = None
    ) -> SSAValue:
        """The value that `key` stands for in the block at `depth`. The first time, `build` makes its op."""
        anchor = self._path[depth]
        assert anchor.parent is not None
        known = self._known[anchor.parent]
        value = known.get(key)
        if value is None:
            op = build()
            op.location = anchor.location
            anchor.parent.insert_op_before(op, anchor)
            (value,) = op.results
            known[key], value.name_hint = value, name
        return value

    def value(self, expr: Expr, lanes: int = 1, name: str | None = None) -> SSAValue:
        """The value of `expr`. It is a vector if `expr` depends on the lane, or if `lanes` asks for one."""
        self.may_reach(expr.least, expr.most)
        depth = self._depth(expr)
        if lanes > lanes_in(expr):
            wide = types.with_lanes(INDEX, lanes)
            return self._once(
                (expr, lanes),
                depth,
                lambda: vector.BroadcastOp.create(operands=[self.value(expr)], result_types=[wide]),
            )
        if not expr.terms:
            return self._builder.index_constant(expr.constant)
        atom = expr.as_atom()
        if isinstance(atom, Var) and atom.name != LANE:
            return self._builder.indices.values[atom]
        if isinstance(atom, Div) and atom.operand.low < 0:
            # C rounds quotients toward zero. Shift the operand until that is the floor.
            shift = _divisors_to_add(atom)
            return self.value(Expr.of(Div(atom.operand + shift * atom.divisor, atom.divisor)) - shift)
        value = self._once(expr, depth, lambda: self._build(expr, depth))
        if name and not value.name_hint:
            value.name_hint = name
        return value

    def _build(self, expr: Expr, depth: int) -> Operation:
        """The last operation of `expr`. It is chosen so that its operands can be shared or hoisted."""
        lanes, atom = lanes_in(expr), expr.as_atom()

        def binary(
            kind: type[arith.SignlessIntegerBinaryOperation], left: Expr, right: Expr | int
        ) -> Operation:
            return binary_op(kind, self.value(left, lanes), self.value(Expr.of(right), lanes))

        if isinstance(atom, Var):
            return LanesOp.create(result_types=[types.with_lanes(INDEX, lanes)])
        if atom is not None:
            # C's remainder of a negative number is negative, so add whole divisors until there is none.
            shift = _divisors_to_add(atom) * atom.divisor
            if is_dynamic(atom.divisor):
                self.may_reach(atom.divisor)
                return DivideBySizeOp(self.value(atom.operand + shift), atom.divisor, isinstance(atom, Mod))
            division = arith.DivSIOp if isinstance(atom, Div) else arith.RemSIOp
            return binary(division, atom.operand + shift, atom.divisor)
        # A sum is built as `rest + last`. In a vector, `last` takes the scalars that change most often.
        last = rest = Expr.of(0)
        if lanes > 1:
            last, rest = expr.partition(lambda term: self._depth(term) == depth and lanes_in(term) == 1)
        if not last.terms:
            if is_dynamic(expr.constant):
                return binary(arith.AddiOp, Expr(expr.terms), expr.constant)
            if expr.constant:  # added last, so that neighbouring accesses share all the rest
                kind = arith.AddiOp if expr.constant > 0 else arith.SubiOp
                return binary(kind, Expr(expr.terms), abs(expr.constant))
            if len(expr.terms) == 1:
                ((term, factor),) = expr.terms.items()
                return binary(arith.MuliOp, Expr({term: 1}), factor)
            innermost = max(reversed(expr.terms), key=self._depth)
            last, rest = expr.partition(lambda term: term == innermost)
        elif self._depth(rest) == depth or rest.constant:
            last, rest = last + rest.constant, Expr(rest.terms)  # scalars are cheaper to add than vectors
        if all(factor < 0 for factor in last.terms.values()):
            return binary(arith.SubiOp, rest, -last)
        return binary(arith.AddiOp, rest, last)

    def holds(self, checks: Sequence[Check], lanes: int = 1) -> SSAValue | None:
        """A condition that is true where all `checks` hold, or None if there are no checks.

        It is a mask if the checks depend on the lane, or if `lanes` is more than 1. With `lanes` = 1, checks
        that depend on the lane may not be mixed with checks that do not.
        """
        if not checks:
            return None
        ordered = sorted(checks, key=lambda check: self._depth(check.value))  # outer checks can be hoisted
        *earlier, last = ordered
        lanes, depth = max(lanes, lanes_in(last.value)), self._depth(last.value)
        name = "mask" if lanes > 1 else "inside"
        key = (*ordered, lanes)
        if earlier:
            left, right = self.holds(earlier, lanes), self.holds([last], lanes)
            assert left is not None and right is not None
            return self._once(key, depth, lambda: binary_op(arith.AndIOp, left, right), name)
        # The constant moves into the bounds, so that neighbouring taps test the same value.
        shift = last.value.constant if last.value.terms else 0
        low = -shift if last.may_underflow else None
        high = last.extent - shift if last.may_overflow else None
        self.may_reach(upper_bound(shift) + upper_bound(last.extent))
        test = self._once(
            key, depth, lambda: InRangeOp(self.value(last.value - shift, lanes), low, high), name
        )
        _record_dimension(test, last.name)
        return test


def _divisors_to_add(atom: Div | Mod) -> int:
    """How many times to add the divisor to the operand, so that it is never negative."""
    least, divisor = atom.operand.least, atom.divisor
    if atom.operand.low >= 0:
        return 0
    if is_dynamic(least) and is_dynamic(divisor):
        return upper_bound(least)  # That is enough even for a divisor of 1.
    return -(least // lowest(divisor))


def _record_dimension(test: SSAValue, dimension: str) -> None:
    """Keeps the checked dimension's name for -miopen-name-values. A location holds it without printing it."""
    assert isinstance(test.owner, Operation)
    if dimension and not isinstance(test.owner.location, NameLoc):
        test.owner.location = NameLoc(StringAttr(dimension), test.owner.location)
