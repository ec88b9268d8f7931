"""The `tensor`, `memref` and `bufferization` ops, which make, reshape, slice and join arrays.

Most become views.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, MemRefType, NoneAttr, SymbolRefAttr, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.traits import SymbolTable

from miopen_ir.algebra import TransformMap, rearrange
from miopen_ir.algebra.rearrange import Span
from miopen_ir.dialect import types
from miopen_ir.dialect.build import named_after
from miopen_ir.dialect.gemm import ScratchOp
from miopen_ir.dialect.views import TransformOp
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing import known
from miopen_ir.frontends.importing.importer import (
    Handler,
    Importer,
    Spread,
    Value,
    attribute,
    integers,
    shape,
)
from miopen_ir.frontends.importing.indexing import loop_indices
from miopen_ir.frontends.importing.loop_nest import LoopNest, elementwise
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import BOOL


def _declared_shape(op: Operation) -> tuple[int, ...]:
    return types.shape_of(op.results[0])


def _new_shape(importer: Importer, op: Operation, operands: Sequence[SSAValue]) -> list[int]:
    """The result's shape, where the operands give the sizes that its type leaves open."""
    return importer.filled_in(_declared_shape(op), list(operands))


def _viewed(importer: Importer, source: Value, layers: Sequence[TransformMap]) -> Value:
    if not isinstance(source, SSAValue) or isinstance(source.type, TensorType):
        return importer.builder.view(importer.stored(source), layers)
    for layer in layers:
        source = importer.builder.add(TransformOp(source, named_after(source, layer))).result
    return source


def reshaped(importer: Importer, source: Value, new_shape: Sequence[int]) -> Value:
    layers = rearrange.reshaped(shape(source), new_shape)
    if isinstance(source, SSAValue):
        return _viewed(importer, source, layers)
    return source.reshape(new_shape)


def sliced(importer: Importer, source: Value, ranges: Sequence[Span]) -> Value:
    layers = rearrange.sliced(shape(source), ranges)
    if isinstance(source, SSAValue) or any(kept.step < 0 for kept in ranges):
        return _viewed(importer, source, layers)
    return np.asarray(source[tuple(slice(kept.start, kept.stop, kept.step) for kept in ranges)])


def _empty(importer: Importer, op: Operation) -> Value:
    """Its elements may be anything, so they are zeros."""
    zero = np.zeros((), known.array_type(types.element_type(op.results[0].type)))
    return importer.broadcast(zero, _new_shape(importer, op, op.operands))


def _splat(importer: Importer, op: Operation) -> Value:
    nest = LoopNest(importer, _new_shape(importer, op, op.operands[1:]))
    return nest.collect(nest.operand(op.operands[0]))


def _from_elements(importer: Importer, op: Operation) -> Value:
    elements = [importer.value(operand) for operand in op.operands]
    if not any(isinstance(element, SSAValue) for element in elements):
        return importer.constant(np.array(elements).reshape(_declared_shape(op)))
    parts = [importer.builder.reshape(importer.stored(element), [1]) for element in elements]
    return importer.builder.reshape(importer.builder.concat(parts, 0), _declared_shape(op))


def _reassociation(op: Operation) -> list[list[int]]:
    groups = attribute(op, "reassociation")
    assert isinstance(groups, ArrayAttr)
    return [[dim.value.data for dim in group] for group in groups]


def _collapse_shape(importer: Importer, op: Operation) -> Value:
    source = importer.value(op.operands[0])
    return reshaped(
        importer, source, [prod(shape(source)[dim] for dim in group) for group in _reassociation(op)]
    )


def _expand_shape(importer: Importer, op: Operation) -> Value:
    source, sizes = importer.value(op.operands[0]), list(_declared_shape(op))
    if len(op.operands) > 1:
        return reshaped(
            importer, source, importer.filled_in(integers(op, "static_output_shape"), list(op.operands[1:]))
        )
    for group, whole in zip(_reassociation(op), shape(source)):
        for dim in group:
            if sizes[dim] == DYNAMIC_INDEX:
                sizes[dim] = whole // prod(sizes[other] for other in group if other != dim)
    return reshaped(importer, source, sizes)


def _reshape(importer: Importer, op: Operation) -> Value:
    return reshaped(importer, importer.value(op.operands[0]), importer.integers(op.operands[1], "the shape"))


def _slice_ranges(importer: Importer, op: Operation, operands: Sequence[SSAValue]) -> list[Span]:
    remaining = list(operands)
    offsets, sizes, strides = (
        importer.filled_in(integers(op, f"static_{name}"), remaining)
        for name in ("offsets", "sizes", "strides")
    )
    return [Span(start, start + size * step, step) for start, size, step in zip(offsets, sizes, strides)]


def _extract_slice(importer: Importer, op: Operation) -> Value:
    """The result's type may leave out dimensions of size 1."""
    part = sliced(importer, importer.value(op.operands[0]), _slice_ranges(importer, op, op.operands[1:]))
    declared, static_sizes = list(_declared_shape(op)), integers(op, "static_sizes")
    kept: list[int] = []
    for size, static in zip(shape(part), static_sizes):
        if static != 1 or declared[len(kept) : len(kept) + 1] == [1]:
            kept.append(size)
    return reshaped(importer, part, kept)


def _insert_slice(importer: Importer, op: Operation) -> Value:
    ranges, target = _slice_ranges(importer, op, op.operands[2:]), importer.value(op.operands[1])
    rearrange.sliced(shape(target), ranges)  # This refuses a slice that leaves the target.
    if min((kept.step for kept in ranges), default=1) < 1:
        raise ArgumentError("its strides must be positive")
    part = importer.builder.reshape(
        importer.tensor(op.operands[0]), [(x.stop - x.start) // x.step for x in ranges]
    )
    return _placed(importer, part, target, [kept.start for kept in ranges], [kept.step for kept in ranges])


def _insert(importer: Importer, op: Operation) -> Value:
    element, target = importer.tensor(op.operands[0]), importer.value(op.operands[1])
    place = [importer.integers(index, "each index")[0] for index in op.operands[2:]]
    rearrange.sliced(shape(target), [range(index, index + 1) for index in place])  # This checks the place.
    ones = [1] * len(place)
    return _placed(importer, importer.builder.reshape(element, ones), target, place, ones)


def _reinterpret_cast(importer: Importer, op: Operation) -> Value:
    """Only a reshape is compiled. Any other use depends on where in its allocation the source lies."""
    source, remaining = op.operands[0], list(op.operands[1:])
    offsets, sizes, strides = (
        importer.filled_in(integers(op, f"static_{name}"), remaining)
        for name in ("offsets", "sizes", "strides")
    )
    is_packed = all(size == 1 or strides[dim] == prod(sizes[dim + 1 :]) for dim, size in enumerate(sizes))
    if any(offsets) or not is_packed or not _has_no_layout(source):
        raise ArgumentError("its source and its result must both be packed, with an offset of 0")
    return reshaped(importer, importer.value(source), sizes)


def _has_no_layout(buffer: SSAValue) -> bool:
    return isinstance(buffer.type, MemRefType) and isinstance(buffer.type.layout, NoneAttr)


def _pad(importer: Importer, op: Operation) -> Value:
    source, remaining = importer.tensor(op.operands[0]), list(op.operands[1:])
    lows, highs = (
        importer.filled_in(integers(op, name), remaining) for name in ("static_low", "static_high")
    )
    sizes = [low + size + high for low, size, high in zip(lows, shape(source), highs, strict=True)]
    block = op.regions[0].block
    if not any(index.uses for index in block.args):
        nest = LoopNest(importer, [])
        (value,) = nest.run(block, [None] * len(sizes), [0])
        if isinstance(value, np.ndarray):  # One value needs no array of all the sizes.
            return importer.builder.pad(source, list(zip(lows, highs)), value.item())
    nest = LoopNest(importer, sizes)
    indices = [loop_indices(sizes, loop) if index.uses else None for loop, index in enumerate(block.args)]
    (padding,) = nest.run(block, indices, [0])
    return _placed(importer, source, nest.collect(padding), lows, [1] * len(sizes))


def _placed(
    importer: Importer, part: SSAValue, background: Value, offsets: Sequence[int], strides: Sequence[int]
) -> Value:
    """`background`, with the elements of `part` put in at these offsets and strides."""
    builder, sizes = importer.builder, shape(background)

    def spread(tensor: SSAValue, fill: float) -> SSAValue:
        if max(strides, default=1) > 1:
            # Each element gets a dimension of its own, which is padded to the stride.
            columns = builder.reshape(tensor, [size for count in shape(part) for size in (count, 1)])
            gaps = builder.pad(columns, [pair for step in strides for pair in ((0, 0), (0, step - 1))], fill)
            tensor = builder.reshape(gaps, [count * step for count, step in zip(shape(part), strides)])
        margins = [(start, size - start - inner) for start, size, inner in zip(offsets, sizes, shape(tensor))]
        return builder.pad(tensor, margins, fill)

    if shape(part) == sizes and not any(offsets):
        return part
    fill = importer.single_value(background)
    if fill is None:
        inside = spread(builder.full(shape(part), 1, DType.I8), 0)
        return elementwise(
            importer,
            lambda mask, new, old: scalar.select(
                scalar.convert(mask, BOOL), new, scalar.convert(old, new.type)
            ),
            inside,
            spread(part, 0),
            background,
        )
    result = spread(part, fill.item())
    if fill == 0 and max(strides) > 1:
        importer.spreads[result] = Spread(part, offsets, strides)
    return result


def _concat(importer: Importer, op: Operation) -> Value:
    return importer.builder.concat([importer.tensor(part) for part in op.operands], integers(op, "dim", 1)[0])


def _new_buffer(importer: Importer, op: Operation, sizes: Sequence[int]) -> SSAValue:
    element = types.element_type(op.results[0].type)
    dtype = DType.I8 if known.array_type(element) == np.bool_ else types.dtype_named_by(element)
    return importer.builder.add(ScratchOp("alloc", sizes, dtype)).result


def _alloc(importer: Importer, op: Operation) -> Value:
    return _new_buffer(importer, op, _new_shape(importer, op, op.operands))


def _get_global(importer: Importer, op: Operation) -> Value:
    name = attribute(op, "name")
    assert isinstance(name, SymbolRefAttr)
    definition = SymbolTable.lookup_symbol(op, name)
    if definition is None or definition.get_attr_or_prop("constant") is None:
        raise ArgumentError(f"{name} must be a constant memref.global")
    array = importer.constant(known.array_of(definition.get_attr_or_prop("initial_value")))
    # Only a buffer will do for our own ops, and for the views that they read.
    if all(use.operation.dialect_name() == "linalg" for use in op.results[0].uses):
        return array
    return _buffer_holding(importer, op, array)


def _buffer_holding(importer: Importer, op: Operation, contents: Value) -> SSAValue:
    buffer = _new_buffer(importer, op, shape(contents))
    importer.builder.store(importer.stored(contents), buffer)
    return buffer


def _copy(importer: Importer, op: Operation) -> list[Value]:
    """A copy into a tensor, as `materialize_in_destination` may ask for, is the source itself."""
    source, target = op.operands
    if op.results:
        return [importer.value(source)]
    importer.store(importer.contents(source), target)
    return []


def _to_buffer(importer: Importer, op: Operation) -> Value:
    return _buffer_holding(importer, op, importer.contents(op.operands[0]))


def _alloc_tensor(importer: Importer, op: Operation) -> Value:
    """Its operands are the open sizes, then a tensor to copy and a hint, both of which may be absent."""
    copied = [operand for operand in op.operands if isinstance(operand.type, TensorType)]
    return importer.value(copied[0]) if copied else _empty(importer, op)


HANDLERS: dict[str, Handler] = {
    "tensor.empty": _empty,
    "tensor.splat": _splat,
    "tensor.from_elements": _from_elements,
    "tensor.reshape": _reshape,
    "tensor.insert": _insert,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.concat": _concat,
    "memref.get_global": _get_global,
    "memref.reinterpret_cast": _reinterpret_cast,
    "bufferization.alloc_tensor": _alloc_tensor,
    "bufferization.to_tensor": lambda importer, op: importer.contents(op.operands[0]),
    **dict.fromkeys(
        ("bufferization.to_buffer", "bufferization.to_memref", "bufferization.clone"), _to_buffer
    ),
    **dict.fromkeys(("memref.copy", "bufferization.materialize_in_destination"), _copy),
    "memref.dealloc": lambda importer, op: [],
    **dict.fromkeys(("memref.alloc", "memref.alloca"), _alloc),
    **dict.fromkeys(("tensor.cast", "memref.cast"), lambda importer, op: importer.value(op.operands[0])),
    **dict.fromkeys(("tensor.collapse_shape", "memref.collapse_shape"), _collapse_shape),
    **dict.fromkeys(("tensor.expand_shape", "memref.expand_shape"), _expand_shape),
    **dict.fromkeys(("tensor.extract_slice", "memref.subview"), _extract_slice),
}
