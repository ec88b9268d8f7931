"""The dialect as a whole, and a context that knows it."""

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import Builtin
from xdsl.ir import Dialect, Operation

from miopen_ir.dialect import (
    attributes,
    conv,
    flat,
    flat_math,
    fused,
    gemm,
    instructions,
    kernel,
    loops,
    scalar,
    sizes,
    tensor,
    views,
    words,
)

OPS_BY_LEVEL: dict[str, list[type[Operation]]] = {
    "views": [
        views.TransformOp,
        views.WindowOp,
        views.CastOp,
        views.EpilogueOp,
        views.SplatOp,
        words.WordsOp,
        fused.FusedEpilogueOp,
        fused.FillValueOp,
        scalar.YieldOp,
    ],
    "tensor": list(tensor.TENSOR_OPS),
    "convolution": list(conv.CONV_OPS.values()),
    "gemm": [gemm.GemmOp, gemm.FillOp],
    "gridwise": [
        gemm.GridwiseGemmOp,
        gemm.CopyOp,
        gemm.ReduceOp,
        gemm.ScratchOp,
        fused.MapOp,
        fused.ReductionOp,
    ],
    "blockwise": [
        kernel.LaunchOp,
        kernel.RelaunchOp,
        kernel.AllocOp,
        kernel.BarrierOp,
        kernel.IndexOp,
        sizes.SizeOp,
        kernel.BlockwiseCopyOp,
        kernel.BlockwiseGemmOp,
        instructions.WavewiseGemmOp,
    ],
    "threadwise": [kernel.ThreadwiseCopyOp, kernel.ThreadwiseGemmOp],
    "loops": [loops.LoadOp, loops.StoreOp, loops.PrefetchOp, flat.ShuffleOp],
    "flat": [
        flat.FlattenOp,
        flat.BufferLoadOp,
        flat.BufferStoreOp,
        flat.BufferPrefetchOp,
        flat.InRangeOp,
        flat.ConvertOp,
        flat_math.BitcastOp,
        flat_math.CompareOp,
        flat_math.MathOp,
        flat.SelectOp,
        flat.LanesOp,
        instructions.MultiplyAddOp,
        sizes.DivideBySizeOp,
    ],
}

MIOpen = Dialect(
    "miopen",
    [op for ops in OPS_BY_LEVEL.values() for op in ops],
    [
        attributes.TransformAttr,
        attributes.TransformMapAttr,
        attributes.ParamsAttr,
        sizes.SizeAttr,
        sizes.SizesAttr,
    ],
)


def make_context(allow_unregistered: bool = False) -> Context:
    """xDSL's own dialects are registered too, and load when first named."""
    context = Context(allow_unregistered=allow_unregistered)
    for name, load in get_all_dialects().items():
        if name != Builtin.name:
            context.register_dialect(name, load)
    context.load_dialect(Builtin)
    context.load_dialect(MIOpen)
    return context
