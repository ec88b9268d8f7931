"""Reads a size from its text, which is a Python expression of `+`, `-`, `*` and `//`.

In IR and in a problem's text each symbol says what is known of it: `h[56]` is typically 56 and may be
anything from 1 up, and `h[3:56:1024]` lies from 3 to 1024. A launch plan lists its symbols once, so its
formulas have bare names.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from types import MappingProxyType

from miopen_ir.errors import ArgumentError
from miopen_ir.model.sizes import Size, Sizes, symbol

MAX_TEXT = 20_000  # characters
MAX_TERMS = 256  # A product of sums has exponentially many, so a short text could take very long.
MAX_DEGREE = 12

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def parse_size(text: str, known: Sizes = MappingProxyType({})) -> int:
    """`known` has the sizes that bare names stand for."""
    if len(text) > MAX_TEXT:
        raise ArgumentError(f"a size's formula exceeds the limit of {MAX_TEXT} characters")
    try:
        return _read(ast.parse(text.strip(), mode="eval").body, known)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError) as error:
        cause = error if isinstance(error, ArgumentError) else "expected a formula such as (h[56]+1)//2"
        raise ArgumentError(f"cannot read the size '{text}': {cause}") from None


def derived_size(name: str, known: Sizes) -> int | None:
    """PyTorch names a size by its formula in other sizes, such as "2*s0". None if `name` is not like that."""
    try:
        return None if name.isidentifier() or "[" in name else parse_size(name, known)
    except ArgumentError:
        return None


def _read(node: ast.expr | None, known: Sizes) -> int:
    match node:
        case ast.Constant(value=int(number)):
            return int(number)
        case ast.Name(id=name) if name in known:
            return known[name]
        case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=int(usual))):
            return symbol(name, usual)
        case ast.Subscript(value=ast.Name(id=name), slice=ast.Slice(lower=low, upper=usual, step=high)):
            return symbol(name, *(operator.index(_read(part, {})) for part in (usual, low, high)))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_read(operand, known)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            size = _OPERATORS[type(op)](_read(left, known), _read(right, known))
            if isinstance(size, Size) and (
                len(size.terms) > MAX_TERMS or max(map(len, size.terms)) > MAX_DEGREE
            ):
                raise ArgumentError(
                    f"it exceeds the limit of {MAX_TERMS} terms, or of {MAX_DEGREE} factors in one"
                )
            return size
    raise ValueError
