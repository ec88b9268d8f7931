"""The flat level: 1-D buffers, integer offsets and explicit predicates. The emitter takes nothing else.

Arithmetic and loops are `arith`, `vector` and `scf`. The ops here are what those lack for vectors.
A kernel has hundreds of some of them. Those call `Operation.__init__`, which is twice as fast as IRDL's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import ArrayAttr, IndexType, MemRefType, VectorType, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import FLAG, INTEGER, INTEGERS, STRINGS, plain, plain_list
from miopen_ir.dialect.kernel import VECTOR_WIDTHS, verify_in_launch
from miopen_ir.dialect.sizes import INTEGER_OR_SIZE
from miopen_ir.dialect.types import INDEX, dtype_of, element_type, lanes_of, shape_of, with_lanes
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import span
from miopen_ir.support.memo import memoized


@irdl_op_definition
class FlattenOp(IRDLOperation):
    """A buffer's memory as one dimension, from its start to its highest address.

    %flat = miopen.flatten %input : memref<2x4x8xf32> to memref<64xf32>
    """

    name = "miopen.flatten"
    source = operand_def(MemRefType)
    result = result_def(MemRefType)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def __init__(self, source: SSAValue) -> None:
        super().__init__(operands=[source], result_types=[self._flat_type(source)])

    @staticmethod
    def _flat_type(source: SSAValue) -> MemRefType:
        return types.memref([span(shape_of(source), *types.strides_of(source))], dtype_of(source))

    def verify_(self) -> None:
        if self.result.type != self._flat_type(self.source):
            raise VerifyException(f"{self.source.type} flattens to {self._flat_type(self.source)}")


def unflattened(value: SSAValue) -> SSAValue:
    """The buffer that `value` is the flat form of, or else `value` itself."""
    owner = value.owner
    return owner.source if type(owner) is FlattenOp else value


class BufferAccessOp(IRDLOperation):
    """Lane i is at `offset + stride * i`, or at `offset[i]`. Only lanes that `if` and `mask` allow count."""

    buffer = operand_def(MemRefType)
    offset = operand_def()
    lane_stride = opt_attr_def(INTEGER, attr_name="stride")
    """The distance from one lane to the next, in elements. The default is 1."""
    clause_names = opt_attr_def(STRINGS, attr_name="clauses")
    """Which of the optional operands `if`, `mask` and `else` are there, in order."""
    aligned = opt_attr_def(FLAG)
    """The offset is a multiple of the number of lanes."""

    @property
    def stride(self) -> int:
        stride = plain(self.lane_stride)
        return 1 if stride is None else stride

    @property
    def clauses(self) -> dict[str, SSAValue]:
        names = plain_list(self.clause_names)
        return dict(zip(names, list(self.operands)[-len(names) :])) if names else {}

    @staticmethod
    def attributes_for(stride: int, clauses: Sequence[str]) -> dict[str, Attribute]:
        attributes: dict[str, Attribute] = {"stride": types.i64(stride)} if stride != 1 else {}
        return attributes | ({"clauses": types.string_array(clauses)} if clauses else {})

    def fits_buffer(self, dtype: DType) -> bool:
        return dtype is dtype_of(self.buffer)

    def verify_access(self, value: SSAValue, extras: Sequence[SSAValue], allowed: Sequence[str]) -> None:
        verify_in_launch(self)
        lanes, names = lanes_of(value), plain_list(self.clause_names)
        if (
            len(shape_of(self.buffer)) != 1
            or not self.fits_buffer(dtype_of(value))
            or lanes not in VECTOR_WIDTHS
        ):
            raise VerifyException(f"{value.type} cannot be accessed in {self.buffer.type}")
        if self.offset.type not in (INDEX, with_lanes(INDEX, lanes)) or (
            lanes_of(self.offset) > 1 and self.stride != 1
        ):
            raise VerifyException(
                f"the offset must be an index, or one for each lane with no stride: {self.offset.type}"
            )
        if len(names) != len(extras) or names != [name for name in allowed if name in names]:
            raise VerifyException(f"the clauses {names} must be among {list(allowed)}, with one operand each")
        for name, operand in self.clauses.items():
            if operand.type != _clause_type(name, value.type, lanes):
                raise VerifyException(
                    f"'{name}' must be {_clause_type(name, value.type, lanes)}, not {operand.type}"
                )

    def print_access(self, printer: Printer, value: SSAValue) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.buffer)
        with printer.in_square_brackets():
            printer.print_ssa_value(self.offset)
        if self.stride != 1:
            printer.print_string(f" stride {self.stride}")
        for name, operand in self.clauses.items():
            printer.print_string(f" {name} ")
            printer.print_ssa_value(operand)
        printer.print_op_attributes(self.attributes, reserved_attr_names=["stride", "clauses"])
        printer.print_string(f" : {self.buffer.type}[{self.offset.type}], {value.type}")

    @classmethod
    def parse_access(
        cls, parser: Parser
    ) -> tuple[list[SSAValue], list[SSAValue], Attribute, dict[str, Attribute]]:
        buffer = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            offset = parser.parse_unresolved_operand()
        stride = parser.parse_integer() if parser.parse_optional_keyword("stride") else 1
        clauses = {
            name: parser.parse_unresolved_operand()
            for name in ("if", "mask", "else")
            if parser.parse_optional_keyword(name)
        }
        attributes = parser.parse_optional_attr_dict() | cls.attributes_for(stride, list(clauses))
        parser.parse_punctuation(":")
        place: list[SSAValue] = [parser.resolve_operand(buffer, parser.parse_type())]
        with parser.in_square_brackets():
            place.append(parser.resolve_operand(offset, parser.parse_type()))
        parser.parse_punctuation(",")
        value = parser.parse_type()
        lanes = value.element_count() if isinstance(value, VectorType) else 1
        extras = [
            parser.resolve_operand(use, _clause_type(name, value, lanes)) for name, use in clauses.items()
        ]
        return place, extras, value, attributes


def _clause_type(name: str, value: Attribute, lanes: int) -> Attribute:
    return {"if": i1, "mask": with_lanes(i1, lanes), "else": value}[name]


@irdl_op_definition
class BufferLoadOp(BufferAccessOp):
    """Reads lanes from a flat buffer. Those that `if` or `mask` rule out come from `else`, or are zero.

    Lane i is at `offset + stride * i`, or at `offset[i]`. Nothing outside the buffer is touched.

        %v = miopen.buffer_load %flat[%at] stride 2 if %ok mask %inside : memref<64xf32>[index], vector<8xf32>
    """

    name = "miopen.buffer_load"
    buffer = operand_def(MemRefType)
    offset = operand_def()
    extras = var_operand_def()
    result = result_def()
    row_pointer = opt_attr_def(FLAG)
    """Asks for an offset `row + k` to be written as a pointer to the row, with the subscript `k`."""
    reinterpret = opt_attr_def(FLAG)
    """Reads the buffer as an array of the result's type. The offset counts those elements."""

    def verify_(self) -> None:
        self.verify_access(self.result, self.extras, ("if", "mask", "else"))

    def fits_buffer(self, dtype: DType) -> bool:
        return (
            dtype.itemsize >= dtype_of(self.buffer).itemsize
            if self.reinterpret
            else super().fits_buffer(dtype)
        )

    def print(self, printer: Printer) -> None:
        self.print_access(printer, self.result)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        place, extras, value, attributes = cls.parse_access(parser)
        return cls.create(operands=[*place, *extras], result_types=[value], attributes=attributes)


@irdl_op_definition
class BufferStoreOp(BufferAccessOp):
    """Writes the lanes that `if` and `mask` allow to a flat buffer, and touches nothing else.

    miopen.buffer_store %v, %flat[%at] mask %inside : memref<64xf32>[index], vector<8xf32>
    """

    name = "miopen.buffer_store"
    buffer = operand_def(MemRefType)
    offset = operand_def()
    value = operand_def()
    extras = var_operand_def()

    def verify_(self) -> None:
        self.verify_access(self.value, self.extras, ("if", "mask"))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.value)
        printer.print_string(",")
        self.print_access(printer, self.value)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        stored = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        place, extras, value, attributes = cls.parse_access(parser)
        return cls.create(
            operands=[*place, parser.resolve_operand(stored, value), *extras], attributes=attributes
        )


@irdl_op_definition
class BufferPrefetchOp(IRDLOperation):
    """Hints that the element at an offset will soon be needed. The offset may lie outside the buffer."""

    name = "miopen.buffer_prefetch"
    buffer = operand_def(MemRefType)
    offset = operand_def(IndexType)
    assembly_format = "$buffer `[` $offset `]` attr-dict `:` type($buffer)"


class LanewiseOp(IRDLOperation):
    """A pure op from one scalar or vector to another with as many lanes."""

    operand = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        if lanes_of(self.operand) != lanes_of(self.result) or lanes_of(self.result) not in VECTOR_WIDTHS:
            raise VerifyException(
                f"{self.operand.type} and {self.result.type} need the same {VECTOR_WIDTHS} lanes"
            )


@irdl_op_definition
class InRangeOp(LanewiseOp):
    """Tests `low <= x < high` on each lane. A bound that is left out holds.

    %inside = miopen.in_range %row {high = 56, low = 0} : vector<8xindex> to vector<8xi1>
    """

    name = "miopen.in_range"
    low = opt_attr_def(INTEGER_OR_SIZE)
    """The least value inside the range."""
    high = opt_attr_def(INTEGER_OR_SIZE)
    """The first value above the range."""
    assembly_format = "$operand attr-dict `:` type($operand) `to` type($result)"

    def __init__(self, operand: SSAValue, low: int | None, high: int | None) -> None:
        bounds = {name: types.i64(at) for name, at in (("low", low), ("high", high)) if at is not None}
        Operation.__init__(
            self, operands=[operand], result_types=[with_lanes(i1, lanes_of(operand))], attributes=bounds
        )

    @property
    def bounds(self) -> tuple[int | None, int | None]:
        return plain(self.low), plain(self.high)

    def verify_(self) -> None:
        super().verify_()
        if (element_type(self.operand.type), element_type(self.result.type)) != (INDEX, i1):
            raise VerifyException("in_range takes indices and gives i1")
        if self.bounds == (None, None):
            raise VerifyException("in_range needs 'low', 'high' or both")


@irdl_op_definition
class ConvertOp(LanewiseOp):
    """Widens a stored type to f32 or i32, or rounds back to nearest even.

    fp8 and bf8 have no infinity: a value that is too large saturates, and an infinity becomes NaN. i8 wraps.
    The op also converts between i32 and f32. An f32 is cut toward zero, and must lie within the range of i32.

        %wide = miopen.convert %raw : vector<8xbf16> to vector<8xf32>
    """

    name = "miopen.convert"
    assembly_format = "$operand attr-dict `:` type($operand) `to` type($result)"

    def __init__(self, operand: SSAValue, dtype: DType) -> None:
        super().__init__(
            operands=[operand], result_types=[with_lanes(types.ELEMENT_TYPES[dtype], lanes_of(operand))]
        )

    def verify_(self) -> None:
        super().verify_()
        source, target = dtype_of(self.operand), dtype_of(self.result)
        pairs = ({source, source.accumulator}, {target, target.accumulator}, {DType.F32, DType.I32})
        if source == target or {source, target} not in pairs:
            raise VerifyException(f"cannot convert {source} to {target}")


@irdl_op_definition
class LanesOp(IRDLOperation):
    """The vector 0, 1, 2, ...

    %lane = miopen.lanes : vector<8xindex>
    """

    name = "miopen.lanes"
    result = result_def(VectorType[IndexType])
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@memoized
def _picks_attribute(*picks: int) -> Attribute:
    return ArrayAttr([types.i64(pick) for pick in picks])


@irdl_op_definition
class ShuffleOp(IRDLOperation):
    """Picks lanes from its operands, scalars or vectors, which are counted through as one.

    %low = miopen.shuffle %a, %b {picks = [0, 4, 1, 5]} : vector<4xf32>, vector<4xf32> to vector<4xf32>
    """

    name = "miopen.shuffle"
    sources = var_operand_def()
    result = result_def()
    picks = attr_def(INTEGERS)
    """For each lane of the result, the lane of the operands that it takes."""
    traits = traits_def(Pure())
    assembly_format = "$sources attr-dict `:` type($sources) `to` type($result)"

    def __init__(self, sources: Sequence[SSAValue], picks: Sequence[int]) -> None:
        result = with_lanes(element_type(sources[0].type), len(picks))
        attributes = {"picks": _picks_attribute(*picks)}
        Operation.__init__(self, operands=sources, result_types=[result], attributes=attributes)

    def verify_(self) -> None:
        picks, available = plain_list(self.picks), sum(map(lanes_of, self.sources))
        if any(dtype_of(source) != dtype_of(self.result) for source in self.sources):
            raise VerifyException("a shuffle keeps its element type")
        if len(picks) != lanes_of(self.result) or not all(0 <= pick < available for pick in picks):
            raise VerifyException(
                f"the picks {picks} must be {lanes_of(self.result)} of the {available} lanes"
            )


@irdl_op_definition
class SelectOp(IRDLOperation):
    """Takes each lane from `chosen` where the condition holds, and from `other` elsewhere.

    %y = miopen.select %mask, %x, %zero : vector<8xi1>, vector<8xf32>
    """

    name = "miopen.select"
    VALUE: ClassVar = VarConstraint("VALUE", AnyAttr())
    condition = operand_def()
    chosen = operand_def(VALUE)
    other = operand_def(VALUE)
    result = result_def(VALUE)
    traits = traits_def(Pure())
    assembly_format = "$condition `,` $chosen `,` $other attr-dict `:` type($condition) `,` type($result)"

    def __init__(self, condition: SSAValue, chosen: SSAValue, other: SSAValue) -> None:
        Operation.__init__(self, operands=[condition, chosen, other], result_types=[chosen.type])

    def verify_(self) -> None:
        if self.condition.type not in (i1, with_lanes(i1, lanes_of(self.result))):
            raise VerifyException(f"the condition must be i1, or one i1 for each lane: {self.condition.type}")
        if self.result.type != INDEX and dtype_of(self.result) is not dtype_of(self.result).accumulator:
            raise VerifyException(f"select takes f32, i32 or an index, not {self.result.type}")
