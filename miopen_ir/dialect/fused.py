"""Ops on buffers that apply a scalar region to each element: the epilogue, the map and the reduction."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from math import inf
from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, MemRefType, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import attr_def, base, irdl_op_definition, operand_def, region_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.attributes import ScheduledOp
from miopen_ir.dialect.declarations import STRING
from miopen_ir.dialect.scalar import formula_of, ir_type, number_attribute, region_of, verify_region
from miopen_ir.dialect.types import dtype_of, memref, shape_of
from miopen_ir.dialect.views import ViewOp, verify_readable, verify_writable
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar

NUMBER = base(FloatAttr) | base(IntegerAttr)


class Combiner(StrEnum):
    """How a reduction joins its terms. A NaN among them always gives NaN."""

    SUM = "sum"
    MAX = "max"
    MIN = "min"

    @staticmethod
    def named(name: StringAttr) -> Combiner:
        if name.data not in list(Combiner):
            raise VerifyException(f"unknown combiner {name}; choose {', '.join(Combiner)}")
        return Combiner(name.data)

    def combine(self, left: Scalar, right: Scalar) -> Scalar:
        if self is Combiner.SUM:
            return left + right
        return scalar.maximum(left, right) if self is Combiner.MAX else scalar.minimum(left, right)

    def identity(self, dtype: DType) -> float:
        """The value of `dtype` that changes no result."""
        if self is Combiner.SUM:
            return 0
        lowest, highest = dtype.limits if dtype.is_integer else (-inf, inf)
        return lowest if self is Combiner.MAX else highest


def verify_fill(fill: FloatAttr | IntegerAttr, dtype: DType) -> None:
    if fill.type != ir_type(dtype):
        raise VerifyException(f"the fill value must be of type {ir_type(dtype)}, but is {fill}")


@irdl_op_definition
class FillValueOp(ViewOp):
    """Makes each read outside the view give `value` in place of zero. Max pooling pads with -inf this way.

    It holds for the whole chain, above and below this op. A second one takes over only above itself.

        %1 = miopen.fill_value %0 {value = 0xFF800000 : f32} : memref<4x8xf32> to memref<4x8xf32>
    """

    name = "miopen.fill_value"
    IS_READ_ONLY: ClassVar[bool] = True
    value = attr_def(NUMBER)
    """A number of the source's type."""
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def __init__(self, source: SSAValue, value: float) -> None:
        dtype = dtype_of(source)
        super().__init__(
            operands=[source],
            result_types=[memref(shape_of(source), dtype)],
            attributes={"value": number_attribute(value, dtype)},
        )

    @property
    def number(self) -> float:
        return self.value.value.data

    def verify_(self) -> None:
        self.verify_same_shape()
        verify_fill(self.value, dtype_of(self.source))


@irdl_op_definition
class FusedEpilogueOp(ViewOp):
    """Passes each value that is written through a scalar region, and stores what the region yields.

    The region takes the value, as f32 or i32, and then one element of each input. An input is a scalar, or
    a view of the source's shape that is read at the same coordinates: a bias is a vector under AddDim.
    The region may yield any type that the source holds.

        %1 = miopen.fused_epilogue %0 (%bias : memref<2x8xf32>) : memref<2x8xf16> to memref<2x8xf32> {
        ^bb0(%sum: f32, %b: f32):
          %2 = arith.addf %sum, %b : f32
          %3 = arith.truncf %2 : f32 to f16
          miopen.yield %3 : f16
        }
    """

    name = "miopen.fused_epilogue"
    IS_EPILOGUE: ClassVar[bool] = True
    source = operand_def(MemRefType)
    inputs = var_operand_def()
    body = region_def("single_block")
    assembly_format = (
        "$source (` ` `(` $inputs^ `:` type($inputs) `)`)? attr-dict "
        "`:` type($source) `to` type($result) $body"
    )

    def __init__(self, source: SSAValue, written: DType, inputs: Sequence[SSAValue], formula: Scalar) -> None:
        super().__init__(
            operands=[source, inputs],
            result_types=[memref(shape_of(source), written)],
            regions=[region_of(formula, [written, *map(dtype_of, inputs)])],
        )

    @property
    def formula(self) -> Scalar:
        return formula_of(self.body)

    def verify_(self) -> None:
        written, shape = dtype_of(self.result), shape_of(self.source)
        if written is not written.accumulator or shape_of(self.result) != shape:
            raise VerifyException("the result must have the source's shape, and hold f32 or i32")
        for view in self.inputs:
            if isinstance(view.type, MemRefType):
                if shape_of(view) != shape:
                    raise VerifyException(f"an input must have the sizes {list(shape)}, but is {view.type}")
                verify_readable(view, "an input")
            elif view.type not in (ir_type(DType.F32), ir_type(DType.I32)):
                raise VerifyException(f"an input must be a memref, an f32 or an i32, but is {view.type}")
        verify_region(self.body, [written, *map(dtype_of, self.inputs)], dtype_of(self.source))


class ElementwiseOp(ScheduledOp):
    """Applies a scalar region to the elements of `sources`, which all have one shape, and writes `target`."""

    sources = var_operand_def(MemRefType)
    target = operand_def(MemRefType)
    body = region_def("single_block")

    def __init__(
        self, sources: Sequence[SSAValue], target: SSAValue, formula: Scalar, **attributes: Attribute
    ) -> None:
        body = region_of(formula, [dtype_of(source) for source in sources])
        super().__init__(operands=[sources, target], regions=[body], attributes=attributes)

    @property
    def formula(self) -> Scalar:
        return formula_of(self.body)

    def verify_operands(self, shape: tuple[int, ...], yielded: DType) -> None:
        for source in self.sources:
            if shape_of(source) != shape:
                raise VerifyException(f"each source must have the sizes {list(shape)}, not {source.type}")
            verify_readable(source, "a source")
        verify_writable(self.target, "the target")
        verify_region(self.body, [dtype_of(source) for source in self.sources], yielded)


@irdl_op_definition
class MapOp(ElementwiseOp):
    """Computes each element of the target from the sources' elements at the same coordinates.

    miopen.map (%a, %b) to %c : (memref<2x8xf32>, memref<2x8xf32>) to memref<2x8xf32> {
    ^bb0(%x: f32, %y: f32):
      %0 = arith.mulf %x, %y : f32
      miopen.yield %0 : f32
    }
    """

    name = "miopen.map"
    assembly_format = (
        "` ` `(` $sources `)` `to` $target attr-dict `:` `(` type($sources) `)` `to` type($target) $body"
    )

    def verify_(self) -> None:
        self.verify_operands(shape_of(self.target), dtype_of(self.target))


@irdl_op_definition
class ReductionOp(ElementwiseOp):
    """Combines terms along the last dimensions of the sources, which are those that the target lacks.

    The region makes each term, as f32 or i32. The combiner is "sum", "max" or "min". Pooling is a reduction
    over the taps of a convolution's own Pad and Embed; an epilogue on the target divides for an average.

        miopen.reduction "max" (%windows) to %y : (memref<8x4x3xf32>) to memref<8x4xf32> {
        ^bb0(%x: f32):
          miopen.yield %x : f32
        }
    """

    name = "miopen.reduction"
    kind = attr_def(STRING)
    """How the terms are combined: "sum", "max" or "min"."""
    assembly_format = (
        "$kind ` ` `(` $sources `)` `to` $target attr-dict "
        "`:` `(` type($sources) `)` `to` type($target) $body"
    )

    @property
    def combiner(self) -> Combiner:
        return Combiner.named(self.kind)

    @property
    def reduced_shape(self) -> tuple[int, ...]:
        return shape_of(self.sources[0])[len(shape_of(self.target)) :]

    def verify_(self) -> None:
        Combiner.named(self.kind)
        if not self.sources or not self.reduced_shape:
            raise VerifyException("a reduction needs a source with more dimensions than its target")
        shape = (*shape_of(self.target), *self.reduced_shape)
        self.verify_operands(shape, dtype_of(self.target).accumulator)
