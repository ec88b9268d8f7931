"""The keyword `quantization`: its checks, and what it adds to a call."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from miopen_ir.api.forms import Form
from miopen_ir.api.operation import RESULT, Operation, QuantizationSettings, check_kinds
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.epilogue import Activation, Epilogue, split_activation
from miopen_ir.model.quantization import MULTIPLIER, W_ZERO_POINT, Requantization, check_zero_point

_BYTES = {np.dtype(np.int8): DType.I8, np.dtype(np.uint8): DType.U8}
_CLIPS = {"relu": (0.0, np.inf), "relu6": (0.0, 6.0)}
_MOST_STEPS = 255  # No byte is further than this from its zero point.


class Quantization(NamedTuple):
    """The scales and zero points of ONNX's QLinearConv. A byte q stands for `(q - zero_point) * scale`.

    Each is a number, or a NumPy array of one. The filter's two may have a value for each output channel. The
    result has the type of `y_zero_point`, if that is NumPy's int8 or uint8. Otherwise it has the type of
    `out` or of `x`.
    """

    x_scale: ArrayLike
    x_zero_point: ArrayLike
    w_scale: ArrayLike
    w_zero_point: ArrayLike
    y_scale: ArrayLike
    y_zero_point: ArrayLike


def with_quantization(operation: Operation, operands: dict[str, Any], given: object) -> Operation:
    """Returns the quantized operation, and adds its vectors to `operands`.

    The scales become one multiplier for each channel, so calls that differ only in them share a kernel.
    """
    if given is None:
        return operation
    if not isinstance(given, Quantization):
        raise ArgumentError(f"quantization must be a miopen_ir.Quantization, not {type(given).__name__}")
    check_kinds(operation, operands)
    weights, channels = _weights_and_channels(operands)
    x_scale, y_scale = _scales("x_scale", given.x_scale), _scales("y_scale", given.y_scale)
    with np.errstate(over="ignore"):
        multiplier = x_scale * _scales("w_scale", given.w_scale, channels) / y_scale
    if not np.isfinite(multiplier).all():
        raise ArgumentError("quantization: x_scale * w_scale / y_scale is too large for float32")

    vectors: dict[str, NDArray[Any]] = {MULTIPLIER: multiplier}
    w_zero_points = _zero_points("w_zero_point", given.w_zero_point, channels)
    if w_zero_points.any():
        _check_range("w_zero_point", w_zero_points, weights.dtype)
        vectors[W_ZERO_POINT] = w_zero_points.astype(np.int32)
    operands.update({name: _beside(weights, vector) for name, vector in vectors.items()})

    settings = QuantizationSettings(
        x_zero_point=_zero_points("x_zero_point", given.x_zero_point).item(),
        y_zero_point=_zero_points("y_zero_point", given.y_zero_point).item(),
        result_type=_BYTES.get(np.asarray(given.y_zero_point).dtype),
        steps=_clip_in_steps(operation.activation, y_scale),
    )
    labels = (*operation.labels, *(f"quantization's {name}" for name in vectors))
    return operation._replace(labels=labels, activation=None, quantization=settings)


def requantization(settings: QuantizationSettings, dtype: DType, forms: Mapping[str, Form]) -> Requantization:
    """The settings as a part of the problem, for data of `dtype` and arrays of these forms."""
    if dtype not in _BYTES.values():
        raise ArgumentError(f"quantization needs int8 or uint8 operands, not {dtype.numpy_name}")
    result_type = settings.result_type or (
        _BYTES.get(forms[RESULT].dtype, dtype) if RESULT in forms else dtype
    )
    least, greatest = result_type.limits
    # A sum of no terms is computed from a stand-in of zeros, which must stand for zero.
    has_terms = not any(form.is_empty for form in forms.values())
    return Requantization(
        result_type,
        x_zero_point=settings.x_zero_point if has_terms else 0,
        has_w_zero_point=W_ZERO_POINT in forms,
        y_zero_point=settings.y_zero_point,
        y_bounds=tuple(min(max(settings.y_zero_point + steps, least), greatest) for steps in settings.steps),
    )


def _weights_and_channels(operands: Mapping[str, Any]) -> tuple[Any, int]:
    """The filter or B, and its output channels. A wrong number of dimensions gets its error later."""
    weights, axis = (operands["filter"], 0) if "filter" in operands else (operands["b"], -1)
    return weights, weights.shape[axis] if weights.shape else 1


def _numbers(name: str, value: Any, kinds: str, wanted: str, channels: int | None) -> NDArray[Any]:
    """`value` as a vector of one number, or of one for each of the `channels`. `kinds` are NumPy's."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if array.dtype.kind not in kinds:
        found = array.dtype if isinstance(value, np.ndarray | np.generic) else reprlib.repr(value)
        raise ArgumentError(f"quantization.{name} takes {wanted}, but is {found}")
    is_per_channel = array.size == channels and channels in array.shape
    if array.size != 1 and not is_per_channel:
        or_more = "" if channels is None else f", or one for each of the {channels} output channels"
        raise ArgumentError(f"quantization.{name} must be one number{or_more}, but has shape {array.shape}")
    return array.reshape(-1) if channels is None or is_per_channel else array.repeat(channels)


def _scales(name: str, value: Any, channels: int | None = None) -> NDArray[np.float32]:
    given = _numbers(name, value, "fiu", "numbers", channels)
    with np.errstate(over="ignore"):
        scales = given.astype(np.float32)
    is_valid = np.isfinite(scales) & (scales > 0)
    if not is_valid.all():
        raise ArgumentError(f"quantization.{name} must be a positive float32, but has {given[~is_valid][0]}")
    return scales


def _zero_points(name: str, value: Any, channels: int | None = None) -> NDArray[Any]:
    return _numbers(name, value, "iu", "integers of 8 bits", channels)


def _check_range(name: str, values: NDArray[Any], dtype: np.dtype[Any]) -> None:
    if dtype in _BYTES:  # Any other type gets its error later.
        for value in (values.min(), values.max()):
            check_zero_point(name, int(value), _BYTES[dtype])


def _clip_in_steps(activation: Activation | None, y_scale: NDArray[np.float32]) -> tuple[int, int]:
    """How far the activation lets a result lie from its zero point. That commutes with rounding."""
    if activation is None:
        return -_MOST_STEPS, _MOST_STEPS
    name, parameters = split_activation(Epilogue(activation=activation).activation or activation)
    if name != "clip" and name not in _CLIPS:
        raise ArgumentError(f"with quantization, the activation must be relu, relu6 or a clip, but is {name}")
    with np.errstate(over="ignore"):
        steps = np.rint(np.array(_CLIPS.get(name, parameters), np.float32) / y_scale)
    low, high = steps.clip(-_MOST_STEPS, _MOST_STEPS)
    return int(low), int(high)


def _beside(weights: Any, vector: NDArray[Any]) -> Any:
    """The vector as an array of the same kind as `weights`."""
    if isinstance(weights, np.ndarray):
        return vector
    from miopen_ir.runtime.opencl.device_arrays import uploaded

    return uploaded(vector, weights)
