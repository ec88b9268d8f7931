"""Run-time sizes in the IR.

A type shows such a size as `?`, and says in `#miopen.sizes` which formula each `?` stands for:

    memref<?x64x?xf32, #miopen.sizes<"n[8]", "(w[56]+1)//2">>

So two types are equal only if their sizes are, and no pass has to trace a size back to where it came from.
A plain `?` gets its formula from the first pass that lowers it; see `naming_sizes.py`.
 `model/size_text.py` describes the text.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar, cast

from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, UnitAttr, VectorType
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    attr_def,
    base,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.declarations import FLAG, Expected, list_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.size_text import parse_size
from miopen_ir.model.sizes import is_dynamic, lowest, text_of


def read_size(parser: AttrParser) -> int:
    """Parses a whole number, or a run-time size in quotes."""
    start, text = parser.pos, parser.parse_optional_str_literal()
    if text is None:
        return parser.parse_integer(allow_boolean=False)
    try:
        return parse_size(text)
    except ArgumentError as error:
        parser.raise_error(str(error), start)


def spell_sizes(sizes: Iterable[int]) -> str:
    """What `read_size` reads, with commas between."""
    return ", ".join(f'"{text_of(size)}"' if is_dynamic(size) else str(size) for size in sizes)


@irdl_attr_definition
class SizeAttr(Data[int]):
    """A run-time size in the place of an integer attribute: `#miopen.size<"(n[8]+3)//4">`."""

    name = "miopen.size"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return read_size(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{spell_sizes([self.data])}>")


@irdl_attr_definition
class SizesAttr(Data[tuple[int, ...]]):
    """The formula of each `?` of a memref or a tensor: `#miopen.sizes<"n[8]", "h[56]">`."""

    name = "miopen.sizes"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...]:
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, lambda: read_size(parser)))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{spell_sizes(self.data)}>")


SIZE: Expected[SizeAttr] = Expected("a #miopen.size", SizeAttr)
SIZES: Expected[ArrayAttr[SizeAttr]] = list_of(SizeAttr, "#miopen.size")
# `plain` reads both kinds alike, so the type checker need not tell them apart.
INTEGER_OR_SIZE = cast(
    Expected[IntegerAttr],
    Expected(
        "an integer or a #miopen.size", Attribute, lambda found: isinstance(found, IntegerAttr | SizeAttr)
    ),
)


@irdl_op_definition
class SizeOp(IRDLOperation):
    """A run-time size as an index. Coordinates may be multiplied and divided by it, as by a constant.

    %pixels = miopen.run_time_size #miopen.size<"h[56]*w[56]">
    """

    name = "miopen.run_time_size"
    value = attr_def(SIZE)
    """The formula."""
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$value attr-dict"


@irdl_op_definition
class DivideBySizeOp(IRDLOperation):
    """Divides an index, or each lane of one, by a run-time size. The index must not be negative.

    %row = miopen.divide_by_size %pixel {divisor = #miopen.size<"w[56]">} : vector<8xindex>
    """

    name = "miopen.divide_by_size"
    INDICES: ClassVar = VarConstraint("INDICES", base(IndexType) | VectorType.constr(base(IndexType)))
    operand = operand_def(INDICES)
    result = result_def(INDICES)
    divisor = attr_def(SIZE)
    """It is at least 1."""
    remainder = opt_attr_def(FLAG)
    """Gives the remainder in place of the quotient."""
    traits = traits_def(Pure())
    assembly_format = "$operand attr-dict `:` type($result)"

    def __init__(self, operand: SSAValue, divisor: int, remainder: bool) -> None:
        attributes = {"divisor": SizeAttr(divisor), "remainder": UnitAttr() if remainder else None}
        super().__init__(operands=[operand], result_types=[operand.type], attributes=attributes)

    def verify_(self) -> None:
        if lowest(self.divisor.data) < 1:
            raise VerifyException(f"the divisor {self.divisor.data} must be at least 1")
