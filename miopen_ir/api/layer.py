"""A convolution with a constant filter."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from miopen_ir.api import dispatch, on_host
from miopen_ir.api.call import Call
from miopen_ir.api.conv_shapes import read_conv_shapes
from miopen_ir.api.keywords import ArrayT, BatchNorm, ConvKeywords, Padding, PerAxis, frozen, refuse_unknown
from miopen_ir.api.operation import Operation, check_kinds, with_epilogue, with_residual
from miopen_ir.api.quantization import Quantization, with_quantization
from miopen_ir.model.epilogue import Activation
from miopen_ir.model.problem import Direction
from miopen_ir.runtime.executable import Prepared

if TYPE_CHECKING:
    from miopen_ir.api.on_device import DeviceArrays

KEPT_SHAPES = 16
KEPT_SHORTCUTS = 64
# The defaults of `alpha` and `beta`. Comparing with these very objects is the quickest test for them.
_ONE, _ZERO = 1.0, 0.0


class _Shortcut(NamedTuple):
    """Runs `call` on one form of `x`, `residual` and `out`, with no further checks."""

    call: Call
    run: Callable[[Any, Any, Any], NDArray[Any]]


class Conv(Generic[ArrayT]):
    """`Conv(w, bias, ...)(x)` is `conv(x, w, bias, ...)`, with the filter packed or transformed only once.

    The layer copies `w` and its other arrays, so later changes to them have no effect. It keeps a
    prepared filter for each of its last 16 kernels. All the sizes that one kernel serves share that filter.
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
        activation: Activation | None = None,
        batch_norm: BatchNorm | None = None,
        quantization: Quantization | None = None,
        **keywords: Unpack[ConvKeywords],
    ) -> None:
        refuse_unknown(keywords, ConvKeywords.__annotations__)
        settings = frozen((Direction.FORWARD, stride, padding, dilation, groups))
        constants: dict[str, Any] = {"filter": w}
        operation: Operation = Operation(
            read_conv_shapes, ("w",), settings, tuple(keywords.items()), constant_filter=True
        )
        operation = with_epilogue(operation, constants, bias, batch_norm, frozen(activation))
        operation = with_quantization(operation, constants, quantization)
        check_kinds(operation, constants)
        # A pickle holds `_constants` and `_operation`, so their names and meanings must stay.
        self._constants: dict[str, Any] = {
            name: _snapshot(label, array, keywords.get("device"))
            for label, (name, array) in zip(operation.labels, constants.items())
        }
        labels: tuple[str, ...] = ("x", *operation.labels)
        self._operation: Operation = operation._replace(labels=labels)
        # These two tables are replaced and never changed, so threads need no lock to use them. At worst,
        # two threads prepare the same filter.
        self._prepared: dict[object, Prepared] = {}
        self._repeats: dict[Hashable, _Shortcut] = {}

    def __call__(
        self,
        x: ArrayT,
        *,
        out: ArrayT | None = None,
        alpha: float = _ONE,
        beta: float = _ZERO,
        residual: ArrayT | None = None,
    ) -> ArrayT:
        key: Hashable = None  # Only calls on NumPy arrays with no copy and no scalar get a shortcut.
        if alpha is _ONE and beta is _ZERO and type(x) is np.ndarray and x.flags.aligned:
            if out is None:
                key = x.shape, x.strides, x.dtype, dispatch.generation
            elif type(out) is np.ndarray and out.flags.behaved and not np.may_share_memory(x, out):
                key = x.shape, x.strides, x.dtype, dispatch.generation, out.shape, out.strides, out.dtype
            if key and residual is not None:
                key = _with_form_of_residual(key, residual, x, out)
            if shortcut := self._repeats.get(key):
                return shortcut.run(x, residual, out)
        operands = {"input": x, **self._constants}
        arrays = dispatch.describe(with_residual(self._operation, operands, residual, out), operands, out)
        call = dispatch.find_call(arrays, alpha, beta)
        prepared = self._prepared.get(call.kernels)
        if prepared is None:
            prepared = self._prepare(call, arrays)
        is_native = x.dtype.isnative and (out is None or out.dtype.isnative)
        if key and is_native and (run := on_host.bind_constants(call, self._constants, prepared)):
            self._repeats = dict([*self._repeats.items(), (key, _Shortcut(call, run))][-KEPT_SHORTCUTS:])
        result: ArrayT = arrays.launch(call, {"alpha": alpha, "beta": beta}, prepared)
        return result

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy leaves out what lives on a device. It is prepared again when it is needed."""
        return self.__dict__ | {"_prepared": {}, "_repeats": {}}

    def _prepare(self, call: Call, arrays: on_host.HostArrays | DeviceArrays) -> Prepared:
        """Prepares the filter for this call, and keeps it in place of the oldest one."""
        if call.executable is None:
            return {}
        prepared = arrays.prepare(call)
        kept = self._prepared = dict([*self._prepared.items(), (call.kernels, prepared)][-KEPT_SHAPES:])
        self._repeats = {
            key: shortcut for key, shortcut in self._repeats.items() if shortcut.call.kernels in kept
        }
        return prepared


def _with_form_of_residual(key: Hashable, residual: Any, x: Any, out: Any) -> Hashable:
    """The key of a shortcut, extended by a residual. None if kernels cannot read that where it lies."""
    if type(residual) is not np.ndarray or not (residual.flags.aligned and residual.dtype.isnative):
        return None
    if np.may_share_memory(residual, x) or (out is not None and np.may_share_memory(residual, out)):
        return None
    return key, residual.shape, residual.strides, residual.dtype


def _snapshot(label: str, array: Any, device: object) -> Any:
    if isinstance(array, np.ndarray):
        return on_host.snapshot(array)
    from miopen_ir.api import on_device

    return on_device.snapshot(label, array, device)
