"""Computes the nodes whose inputs are all known: the shape arithmetic of exporters, and work on weights."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

import numpy as np

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing.known import MAX_COMPUTED_ELEMENTS
from miopen_ir.frontends.onnx import movement
from miopen_ir.frontends.onnx.call import Call, Lowering, Result
from miopen_ir.frontends.onnx.graph import Node, one_line
from miopen_ir.frontends.onnx.values import in_ir
from miopen_ir.model.scalar_values import Array
from miopen_ir.model.sizes import is_dynamic

READ_ONLY_THE_SHAPE = ("Shape", "Size")
RANDOM_OPS = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)
_TYPES_OF_CONSTANTS = {"float": np.float32, "floats": np.float32, "int": np.int64, "ints": np.int64}


def constant_of(node: Node) -> Array:
    """The value of a Constant node, which has one of several attributes."""
    if len(node.attributes) != 1 or len(node.outputs) != 1:
        raise ArgumentError("it must have one attribute and one output")
    ((name, value),) = node.attributes.items()
    return np.asarray(value, _TYPES_OF_CONSTANTS.get(name.removeprefix("value_")))


def fold(call: Call, result_size: int) -> list[Array]:
    """The outputs, by ONNX's reference implementation. `result_size` is how many elements they will have."""
    if own := _WHERE_THE_REFERENCE_IS_WRONG.get(call.node.op):
        return [np.asarray(own(call))]
    from onnx.reference import ReferenceEvaluator  # It is slow to import, and many models do not need it.

    if result_size > MAX_COMPUTED_ELEMENTS:
        raise ArgumentError(f"it gives {result_size} constants, and the limit is {MAX_COMPUTED_ELEMENTS}")
    feeds = dict(zip(call.node.inputs, call.inputs))
    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(call.node.proto, opsets={"": call.opset}).run(None, feeds)
        return [np.asarray(result, dtype) for result, dtype in zip(results, call.result_types)]
    except Exception as error:  # The reference lets through whatever NumPy raises.
        raise ArgumentError(
            f"cannot compute it from its constant inputs: {one_line(error.__cause__ or error)}"
        ) from None


def _slice(call: Call) -> Array:
    starts, ends = call.integers("starts"), call.integers("ends")
    axes, steps = call.axes(range(len(starts))), call.integers("steps", [1] * len(starts))
    index = [slice(None)] * call.rank
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(max(start, -call.shape()[axis]), end, step)
    return np.asarray(call.value())[tuple(index)]


def _clip(call: Call) -> Array:
    clipped = np.asarray(call.value())
    for name, limit in (("min", np.maximum), ("max", np.minimum)):
        if (bound := call.setting(name)) is not None:
            with np.errstate(over="ignore"):  # The bounds of old opsets are the ends of float32 by default.
                clipped = limit(clipped, bound.astype(clipped.dtype).reshape(()))
    return clipped


# The reference fails on Unsqueeze before opset 13, and on Clip before 11. It mistakes the axes of
# Squeeze before 13, and gives nothing for a backward Slice that starts before the front.
_WHERE_THE_REFERENCE_IS_WRONG: dict[str, Callable[[Call], object]] = {
    "Unsqueeze": movement.LOWERINGS["Unsqueeze"].build,
    "Squeeze": movement.LOWERINGS["Squeeze"].build,
    "Clip": _clip,
    "Slice": _slice,
}


def _shape(call: Call) -> Array:
    return np.array(call.shape()[call.attribute("start") : call.attribute("end")], object)


def _constant_of_shape(call: Call) -> Result:
    value, shape = call.attribute("value", np.zeros(1, np.float32)).reshape(()), call.integers("input")
    if is_dynamic(*shape):
        return call.builder.broadcast(in_ir(call.builder, value), shape)
    return np.broadcast_to(value, shape)


LOWERINGS = {
    "Identity": Lowering(Call.value, None, folds=False),
    "Shape": Lowering(_shape, None, folds=False),
    "Size": Lowering(lambda call: np.array(prod(call.shape()), object), None, folds=False),
    "ConstantOfShape": Lowering(_constant_of_shape, None, settings=["input"], folds=False),
}
