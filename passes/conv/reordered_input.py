"""Copies a convolution's input to scratch, in the order in which the filter has its channels and taps.

A GEMM's two operands go through K in the same order, which is the input's. If the filter lies in another
order, as a channels-first filter does beside a channels-last input, each run has to rearrange all of it.
Where the filter is the larger of the two, it is cheaper to rearrange the input. The copy has its padding too.
"""

from __future__ import annotations

from xdsl.ir import Attribute, Block, SSAValue

from miopen_ir.algebra import View
from miopen_ir.dialect import types
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.gemm import CopyOp, ProductOp, ScratchOp
from miopen_ir.dialect.views import buffer_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import Direction
from miopen_ir.passes.conv.tensor_views import TensorViews, group_of

_LABEL = "reordered_input"


def applies_to(op: ConvOp) -> bool:
    """Whether `op` is a forward convolution of f32 whose filter and input disagree on the order of K."""
    if op.DIRECTION is not Direction.FORWARD or types.dtype_of(op.input) is not DType.F32:
        return False
    tensors = TensorViews(op)
    in_input = tensors.ordered_like(tensors.input, "c", tensors.taps)
    in_filter = [name for name in tensors.filter.names if name in in_input]
    longer_than_one = {name for name in in_filter if tensors.filter.size(name) != 1}
    return [x for x in in_input if x in longer_than_one] != [x for x in in_filter if x in longer_than_one]


def is_the_copy(view: SSAValue) -> bool:
    scratch = buffer_of(view).owner
    return isinstance(scratch, ScratchOp) and scratch.label.data == _LABEL


def refuse_under_a_limit(op: ConvOp | ProductOp) -> None:
    """Once the copy is in the IR, no choice of tiles can do without its scratch."""
    if isinstance(op, ProductOp) and is_the_copy(op.b):
        raise ArgumentError("its input is already copied to scratch, which any workspace limit rules out")


def append_copy(
    op: ConvOp, block: Block, attributes: dict[str, Attribute | None]
) -> tuple[SSAValue, TensorViews]:
    """Returns the scratch, and the convolution's tensors with that scratch as the input."""
    if not applies_to(op):
        raise ArgumentError(
            "only a forward convolution of f32 whose filter and input differ in order is reordered"
        )
    tensors = TensorViews(op)
    padded, pixels = tensors.padded_input(), [f"{axis}i" for axis in tensors.axes]
    channels = [*group_of(padded), "ci"]
    source = padded.merge(images=["ni"], channels=channels, pixels=[f"{name}pad" for name in pixels])

    counterparts = {"c": "ci", **dict(zip(tensors.taps, pixels))}
    like_filter = [counterparts[name] for name in tensors.filter.names if name in counterparts]
    sizes = {name.removesuffix("pad"): size for name, size in padded.sizes.items()}
    stored = View.of(**{name: sizes[name] for name in ["ni", *group_of(padded), *like_filter]})
    target = stored.merge(images=["ni"], channels=channels, pixels=pixels)

    scratch = ScratchOp(_LABEL, stored.shape, DType.F32)
    block.add_op(scratch)
    views = add_view(block, op.input, source), add_view(block, scratch.result, target)
    block.add_op(CopyOp(*views, attributes | {"operand": types.i32(1)}))
    return scratch.result, tensors.with_padded_input(stored)
