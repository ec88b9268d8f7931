"""The ops under `torch.vmap`: one call of the op computes all the mapped cases.

Cases that share their filter become one larger batch. Otherwise each case becomes a set of groups in one
grouped convolution. A rule is given the axis along which each argument is mapped, or None if all cases share
it. It returns the result and the result's mapped axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from miopen_ir.errors import ArgumentError
from miopen_ir.torch import ops

_BATCH, _CHANNELS = 0, 1  # The axes of an activation.
_FILTER_GROUPS = 0  # The axis that groups divide in a filter, transposed or not, and in a bias.

MappedAxes = Sequence[int | None]


def _merge(tensor: Tensor, mapped_axis: int | None, cases: int, axis: int) -> Tensor:
    """Lays the cases end to end along `axis`. A tensor that they share is repeated."""
    if cases == 0:
        raise ArgumentError("vmap cannot map a converted layer over an empty axis")
    if mapped_axis is None:
        tensor, mapped_axis = tensor.expand(cases, *tensor.shape), 0
    return tensor.movedim(mapped_axis, axis).flatten(axis, axis + 1)


def _split(result: Tensor, cases: int, axis: int) -> tuple[Tensor, int]:
    """Undoes `_merge`."""
    return result.unflatten(axis, (cases, result.shape[axis] // cases)), axis


def _merged_shape(shape: Sequence[int], cases: int, axis: int) -> list[int]:
    merged = list(shape)
    merged[axis] *= cases
    return merged


def _grouped(rest: Sequence[Any], cases: int) -> ops.Settings:
    settings = ops.Settings(*rest)
    return settings._replace(groups=settings.groups * cases)


def _conv(
    info: Any, mapped: MappedAxes, x: Tensor, w: Tensor, bias: Tensor | None, *rest: Any
) -> tuple[Tensor, int]:
    cases = info.batch_size
    x_axis, w_axis, bias_axis = mapped[:3]
    if w_axis is None and bias_axis is None:
        return _split(ops.conv(_merge(x, x_axis, cases, _BATCH), w, bias, *rest), cases, _BATCH)
    x = _merge(x, x_axis, cases, _CHANNELS)
    w = _merge(w, w_axis, cases, _FILTER_GROUPS)
    if bias is not None:
        bias = _merge(bias, bias_axis, cases, _FILTER_GROUPS)
    return _split(ops.conv(x, w, bias, *_grouped(rest, cases)), cases, _CHANNELS)


def _backward_data(
    info: Any, mapped: MappedAxes, dy: Tensor, w: Tensor, shape: Sequence[int], *rest: Any
) -> tuple[Tensor, int]:
    cases = info.batch_size
    dy_axis, w_axis = mapped[:2]
    if w_axis is None:
        dy = _merge(dy, dy_axis, cases, _BATCH)
        dx = ops.conv_backward_data(dy, w, _merged_shape(shape, cases, _BATCH), *rest)
        return _split(dx, cases, _BATCH)
    dy = _merge(dy, dy_axis, cases, _CHANNELS)
    w = _merge(w, w_axis, cases, _FILTER_GROUPS)
    dx = ops.conv_backward_data(dy, w, _merged_shape(shape, cases, _CHANNELS), *_grouped(rest, cases))
    return _split(dx, cases, _CHANNELS)


def _backward_weight(
    info: Any, mapped: MappedAxes, x: Tensor, dy: Tensor, shape: Sequence[int], *rest: Any
) -> tuple[Tensor, int]:
    # This op sums over the batch, so the cases can only be kept apart as groups.
    cases = info.batch_size
    x_axis, dy_axis = mapped[:2]
    x = _merge(x, x_axis, cases, _CHANNELS)
    dy = _merge(dy, dy_axis, cases, _CHANNELS)
    dw = ops.conv_backward_weight(x, dy, _merged_shape(shape, cases, _FILTER_GROUPS), *_grouped(rest, cases))
    return _split(dw, cases, _FILTER_GROUPS)


def _backward_bias(info: Any, mapped: MappedAxes, dy: Tensor) -> tuple[Tensor, int]:
    cases = info.batch_size
    return _split(ops.conv_backward_bias(_merge(dy, mapped[0], cases, _CHANNELS)), cases, _FILTER_GROUPS)


def register() -> None:
    for op, rule in (
        (ops.conv, _conv),
        (ops.conv_backward_data, _backward_data),
        (ops.conv_backward_weight, _backward_weight),
        (ops.conv_backward_bias, _backward_bias),
    ):
        torch.library.register_vmap(op, rule, lib=ops.LIBRARY)
