"""Index expressions as xDSL affine maps, printed without needless brackets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.parser import BaseParser
from xdsl.utils.exceptions import VerifyException

from miopen_ir.algebra import Div, Expr, Var
from miopen_ir.model.sizes import highest, is_dynamic

_ADD, _MUL = AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul
_DIV, _MOD = AffineBinaryOpKind.FloorDiv, AffineBinaryOpKind.Mod

# xDSL stores a sum of n terms as a tree of depth n, and hashes, compares and prints it by recursion.
MAX_DEPTH = 256


def check_depth(parser: BaseParser, start: int, expressions: Iterable[AffineExpr]) -> None:
    """Refuses expressions that were just parsed from `start` on, if they are too long to work with."""
    level = list(expressions)
    for _ in range(MAX_DEPTH + 1):
        operations = [expr for expr in level if isinstance(expr, AffineBinaryOpExpr)]
        level = [operand for expr in operations for operand in (expr.lhs, expr.rhs)]
        if not level:
            return
    parser.raise_error(f"an affine expression exceeds the limit of {MAX_DEPTH} operators in a chain", start)


def to_affine(expr: Expr, leaves: Mapping[Var | int, AffineExpr]) -> AffineExpr:
    """`leaves` has a dimension or a symbol for each variable, and a symbol for each run-time size."""

    def number(size: int) -> AffineExpr:
        return leaves[size] if is_dynamic(size) else AffineConstantExpr(size)

    parts: list[AffineExpr] = []
    for atom, factor in expr.terms.items():
        if isinstance(atom, Var):
            part = leaves[atom]
        else:
            kind = _DIV if isinstance(atom, Div) else _MOD
            part = AffineBinaryOpExpr(kind, to_affine(atom.operand, leaves), number(atom.divisor))
        parts.append(part if factor == 1 else AffineBinaryOpExpr(_MUL, part, number(factor)))
    if expr.constant or not parts:
        parts.append(number(expr.constant))
    total = parts[0]
    for part in parts[1:]:
        total = AffineBinaryOpExpr(_ADD, total, part)
    return total


def to_affine_map(
    results: Sequence[Expr], dims: Sequence[Var], symbols: Sequence[Var | int] = ()
) -> AffineMap:
    leaves: dict[Var | int, AffineExpr] = {dim: AffineDimExpr(at) for at, dim in enumerate(dims)}
    leaves |= {symbol: AffineSymExpr(at) for at, symbol in enumerate(symbols)}
    return AffineMap(len(dims), len(symbols), tuple(to_affine(result, leaves) for result in results))


def display_vars(shape: Sequence[int]) -> list[Var]:
    """Variables for a map that people read: in order, and kept even where the size is 1."""
    return [Var(f"d{dim:03}", 0, max(highest(size) - 1, 1)) for dim, size in enumerate(shape)]


def from_affine(expr: AffineExpr, dims: Sequence[Expr], symbols: Sequence[Expr] = ()) -> Expr:
    if isinstance(expr, AffineConstantExpr):
        return Expr.of(expr.value)
    if isinstance(expr, AffineDimExpr):
        return dims[expr.position]
    if isinstance(expr, AffineSymExpr):
        return symbols[expr.position]
    assert isinstance(expr, AffineBinaryOpExpr)
    left, right = from_affine(expr.lhs, dims, symbols), from_affine(expr.rhs, dims, symbols)
    if expr.kind is _ADD:
        return left + right
    if expr.kind is _MUL and not (left.terms and right.terms):
        return right * left.constant if right.terms else left * right.constant
    if right.terms or right.constant < 1:
        raise VerifyException(f"'{expr}' is not affine: '{expr.rhs}' must be a positive constant")
    if expr.kind is _MOD:
        return left % right.constant
    return left // right.constant if expr.kind is _DIV else -(-left // right.constant)


def format_affine(expr: AffineExpr, name: Callable[[AffineExpr], str] = str) -> str:
    """`name` spells the dimensions and symbols."""
    if not isinstance(expr, AffineBinaryOpExpr):
        return str(expr.value) if isinstance(expr, AffineConstantExpr) else name(expr)

    def operand(part: AffineExpr) -> str:
        text = format_affine(part, name)
        return f"({text})" if isinstance(part, AffineBinaryOpExpr) else text

    if expr.kind is not _ADD:
        if expr.kind is _MUL and expr.rhs == AffineConstantExpr(-1):
            return "-" + operand(expr.lhs)
        return f"{operand(expr.lhs)} {expr.kind.get_token()} {operand(expr.rhs)}"
    right = format_affine(expr.rhs, name)
    if isinstance(expr.rhs, AffineBinaryOpExpr) and expr.rhs.kind is _ADD:
        right = f"({right})"
    elif isinstance(expr.rhs, AffineBinaryOpExpr) and expr.rhs.kind is _MUL:
        factor = expr.rhs.rhs
        if isinstance(factor, AffineConstantExpr) and factor.value < -1:
            right = f"-{operand(expr.rhs.lhs)} * {-factor.value}"
    negated = right.startswith("-") and not (
        isinstance(expr.rhs, AffineBinaryOpExpr) and expr.rhs.kind is not _MUL
    )
    return format_affine(expr.lhs, name) + (f" - {right[1:]}" if negated else f" + {right}")


def format_affine_map(affine_map: AffineMap) -> str:
    dims = ", ".join(f"d{at}" for at in range(affine_map.num_dims))
    symbols = ", ".join(f"s{at}" for at in range(affine_map.num_symbols))
    results = ", ".join(map(format_affine, affine_map.results))
    return f"affine_map<({dims}){f'[{symbols}]' * bool(symbols)} -> ({results})>"
