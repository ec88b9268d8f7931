"""Views, which every level down to the loops uses. None of them copies or computes anything by itself.

Reading outside a view gives zero, and writing outside it is dropped.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    f32,
    i64,
)
from xdsl.ir import Attribute, OpResult, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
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

from miopen_ir.algebra import TransformMap
from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import TransformMapAttr
from miopen_ir.dialect.coordinates import COORDINATES, CoordinateParser, print_coordinates, verify_coordinates
from miopen_ir.dialect.declarations import FLOAT, INTEGERS, STRINGS, list_of, one_of, plain, plain_list
from miopen_ir.dialect.types import dtype_of, memref, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import ACTIVATIONS, BATCH_NORM_TENSORS, Epilogue


class ViewOp(IRDLOperation):
    """An op whose result shows its source in another way."""

    IS_EPILOGUE: ClassVar[bool] = False  # It changes what is written, so it cannot be read.
    IS_READ_ONLY: ClassVar[bool] = False  # It changes what is read, so it cannot be written.

    source = operand_def(MemRefType)
    result = result_def(MemRefType)
    traits = traits_def(Pure())

    def verify_element_type(self) -> None:
        if dtype_of(self.source) != dtype_of(self.result):
            raise VerifyException(f"a view keeps its element type: {self.source.type} to {self.result.type}")

    def verify_same_shape(self) -> None:
        self.verify_element_type()
        if shape_of(self.source) != shape_of(self.result):
            raise VerifyException(f"{self.name} keeps its shape: {self.source.type} to {self.result.type}")


def chain_of(view: SSAValue) -> Iterator[ViewOp]:
    """The ops that make up a view, from the top down."""
    while isinstance(view, OpResult) and isinstance(view.op, ViewOp):
        yield view.op
        view = view.op.source


def buffer_of(view: SSAValue) -> SSAValue:
    """The value at the bottom of a view's chain. A buffer is its own."""
    return [view, *(op.source for op in chain_of(view))][-1]


@irdl_op_definition
class TransformOp(ViewOp):
    """Shows a memref through layers of coordinate transforms, listed from the top down.

    `-miopen-affine-transform` adds `map`, `checked` and `bound_check`. They are notes for people and tests.

        %1 = miopen.transform %0 by [#transform_map] : memref<4x18xf32> to memref<4x32xf32>
    """

    name = "miopen.transform"
    transforms = attr_def(list_of(TransformMapAttr, "transform maps"))
    """The layers, from the result down to the source."""
    composed_map = opt_attr_def(list_of(AffineMapAttr, "affine maps"), attr_name="map")
    """One map from the view's coordinates all the way to the buffer's."""
    checked = opt_attr_def(STRINGS)
    """The dimensions, in any layer, that need a bounds check."""
    bound_check = opt_attr_def(INTEGERS)
    """For each dimension of the buffer, 1 if a coordinate can leave it and 0 if not."""
    assembly_format = "$source `by` $transforms attr-dict `:` type($source) `to` type($result)"

    def __init__(self, source: SSAValue, layer: TransformMap) -> None:
        super().__init__(
            operands=[source],
            result_types=[types.memref_of(types.element_type(source.type), tuple(layer.upper_shape))],
            attributes={"transforms": ArrayAttr([TransformMapAttr(layer)])},
        )

    @property
    def layers(self) -> list[TransformMap]:
        """From the source upwards."""
        return [layer.data for layer in reversed(self.transforms.data)]

    def verify_(self) -> None:
        self.verify_element_type()
        shape = shape_of(self.source)
        below = self.source.owner
        names = below.layers[-1].upper_names if isinstance(below, TransformOp) and below.layers else None
        if not self.layers:
            raise VerifyException("a transform needs at least one transform map")
        for layer in self.layers:
            if layer.lower_shape != shape:
                raise VerifyException(
                    f"the transform's lower sizes are {list(layer.lower_shape)}, "
                    f"but its operand's are {list(shape)}"
                )
            if names is not None and layer.lower_names != names:
                raise VerifyException(
                    f"the transform's lower names are {list(layer.lower_names)}, "
                    f"but its operand's are {list(names)}"
                )
            shape, names = layer.upper_shape, layer.upper_names
        if shape != shape_of(self.result):
            raise VerifyException(
                f"the transform's upper sizes are {list(shape)}, "
                f"but its result's are {list(shape_of(self.result))}"
            )


@irdl_op_definition
class WindowOp(ViewOp):
    """A part of a view that depends on index values. d0, d1, ... are the window's own coordinates.

    %tile = miopen.window %a[0, %slab * 16 + d0, d1] : memref<1x64x8xf32> to memref<16x8xf32>
    """

    name = "miopen.window"
    source = operand_def(MemRefType)
    symbols = var_operand_def(IndexType)
    coordinates = attr_def(COORDINATES)
    """The place in the source, in terms of the window's own coordinates and the index operands."""

    def verify_(self) -> None:
        self.verify_element_type()
        if any(size < 1 for size in shape_of(self.result)):
            raise VerifyException(f"the sizes of {self.result.type} must be static and at least 1")
        dims, results = len(shape_of(self.result)), len(shape_of(self.source))
        verify_coordinates(self.coordinates.data, dims, self.symbols, results)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        print_coordinates(printer, self.coordinates.data, self.symbols, lane=False)
        printer.print_op_attributes(self.attributes, reserved_attr_names=["coordinates"])
        printer.print_string(f" : {self.source.type} to {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        coordinates = CoordinateParser(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands = [parser.resolve_operand(source, parser.parse_type()), *coordinates.symbols]
        parser.parse_keyword("to")
        result = parser.parse_type()
        attributes["coordinates"] = coordinates.attribute(
            result.get_num_dims() if isinstance(result, MemRefType) else 0
        )
        return cls.create(operands=operands, result_types=[result], attributes=attributes)


@irdl_op_definition
class CastOp(ViewOp):
    """Rounds what is read to another float type, to nearest even.

    fp8 and bf8 have no infinity: a value that is too large saturates, and an infinity becomes NaN.

        %1 = miopen.cast %0 through f8E4M3FNUZ : memref<4xf16> to memref<4xf16>
    """

    name = "miopen.cast"
    IS_READ_ONLY: ClassVar[bool] = True
    through = attr_def(TypeAttribute)
    """The type whose precision and range the values are rounded to."""
    assembly_format = "$source `through` $through attr-dict `:` type($source) `to` type($result)"

    def __init__(self, source: SSAValue, through: DType) -> None:
        super().__init__(
            operands=[source],
            result_types=[memref(shape_of(source), dtype_of(source))],
            attributes={"through": types.ELEMENT_TYPES[through]},
        )

    @property
    def dtype(self) -> DType:
        return types.dtype_named_by(self.through)

    def verify_(self) -> None:
        self.verify_same_shape()
        if self.dtype.is_integer or dtype_of(self.source).is_integer:
            raise VerifyException("a cast rounds one float type to another")


@irdl_op_definition
class EpilogueOp(ViewOp):
    """Turns each `x` that is written into `activation(batch_norm(alpha * x + beta * old + bias))`.

    Each element is written once, so whichever kernel stores it last applies this. Per-channel inputs are
    indexed by the merge of `channel_dims`. Without `beta`, the old value is not read.

        %1 = miopen.epilogue %0 (%alpha, %bias : f32, memref<8xf32>)
            {activation = "relu", channel_dims = [1], inputs = ["alpha", "bias"]}
            : memref<2x8xf32> to memref<2x8xf32>
    """

    name = "miopen.epilogue"
    IS_EPILOGUE: ClassVar[bool] = True
    source = operand_def(MemRefType)
    values = var_operand_def()
    input_names = opt_attr_def(STRINGS, attr_name="inputs")
    """What each of the values is: `alpha`, `beta`, `bias`, or a tensor of the batch norm."""
    channel_dimensions = opt_attr_def(INTEGERS, attr_name="channel_dims")
    """The dimensions of the view that, merged, index the per-channel inputs."""
    activation = opt_attr_def(one_of(ACTIVATIONS, called="the activation"))
    """The function that is applied last."""
    epsilon = opt_attr_def(FLOAT)
    """What the batch norm adds to the variance."""
    assembly_format = (
        "$source (` ` `(` $values^ `:` type($values) `)`)? attr-dict `:` type($source) `to` type($result)"
    )

    def __init__(
        self,
        source: SSAValue,
        epilogue: Epilogue,
        inputs: Mapping[str, SSAValue],
        channel_dims: Sequence[int],
    ) -> None:
        attributes: dict[str, Attribute | None] = {
            "inputs": types.string_array(inputs) if inputs else None,
            "activation": StringAttr(str(epilogue.activation)) if epilogue.activation else None,
            "channel_dims": types.int_array(channel_dims) if epilogue.bias or epilogue.batch_norm else None,
            "epsilon": FloatAttr(epilogue.epsilon, f32) if epilogue.batch_norm else None,
        }
        result = memref(shape_of(source), dtype_of(source))
        super().__init__(operands=[source, [*inputs.values()]], result_types=[result], attributes=attributes)

    @property
    def inputs(self) -> dict[str, SSAValue]:
        return dict(zip(plain_list(self.input_names), self.values))

    @property
    def channel_dims(self) -> list[int]:
        return plain_list(self.channel_dimensions)

    @property
    def epilogue(self) -> Epilogue:
        inputs, epsilon = self.inputs, plain(self.epsilon)
        return Epilogue(
            alpha="alpha" in inputs,
            beta="beta" in inputs,
            bias="bias" in inputs,
            batch_norm=any(name in inputs for name in BATCH_NORM_TENSORS),
            epsilon=Epilogue.epsilon if epsilon is None else epsilon,
            activation=plain(self.activation),
        )

    def verify_(self) -> None:
        self.verify_same_shape()
        shape, dtype = shape_of(self.source), dtype_of(self.source)
        try:
            epilogue = self.epilogue
            epilogue.check(dtype)
        except ArgumentError as error:
            raise VerifyException(str(error)) from None
        if not all(0 <= dim < len(shape) for dim in self.channel_dims):
            raise VerifyException(f"channel_dims {self.channel_dims} do not fit {len(shape)} dimensions")
        channels = prod(shape[dim] for dim in self.channel_dims)
        wanted: dict[str, Attribute] = dict.fromkeys(epilogue.scalars, f32)
        wanted |= {t.name: memref(t.shape, t.dtype) for t in epilogue.tensors(dtype, channels)}
        names = plain_list(self.input_names)
        if len(names) != len(self.values) or sorted(names) != sorted(wanted):
            raise VerifyException(
                f"'inputs' is {names} for {len(self.values)} values; expected {list(wanted)}"
            )
        for name, value in self.inputs.items():
            if value.type != wanted[name]:
                raise VerifyException(f"{name} must be {wanted[name]}, but is {value.type}")


@irdl_op_definition
class SplatOp(IRDLOperation):
    """A read-only buffer that holds one whole number everywhere, and takes no memory.

    %ones = miopen.splat 1 : memref<1x64x1xf32>
    """

    name = "miopen.splat"
    value = attr_def(IntegerAttr.constr(type=i64))
    """The number."""
    result = result_def(MemRefType)
    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `:` type($result)"

    def __init__(self, value: int, shape: Sequence[int], dtype: DType) -> None:
        super().__init__(result_types=[memref(shape, dtype)], attributes={"value": IntegerAttr(value, i64)})


def verify_readable(view: SSAValue, what: str) -> None:
    if any(op.IS_EPILOGUE for op in chain_of(view)):
        raise VerifyException(f"{what} is read, but an epilogue applies only to what is written")


def verify_writable(view: SSAValue, what: str) -> None:
    chain = list(chain_of(view))
    if any(op.IS_READ_ONLY for op in chain) or isinstance(buffer_of(view).owner, SplatOp):
        raise VerifyException(f"{what} is written, but casts and splats can only be read")
    # A kernel may put an epilogue of its own on top of the one that it was given.
    blocks = [op.parent for op in chain if op.IS_EPILOGUE]
    if len(blocks) > len(set(blocks)):
        raise VerifyException(f"{what} has more than one epilogue")


def verify_product_types(a: SSAValue, b: SSAValue, c: SSAValue) -> None:
    """Floats of any width give floats, summed in f32. Integers give i32."""
    left, right, result = dtype_of(a), dtype_of(b), dtype_of(c)
    is_byte = result in (DType.I8, DType.U8)
    if len({left.accumulator, right.accumulator, result.accumulator}) > 1 or is_byte:
        raise VerifyException(
            f"cannot multiply {left} by {right} into {result}: integers give i32, and floats floats"
        )
