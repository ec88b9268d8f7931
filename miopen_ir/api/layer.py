"""A convolution with a constant filter."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Generic, Unpack

import numpy as np

from miopen_ir.api import dispatch, on_host
from miopen_ir.api.call import Call, Operation
from miopen_ir.api.conv_shapes import read_conv_shapes
from miopen_ir.api.keywords import ArrayT, BatchNorm, ConvKeywords, Padding, PerAxis, frozen, refuse_unknown
from miopen_ir.model.problem import Direction

KEPT_SHAPES = 16
_ONE, _ZERO = 1.0, 0.0  # the defaults, which are quickest to know by identity


class Conv(Generic[ArrayT]):
    """`Conv(w, bias, ...)(x)` is `conv(x, w, bias, ...)`, with the filter packed or transformed only once.

    The layer copies `w`, `bias` and `batch_norm`, so later changes to them have no effect. It keeps a
    prepared filter for each of the last 16 shapes and layouts of `x`.
    """

    def __init__(
        self,
        w: ArrayT,
        bias: ArrayT | None = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        activation: str | None = None,
        batch_norm: BatchNorm | None = None,
        **keywords: Unpack[ConvKeywords],
    ) -> None:
        refuse_unknown(keywords, ConvKeywords.__annotations__)
        settings = frozen((Direction.FORWARD, stride, padding, dilation, groups))
        constants: dict[str, Any] = {"filter": w}
        operation: Operation = Operation(
            read_conv_shapes, ("w",), settings, tuple(keywords.items()), constant_filter=True
        )
        operation = dispatch.with_epilogue(operation, constants, bias, batch_norm, activation)
        dispatch.check_kinds(operation, constants)
        self._constants: dict[str, Any] = {
            name: _snapshot(label, array, keywords.get("device"))
            for label, (name, array) in zip(operation.labels, constants.items())
        }
        labels: tuple[str, ...] = ("x", *operation.labels)
        self._operation: Operation = operation._replace(labels=labels)
        self._prepared: dict[Call, object] = {}
        self._repeats: dict[Hashable, tuple[Call, Callable[[Any], Any]]] = {}

    def __call__(
        self, x: ArrayT, *, out: ArrayT | None = None, alpha: float = _ONE, beta: float = _ZERO
    ) -> ArrayT:
        key = None
        if out is None and alpha is _ONE and beta is _ZERO and type(x) is np.ndarray and x.flags.aligned:
            key = x.shape, x.strides, x.dtype, dispatch.generation
            if known := self._repeats.get(key):
                result: ArrayT = known[1](x)
                return result
        operands = {"input": x, **self._constants}
        return dispatch.dispatch(self._operation, operands, out, alpha, beta, partial(self._prepare, x, key))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_prepared": {}, "_repeats": {}}

    def _prepare(self, x: Any, key: Hashable, call: Call, run_launches: Callable[[], object]) -> object:
        # Both tables are replaced and not changed, so that threads need no lock. At worst two do this work.
        prepared = self._prepared.get(call)
        if prepared is None:
            prepared = run_launches()
            self._prepared = dict([*self._prepared.items(), (call, prepared)][-KEPT_SHAPES:])
            self._repeats = {old: known for old, known in self._repeats.items() if known[0] in self._prepared}
        if key and x.dtype.isnative and (again := on_host.repeater(call, self._constants, prepared, x)):
            self._repeats = self._repeats | {key: (call, again)}
        return prepared


def _snapshot(label: str, array: Any, device: object) -> Any:
    if isinstance(array, np.ndarray):
        return on_host.snapshot(array)
    from miopen_ir.api import on_device

    return on_device.snapshot(label, array, device)
