"""Builds tensor IR with calls that read like NumPy's. The front ends and the graph passes share it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import copysign, prod
from typing import TYPE_CHECKING, Any, TypeVar

from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import UNKNOWN_LOC, ArrayAttr, LocationAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from miopen_ir.algebra import TransformMap, rearrange
from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import TransformMapAttr
from miopen_ir.dialect.constants import dense_attribute
from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.scalar import number_attribute, region_of
from miopen_ir.dialect.tensor import (
    TensorConcatOp,
    TensorConvOp,
    TensorLoadOp,
    TensorMapOp,
    TensorMatmulOp,
    TensorReduceOp,
    TensorStoreOp,
    TensorViewOp,
    tensor_type,
)
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.scalar import Scalar
from miopen_ir.model.sizes import is_dynamic

if TYPE_CHECKING:
    from numpy.typing import NDArray

OpT = TypeVar("OpT", bound=Operation)
Pairs = Sequence[tuple[int, int]]


class TensorBuilder:
    """Adds ops at the end of `block`, or before the op `before` in it.

    Each new op gets `location`, which errors, remarks and a model's report show. Shapes that do not fit
    raise `ArgumentError`.
    """

    def __init__(self, block: Block, before: Operation | None = None) -> None:
        self.block, self.before = block, before
        self.location: LocationAttr = UNKNOWN_LOC

    @staticmethod
    def in_place_of(op: Operation) -> TensorBuilder:
        """Builds just before `op`, and with its location."""
        assert op.parent is not None
        builder = TensorBuilder(op.parent, op)
        builder.location = op.location
        return builder

    def add(self, op: OpT) -> OpT:
        op.location = self.location
        if self.before is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.before)
        return op

    def constant(self, array: NDArray[Any]) -> SSAValue:
        value = dense_attribute(array)
        return self.add(ConstantOp.create(result_types=[value.type], properties={"value": value})).result

    def full(self, shape: Sequence[int], value: float, dtype: DType) -> SSAValue:
        """A tensor that holds one value everywhere. Only that one is stored."""
        import numpy as np  # The tools start without it.

        return self.broadcast(self.constant(np.full((), value, numpy_type(dtype))), shape)

    def view(self, x: SSAValue, layers: Sequence[TransformMap], fill: float = 0) -> SSAValue:
        """`layers` are listed from `x` upwards."""
        if not layers:
            return x
        attributes: dict[str, Attribute] = {"transforms": ArrayAttr(map(TransformMapAttr, reversed(layers)))}
        if (fill != 0 or copysign(1, fill) < 0) and rearrange.reads_outside(layers):
            attributes["fill"] = number_attribute(fill, dtype_of(x))
        result = tensor_type(layers[-1].upper_shape, dtype_of(x))
        op = TensorViewOp.create(operands=[x], result_types=[result], attributes=attributes)
        return self.add(op).result

    def transpose(self, x: SSAValue, order: Sequence[int]) -> SSAValue:
        return self.view(x, rearrange.transposed(shape_of(x), order))

    def reshape(self, x: SSAValue, shape: Sequence[int]) -> SSAValue:
        return self.view(x, rearrange.reshaped(shape_of(x), shape))

    def broadcast(self, x: SSAValue, shape: Sequence[int]) -> SSAValue:
        return self.view(x, rearrange.broadcast(shape_of(x), shape))

    def slice(self, x: SSAValue, ranges: Sequence[range | rearrange.Span]) -> SSAValue:
        return self.view(x, rearrange.sliced(shape_of(x), ranges))

    def pad(self, x: SSAValue, amounts: Pairs, fill: float = 0) -> SSAValue:
        return self.view(x, rearrange.padded(shape_of(x), amounts), fill)

    def windows(
        self,
        x: SSAValue,
        counts: Sequence[int],
        taps: Sequence[int],
        strides: Sequence[int],
        dilations: Sequence[int],
        before: Sequence[int],
        fill: float = 0,
    ) -> SSAValue:
        """Shows (*leading, *pixels) as (*leading, *counts, *taps), which is what pooling reduces.

        The first window starts `before` pixels ahead of the image. Taps outside the image read as `fill`.
        """
        shape, axes = shape_of(x), len(taps)
        leading = len(shape) - axes
        sums = [({dim: 1}, 0) for dim in range(leading)]
        for axis in range(axes):
            factors = {leading + axis: strides[axis], leading + axes + axis: dilations[axis]}
            sums.append((factors, -before[axis]))
        return self.view(x, rearrange.embedded(shape, [*shape[:leading], *counts, *taps], sums), fill)

    def concat(self, parts: Sequence[SSAValue], axis: int) -> SSAValue:
        if len(parts) == 1:
            return parts[0]
        shape = list(shape_of(parts[0]))
        outlines = {(len(own), own[:axis], own[axis + 1 :]) for own in map(shape_of, parts)}
        if len(outlines) > 1 or not 0 <= axis < len(shape):
            raise ArgumentError(f"cannot join {[list(shape_of(part)) for part in parts]} along axis {axis}")
        shape[axis] = sum(shape_of(part)[axis] for part in parts)
        op = TensorConcatOp.create(
            operands=parts,
            result_types=[tensor_type(shape, dtype_of(parts[0]))],
            attributes={"axis": types.i32(axis)},
        )
        return self.add(op).result

    def map(self, function: Callable[..., Scalar], *inputs: SSAValue) -> SSAValue:
        """Applies `function`, which takes a `Scalar` for each input. The inputs broadcast as in NumPy."""
        shape = rearrange.broadcast_shape(*map(shape_of, inputs))
        formula = function(*scalar.arguments([dtype_of(x) for x in inputs]))
        return self.apply(formula, [self.broadcast(x, shape) for x in inputs], shape)

    def apply(self, formula: Scalar, inputs: Sequence[SSAValue], shape: Sequence[int]) -> SSAValue:
        """A map of inputs that already have `shape`. A comparison's result is stored as an i8 of 0 or 1."""
        dtype = formula.type if isinstance(formula.type, DType) else DType.I8
        body = region_of(scalar.convert(formula, dtype), [dtype_of(x) for x in inputs])
        op = TensorMapOp.create(operands=inputs, result_types=[tensor_type(shape, dtype)], regions=[body])
        return self.add(op).result

    def convert(self, x: SSAValue, dtype: DType) -> SSAValue:
        return x if dtype_of(x) is dtype else self.map(lambda value: scalar.convert(value, dtype), x)

    def reduce(
        self,
        combiner: Combiner,
        x: SSAValue,
        axes: Sequence[int],
        keep_dims: bool = False,
        dtype: DType | None = None,
    ) -> SSAValue:
        """Combines `x` along `axes` in f32 or i32, and rounds once to `dtype`, or else to the type of `x`."""
        shape, dtype = shape_of(x), dtype or dtype_of(x)
        if not axes:
            return self.convert(x, dtype)
        kept = [dim for dim in range(len(shape)) if dim not in axes]
        term = scalar.convert(scalar.argument(0, dtype_of(x)), dtype.accumulator)
        reduced_last = self.transpose(x, [*kept, *sorted(axes)])
        result = self.combine(combiner, term, [reduced_last], [shape[dim] for dim in kept], dtype)
        if keep_dims:
            return self.reshape(result, [size if dim in kept else 1 for dim, size in enumerate(shape)])
        return result

    def combine(
        self, combiner: Combiner, term: Scalar, inputs: Sequence[SSAValue], shape: Sequence[int], dtype: DType
    ) -> SSAValue:
        """A reduction of the formula `term` over the inputs' dimensions that follow `shape`."""
        op = TensorReduceOp.create(
            operands=inputs,
            result_types=[tensor_type(shape, dtype)],
            attributes={"kind": StringAttr(combiner.value)},
            regions=[region_of(term, [dtype_of(x) for x in inputs])],
        )
        return self.add(op).result

    def conv(
        self,
        x: SSAValue,
        w: SSAValue,
        *,
        strides: Sequence[int],
        dilations: Sequence[int],
        padding: Pairs,
        groups: int = 1,
        transposed: bool = False,
        output_padding: Sequence[int] = (),
        dtype: DType | None = None,
        hints: Mapping[str, Attribute] | None = None,
    ) -> SSAValue:
        """Shapes are PyTorch's. `hints` may hold `arch`, `num_cu` and `perf_config`."""
        if not transposed and any(is_dynamic(*pair) for pair in padding):  # The op's own padding is fixed.
            x, padding = self.pad(x, [(0, 0), (0, 0), *padding]), [(0, 0)] * len(padding)
        attributes: dict[str, Attribute] = {
            "strides": types.int_array(strides),
            "dilations": types.int_array(dilations),
            "padding": types.int_array(amount for pair in padding for amount in pair),
            "groups": types.i32(groups),
            **(hints or {}),
        }
        if transposed:
            attributes["transposed"] = UnitAttr()
        if any(output_padding):
            attributes["output_padding"] = types.int_array(output_padding)
        # The op itself works out its result's shape, so a first one is made only to ask it.
        trial = TensorConvOp.create(operands=[x, w], attributes=attributes)
        try:
            shape = trial.problem().output_shape
        finally:
            trial.erase()
        result = tensor_type(shape, dtype or dtype_of(x).result)
        op = TensorConvOp.create(operands=[x, w], result_types=[result], attributes=attributes)
        return self.add(op).result

    def matmul(
        self,
        a: SSAValue,
        b: SSAValue,
        dtype: DType | None = None,
        hints: Mapping[str, Attribute] | None = None,
    ) -> SSAValue:
        """`numpy.matmul`, for operands of two or more dimensions."""
        left, right = shape_of(a), shape_of(b)
        if min(len(left), len(right)) < 2 or left[-1] != right[-2]:
            raise ArgumentError(f"cannot multiply {list(left)} by {list(right)}")
        batch = rearrange.broadcast_shape(left[:-2], right[:-2])
        m, k, n = left[-2], left[-1], right[-1]
        if prod(right[:-2]) == 1:  # One matrix serves the whole batch, so the batch is just more rows.
            a, b = self.reshape(a, (1, prod(batch) * m, k)), self.reshape(b, (1, k, n))
        else:
            a = self.reshape(self.broadcast(a, (*batch, m, k)), (prod(batch), m, k))
            b = self.reshape(self.broadcast(b, (*batch, k, n)), (prod(batch), k, n))
        result = tensor_type((*shape_of(a)[:2], n), dtype or dtype_of(a).result)
        op = TensorMatmulOp.create(operands=[a, b], result_types=[result], attributes=dict(hints or {}))
        return self.reshape(self.add(op).result, (*batch, m, n))

    def load(self, view: SSAValue) -> SSAValue:
        result = tensor_type(shape_of(view), dtype_of(view))
        return self.add(TensorLoadOp.create(operands=[view], result_types=[result])).result

    def store(self, value: SSAValue, view: SSAValue) -> None:
        self.add(TensorStoreOp.create(operands=[value, view]))
