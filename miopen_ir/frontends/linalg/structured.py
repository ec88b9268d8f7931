"""A structured op is a loop nest, with an index for each dimension of each operand and a scalar body.

Every linalg op is first put in this form, so a named op and the `linalg.generic` that says the same
become the same IR: a view, a map, a reduction, a matrix product or a convolution.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, MemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap

from miopen_ir.dialect import types
from miopen_ir.dialect.fused import Combiner
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing import known
from miopen_ir.frontends.importing.importer import Importer, Value, attribute, shape
from miopen_ir.frontends.importing.indexing import Index, Linear, Order, loop_indices, sizes_in
from miopen_ir.frontends.importing.loop_nest import Item, LoopNest, elementwise
from miopen_ir.frontends.linalg.products import as_product
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import BOOL, Scalar
from miopen_ir.model.sizes import positive_part

Subscript = Linear | AffineExpr
"""An operand's index. It stays an affine expression only if it divides."""

Body = Callable[[LoopNest, Sequence[Item | None], Sequence[int]], Sequence[Item]]
"""Given an element of each operand, gives the new elements of the outputs at the positions asked for."""

_COMBINERS = {
    **dict.fromkeys(("arith.addf", "arith.addi"), Combiner.SUM),
    **dict.fromkeys(("arith.maximumf", "arith.maxnumf", "arith.maxsi"), Combiner.MAX),
    **dict.fromkeys(("arith.minimumf", "arith.minnumf", "arith.minsi"), Combiner.MIN),
}
_BOOLEAN_COMBINERS = {"arith.ori": Combiner.MAX, "arith.andi": Combiner.MIN}
_SKIP_NAN = ("arith.maxnumf", "arith.minnumf")


@dataclass(frozen=True)
class Structured:
    subscripts: Sequence[Sequence[Subscript]]
    """For each operand, the index in each of its dimensions. The outputs are the last operands."""

    loop_count: int
    body: Body
    output_count: int = 1


def indexing_maps(op: Operation) -> tuple[list[list[Subscript]], int]:
    """The subscripts that the op's `indexing_maps` give, and the number of loops."""
    found = attribute(op, "indexing_maps")
    maps = (
        [item.data for item in found if isinstance(item, AffineMapAttr)]
        if isinstance(found, ArrayAttr)
        else []
    )
    if not maps or any(map.num_dims != maps[0].num_dims or map.num_symbols for map in maps):
        raise ArgumentError("'indexing_maps' must be affine maps of the same loops, without symbols")
    return [[_subscript(result, map) for result in map.results] for map in maps], maps[0].num_dims


def _subscript(expr: AffineExpr, map: AffineMap) -> Subscript:
    sums_and_products = (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul)
    if any(
        isinstance(part, AffineBinaryOpExpr) and part.kind not in sums_and_products for part in expr.dfs()
    ):
        return expr
    constant = expr.eval([0] * map.num_dims, [])
    steps = [expr.eval(unit, []) - constant for unit in np.eye(map.num_dims, dtype=int).tolist()]
    return Linear({loop: step for loop, step in enumerate(steps) if step}, constant)


def import_structured(importer: Importer, op: Operation, form: Structured) -> list[Value | None]:
    """Builds the op's results, or on memrefs stores them. A result that nothing needs is left out."""
    if len(form.subscripts) != len(op.operands):
        raise ArgumentError(f"it must have {len(form.subscripts)} operands, but has {len(op.operands)}")
    values = [importer.contents(operand) for operand in op.operands]
    nest = LoopNest(importer, _loop_sizes(form, values))
    first_output = len(values) - form.output_count
    orders = [_output_order(*pair) for pair in zip(form.subscripts[first_output:], values[first_output:])]
    reduces = any(_reduced_loops(nest, order) for order in orders)

    elements: list[Item | None] = []
    for position, (operand, value, subscripts) in enumerate(zip(op.operands, values, form.subscripts)):
        element, is_output = types.element_type(operand.type), position >= first_output
        if reduces and is_output and not known.is_storable(element):
            elements.append(None)
            continue
        # In a reduction even a splat stays a tensor, so that an accumulator and a filter can be recognized.
        if reduces and known.is_storable(element) and (is_output or subscripts):
            value = importer.stored(value)
        elements.append(nest.read(value, _indices(subscripts, value, nest.sizes), element))

    outputs = op.operands[first_output:]
    on_memrefs = all(isinstance(output.type, MemRefType) for output in outputs)
    if len(op.results) != (0 if on_memrefs else len(outputs)):
        raise ArgumentError("its outputs must all be memrefs, or be tensors that each have a result")
    wanted = [at for at in range(len(outputs)) if on_memrefs or op.results[at] in importer.needed]
    results: list[Value | None] = [None] * len(outputs)
    for at, item in zip(wanted, form.body(nest, elements, wanted), strict=True):
        if _reduced_loops(nest, orders[at]):
            accumulators = elements[first_output:]
            results[at] = _reduction(nest, item, accumulators, at, values[first_output + at], orders[at])
        else:
            results[at] = nest.collect(item, orders[at])
    return deliver(importer, outputs, results)


def deliver(
    importer: Importer, outputs: Sequence[SSAValue], results: list[Value | None]
) -> list[Value | None]:
    """The op's results. If the outputs are memrefs, the values are stored there, and it has none."""
    if not isinstance(outputs[0].type, MemRefType):
        return results
    for output, result in zip(outputs, results):
        assert result is not None
        importer.store(result, output)
    return []


def _loop_sizes(form: Structured, values: Sequence[Value]) -> list[int]:
    """Each loop is as long as the dimensions that it alone indexes."""
    sizes: dict[int, int] = {}
    for position, (subscripts, value) in enumerate(zip(form.subscripts, values)):
        if len(subscripts) != len(shape(value)):
            raise ArgumentError(
                f"operand #{position} must have {len(subscripts)} dimensions, but has {len(shape(value))}"
            )
        for dim, (index, size) in enumerate(zip(subscripts, shape(value))):
            loop = index.loop if isinstance(index, Linear) else None
            if loop is not None and sizes.setdefault(loop, size) != size:
                raise ArgumentError(
                    f"dimension {dim} of operand #{position} must have size {sizes[loop]}, but has {size}"
                )
    if missing := [loop for loop in range(form.loop_count) if loop not in sizes]:
        raise ArgumentError(f"no operand gives the size of loop d{missing[0]}")
    return [sizes[loop] for loop in range(form.loop_count)]


def _indices(subscripts: Sequence[Subscript], value: Value, sizes: Sequence[int]) -> list[Index]:
    indices: list[Index] = []
    for subscript, size in zip(subscripts, shape(value)):
        if isinstance(subscript, Linear):
            reaches = [factor * (sizes[loop] - 1) for loop, factor in subscript.factors.items()]
            low = subscript.constant + sum(-positive_part(-reach) for reach in reaches)
            high = subscript.constant + sum(map(positive_part, reaches))
            indices.append(subscript)
        else:
            grid = [loop_indices(sizes, loop) for loop in range(len(sizes))]
            known.check_size([grid[loop] for loop in subscript.used_dims()])
            points = np.asarray(subscript.eval(grid, []))  # type: ignore[arg-type]
            low, high = points.min(), points.max()
            indices.append(points)
        if low < 0 or high >= size:
            raise ArgumentError(f"it reads indices {low} to {high} of a dimension of size {size}")
    return indices


def _output_order(subscripts: Sequence[Subscript], output: Value) -> Order:
    order = [index.loop if isinstance(index, Linear) else None for index in subscripts]
    for loop, size in zip(order, shape(output)):
        if size != 1 and (loop is None or order.count(loop) > 1):
            raise ArgumentError("each dimension of an output must be indexed by a loop of its own")
    return order


def _reduced_loops(nest: LoopNest, order: Order) -> list[int]:
    return [loop for loop, size in enumerate(nest.sizes) if size != 1 and loop not in order]


def _reduction(
    nest: LoopNest, update: Item, accumulators: Sequence[Item | None], at: int, initial: Value, order: Order
) -> Value:
    """`update` is the new value of `accumulators[at]`, which starts as `initial`."""
    update = nest.formula(update)
    combiner, term = _split_update(update, accumulators, at)
    dtype = update.type if isinstance(update.type, DType) else DType.I8
    start = nest.importer.single_value(initial)
    skips_nan = update.op in _SKIP_NAN
    starts_neutral = start is not None and (
        start.item() == combiner.identity(dtype) or (skips_nan and isnan(start.item()))
    )
    is_final = starts_neutral and dtype is dtype.result
    sum_type = dtype if is_final else dtype.accumulator

    combined = as_product(nest, term, order, sum_type) if combiner is Combiner.SUM else None
    if combined is None:
        if skips_nan:
            term = scalar.select(scalar.compare("uno", term, term), combiner.identity(dtype), term)
        term = scalar.convert(term, dtype.accumulator)
        loops = [*order, *_reduced_loops(nest, order)]
        term, views = nest.over_views(term, loops)
        # A reduction takes its sizes from its inputs, so it needs one even if the term is a constant.
        views = views or [nest.builder.full(sizes_in(loops, nest.sizes), 0, dtype)]
        combined = nest.builder.combine(combiner, term, views, sizes_in(order, nest.sizes), sum_type)
    if is_final:
        return combined

    def finish(total: Scalar, first: Scalar) -> Scalar:
        first = scalar.convert(first, sum_type)
        joined = scalar.apply(update.op, total, first) if skips_nan else combiner.combine(total, first)
        return scalar.convert(joined, dtype)

    return elementwise(nest.importer, finish, combined, initial)


def _split_update(update: Scalar, accumulators: Sequence[Item | None], at: int) -> tuple[Combiner, Scalar]:
    """Writes the update as `combiner(accumulator, term)`, where the term uses no accumulator."""
    if update.op in ("arith.subf", "arith.subi"):
        update = update.operands[0] + -update.operands[1]
    combiner = (_BOOLEAN_COMBINERS if update.type == BOOL else _COMBINERS).get(update.op)
    terms = [operand for operand in update.operands if operand is not accumulators[at]]
    running = [item for item in accumulators if isinstance(item, Scalar)]
    if combiner is None or len(terms) != 1 or set(running).intersection(scalar.nodes_of(terms[0])):
        raise ArgumentError(
            "a reduction must yield the sum, the maximum or the minimum of its output and another value, "
            f"but this one ends in {update.op}"
        )
    return combiner, terms[0]
