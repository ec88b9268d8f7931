"""Resize, and Upsample, which it replaced.

Positions are worked out in f32, step for step as ONNX Runtime does it. Where a new pixel lies halfway between
two old ones, the rounding of those steps decides which is the nearest.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers.resize import resize_nearest, resize_smoothly
from miopen_ir.frontends.onnx.call import Call, Lowering
from miopen_ir.frontends.onnx.values import FLOATS, STORABLE, Tensor
from miopen_ir.model.scalar import select
from miopen_ir.model.scalar_values import Array

MAX_SIZE = 2**24  # Up to here an f32 holds every pixel's number.
_HALF = np.float32(0.5)
_CROP = "tf_crop_and_resize"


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


def _axes(call: Call, crops: bool) -> dict[int, _Axis]:
    dims = call.axes(range(call.rank))
    old = np.array([call.shape()[dim] for dim in dims], np.float32)
    scales, new = _given_scales(call), np.array(call.integers("sizes"))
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
    }


def _resize(call: Call) -> SSAValue:
    builder, x = call.builder, call.tensor()
    mode = call.choice("mode", ("nearest", "linear", "bilinear", "cubic"))
    placement = call.choice("coordinate_transformation_mode", _POSITIONS, "asymmetric")
    axes = _axes(call, crops=placement == _CROP)
    if placement == _CROP:
        axes = {dim: a for dim, a in axes.items() if a.new != a.old or a.start != 0 or a.end != 1}
    elif all(axis.new == axis.old for axis in axes.values()):
        return x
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
