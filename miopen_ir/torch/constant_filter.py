"""`constant_filters=True`: a layer's filter is prepared once, and again whenever it is seen to change.

PyTorch counts a tensor's changes in its version, but misses those made by fused optimizers, through `.data`,
through NumPy and by other processes. So the steps of optimizers are counted here, and every call also
compares values. Reading all of a large filter would cost about as much as preparing it again, so only a
sample of it is compared.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import gcd
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils.weak import WeakIdKeyDictionary

from miopen_ir.api.layer import Conv
from miopen_ir.torch.ops import Settings, new_output
from miopen_ir.torch.tensors import as_array

LARGEST_COMPARED_WHOLE = 65_536  # elements
SAMPLE_SIZE = 1024  # elements

# For each parameter of a prepared filter, how many steps optimizers have taken on it.
_optimizer_steps = WeakIdKeyDictionary()


def _count_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if parameter in _optimizer_steps:
                _optimizer_steps[parameter] += 1


@cache
def _start_counting_steps() -> None:
    """The hook is global, so it is installed once, and only in a program that prepares a filter."""
    register_optimizer_step_post_hook(_count_step)


def _state(parameter: Tensor) -> tuple[object, ...]:
    """All that tells of a change to the parameter, short of reading its values."""
    steps = _optimizer_steps.setdefault(parameter, 0)
    layout = (parameter.dtype, parameter.shape, parameter.stride())
    return (parameter.data_ptr(), layout, parameter._version, steps)


class _Sample:
    """Evenly spaced values of a parameter, as they were when the filter was prepared."""

    def __init__(self, parameter: Tensor) -> None:
        # The alias holds on to this memory, so that no later `.data` of the parameter gets the same address.
        self._array = as_array(parameter.detach())
        self._spacing = _spacing(self._array)
        self._values = self._read()

    def _read(self) -> bytes:
        return self._array.ravel(order="K")[:: self._spacing].tobytes()

    def is_unchanged(self) -> bool:
        return self._read() == self._values


def _spacing(array: NDArray[Any]) -> int:
    """The distance between sampled elements. At least one is taken from every output channel."""
    if array.size <= LARGEST_COMPARED_WHOLE:
        return 1
    spacing = array.size // max(SAMPLE_SIZE, array.shape[0])
    # A spacing that shares a factor with an axis would return to the same taps or input channels each time.
    while gcd(spacing, array.size) > 1:
        spacing -= 1
    return spacing


class _Prepared(NamedTuple):
    key: object
    samples: Sequence[_Sample]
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
        y = new_output(x, w, bias, *settings)
        self._current_conv(w, bias, settings)(x_array, out=as_array(y))
        return y

    def _current_conv(self, w: Tensor, bias: Tensor | None, settings: Settings) -> Conv[Any]:
        parameters = [w] if bias is None else [w, bias]
        key = ([_state(parameter) for parameter in parameters], settings)
        prepared = self._prepared
        # The key comes first, since it says whether the samples' memory is still the parameters'.
        if prepared and prepared.key == key and all(sample.is_unchanged() for sample in prepared.samples):
            return prepared.conv
        _start_counting_steps()
        samples = [_Sample(parameter) for parameter in parameters]
        conv = Conv(as_array(w), None if bias is None else as_array(bias), **settings.keywords())
        self._prepared = _Prepared(key, samples, conv)
        return conv


def can_skip_the_op(x: Tensor, w: Tensor, bias: Tensor | None) -> bool:
    """Whether a `ConstantFilter` may serve this call. PyTorch does not see what it computes."""
    if _ops_are_being_watched() or type(x) is not Tensor or not x.is_cpu or x._is_zerotensor():
        return False
    parameters = [w] if bias is None else [w, bias]
    # A weight that is no parameter is computed anew for each call. An inference tensor has no version.
    if any(type(p) is not nn.Parameter or p.is_inference() or p.is_neg() for p in parameters):
        return False
    return not any(_needs_derivative(tensor) for tensor in (x, *parameters))


def _ops_are_being_watched() -> bool:
    """Whether a compiler, a tracer, a transform of `torch.func` or a mode such as the FLOP counter is on."""
    return bool(
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or is_in_torch_dispatch_mode()
    )


def _needs_derivative(tensor: Tensor) -> bool:
    needs_gradient = torch.is_grad_enabled() and tensor.requires_grad
    return needs_gradient or forward_ad.unpack_dual(tensor).tangent is not None
