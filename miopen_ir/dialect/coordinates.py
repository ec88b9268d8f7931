"""Ops that carry coordinates, written as in `%view[%group floordiv 4, %k * 16 + d0]`.

They are stored as an affine map whose symbols are the op's index operands.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from miopen_ir.algebra import Expr
from miopen_ir.dialect.affine import check_depth, format_affine, from_affine
from miopen_ir.dialect.declarations import Expected
from miopen_ir.dialect.sizes import SizeOp
from miopen_ir.dialect.types import INDEX

COORDINATES: Expected[AffineMapAttr] = Expected("an affine map", AffineMapAttr)

PRODUCTS = {
    "*": AffineBinaryOpKind.Mul,
    "floordiv": AffineBinaryOpKind.FloorDiv,
    "mod": AffineBinaryOpKind.Mod,
}
_MARK = "\0"


def print_coordinates(
    printer: Printer, coordinates: AffineMap, symbols: Sequence[SSAValue], lane: bool
) -> None:
    """Prints the bracketed list. If `lane` is set, the map's only dimension is printed as `lane`."""

    def name(leaf: AffineExpr) -> str:
        if isinstance(leaf, AffineSymExpr):
            return f"{_MARK}{leaf.position}{_MARK}"
        return "lane" if lane else str(leaf)

    text = "[" + ", ".join(format_affine(result, name) for result in coordinates.results) + "]"
    for index, piece in enumerate(text.split(_MARK)):
        if index % 2:
            printer.print_ssa_value(symbols[int(piece)])
        else:
            printer.print_string(piece)


class CoordinateParser:
    """Parses one bracketed list, and collects the index values that it names."""

    def __init__(self, parser: Parser) -> None:
        self.parser = parser
        self.symbols: list[SSAValue] = []
        start = parser.pos
        self.results = tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, self._sum))
        check_depth(parser, start, self.results)

    def attribute(self, dims: int) -> AffineMapAttr:
        return AffineMapAttr(AffineMap(dims, len(self.symbols), self.results))

    def _sum(self) -> AffineExpr:
        total = self._product()
        while sign := self.parser.parse_optional_punctuation("+") or self.parser.parse_optional_punctuation(
            "-"
        ):
            term = self._product()
            total = AffineBinaryOpExpr(AffineBinaryOpKind.Add, total, term if sign == "+" else _negated(term))
        return total

    def _product(self) -> AffineExpr:
        total = self._leaf()
        while word := next((word for word in PRODUCTS if self.parser.parse_optional_characters(word)), None):
            total = AffineBinaryOpExpr(PRODUCTS[word], total, self._leaf())
        return total

    def _leaf(self) -> AffineExpr:
        parser = self.parser
        if parser.parse_optional_punctuation("-"):
            return _negated(self._leaf())
        if parser.parse_optional_punctuation("("):
            inner = self._sum()
            parser.parse_punctuation(")")
            return inner
        if operand := parser.parse_optional_unresolved_operand():
            value = parser.resolve_operand(operand, INDEX)
            if value not in self.symbols:
                self.symbols.append(value)
            return AffineSymExpr(self.symbols.index(value))
        start = parser.pos
        if word := parser.parse_optional_identifier():
            if word != "lane" and not (word[0] == "d" and word[1:].isdecimal()):
                parser.raise_error(f"unknown coordinate '{word}'; expected d0, d1, ... or lane", start)
            return AffineDimExpr(0 if word == "lane" else int(word[1:]))
        return AffineConstantExpr(parser.parse_integer(allow_boolean=False, context_msg=" or an index value"))


def _negated(expr: AffineExpr) -> AffineExpr:
    if isinstance(expr, AffineConstantExpr):
        return AffineConstantExpr(-expr.value)
    if isinstance(expr, AffineBinaryOpExpr) and expr.kind is AffineBinaryOpKind.Mul:
        return AffineBinaryOpExpr(expr.kind, expr.lhs, _negated(expr.rhs))
    return AffineBinaryOpExpr(AffineBinaryOpKind.Mul, expr, AffineConstantExpr(-1))


def verify_coordinates(coordinates: AffineMap, dims: int, operands: Sequence[SSAValue], results: int) -> None:
    symbols = len(operands)
    if len(coordinates.results) != results:
        raise VerifyException(f"expected {results} coordinates, but found {len(coordinates.results)}")
    if (coordinates.num_dims, coordinates.num_symbols) != (dims, symbols):
        raise VerifyException(f"the coordinates must be a map of {dims} dimensions and {symbols} symbols")
    unknown = [Expr.var(f"unknown{index}", 2**62) for index in range(dims + symbols)]
    for index, operand in enumerate(operands, dims):
        if isinstance(operand.owner, SizeOp):
            unknown[index] = Expr.of(operand.owner.value.data)
    for result in coordinates.results:
        try:
            from_affine(result, unknown[:dims], unknown[dims:])
        except IndexError:
            raise VerifyException(f"'{format_affine(result)}' names a dimension that is not there") from None
