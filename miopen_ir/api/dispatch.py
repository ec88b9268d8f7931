"""From a call's arrays to its launches. A repeated call finds all that it needs in one look-up."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from miopen_ir.api import on_host
from miopen_ir.api.call import RESULT, Call, Operation, plan_call
from miopen_ir.api.forms import Form
from miopen_ir.api.keywords import ArrayT, BatchNorm, frozen
from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import BATCH_NORM_TENSORS

Prepare = Callable[[Call, Callable[[], Any]], Any]
"""Gives what a call's `prepare` launches made, and runs them through its second argument if it must."""

generation = 0
"""Counts the times that calls were forgotten, for those who keep one."""

_BATCH_NORM_LABELS = tuple(f"batch_norm.{field}" for field in BatchNorm._fields[:4])


def with_epilogue(
    operation: Operation, operands: dict[str, Any], bias: object, batch_norm: object, activation: str | None
) -> Operation:
    """Adds the epilogue's vectors to `operands`."""
    labels, epsilon = operation.labels, None
    if bias is not None:
        operands["bias"] = bias
        labels += ("bias",)
    if batch_norm is not None:
        if not isinstance(batch_norm, BatchNorm):
            raise ArgumentError(f"batch_norm must be a miopen_ir.BatchNorm, not {type(batch_norm).__name__}")
        operands.update(zip(BATCH_NORM_TENSORS, batch_norm[:4]))
        labels += _BATCH_NORM_LABELS
        epsilon = batch_norm.epsilon
    function, _, settings, keywords, _, _, constant_filter = operation
    return Operation(function, labels, settings, keywords, activation, epsilon, constant_filter)


def dispatch(
    operation: Operation,
    operands: dict[str, Any],
    out: ArrayT | None,
    alpha: float,
    beta: float,
    prepare: Prepare | None = None,
) -> ArrayT:
    scalars = {"alpha": alpha, "beta": beta}
    for name, value in scalars.items():
        if type(value) not in (float, int) and not isinstance(value, Real):
            raise ArgumentError(f"{name} must be a number, but is {value!r}")
    if out is not None:
        operands[RESULT] = out
    run: Callable[..., Any] = on_host.run
    for array in operands.values():
        if not isinstance(array, np.ndarray):
            check_kinds(operation, operands)
            from miopen_ir.api import on_device

            run = on_device.run
            break
    result: ArrayT = run(_find_call, operation, operands, scalars, prepare)
    return result


def check_kinds(operation: Operation, operands: Mapping[str, object]) -> None:
    """The arrays are all NumPy's or all PyOpenCL's."""
    kinds: dict[str, str] = {}
    for label, array in zip((*operation.labels, RESULT), operands.values()):
        kinds.setdefault(array_kind(label, array), label)
    if len(kinds) > 1:
        raise ArgumentError(f"{kinds['NumPy']} is a NumPy array, but {kinds['PyOpenCL']} is a PyOpenCL array")


def array_kind(label: str, array: object) -> str:
    if isinstance(array, np.ndarray):
        return "NumPy"
    if "pyopencl.array" in sys.modules and isinstance(array, sys.modules["pyopencl.array"].Array):
        return "PyOpenCL"
    raise ArgumentError(f"{label} must be a NumPy or PyOpenCL array, not {type(array).__name__}")


def _find_call(operation: Operation, forms: tuple[Any, ...], scalars: Mapping[str, float]) -> Call:
    key = (forms, bool(scalars["alpha"] != 1), bool(scalars["beta"] != 0))
    try:
        hash(operation)
    except TypeError:
        operation = operation._replace(settings=frozen(operation.settings))
        for value in (*frozen(operation.settings), *dict(operation.keywords).values(), *operation[4:]):
            try:
                hash(value)
            except TypeError:
                raise ArgumentError(f"{value!r} is not a valid argument here") from None
    return _planned(operation, *key)


def forget_calls() -> None:
    """Each call is planned once more, and so finds the tuning records that have come since."""
    global generation
    _planned.cache_clear()
    generation += 1


@lru_cache(maxsize=1024)
def _planned(operation: Operation, forms: tuple[Any, ...], alpha: bool, beta: bool) -> Call:
    return plan_call(operation, {name: Form(*form) for name, *form in forms}, alpha, beta)
