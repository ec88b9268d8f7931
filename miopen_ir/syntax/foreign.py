"""The ops of MLIR's own dialects that xDSL lacks, or cannot read as today's tools print them.

All of linalg's structured ops share one grammar, and so do all of TOSA's ops, so each has one class here.
These classes check only the grammar. The front ends check the rest, and name the ops that they lack.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from miopen_ir.dialect.types import element_type
from miopen_ir.syntax.constants import ConstantParser

OPEN_ATTRIBUTES = ("linalg.", "tosa.")
"""Attributes and types that start like this are kept as text if xDSL does not know them."""

_SEGMENTS = "operandSegmentSizes"
_LINALG_KEYWORDS = ("indexing_maps", "kind", "permutation", "dimensions")
_HAVE_BODIES = ("linalg.generic", "linalg.map", "linalg.reduce")
_TOSA_ENUM_CASES = [
    "PROPAGATE",
    "IGNORE",
    "SINGLE_ROUND",
    "INEXACT_ROUND",
    "DOUBLE_ROUND",
    "NEAREST_NEIGHBOR",
    "BILINEAR",
]


class ForeignOp(Operation):
    """An op with any operands, results and attributes. It prints in the generic form."""

    traits = traits_def()


@cache
def _op_named(name: str, kind: type[ForeignOp]) -> type[ForeignOp]:
    return type(kind.__name__, (kind,), {"name": name})


def _parse_typed_operands(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """`ins(%a, %b : f32, f32)`, which may be absent."""
    if not parser.parse_optional_keyword(keyword):
        return []
    parser.parse_punctuation("(")
    if parser.parse_optional_punctuation(")"):
        return []
    start = parser.pos
    operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    parser.parse_punctuation(")")
    return parser.resolve_operands(operands, types, start)


def _parse_result_types(parser: Parser) -> list[Attribute]:
    listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    if listed is None:
        listed = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    return list(listed)


class _LinalgOp(ForeignOp):
    """`{attributes} ins(...) outs(...) keyword = [...] body -> results`, where most parts may be absent."""

    @classmethod
    def parse(cls, parser: Parser) -> Operation:  # type: ignore[override]
        is_generic = cls.name == "linalg.generic"
        short_body = None
        if cls.name in _HAVE_BODIES and not is_generic and parser.parse_optional_punctuation("{"):
            short_body = parser.parse_identifier(), parser.parse_optional_attr_dict()
            parser.parse_punctuation("}")
        attributes = _parse_linalg_keywords(parser) | parser.parse_optional_attr_dict()
        attributes |= _parse_linalg_keywords(parser)
        inputs, outputs = _parse_typed_operands(parser, "ins"), _parse_typed_operands(parser, "outs")
        if not outputs:
            parser.raise_error(f"expected the `outs` of {cls.name}")
        attributes |= _parse_linalg_keywords(parser)
        if not is_generic or (parser.parse_optional_keyword("attrs") and parser.parse_punctuation("=")):
            attributes |= parser.parse_optional_attr_dict()

        regions = []
        if is_generic:
            regions.append(parser.parse_region())
        elif short_body is not None:
            accumulates = cls.name == "linalg.reduce"
            regions.append(_region_of_one_op(parser, *short_body, [*inputs, *outputs], accumulates))
        elif cls.name in _HAVE_BODIES:
            arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
            regions.append(parser.parse_region(arguments))
        results: list[Attribute] = [value.type for value in outputs if isinstance(value.type, TensorType)]
        if parser.parse_optional_punctuation("->"):
            results = _parse_result_types(parser)
        if is_generic:
            return _generic_op(inputs, outputs, regions[0], results, attributes)
        return cls.create(
            operands=[*inputs, *outputs], result_types=results, properties=attributes, regions=regions
        )

    def print(self, printer: Printer) -> None:
        attributes = self.properties | self.attributes
        attributes.pop(_SEGMENTS, None)
        trailing = {
            name: attributes.pop(name) for name in ("permutation", "dimensions") if name in attributes
        }
        if self.name == "linalg.softmax" and isinstance(
            dim := attributes.pop("dimension", None), IntegerAttr
        ):
            printer.print_string(f" dimension({dim.value.data})")
        if self.name not in _HAVE_BODIES:
            printer.print_op_attributes(attributes)
        first_output = len(self.operands) // 2 if self.name == "linalg.reduce" else -1
        for keyword, operands in (
            ("ins", self.operands[:first_output]),
            ("outs", self.operands[first_output:]),
        ):
            if operands:
                printer.print_string(f" {keyword}(")
                printer.print_list(operands, printer.print_ssa_value)
                printer.print_string(f" : {', '.join(str(value.type) for value in operands)})")
        for name, dims in trailing.items():
            assert isinstance(dims, DenseArrayBase)
            printer.print_string(f" {name} = {list(dims.get_values())}")
        if self.name in _HAVE_BODIES:
            printer.print_op_attributes(attributes)
            printer.print_string(" (")
            printer.print_list(self.regions[0].block.args, printer.print_block_argument)
            printer.print_string(") ")
            printer.print_region(self.regions[0], print_entry_block_args=False)
        elif self.results and not trailing:
            printer.print_string(f" -> {self.results[0].type}")


def _parse_linalg_keywords(parser: Parser) -> dict[str, Attribute]:
    found: dict[str, Attribute] = {}
    if parser.parse_optional_keyword("dimension"):
        with parser.in_parens():
            found["dimension"] = IntegerAttr(parser.parse_integer(), i64)
    while name := parser.parse_optional_keyword_in(_LINALG_KEYWORDS):
        parser.parse_punctuation("=")
        if name in ("permutation", "dimensions"):
            dims = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            found[name] = DenseArrayBase.from_list(i64, dims)
        else:
            found[name] = parser.parse_attribute()
    return found


def _region_of_one_op(
    parser: Parser,
    name: str,
    properties: dict[str, Attribute],
    elements_of: Sequence[SSAValue],
    accumulates: bool,
) -> Region:
    """The body that `{ arith.addf }` is short for. It takes an element of each of `elements_of`."""
    from xdsl.dialects.linalg.ops import YieldOp

    kind = parser.ctx.get_optional_op(name)
    if kind is None:
        parser.raise_error(f"unknown operation '{name}'")
    block = Block(arg_types=[element_type(value.type) for value in elements_of])
    inputs, output = block.args[:-1], block.args[-1]
    operands = [output, *inputs] if accumulates else inputs
    op = kind.create(operands=operands, result_types=[output.type], properties=properties)
    block.add_ops([op, YieldOp(op.results[0])])
    return Region(block)


def _generic_op(
    inputs: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
    body: Region,
    results: Sequence[Attribute],
    attributes: dict[str, Attribute],
) -> Operation:
    """xDSL has this op, but cannot read it with several results."""
    from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
    from xdsl.dialects.linalg.ops import GenericOp

    own = GenericOp.get_irdl_definition().properties
    properties = {name: attributes.pop(name) for name in own if name in attributes}
    if isinstance(kinds := properties.get("iterator_types"), ArrayAttr):
        properties["iterator_types"] = ArrayAttr(
            IteratorTypeAttr(IteratorType(kind.data)) if isinstance(kind, StringAttr) else kind
            for kind in kinds
        )
    properties[_SEGMENTS] = DenseArrayBase.from_list(i32, [len(inputs), len(outputs)])
    return GenericOp.create(
        operands=[*inputs, *outputs],
        result_types=results,
        properties=properties,
        attributes=attributes,
        regions=[body],
    )


class _TosaOp(ForeignOp):
    """`%a, %b {name = value} : (types) -> type`. The newer spelling of an attribute is `name(value)`."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        operands = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        properties: dict[str, Attribute] = {}

        def parse_value() -> Attribute:
            case = parser.parse_optional_keyword_in(_TOSA_ENUM_CASES)
            return parser.parse_attribute() if case is None else StringAttr(case)

        def parse_entry() -> None:
            name = parser.parse_identifier()
            properties[name] = parse_value() if parser.parse_optional_punctuation("=") else UnitAttr()

        while name := parser.parse_optional_identifier():
            is_enum = parser.lexer.input.content.startswith("<", parser.pos)
            with parser.in_angle_brackets() if is_enum else parser.in_parens():
                properties[name] = parse_value()
        parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, parse_entry)
        parser.parse_punctuation(":")
        signature = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands(operands or [], signature.inputs.data, start),
            result_types=signature.outputs.data,
            properties=properties,
        )


class _LoopIndexOp(ForeignOp):
    """`linalg.index`. xDSL allows it only in a `linalg.generic`, but it may also stand in a `linalg.map`."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {"dim": IntegerAttr(parser.parse_integer(), i64), **parser.parse_optional_attr_dict()}
        parser.parse_punctuation(":")
        return cls.create(result_types=[parser.parse_type()], properties=properties)


class _TensorOrBufferOp(ForeignOp):
    """`%x restrict : type to type`. Before MLIR 20, only the memref's type was written.

    xDSL has these ops, but refuses a memref with strides.
    """

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        operand = parser.parse_unresolved_operand()
        properties: dict[str, Attribute] = {}
        while promise := parser.parse_optional_keyword_in(("restrict", "writable", "read_only")):
            properties[promise] = UnitAttr()
        properties |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = result = parser.parse_type()
        if parser.parse_optional_keyword("to"):
            result = parser.parse_type()
        elif isinstance(source, MemRefType):
            tensor = TensorType(source.element_type, source.get_shape())
            source, result = (source, tensor) if cls.name == "bufferization.to_tensor" else (tensor, source)
        operands = parser.resolve_operands([operand], [source], start)
        return cls.create(operands=operands, result_types=[result], properties=properties)


def _parse_memref_global(parser: ConstantParser, kind: type[Operation]) -> Operation:
    properties: dict[str, Attribute] = {
        "sym_visibility": StringAttr(parser.parse_optional_str_literal() or "public"),
        "initial_value": UnitAttr(),
    }
    if parser.parse_optional_keyword("constant"):
        properties["constant"] = UnitAttr()
    properties["sym_name"] = parser.parse_symbol_name()
    parser.parse_punctuation(":")
    properties["type"] = type = parser.parse_type()
    if not isinstance(type, MemRefType):
        parser.raise_error(f"expected a memref, but found {type}")
    if parser.parse_optional_punctuation("=") and not parser.parse_optional_keyword("uninitialized"):
        contents = TensorType(type.element_type, type.get_shape())
        if parser.parse_optional_keyword("dense_resource"):
            properties["initial_value"] = parser.parse_resource(contents)
        else:
            parser.parse_keyword("dense")
            properties["initial_value"] = parser.parse_dense_int_or_fp_elements_attr(contents)
    if parser.parse_optional_keyword("alignment") and parser.parse_punctuation("="):
        properties["alignment"] = IntegerAttr(parser.parse_integer(), i64)
    attributes = parser.parse_optional_attr_dict()
    if "alignment" in attributes:
        properties["alignment"] = attributes.pop("alignment")
    return kind.create(properties=properties, attributes=attributes)


def _parse_select(parser: Parser, kind: type[Operation]) -> Operation:
    """The condition's type is written only if it is not i1."""
    start = parser.pos
    operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    *condition, type = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    resolved = parser.resolve_operands(operands, [*(condition or [i1]), type, type], start)
    return kind.create(operands=resolved, result_types=[type], attributes=attributes)


def _parse_cast(parser: Parser, kind: type[Operation]) -> Operation:
    """xDSL reads the casts to and from integers on scalars only, and `memref.cast` not at all."""
    start = parser.pos
    operand = parser.parse_unresolved_operand()
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    operands = parser.resolve_operands([operand], [parser.parse_type()], start)
    parser.parse_keyword("to")
    return kind.create(operands=operands, result_types=[parser.parse_type()], attributes=attributes)


_INTEGER_CASTS = ("fptosi", "fptoui", "sitofp", "uitofp", "extsi", "extui", "trunci", "index_cast")
_PARSERS = {
    "memref.global": _parse_memref_global,
    "memref.cast": _parse_cast,
    "arith.select": _parse_select,
    **{f"arith.{cast}": _parse_cast for cast in _INTEGER_CASTS},
}


@cache
def _lenient_pad() -> type[Operation]:
    from xdsl.dialects.tensor import PadOp

    class LenientPadOp(PadOp):
        def verify_(self) -> None:
            """Leaves out xDSL's demand that an amount given as an operand makes the result's size a `?`."""
            self.get_irdl_definition().verify(self)

    return LenientPadOp


def op_type(name: str) -> type[Operation] | None:
    """The class for the op of this name. None means that xDSL's own is the right one."""
    dialect = name.partition(".")[0]
    if name == "linalg.index":
        return _op_named(name, _LoopIndexOp)
    if dialect == "linalg" and name not in ("linalg.generic", "linalg.yield"):
        return _op_named(name, _LinalgOp)
    if dialect == "tosa" and name not in ("tosa.cond_if", "tosa.yield"):
        return _op_named(name, _TosaOp)
    if name in ("bufferization.to_tensor", "bufferization.to_buffer", "bufferization.to_memref"):
        return _op_named(name, _TensorOrBufferOp)
    if name == "tensor.pad":
        return _lenient_pad()
    return None


def parse_custom_form(parser: ConstantParser, kind: type[Operation]) -> Operation | None:
    """Parses an op that xDSL has, but cannot read in every form. None if it is no such op."""
    if kind.name == "linalg.generic":
        return _op_named(kind.name, _LinalgOp).parse(parser)
    return _PARSERS[kind.name](parser, kind) if kind.name in _PARSERS else None


def drop_implied_body(op: Operation) -> None:
    """In the generic form, a named linalg op spells out the body that its name implies. Nothing reads it."""
    if isinstance(op, _LinalgOp) and op.name not in _HAVE_BODIES:
        for region in op.regions:
            op.detach_region(region).erase()


def relaxed(op: Operation) -> Operation:
    """The op itself, or its like without a verifier if it is an `arith` op on tensors, as xDSL refuses most.

    The op has no parent yet.
    """
    if not op.name.startswith("arith.") or not any(isinstance(x.type, TensorType) for x in op.operands):
        return op
    operands, results = tuple(op.operands), op.result_types
    if isinstance(op, arith.CmpfOp | arith.CmpiOp) and isinstance(compared := operands[0].type, TensorType):
        results = [TensorType(i1, compared.get_shape())]
    op.operands = ()
    return _op_named(op.name, ForeignOp).create(
        operands=operands, result_types=results, properties=op.properties, attributes=op.attributes
    )
