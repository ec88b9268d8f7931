"""Integer expressions that know their range.

An expression is a constant plus multiples of atoms; an atom is a variable, or the floor quotient or
remainder of an expression by a positive constant. Every operator simplifies as it builds:

    n = Expr.var("n", 2 * 5 * 7)            # a pixel of two 5x7 images
    h, w = n // 7 % 5, n % 7
    str(n // 35 * 105 + h * 7 + w)          # '(n floordiv 35) * 105 + n mod 35'

The rows have fused into one run of 35, so a vector load may cross from one row into the next.

A factor, a divisor or a constant may also be a run-time size (see `model/sizes.py`), and the same rules then
apply. So each range comes twice: `least` and `most` are formulas in those sizes, such as `h - 1`, while `low`
and `high` are numbers that hold at all sizes. With no run-time size the two pairs are equal.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from miopen_ir.model.sizes import Size, common_factor, divides, highest, is_dynamic, lowest, split, typical
from miopen_ir.support.memo import memoized


class _Node:
    """Immutable, and identified by `key`, which also gives terms a stable order."""

    __slots__ = ("high", "key", "least", "low", "most", "variables")
    key: str
    low: int
    high: int  # inclusive
    least: int
    most: int  # inclusive
    variables: frozenset[Var]

    def _set_range(self, least: int, most: int) -> None:
        self.least, self.most = least, most
        self.low = least if type(least) is int else lowest(least)
        self.high = most if type(most) is int else highest(most)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Node) and self.key == other.key

    def __repr__(self) -> str:
        return f"<{self} in [{self.low}, {self.high}]>"


class Var(_Node):
    __slots__ = ("name",)

    def __init__(self, name: str, low: int, high: int) -> None:
        self.name = name
        self._set_range(low, high)
        self.key = f"{name} {_key_of(low)}:{_key_of(high)}"
        self.variables = frozenset([self])

    @property
    def extent(self) -> int:
        """The size of the dimension that this variable counts through."""
        return self.most + 1

    def __str__(self) -> str:
        return self.name


class Div(_Node):
    __slots__ = ("divisor", "operand")

    def __init__(self, operand: Expr, divisor: int) -> None:
        self.operand, self.divisor, self.variables = operand, divisor, operand.variables
        self._set_range(operand.least // divisor, operand.most // divisor)
        self.key = f"{operand.key}/{_key_of(divisor)}"

    def __str__(self) -> str:
        return f"{_bracketed(self.operand)} floordiv {_number(self.divisor)}"


class Mod(_Node):
    __slots__ = ("divisor", "operand")

    def __init__(self, operand: Expr, divisor: int) -> None:
        self.operand, self.divisor, self.variables = operand, divisor, operand.variables
        # Remainders keep whatever residue the operand has modulo a common factor.
        step = common_factor(divisor, *operand.terms.values())
        if is_dynamic(step, operand.constant):
            step = common_factor(step, operand.constant)
        residue = operand.constant % step
        self._set_range(residue, divisor - step + residue)
        self.key = f"{operand.key}|{_key_of(divisor)}"

    def __str__(self) -> str:
        return f"{_bracketed(self.operand)} mod {_number(self.divisor)}"


Atom = Var | Div | Mod


class Expr(_Node):
    __slots__ = ("constant", "terms")

    def __init__(self, terms: Mapping[Atom, int] | None = None, constant: int = 0) -> None:
        """Takes the terms as they are. Use the operators or `sum` to get them simplified."""
        kept: dict[Atom, int] = {}
        variables: frozenset[Var] = frozenset()
        least = most = constant
        key = ""
        for atom, factor in sorted(terms.items(), key=_key_of_term) if terms else ():
            if factor:
                kept[atom] = factor
                variables |= atom.variables
                rises = factor >= 0
                least += factor * (atom.least if rises else atom.most)
                most += factor * (atom.most if rises else atom.least)
                key += f"{atom.key}*{factor if type(factor) is int else _key_of(factor)}+"
        self.terms, self.constant, self.variables = kept, constant, variables
        self.key = f"({key}{constant if type(constant) is int else _key_of(constant)})"
        self._set_range(least, most)

    @staticmethod
    def of(value: Expr | Atom | int) -> Expr:
        return value if isinstance(value, Expr) else _as_expr(value)

    @staticmethod
    @memoized
    def var(name: str, extent: int) -> Expr:
        """A variable from 0 to below `extent`."""
        return Expr.of(Var(name, 0, extent - 1))

    @staticmethod
    def sum(parts: Iterable[tuple[Expr | int, int]], constant: int = 0) -> Expr:
        """`constant` plus each expression times its factor."""
        terms: dict[Atom, int] = {}
        for part, scale in parts:
            if not isinstance(part, Expr):
                constant += part * scale
                continue
            constant += part.constant * scale
            for atom, factor in part.terms.items():
                terms[atom] = terms.get(atom, 0) + factor * scale
        return _fuse_digits(Expr(terms, constant))

    @memoized
    def __add__(self, other: Expr | int) -> Expr:
        return Expr.sum([(self, 1), (other, 1)])

    @memoized
    def __sub__(self, other: Expr | int) -> Expr:
        return Expr.sum([(self, 1), (other, -1)])

    @memoized
    def __mul__(self, scale: int) -> Expr:
        return Expr({atom: factor * scale for atom, factor in self.terms.items()}, self.constant * scale)

    def __neg__(self) -> Expr:
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__

    @memoized
    def __floordiv__(self, divisor: int) -> Expr:
        whole, rest = self._split(divisor)
        if (quotient := rest._only_quotient(divisor)) is not None:
            return whole + quotient
        if found := rest._common_factor(divisor):
            step, coarse, _ = found
            return whole + coarse // (divisor // step)  # (g*a + b) / (g*n) = a / n  when 0 <= b < g
        atom = rest.as_atom()
        for inner, factor in rest.terms.items():
            if isinstance(inner, Div) and factor == 1:  # (y + x / a) / b = (a*y + x) / (a*b)
                others = rest - Expr({inner: 1})
                return whole + (others * inner.divisor + inner.operand) // (inner.divisor * divisor)
        if isinstance(atom, Mod) and divides(divisor, atom.divisor):
            return whole + atom.operand // divisor % (atom.divisor // divisor)  # x % (n*m) / n = x / n % m
        return whole + Expr.of(Div(rest, divisor))

    @memoized
    def __mod__(self, divisor: int) -> Expr:
        _, rest = self._split(divisor)
        if (quotient := rest._only_quotient(divisor)) is not None:
            return rest - quotient * divisor
        if found := rest._common_factor(divisor):
            step, coarse, fine = found
            return coarse % (divisor // step) * step + fine  # (g*a + b) % (g*n) = g * (a % n) + b
        atom = rest.as_atom()
        if isinstance(atom, Mod) and divides(divisor, atom.divisor):
            return atom.operand % divisor  # x % (n*m) % n = x % n
        return Expr.of(Mod(rest, divisor))

    def _only_quotient(self, divisor: int) -> int | None:
        """The quotient by `divisor`, if that is the same throughout the range."""
        step = typical(divisor)
        if typical(self.least) // step != typical(self.most) // step:
            return None
        quotient = self.least // divisor
        return quotient if quotient == self.most // divisor else None

    def _split(self, divisor: int) -> tuple[Expr, Expr]:
        """`whole` and `rest`, where `self = whole * divisor + rest`."""
        if divisor < 1:
            raise ZeroDivisionError(f"an index is divided by {divisor}")
        whole = {atom: factor // divisor for atom, factor in self.terms.items() if divides(divisor, factor)}
        rest = {atom: factor for atom, factor in self.terms.items() if atom not in whole}
        whole_constant, rest_constant = split(self.constant, divisor)
        return Expr(whole, whole_constant), Expr(rest, rest_constant)

    def _common_factor(self, divisor: int) -> tuple[int, Expr, Expr] | None:
        """`g, a, b` for the largest `g` that divides `divisor`, with `self = g*a + b` and `0 <= b < g`."""
        step = divisor
        for factor in sorted(map(abs, self.terms.values()), key=typical, reverse=True):
            if step == common_factor(step, factor):
                continue
            step = common_factor(step, factor)
            if step == 1:
                break
            coarse, fine = self._split(step)
            if (carry := fine._only_quotient(step)) is not None:
                return step, coarse + carry, fine - carry * step
        return None

    def as_atom(self) -> Atom | None:
        """The atom that is the whole expression, if there is one."""
        if self.constant or len(self.terms) != 1:
            return None
        ((atom, factor),) = self.terms.items()
        return atom if factor == 1 else None

    def substitute(self, values: Mapping[Var, Expr]) -> Expr:
        """The expression with `values` in place of their variables, and simplified again."""
        if values.keys().isdisjoint(self.variables):
            return self
        parts = []
        for atom, factor in self.terms.items():
            if isinstance(atom, Var):
                part = values.get(atom) or _as_expr(atom)
            elif values.keys().isdisjoint(atom.variables):
                part = _as_expr(atom)
            else:
                operand = atom.operand.substitute(values)
                part = operand // atom.divisor if isinstance(atom, Div) else operand % atom.divisor
            parts.append((part, factor))
        return Expr.sum(parts, self.constant)

    def with_numbers(self, number: Callable[[int], int]) -> Expr:
        """The expression with `number(size)` in place of each size, in the variables' ranges too."""
        parts = []
        for atom, factor in self.terms.items():
            if isinstance(atom, Var):
                part = _as_expr(Var(atom.name, number(atom.least), number(atom.most)))
            else:
                operand, divisor = atom.operand.with_numbers(number), number(atom.divisor)
                part = operand // divisor if isinstance(atom, Div) else operand % divisor
            parts.append((part, number(factor)))
        return Expr.sum(parts, number(self.constant))

    def numbers(self) -> Iterator[int]:
        """Every factor, divisor and constant, however deep."""
        yield self.constant
        for atom, factor in self.terms.items():
            yield factor
            if not isinstance(atom, Var):
                yield atom.divisor
                yield from atom.operand.numbers()

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """The value, given integers or NumPy arrays by variable name."""
        total: Any = self.constant
        for atom, factor in self.terms.items():
            if isinstance(atom, Var):
                value = values[atom.name]
            else:
                operand = atom.operand.evaluate(values)
                value = operand // atom.divisor if isinstance(atom, Div) else operand % atom.divisor
            total = total + value * factor
        return total

    def divisions(self) -> Iterator[Div | Mod]:
        """Every quotient and remainder, however deep."""
        for atom in self.terms:
            if not isinstance(atom, Var):
                yield atom
                yield from atom.operand.divisions()

    def stride(self, variable: Var) -> int | None:
        """The factor of `variable` (0 if absent), or None if it also sits inside a quotient or remainder."""
        for atom in self.terms:
            if not isinstance(atom, Var) and variable in atom.variables:
                return None
        return self.terms.get(variable, 0)

    def partition(self, first: Callable[[Atom], bool]) -> tuple[Expr, Expr]:
        """The terms that `first` accepts, and the others with the constant."""
        chosen = {atom: factor for atom, factor in self.terms.items() if first(atom)}
        others = {atom: factor for atom, factor in self.terms.items() if atom not in chosen}
        return Expr(chosen), Expr(others, self.constant)

    def __str__(self) -> str:
        text = ""
        for atom, factor in self.terms.items():
            bare = isinstance(atom, Var) or factor == 1
            scale = "" if factor in (1, -1) else f" * {_number(abs(factor))}"
            text += (" + " if factor >= 0 else " - ") + (str(atom) if bare else f"({atom})") + scale
        if is_dynamic(self.constant):
            text += f" + {_number(self.constant)}"
        elif self.constant or not text:
            text += f" {'+' if self.constant >= 0 else '-'} {abs(self.constant)}"
        return text[3:] if text[1] == "+" else "-" + text[3:]


def _key_of_term(term: tuple[Atom, int]) -> str:
    return term[0].key


@memoized
def _as_expr(value: Atom | int) -> Expr:
    if not isinstance(value, _Node):
        return Expr(constant=value)
    return Expr(constant=value.low) if value.low == value.high else Expr({value: 1})


def _key_of(size: int) -> str:
    return f"<{size.key}>" if isinstance(size, Size) else str(size)


def _number(size: int) -> str:
    return f"({size})" if isinstance(size, Size) and not str(size).isidentifier() else str(size)


def _bracketed(expr: Expr) -> str:
    return str(expr) if isinstance(expr.as_atom(), Var) else f"({expr})"


def _has_term(expr: Expr, term: Expr) -> bool:
    atom = term.as_atom()
    return atom is not None and expr.terms.get(atom) == 1


def _fuse_digits(expr: Expr) -> Expr:
    """Rejoins neighbouring digits of one number, which is what keeps rows of pixels contiguous."""
    for low, factor in expr.terms.items():
        if not isinstance(low, Mod):
            continue
        number, base = low.operand, low.divisor
        for high, weight in expr.terms.items():
            if weight != factor * base or isinstance(high, Var):
                continue
            quotient = number // base
            if quotient.as_atom() == high:
                fused = number  # (x / n) * n + x % n = x
            elif isinstance(high, Mod) and (quotient % high.divisor).as_atom() == high:
                fused = number % (base * high.divisor)  # (x / n % m) * n + x % n = x % (n*m)
            elif isinstance(high, Mod) and _has_term(high.operand, quotient):
                carried = high.operand - quotient  # ((y + x / n) % m) * n + x % n = (n*y + x) % (n*m)
                fused = (carried * base + number) % (base * high.divisor)
            else:
                continue
            others = {atom: scale for atom, scale in expr.terms.items() if atom not in (low, high)}
            return Expr.sum([(Expr(others), 1), (fused, factor)], expr.constant)
    return expr
