"""TOSA's constants, and its ops that move elements or resize an image."""

from __future__ import annotations

from math import prod

import numpy as np
from xdsl.ir import Operation

from miopen_ir.algebra.rearrange import Span
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing import known
from miopen_ir.frontends.importing.importer import Handler, Importer, Value, attribute, integers, shape
from miopen_ir.frontends.layers.resize import resize_nearest, resize_smoothly
from miopen_ir.frontends.linalg.shapes import reshaped
from miopen_ir.frontends.tosa.operands import numbers, require_no_zero_points

_THE_REST = -1
"""As a size in a reshape or a slice, this stands for all that is left."""


def _const(importer: Importer, op: Operation) -> Value:
    return importer.constant(known.array_of(op.get_attr_or_prop("value") or attribute(op, "values")))


def _reshape(importer: Importer, op: Operation) -> Value:
    source, sizes = importer.value(op.operands[0]), numbers(importer, op, 1, "new_shape")
    others = prod(size for size in sizes if size != _THE_REST)
    rest = prod(shape(source)) // max(others, 1)
    return reshaped(importer, source, [rest if size == _THE_REST else size for size in sizes])


def _transpose(importer: Importer, op: Operation) -> Value:
    return importer.builder.transpose(importer.tensor(op.operands[0]), numbers(importer, op, 1, "perms"))


def _slice(importer: Importer, op: Operation) -> Value:
    x = importer.tensor(op.operands[0])
    starts, sizes = numbers(importer, op, 1, "start"), numbers(importer, op, 2, "size")
    ranges = [
        Span(start, whole if size == _THE_REST else start + size)
        for start, size, whole in zip(starts, sizes, shape_of(x), strict=True)
    ]
    return importer.builder.slice(x, ranges)


def _pad(importer: Importer, op: Operation) -> Value:
    amounts = numbers(importer, op, 1, "padding")
    require_no_zero_points(importer, op, 3)
    fill = importer.array(op.operands[2], "the value to pad with").item() if len(op.operands) > 2 else 0
    return importer.builder.pad(importer.tensor(op.operands[0]), list(zip(amounts[::2], amounts[1::2])), fill)


def _concat(importer: Importer, op: Operation) -> Value:
    return importer.builder.concat(
        [importer.tensor(part) for part in op.operands], integers(op, "axis", 1)[0]
    )


def _reverse(importer: Importer, op: Operation) -> Value:
    x, (axis,) = importer.tensor(op.operands[0]), integers(op, "axis", 1)
    if not 0 <= axis < len(shape_of(x)):
        raise ArgumentError(f"its operand has no axis {axis}")
    ranges = [
        Span(size - 1, -1, -1) if dim == axis else Span(0, size) for dim, size in enumerate(shape_of(x))
    ]
    return importer.builder.slice(x, ranges)


def _tile(importer: Importer, op: Operation) -> Value:
    builder, x = importer.builder, importer.tensor(op.operands[0])
    pairs = list(zip(numbers(importer, op, 1, "multiples"), shape_of(x), strict=True))
    once = builder.reshape(x, [size for _, whole in pairs for size in (1, whole)])
    repeated = builder.broadcast(once, [size for pair in pairs for size in pair])
    return builder.reshape(repeated, [prod(pair) for pair in pairs])


def _resize(importer: Importer, op: Operation) -> Value:
    """Pixel i of the result lies at `(i * denominator + offset) / numerator` in the source."""
    x = importer.tensor(op.operands[0])
    scale = numbers(importer, op, 1, "scale")
    offsets, borders = numbers(importer, op, 2, "offset"), numbers(importer, op, 3, "border")
    if len(shape_of(x)) != 4 or min(scale) < 1:
        raise ArgumentError("it needs an operand of rank 4, and a positive scale")
    coordinates = {}
    for axis, numerator, denominator, offset, border in zip(
        (1, 2), scale[::2], scale[1::2], offsets, borders, strict=True
    ):
        count = ((shape_of(x)[axis] - 1) * numerator - offset + border) // denominator + 1
        if not 1 <= count <= known.MAX_COMPUTED_ELEMENTS:
            raise ArgumentError(f"its scale, offset and border give axis {axis} a size of {count}")
        coordinates[axis] = (np.arange(count) * denominator + offset) / numerator
    mode = str(attribute(op, "mode"))
    if "NEAREST_NEIGHBOR" in mode:
        return resize_nearest(importer.builder, x, coordinates, lambda positions: np.floor(positions + 0.5))
    if "BILINEAR" not in mode or dtype_of(x).is_integer:
        raise ArgumentError(f"'mode' must be NEAREST_NEIGHBOR, or for floats BILINEAR, but is {mode}")
    return resize_smoothly(importer.builder, x, coordinates)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("tosa.const", "tosa.const_shape"), _const),
    "tosa.identity": lambda importer, op: importer.value(op.operands[0]),
    "tosa.reshape": _reshape,
    "tosa.transpose": _transpose,
    "tosa.slice": _slice,
    "tosa.pad": _pad,
    "tosa.concat": _concat,
    "tosa.reverse": _reverse,
    "tosa.tile": _tile,
    "tosa.resize": _resize,
}
