"""What a call computes, apart from the arrays that it computes on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from miopen_ir.api.forms import Form
from miopen_ir.api.keywords import BatchNorm
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.epilogue import Activation
from miopen_ir.model.problem import BATCH_NORM_TENSORS, Problem
from miopen_ir.model.quantization import MULTIPLIER, W_ZERO_POINT

VECTORS = ("bias", *BATCH_NORM_TENSORS, MULTIPLIER, W_ZERO_POINT)
"""The operands that have one value for each channel. Kernels need them contiguous."""

RESIDUAL = "residual"

RESULT = "out"
"""The result's name among a call's arrays. Each operand goes by the name of its tensor in the problem."""

_BATCH_NORM_LABELS = ("batch_norm.scale", "batch_norm.shift", "batch_norm.mean", "batch_norm.variance")


class Shapes(NamedTuple):
    """What follows from the shapes of an operation's operands."""

    problem: Problem
    """It has no types, strides or epilogue yet. A dimension that is empty in the arrays has size 1 here."""
    result_shape: tuple[int, ...]
    result_order: tuple[int, ...]
    """The axes of a new result in memory order, slowest first."""


class QuantizationSettings(NamedTuple):
    """What a `Quantization` compiles in. It is not yet checked against the arrays' types."""

    x_zero_point: int
    y_zero_point: int
    result_type: DType | None
    """None leaves it to the arrays."""
    steps: tuple[int, int]
    """The least and the most that the activation lets a result differ from its zero point."""


class Operation(NamedTuple):
    """Everything about a call but its arrays and scalars, as a value that can be a cache key.

    A pickled `Conv` holds one. So a new field goes at the end, with a default.
    """

    read_shapes: Callable[[Mapping[str, Form], Any, Mapping[str, Any]], Shapes]
    """Takes the operands' forms, the `settings`, and the keywords that only this kind of operation has."""
    labels: tuple[str, ...]
    """The caller's name for each operand, in order, for error messages."""
    settings: Hashable
    keywords: tuple[tuple[str, Any], ...]
    activation: Activation | None = None
    epsilon: float | None = None
    constant_filter: bool = False
    residual_in_place: bool = False
    quantization: QuantizationSettings | None = None


def with_epilogue(
    operation: Operation,
    operands: dict[str, Any],
    bias: object,
    batch_norm: object,
    activation: Activation | None,
) -> Operation:
    """Returns the operation with this epilogue, and adds the epilogue's vectors to `operands`."""
    if bias is None and batch_norm is None and activation is None:
        return operation
    read_shapes, labels, settings, keywords, _, epsilon, constant, in_place, quantization = operation
    if bias is not None:
        operands["bias"] = bias
        labels += ("bias",)
    if batch_norm is not None:
        if not isinstance(batch_norm, BatchNorm):
            raise ArgumentError(f"batch_norm must be a miopen_ir.BatchNorm, not {type(batch_norm).__name__}")
        *vectors, epsilon = batch_norm
        operands.update(zip(BATCH_NORM_TENSORS, vectors))
        labels += _BATCH_NORM_LABELS
    # `_replace` would say this more briefly, but it is slow, and this runs in every call.
    return Operation(
        read_shapes, labels, settings, keywords, activation, epsilon, constant, in_place, quantization
    )


def with_residual(operation: Operation, operands: dict[str, Any], residual: object, out: object) -> Operation:
    """Returns the operation with this residual, which joins `operands` unless it is `out` itself."""
    if residual is None:
        return operation
    if residual is out or (out is not None and _is_same_view(residual, out)):
        return operation._replace(residual_in_place=True)
    operands[RESIDUAL] = residual
    return operation._replace(labels=(*operation.labels, RESIDUAL))


def check_kinds(operation: Operation, arrays: Mapping[str, object]) -> None:
    """Raises an error unless the arrays are all NumPy's or all PyOpenCL's."""
    first_of_kind: dict[str, str] = {}
    for label, array in zip((*operation.labels, RESULT), arrays.values()):
        first_of_kind.setdefault(_array_kind(label, array), label)
    if len(first_of_kind) > 1:
        raise ArgumentError(
            f"{first_of_kind['NumPy']} is a NumPy array, but {first_of_kind['PyOpenCL']} is a PyOpenCL array"
        )


def _array_kind(label: str, array: object) -> str:
    if isinstance(array, np.ndarray):
        return "NumPy"
    # If the program has not imported PyOpenCL's arrays, it cannot have one.
    if "pyopencl.array" in sys.modules and isinstance(array, sys.modules["pyopencl.array"].Array):
        return "PyOpenCL"
    raise ArgumentError(f"{label} must be a NumPy or PyOpenCL array, not {type(array).__name__}")


def _is_same_view(one: Any, other: Any) -> bool:
    """Whether two array objects show the same elements in the same places, as two equal slices do."""
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        starts_alike = one.ctypes.data == other.ctypes.data
    elif hasattr(one, "base_data") and hasattr(other, "base_data"):  # PyOpenCL's
        starts_alike = (one.base_data, one.offset) == (other.base_data, other.offset)
    else:
        return False
    if not starts_alike or (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    return all(size == 1 or a == b for size, a, b in zip(one.shape, one.strides, other.strides))
