"""A transposed convolution whose result is cropped or lengthened by any amounts."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import shape_of
from miopen_ir.model.dtypes import DType


def transposed_conv(
    builder: TensorBuilder,
    x: SSAValue,
    w: SSAValue,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    starts: Sequence[int],
    lengths: Sequence[int],
    groups: int = 1,
    dtype: DType | None = None,
) -> SSAValue:
    """Gives `lengths` pixels of the uncropped result from `starts` on. Pixels outside that result are zero.

    The op itself can crop, and can lengthen by less than a stride. A view does the rest.
    """
    crops, extras, zeros = [], [], [(0, 0), (0, 0)]
    for axis, (stride, dilation, start, length) in enumerate(zip(strides, dilations, starts, lengths)):
        whole = (shape_of(x)[2 + axis] - 1) * stride + (shape_of(w)[2 + axis] - 1) * dilation + 1
        beyond = start + length - whole
        before = min(max(start, 0), whole - 1)
        after = min(max(-beyond, 0), whole - 1 - before)
        extra = min(max(beyond, 0), max(stride, dilation) - 1)
        crops.append((before, after))
        extras.append(extra)
        zeros.append((before - start, beyond + after - extra))
    result = builder.conv(
        x,
        w,
        strides=strides,
        dilations=dilations,
        padding=crops,
        groups=groups,
        transposed=True,
        output_padding=extras,
        dtype=dtype,
    )
    return builder.pad(result, zeros)
