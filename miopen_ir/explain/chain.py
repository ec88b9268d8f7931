"""A buffer under layers of transforms, composed as the compiler composes it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isqrt

from miopen_ir.algebra import Access, Check, Expr, Kind, Transform, TransformMap, Var
from miopen_ir.algebra.access import dimension_vars
from miopen_ir.algebra.lanes import is_one_vector
from miopen_ir.errors import ArgumentError

MAX_ADDRESS_LENGTH = 10_000  # In characters. Each merge over an unmerge can double the length.
MAX_MAGNITUDE = 2**62  # NumPy evaluates the checks, in 64-bit integers.
_MAX_TRIAL_DIVISOR = 4096  # The search for vector lengths tries divisors up to this, and their cofactors.


def label(name: str) -> str:
    """A name as it is shown. An odd one is quoted, so that it cannot pass for a formula or a control code."""
    return name if name.isidentifier() else json.dumps(name)


@dataclass(frozen=True)
class Cause:
    """A check in the view's coordinates, and the transform whose result can leave its dimension."""

    check: Check
    layer: int  # The layer next to the buffer is 1.
    kind: Kind

    def __str__(self) -> str:
        return f"layer {self.layer}, {self.kind} of {label(self.check.name)}"


@dataclass(frozen=True)
class Level:
    """The buffer, or what one layer makes of the level below."""

    names: tuple[str, ...]
    shape: tuple[int, ...]

    @property
    def variables(self) -> list[Var]:
        return dimension_vars(self.shape, self.names)

    def __str__(self) -> str:
        return "[" + ", ".join(f"{name}:{size}" for name, size in zip(self.names, self.shape)) + "]"


@dataclass(frozen=True)
class Chain:
    """A view. `address` and the checks in `causes` are in the coordinates of its top level."""

    name: str
    levels: tuple[Level, ...]  # from the buffer upwards, one more than there are layers
    address: Expr
    layers: tuple[TransformMap, ...] = ()
    causes: tuple[Cause, ...] = ()

    @staticmethod
    def of_buffer(
        name: str, names: Sequence[str], shape: Sequence[int], strides: Sequence[int], offset: int
    ) -> Chain:
        level = Level(tuple(map(label, names)), tuple(shape))
        return Chain(name, (level,), Expr.sum(zip(map(Expr.of, level.variables), strides), offset))

    def __post_init__(self) -> None:
        expressions = self.access.expressions
        if sum(len(expr.key) for expr in expressions) > MAX_ADDRESS_LENGTH:
            raise ArgumentError(f"the address and checks grow beyond {MAX_ADDRESS_LENGTH} characters")
        expressions += [atom.operand for expr in expressions for atom in expr.divisions()]
        numbers = [n for expr in expressions for n in (expr.low, expr.high, expr.constant)]
        if max(map(abs, [0, *numbers, *self.top.shape])) >= MAX_MAGNITUDE:
            raise ArgumentError("a size or an index reaches 2**62")

    @property
    def top(self) -> Level:
        return self.levels[-1]

    @property
    def access(self) -> Access:
        return Access((self.address,), tuple(cause.check for cause in self.causes))

    def under(self, layer: TransformMap) -> Chain:
        """This chain with one more layer on top."""
        level = Level(tuple(map(label, layer.upper_names)), layer.upper_shape)
        lower = layer.apply([*map(Expr.of, level.variables)])
        values = dict(zip(self.top.variables, lower))
        causes = [
            replace(cause, check=replace(cause.check, value=cause.check.value.substitute(values)))
            for cause in self.causes
        ]
        kinds = {name: transform.kind for transform in layer.transforms for name in transform.lower_names}
        causes += [Cause(check, len(self.levels), kinds[check.name]) for check in layer.checks(lower)]
        needed = tuple(cause for cause in causes if cause.check.needed)
        address = self.address.substitute(values)
        return Chain(self.name, (*self.levels, level), address, (*self.layers, layer), needed)

    def longest_vector(self, variable: Var, masked: bool = False) -> int:
        """The longest vector along `variable` that is provably one load wherever it is aligned.

        The length divides the dimension's size. With `masked`, a vector may lie partly in the padding.
        """
        access = Access((self.address,)) if masked else self.access
        extent, origin = variable.high + 1, dict.fromkeys(self.top.names, 0)
        small = [n for n in range(1, min(isqrt(extent), _MAX_TRIAL_DIVISOR) + 1) if extent % n == 0]
        first = self.address.evaluate(origin)
        for lanes in sorted({*small, *(extent // n for n in small)} - {1}, reverse=True):
            # Looking at the first vector alone rules out most lengths, and is quicker than the proof.
            plausible = self.address.evaluate(origin | {variable.name: lanes - 1}) == first + lanes - 1
            if plausible and is_one_vector(access, variable, lanes):
                return lanes
        return 1

    def follow(self, point: Sequence[int]) -> Iterator[tuple[Level, list[int]]]:
        """The coordinates at each level from the top, as far as the first level that they lie outside."""
        coordinates = list(point)
        for index, level in reversed(list(enumerate(self.levels))):
            yield level, coordinates
            if index == 0 or not all(0 <= at < size for at, size in zip(coordinates, level.shape)):
                return
            coordinates = [at.constant for at in self.layers[index - 1].apply([*map(Expr.of, coordinates)])]


def formulas(transform: Transform, layer: TransformMap) -> list[str]:
    """Each lower coordinate of the transform in terms of the upper ones."""
    uppers = [label(name) for name in transform.upper_names]
    if transform.kind is Kind.ADD_DIM:
        return [f"{uppers[0]} is ignored"]
    if transform.kind is Kind.PASS_THROUGH and transform.upper_names == transform.lower_names:
        return []
    shape = [layer.upper_shape[dim] for dim in transform.upper_dims]
    if transform.kind is not Kind.MERGE:
        # A dimension of size 1 would simplify to 0, but the formula should still name it.
        shape = [max(size, 2) for size in shape]
    lower = transform.apply([*map(Expr.of, dimension_vars(shape, uppers))])
    lines = []
    for name, value in zip(transform.lower_names, lower):
        prefix = "lower " if name in transform.upper_names else ""
        lines.append(f"{prefix}{label(name)} = {value}")
    if transform.kind is Kind.PAD:
        amounts = zip(transform.parameters[::2], transform.parameters[1::2])
        return [f"{line} ({before} before, {after} after)" for line, (before, after) in zip(lines, amounts)]
    return lines
