"""Index values in the IR as expressions with ranges, and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import AffineMapAttr, IntegerAttr
from xdsl.ir import Attribute, Block, BlockArgument, SSAValue

from miopen_ir.algebra import Div, Expr, Mod, Var
from miopen_ir.dialect.affine import from_affine, to_affine_map
from miopen_ir.dialect.kernel import IndexOp, LaunchOp
from miopen_ir.dialect.sizes import SizeOp
from miopen_ir.errors import IRError
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.support.memo import memoized

_UNKNOWN = 2**62  # the range of an index of which nothing is known


class Indices:
    """Translates between the IR's index values and the algebra's expressions.

    Ids and loop counters become variables, whose ranges come from their launch or loop. `values` has the
    IR's value for each variable.
    """

    def __init__(self) -> None:
        self._expressions: dict[SSAValue, Expr] = {}
        self.values: dict[Var, SSAValue] = {}
        # The builders of one pass keep each kernel's constants here, so that they do not add one twice.
        self.constants: dict[Block, dict[Attribute, SSAValue]] = {}
        self.index_constants: dict[tuple[Block, int], SSAValue] = {}  # A number is quicker to look up.

    def expr(self, value: SSAValue) -> Expr:
        """`value` in terms of variables."""
        known = self._expressions.get(value)
        if known is None:
            known = self._expressions[value] = self._derive(value)
        return known

    def variable(self, value: SSAValue, low: int, high: int) -> Expr:
        """Makes `value` a variable that runs from `low` to `high`, both included."""
        variable = Var(f"v{len(self.values):05}", low, high)
        self.values[variable] = value
        self._expressions[value] = Expr.of(variable)
        return self._expressions[value]

    def _derive(self, value: SSAValue) -> Expr:
        owner = value.owner.parent_op() if isinstance(value, BlockArgument) else value.owner
        if isinstance(owner, LaunchOp) and isinstance(value, BlockArgument):
            return self.variable(value, 0, owner.extents[value.index] - 1)
        if isinstance(owner, scf.ForOp) and value is owner.body.block.args[0]:
            low, high = self.expr(owner.lb).least, self.expr(owner.ub).most - 1
            return self.variable(value, low, high if is_dynamic(low, high) else max(low, high))
        if isinstance(owner, arith.ConstantOp) and isinstance(owner.value, IntegerAttr):
            return Expr.of(owner.value.value.data)
        if isinstance(owner, SizeOp):
            return Expr.of(owner.value.data)
        if isinstance(owner, IndexOp):
            # A quotient or remainder becomes a variable, so that expressions which use it show its name.
            definition = self.definition(owner)
            is_digit = isinstance(definition.as_atom(), Div | Mod)
            return self.variable(value, definition.least, definition.most) if is_digit else definition
        if isinstance(value, BlockArgument) and not isinstance(owner, scf.ForOp):
            raise IRError(owner, "an index must come from a launch's ids, a loop or a constant")
        return self.variable(value, -_UNKNOWN, _UNKNOWN)

    def definition(self, op: IndexOp) -> Expr:
        """The expression that `op` computes."""
        return self.coordinates(op.coordinates, [], op.symbols)[0]

    def replace(self, old: SSAValue, new: SSAValue) -> None:
        """Replaces an index in the IR, and keeps what is known of it."""
        known = self._expressions[new] = self.expr(old)
        variable = known.as_atom()
        if isinstance(variable, Var) and self.values[variable] is old:
            self.values[variable] = new
        old.replace_all_uses_with(new)

    def coordinates(
        self, stored: AffineMapAttr, dims: Sequence[Expr], symbols: Sequence[SSAValue]
    ) -> list[Expr]:
        """Reads the coordinates that an op stores, with `dims` and `symbols` put in for the map's own."""
        known = [self.expr(symbol) for symbol in symbols]
        return [from_affine(result, dims, known) for result in stored.data.results]

    def store(
        self, coordinates: Sequence[Expr], dims: Sequence[Var], size_value: Callable[[int], SSAValue]
    ) -> tuple[AffineMapAttr, list[SSAValue]]:
        """The attribute and the operands with which an op stores `coordinates`, which are in `dims`.

        `size_value` gives the IR's value for a run-time size.
        """
        stored, symbols, sizes = _as_affine_map(tuple(coordinates), tuple(dims))
        return stored, [*(self.values[symbol] for symbol in symbols), *map(size_value, sizes)]


@memoized
def _as_affine_map(
    coordinates: tuple[Expr, ...], dims: tuple[Var, ...]
) -> tuple[AffineMapAttr, tuple[Var, ...], tuple[int, ...]]:
    """The map, and the variables and sizes that became its symbols. Register tiles of a size share maps."""
    used = frozenset().union(*(value.variables for value in coordinates)) - set(dims)
    symbols = tuple(sorted(used, key=lambda variable: variable.key))
    numbers = (number for value in coordinates for number in value.numbers())
    sizes = tuple(dict.fromkeys(filter(is_dynamic, numbers)))
    return AffineMapAttr(to_affine_map(coordinates, dims, [*symbols, *sizes])), symbols, sizes
