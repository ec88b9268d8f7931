"""`convert` and `revert`, which move a model's layers onto this library and back."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any, TypeVar

from torch import nn
from torch.nn.utils import parametrize

from miopen_ir.torch.constant_filter import ConstantFilter
from miopen_ir.torch.layers import CONSTANT_FILTER, REPLACEMENTS, WINOGRAD, refuse_scripting

Model = TypeVar("Model", bound=nn.Module)

_SCRIPTING_HOOK = "__prepare_scriptable__"  # `torch.jit.script` first calls this method of every layer.


def convert(model: Model, *, winograd: bool = True, constant_filters: bool = False) -> Model:
    """Moves the model's convolution layers and their gradients to this library, in place, and returns it.

    Parameters, hooks and the `state_dict` stay as they are. With `constant_filters`, calls that need no
    derivative prepare each filter once, and again when it changes.
    """
    for name, layer in model.named_modules():
        stock = _stock_class(layer)
        if stock is None:
            continue
        setattr(layer, WINOGRAD, winograd)
        setattr(layer, CONSTANT_FILTER, ConstantFilter() if constant_filters else None)
        if type(layer) is stock:
            layer.__class__ = REPLACEMENTS[stock]
        elif not isinstance(layer, REPLACEMENTS[stock]):
            _convert_subclass(name, layer, stock)
    return model


def revert(model: Model) -> Model:
    """Undoes `convert`, in place, and returns the model, which then holds nothing of this library's."""
    for layer in model.modules():
        stock = _stock_class(layer)
        if stock is None:
            continue
        attributes = vars(layer)
        attributes.pop(WINOGRAD, None)
        attributes.pop(CONSTANT_FILTER, None)
        if _was_given_our_method(layer, stock):
            del attributes[_computing_method(layer)]
            attributes.pop(_SCRIPTING_HOOK, None)
        current = type(layer)
        if current is REPLACEMENTS[stock]:
            layer.__class__ = stock
        elif parametrize.is_parametrized(layer) and current.__bases__ == (REPLACEMENTS[stock],):
            # A parametrization that came after `convert` derived a class from ours. Copies of the layer share
            # that class, so it is made again rather than changed.
            layer.__class__ = type(current.__name__, (stock,), dict(vars(current)))
    return model


def _stock_class(layer: nn.Module) -> Any:
    """The convolution class of `torch.nn` that the layer is an instance of, or None."""
    for stock in REPLACEMENTS:
        if isinstance(layer, stock):
            return stock
    return None


def _computing_method(layer: Any) -> str:
    """The name of the method in which the stock class calls its convolution."""
    return "forward" if layer.transposed else "_conv_forward"


def _was_given_our_method(layer: Any, stock: Any) -> bool:
    name = _computing_method(layer)
    method = vars(layer).get(name)
    return isinstance(method, partial) and method.func is getattr(REPLACEMENTS[stock], name)


def _convert_subclass(name: str, layer: Any, stock: Any) -> None:
    """An instance of a subclass, such as weight norm makes, keeps its class and is given our method."""
    if _was_given_our_method(layer, stock):
        return

    def is_overridden(method: str) -> bool:
        return method in vars(layer) or getattr(type(layer), method) is not getattr(stock, method)

    method = _computing_method(layer)
    if is_overridden("forward") or is_overridden(method):
        kind = type(layer).__name__
        warnings.warn(f"layer '{name}' ({kind}) has its own forward, and may stay on PyTorch", stacklevel=3)
    if not is_overridden(method):
        setattr(layer, method, partial(getattr(REPLACEMENTS[stock], method), layer))
        setattr(layer, _SCRIPTING_HOOK, refuse_scripting)
