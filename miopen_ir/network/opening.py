"""Finds run-time sizes with which a whole program can be built.

A program may not allow every size. Its windows need images that are large enough, and a U-Net can join its
skip connections only if each halving was exact. Nothing declares that, so the sizes start with no limits,
and each attempt that fails narrows them. The sizes of the run in hand always stay within the limits.
"""

from __future__ import annotations

import logging
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from keyword import iskeyword
from typing import TypeVar

from miopen_ir.errors import ArgumentError, DeviceError, Error
from miopen_ir.frontends.program import Specialization, TensorSpec
from miopen_ir.model.size_text import derived_size
from miopen_ir.model.sizes import (
    MAX_SYMBOL,
    Sizes,
    Symbol,
    UndecidedSize,
    evaluate,
    symbol,
    symbols_of,
    text_of,
    typical,
)
from miopen_ir.support.integers import ceil_div

TYPICAL_BATCH = 4  # Tiles for a smaller batch would serve large ones badly.
TYPICAL_SIDES = {4: 256, 5: 64}  # of an image and of a volume, by the rank of the input
TYPICAL_LENGTH = 1024
MAX_MULTIPLE = 64
MAX_ATTEMPTS = 48

log = logging.getLogger("miopen_ir")
T = TypeVar("T")
Position = tuple[str, int]
"""The name of an input, and one of its dimensions."""


@dataclass(frozen=True)
class _OpenSize:
    """It is `multiple` times a symbol, and lies from `least` to `most`."""

    name: str
    value: int
    positions: Sequence[Position]
    least: int = 1
    most: int = MAX_SYMBOL
    multiple: int = 1

    @property
    def dim(self) -> int:
        return self.positions[0][1]

    @property
    def formula(self) -> int:
        usual = min(max(self.value, TYPICAL_BATCH), self.most) if self.dim == 0 else self.value
        low, high = ceil_div(self.least, self.multiple), self.most // self.multiple
        return self.multiple * symbol(self.name, usual // self.multiple, low, high)


def named_sizes(specs: Sequence[TensorSpec]) -> dict[str, list[Position]]:
    """Where each named size stands, in the order of first use."""
    found: dict[str, list[Position]] = {}
    for spec in specs:
        for dim, size in enumerate(spec.shape):
            if isinstance(size, str):
                found.setdefault(size, []).append((spec.name, dim))
    return found


def batch_names(specs: Sequence[TensorSpec]) -> set[str]:
    return {size for spec in specs for size in spec.shape[:1] if isinstance(size, str)}


def typical_specialization(specs: Sequence[TensorSpec]) -> Specialization:
    """Shapes to choose tiles for when there are no arrays to go by."""
    ranks, values = {spec.name: len(spec.shape) for spec in specs}, dict[str, int]()
    for name, ((input, dim), *_) in named_sizes(specs).items():
        values[name] = TYPICAL_BATCH if dim == 0 else TYPICAL_SIDES.get(ranks[input], TYPICAL_LENGTH)
    values = {name: derived_size(name, values) or guess for name, guess in values.items()}
    return Specialization(
        {x.name: tuple(values[size] if isinstance(size, str) else size for size in x.shape) for x in specs}
    )


def with_open_sizes(
    specs: Sequence[TensorSpec],
    given: Specialization,
    names: Collection[str],
    build: Callable[[Specialization], T],
) -> T:
    """What `build` gives for shapes in which these names are run-time sizes. If none do, its last error."""
    positions = {
        name: present
        for name, everywhere in named_sizes(specs).items()
        if (present := [position for position in everywhere if position[0] in given.shapes])
    }
    values = {name: given.shapes[input][dim] for name, ((input, dim), *_) in positions.items()}
    derived = [name for name, value in values.items() if derived_size(name, values) == value]
    sizes: list[_OpenSize] = []
    for name in (name for name in positions if name in names and name not in derived):
        if not 1 <= values[name] <= MAX_SYMBOL:
            raise ArgumentError(f"the size '{name}' is {values[name]}, which kernels cannot take at run time")
        sizes.append(
            _OpenSize(_identifier(name, [size.name for size in sizes]), values[name], positions[name])
        )
    attempts = 0
    while True:
        try:
            return build(_opened(given, sizes, positions, derived))
        except DeviceError:
            raise
        except Error as error:
            log.debug("the run-time sizes %s do not serve: %s", [text_of(x.formula) for x in sizes], error)
            narrowed, attempts = _narrowed(sizes, error), attempts + 1
            if narrowed == sizes or attempts == MAX_ATTEMPTS:
                raise
            sizes = narrowed


def sizes_that_give(general: Specialization, given: Specialization) -> Sizes | None:
    """The values with which the formulas of `general` become the shapes of `given`, if there are any."""
    if general.shapes.keys() != given.shapes.keys():
        return None
    pairs = [pair for name, shape in given.shapes.items() for pair in zip(general.shapes[name], shape)]
    sizes = {}
    for formula, actual in pairs:
        if scaled := as_scaled_symbol(formula):
            multiple, found = scaled
            sizes[found.name] = actual // multiple
            if not found.low <= sizes[found.name] <= found.high:
                return None
    return sizes if all(evaluate(formula, sizes) == actual for formula, actual in pairs) else None


def as_scaled_symbol(formula: int) -> tuple[int, Symbol] | None:
    """The number and the symbol whose product this is. Each symbol is some input's size in that way."""
    for found in symbols_of([formula]):
        multiple = typical(formula) // found.typical
        if formula == multiple * found.size:
            return multiple, found
    return None


def _opened(
    given: Specialization,
    sizes: Sequence[_OpenSize],
    positions: Mapping[str, Sequence[Position]],
    derived: Collection[str],
) -> Specialization:
    """`derived` are the names that are formulas in other names."""
    shapes = {name: list(shape) for name, shape in given.shapes.items()}
    for size in sizes:
        for input, dim in size.positions:
            shapes[input][dim] = size.formula
    formulas = {name: shapes[input][dim] for name, ((input, dim), *_) in positions.items()}
    for name in derived:
        formula = derived_size(name, formulas)
        if formula is None or formula < 1:
            raise UndecidedSize(f"the size '{name}' cannot be worked out at run time")
        for input, dim in positions[name]:
            shapes[input][dim] = formula
    return replace(given, shapes={name: tuple(shape) for name, shape in shapes.items()})


def _identifier(name: str, taken: Collection[str]) -> str:
    """A symbol's name stands in formulas, so it must be a plain word that Python does not reserve."""
    word = "_".join(re.findall("[A-Za-z0-9]+", name))[:32]
    word = word if word[:1].isalpha() and not iskeyword(word) else f"size{word}"
    while word in taken:
        word += "x"
    return word


def _narrowed(sizes: list[_OpenSize], error: BaseException | None) -> list[_OpenSize]:
    """Limits may settle a comparison. Shapes that differ may agree once sizes are tied, or are even."""
    while error is not None and not isinstance(error, UndecidedSize):
        error = error.__context__  # Front ends and passes raise it anew, with its place in the program.
    if error is not None and error.wanted is None:
        return sizes
    if error is not None and error.wanted is not None:
        limited = _limited(sizes, error.wanted)
        if limited != sizes:
            return limited
    tied = _tied(sizes)
    return tied if tied != sizes else [_even(size) for size in sizes]


def _limited(sizes: list[_OpenSize], wanted: int) -> list[_OpenSize]:
    """Keeps the one size that `wanted` depends on within the range where that has the sign it has now."""
    names = {found.name for found in symbols_of([wanted])}
    depending = [size for size in sizes if size.name in names]
    if len(depending) != 1 or len(names) != 1:
        if _tied(depending) != depending:
            return sizes
        return [replace(x, least=min(2 * x.least, x.value)) if x in depending else x for x in sizes]
    (size,) = depending

    def is_negative(value: int) -> bool:
        return evaluate(wanted, {size.name: value // size.multiple}) < 0

    def steps_with_this_sign(values: range) -> int:
        now = is_negative(size.value)
        return bisect_left(values, True, key=lambda value: is_negative(value) != now) - 1

    down = steps_with_this_sign(range(size.value, size.least - 1, -size.multiple))
    up = steps_with_this_sign(range(size.value, size.most + 1, size.multiple))
    limited = replace(size, least=size.value - down * size.multiple, most=size.value + up * size.multiple)
    has_one_value = limited.least == limited.most  # A sign that alternates, as that of `h % 2 - 1` does.
    if limited.formula == size.formula or (has_one_value and _even(size) != size):
        return sizes
    return [limited if x is size else x for x in sizes]


def _tied(sizes: list[_OpenSize]) -> list[_OpenSize]:
    """Sizes of different inputs that are equal now, and in the same dimension, are taken to stay equal.

    MLIR cannot say that two `?` are the same, and many ONNX models do not.
    """
    tied: dict[tuple[int, int], _OpenSize] = {}
    for size in sizes:
        first = tied.setdefault((size.dim, size.value), size)
        if first is not size:
            tied[size.dim, size.value] = replace(first, positions=[*first.positions, *size.positions])
    return list(tied.values())


def _even(size: _OpenSize) -> _OpenSize:
    doubled = 2 * size.multiple
    can_double = size.dim != 0 and size.value % doubled == 0 and doubled <= MAX_MULTIPLE
    return replace(size, multiple=doubled) if can_double else size
