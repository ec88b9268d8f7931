"""The GEMM and gridwise levels. Each op that computes becomes one launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, attr_def, irdl_op_definition, operand_def, result_def
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.attributes import verify_target_attributes
from miopen_ir.dialect.types import dtype_of, memref, shape_of
from miopen_ir.dialect.views import verify_product_types, verify_readable, verify_writable
from miopen_ir.dtypes import DType


class ProductOp(IRDLOperation):
    """`c[g, m, n] = sum over k of a[g, k, m] * b[g, k, n]`, at some level."""

    a = operand_def(MemRefType)
    b = operand_def(MemRefType)
    c = operand_def(MemRefType)
    assembly_format = "$c `=` $a `*` $b attr-dict `:` type($c) `=` type($a) `*` type($b)"

    def __init__(
        self, a: SSAValue, b: SSAValue, c: SSAValue, attributes: Mapping[str, Attribute | None]
    ) -> None:
        super().__init__(operands=[a, b, c], attributes=attributes)

    @property
    def sizes(self) -> dict[str, int]:
        """By the letters g, m, n and k."""
        return dict(zip("gmn", shape_of(self.c))) | {"k": shape_of(self.a)[1]}

    def verify_(self) -> None:
        seen: dict[str, tuple[str, int]] = {}
        for name, value, axes in (("A", self.a, "GKM"), ("B", self.b, "GKN"), ("C", self.c, "GMN")):
            if len(shape_of(value)) != 3:
                raise VerifyException(f"{name} must be {' x '.join(axes)}, but is {value.type}")
            for axis, size in zip(axes, shape_of(value)):
                other, known = seen.setdefault(axis, (name, size))
                if size != known:
                    raise VerifyException(f"{axis} is {known} in {other}, but {size} in {name}")
            (verify_writable if name == "C" else verify_readable)(value, name)
        verify_product_types(self.a, self.b, self.c)
        verify_target_attributes(self)


@irdl_op_definition
class GemmOp(ProductOp):
    """A batched matrix product of any size: `c[g, m, n] = sum over k of a[g, k, m] * b[g, k, n]`.

    miopen.gemm %c = %a * %b : memref<1x8x32xf32> = memref<1x36x8xf32> * memref<1x36x32xf32>
    """

    name = "miopen.gemm"


@irdl_op_definition
class GridwiseGemmOp(ProductOp):
    """The same product, padded to whole blocks of its `params`. A work-group computes each block of C."""

    name = "miopen.gridwise_gemm"


@irdl_op_definition
class FillOp(IRDLOperation):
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
        verify_target_attributes(self)


class TransferOp(IRDLOperation):
    """Reads `source` and writes `target`, converting between their element types."""

    source = operand_def(MemRefType)
    target = operand_def(MemRefType)
    assembly_format = "$source `to` $target attr-dict `:` type($source) `to` type($target)"

    def __init__(
        self, source: SSAValue, target: SSAValue, attributes: Mapping[str, Attribute | None]
    ) -> None:
        super().__init__(operands=[source, target], attributes=attributes)

    def wanted_target_shape(self) -> tuple[int, ...]:
        return shape_of(self.source)

    def verify_(self) -> None:
        wanted = self.wanted_target_shape()
        if shape_of(self.target) != wanted or not wanted:
            raise VerifyException(f"the target's sizes must be {list(wanted)}, but it is {self.target.type}")
        if dtype_of(self.source).accumulator != dtype_of(self.target).accumulator:
            raise VerifyException(f"cannot convert {dtype_of(self.source)} to {dtype_of(self.target)}")
        verify_readable(self.source, "the source")
        verify_writable(self.target, "the target")
        verify_target_attributes(self)


@irdl_op_definition
class CopyOp(TransferOp):
    """Copies one view to another of the same shape. It packs an operand ahead of its GEMM.

    miopen.copy %filter to %packed : memref<1x36x8xf16> to memref<1x36x8xf32>
    """

    name = "miopen.copy"


@irdl_op_definition
class ReduceOp(TransferOp):
    """Sums a view over its first dimension, always in the same order. It ends a split K.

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
    label = attr_def(StringAttr)
    result = result_def(MemRefType)
    assembly_format = "$label attr-dict `:` type($result)"

    def __init__(self, label: str, shape: Sequence[int], dtype: DType) -> None:
        super().__init__(result_types=[memref(shape, dtype)], attributes={"label": StringAttr(label)})
