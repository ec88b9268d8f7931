"""The loop level: loads and stores on views, inside `scf` loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType, MemRefType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, attr_def, irdl_op_definition, operand_def, result_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.coordinates import COORDINATES, CoordinateParser, print_coordinates, verify_coordinates
from miopen_ir.dialect.kernel import VECTOR_WIDTHS, verify_in_launch
from miopen_ir.dialect.views import verify_readable, verify_writable


class ViewAccessOp(IRDLOperation):
    """Touches one element of a view for each value of `lane` in its coordinates."""

    view = operand_def(MemRefType)
    coordinates = attr_def(COORDINATES)
    """The place in the view, in terms of `lane` and the index operands."""

    def verify_place(self, symbols: Sequence[SSAValue]) -> None:
        verify_in_launch(self)
        verify_coordinates(self.coordinates.data, 1, symbols, len(types.shape_of(self.view)))

    def verify_value(self, value: SSAValue) -> None:
        wanted = types.dtype_of(self.view).accumulator
        if types.dtype_of(value) != wanted or types.lanes_of(value) not in VECTOR_WIDTHS:
            raise VerifyException(
                f"{self.view.type} is accessed as {VECTOR_WIDTHS} lanes of {wanted}, not {value.type}"
            )

    def print_place(self, printer: Printer, symbols: tuple[SSAValue, ...], *values: SSAValue) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.view)
        print_coordinates(printer, self.coordinates.data, symbols, lane=True)
        printer.print_op_attributes(self.attributes, reserved_attr_names=["coordinates"])
        printer.print_string(" : " + ", ".join(str(value.type) for value in (self.view, *values)))


def _parse_place(parser: Parser) -> tuple[SSAValue, list[SSAValue], dict[str, Attribute]]:
    view = parser.parse_unresolved_operand()
    coordinates = CoordinateParser(parser)
    attributes = parser.parse_optional_attr_dict() | {"coordinates": coordinates.attribute(1)}
    parser.parse_punctuation(":")
    return parser.resolve_operand(view, parser.parse_type()), coordinates.symbols, attributes


@irdl_op_definition
class LoadOp(ViewAccessOp):
    """Reads a scalar or a vector, widened to f32 or i32.

    %b = miopen.load %view[%k, %n * 8 + lane] : memref<36x32xf16>, vector<8xf32>
    """

    name = "miopen.load"
    view = operand_def(MemRefType)
    symbols = var_operand_def(IndexType)
    result = result_def()

    def verify_(self) -> None:
        self.verify_place(self.symbols)
        self.verify_value(self.result)
        verify_readable(self.view, "the view")

    def print(self, printer: Printer) -> None:
        self.print_place(printer, self.symbols, self.result)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        view, symbols, attributes = _parse_place(parser)
        parser.parse_punctuation(",")
        return cls.create(
            operands=[view, *symbols], result_types=[parser.parse_type()], attributes=attributes
        )


@irdl_op_definition
class StoreOp(ViewAccessOp):
    """Writes a scalar or a vector, through the view's epilogue, rounded to the view's type.

    miopen.store %c, %view[%m, %n * 8 + lane] : memref<8x32xf16>, vector<8xf32>
    """

    name = "miopen.store"
    view = operand_def(MemRefType)
    value = operand_def()
    symbols = var_operand_def(IndexType)

    def verify_(self) -> None:
        self.verify_place(self.symbols)
        self.verify_value(self.value)
        verify_writable(self.view, "the view")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.value)
        printer.print_string(",")
        self.print_place(printer, self.symbols, self.value)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        view, symbols, attributes = _parse_place(parser)
        parser.parse_punctuation(",")
        stored = parser.resolve_operand(value, parser.parse_type())
        return cls.create(operands=[view, stored, *symbols], attributes=attributes)


@irdl_op_definition
class PrefetchOp(ViewAccessOp):
    """Hints that an element will soon be needed. It never changes a result, wherever it points.

    miopen.prefetch %view[%m, %n + 16] : memref<8x32xf32>
    """

    name = "miopen.prefetch"
    view = operand_def(MemRefType)
    symbols = var_operand_def(IndexType)

    def verify_(self) -> None:
        self.verify_place(self.symbols)

    def print(self, printer: Printer) -> None:
        self.print_place(printer, self.symbols)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        view, symbols, attributes = _parse_place(parser)
        return cls.create(operands=[view, *symbols], attributes=attributes)
