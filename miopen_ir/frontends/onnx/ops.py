"""The table of the ONNX ops that we compile."""

from __future__ import annotations

from miopen_ir.frontends.onnx import (
    elementwise,
    folding,
    indexing,
    integer_products,
    movement,
    normalization,
    products,
    quantization,
    reductions,
    resize,
    windows,
)
from miopen_ir.frontends.onnx.call import Lowering

LOWERINGS: dict[str, Lowering] = {
    **windows.LOWERINGS,
    **products.LOWERINGS,
    **normalization.LOWERINGS,
    **reductions.LOWERINGS,
    **elementwise.LOWERINGS,
    **movement.LOWERINGS,
    **indexing.LOWERINGS,
    **resize.LOWERINGS,
    **quantization.LOWERINGS,
    **integer_products.LOWERINGS,
    **folding.LOWERINGS,
}
