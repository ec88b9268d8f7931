"""Writes a `View` into the IR, as a chain of transform ops."""

from __future__ import annotations

from dataclasses import replace

from xdsl.ir import Block, Operation, SSAValue

from miopen_ir.algebra import TransformMap, View
from miopen_ir.dialect.views import TransformOp


def add_view(block: Block, source: SSAValue, view: View, before: Operation | None = None) -> SSAValue:
    """Adds one transform op for each layer of `view`, at the end of `block` or before an op in it."""
    for layer in view.layers:
        op = TransformOp(source, named_after(source, layer))
        block.insert_op_before(op, before) if before else block.add_op(op)
        source = op.result
    return source


def named_after(source: SSAValue, layer: TransformMap) -> TransformMap:
    """`layer`, with the lower names that `source` gives to its dimensions if it is itself a transform."""
    below = source.owner
    if not isinstance(below, TransformOp) or not below.layers:
        return layer
    names = below.layers[-1].upper_names
    if names == layer.lower_names or len(names) != len(layer.lower_names):
        return layer
    renamed = [
        replace(transform, lower_names=tuple(names[dim] for dim in transform.lower_dims))
        for transform in layer.transforms
    ]
    return replace(layer, transforms=tuple(renamed))
