"""Checks the arrays that a model is run on against what it declares."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from miopen_ir.api.keywords import frozen, integer
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import Specialization, TensorSpec
from miopen_ir.model.size_text import derived_size

Inputs: TypeAlias = Mapping[str, NDArray[Any]] | Sequence[NDArray[Any]]

_INTEGER_RANGES = {"b": (0, 2), "u": (0, 256), "i": (-128, 128)}  # By NumPy's letter for the kind of type.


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
        array: Any = inputs[spec.name]
        if type(array) in (bool, int, float) and not spec.shape:
            array = _scalar_input(spec, array)
        if not isinstance(array, np.ndarray | np.generic):
            raise ArgumentError(f"the input '{spec.name}' must be a NumPy array, not {type(array).__name__}")
        if hasattr(array, "mask"):
            raise ArgumentError(f"the input '{spec.name}' is a masked array; give its filled() values")
        if array.dtype != spec.dtype and array.dtype.newbyteorder() != spec.dtype:
            raise ArgumentError(
                f"the input '{spec.name}' must be {spec.dtype}, but is {array.dtype}; convert it with astype"
            )
        arrays[spec.name] = np.asarray(array, spec.dtype)
    check_shapes({name: array.shape for name, array in arrays.items()}, specs)
    return arrays


def _scalar_input(spec: TensorSpec, number: Any) -> NDArray[Any]:
    """A Python number in the input's type. It may be rounded to a float type, but not changed otherwise."""
    with np.errstate(all="ignore"):
        array = np.asarray(number).astype(spec.dtype)
    if spec.dtype.kind in _INTEGER_RANGES and array.item() != number:
        raise ArgumentError(f"the input '{spec.name}' must be {spec.dtype}, which cannot hold {number}")
    return array


def with_shapes(specs: Sequence[TensorSpec], shapes: Mapping[str, Sequence[int]]) -> list[TensorSpec]:
    """The inputs with the given shapes. A named size that those fix is fixed in other inputs and formulas."""
    if not isinstance(shapes, Mapping) or not all(isinstance(frozen(x), tuple) for x in shapes.values()):
        raise ArgumentError(f"shapes must map the names of inputs to their shapes, but is {shapes!r}")
    fixed = {name: tuple(integer("shapes", size) for size in shape) for name, shape in shapes.items()}
    for name, shape in fixed.items():
        if min(shape, default=1) < 1:
            raise ArgumentError(f"the sizes of the input '{name}' must be at least 1, but are {shape}")
    sizes = check_shapes(fixed, specs)
    if sizes:
        names = {size for spec in specs for size in spec.shape if isinstance(size, str)}
        sizes = {name: value for name in names if (value := derived_size(name, sizes))} | sizes
    return [
        replace(
            spec, shape=tuple(sizes.get(size, size) if isinstance(size, str) else size for size in spec.shape)
        )
        for spec in specs
    ]


def example_specialization(specs: Sequence[TensorSpec], compiled_in: Collection[str]) -> Specialization:
    """Sizes to compile for when there are no arrays. A batch that is left open is 1, with a warning."""
    for spec in specs:
        if spec.name in compiled_in:
            raise ArgumentError(
                f"the value of the input '{spec.name}' is compiled in, so it must be known: "
                "run the model on your arrays first, or give miopen-run --inputs"
            )
    batches = {size for spec in specs for size in spec.shape[:1] if isinstance(size, str)}
    for spec in specs:
        if unknown := [size for size in spec.shape if isinstance(size, str) and size not in batches]:
            raise ArgumentError(
                f"the size '{unknown[0]}' of the input '{spec.name}' is not known yet: "
                "give the input's shape with shapes= in Python, or with --shape in the tools"
            )
    if batches:
        warnings.warn(
            f"taking the run-time size {_listed(sorted(batches))} to be 1; shapes= or --shape gives another",
            stacklevel=1,
        )
    return Specialization(
        {spec.name: tuple(1 if isinstance(size, str) else size for size in spec.shape) for spec in specs}
    )


def random_inputs(specs: Sequence[TensorSpec], given: Specialization, seed: int) -> dict[str, NDArray[Any]]:
    """An array for each input in `given`. Floats lie between -1 and 1, and integers within 8 bits."""
    if integer("seed", seed) < 0:
        raise ArgumentError(f"seed must be at least 0, but is {seed}")
    generator, dtypes = np.random.default_rng(seed), {spec.name: spec.dtype for spec in specs}
    arrays = dict(given.values)
    for name, shape in given.shapes.items():
        bounds = _INTEGER_RANGES.get(dtypes[name].kind)
        values = generator.integers(*bounds, shape) if bounds else generator.uniform(-1, 1, shape)
        arrays[name] = np.asarray(values).astype(dtypes[name])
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
    names = {spec.name: None for spec in specs}
    for name in given:
        if name not in names:
            raise ArgumentError(f"the model has no input named {name!r}; it takes {_listed(list(names))}")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"
