"""Checks the arrays that a model is run on against what it declares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import TensorSpec

Inputs: TypeAlias = Mapping[str, NDArray[Any]] | Sequence[NDArray[Any]]


def named_inputs(
    inputs: Inputs, required: Sequence[TensorSpec], optional: Sequence[TensorSpec]
) -> dict[str, NDArray[Any]]:
    """The arrays by name, in the order in which the model declares them."""
    names = [spec.name for spec in required]
    if isinstance(inputs, list | tuple):
        if len(inputs) != len(names):
            raise ArgumentError(f"the model takes {len(names)} inputs ({_listed(names)}), not {len(inputs)}")
        inputs = dict(zip(names, inputs))
    elif not isinstance(inputs, Mapping):
        raise ArgumentError(f"inputs must be a dict or a list of arrays, not {type(inputs).__name__}")
    specs = [*required, *(spec for spec in optional if spec.name in inputs)]
    _refuse_unknown(inputs, specs)
    arrays = {}
    for spec in specs:
        if spec.name not in inputs:
            raise ArgumentError(f"the input '{spec.name}' is missing; the model takes {_listed(names)}")
        array = inputs[spec.name]
        if not isinstance(array, np.ndarray | np.generic):
            raise ArgumentError(f"the input '{spec.name}' must be a NumPy array, not {type(array).__name__}")
        if array.dtype != spec.dtype and array.dtype.newbyteorder() != spec.dtype:
            raise ArgumentError(
                f"the input '{spec.name}' must be {spec.dtype}, but is {array.dtype}; convert it with astype"
            )
        arrays[spec.name] = np.asarray(array, spec.dtype)
    check_shapes({name: array.shape for name, array in arrays.items()}, specs)
    return arrays


def check_shapes(shapes: Mapping[str, tuple[int, ...]], specs: Sequence[TensorSpec]) -> dict[str, int]:
    """Returns the run-time sizes that the shapes give. A size must be the same wherever its name stands."""
    _refuse_unknown(shapes, specs)
    sizes: dict[str, int] = {}
    for spec in specs:
        shape = shapes.get(spec.name)
        if shape is None or shape == spec.shape:
            continue
        wanted = tuple(sizes.get(size, size) if isinstance(size, str) else size for size in spec.shape)
        fits = len(shape) == len(wanted) and all(
            actual == (sizes.setdefault(size, actual) if isinstance(size, str) else size)
            for size, actual in zip(wanted, shape)
        )
        if not fits:
            declared = ", ".join(map(str, wanted))
            raise ArgumentError(f"the input '{spec.name}' must have the shape ({declared}), but has {shape}")
    return sizes


def _refuse_unknown(given: Mapping[str, object], specs: Sequence[TensorSpec]) -> None:
    names = [spec.name for spec in specs]
    for name in given:
        if name not in names:
            raise ArgumentError(f"the model has no input named {name!r}; it takes {_listed(names)}")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"
