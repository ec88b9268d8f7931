"""Turns scalar code that runs at each point of a loop nest into a formula over views.

What depends only on constants and on the loops' indices is worked out with NumPy while compiling. So an
index of `tensor.extract` is an array, from which its view is found, and the count of an average pooling
becomes a small constant tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects.builtin import AffineMapAttr, i1
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from miopen_ir.algebra.rearrange import broadcast_shape
from miopen_ir.dialect import types
from miopen_ir.dialect.scalar import scalar_type
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.frontends.importing import known
from miopen_ir.frontends.importing.importer import Importer, Value, attribute, integers, shape
from miopen_ir.frontends.importing.indexing import (
    Index,
    Linear,
    Order,
    Read,
    broadcasting,
    loop_indices,
    read_at,
    sizes_in,
)
from miopen_ir.model import scalar
from miopen_ir.model.scalar import BOOL, Scalar
from miopen_ir.model.scalar_values import Array

Item = Scalar | Array
"""A scalar inside the nest: a formula over the nest's reads, or an array of its value at each point."""

_READS = ("tensor.extract", "memref.load")
_SIZES = ("tensor.dim", "memref.dim")
SCALAR_OPS = frozenset({*known.OPS, *_READS, *_SIZES, "arith.constant", "affine.apply", "cf.assert"})
"""The ops that may stand in a nest's body, and outside any."""

BODY_OPS = SCALAR_OPS | {"linalg.index", "linalg.yield", "tensor.yield"}


class LoopNest:
    def __init__(self, importer: Importer, sizes: Sequence[int]) -> None:
        self.importer, self.builder, self.sizes = importer, importer.builder, list(sizes)
        self.reads: list[Read] = []
        """The argument at position i of a formula is an element of `reads[i]`."""

    def read(self, value: Value, indices: Sequence[Index], element: Attribute | None = None) -> Item:
        """An element of `value`. `element` is its type in the source, which tells an i1 from an i8."""
        if isinstance(value, SSAValue):
            self.reads.append(read_at(self.builder, value, indices, self.sizes))
            argument = scalar.argument(len(self.reads) - 1, types.dtype_of(value))
            return scalar.convert(argument, BOOL) if element == i1 else argument
        if (single := known.single_value(value)) is not None:
            return single
        points = [index.values(self.sizes) if isinstance(index, Linear) else index for index in indices]
        known.check_size(points)
        return np.asarray(value[tuple(np.clip(at, 0, size - 1) for at, size in zip(points, value.shape))])

    def broadcast(self, value: Value, element: Attribute | None = None) -> Item:
        return self.read(value, broadcasting(shape(value), self.sizes), element)

    def formula(self, item: Item) -> Scalar:
        if isinstance(item, Scalar):
            return item
        type = known.type_in_formulas(item)
        if (single := known.single_value(item)) is not None:
            return scalar.constant(single.item(), type)
        return scalar.convert(self.formula(self.broadcast(self.importer.stored(item))), type)

    def over_views(self, formula: Scalar, order: Order) -> tuple[Scalar, list[SSAValue]]:
        """A view of each read that the formula uses, and the formula with its arguments numbered to match."""
        used = sorted(scalar.used_arguments(formula))
        renumbered = [
            scalar.argument(used.index(position) if position in used else 0, types.dtype_of(read.tensor))
            for position, read in enumerate(self.reads)
        ]
        views = [self.reads[position].view(self.builder, self.sizes, order) for position in used]
        return scalar.substitute(formula, renumbered), views

    def collect(self, item: Item, order: Order | None = None) -> Value:
        """The tensor that holds `item` for each point. By default its dimensions are the loops, in order."""
        order = range(len(self.sizes)) if order is None else order
        sizes = sizes_in(order, self.sizes)
        if isinstance(item, Scalar):
            formula, views = self.over_views(item, order)
            return views[0] if formula.op == scalar.ARGUMENT else self.builder.apply(formula, views, sizes)
        if item.ndim:
            loops = [loop for loop in order if loop is not None]
            others = [loop for loop in range(item.ndim) if loop not in loops]
            item = item.transpose(*loops, *others).reshape(sizes_in(order, item.shape))
        return self.importer.broadcast(item, sizes)

    def run(self, block: Block, arguments: Sequence[Item | None], wanted: Sequence[int]) -> list[Item]:
        """What a body yields at the positions `wanted`. Ops that those do not need are skipped."""
        assert block.last_op is not None
        results = [block.last_op.operands[position] for position in wanted]
        items = dict(zip(block.args, arguments, strict=True))

        def item_of(value: SSAValue) -> Item:
            if value not in items:
                items[value] = self.operand(value)  # type: ignore[index]
            if (item := items[value]) is None:  # type: ignore[index]
                raise ArgumentError(f"it accumulates in {value.type}, and kernels have no such type")
            return item

        for op in _needed_ops(block, results):
            try:
                item = self.evaluate(op, item_of)
            except (ArgumentError, VerifyException) as error:
                raise IRError(op, f"cannot compile {op.name}: {error}") from None
            items.update(zip(op.results, [item]))  # type: ignore[arg-type]
        return [item_of(value) for value in results]

    def operand(self, source: SSAValue) -> Item:
        """A scalar from outside the nest, or the element of a tensor that is broadcast over it."""
        return self.broadcast(self.importer.contents(source), types.element_type(source.type))

    def evaluate(self, op: Operation, item_of: Callable[[SSAValue], Item]) -> Item:
        """The result of one scalar op. For an assertion, which has none, it is the condition."""
        if op.name == "arith.constant":
            return known.array_of(attribute(op, "value"))
        if op.name == "linalg.index":
            (loop,) = integers(op, "dim", 1)
            if not 0 <= loop < len(self.sizes):
                raise ArgumentError(f"there is no loop {loop}")
            return loop_indices(self.sizes, loop)
        if op.name in _SIZES:
            (dim,) = _known([item_of(op.operands[1])], "the dimension")
            return known.size_array(shape(self.importer.value(op.operands[0]))[int(dim)])
        if op.name in _READS:
            indices = _known([item_of(index) for index in op.operands[1:]], "each index")
            if len(indices) != len(shape(source := self.importer.contents(op.operands[0]))):
                raise ArgumentError("it needs one index for each dimension")
            return self.read(source, indices, op.results[0].type)
        operands = [item_of(value) for value in op.operands]
        if op.name == "cf.assert":
            self.importer.assertions.append((op, self.collect(operands[0])))
            return operands[0]
        if op.name == "affine.apply":
            return _affine_value(attribute(op, "map"), _known(operands, "each operand"))
        if not any(isinstance(operand, Scalar) for operand in operands):
            return known.result_of(op, _known(operands, "each operand"))
        return self._at_run_time(op, operands)

    def _at_run_time(self, op: Operation, operands: Sequence[Item]) -> Scalar:
        if op.name == "math.fpowi" and not isinstance(exponent := operands[1], Scalar):
            exponent = known.converted(exponent, types.element_type(op.results[0].type))
            return scalar.apply("math.powf", self.formula(operands[0]), self.formula(exponent))
        if op.name not in scalar.OPS:
            raise ArgumentError("its operands must be known while compiling")
        formulas = [self.formula(operand) for operand in operands]
        if predicate := known.predicate_of(op):
            return scalar.compare(predicate, *formulas)
        if op.name == scalar.SELECT:
            return scalar.select(*formulas)
        if op.name in scalar.CONVERSIONS:
            return Scalar(op.name, scalar_type(types.element_type(op.results[0].type)), tuple(formulas))
        return scalar.apply(op.name, *formulas)


def _known(items: Sequence[Item], what: str) -> list[Array]:
    arrays = [item for item in items if not isinstance(item, Scalar)]
    if len(arrays) != len(items):
        raise ArgumentError(f"{what} must be known while compiling, and cannot depend on the data")
    return arrays


def _affine_value(map: Attribute, operands: Sequence[Array]) -> Array:
    assert isinstance(map, AffineMapAttr)
    dims = map.data.num_dims
    known.check_size(operands)
    value = np.asarray(map.data.results[0].eval(operands[:dims], operands[dims:]))  # type: ignore[arg-type]
    return known.size_array(value.item()) if value.dtype == object else value


def _needed_ops(block: Block, results: Sequence[SSAValue]) -> list[Operation]:
    needed, ops = set(results), []
    for op in reversed(block.ops):
        if op.name == "cf.assert" or needed.intersection(op.results):
            needed.update(op.operands)
            ops.append(op)
    return ops[::-1]


def nest_over(importer: Importer, values: Sequence[Value]) -> LoopNest:
    """The nest that runs over the shape to which the values broadcast."""
    return LoopNest(importer, broadcast_shape(*map(shape, values)))


def elementwise(importer: Importer, function: Callable[..., Scalar], *values: Value) -> Value:
    """As `TensorBuilder.map`, but a value that is the same everywhere becomes a constant of the formula."""
    nest = nest_over(importer, values)
    return nest.collect(function(*(nest.formula(nest.broadcast(value)) for value in values)))


def import_scalar_op(importer: Importer, op: Operation) -> Value | list[Value]:
    """A scalar op that stands outside any nest. `arith` and `math` ops may also apply to whole tensors."""
    if op.name == "arith.constant":
        return importer.constant(known.array_of(attribute(op, "value")))
    applies_to_tensors = op.name in known.OPS
    nest = nest_over(importer, [importer.value(value) for value in op.operands if applies_to_tensors])
    item = nest.evaluate(op, nest.operand)
    return nest.collect(item) if op.results else []
