"""-miopen-fold-views: leaves one view, at most, between an op and the next."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from miopen_ir.algebra import Kind, TransformMap, rearrange
from miopen_ir.algebra.rearrange import Span
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain, plain_list
from miopen_ir.dialect.tensor import TensorConcatOp, TensorConvOp, TensorMapOp, TensorViewOp
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.model.scalar import ARGUMENT
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.passes.builders.tensor_edits import GraphPass, erase_if_unused, replace_tensor


@dataclass(frozen=True)
class FoldViews(GraphPass):
    """Joins each run of transposes, reshapes, slices, pads and broadcasts into one view.

    Views that cancel vanish, equal views become one, and a map that only copies is removed. Zeros around a
    convolution's image become its own padding. Two views stay apart if they pad with different values.
    Slices that lie side by side both in their source and in a concat become one part of that concat.
    """

    name = "miopen-fold-views"

    def rewrite(self, function: FuncOp) -> None:
        fold_views(function)
        for op in list(function.body.block.ops):
            if isinstance(op, TensorConvOp) and not op.transposed:
                _absorb_padding(op)
            elif isinstance(op, TensorConcatOp):
                _rejoin_slices(op)


def fold_views(function: FuncOp) -> None:
    seen: dict[Hashable, TensorViewOp] = {}
    for op in list(function.body.block.ops):
        if op.parent is None:
            continue
        if isinstance(op, TensorMapOp) and (formula := op.formula).op == ARGUMENT:
            replace_tensor(op.result, op.inputs[int(formula.detail or 0)])
        elif isinstance(op, TensorViewOp):
            view = _joined(op).owner
            if isinstance(view, TensorViewOp):
                key = (view.source, view.transforms, view.fill)
                if key not in seen or seen[key].parent is None:
                    seen[key] = view
                elif seen[key] is not view:
                    replace_tensor(view.result, seen[key].result)


def _joined(op: TensorViewOp) -> SSAValue:
    """Replaces `op` with a simpler view of the tensor further down, if there is one."""
    source, layers, fill = op.source, op.layers, op.fill_value
    below = source.owner
    if isinstance(below, TensorViewOp):
        both_pad = rearrange.reads_outside(below.layers) and rearrange.reads_outside(layers)
        if below.fill == op.fill or not both_pad:
            fill = below.fill_value if rearrange.reads_outside(below.layers) else fill
            source, layers = below.source, below.layers + layers
    layers = rearrange.simplified(layers)
    if source is op.source and layers == op.layers and layers:
        return op.result
    joined = TensorBuilder.in_place_of(op).view(source, layers, fill)
    replace_tensor(op.result, joined)
    return joined


def _rejoin_slices(concat: TensorConcatOp) -> None:
    """Merges neighbouring parts of a concat that are also neighbouring slices of one tensor.

    A tensor that is split and joined again can then be computed straight into its place in the concat.
    """
    builder, parts = TensorBuilder.in_place_of(concat), [concat.inputs[0]]
    for part in concat.inputs[1:]:
        if (joined := _side_by_side(builder, parts[-1], part, plain(concat.axis))) is not None:
            parts[-1] = joined
        else:
            parts.append(part)
    concat.operands = parts
    if len(parts) == 1:
        replace_tensor(concat.result, parts[0])


class _Cut(NamedTuple):
    """A slice from `start` to below `end`, along one axis of the view that `layers` make of `source`."""

    source: SSAValue
    layers: list[TransformMap]
    start: int
    end: int


def _as_cut(value: SSAValue, axis: int) -> _Cut | None:
    view = value.owner
    if not isinstance(view, TensorViewOp) or not view.layers or view.fill is not None:
        return None
    *below, top = view.layers
    changing = [each for each in top.transforms if each.kind is not Kind.PASS_THROUGH]
    keeps_order = all(each.upper_dims == each.lower_dims for each in top.transforms)
    if not keeps_order or [(each.kind, each.upper_dims) for each in changing] != [(Kind.SLICE, (axis,))]:
        return None
    return _Cut(view.source, below, *changing[0].parameters)


def _side_by_side(builder: TensorBuilder, left: SSAValue, right: SSAValue, axis: int) -> SSAValue | None:
    """One view for both, if they are cut from the same tensor, and `right` starts where `left` ends."""
    first, second = _as_cut(left, axis), _as_cut(right, axis)
    if first is None or second is None:
        return None
    if (first.source, first.layers, first.end) != (second.source, second.layers, second.start):
        return None
    shape = first.layers[-1].upper_shape if first.layers else types.shape_of(first.source)
    ranges = [
        Span(first.start, second.end) if dim == axis else Span(0, size) for dim, size in enumerate(shape)
    ]
    return builder.view(first.source, first.layers + rearrange.sliced(shape, ranges))


def _absorb_padding(conv: TensorConvOp) -> None:
    """Moves the zeros that a view puts around the image into the convolution's own `padding`.

    The op then equals the same layer written with padding, and so finds that layer's tuning record.
    """
    view = conv.input.owner
    if not isinstance(view, TensorViewOp) or view.fill is not None:
        return
    *below, top = view.layers
    # An image whose channels come last is padded first, and transposed after that.
    order = _order_of(top)
    if order is not None and below:
        top = below.pop()
    else:
        order = list(range(len(top.upper_shape)))
    if (padding := _padding_of(top)) is None:
        return
    amounts = [padding[dim] for dim in order]
    if any(amount for pair in amounts[:2] for amount in pair):
        return
    added = [amount for pair in amounts[2:] for amount in pair]
    if is_dynamic(*added):
        return
    conv.padding = types.int_array(own + more for own, more in zip(plain_list(conv.padding), added))
    layers = rearrange.simplified([*below, *rearrange.transposed(top.lower_shape, order)])
    conv.operands[0] = TensorBuilder.in_place_of(view).view(view.source, layers)
    erase_if_unused(view.result)


def _order_of(layer: TransformMap) -> list[int] | None:
    """The lower dimension that each upper one is, if `layer` does nothing but transpose."""
    if any(transform.kind is not Kind.PASS_THROUGH for transform in layer.transforms):
        return None
    pairs = (pair for each in layer.transforms for pair in zip(each.upper_dims, each.lower_dims))
    return [lower for _, lower in sorted(pairs)]


def _padding_of(layer: TransformMap) -> list[tuple[int, int]] | None:
    """What `layer` adds before and after each dimension, if it does nothing but pad."""
    amounts = [(0, 0)] * len(layer.upper_shape)
    for transform in layer.transforms:
        keeps_order = transform.upper_dims == transform.lower_dims
        if transform.kind not in (Kind.PAD, Kind.PASS_THROUGH) or not keeps_order:
            return None
        before_and_after = zip(transform.parameters[::2], transform.parameters[1::2])
        for dim, pair in zip(transform.upper_dims, before_and_after):
            amounts[dim] = pair
    return amounts
