"""Integer expressions that know their range.

An expression is a constant plus multiples of atoms; an atom is a variable, or the floor quotient or
remainder of an expression by a positive constant. Every operator simplifies as it builds:

    n = Expr.var("n", 2 * 5 * 7)            # a pixel of two 5x7 images
    h, w = n // 7 % 5, n % 7
    str(n // 35 * 105 + h * 7 + w)          # '(n floordiv 35) * 105 + n mod 35'

The rows have fused into one run of 35, so a vector load may cross from one row into the next.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from math import gcd
from typing import Any

from miopen_ir.support.memo import memoized


class _Node:
    """Immutable, and identified by `key`, which also gives terms a stable order."""

    __slots__ = ("high", "key", "low", "variables")
    key: str
    low: int
    high: int  # inclusive
    variables: frozenset[Var]

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Node) and self.key == other.key

    def __repr__(self) -> str:
        return f"<{self} in [{self.low}, {self.high}]>"


class Var(_Node):
    __slots__ = ("name",)

    def __init__(self, name: str, low: int, high: int) -> None:
        self.name, self.low, self.high = name, low, high
        self.key = f"{name} {low}:{high}"
        self.variables = frozenset([self])

    def __str__(self) -> str:
        return self.name


class Div(_Node):
    __slots__ = ("divisor", "operand")

    def __init__(self, operand: Expr, divisor: int) -> None:
        self.operand, self.divisor, self.variables = operand, divisor, operand.variables
        self.low, self.high = operand.low // divisor, operand.high // divisor
        self.key = f"{operand.key}/{divisor}"

    def __str__(self) -> str:
        return f"{_bracketed(self.operand)} floordiv {self.divisor}"


class Mod(_Node):
    __slots__ = ("divisor", "operand")

    def __init__(self, operand: Expr, divisor: int) -> None:
        self.operand, self.divisor, self.variables = operand, divisor, operand.variables
        # Remainders keep whatever residue the operand has modulo a common factor.
        step = gcd(divisor, *operand.terms.values())
        self.low = operand.constant % step
        self.high = divisor - step + self.low
        self.key = f"{operand.key}|{divisor}"

    def __str__(self) -> str:
        return f"{_bracketed(self.operand)} mod {self.divisor}"


Atom = Var | Div | Mod


class Expr(_Node):
    __slots__ = ("constant", "terms")

    def __init__(self, terms: Mapping[Atom, int] | None = None, constant: int = 0) -> None:
        """Takes the terms as they are. Use the operators or `sum` to get them simplified."""
        kept: dict[Atom, int] = {}
        variables: frozenset[Var] = frozenset()
        low = high = constant
        key = ""
        for atom, factor in sorted(terms.items(), key=_key_of_term) if terms else ():
            if factor:
                kept[atom] = factor
                variables |= atom.variables
                low += factor * (atom.low if factor > 0 else atom.high)
                high += factor * (atom.high if factor > 0 else atom.low)
                key += f"{atom.key}*{factor}+"
        self.terms, self.constant, self.variables = kept, constant, variables
        self.low, self.high, self.key = low, high, f"({key}{constant})"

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
            if isinstance(part, int):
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
        if rest.low // divisor == rest.high // divisor:
            return whole + rest.low // divisor
        if found := rest._common_factor(divisor):
            step, coarse, _ = found
            return whole + coarse // (divisor // step)  # (g*a + b) / (g*n) = a / n  when 0 <= b < g
        atom = rest.as_atom()
        for inner, factor in rest.terms.items():
            if isinstance(inner, Div) and factor == 1:  # (y + x / a) / b = (a*y + x) / (a*b)
                others = rest - Expr({inner: 1})
                return whole + (others * inner.divisor + inner.operand) // (inner.divisor * divisor)
        if isinstance(atom, Mod) and atom.divisor % divisor == 0:
            return whole + atom.operand // divisor % (atom.divisor // divisor)  # x % (n*m) / n = x / n % m
        return whole + Expr.of(Div(rest, divisor))

    @memoized
    def __mod__(self, divisor: int) -> Expr:
        _, rest = self._split(divisor)
        if rest.low // divisor == rest.high // divisor:
            return rest - rest.low // divisor * divisor
        if found := rest._common_factor(divisor):
            step, coarse, fine = found
            return coarse % (divisor // step) * step + fine  # (g*a + b) % (g*n) = g * (a % n) + b
        atom = rest.as_atom()
        if isinstance(atom, Mod) and atom.divisor % divisor == 0:
            return atom.operand % divisor  # x % (n*m) % n = x % n
        return Expr.of(Mod(rest, divisor))

    def _split(self, divisor: int) -> tuple[Expr, Expr]:
        """`whole` and `rest`, where `self = whole * divisor + rest`."""
        if divisor < 1:
            raise ZeroDivisionError(f"an index is divided by {divisor}")
        whole = {atom: factor // divisor for atom, factor in self.terms.items() if factor % divisor == 0}
        rest = {atom: factor for atom, factor in self.terms.items() if atom not in whole}
        return Expr(whole, self.constant // divisor), Expr(rest, self.constant % divisor)

    def _common_factor(self, divisor: int) -> tuple[int, Expr, Expr] | None:
        """`g, a, b` for the largest `g` that divides `divisor`, with `self = g*a + b` and `0 <= b < g`."""
        step = divisor
        for factor in sorted(map(abs, self.terms.values()), reverse=True):
            if step == gcd(step, factor):
                continue
            step = gcd(step, factor)
            if step == 1:
                break
            coarse, fine = self._split(step)
            carry = fine.low // step
            if carry == fine.high // step:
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
            term = (str(atom) if bare else f"({atom})") + (f" * {abs(factor)}" if abs(factor) > 1 else "")
            text += (" + " if factor > 0 else " - ") + term
        if self.constant or not text:
            text += f" {'+' if self.constant >= 0 else '-'} {abs(self.constant)}"
        return text[3:] if text[1] == "+" else "-" + text[3:]


def _key_of_term(term: tuple[Atom, int]) -> str:
    return term[0].key


@memoized
def _as_expr(value: Atom | int) -> Expr:
    if isinstance(value, int):
        return Expr(constant=value)
    return Expr(constant=value.low) if value.low == value.high else Expr({value: 1})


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
