"""Finds the arguments that a function writes only in part, whose other elements the host must keep."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from miopen_ir.algebra import Kind
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import FULLY_WRITTEN, PARTLY_WRITTEN
from miopen_ir.dialect.declarations import plain_list
from miopen_ir.dialect.function import argument_names
from miopen_ir.dialect.fused import ElementwiseOp
from miopen_ir.dialect.gemm import FillOp, ProductOp, TransferOp
from miopen_ir.dialect.views import TransformOp, WindowOp, buffer_of, chain_of
from miopen_ir.errors import ArgumentError

# These transforms show every element of the dimensions below them.
_COVERING = (Kind.PASS_THROUGH, Kind.PAD, Kind.MERGE, Kind.UNMERGE, Kind.ADD_DIM)


def _names(function: FuncOp) -> dict[SSAValue, str]:
    if len(function.body.blocks) > 1:
        raise ArgumentError("a function must be one block, to become a launch plan")
    return dict(zip(function.body.block.args, argument_names(function)))


def record_partial_writes(function: FuncOp) -> None:
    """Lists the arguments that are written, but not whole, in the function's attribute `partly_written`.

    An argument is written whole if one op's view reaches all of it, or if `vouch_for` has said so.
    """
    whole = set(plain_list(FULLY_WRITTEN.of(function)))
    FULLY_WRITTEN.put(function, None)
    names = _names(function)
    written = set()
    for op in function.body.block.ops:
        if not isinstance(op, ProductOp | FillOp | TransferOp | ElementwiseOp):
            continue
        target = op.operands[-1]
        if name := names.get(buffer_of(target)):
            written.add(name)
            if reaches_all(target):
                whole.add(name)
    if written - whole:
        PARTLY_WRITTEN.put(function, types.string_array(sorted(written - whole)))


def vouch_for(view: SSAValue, function: FuncOp) -> None:
    """Notes that several ops together write all of `view`, as the phases of backward data do.

    Only the pass that makes those ops can know this, because each of them writes just a part.
    """
    name = _names(function).get(buffer_of(view))
    if name and reaches_all(view):
        FULLY_WRITTEN.put(function, types.string_array([*plain_list(FULLY_WRITTEN.of(function)), name]))


def reaches_all(view: SSAValue) -> bool:
    """Whether `view` is sure to show every element of its buffer. If that is in doubt, the answer is no."""
    chain = list(chain_of(view))
    layers = [layer for op in chain if isinstance(op, TransformOp) for layer in op.layers]
    covers = all(transform.kind in _COVERING for layer in layers for transform in layer.transforms)
    return covers and not any(isinstance(op, WindowOp) for op in chain)
