"""The tensor level: whole programs on values, which the front ends build and the graph passes rewrite.

A tensor has no layout and no address, so a rewrite needs no alias analysis. Constants are `arith.constant`.
Each size is a number or a run-time formula. `-miopen-bufferize` leads from here to the ops on buffers.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, MemRefType, TensorType
from xdsl.ir import SSAValue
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
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException

from miopen_ir.algebra import TransformMap
from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import TransformMapAttr
from miopen_ir.dialect.declarations import BOOLEAN, FLAG, INTEGER, INTEGERS, STRING, list_of, plain_list
from miopen_ir.dialect.fused import NUMBER, Combiner, verify_fill
from miopen_ir.dialect.scalar import formula_of, verify_region
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.dialect.views import verify_product_types, verify_readable, verify_writable
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import ConvProblem
from miopen_ir.model.scalar import Scalar


def tensor_type(shape: Iterable[int], dtype: DType) -> TensorType:
    return TensorType(types.ELEMENT_TYPES[dtype], *types.declared_shape(tuple(shape)))


def _numbers(array: ArrayAttr[IntegerAttr] | None) -> tuple[int, ...]:
    return tuple(plain_list(array))


def _verify_result(result: SSAValue, shape: Sequence[int], dtype: DType) -> None:
    if any(size < 1 for size in shape):
        raise VerifyException(f"tensors need static sizes of at least 1, but the result is {result.type}")
    if result.type != tensor_type(shape, dtype):
        raise VerifyException(f"the result must be {tensor_type(shape, dtype)}, but is {result.type}")


@irdl_op_definition
class TensorViewOp(IRDLOperation):
    """Shows a tensor through layers of coordinate transforms, listed from the top down.

    A transpose, a reshape, a slice, a pad and a broadcast are all this op, and none of them is a copy.
    An element that lies outside the source is `fill`, or else zero.

        %1 = miopen.tensor_view %0 by [#transform_map] : tensor<4x18xf32> to tensor<4x32xf32>
    """

    name = "miopen.tensor_view"
    source = operand_def(TensorType)
    result = result_def(TensorType)
    transforms = attr_def(list_of(TransformMapAttr, "transform maps"))
    """The layers, from the result down to the source."""
    fill = opt_attr_def(NUMBER)
    """What an element outside the source holds, as a number of the source's type. The default is 0."""
    traits = traits_def(Pure())
    assembly_format = "$source `by` $transforms attr-dict `:` type($source) `to` type($result)"

    @property
    def layers(self) -> list[TransformMap]:
        """From the source upwards."""
        return [layer.data for layer in reversed(self.transforms.data)]

    @property
    def fill_value(self) -> float:
        return 0 if self.fill is None else self.fill.value.data

    def verify_(self) -> None:
        shape = shape_of(self.source)
        for layer in self.layers:
            if layer.lower_shape != shape:
                raise VerifyException(
                    f"a layer's lower sizes are {list(layer.lower_shape)}, but {list(shape)} lies below it"
                )
            shape = layer.upper_shape
        _verify_result(self.result, shape, dtype_of(self.source))
        if self.fill is not None:
            verify_fill(self.fill, dtype_of(self.source))


class StoredTensorOp(IRDLOperation):
    """An op whose result gets a buffer."""

    result = result_def(TensorType)
    order = opt_attr_def(INTEGERS)
    """The result's dimensions in memory, slowest first. The default is row-major."""
    traits = traits_def(Pure())

    @property
    def memory_order(self) -> tuple[int, ...]:
        return tuple(range(len(shape_of(self.result)))) if self.order is None else _numbers(self.order)

    def verify_result(self, shape: Sequence[int], dtype: DType) -> None:
        _verify_result(self.result, shape, dtype)
        if sorted(self.memory_order) != list(range(len(shape))):
            raise VerifyException(f"'order' must name each of the {len(shape)} dimensions once")


@irdl_op_definition
class TensorConcatOp(StoredTensorOp):
    """Joins tensors along `axis`. Each operand's producer writes straight into its part of the result.

    %2 = miopen.tensor_concat (%0, %1) {axis = 1} : (tensor<2x3xf32>, tensor<2x5xf32>) -> tensor<2x8xf32>
    """

    name = "miopen.tensor_concat"
    inputs = var_operand_def(TensorType)
    axis = attr_def(INTEGER)
    """The dimension along which the inputs are joined."""
    assembly_format = "` ` `(` $inputs `)` attr-dict `:` functional-type($inputs, $result)"

    def verify_(self) -> None:
        axis, shape = self.axis.value.data, list(shape_of(self.result))
        if not self.inputs or not 0 <= axis < len(shape):
            raise VerifyException(f"a concat needs operands, and an axis from 0 to {len(shape) - 1}")
        total = 0
        for part in self.inputs:
            shape[axis] = shape_of(part)[axis] if len(shape_of(part)) == len(shape) else 1
            if part.type != tensor_type(shape, dtype_of(self.result)):
                raise VerifyException(f"{part.type} cannot be a part of {self.result.type} along axis {axis}")
            total += shape[axis]
        shape[axis] = total
        self.verify_result(shape, dtype_of(self.result))


class TensorElementwiseOp(StoredTensorOp):
    """Applies a scalar region to the elements of `inputs`, which all have one shape."""

    inputs = var_operand_def(TensorType)
    body = region_def("single_block")

    @property
    def formula(self) -> Scalar:
        return formula_of(self.body)

    def verify_inputs(self, shape: tuple[int, ...], yielded: DType) -> None:
        self.verify_result(shape_of(self.result), dtype_of(self.result))
        for tensor in self.inputs:
            if shape_of(tensor) != shape:
                raise VerifyException(f"each input must have the sizes {list(shape)}, not {tensor.type}")
        verify_region(self.body, [dtype_of(tensor) for tensor in self.inputs], yielded)


@irdl_op_definition
class TensorMapOp(TensorElementwiseOp):
    """Computes each element of the result from the inputs' elements at the same coordinates.

    With `epilogue`, the map gets no kernel: it runs in the store of the op that produces its first input.

        %1 = miopen.tensor_map (%0) : (tensor<2x8xf32>) -> tensor<2x8xf32> {
        ^bb0(%x: f32):
          %2 = math.tanh %x : f32
          miopen.yield %2 : f32
        }
    """

    name = "miopen.tensor_map"
    epilogue = opt_attr_def(FLAG)
    """The map is fused into the op that produces its first input."""
    assembly_format = "` ` `(` $inputs `)` attr-dict `:` functional-type($inputs, $result) $body"

    def verify_(self) -> None:
        self.verify_inputs(shape_of(self.result), dtype_of(self.result))


@irdl_op_definition
class TensorReduceOp(TensorElementwiseOp):
    """Combines terms along the last dimensions of the inputs, as `miopen.reduction` does.

    %1 = miopen.tensor_reduce "sum" (%0) : (tensor<2x8xf32>) -> tensor<2xf32> {
    ^bb0(%x: f32):
      miopen.yield %x : f32
    }
    """

    name = "miopen.tensor_reduce"
    kind = attr_def(STRING)
    """How the terms are combined: "sum", "max" or "min"."""
    assembly_format = "$kind ` ` `(` $inputs `)` attr-dict `:` functional-type($inputs, $result) $body"

    @property
    def combiner(self) -> Combiner:
        return Combiner.named(self.kind)

    @property
    def reduced_shape(self) -> tuple[int, ...]:
        return shape_of(self.inputs[0])[len(shape_of(self.result)) :]

    def verify_(self) -> None:
        Combiner.named(self.kind)
        if not self.inputs or not self.reduced_shape:
            raise VerifyException("a reduction needs an input with more dimensions than its result")
        self.verify_inputs((*shape_of(self.result), *self.reduced_shape), dtype_of(self.result).accumulator)


class TensorProductOp(StoredTensorOp):
    """An op that becomes GEMMs. It hands `arch`, `num_cu`, `perf_config` and `xdlopsV2` on to them."""

    arch = opt_attr_def(STRING)
    """The machine to compile for."""
    num_cu = opt_attr_def(INTEGER)
    """That machine's cores or compute units."""
    perf_config = opt_attr_def(STRING)
    """The schedule and its tiles, as text."""
    xdlops = opt_attr_def(BOOLEAN, attr_name="xdlopsV2")
    """Whether to use a GPU's matrix instructions."""


@irdl_op_definition
class TensorConvOp(TensorProductOp):
    """A convolution with PyTorch's shapes: (N, C, *pixels) by (K, C / groups, *taps) gives (N, K, *pixels).

    `padding` holds before and after for each axis. With `transposed`, the filter is (C, K / groups, *taps),
    `padding` crops the result, and `output_padding` lengthens it.

        %y = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [1, 1], strides = [1]}
            : (tensor<2x4x6xf32>, tensor<8x4x3xf32>) -> tensor<2x8x6xf32>
    """

    name = "miopen.tensor_conv"
    input = operand_def(TensorType)
    filter = operand_def(TensorType)
    strides = attr_def(INTEGERS)
    """One for each spatial axis."""
    dilations = attr_def(INTEGERS)
    """One for each spatial axis."""
    padding = attr_def(INTEGERS)
    """The zeros before and after each spatial axis."""
    groups = attr_def(INTEGER)
    """The number of groups into which the channels are split."""
    transposed = opt_attr_def(FLAG)
    """Makes the op a transposed convolution."""
    output_padding = opt_attr_def(INTEGERS)
    """For a transposed convolution: the pixels that are added at the end of each axis."""
    assembly_format = "$input `,` $filter attr-dict `:` functional-type(operands, results)"

    def problem(self) -> ConvProblem:
        """The convolution that the operands' shapes and the attributes describe."""
        x, w, groups = shape_of(self.input), shape_of(self.filter), self.groups.value.data
        padding = _numbers(self.padding)
        if len(x) < 3 or len(w) != len(x) or len(padding) != 2 * (len(x) - 2):
            raise ArgumentError(
                f"the input {list(x)}, the filter {list(w)} and the padding {list(padding)} "
                "must have the same spatial axes"
            )
        problem = ConvProblem(
            batch=x[0],
            in_channels=x[1],
            out_channels=w[1] * groups if self.transposed else w[0],
            input_size=x[2:],
            filter_size=w[2:],
            stride=_numbers(self.strides),
            dilation=_numbers(self.dilations),
            padding=tuple(zip(padding[::2], padding[1::2])),
            groups=groups,
            dtype=dtype_of(self.input),
            transposed=self.transposed is not None,
            output_padding=_numbers(self.output_padding),
        )
        if problem.filter_shape != w:
            raise ArgumentError(
                f"for the input {list(x)} in {groups} groups the filter must be "
                f"{list(problem.filter_shape)}, but is {list(w)}"
            )
        return problem

    def verify_(self) -> None:
        try:
            shape = self.problem().output_shape
        except ArgumentError as error:
            raise VerifyException(str(error)) from None
        verify_product_types(self.input, self.filter, self.result)
        self.verify_result(shape, dtype_of(self.result))


@irdl_op_definition
class TensorMatmulOp(TensorProductOp):
    """A batch of matrix products: G x M x K by G x K x N gives G x M x N.

    %c = miopen.tensor_matmul %a, %b : (tensor<1x2x4xf32>, tensor<1x4x8xf32>) -> tensor<1x2x8xf32>
    """

    name = "miopen.tensor_matmul"
    a = operand_def(TensorType)
    b = operand_def(TensorType)
    assembly_format = "$a `,` $b attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        a, b = shape_of(self.a), shape_of(self.b)
        if len(a) != 3 or len(b) != 3 or (a[0], a[2]) != (b[0], b[1]):
            raise VerifyException(f"cannot multiply {list(a)} by {list(b)}: expected G x M x K by G x K x N")
        verify_product_types(self.a, self.b, self.result)
        self.verify_result((a[0], a[1], b[2]), dtype_of(self.result))


@irdl_op_definition
class TensorLoadOp(IRDLOperation):
    """The values that a view of a buffer holds at this point of the function.

    %t = miopen.tensor_load %buffer : memref<2x8xf32> to tensor<2x8xf32>
    """

    name = "miopen.tensor_load"
    source = operand_def(MemRefType)
    result = result_def(TensorType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        verify_readable(self.source, "the source")
        _verify_result(self.result, shape_of(self.source), dtype_of(self.source))


@irdl_op_definition
class TensorStoreOp(IRDLOperation):
    """Writes a tensor to a view of a buffer.

    miopen.tensor_store %t to %buffer : tensor<2x8xf32> to memref<2x8xf32>
    """

    name = "miopen.tensor_store"
    value = operand_def(TensorType)
    target = operand_def(MemRefType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$value `to` $target attr-dict `:` type($value) `to` type($target)"

    def verify_(self) -> None:
        verify_writable(self.target, "the target")
        if self.value.type != tensor_type(shape_of(self.target), dtype_of(self.target)):
            raise VerifyException(f"{self.value.type} cannot be stored in {self.target.type}")


TENSOR_OPS: list[type[IRDLOperation]] = [
    TensorViewOp,
    TensorConcatOp,
    TensorMapOp,
    TensorReduceOp,
    TensorConvOp,
    TensorMatmulOp,
    TensorLoadOp,
    TensorStoreOp,
]
