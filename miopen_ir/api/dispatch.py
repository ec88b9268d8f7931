"""The steps of every call. A repeated call finds all that it needs in one look-up."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from miopen_ir.api.call import Call, plan_call
from miopen_ir.api.forms import Form, NamedForms
from miopen_ir.api.keywords import ArrayT, ConvKeywords, frozen, refuse_unknown
from miopen_ir.api.on_host import HostArrays
from miopen_ir.api.open_calls import OpenCalls, forget_open_calls
from miopen_ir.api.operation import RESULT, Operation, check_kinds
from miopen_ir.errors import ArgumentError
from miopen_ir.support.progress import Series

if TYPE_CHECKING:
    from miopen_ir.api.on_device import DeviceArrays

generation = 0
"""How often `forget_calls` has been called. Whoever keeps a `Call` must find it again when this changes."""

_PLAIN_NUMBERS = (float, int)
_first_calls = Series("Compiling call")  # A converted network makes dozens of them in its first run.
_recordings: dict[object, list[Call]] = {}


def dispatch(
    operation: Operation, operands: dict[str, Any], out: ArrayT | None, alpha: float, beta: float
) -> ArrayT:
    """Runs the operation on `operands`, which go by the names of the problem's tensors."""
    arrays = describe(operation, operands, out)
    call = find_call(arrays, alpha, beta)
    result: ArrayT = arrays.launch(call, {"alpha": alpha, "beta": beta}, None)
    return result


def describe(operation: Operation, operands: dict[str, Any], out: object) -> HostArrays | DeviceArrays:
    """Checks where the arrays of a call lie, and notes their forms."""
    arrays = operands if out is None else {**operands, RESULT: out}
    for array in arrays.values():
        if not isinstance(array, np.ndarray):
            check_kinds(operation, arrays)
            from miopen_ir.api.on_device import DeviceArrays

            return DeviceArrays(operation, arrays)
    return HostArrays(operation, arrays)


def find_call(arrays: HostArrays | DeviceArrays, alpha: float, beta: float) -> Call:
    """The call for these arrays. It is planned and compiled if no earlier call had the same forms."""
    if type(alpha) not in _PLAIN_NUMBERS or type(beta) not in _PLAIN_NUMBERS:  # `isinstance` of Real is slow.
        for name, value in (("alpha", alpha), ("beta", beta)):
            if not isinstance(value, Real):
                raise ArgumentError(f"{name} must be a number, but is {value!r}")
    operation = arrays.operation
    try:
        hash(operation)
    except TypeError:
        operation = _made_hashable(operation)
    return _planned(operation, arrays.forms, arrays.on_host, bool(alpha != 1), bool(beta != 0))


def forget_calls() -> None:
    """Makes each call be planned once more, so that it finds the tuning records that have come since."""
    global generation
    _planned.cache_clear()
    forget_open_calls()
    generation += 1


@contextmanager
def recording_calls() -> Iterator[list[Call]]:
    """Gives a list that collects each distinct call that is made within the block."""
    token = object()
    calls = _recordings[token] = []
    try:
        forget_calls()
        yield calls
    finally:
        del _recordings[token]


def _made_hashable(operation: Operation) -> Operation:
    """Settings such as `stride` may be lists or arrays. Any other value that has no hash is a mistake."""
    refuse_unknown(dict(operation.keywords), ConvKeywords.__annotations__)
    settings, activation = frozen(operation.settings), frozen(operation.activation)
    for value in (*settings, *dict(operation.keywords).values(), activation, operation.epsilon):
        try:
            hash(value)
        except TypeError:
            raise ArgumentError(f"{value!r} is not a valid argument here") from None
    return operation._replace(settings=settings, activation=activation)


@lru_cache(maxsize=1024)
def _planned(operation: Operation, forms: NamedForms, on_host: bool, has_alpha: bool, has_beta: bool) -> Call:
    by_name = {name: Form(*fields) for name, *fields in forms}
    open_calls = OpenCalls.like(operation, by_name, (on_host, has_alpha, has_beta))
    call = open_calls.recall(by_name)
    if call is None:
        with _first_calls.step():
            call = plan_call(operation, by_name, on_host, has_alpha, has_beta)
        open_calls.remember(by_name, call)
    for calls in list(_recordings.values()):
        calls.append(call)
    return call
