"""-miopen-pad-channels: gives a convolution of bytes whole words of channels to read."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.tensor import TensorConvOp, TensorMapOp
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.model.dtypes import DType
from miopen_ir.passes.analysis.tensor_graph import Viewed
from miopen_ir.passes.base import ops_of
from miopen_ir.passes.builders.tensor_edits import GraphPass

BYTES_IN_A_WORD = 4
MIN_FILTERS = 16  # With fewer, the convolution takes too little time to pay for a copy.


@dataclass(frozen=True)
class PadChannels(GraphPass):
    """Pads the channels of a convolution of bytes to a multiple of 4, in a channels-last copy of its image.

    A dot-product instruction takes four neighbouring bytes. Without the copy, the first layer of a network
    would put each such word together from three planes, once for every tap. A single channel is left alone,
    because padding it would take four times the multiplications.
    """

    name = "miopen-pad-channels"

    def rewrite(self, function: FuncOp) -> None:
        for op in ops_of(function, TensorConvOp):
            filters, channels, *taps = shape_of(op.filter)
            is_dense = plain(op.groups) == 1 and not op.transposed and filters >= MIN_FILTERS
            missing = -channels % BYTES_IN_A_WORD
            if is_dense and dtype_of(op.input) in (DType.I8, DType.U8) and 0 < missing <= channels:
                _pad(op, [(0, 0), (0, missing), *[(0, 0)] * len(taps)])


def _pad(op: TensorConvOp, amounts: list[tuple[int, int]]) -> None:
    builder = TensorBuilder.in_place_of(op)
    # The filter's new channels are zeros, so the image's may hold anything. Keeping the fill value that the
    # image already has lets the two pads join into one view.
    fill = next((view.fill_value for view in reversed(Viewed.of(op.input).views)), 0)
    image = builder.map(lambda byte: byte, builder.pad(op.input, amounts, fill))
    assert isinstance(image.owner, TensorMapOp)
    image.owner.order = types.int_array([0, *range(2, len(amounts)), 1])
    op.operands = [image, builder.pad(op.filter, amounts)]
