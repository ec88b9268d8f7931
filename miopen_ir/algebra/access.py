"""An address with the bounds checks that guard it, and how to split a loop so that it needs no division."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from miopen_ir.algebra.expr import Expr, Mod, Var
from miopen_ir.model.sizes import divides, highest, surely_less, typical
from miopen_ir.support.memo import memoized


@dataclass(frozen=True)
class Check:
    """`0 <= value < extent`. `name` is the dimension that `value` may leave."""

    value: Expr
    extent: int
    name: str = field(default="", compare=False)

    @property
    def may_underflow(self) -> bool:
        return self.value.low < 0

    @property
    def may_overflow(self) -> bool:
        if type(self.extent) is int:
            return self.value.high >= self.extent
        return not surely_less(self.value.most, self.extent)

    @property
    def needed(self) -> bool:
        return self.may_underflow or self.may_overflow

    @property
    def always_fails(self) -> bool:
        return self.value.high < 0 or self.value.low >= highest(self.extent)

    def __str__(self) -> str:
        lower = "0 <= " if self.may_underflow else ""
        upper = f" < {self.extent}" if self.may_overflow else ""
        return f"{lower}{self.value}{upper}"


@dataclass(frozen=True)
class Access:
    """Coordinates in a buffer, or just one offset. They mean nothing where a check fails."""

    coordinates: tuple[Expr, ...]
    checks: tuple[Check, ...] = ()

    @property
    def offset(self) -> Expr:
        (offset,) = self.coordinates
        return offset

    @property
    def expressions(self) -> list[Expr]:
        return [*self.coordinates, *(check.value for check in self.checks)]

    def substitute(self, values: Mapping[Var, Expr], guards: Iterable[Check] = ()) -> Access:
        """This access at `values`, under `guards` too. Checks that the new ranges rule out are dropped."""
        moved = [Check(check.value.substitute(values), check.extent, check.name) for check in self.checks]
        checks = dict.fromkeys([check for check in (*guards, *moved) if check.needed])
        return Access(tuple([value.substitute(values) for value in self.coordinates]), tuple(checks))

    def with_numbers(self, number: Callable[[int], int]) -> Access:
        """This access with `number(size)` in place of each run-time size."""
        checks = (Check(x.value.with_numbers(number), number(x.extent), x.name) for x in self.checks)
        coordinates = tuple(value.with_numbers(number) for value in self.coordinates)
        return Access(coordinates, tuple(check for check in checks if check.needed))


def checks_within(coordinates: Iterable[Expr], shape: Iterable[int]) -> list[Check]:
    """The checks that `coordinates` need, to be sure to lie within `shape`."""
    pairs = zip(coordinates, shape)
    return [Check(at, size) for at, size in pairs if at.low < 0 or not surely_less(at.most, size)]


def dimension_vars(shape: Sequence[int], names: Sequence[str] = ()) -> list[Var]:
    """One variable for each dimension, named d0, d1 and so on unless `names` are given."""
    return [_dimension_var(names[dim] if names else f"d{dim}", size) for dim, size in enumerate(shape)]


@memoized
def _dimension_var(name: str, size: int) -> Var:
    """Equal variables are one object, which dictionaries then find without comparing."""
    return Var(name, 0, size - 1)


def digit_boundaries(expressions: Iterable[Expr], variable: Var) -> list[int]:
    """The periods, in steps of `variable`, with which the quotients and remainders change. They are sorted.

    For `k floordiv 9` and `k floordiv 3 mod 3` they are 3 and 9, the sizes that a Merge joined into `k`.
    """
    found = set()
    for expression in expressions:
        for atom in expression.divisions():
            if atom.operand.stride(variable) == 1:
                found.add(atom.divisor)
            elif isinstance(atom, Mod):
                inner = digit_boundaries([atom.operand], variable)
                found.update(boundary * atom.divisor for boundary in inner[:1])
    return sorted(found, key=lambda boundary: (typical(boundary), str(boundary)))


def loop_nest(expressions: Iterable[Expr], variable: Var) -> list[int]:
    """Trip counts, outermost first, that split a loop over `variable` along its merges.

    In the nest each digit is a loop variable of its own, so its division and remainder vanish.
    """
    extent, inner = variable.extent, 1
    counts = []
    for boundary in digit_boundaries(expressions, variable):
        if boundary != extent and divides(boundary, extent) and divides(inner, boundary):
            counts.append(boundary // inner)
            inner = boundary
    return [extent // inner, *reversed(counts)]
