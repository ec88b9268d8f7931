"""`constant_filters=True`: a layer's filter is prepared once, and again whenever it has changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from miopen_ir.api.layer import Conv
from miopen_ir.torch.ops import Settings, new_real_output
from miopen_ir.torch.tensors import as_array
from miopen_ir.torch.watching import Watch


class _Prepared(NamedTuple):
    settings: Settings
    watches: Sequence[Watch]
    """One for the filter, and one for the bias if there is any."""
    conv: Conv[Any]


class ConstantFilter:
    """Runs one layer's convolution through a `Conv`, which it replaces when the parameters change."""

    def __init__(self) -> None:
        self._prepared: _Prepared | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle starts with nothing prepared."""
        return (ConstantFilter, ())

    def __call__(self, x: Tensor, w: Tensor, bias: Tensor | None, settings: Settings) -> Tensor:
        x_array = as_array(x)
        conv = self._current_conv(w, bias, settings)
        y = new_real_output(x, w, bias, settings)
        conv(x_array, out=as_array(y))
        return y

    def _current_conv(self, w: Tensor, bias: Tensor | None, settings: Settings) -> Conv[Any]:
        parameters = [w] if bias is None else [w, bias]
        prepared = self._prepared
        if (
            prepared
            and (prepared.settings, len(prepared.watches)) == (settings, len(parameters))
            and all(map(Watch.is_unchanged, prepared.watches, parameters))
        ):
            return prepared.conv
        conv = Conv(as_array(w), None if bias is None else as_array(bias), **settings.keywords())
        self._prepared = _Prepared(settings, [Watch(parameter) for parameter in parameters], conv)
        return conv


def are_parameters(w: Tensor, bias: Tensor | None) -> bool:
    """A weight that is no parameter, as under weight norm, is computed anew for each call."""
    return type(w) is nn.Parameter and (bias is None or type(bias) is nn.Parameter)
