"""Parses the ops that have been written in more than one way. Each parser starts after the op's name."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute, Operation
from xdsl.parser import AttrParser, Parser, UnresolvedOperand

from miopen_ir.dialect.attributes import TransformMapAttr
from miopen_ir.dialect.conv import CONV_OPS
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.views import TransformOp
from miopen_ir.syntax.upstream.dictionaries import add_properties
from miopen_ir.syntax.upstream.rock_gemm import RockGemmOp


def parse_custom_form(parser: Parser, op_type: type[Operation]) -> Operation:
    """Parses any op that is not in the generic form."""
    start = parser.pos
    parse_other_form = _PARSERS.get(op_type.name)
    if parse_other_form is not None:
        if (op := parse_other_form(parser, op_type)) is not None:
            return op
        parser._resume_from(start)
    return op_type.parse(parser)


def parse_enum(parser: AttrParser) -> StringAttr:
    """`set`, `mfma|dot`, or the same in quotes."""
    text = parser.parse_optional_str_literal()
    if text is None:
        text = "|".join(parser.parse_list(parser.Delimiter.NONE, parser.parse_identifier, "|"))
    return StringAttr(text)


def _parse_attributes(parser: Parser) -> dict[str, Attribute]:
    """`features = a|b storeMethod = set <{...}> {...} :`, of which only the colon has to be there."""
    properties: dict[str, Attribute] = {}
    for keyword in ("features", "storeMethod"):
        if parser.parse_optional_keyword(keyword):
            parser.parse_punctuation("=")
            properties[keyword] = parse_enum(parser)
    add_properties(properties, parser.parse_optional_properties_dict())
    attributes = parser.parse_optional_attr_dict()
    add_properties(attributes, properties)
    parser.parse_punctuation(":")
    return attributes


def _parse_operands_in_brackets(parser: Parser) -> list[UnresolvedOperand] | None:
    return parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_unresolved_operand)


def _parse_three_operands(parser: Parser, op_type: type[Operation]) -> Operation:
    """`(%x, %y, %z) {...} : X, Y, Z`"""
    start = parser.pos
    operands = _parse_operands_in_brackets(parser)
    if operands is None or len(operands) != 3:
        parser.raise_error(f"{op_type.name} takes three operands in brackets", start)
    attributes = _parse_attributes(parser)
    start = parser.pos
    operand_types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    return op_type.create(
        operands=parser.resolve_operands(operands, operand_types, start), attributes=attributes
    )


def _parse_equation(parser: Parser, op_type: type[Operation]) -> Operation:
    """`%c = %a * %b {...} : C = A * B`. In `rock.gemm`, `tr` may stand before each operand."""
    roles_and_signs = (("c", "="), ("a", "*"), ("b", None))
    written, transposes = {}, {}
    for role, sign in roles_and_signs:
        if op_type is RockGemmOp and parser.parse_optional_keyword("tr"):
            transposes[f"{role}Transposed"] = UnitAttr()
        written[role] = parser.parse_unresolved_operand()
        start = parser.pos
        if parser.parse_optional_keyword("scaled"):
            parser.raise_error("a GEMM with scales is not supported", start)
        if sign:
            parser.parse_characters(sign)
    attributes = _parse_attributes(parser) | transposes
    operands = {}
    for role, sign in roles_and_signs:
        operands[role] = parser.resolve_operand(written[role], parser.parse_type())
        if sign:
            parser.parse_characters(sign)
    results = [parser.parse_type()] if parser.parse_optional_punctuation("->") else []
    return op_type.create(
        operands=[operands[role] for role in "abc"], result_types=results, attributes=attributes
    )


def _parse_gridwise_gemm(parser: Parser, op_type: type[Operation]) -> Operation:
    in_brackets = _comes_next(parser, "(")
    return _parse_three_operands(parser, op_type) if in_brackets else _parse_equation(parser, op_type)


def _parse_transform(parser: Parser, op_type: type[Operation]) -> Operation:
    """`(%x) {layout = ...}` from 2021, or `%x by` a list of maps, one map, or one map without its name."""
    attributes: dict[str, Attribute] = {}
    sources = _parse_operands_in_brackets(parser)
    if sources is None:
        sources = [parser.parse_unresolved_operand()]
        parser.parse_keyword("by")
        inline = _comes_next(parser, "<")
        maps = (
            TransformMapAttr(TransformMapAttr.parse_parameter(parser)) if inline else parser.parse_attribute()
        )
        attributes["transforms"] = maps if isinstance(maps, ArrayAttr) else ArrayAttr([maps])
    attributes |= _parse_attributes(parser)
    start = parser.pos
    operands = parser.resolve_operands(sources, [parser.parse_type()], start)
    parser.parse_keyword("to")
    return op_type.create(operands=operands, result_types=[parser.parse_type()], attributes=attributes)


def _comes_next(parser: Parser, text: str) -> bool:
    return parser.lexer.input.content.startswith(text, parser.pos)


def _parse_newer_alloc(parser: Parser, op_type: type[Operation]) -> Operation | None:
    """`memref.alloc(...) alignment = 64 : T`. None for the form that xDSL knows."""
    from xdsl.dialects.memref import AllocOp  # The dialect is slow to import, and most files do not use it.

    sizes = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_operand)
    if not parser.parse_optional_keyword("alignment"):
        return None
    parser.parse_punctuation("=")
    alignment = IntegerAttr(parser.parse_integer(allow_boolean=False), i64)
    attributes = _parse_attributes(parser)
    op = AllocOp(sizes, [], parser.parse_type(), alignment)
    op.attributes = attributes
    return op


def _parse_older_expand_shape(parser: Parser, op_type: type[Operation]) -> Operation | None:
    """`expand_shape %x [[0, 1]] : T into U`, with no `output_shape`. None for the form that xDSL knows."""
    source = parser.parse_unresolved_operand()
    reassociation = parser.parse_attribute()
    if parser.parse_optional_keyword("output_shape"):
        return None
    attributes = _parse_attributes(parser)
    operand = parser.resolve_operand(source, parser.parse_type())
    parser.parse_keyword("into")
    return op_type.create(
        operands=[operand],
        result_types=[parser.parse_type()],
        properties={"reassociation": reassociation},
        attributes=attributes,
    )


def _parse_copy(parser: Parser, op_type: type[Operation]) -> Operation:
    """`memref.copy %x, %y : T to U`, which xDSL reads only in the generic form."""
    operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
    attributes = _parse_attributes(parser)
    start = parser.pos
    source_type = parser.parse_type()
    parser.parse_keyword("to")
    resolved = parser.resolve_operands(operands, [source_type, parser.parse_type()], start)
    return op_type.create(operands=resolved, attributes=attributes)


_PARSERS: dict[str, Callable[[Parser, type[Operation]], Operation | None]] = {
    **{op.name: _parse_three_operands for op in CONV_OPS.values()},
    TransformOp.name: _parse_transform,
    GridwiseGemmOp.name: _parse_gridwise_gemm,
    RockGemmOp.name: _parse_equation,
    "memref.alloc": _parse_newer_alloc,
    "memref.copy": _parse_copy,
    "memref.expand_shape": _parse_older_expand_shape,
    "tensor.expand_shape": _parse_older_expand_shape,
}
