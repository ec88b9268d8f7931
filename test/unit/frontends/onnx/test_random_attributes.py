"""Seeded random attributes for the ops that have the most, against ONNX Runtime."""

import random

import numpy as np
import pytest
from onnx_models import ROUTES, check, evaluated, imported, ints, normal, one_node

PLACEMENTS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def window(draw):
    """An image that a window fits into, the window's taps, and the attributes that place it."""
    axes = draw.choice([1, 2, 2, 3])
    taps = [draw.randint(1, 4) for _ in range(axes)]
    attributes = {"strides": [draw.randint(1, 3) for _ in taps]}
    dilations = [1] * axes
    if draw.random() < 0.4:
        attributes["auto_pad"] = draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:  # ONNX Runtime has dilations only here, and no padding that is as wide as the window.
        attributes["dilations"] = dilations = [draw.randint(1, 2) for _ in taps]
        attributes["pads"] = [draw.randrange(count) for count in taps * 2]
    pixels = [(count - 1) * step + draw.randint(1, 5) for count, step in zip(taps, dilations)]
    return normal(draw.randint(1, 2), 4, *pixels), taps, attributes


def conv(draw):
    (x, taps, attributes), group = window(draw), draw.choice([1, 2, 4])
    return one_node("Conv", x, normal(4, 4 // group, *taps), normal(4), group=group, **attributes)


def conv_transpose(draw):
    (x, taps, attributes), group = window(draw), draw.choice([1, 2, 4])
    strides, dilations = attributes["strides"], attributes.get("dilations", [1] * len(taps))
    axes = zip(x.shape[2:], strides, taps, dilations)
    whole = [(size - 1) * stride + (count - 1) * step + 1 for size, stride, count, step in axes]
    if draw.random() < 0.4 and attributes.get("auto_pad") != "VALID":
        attributes.pop("pads", None)
        attributes["output_shape"] = [
            draw.randint(max(size - 3, own), size + stride - 1)
            for size, own, stride in zip(whole, x.shape[2:], strides)
        ]
    else:
        attributes["output_padding"] = [draw.randrange(stride) for stride in strides]
    return one_node("ConvTranspose", x, normal(4, 2, *taps), normal(2 * group), group=group, **attributes)


def pool(draw):
    (x, taps, attributes), op = window(draw), draw.choice(["MaxPool", "AveragePool", "AveragePool", "LpPool"])
    if op == "AveragePool":
        attributes["count_include_pad"] = draw.randint(0, 1)
    if "pads" in attributes:
        attributes["ceil_mode"] = draw.randint(0, 1)
    elif attributes["auto_pad"] != "VALID":  # ONNX Runtime would give a wider stride negative padding.
        attributes["strides"] = list(map(min, attributes["strides"], taps))
    return one_node(op, x, kernel_shape=taps, **attributes)


def resize(draw):
    x = normal(1, 2, draw.randint(3, 12), draw.randint(3, 12))
    attributes = {"coordinate_transformation_mode": draw.choice(PLACEMENTS)}
    attributes["mode"] = draw.choice(["nearest", "nearest", "linear", "linear", "cubic"])
    if attributes["mode"] == "nearest":
        attributes["nearest_mode"] = draw.choice(ROUNDINGS)
    elif attributes["mode"] == "cubic":
        attributes["exclude_outside"] = draw.randint(0, 1)
    if draw.random() < 0.5:
        return one_node("Resize", x, None, None, ints(1, 2, *draw.sample(range(1, 25), 2)), **attributes)
    scales = np.float32([1, 1, *draw.choices([0.4, 0.5, 0.75, 1, 1.1, 1.5, 2, 2.3, 3], k=2)])
    return one_node("Resize", x, None, scales, **attributes)


def slices(draw):
    x = normal(5, 6)
    starts, ends = (ints(*draw.choices(range(-9, 9), k=2)) for _ in range(2))
    return one_node("Slice", x, starts, ends, ints(-1, 0), ints(*draw.choices([-3, -1, 1, 2], k=2)))


KINDS = pytest.mark.parametrize("kind", [conv, conv_transpose, pool, resize, slices])


@ROUTES
@KINDS
def test_random_attributes_agree_with_onnx_runtime(route, kind):
    for seed in range(25):
        check(route, *kind(random.Random(seed)))


@pytest.mark.long
@KINDS
def test_many_more_random_attributes(kind):
    for seed in range(25, 1000):
        check(evaluated, *kind(random.Random(seed)))


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize(("old", "new"), [(20, 40), (65, 513), (33, 110), (300, 224), (45, 135), (7, 600)])
def test_a_linear_resize_is_one_map_for_each_axis(placement, old, new):
    """If rounding in the positions broke a tap's view into pieces, each piece would cost a kernel."""
    attributes = {"mode": "linear", "coordinate_transformation_mode": placement}
    node = one_node("Resize", normal(1, 1, old, 3), None, None, ints(1, 1, new, 3), **attributes)
    _, function = imported(*node)
    assert "miopen.tensor_concat" not in [op.name for op in function.walk()]
    check(evaluated, *node)
