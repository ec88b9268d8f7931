"""A convolution with a constant filter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, Unpack

import numpy as np

from miopen_ir.api import on_host
from miopen_ir.api.call import Call, Operation
from miopen_ir.api.conv_shapes import read_conv_shapes
from miopen_ir.api.dispatch import check_kinds, dispatch, with_epilogue
from miopen_ir.api.keywords import ArrayT, BatchNorm, ConvKeywords, Padding, PerAxis, frozen, refuse_unknown
from miopen_ir.problem import Direction

KEPT_SHAPES = 16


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
        operation = with_epilogue(operation, constants, bias, batch_norm, activation)
        check_kinds(operation, constants)
        self._constants: dict[str, Any] = {
            name: _snapshot(label, array, keywords.get("device"))
            for label, (name, array) in zip(operation.labels, constants.items())
        }
        labels: tuple[str, ...] = ("x", *operation.labels)
        self._operation: Operation = operation._replace(labels=labels)
        self._prepared: dict[Call, object] = {}

    def __call__(
        self, x: ArrayT, *, out: ArrayT | None = None, alpha: float = 1.0, beta: float = 0.0
    ) -> ArrayT:
        return dispatch(self._operation, {"input": x, **self._constants}, out, alpha, beta, self._prepare)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_prepared": {}}

    def _prepare(self, call: Call, run_launches: Callable[[], object]) -> object:
        prepared = self._prepared.get(call)
        if prepared is None:
            prepared = run_launches()
            # Replaced and not changed, so that threads need no lock. At worst two prepare the same filter.
            self._prepared = dict([*self._prepared.items(), (call, prepared)][-KEPT_SHAPES:])
        return prepared


def _snapshot(label: str, array: Any, device: object) -> Any:
    if isinstance(array, np.ndarray):
        return on_host.snapshot(array)
    from miopen_ir.api import on_device

    return on_device.snapshot(label, array, device)
