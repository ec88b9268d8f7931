"""-miopen-choose-layouts: decides in what order each tensor's dimensions lie in memory."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.tensor import StoredTensorOp, TensorConvOp, TensorProductOp
from miopen_ir.dialect.types import shape_of
from miopen_ir.model.sizes import typical
from miopen_ir.passes.analysis.tensor_graph import Viewed, strides_in_order, strides_through
from miopen_ir.passes.base import ops_of
from miopen_ir.passes.builders.tensor_edits import GraphPass

MIN_CHANNELS_LAST = 8  # With fewer channels than this, a vector along them would be mostly empty.


@dataclass(frozen=True)
class ChooseLayouts(GraphPass):
    """Gives each tensor that will be stored its `order` in memory, unless it has one.

    Convolutions put channels last, because a convolution can change the layout at no cost as it stores.
    Every other op keeps the layout of its largest input, so no kernel exists only to transpose.
    """

    name = "miopen-choose-layouts"

    def rewrite(self, function: FuncOp) -> None:
        for op in ops_of(function, StoredTensorOp):
            order = _order_for(op)
            if op.order is None and order != sorted(order):
                op.order = types.int_array(order)


def _order_for(op: StoredTensorOp) -> list[int]:
    shape = shape_of(op.result)
    dims = list(range(len(shape)))
    if isinstance(op, TensorConvOp) and typical(shape[1]) >= MIN_CHANNELS_LAST:
        return [0, *dims[2:], 1]
    if isinstance(op, TensorProductOp) or not op.operands:
        return dims
    largest = max(op.operands, key=lambda value: prod(map(typical, shape_of(Viewed.of(value).root))))
    strides = _strides_of(largest)
    # A dimension of size 1, or one that the input repeats, says nothing about the order. It stays in place.
    telling = [dim for dim in dims if shape[dim] != 1 and strides[dim]]
    by_stride = iter(sorted(telling, key=lambda dim: -abs(strides[dim])))
    return [next(by_stride) if dim in telling else dim for dim in dims]


def _strides_of(value: SSAValue) -> tuple[int, ...]:
    viewed = Viewed.of(value)
    shape, owner = shape_of(viewed.root), viewed.root.owner
    order = owner.memory_order if isinstance(owner, StoredTensorOp) else range(len(shape))
    return strides_through(strides_in_order(shape, order), viewed.layers)
