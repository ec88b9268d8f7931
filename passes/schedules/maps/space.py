"""The loops of a map or a reduction, as its operands' addresses call for them.

An op's dimensions are only how it was written down. Here each is cut where some address jumps, and the
pieces are joined wherever every address runs straight on from one into the next. The results are called
axes. Adding a bias to 8x64x7x7 NCHW images has the axes 8, 64 and 49; in NHWC it has 392 and 64.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from math import prod
from typing import NamedTuple

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr, Var
from miopen_ir.algebra.access import dimension_vars, loop_nest
from miopen_ir.dialect import types
from miopen_ir.dialect.fused import Combiner, ElementwiseOp, ReductionOp
from miopen_ir.model import scalar
from miopen_ir.model.scalar import Scalar
from miopen_ir.model.sizes import typical
from miopen_ir.passes.analysis.resolver import Resolved, Resolver
from miopen_ir.passes.analysis.traits import Walk
from miopen_ir.passes.builders.builder import Builder

OPS_IN_A_MATH_FUNCTION = 16  # Roughly what exp, tanh and their like expand into.
_SINGLE_INSTRUCTIONS = ("math.absf", "math.absi", "math.fma", "math.floor", "math.ceil", "math.sqrt")


class Digit(NamedTuple):
    """A piece of the op's dimension `dim`. It takes `extent` steps, and each moves `weight` along `dim`."""

    dim: int
    weight: int
    extent: int


Axis = tuple[Digit, ...]
"""Digits that one loop counts through, slowest first. An axis with no digits has a single step."""


def _extent(axis: Axis) -> int:
    return prod(digit.extent for digit in axis)


def _coordinates(axes: Sequence[Axis], at: Sequence[Expr], rank: int) -> list[Expr]:
    """The op's coordinates at a place along the axes."""
    coordinates = [Expr() for _ in range(rank)]
    for axis, index in zip(axes, at, strict=True):
        for digit in reversed(axis):
            coordinates[digit.dim] += index % digit.extent * digit.weight
            index //= digit.extent
    return coordinates


def _along_axes(view: Resolved, axes: Sequence[Axis], shape: Sequence[int]) -> Resolved:
    """The address and the checks of an operand of an op of this shape, with one dimension for each axis."""
    dims = dimension_vars([_extent(axis) for axis in axes])
    coordinates = _coordinates(axes, [Expr.of(dim) for dim in dims], len(shape))
    return Resolved(view.buffer, dims, view.access.substitute(dict(zip(dimension_vars(shape), coordinates))))


@dataclass(frozen=True)
class Space:
    """An op along its axes. The first `kept` of them are the target's, and the others are reduced.

    Within each of the two groups, the axis that takes the smallest steps through memory comes last.
    """

    sources: Sequence[SSAValue]
    """Only those that the formula uses."""
    target: SSAValue
    formula: Scalar
    combiner: Combiner | None
    axes: Sequence[Axis]
    kept: int
    reads: Sequence[Resolved]
    """The sources, with one dimension for each axis."""
    writes: Sequence[Resolved]
    """In the same form, what a store touches: the target, and then the inputs of its epilogue."""

    @staticmethod
    def of(op: ElementwiseOp, resolver: Resolver) -> Space:
        sources, formula = _without_unused_sources(op)
        reads, target = [resolver.resolve(source) for source in sources], resolver.resolve(op.target)
        writes = [target, *(target.epilogue.views if target.epilogue else ())]
        combiner = op.combiner if isinstance(op, ReductionOp) else None
        shape, rank = types.shape_of(op.sources[0] if combiner else op.target), len(target.shape)

        # A reduction reads far more than it writes, so its sources set the order.
        finder = _AxisFinder(shape, [*reads, *writes], leaders=reads if combiner else [target])
        kept = finder.axes_of(range(rank))
        axes = [*kept, *(finder.axes_of(range(rank, len(shape))) if combiner else ())]
        reads = [_along_axes(view, axes, shape) for view in reads]
        writes = [_along_axes(view, axes, shape) for view in writes]
        return Space(sources, op.target, formula, combiner, axes, len(kept), reads, writes)

    @cached_property
    def extents(self) -> list[int]:
        return [_extent(axis) for axis in self.axes]

    @cached_property
    def typical_extents(self) -> list[int]:
        """What choices go by, where an extent is a run-time size."""
        return [typical(extent) for extent in self.extents]

    @property
    def kept_axes(self) -> range:
        return range(self.kept)

    @property
    def reduced_axes(self) -> range:
        return range(self.kept, len(self.axes))

    @property
    def results(self) -> int:
        return prod(self.extents[: self.kept])

    @property
    def terms(self) -> int:
        """How many terms each result has. In a map that is one."""
        return prod(self.extents[self.kept :])

    @cached_property
    def formula_size(self) -> int:
        """About how many instructions the formula takes."""
        ops = [node.op for node in scalar.nodes_of(self.formula) if node.operands]
        functions = [op for op in ops if op.startswith("math.") and op not in _SINGLE_INSTRUCTIONS]
        return len(ops) + OPS_IN_A_MATH_FUNCTION * len(functions)

    @cached_property
    def with_last_axes_joined(self) -> Space:
        """The same map with one axis in place of its last two, although some addresses then jump along it."""
        *outer, slow, fast = self.axes
        *alone, second_last, last = [(Digit(axis, 1, extent),) for axis, extent in enumerate(self.extents)]
        joined = [*alone, second_last + last]
        reads = [_along_axes(view, joined, self.extents) for view in self.reads]
        writes = [_along_axes(view, joined, self.extents) for view in self.writes]
        return replace(self, axes=[*outer, slow + fast], kept=self.kept - 1, reads=reads, writes=writes)

    def window(self, b: Builder, view: SSAValue, axes: int) -> SSAValue:
        """A source or the target, with one dimension for each of the first `axes` axes."""
        rank = len(types.shape_of(view))
        return b.window(view, self.extents[:axes], lambda *at: _coordinates(self.axes[:axes], at, rank))


def _without_unused_sources(op: ElementwiseOp) -> tuple[list[SSAValue], Scalar]:
    """The sources that the formula uses, once each, and the formula over just those."""
    formula = op.formula
    used = list(dict.fromkeys(op.sources[position] for position in sorted(scalar.used_arguments(formula))))
    renumbered = [
        scalar.argument(used.index(source) if source in used else 0, types.dtype_of(source))
        for source in op.sources
    ]
    return used, scalar.substitute(formula, renumbered)


@dataclass(frozen=True)
class _AxisFinder:
    shape: Sequence[int]
    operands: Sequence[Resolved]
    leaders: Sequence[Resolved]
    """The operands whose order in memory the axes follow."""

    def axes_of(self, dims: range) -> list[Axis]:
        """At least one axis, and together they cover `dims`."""
        digits = [digit for dim in range(len(self.shape)) for digit in self._digits_of(dim)]
        alone = [(digit,) for digit in digits]
        views = [_along_axes(view, alone, self.shape) for view in self.operands]
        expressions = [value for view in views for value in view.access.expressions]
        variables = dict(zip(digits, views[0].dims))

        def runs_on(outer: Axis, inner: Axis) -> bool:
            slow, fast = variables[outer[-1]], variables[inner[0]]
            return all(_continues(value, slow, fast) for value in expressions)

        axes: list[Axis] = [(digit,) for digit in digits if digit.dim in dims]
        while pair := next((pair for pair in permutations(axes, 2) if runs_on(*pair)), None):
            outer, inner = pair
            axes = [outer + inner if axis == outer else axis for axis in axes if axis != inner]

        leaders = [_along_axes(view, alone, self.shape) for view in self.leaders]

        def step_in_memory(axis: Axis) -> int:
            return sum(abs(Walk.along(view, digits.index(axis[-1])).stride) for view in leaders)

        return sorted(axes, key=step_in_memory, reverse=True) or [()]

    def _digits_of(self, dim: int) -> list[Digit]:
        expressions = [value for view in self.operands for value in view.access.expressions]
        counts = loop_nest(expressions, dimension_vars(self.shape)[dim])
        return [Digit(dim, prod(counts[at + 1 :]), count) for at, count in enumerate(counts) if count != 1]


def _continues(value: Expr, slow: Var, fast: Var) -> bool:
    """Whether one step of `slow` changes `value` just as a whole round of `fast` does."""
    stride = value.stride(fast)
    return stride is not None and value.stride(slow) == stride * fast.extent
