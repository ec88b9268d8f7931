"""ATen's reductions, and the pooling and normalization that are built from them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import floor, prod
from typing import Any

from xdsl.ir import SSAValue

from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.layers import normalization, pooling, reductions
from miopen_ir.frontends.torch.elementwise import converted
from miopen_ir.frontends.torch.site import Handler, Site, axes_of, per_axis
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.support.integers import ceil_div

Dims = int | Sequence[int] | None


def _floats(site: Site, x: Any) -> SSAValue:
    if site.dtype.is_integer:
        raise ArgumentError("it reduces booleans")
    return converted(site, x)


def _reduce(
    combiner: Combiner, site: Site, x: SSAValue, dims: Dims = None, keep: bool = False, _dtype: object = None
) -> SSAValue:
    return site.builder.reduce(combiner, _floats(site, x), axes_of(x, dims), keep)


def _mean(site: Site, x: SSAValue, dims: Dims = None, keep: bool = False, _dtype: object = None) -> SSAValue:
    return reductions.mean(site.builder, _floats(site, x), axes_of(x, dims), keep)


def _variance_and_mean(
    site: Site, x: SSAValue, dims: Dims, correction: float | None, keep: bool
) -> list[SSAValue]:
    axes, shape = axes_of(x, dims), shape_of(x)
    count = prod(shape[axis] for axis in axes)
    correction = 1 if correction is None else correction
    if count <= floor(correction):
        raise ArgumentError("it has too few elements for a variance")
    mean, variance = normalization.moments(site.builder, x, axes)
    if correction and is_dynamic(count):
        variance = site.map(
            lambda variance, count: variance * (count / (count - correction)), variance, count
        )
    elif correction:
        variance = site.map(lambda variance: variance * (count / (count - correction)), variance)
    kept = shape_of(mean) if keep else [size for dim, size in enumerate(shape) if dim not in axes]
    return [site.builder.reshape(converted(site, result), kept) for result in (variance, mean)]


def _softmax(layer: Any, site: Site, x: SSAValue, dim: int, _half_to_float: bool) -> Any:
    return layer(site.builder, converted(site, x), axes_of(x, dim))


def _window(
    axes: int, taps: Any, strides: Any, padding: Any, dilations: Any, ceil_mode: bool
) -> pooling.Window:
    both_sides = [(amount, amount) for amount in per_axis(padding, axes)]
    steps = (per_axis(values, axes) for values in (taps, strides or taps, dilations))
    return pooling.Window(*steps, both_sides, ceil_mode)  # type: ignore[call-arg, arg-type]


def _max_pool(axes: int, site: Site, x: SSAValue, *window: Any) -> list[SSAValue | None]:
    """The second result holds the places of the maxima as int64, which kernels lack."""
    return [pooling.max_pool(site.builder, _floats(site, x), _window(axes, *window)), None]


def _average_pool(
    axes: int,
    site: Site,
    x: SSAValue,
    taps: Any,
    strides: Any,
    padding: Any,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
) -> SSAValue:
    window = _window(axes, taps, strides, padding, 1, ceil_mode)
    if divisor is None:
        return pooling.average_pool(site.builder, x, window, count_padding)
    return site.map(lambda total: total / divisor, pooling.sum_pool(site.builder, x, window))


def _adaptive_window(x: SSAValue, counts: Sequence[int]) -> pooling.Window:
    """Window i covers the pixels from `floor(i * size / count)` up to `ceil((i + 1) * size / count)`."""
    taps, strides = [], []
    for size, count in zip(shape_of(x)[-len(counts) :], counts):
        spans = [(i * size // count, ceil_div((i + 1) * size, count)) for i in range(count)]
        length, stride = spans[0][1], spans[1][0] if count > 1 else 1
        if stride == 0 or spans != [(i * stride, i * stride + length) for i in range(count)]:
            raise ArgumentError("its windows are uneven")
        taps.append(length)
        strides.append(stride)
    return _window(len(counts), taps, strides, 0, 1, False)


def _adaptive_average_pool(site: Site, x: SSAValue, counts: Sequence[int]) -> SSAValue:
    return pooling.average_pool(site.builder, x, _adaptive_window(x, counts), count_padding=False)


def _adaptive_max_pool(site: Site, x: SSAValue, counts: Sequence[int]) -> list[SSAValue | None]:
    return [pooling.max_pool(site.builder, x, _adaptive_window(x, counts)), None]


def _batch_norm(
    site: Site, x: Any, scale: Any, bias: Any, mean: Any, variance: Any, _momentum: float, epsilon: float
) -> list[SSAValue | None]:
    """This is the op for inference, whose other two results are empty."""
    statistics = site.tensor(mean), site.tensor(variance)
    affine = site.optional(scale), site.optional(bias)
    return [normalization.batch_norm(site.builder, site.tensor(x), *statistics, *affine, epsilon), None, None]


def _layer_norm(
    site: Site, x: Any, shape: Sequence[int], scale: Any, bias: Any, epsilon: float
) -> list[SSAValue]:
    builder, x = site.builder, site.tensor(x)
    rank = len(shape_of(x))
    statistics = normalization.moments(builder, x, range(rank - len(shape), rank))
    y = normalization.normalize(builder, x, statistics, site.optional(scale), site.optional(bias), epsilon)
    return [y, *_saved_for_backward(site, x, statistics, scale, epsilon, shape_of(statistics.mean))]


def _group_norm(
    site: Site,
    x: Any,
    scale: Any,
    bias: Any,
    batch: int,
    _channels: int,
    _pixels: int,
    groups: int,
    eps: float,
) -> list[SSAValue]:
    builder, x = site.builder, site.tensor(x)
    y = normalization.group_norm(builder, x, groups, site.optional(scale), site.optional(bias), eps)
    grouped = builder.reshape(x, (batch, groups, shape_of(x)[1] // groups, *shape_of(x)[2:]))
    statistics = normalization.moments(builder, grouped, range(2, len(shape_of(grouped))))
    return [y, *_saved_for_backward(site, x, statistics, scale, eps, (batch, groups))]


def _saved_for_backward(
    site: Site,
    x: SSAValue,
    statistics: normalization.Moments,
    scale: Any,
    epsilon: float,
    shape: Sequence[int],
) -> list[SSAValue]:
    """The mean and the inverse of the deviation. They have the type of the parameters, if there are any."""
    builder = site.builder
    dtype = dtype_of(x if scale is None else site.tensor(scale))
    results = statistics.mean, normalization.inverse_deviation(builder, statistics.variance, epsilon)
    return [builder.reshape(builder.convert(result, dtype), shape) for result in results]


HANDLERS: dict[str, Handler] = {
    "aten.sum.default": lambda site, x, _dtype: _reduce(Combiner.SUM, site, x),
    "aten.sum.dim_IntList": partial(_reduce, Combiner.SUM),
    "aten.amax": partial(_reduce, Combiner.MAX),
    "aten.amin": partial(_reduce, Combiner.MIN),
    "aten.max.default": partial(_reduce, Combiner.MAX),
    "aten.min.default": partial(_reduce, Combiner.MIN),
    "aten.max.dim": lambda *arguments: [_reduce(Combiner.MAX, *arguments), None],
    "aten.min.dim": lambda *arguments: [_reduce(Combiner.MIN, *arguments), None],
    "aten.mean.default": lambda site, x, _dtype: _mean(site, x),
    "aten.mean.dim": _mean,
    "aten.var_mean.correction": _variance_and_mean,
    "aten.var.correction": lambda *arguments: _variance_and_mean(*arguments)[0],
    "aten._softmax": partial(_softmax, reductions.softmax),
    "aten._log_softmax": partial(_softmax, reductions.log_softmax),
    **{f"aten.max_pool{axes}d_with_indices": partial(_max_pool, axes) for axes in (2, 3)},
    **{f"aten.avg_pool{axes}d": partial(_average_pool, axes) for axes in (2, 3)},
    **{f"aten._adaptive_avg_pool{axes}d": _adaptive_average_pool for axes in (2, 3)},
    **{f"aten.adaptive_max_pool{axes}d": _adaptive_max_pool for axes in (2, 3)},
    "aten._native_batch_norm_legit_no_training": _batch_norm,
    "aten.native_layer_norm": _layer_norm,
    "aten.native_group_norm": _group_norm,
    "miopen_ir.conv_backward_bias": lambda site, dy: _reduce(
        Combiner.SUM, site, dy, [0, *range(2, len(shape_of(dy)))]
    ),
}
