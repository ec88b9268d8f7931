"""Resize, and Upsample, which it replaced.

Positions are worked out in f32, step for step as ONNX Runtime does it. Where a new pixel lies halfway between
two old ones, the rounding of those steps decides which is the nearest.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.dialect.types import dtype_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers.resize import (
    resize_nearest,
    resize_periodically,
    resize_smoothly,
    smooth_taps,
)
from miopen_ir.frontends.onnx.call import Call, Lowering
from miopen_ir.frontends.onnx.values import FLOATS, STORABLE, Tensor
from miopen_ir.model.scalar import select
from miopen_ir.model.scalar_values import Array
from miopen_ir.model.sizes import UndecidedSize, is_dynamic, typical

MAX_SIZE = 2**24  # Up to here an f32 holds every pixel's number.
_HALF = np.float32(0.5)
_CROP = "tf_crop_and_resize"
_PERIODIC = ("half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn")
"""These place a pixel by the scale alone, whatever the size of the image."""
MAX_PERIOD = 1024


@dataclass(frozen=True)
class _Axis:
    old: int
    new: int
    scale: np.float32
    start: np.float32
    end: np.float32
    """The region of interest, as fractions of the old size."""

    @property
    def pixels(self) -> Array:
        return np.arange(self.new, dtype=np.float32)


def _half_pixel(axis: _Axis) -> Array:
    return (axis.pixels + _HALF) / axis.scale - _HALF


def _half_pixel_symmetric(axis: _Axis) -> Array:
    adjustment = np.float32(axis.new) / (axis.scale * np.float32(axis.old))
    offset = np.float32(axis.old / 2) * (np.float32(1) - adjustment)
    return offset + (axis.pixels + _HALF) / axis.scale - _HALF


def _cropped(axis: _Axis) -> Array:
    last = np.float32(axis.old - 1)
    if axis.new == 1:
        return axis.pixels + _HALF * (axis.start + axis.end) * last
    return axis.start * last + axis.pixels * (axis.end - axis.start) * last / np.float32(axis.new - 1)


_POSITIONS: dict[str, Callable[[_Axis], Array]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _half_pixel_symmetric,
    "pytorch_half_pixel": lambda axis: _half_pixel(axis) if axis.new > 1 else axis.pixels,
    "align_corners": lambda axis: axis.pixels * (axis.old - 1) / max(axis.new - 1, 1),
    "asymmetric": lambda axis: axis.pixels / axis.scale,
    "tf_half_pixel_for_nn": lambda axis: (axis.pixels + _HALF) / axis.scale,
    _CROP: _cropped,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda positions: np.ceil(positions.astype(np.float64) - 0.5),
    "round_prefer_ceil": lambda positions: np.floor(positions.astype(np.float64) + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _given_scales(call: Call) -> Array:
    scales = call.setting("scales")
    if "height_scale" in call.node.attributes:  # This is Upsample before opset 7.
        scales = np.array([1, 1, call.attribute("height_scale"), call.attribute("width_scale")])
    return np.zeros(0, np.float32) if scales is None else scales.astype(np.float32).ravel()


def _axes(call: Call, crops: bool, skipped: Collection[int]) -> dict[int, _Axis]:
    dims = call.axes(range(call.rank))
    old = np.array([typical(call.shape()[dim]) for dim in dims], np.float32)
    scales, new = _given_scales(call), np.array([typical(size) for size in call.integers("sizes")])
    if sorted([len(scales), len(new)]) != [0, len(dims)]:
        raise ArgumentError(f"it needs either scales or sizes, one for each of {len(dims)} axes")
    if len(scales):
        new = np.floor(scales * old)
    else:
        scales = new.astype(np.float32) / old
        policy = call.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"), "stretch")
        if policy != "stretch":
            scales = np.full_like(scales, scales.min() if policy == "not_larger" else scales.max())
            new = np.floor(scales * old + _HALF)
    if not ((new >= 1) & (new <= MAX_SIZE)).all():
        raise ArgumentError(f"its new sizes must be from 1 to {MAX_SIZE}, but are {new.tolist()}")
    region = call.setting("roi") if crops else None
    if region is None or not region.size:
        region = np.repeat([0, 1], len(dims))
    starts, ends = region.astype(np.float32).reshape(2, len(dims))
    return {
        dim: _Axis(call.shape()[dim], int(new[at]), scales[at], starts[at], ends[at])
        for at, dim in enumerate(dims)
        if dim not in skipped
    }


def _open_scales(call: Call, placement: str) -> dict[int, tuple[int, Fraction]]:
    """The new size and the scale of each axis that has a run-time size."""
    dims, scales, sizes = call.axes(range(call.rank)), _given_scales(call), call.integers("sizes")
    found = {}
    for at, dim in enumerate(dims):
        old = call.shape()[dim]
        if not is_dynamic(old, *sizes[at : at + 1]):
            continue
        if placement == _CROP or call.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
            raise UndecidedSize("it crops or keeps the aspect ratio, which needs fixed sizes")
        scale = Fraction(typical(sizes[at]), typical(old)) if sizes else Fraction(float(scales[at]))
        new = sizes[at] if sizes else old * scale.numerator // scale.denominator
        if sizes and new * scale.denominator != old * scale.numerator:
            raise ArgumentError(f"its scale from {old} to {new} differs from size to size")
        found[dim] = new, scale
    return found


def _resize_open_axis(
    call: Call, x: SSAValue, dim: int, size: int, scale: Fraction, mode: str, placement: str
) -> SSAValue:
    if scale == 1:
        return x
    has_plain_filter = not call.attribute("exclude_outside") and not (
        call.attribute("antialias") and scale < 1
    )
    # With another denominator, f32 would round the positions differently in each period.
    is_exact = scale.denominator.bit_count() == 1 and (scale.denominator == 1 or scale.numerator == 1)
    if placement not in _PERIODIC or not is_exact or not has_plain_filter or scale > MAX_PERIOD:
        raise UndecidedSize("at run-time sizes it needs a whole scale or a halving, and pixels placed evenly")
    if size < (2 if placement == "pytorch_half_pixel" else 1):
        raise UndecidedSize("its result is too small")
    period = _Axis(
        2 * scale.denominator, 2 * scale.numerator, np.float32(scale), np.float32(0), np.float32(1)
    )
    positions = _POSITIONS[placement](period)[: scale.numerator]
    if mode == "nearest":
        rounding = call.choice("nearest_mode", _ROUNDINGS, "ceil" if scale < 1 else "floor")
        nearest = _ROUNDINGS[rounding](positions).astype(np.int64)
        return resize_periodically(call.builder, x, dim, size, scale, nearest)
    if call.result_type.name not in FLOATS:
        raise ArgumentError(f"it can interpolate only floats, and not {call.result_type}")
    cubic = call.attribute("cubic_coeff_a") if mode == "cubic" else None
    return resize_periodically(call.builder, x, dim, size, scale, *smooth_taps(positions, cubic))


def _resize(call: Call) -> SSAValue:
    builder, x = call.builder, call.tensor()
    mode = call.choice("mode", ("nearest", "linear", "bilinear", "cubic"))
    placement = call.choice("coordinate_transformation_mode", _POSITIONS, "asymmetric")
    scales = _open_scales(call, placement)
    for dim, (size, scale) in scales.items():
        x = _resize_open_axis(call, x, dim, size, scale, mode, placement)
    axes = _axes(call, placement == _CROP, skipped=scales)
    if placement == _CROP:
        axes = {dim: a for dim, a in axes.items() if a.new != a.old or a.start != 0 or a.end != 1}
    elif all(axis.new == axis.old for axis in axes.values()):
        return builder.convert(x, dtype_of(call.tensor()))
    else:
        axes = {dim: axis for dim, axis in axes.items() if axis.scale != 1}
    positions = {dim: _POSITIONS[placement](axis) for dim, axis in axes.items()}
    if mode == "nearest":
        for dim, axis in axes.items():
            # Before opset 11 there was no choice, and this is what ONNX Runtime does.
            rounding = call.choice("nearest_mode", _ROUNDINGS, "ceil" if axis.scale < 1 else "floor")
            x = resize_nearest(builder, x, {dim: positions[dim]}, _ROUNDINGS[rounding])
    elif call.result_type.name not in FLOATS:
        raise ArgumentError(f"it can interpolate only floats, and not {call.result_type}")
    else:
        cubic = call.attribute("cubic_coeff_a") if mode == "cubic" else None
        shrinking = {dim: 1 / float(axis.scale) for dim, axis in axes.items() if axis.scale < 1}
        stretches = shrinking if call.attribute("antialias") else {}
        x = resize_smoothly(builder, x, positions, cubic, stretches, bool(call.attribute("exclude_outside")))
        x = builder.convert(x, dtype_of(call.tensor()))
    return _extrapolated(call, x, positions) if placement == _CROP else x


def _extrapolated(call: Call, resized: SSAValue, positions: dict[int, Array]) -> SSAValue:
    """A region of interest may reach outside the image, and those pixels get one fixed value."""
    masks = [
        ((at < 0) | (at > call.shape()[dim] - 1)).reshape(-1, *[1] * (call.rank - dim - 1))
        for dim, at in positions.items()
    ]
    if not any(mask.any() for mask in masks):
        return resized
    fill = call.attribute("extrapolation_value")
    outside = reduce(np.logical_or, masks)
    return call.map(lambda x, outside: select(outside, fill, x), Tensor(resized, call.result_type), outside)


LOWERINGS = {
    "Resize": Lowering(_resize, STORABLE, settings=["roi", "scales", "sizes"], folds=False),
    "Upsample": Lowering(_resize, STORABLE, settings=["scales"], folds=False),
}
