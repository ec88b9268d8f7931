"""The ops that only move data, and so become views."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate, pairwise
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.algebra.rearrange import Span, broadcast_shape
from miopen_ir.dialect.types import dtype_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers import movement
from miopen_ir.frontends.onnx.call import Call, Lowering, Result
from miopen_ir.frontends.onnx.values import STORABLE, in_ir, stored_array
from miopen_ir.model.sizes import UndecidedSize, are_equal, is_dynamic
from miopen_ir.support.integers import ceil_div


def _reshape(call: Call) -> Result:
    shape, count = call.integers("shape"), prod(call.shape())
    if not call.attribute("allowzero"):
        shape = [call.shape()[dim] if size == 0 else size for dim, size in enumerate(shape)]
    rest = prod(size for size in shape if size != -1)
    if shape.count(-1) == 1 and rest > 0 and count % rest == 0:
        shape[shape.index(-1)] = count // rest
    return call.reshaped(call.value(), shape)


def _flatten(call: Call) -> Result:
    shape, axis = call.shape(), call.attribute("axis")
    return call.reshaped(call.value(), (prod(shape[:axis]), prod(shape[axis:])))


def _squeeze(call: Call) -> Result:
    axes = call.axes() or [dim for dim, size in enumerate(call.shape()) if are_equal(size, 1)]
    return call.reshaped(call.value(), [size for dim, size in enumerate(call.shape()) if dim not in axes])


def _unsqueeze(call: Call) -> Result:
    shape = list(call.shape())
    for axis in sorted(call.axes(rank=call.rank + len(call.integers("axes")))):
        shape.insert(axis, 1)
    return call.reshaped(call.value(), shape)


def _transpose(call: Call) -> SSAValue:
    return call.builder.transpose(call.tensor(), call.integers("perm", range(call.rank)[::-1]))


def _expand(call: Call) -> SSAValue:
    return call.builder.broadcast(call.tensor(), broadcast_shape(call.shape(), call.integers("shape")))


def _tile(call: Call) -> SSAValue:
    return movement.tile(call.builder, call.tensor(), call.integers("repeats"))


def _concat(call: Call) -> SSAValue:
    values = [call.value(index) for index in range(len(call.inputs))]
    parts = [in_ir(call.builder, value) for value in values if prod(value.shape)]
    if len(set(map(dtype_of, parts))) > 1:
        raise ArgumentError(f"it needs {call.result_type} at run time, and kernels have no such type")
    return call.builder.concat(parts, call.axis())


def _split(call: Call) -> list[SSAValue | None]:
    axis, count = call.axis(), len(call.node.outputs)
    size = call.shape()[axis]
    share = ceil_div(size, count)
    lengths = call.integers("split", [share] * (count - 1) + [size - share * (count - 1)])
    if len(lengths) != count or sum(lengths) != size or any(length < 0 for length in lengths):
        raise ArgumentError(f"cannot split an axis of {size} into {count} parts of {lengths}")
    x, parts = call.tensor(), [Span(*ends) for ends in pairwise([0, *accumulate(lengths)])]
    return [
        movement.slice_along(call.builder, x, axis, part) if n else None for part, n in zip(parts, lengths)
    ]


def _slice(call: Call) -> SSAValue:
    starts, ends = call.integers("starts"), call.integers("ends")
    axes, steps = call.axes(range(len(starts))), call.integers("steps", [1] * len(starts))
    ranges = [Span(0, size) for size in call.shape()]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # ONNX clamps as Python does, except that a start before the front is the front in both directions.
        size = call.shape()[axis]
        ranges[axis] = Span.of_slice(size, 0 if start < 0 and start + size < 0 else start, end, step)
    return call.builder.slice(call.tensor(), ranges)


def _gather(call: Call) -> SSAValue:
    axis, shape, indices = call.axis(), call.shape(), call.setting("indices")
    assert indices is not None
    if indices.dtype == object:
        raise UndecidedSize("its indices depend on a run-time size")
    if int(indices.min()) < -shape[axis] or int(indices.max()) >= shape[axis]:
        raise ArgumentError(
            f"its indices run from {indices.min()} to {indices.max()} on an axis of {shape[axis]}"
        )
    if is_dynamic(shape[axis]):
        taken = movement.take_each(call.builder, call.tensor(), axis, indices.ravel().tolist())
    else:
        taken = movement.take(call.builder, call.tensor(), axis, indices.ravel() % shape[axis])
    return call.builder.reshape(taken, (*shape[:axis], *indices.shape, *shape[axis + 1 :]))


def _pad(call: Call) -> SSAValue:
    axes, pads = call.axes(range(call.rank)), call.integers("pads", [0] * 2 * call.rank)
    amounts = [(0, 0)] * call.rank
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        amounts[axis] = before, after
    mode = call.choice("mode", ("constant", "reflect", "edge", "wrap"))
    if mode != "constant":
        return movement.pad_from_image(call.builder, call.tensor(), amounts, mode)  # type: ignore[arg-type]
    value = call.setting("value" if call.opset < 11 else "constant_value")
    fill = 0 if value is None or not value.size else stored_array(value.astype(call.result_type)).item()
    return call.builder.pad(call.tensor(), amounts, fill)


def _blocks(layer: Callable[..., SSAValue]) -> Lowering:
    def build(call: Call) -> SSAValue:
        channel_major = call.choice("mode", ("DCR", "CRD"), "DCR") == "CRD"
        return layer(call.builder, call.tensor(), call.attribute("blocksize"), channel_major)

    return Lowering(build, STORABLE)


def _dropout(call: Call) -> list[Result]:
    """Outside training it drops nothing. Opset 6 has a flag for that, which runtimes have always ignored."""
    if any(call.integers("training_mode")):
        ratio = call.setting("ratio")
        if ratio is None or ratio.any():
            raise ArgumentError("in training mode it is random; export the model for inference")
    kept = [np.broadcast_to(np.ones((), call.result_types[1]), call.shape())] if call.wants(1) else []
    return [call.value(), *kept]


LOWERINGS = {
    "Dropout": Lowering(_dropout, STORABLE, settings=["ratio", "training_mode"], folds=False),
    "Reshape": Lowering(_reshape, STORABLE, settings=["shape"]),
    "Flatten": Lowering(_flatten, STORABLE),
    "Squeeze": Lowering(_squeeze, STORABLE, settings=["axes"]),
    "Unsqueeze": Lowering(_unsqueeze, STORABLE, settings=["axes"]),
    "Transpose": Lowering(_transpose, STORABLE),
    "Expand": Lowering(_expand, STORABLE, settings=["shape"]),
    "Tile": Lowering(_tile, STORABLE, settings=["repeats"]),
    "Concat": Lowering(_concat, STORABLE),
    "Split": Lowering(_split, STORABLE, settings=["split"]),
    "Slice": Lowering(_slice, STORABLE, settings=["starts", "ends", "axes", "steps"]),
    "Gather": Lowering(_gather, STORABLE, settings=["indices"]),
    "Pad": Lowering(_pad, STORABLE, settings=["pads", "constant_value", "axes"], folds=False),
    "DepthToSpace": _blocks(movement.depth_to_space),
    "SpaceToDepth": _blocks(movement.space_to_depth),
}
