"""The GEMM and gridwise levels. Each op that computes becomes one launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, attr_def, irdl_op_definition, operand_def, opt_attr_def, result_def
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.attributes import ScheduledOp
from miopen_ir.dialect.declarations import FLAG, INTEGER, STRING
from miopen_ir.dialect.matrices import MATRIX, Matrix, get_matrix
from miopen_ir.dialect.types import dtype_of, memref, shape_of
from miopen_ir.dialect.views import verify_product_types, verify_readable, verify_writable
from miopen_ir.instructions import INSTRUCTIONS
from miopen_ir.model.dtypes import DType


class ProductOp(IRDLOperation):
    """`c[g, m, n] = sum over k of a[g, k, m] * b[g, k, n]`, at some level."""

    a = operand_def(MemRefType)
    b = operand_def(MemRefType)
    c = operand_def(MemRefType)
    instruction = opt_attr_def(STRING)
    """Names a dot-product or matrix instruction. A and B then hold words of narrow values for it."""
    assembly_format = "$c `=` $a `*` $b attr-dict `:` type($c) `=` type($a) `*` type($b)"

    def __init__(
        self, a: SSAValue, b: SSAValue, c: SSAValue, attributes: Mapping[str, Attribute | None]
    ) -> None:
        super().__init__(operands=[a, b, c], attributes=attributes)

    @property
    def matrices(self) -> dict[str, Matrix]:
        """The matrix of each operand that has one, by its role: "a", "b" or "c"."""
        return {role: matrix for role in "abc" if (matrix := get_matrix(self, f"{role}_matrix"))}

    def _shape(self, role: str) -> tuple[int, ...]:
        """An operand's shape as the product sees it. A matrix changes the number of planes along G."""
        shape, matrix = shape_of(getattr(self, role)), get_matrix(self, f"{role}_matrix")
        if matrix is None or not shape:
            return shape
        # The planes form a square. A's and B's matrices lead from memory to the product, and C's leads back.
        rows, columns = len(matrix), len(matrix[0])
        side_in_memory, side_in_product = (rows, columns) if role == "c" else (columns, rows)
        if shape[0] != side_in_memory**2:
            raise VerifyException(
                f"{role}_matrix needs {side_in_memory**2} planes along G, but there are {shape[0]}"
            )
        return (side_in_product**2, *shape[1:])

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each axis, by its letter: "g", "m", "n" or "k"."""
        return dict(zip("gmn", self._shape("c"))) | {"k": shape_of(self.a)[1]}

    def verify_(self) -> None:
        seen: dict[str, tuple[str, int]] = {}
        for name, value, axes in (("A", self.a, "GKM"), ("B", self.b, "GKN"), ("C", self.c, "GMN")):
            if len(shape_of(value)) != 3:
                raise VerifyException(f"{name} must be {' x '.join(axes)}, but is {value.type}")
            for axis, size in zip(axes, self._shape(name.lower())):
                other, known = seen.setdefault(axis, (name, size))
                if size != known:
                    raise VerifyException(f"{axis} is {known} in {other}, but {size} in {name}")
            verify_access = verify_writable if name == "C" else verify_readable
            verify_access(value, name)
        if self.matrices and dtype_of(self.c).is_integer:
            raise VerifyException("only a gemm or a gridwise_gemm of floats can have matrices")
        if self.instruction is None:
            verify_product_types(self.a, self.b, self.c)
        else:
            self._verify_words(self.instruction.data)

    def _verify_words(self, name: str) -> None:
        if name not in INSTRUCTIONS:
            raise VerifyException(f"unknown instruction '{name}'; there are {', '.join(INSTRUCTIONS)}")
        word, sums = INSTRUCTIONS[name].a.word_type, INSTRUCTIONS[name].c.dtype
        are_words = dtype_of(self.a) is dtype_of(self.b) is word and not self.matrices
        if not are_words or dtype_of(self.c).accumulator is not sums:
            raise VerifyException(
                f"{name} multiplies words of {word}, with no matrices, and gives sums of {sums}"
            )


class WholeProductOp(ProductOp, ScheduledOp):
    """A product that becomes a launch of its own.

    Winograd's algorithm gives it matrices. The planes of an operand along G then form a square X, and the
    operand's matrix turns that into `matrix * X * transpose(matrix)`.
    """

    a_matrix = opt_attr_def(MATRIX)
    """Transforms what is read from A."""
    b_matrix = opt_attr_def(MATRIX)
    """Transforms what is read from B."""
    c_matrix = opt_attr_def(MATRIX)
    """Transforms the sums before they are written to C."""
    swapped = opt_attr_def(FLAG)
    """The `instruction` takes B as its first operand, and A as its second."""
    flipped = opt_attr_def(FLAG)
    """Each byte of the `instruction`'s first operand has its top bit flipped. The sums are corrected."""


@irdl_op_definition
class GemmOp(WholeProductOp):
    """A batched matrix product of any size: `c[g, m, n] = sum over k of a[g, k, m] * b[g, k, n]`.

    For Winograd, `a_matrix` and `b_matrix` transform what is read, and `c_matrix` what is written: the
    planes along G form a square X, which becomes `matrix * X * transpose(matrix)`.

    miopen.gemm %c = %a * %b : memref<1x8x32xf32> = memref<1x36x8xf32> * memref<1x36x32xf32>
    """

    name = "miopen.gemm"


@irdl_op_definition
class GridwiseGemmOp(WholeProductOp):
    """The same product, padded to whole blocks of its `params`. A work-group computes each block of C."""

    name = "miopen.gridwise_gemm"


@irdl_op_definition
class FillOp(ScheduledOp):
    """Writes zero to each element of a view, such as the pixels that no phase of backward data reaches.

    miopen.fill %view : memref<8x4x4xf32>
    """

    name = "miopen.fill"
    target = operand_def(MemRefType)
    assembly_format = "$target attr-dict `:` type($target)"

    def __init__(self, target: SSAValue, attributes: Mapping[str, Attribute | None]) -> None:
        super().__init__(operands=[target], attributes=attributes)

    def verify_(self) -> None:
        dtype_of(self.target)
        verify_writable(self.target, "the target")


class TransferOp(IRDLOperation):
    """Reads `source` and writes `target`, converting between their element types."""

    source = operand_def(MemRefType)
    target = operand_def(MemRefType)
    assembly_format = "$source `to` $target attr-dict `:` type($source) `to` type($target)"

    def __init__(
        self, source: SSAValue, target: SSAValue, attributes: Mapping[str, Attribute | None]
    ) -> None:
        super().__init__(operands=[source, target], attributes=attributes)

    # The number of axes along which a matrix applies. With 2, the planes form a square of rows and columns.
    MATRIX_POWER: ClassVar[int] = 2

    def wanted_target_shape(self) -> tuple[int, ...]:
        shape, matrix = shape_of(self.source), get_matrix(self)
        if matrix is None:
            return shape
        planes, power = len(matrix[0]) ** self.MATRIX_POWER, self.MATRIX_POWER
        if shape[:1] != (planes,) or dtype_of(self.source).is_integer or (power == 2 and len(shape) != 3):
            raise VerifyException(
                f"the matrix needs {planes} planes of floats, but the source is {self.source.type}"
            )
        return (len(matrix) ** power, *shape[1:])

    def verify_(self) -> None:
        wanted = self.wanted_target_shape()
        if shape_of(self.target) != wanted or not wanted:
            raise VerifyException(f"the target's sizes must be {list(wanted)}, but it is {self.target.type}")
        if dtype_of(self.source).accumulator != dtype_of(self.target).accumulator:
            raise VerifyException(f"cannot convert {dtype_of(self.source)} to {dtype_of(self.target)}")
        verify_readable(self.source, "the source")
        verify_writable(self.target, "the target")


@irdl_op_definition
class CopyOp(TransferOp, ScheduledOp):
    """Copies one view to another of the same shape. It packs an operand ahead of its GEMM.

    miopen.copy %filter to %packed : memref<1x36x8xf16> to memref<1x36x8xf32>
    """

    name = "miopen.copy"
    matrix = opt_attr_def(MATRIX)
    """Transforms the planes along the first dimension, as the matrices of `miopen.gemm` do."""
    packed_operand = opt_attr_def(INTEGER, attr_name="operand")
    """Which operand of its GEMM the copy packs: 0 for A, 1 for B."""


@irdl_op_definition
class ReduceOp(TransferOp, ScheduledOp):
    """Sums a view over its first dimension, always in the same order. It adds up the parts of a split K.

    miopen.reduce %partial to %c : memref<4x1x8x36xf32> to memref<1x8x36xf32>
    """

    name = "miopen.reduce"

    def wanted_target_shape(self) -> tuple[int, ...]:
        return shape_of(self.source)[1:]


@irdl_op_definition
class ScratchOp(IRDLOperation):
    """A buffer that the host provides, for one launch to hand values to the next.

    %partial = miopen.scratch "partial" : memref<4x8x36xf32>
    """

    name = "miopen.scratch"
    label = attr_def(STRING)
    """What the launch plan calls the buffer."""
    result = result_def(MemRefType)
    assembly_format = "$label attr-dict `:` type($result)"

    def __init__(self, label: str, shape: Sequence[int], dtype: DType) -> None:
        super().__init__(result_types=[memref(shape, dtype)], attributes={"label": StringAttr(label)})
