"""The normalizations, and softmax."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers import normalization, reductions
from miopen_ir.frontends.layers.movement import repeat
from miopen_ir.frontends.layers.pooling import Window, sum_pool
from miopen_ir.frontends.onnx.call import Call, Lowering, f32
from miopen_ir.frontends.onnx.values import stored_type
from miopen_ir.model.scalar import Scalar, apply, compare, select

_F32 = np.dtype(np.float32)


def _batch_norm(call: Call) -> list[SSAValue]:
    builder, x, epsilon = call.builder, call.tensor(), call.attribute("epsilon")
    if call.attribute("training_mode"):
        return _batch_norm_in_training(call)
    if any(map(call.wants, range(1, 5))):
        raise ArgumentError("before opset 14 it can be compiled only for inference, with one output")
    scale, bias, mean, variance = map(call.tensor, range(1, 5))
    if call.attribute("spatial", 1) == 0 and len(shape_of(mean)) > 1:  # Each pixel has its own statistics.
        return [
            normalization.normalize(builder, x, normalization.Moments(mean, variance), scale, bias, epsilon)
        ]
    image = builder.reshape(x, (*shape_of(x), 1)) if call.rank == 1 else x
    result = normalization.batch_norm(builder, image, mean, variance, scale, bias, epsilon)
    return [builder.reshape(result, shape_of(x))]


def _batch_norm_in_training(call: Call) -> list[SSAValue]:
    """Normalizes by the batch's own statistics, and also gives the updated running ones."""
    builder, x = call.builder, call.tensor()
    momentum: float = call.attribute("momentum")
    moments = normalization.moments(builder, x, [0, *range(2, call.rank)])
    mean, variance = (builder.reshape(moment, call.shape()[1:2]) for moment in moments)
    scale, bias = call.tensor(1), call.tensor(2)
    results = [normalization.batch_norm(builder, x, mean, variance, scale, bias, call.attribute("epsilon"))]

    def blended(old: Scalar, new: Scalar) -> Scalar:
        return old * momentum + new * (1 - momentum)

    for running, current in ((call.value(3), mean), (call.value(4), variance)):
        results.append(call.map(blended, running, f32(current), dtype=running.dtype))
    return results


def _group_norm(call: Call) -> SSAValue:
    if call.rank < 2:
        raise ArgumentError(f"its input of the shape {list(call.shape())} has no channels")
    channels = call.shape()[1]
    groups = call.attribute("num_groups", channels)
    scale, bias = call.tensor(1), call.tensor(2)
    if call.opset < 21 and shape_of(scale) == shape_of(bias) == (groups,):  # These were given for each group.
        scale, bias = (repeat(call.builder, vector, 0, channels // groups) for vector in (scale, bias))
    return normalization.group_norm(
        call.builder, call.tensor(), groups, scale, bias, call.attribute("epsilon")
    )


def _layer_norm(call: Call) -> list[SSAValue]:
    builder, x, epsilon = call.builder, call.tensor(), call.attribute("epsilon")
    moments = normalization.moments(builder, x, range(call.axis(), call.rank))
    results = [normalization.normalize(builder, x, moments, call.tensor(1), call.optional_tensor(2), epsilon)]
    if call.wants(1) or call.wants(2):
        stashed = stored_type(call.result_types[1 if call.wants(1) else 2])
        inverse = normalization.inverse_deviation(builder, moments.variance, epsilon)
        results += [builder.convert(moments.mean, stashed), builder.convert(inverse, stashed)]
    return results


def _squares(call: Call) -> SSAValue:
    return call.map(lambda x: x * x, call.value(), dtype=_F32)


def _rms_norm(call: Call) -> SSAValue:
    power = reductions.mean(call.builder, _squares(call), range(call.axis(), call.rank), keep_dims=True)
    factor = normalization.inverse_deviation(call.builder, power, call.attribute("epsilon"))
    return call.map(lambda x, factor, scale: x * factor * scale, call.value(), f32(factor), call.value(1))


def _mean_variance_norm(call: Call) -> SSAValue:
    """Unlike the other normalizations, it adds its epsilon after the root."""
    moments = normalization.moments(call.builder, call.tensor(), call.axes(range(call.rank)))
    epsilon: float = call.attribute("epsilon", 1e-9)

    def formula(x: Scalar, mean: Scalar, variance: Scalar) -> Scalar:
        return (x - mean) / (apply("math.sqrt", variance) + epsilon)

    return call.map(formula, call.value(), *map(f32, moments))


def _lp_norm(call: Call) -> SSAValue:
    p = call.attribute("p")
    if p not in (1, 2):
        raise ArgumentError(f"its p must be 1 or 2, but is {p}")
    terms = _squares(call) if p == 2 else call.map(partial(apply, "math.absf"), call.value(), dtype=_F32)
    totals = call.builder.reduce(Combiner.SUM, terms, [call.axis()], keep_dims=True)

    def formula(x: Scalar, total: Scalar) -> Scalar:
        return select(compare("oeq", total, 0), 0, x / (apply("math.sqrt", total) if p == 2 else total))

    return call.map(formula, call.value(), f32(totals))


def _local_response_norm(call: Call) -> SSAValue:
    """The sum over neighbouring channels is a pooling whose window is one pixel wide."""
    size, alpha, beta, bias = map(call.attribute, ("size", "alpha", "beta", "bias"))
    ones, pixels = [1] * (call.rank - 1), call.rank - 2
    window = Window([size, *[1] * pixels], ones, ones, [((size - 1) // 2, size // 2), *[(0, 0)] * pixels])
    sums = f32(sum_pool(call.builder, _squares(call), window))
    return call.map(
        lambda x, total: x * apply("math.powf", total * (alpha / size) + bias, -beta), call.value(), sums
    )


def _softmax(layer: Callable[[TensorBuilder, SSAValue, Sequence[int]], SSAValue]) -> Lowering:
    def build(call: Call) -> SSAValue:
        # Before opset 13 it ran over all the axes from `axis` on.
        axes = range(call.axis(), call.rank if call.opset < 13 else call.axis() + 1)
        return layer(call.builder, call.tensor(), axes)

    return Lowering(build, folds=False)


LOWERINGS = {
    "BatchNormalization": Lowering(_batch_norm, folds=False),
    "InstanceNormalization": Lowering(_group_norm, folds=False),
    "GroupNormalization": Lowering(_group_norm, folds=False),
    "LayerNormalization": Lowering(_layer_norm, folds=False),
    "RMSNormalization": Lowering(_rms_norm, folds=False),
    "MeanVarianceNormalization": Lowering(_mean_variance_norm, folds=False),
    "LpNormalization": Lowering(_lp_norm, folds=False),
    "LRN": Lowering(_local_response_norm, folds=False),
    "Softmax": _softmax(reductions.softmax),
    "LogSoftmax": _softmax(reductions.log_softmax),
}
