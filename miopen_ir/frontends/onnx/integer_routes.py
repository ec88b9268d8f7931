"""Runs a float op on the integers of its `Quantized` inputs, where that gives the same values.

A route gives None if the inputs do not suit it. They are then dequantized, and the op is lowered as usual.
Elementwise ops need no route: dequantizing, the op and quantizing fuse into one map from bytes to bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.dialect.fused import Combiner
from miopen_ir.frontends.layers.pooling import window_means
from miopen_ir.frontends.onnx import integer_products
from miopen_ir.frontends.onnx.call import Call, Result
from miopen_ir.frontends.onnx.ops import LOWERINGS
from miopen_ir.frontends.onnx.quantization import limits_of, number_of
from miopen_ir.frontends.onnx.values import Held, Quantized, Tensor, in_ir, stored_type
from miopen_ir.frontends.onnx.windows import pooling_window
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType

Results = Result | Sequence[Result | None] | None

_FIRST_OPSET_WITH_PAD_VALUE = 11
_RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


def on_integers(call: Call) -> Results:
    route = _ROUTES.get(call.node.op)
    return None if route is None else route(call)


def _per_tensor(call: Call) -> Quantized | None:
    x = call.held()
    return x if isinstance(x, Quantized) and x.is_per_tensor and 0 not in x.shape else None


def _lowered_for(call: Call, x: Quantized, inputs: Sequence[Held | None]) -> Results:
    """Lowers the op for these inputs, and gives its results the scale and the zero point of `x`."""
    dtype = x.integers.dtype
    results = LOWERINGS[call.node.op].build(replace(call, inputs=inputs, result_types=[dtype]))

    def scaled(result: Result | None) -> Quantized | None:
        assert not isinstance(result, Quantized)
        integers = Tensor(result, dtype) if isinstance(result, SSAValue) else result
        return None if integers is None else replace(x, integers=integers)

    return [scaled(result) for result in results] if isinstance(results, Sequence) else scaled(results)


def _moved(call: Call) -> Results:
    """An op that only picks elements. Other ops than the reshaping ones would make known values unknown."""
    x = _per_tensor(call)
    if x is None or not (isinstance(x.integers, Tensor) or call.node.op in _RESHAPING):
        return None
    return _lowered_for(call, x, [x.integers, *call.inputs[1:]])


def _transpose(call: Call) -> Results:
    x = call.held()
    assert isinstance(x, Quantized)
    return integer_products.transposed(call, x, call.integers("perm", range(call.rank)[::-1]))


def _keeps_order(x: Held) -> bool:
    return isinstance(x, Quantized) and not isinstance(x.scale, Tensor) and bool((x.scale > 0).all())


def _max_pool(call: Call) -> Results:
    return _moved(call) if _keeps_order(call.held()) and not call.wants(1) else None


def _average_pool(call: Call) -> Results:
    """The windows are a view of the integers, in which padding reads as the zero point."""
    x = _per_tensor(call)
    zero_point = None if x is None else number_of(x.zero_point)
    if x is None or zero_point is None or not isinstance(x.integers, Tensor):
        return None
    builder, window, image = call.builder, pooling_window(call), x.integers.value
    taps = replace(x, integers=Tensor(window.view(builder, image, zero_point), x.integers.dtype))
    sums = builder.reduce(
        Combiner.SUM, in_ir(builder, call.plain(taps)), window.tap_axes(image), dtype=DType.F32
    )
    count_padding = bool(call.attribute("count_include_pad"))
    return window_means(builder, sums, image, window, count_padding, stored_type(x.dtype))


def _relu(call: Call) -> Results:
    x = call.held()
    if not isinstance(x, Quantized) or not isinstance(x.integers, Tensor) or not _keeps_order(x):
        return None
    dtype = x.integers.dtype
    return replace(x, integers=Tensor(call.map(scalar.maximum, x.integers, x.zero_point, dtype=dtype), dtype))


def _resize(call: Call) -> Results:
    extrapolates = call.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
    return _moved(call) if call.attribute("mode") == "nearest" and not extrapolates else None


@np.errstate(all="ignore")
def _pad(call: Call) -> Results:
    """A constant to pad with must be one that an integer stands for exactly, as the zero point does for 0."""
    if call.attribute("mode") != "constant":
        return _moved(call)
    x, given = _per_tensor(call), call.setting("constant_value")
    if x is None or not isinstance(x.integers, Tensor) or call.opset < _FIRST_OPSET_WITH_PAD_VALUE:
        return None
    scale, zero_point = number_of(x.scale), number_of(x.zero_point)
    if scale is None or zero_point is None:
        return None
    fill = np.float32(0 if given is None or not given.size else given.item())
    steps, (least, greatest) = np.rint(fill / np.float32(scale)), limits_of(x.integers.dtype)
    if steps * np.float32(scale) != fill or not least <= steps + zero_point <= greatest:
        return None
    integer = np.asarray(steps + zero_point).astype(x.integers.dtype)
    return _lowered_for(call, x, [x.integers, call.held(1), integer, *call.inputs[3:]])


def _concat(call: Call) -> Results:
    """Parts with different scales are joined as floats. A graph pass then moves the quantizing into each."""
    parts = [held for held in call.inputs if isinstance(held, Quantized)]
    kinds = {(x.integers.dtype, number_of(x.scale), number_of(x.zero_point)) for x in parts}
    if len(parts) < len(call.inputs) or len(kinds) > 1 or any(each is None for each in next(iter(kinds))):
        return None
    if not any(isinstance(x.integers, Tensor) for x in parts):
        return None
    return _lowered_for(call, parts[0], [x.integers for x in parts])


_ROUTES: dict[str, Callable[[Call], Results]] = {
    **dict.fromkeys(_RESHAPING, _moved),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth", "Expand", "Tile", "Gather", "Slice", "Split"), _moved),
    **dict.fromkeys(("MaxPool", "GlobalMaxPool"), _max_pool),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "AveragePool": _average_pool,
    "Transpose": _transpose,
    "Pad": _pad,
    "Concat": _concat,
    "Relu": _relu,
    "Identity": Call.held,
    "Cast": lambda call: call.held() if call.held().dtype == call.result_type else None,
    **integer_products.ROUTES,
    # These need no values, or were written for quantized ones.
    **{op: LOWERINGS[op].build for op in ("Shape", "Size", "QuantizeLinear", "DequantizeLinear")},
    **{op: lowering.build for op, lowering in integer_products.LOWERINGS.items()},
}
