"""The blockwise and threadwise levels: what one work-group and one work-item do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import partial
from math import prod
from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, StringAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import PARAMS
from miopen_ir.dialect.coordinates import COORDINATES, CoordinateParser, print_coordinates, verify_coordinates
from miopen_ir.dialect.declarations import FLAG, INTEGER, INTEGERS, STRING, Expected, one_of, plain
from miopen_ir.dialect.gemm import ProductOp, TransferOp
from miopen_ir.dialect.matrices import MATRIX
from miopen_ir.dialect.sizes import INTEGER_OR_SIZE, SIZES
from miopen_ir.dialect.types import INDEX, shape_of
from miopen_ir.instructions import INSTRUCTIONS, Scope
from miopen_ir.model.dtypes import DType

VECTOR_WIDTHS = (1, 2, 4, 8, 16)
MAX_UNROLLED_STEPS = 2**15
MAX_STEPS_PER_TRIP = 64


class MemorySpace(StrEnum):
    LOCAL = "local"
    PRIVATE = "private"


class GemmAxis(StrEnum):
    G = "g"
    M = "m"
    N = "n"
    K = "k"


_POSITIVE: Expected[IntegerAttr] = Expected("a positive integer", IntegerAttr, lambda found: plain(found) > 0)
_LANES: Expected[IntegerAttr] = Expected(
    f"one of {VECTOR_WIDTHS}", IntegerAttr, lambda found: plain(found) in VECTOR_WIDTHS
)


class KernelCallOp(IRDLOperation):
    """An op that becomes one launch of the launch plan."""

    arguments = var_operand_def()
    kernel = opt_attr_def(STRING)
    """The kernel's name in the source."""
    prepare = opt_attr_def(FLAG)
    """It depends only on constant arguments, so a host may run it once and keep what it wrote."""


@irdl_op_definition
class LaunchOp(KernelCallOp):
    """One kernel, run by `grid_size` work-groups of `block_size` items. Launches run in order.

    Its body uses the function's values directly. The passes that get ready to emit list those as
    `arguments(...)` before the attributes.

    miopen.launch "conv2d_0" (%group, %item) {block_size = 1, grid_size = 8} { ... }
    """

    name = "miopen.launch"
    label = attr_def(STRING)
    """The kernel is named after this."""
    grid_size = attr_def(INTEGER_OR_SIZE)
    """The number of work-groups."""
    block_size = attr_def(INTEGER)
    """The number of items in each work-group."""
    params = opt_attr_def(PARAMS)
    """The schedule and the tiles by which the blockwise ops inside are lowered."""
    index_bits = opt_attr_def(INTEGER)
    """The width of index arithmetic, 32 or 64."""
    scalar_index_bits = opt_attr_def(INTEGER)
    """If 64, indices that are not vectors have 64 bits, whatever `index_bits` says."""
    written = opt_attr_def(INTEGERS)
    """The positions of the arguments that the kernel writes."""
    sizes = opt_attr_def(SIZES)
    """The run-time sizes that the kernel takes after its arguments."""
    conditions = opt_attr_def(SIZES)
    """The kernel is right only at sizes where none of these is negative."""
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def __init__(self, label: str, grid_size: int, block_size: int) -> None:
        block = Block(arg_types=[INDEX, INDEX])
        block.args[0].name_hint, block.args[1].name_hint = "group", "item"
        sizes = {"grid_size": types.i32(grid_size), "block_size": types.i32(block_size)}
        super().__init__(
            operands=[[]], attributes={"label": StringAttr(label), **sizes}, regions=[Region(block)]
        )

    @property
    def extents(self) -> tuple[int, int]:
        """The number of work-groups, and the number of items in each."""
        return plain(self.grid_size), plain(self.block_size)

    @property
    def ids(self) -> tuple[BlockArgument, ...]:
        return self.body.block.args

    def verify_(self) -> None:
        if [value.type for value in self.ids] != [INDEX, INDEX]:
            raise VerifyException("a launch takes two indices: the group and the item")
        if any(extent < 1 for extent in self.extents):
            raise VerifyException("grid_size and block_size must be at least 1")
        if enclosing_launch(self):
            raise VerifyException("launches cannot be nested")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.label} ")
        with printer.in_parens():
            printer.print_list(self.ids, printer.print_ssa_value)
        if self.arguments:
            printer.print_string(" arguments")
            with printer.in_parens():
                printer.print_list(self.arguments, partial(_print_argument, printer))
        printer.print_op_attributes(self.attributes, reserved_attr_names=["label"])
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label = StringAttr(parser.parse_str_literal())
        ids = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parser.parse_argument(expect_type=False).resolve(INDEX)
        )
        arguments = []
        if parser.parse_optional_keyword("arguments"):
            arguments = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, partial(_parse_argument, parser)
            )
        attributes = parser.parse_optional_attr_dict() | {"label": label}
        return cls.create(operands=arguments, attributes=attributes, regions=[parser.parse_region(ids)])


def _print_argument(printer: Printer, value: SSAValue) -> None:
    printer.print_ssa_value(value)
    printer.print_string(f" : {value.type}")


def _parse_argument(parser: Parser) -> SSAValue:
    use = parser.parse_unresolved_operand()
    parser.parse_punctuation(":")
    return parser.resolve_operand(use, parser.parse_type())


@irdl_op_definition
class RelaunchOp(KernelCallOp):
    """Runs the kernel of an earlier launch again, with these values in the place of its `arguments`.

    miopen.relaunch(%w2, %y, %z) {kernel = "conv2d_0"} : memref<8x8xf32>, memref<8x9xf32>, memref<8x9xf32>
    """

    name = "miopen.relaunch"
    assembly_format = "`` `(` $arguments `)` attr-dict (`:` type($arguments)^)?"

    def __init__(self, kernel: StringAttr, arguments: Sequence[SSAValue]) -> None:
        super().__init__(operands=[arguments], attributes={"kernel": kernel})

    def verify_(self) -> None:
        if self.kernel is None:
            raise VerifyException("a relaunch needs the name of a 'kernel'")


def enclosing_launch(op: Operation) -> LaunchOp | None:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, LaunchOp):
        parent = parent.parent_op()
    return parent


def verify_in_launch(op: Operation) -> None:
    if enclosing_launch(op) is None:
        raise VerifyException(f"{op.name} belongs inside a miopen.launch")


@irdl_op_definition
class AllocOp(IRDLOperation):
    """A staging buffer: `local` is shared by a work-group, and `private` belongs to one item.

    %panel = miopen.alloc "local" : memref<256x48xf32>
    """

    name = "miopen.alloc"
    space = attr_def(one_of(MemorySpace, called="the space"))
    """Where the buffer lives."""
    result = result_def(MemRefType)
    assembly_format = "$space attr-dict `:` type($result)"

    def __init__(self, space: str, shape: Sequence[int], dtype: DType) -> None:
        super().__init__(result_types=[types.memref(shape, dtype)], attributes={"space": StringAttr(space)})

    def verify_(self) -> None:
        verify_in_launch(self)
        types.dtype_of(self.result)
        if (
            not types.is_static(self.result)
            or 0 in shape_of(self.result)
            or self.result.type != types.memref(shape_of(self.result), types.dtype_of(self.result))
        ):
            raise VerifyException(f"{self.result.type} must be packed, with static sizes of at least 1")


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """Waits for every item of the work-group, and makes their writes to local memory visible."""

    name = "miopen.barrier"
    assembly_format = "attr-dict"

    def verify_(self) -> None:
        verify_in_launch(self)


@irdl_op_definition
class IndexOp(IRDLOperation):
    """Names an index expression.

    %row = miopen.index [%group floordiv 4]
    """

    name = "miopen.index"
    symbols = var_operand_def(IndexType)
    coordinates = attr_def(COORDINATES)
    """The expression, in terms of the operands."""
    result = result_def(IndexType)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        verify_in_launch(self)
        verify_coordinates(self.coordinates.data, 0, self.symbols, 1)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_coordinates(printer, self.coordinates.data, self.symbols, lane=False)
        printer.print_op_attributes(self.attributes, reserved_attr_names=["coordinates"])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        found = CoordinateParser(parser)
        attributes = parser.parse_optional_attr_dict() | {"coordinates": found.attribute(0)}
        return cls.create(operands=found.symbols, result_types=[INDEX], attributes=attributes)


class BlockwiseOp(IRDLOperation):
    """An op whose work is shared out among the items of a work-group."""

    items = opt_attr_def(INTEGERS)
    """On a GPU: the rows and columns of the grid of work-items that is laid over the block."""
    runs = opt_attr_def(INTEGERS)
    """On a GPU: the rows and columns of the box that each item takes."""
    along = opt_attr_def(INTEGER)
    """On a GPU: the dimension, 1 or 2, along which neighbouring items and the lanes of a vector lie."""
    waves = opt_attr_def(INTEGERS)
    """On a GPU: the rows and columns of a grid of wave tiles. `items` and `runs` then cover one such tile."""


@irdl_op_definition
class BlockwiseCopyOp(TransferOp, BlockwiseOp):
    """The work-group copies a view together. The launch's `params` say how it shares out the work.

    miopen.blockwise_copy %window to %panel : memref<16x64xf16> to memref<16x64xf32>
    """

    name = "miopen.blockwise_copy"
    matrix = opt_attr_def(MATRIX)
    """Transforms the planes along the first dimension, as the matrices of `miopen.gemm` do."""

    def verify_(self) -> None:
        verify_in_launch(self)
        super().verify_()


class KernelProductOp(ProductOp):
    """A product inside a kernel. While it runs, it may prefetch the views `ahead`."""

    a = operand_def(MemRefType)
    b = operand_def(MemRefType)
    c = operand_def(MemRefType)
    ahead = var_operand_def(MemRefType)
    accumulate = opt_attr_def(FLAG)
    """Adds the product to C, instead of replacing C."""
    max_run = opt_attr_def(_POSITIVE)
    """Marks part of a long sum: a loop over k adds at most this many products in a row, and adds C last."""
    assembly_format = (
        "$c `=` $a `*` $b (`ahead` `(` $ahead^ `:` type($ahead) `)`)? attr-dict "
        "`:` type($c) `=` type($a) `*` type($b)"
    )

    def __init__(
        self,
        a: SSAValue,
        b: SSAValue,
        c: SSAValue,
        attributes: Mapping[str, Attribute | None],
        ahead: Sequence[SSAValue] = (),
    ) -> None:
        IRDLOperation.__init__(self, operands=[a, b, c, ahead], attributes=attributes)

    def verify_ahead(self, rank: int) -> None:
        for view in self.ahead:
            if len(shape_of(view)) != rank or not types.is_static(view):
                raise VerifyException(f"a view ahead needs {rank} static dimensions here, but is {view.type}")


@irdl_op_definition
class BlockwiseGemmOp(KernelProductOp, BlockwiseOp):
    """The work-group multiplies two staged blocks.

    The views `ahead` are prefetched meanwhile, bit by bit.
    """

    name = "miopen.blockwise_gemm"

    def verify_(self) -> None:
        verify_in_launch(self)
        super().verify_()
        self.verify_ahead(3)


class ThreadwiseOp(IRDLOperation):
    """An op that one work-item does by itself, in vectors."""

    lanes = attr_def(_LANES)
    """The number of elements in a vector."""
    unroll = opt_attr_def(FLAG)
    """Unrolls the op completely, so that no loop is left."""

    def verify_whole_vectors(self, extent: int) -> None:
        if extent % plain(self.lanes):
            raise VerifyException(f"{plain(self.lanes)} lanes do not divide the extent {extent}")

    def verify_unrolled_size(self, elements: int) -> None:
        if (steps := elements // plain(self.lanes)) > MAX_UNROLLED_STEPS:
            raise VerifyException(f"it unrolls into {steps} steps, past the limit of {MAX_UNROLLED_STEPS}")


@irdl_op_definition
class ThreadwiseCopyOp(TransferOp, ThreadwiseOp):
    """One item copies a view, in vectors.

    If loads and stores run along different dimensions, squares of elements are transposed in registers.
    """

    name = "miopen.threadwise_copy"
    MATRIX_POWER: ClassVar[int] = 1
    read_dim = attr_def(INTEGER)
    """The dimension along which the lanes of a load lie."""
    write_dim = attr_def(INTEGER)
    """The dimension along which the lanes of a store lie."""
    matrix = opt_attr_def(MATRIX)
    """Multiplies the source along its first dimension."""

    def verify_(self) -> None:
        verify_in_launch(self)
        super().verify_()
        shape = shape_of(self.source)
        read_dim, write_dim = plain(self.read_dim), plain(self.write_dim)
        for name, dim in (("read_dim", read_dim), ("write_dim", write_dim)):
            if not 0 <= dim < len(shape):
                raise VerifyException(f"'{name}' must be one of the {len(shape)} dimensions, but is {dim}")
            self.verify_whole_vectors(shape[dim])
        if self.matrix is not None and (read_dim == 0 or read_dim != write_dim):
            raise VerifyException("with a matrix, loads and stores run along one dimension after the first")
        if self.unroll:
            self.verify_unrolled_size(prod(shape))


@irdl_op_definition
class ThreadwiseGemmOp(KernelProductOp, ThreadwiseOp):
    """One item multiplies, with all of C in registers. What remains is a loop over k.

    Each element of the views `ahead` is prefetched in the course of that loop.
    """

    name = "miopen.threadwise_gemm"
    vector = attr_def(one_of(GemmAxis))
    """The axis along which the lanes of a vector lie."""
    steps = opt_attr_def(INTEGER)
    """How many steps of k each trip of the loop takes, from 1 to 64. The default is 1."""

    def verify_(self) -> None:
        verify_in_launch(self)
        super().verify_()
        self.verify_ahead(1)
        self.verify_whole_vectors(self.sizes[plain(self.vector)])
        if self.instruction and INSTRUCTIONS[self.instruction.data].scope is not Scope.VECTOR:
            raise VerifyException(f"{self.instruction.data} takes a whole wave, and not one item")
        if self.instruction and INSTRUCTIONS[self.instruction.data].lanes != plain(self.lanes):
            raise VerifyException(f"{self.instruction.data} does not have {plain(self.lanes)} lanes")
        steps = plain(self.steps)
        if steps is not None and not 1 <= steps <= MAX_STEPS_PER_TRIP:
            raise VerifyException(f"'steps' must be from 1 to {MAX_STEPS_PER_TRIP}, but is {steps}")
        unrolled_axes = "gmnk" if self.unroll else "gmn"
        self.verify_unrolled_size(prod(self.sizes[axis] for axis in unrolled_axes))
