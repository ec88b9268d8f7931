"""Sizes that are known only at run time.

A `Symbol` is one such size, with a range. A `Size` is a formula in symbols, and stands wherever a whole
number does: in a shape, a stride, a transform or a launch plan. So code that works sizes out with `+`, `-`,
`*`, `//` and `%` serves both kinds, and a result that depends on no symbol is a plain `int` again.

    h = symbol("h", typical=56)
    rows = (h + 2 - 3) // 2 + 1     # of a 3x3 filter at stride 2, with padding 1: (h + 1) // 2
    rows * 64 // rows               # 64
    2 * rows >= h                   # True, for every h
    rows > 7                        # raises UndecidedSize

`a == b` holds only if the two are the same formula, so a `Size` equals no number, and counts as true. Any
other comparison is answered only if the ranges decide it. Code that needs more, such as `range(rows)`, gets
an error and never a guess. A choice that affects only speed should look at `typical(size)`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from miopen_ir.errors import ArgumentError
from miopen_ir.support.integers import ceil_div
from miopen_ir.support.memo import memoized

MAX_SYMBOL = 2**31 - 1
"""Kernels take each symbol as a 32-bit integer."""

_COARSE_STEP = 256

Sizes = Mapping[str, int]
"""The value of each symbol, by name."""


class UndecidedSize(ArgumentError):
    """Something depends on a run-time size in a way that its range does not settle."""

    def __init__(self, message: str, wanted: int | None = None) -> None:
        super().__init__(message)
        self.wanted = wanted
        """A size whose sign would settle it, if there is one."""


class _Factor:
    """What a formula multiplies. It is never negative, and is identified by `key`."""

    key: str
    low: int
    high: int
    typical: int
    symbols: frozenset[Symbol]

    def at(self, sizes: Sizes) -> int:
        raise NotImplementedError

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Factor) and self.key == other.key

    def __lt__(self, other: _Factor) -> bool:
        return self.key < other.key


class Symbol(_Factor):
    """A size from `low` to `high`. Tiles are chosen for `typical`, which changes no result."""

    def __init__(self, name: str, typical: int, low: int, high: int) -> None:
        self.name, self.typical, self.low, self.high = name, typical, low, high
        self.key = (
            f"{name}[{typical}]" if (low, high) == (1, MAX_SYMBOL) else f"{name}[{low}:{typical}:{high}]"
        )
        self.symbols = frozenset([self])

    def __repr__(self) -> str:
        return self.key

    def __reduce__(self) -> tuple[Any, ...]:
        """A symbol is in a set of its own, which a copy could not hash before it has its key."""
        return Symbol, (self.name, self.typical, self.low, self.high)

    def at(self, sizes: Sizes) -> int:
        return sizes[self.name]

    @property
    def size(self) -> int:
        """The formula that is just this symbol."""
        return _of_factor(self)


class _Quotient(_Factor):
    def __init__(self, dividend: int, divisor: int) -> None:
        self.dividend, self.divisor = dividend, divisor
        self.typical = typical(dividend) // typical(divisor)
        self.symbols = symbols_of([dividend, divisor])
        self.key = self.text(repr)
        self.is_simple = type(divisor) is int and len(self.symbols) == 1
        """Whether it is like the size of a strided convolution's output."""

    @cached_property
    def low(self) -> int:  # type: ignore[override]
        least = max(lowest(self.dividend), 0)
        return least // highest(self.divisor) if least else 0

    @cached_property
    def high(self) -> int:  # type: ignore[override]
        return highest(self.dividend) // lowest(self.divisor)

    def at(self, sizes: Sizes) -> int:
        return evaluate(self.dividend, sizes) // evaluate(self.divisor, sizes)

    def text(self, spell: Callable[[Symbol], str]) -> str:
        if spell is repr and "key" in vars(self):
            return self.key
        texts = [text_of(part, spell) for part in (self.dividend, self.divisor)]
        return "//".join(f"({text})" if any(sign in text for sign in "+-*/") else text for text in texts)


_Product = tuple[_Factor, ...]  # in order
_Terms = Mapping[_Product, int]

# To the type checker a `Size` is an `int`, since it stands wherever one does. A real subclass would let
# `range` and NumPy take some number from it without asking.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object


class Size(_Integer):
    """A sum of multiples of products of symbols and quotients. Make one with `symbol` and the operators."""

    def __init__(self, terms: _Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: (len(term[0]), term[0]), reverse=True))
        self.key = self.text(repr)
        """The formula with each symbol's range, which `size_text.parse_size` reads."""

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset().union(*(factor.symbols for product in self.terms for factor in product))

    @cached_property
    def typical(self) -> int:
        terms = self.terms.items()
        return sum(scale * math.prod(factor.typical for factor in product) for product, scale in terms)

    def at(self, sizes: Sizes) -> int:
        """The value at these sizes. They may be formulas themselves."""
        total = 0
        for product, term in self.terms.items():
            for factor in product:
                term *= factor.at(sizes)
            total += term
        return total

    def text(self, spell: Callable[[Symbol], str]) -> str:
        """The formula in Python's syntax, with no spaces. No dividend is negative, so C's `/` serves too."""
        text = ""
        for product, scale in self.terms.items():
            words = [str(abs(scale))] if abs(scale) != 1 or not product else []
            for factor in product:
                if isinstance(factor, _Quotient):
                    is_alone = scale == 1 and len(product) == 1
                    words.append(factor.text(spell) if is_alone else f"({factor.text(spell)})")
                else:
                    assert isinstance(factor, Symbol)
                    words.append(spell(factor))
            text += ("-" if scale < 0 else "+") + "*".join(words)
        return text.removeprefix("+")

    def __repr__(self) -> str:
        return self.text(lambda found: found.name)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Size and self.key == other.key

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (self.terms,)

    def __add__(self, other: int) -> int:
        return _add(self, other) if self._is_whole(other) else NotImplemented

    def __mul__(self, other: int) -> int:
        return _multiply(self, other) if self._is_whole(other) else NotImplemented

    def _is_whole(self, other: object) -> bool:
        if isinstance(other, float):
            self._refuse()
        return isinstance(other, int | Size)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> int:
        return self * -1

    def __abs__(self) -> int:
        return self if self >= 0 else -self

    def __sub__(self, other: int) -> int:
        return self + -other

    def __rsub__(self, other: int) -> int:
        return -self + other

    def __floordiv__(self, other: int) -> int:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: int) -> int:
        return _floor_divide(other, self)

    def __mod__(self, other: int) -> int:
        return self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __ge__(self, other: int) -> bool:
        return _decide(self - other, self, ">=", other)

    def __le__(self, other: int) -> bool:
        return _decide(other - self, self, "<=", other)

    def __gt__(self, other: int) -> bool:
        return _decide(self - other - 1, self, ">", other)

    def __lt__(self, other: int) -> bool:
        return _decide(other - self - 1, self, "<", other)

    def _refuse(self, *_: Any) -> NoReturn:
        raise UndecidedSize(f"a size must be known at compile time here, but is {self}")

    __index__ = __int__ = __float__ = __truediv__ = __rtruediv__ = _refuse


def symbol(name: str, typical: int, low: int = 1, high: int = MAX_SYMBOL) -> int:
    """A new run-time size. If its range has only one value, it is that number."""
    if not (name.isascii() and name.isidentifier()):
        raise ArgumentError(f"the name of a run-time size must be an identifier, but is {name!r}")
    if not 0 <= low <= typical <= high <= MAX_SYMBOL:
        raise ArgumentError(
            f"the run-time size {name} needs 0 <= low <= typical <= high <= {MAX_SYMBOL}, "
            f"but has {low}, {typical} and {high}"
        )
    return Symbol(name, typical, low, high).size


# Questions that take a plain number as well.


def is_dynamic(*sizes: int) -> bool:
    """Whether any of these is known only at run time."""
    return Size in map(type, sizes)


def symbols_of(sizes: Iterable[object]) -> frozenset[Symbol]:
    return frozenset().union(*(size.symbols for size in sizes if type(size) is Size))


def typical(size: int) -> int:
    return size.typical if type(size) is Size else size


def evaluate(size: int, sizes: Sizes) -> int:
    return size.at(sizes) if type(size) is Size else size


def all_at(numbers: Iterable[int], sizes: Sizes) -> tuple[int, ...]:
    return tuple([number.at(sizes) if type(number) is Size else number for number in numbers])


def text_of(size: int, spell: Callable[[Symbol], str] = repr) -> str:
    """By default each symbol shows its range, so that the text can be read back."""
    return size.text(spell) if type(size) is Size else str(size)


def lowest(size: int) -> int:
    """A number that `size` never falls below."""
    return _lowest(size) if type(size) is Size else size


def highest(size: int) -> int:
    """A number that `size` never exceeds."""
    return -lowest(-size) if type(size) is Size else size


def surely_less(left: int, right: int) -> bool:
    """Whether `left < right` at all sizes. In doubt, no."""
    difference = right - left
    if type(difference) is not Size:
        return difference > 0
    return difference.typical > 0 and _lowest(difference) > 0


def positive_part(size: int) -> int:
    """`max(size, 0)`, also for a size that is zero sometimes, and otherwise always has one sign."""
    return 0 if surely_less(size, 1) else max(size, 0)


def are_equal(left: int, right: int) -> bool:
    """Unlike `==`, this raises `UndecidedSize` for two sizes that are equal only sometimes."""
    if surely_less(left, right) or surely_less(right, left):
        return False
    return left >= right and right >= left  # One of these raises if the ranges do not decide it.


def upper_bound(*sizes: int) -> int:
    """A size that is at least the magnitude of each of these. For numbers, it is the greatest magnitude."""
    terms: dict[_Product, int] = {}
    for size in sizes:
        for signed in [size] if lowest(size) >= 0 else [size, -size]:
            for product, scale in _terms(_rounded_up(signed)).items():
                terms[product] = max(terms.get(product, 0), scale)
    return _of_terms(terms)


def common_factor(*sizes: int) -> int:
    """A positive size that divides all of these. For numbers, it is the greatest."""
    if not is_dynamic(*sizes):
        return math.gcd(*sizes)
    for size in sizes:
        if lowest(size) > 0 and all(divides(size, other) for other in sizes):
            return size
    return math.gcd(*map(constant_factor, sizes))


def constant_factor(size: int) -> int:
    """The greatest number that divides each term."""
    return math.gcd(*_terms(size).values())


def divides(divisor: int, size: int) -> bool:
    """Whether `size` is a multiple of `divisor` at all sizes. In doubt, no."""
    return split(size, divisor)[1] == 0


def split(size: int, divisor: int) -> tuple[int, int]:
    """`whole` and `rest` with `size = whole * divisor + rest`. For numbers, that is `divmod`.

    A formula is divided term by term, as polynomials are, so its rest need not lie below the divisor.
    """
    if type(divisor) is Size:
        return _split_by_formula(size, divisor)
    if type(size) is not Size:
        return divmod(size, divisor)
    whole = _of_terms({product: scale // divisor for product, scale in size.terms.items()})
    return whole, size - whole * divisor


# Arithmetic on the terms.


def _terms(size: int) -> _Terms:
    return size.terms if type(size) is Size else {(): size}


def _of_terms(terms: _Terms) -> int:
    kept = {product: scale for product, scale in terms.items() if scale}
    return Size(kept) if any(kept) else kept.get((), 0)


def _of_factor(factor: _Factor) -> int:
    return factor.low if factor.low == factor.typical == factor.high else Size({(factor,): 1})


@memoized
def _add(left: int, right: int) -> int:
    terms = dict(_terms(left))
    for product, scale in _terms(right).items():
        terms[product] = terms.get(product, 0) + scale
    return _of_terms(terms)


@memoized
def _multiply(left: int, right: int) -> int:
    terms = Counter[_Product]()
    for product, scale in _terms(left).items():
        for other, other_scale in _terms(right).items():
            terms[tuple(sorted(product + other))] += scale * other_scale
    return _of_terms(terms)


@memoized
def _split_by_formula(size: int, divisor: Size) -> tuple[int, int]:
    """Long division: it takes off each term that is a multiple of the divisor's leading term."""
    leading, leading_scale = next(iter(divisor.terms.items()))
    for product, scale in _terms(size).items():
        if scale % leading_scale == 0 and Counter(leading) <= Counter(product):
            others = tuple((Counter(product) - Counter(leading)).elements())
            step = _of_terms({others: scale // leading_scale})
            whole, rest = split(size - step * divisor, divisor)
            return whole + step, rest
    return 0, size


@memoized
def _floor_divide(size: int, divisor: int) -> int:
    if lowest(divisor) < 1:
        raise UndecidedSize(f"a size is divided by {divisor}, which may not be positive", divisor - 1)
    if type(divisor) is int and next(iter(_terms(size).values())) < 0:
        return -((divisor - 1 - size) // divisor)  # This keeps a quotient that is rounded up short.
    whole, rest = split(size, divisor)
    carry = typical(rest) // typical(divisor)
    if (
        carry in (0, -1)
        and surely_less(carry * divisor - 1, rest)
        and surely_less(rest, (carry + 1) * divisor)
    ):
        return whole + carry
    if type(divisor) is Size:
        shift = max(-(lowest(size) // lowest(divisor)), 0)  # It keeps the dividend from being negative.
        return _of_factor(_Quotient(size + shift * divisor, divisor)) - shift
    # These two rules give each quotient one spelling, however a network's layers arrive at it.
    step = math.gcd(divisor, *(scale for product, scale in _terms(rest).items() if product))
    if step > 1:  # (g*a + b) / (g*n) = (a + b / g) / n
        return whole + split(rest, step)[0] // (divisor // step)
    for product, scale in _terms(rest).items():
        inner = product[0] if len(product) == scale == 1 else None
        if isinstance(inner, _Quotient) and type(inner.divisor) is int:  # (y + x / a) / b = (a*y + x) / (a*b)
            others = rest - _of_factor(inner)
            return whole + (others * inner.divisor + inner.dividend) // (inner.divisor * divisor)
    return whole + _of_factor(_Quotient(rest, divisor))


# Ranges.


def _decide(difference: int, left: int, relation: str, right: int) -> bool:
    """Whether `difference >= 0`."""
    if surely_less(-1, difference):
        return True
    if surely_less(difference, 0):
        return False
    raise UndecidedSize(f"whether {left} {relation} {right} must be known at compile time here", difference)


@memoized
def _rounded_up(size: int) -> int:
    """A simpler size that is no smaller. Quotients of whole formulas give way to those formulas."""
    total = 0
    for product, scale in _terms(size).items():
        nested = [factor for factor in product if isinstance(factor, _Quotient) and not factor.is_simple]
        if nested and scale < 0:
            continue
        term, divisor = _of_terms({tuple(factor for factor in product if factor not in nested): scale}), 1
        for quotient in nested:
            dividend = _rounded_up(quotient.dividend)
            if type(quotient.divisor) is int:
                term, divisor = term * dividend, divisor * quotient.divisor
            else:
                whole, rest = split(dividend, quotient.divisor)
                most = upper_bound(rest)
                if most != 0:  # Each place in a tile would otherwise get a term of its own.
                    most += _COARSE_STEP - _terms(most).get((), 0) % _COARSE_STEP
                term *= whole + most // quotient.divisor
        total -= split(-term, divisor)[0]
    return total


@memoized
def _lowest(size: Size) -> int:
    """A lower bound on `size`.

    Each factor is written as its lowest value plus an excess, and the products are multiplied out. Then only
    terms with a negative scale can lower the sum, and those are taken at their worst.

    That treats a quotient and its dividend as independent, so it cannot tell that `h - 2 * (h // 2)` is 0 or
    1. So where there are negative terms, a quotient is also tried as `(dividend - remainder) / divisor`.
    """
    counted: dict[_Product, int] = {}
    for product, scale in size.terms.items():
        parts: list[tuple[_Product, int]] = [((), scale)]
        for factor in product:
            at_its_lowest = [(kept, part * factor.low) for kept, part in parts if factor.low]
            parts = [((*kept, factor), part) for kept, part in parts] + at_its_lowest
        for kept, part in parts:
            counted[kept] = counted.get(kept, 0) + part
    falling = {product: scale for product, scale in counted.items() if product and scale < 0}
    low = counted.get((), 0)
    for product, scale in falling.items():
        low += scale * math.prod(factor.high - factor.low for factor in product)
    quotients = [
        x for product in size.terms for x in product if type(x) is _Quotient and type(x.divisor) is int
    ]
    if not falling or not quotients:
        return low
    low = max(low, _lowest_without(max(quotients, key=lambda quotient: len(quotient.key)), size))
    # A size such as `4 * a - 2 * b` takes only even values, so a bound of -1 is really one of 0.
    step = math.gcd(*(scale for product, scale in size.terms.items() if product))
    return low + (size.terms.get((), 0) - low) % step


def _lowest_without(quotient: _Quotient, size: Size) -> int:
    remainder = _of_factor(Symbol(f"<{quotient.key}>", 0, 0, quotient.divisor - 1))
    # The free symbol counts from the end at which the size is lowest, so that it adds only rising terms.
    if next(scale for product, scale in size.terms.items() if quotient in product) > 0:
        remainder = quotient.divisor - 1 - remainder
    power = max(product.count(quotient) for product in size.terms)
    scaled = 0  # It becomes `size * divisor ** power`, which has no fractions.
    for product, scale in size.terms.items():
        others = tuple(factor for factor in product if factor != quotient)
        count = len(product) - len(others)
        term = _of_terms({others: scale * quotient.divisor ** (power - count)})
        scaled += term * math.prod([quotient.dividend - remainder] * count)
    return int(ceil_div(lowest(scaled), quotient.divisor**power))
