"""The ops' derivatives, in reverse mode (gradients) and in forward mode (tangents).

Each convolution op is linear in each of its two operands. So its gradients are the other two ops, and its
tangent follows the product rule. As every rule calls only the ops again, derivatives of any order work.

`torch.library.register_autograd` cannot serve: it drops tangents in silence, and `torch.func` refuses it.
This file does what PyTorch's built-in ops do instead, which takes a few of PyTorch's private names.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from miopen_ir.torch import ops
from miopen_ir.torch.shortcut import is_plain_call, needs_gradient

_DUAL_LEVEL = 0  # PyTorch has only this level of tangents. `torch.func` nests them by wrapping tensors.


class _Rules(_SingleLevelFunction):
    """An op's node in the autograd graph. Its arguments are a function that runs the op, then the op's.

    Unlike `torch.autograd.Function`, the base class deals with one level of `torch.func`'s transforms and
    leaves the others to the dispatcher, which is what an op's autograd kernel must do.
    """

    @staticmethod
    def forward(ctx: Any, run: Callable[..., Tensor], *arguments: Any) -> Tensor:
        result = run(*arguments)
        ctx.set_materialize_grads(False)  # A derivative that is zero arrives as None, and costs no kernel.
        ctx.save_for_backward(*arguments[:2])
        ctx.save_for_forward(*arguments[:2])
        ctx.result_shape = result.shape
        ctx.settings = arguments[3:]
        return result


def _gradients(first: Tensor | None, second: Tensor | None, bias: Tensor | None = None) -> tuple[Any, ...]:
    """One gradient for each argument of `_Rules.forward`. `run` and the settings have none."""
    return (None, first, second, bias, *(None for _ in ops.Settings._fields))


def _product_rule(ctx: Any, op: Any, tangents: Sequence[Tensor | None], third_argument: Any) -> list[Tensor]:
    """The terms of `op(a, b)`'s tangent, `op(da, b)` and `op(a, db)`, without those that are zero."""
    a, b = (forward_ad.unpack_dual(operand, level=_DUAL_LEVEL).primal for operand in ctx.saved_tensors)
    da, db = tangents[:2]
    terms = []
    if da is not None:
        terms.append(op(da, b, third_argument, *ctx.settings))
    if db is not None:
        terms.append(op(a, db, third_argument, *ctx.settings))
    return terms


def _outer_tangents() -> Any:
    """PyTorch turns forward mode off inside `jvp`, which would make `jacfwd(jacfwd(f))` zero."""
    return forward_ad._set_fwd_grad_enabled(True)


def _total(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], start=terms[0])


def _spread_over_channels(vector: Tensor, shape: Sequence[int]) -> Tensor:
    """A new (N, K, *spatial) tensor, in which channel k is filled with `vector[k]`."""
    ones = [1 for _ in shape[2:]]
    return vector.reshape(shape[1], *ones).expand(shape).clone()


class MiopenIrConv(_Rules):
    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> tuple[Any, ...]:
        if dy is None:
            return _gradients(None, None)
        x, w = ctx.saved_tensors
        needs_x, needs_w, needs_bias = ctx.needs_input_grad[1:4]
        return _gradients(
            ops.conv_backward_data(dy, w, x.shape, *ctx.settings) if needs_x else None,
            ops.conv_backward_weight(x, dy, w.shape, *ctx.settings) if needs_w else None,
            ops.conv_backward_bias(dy) if needs_bias else None,
        )

    @staticmethod
    def jvp(ctx: Any, _run: None, *tangents: Tensor | None) -> Tensor:
        bias_tangent = tangents[2]
        with _outer_tangents():
            terms = _product_rule(ctx, ops.conv, tangents, None)
            if bias_tangent is not None:
                terms.append(_spread_over_channels(bias_tangent, ctx.result_shape))
            return _total(terms)


class MiopenIrConvBackwardData(_Rules):
    @staticmethod
    def backward(ctx: Any, like_x: Tensor | None) -> tuple[Any, ...]:
        if like_x is None:
            return _gradients(None, None)
        dy, w = ctx.saved_tensors
        needs_dy, needs_w = ctx.needs_input_grad[1:3]
        return _gradients(
            ops.conv(like_x, w, None, *ctx.settings) if needs_dy else None,
            ops.conv_backward_weight(like_x, dy, w.shape, *ctx.settings) if needs_w else None,
        )

    @staticmethod
    def jvp(ctx: Any, _run: None, *tangents: Tensor | None) -> Tensor:
        with _outer_tangents():
            return _total(_product_rule(ctx, ops.conv_backward_data, tangents, ctx.result_shape))


class MiopenIrConvBackwardWeight(_Rules):
    @staticmethod
    def backward(ctx: Any, like_w: Tensor | None) -> tuple[Any, ...]:
        if like_w is None:
            return _gradients(None, None)
        x, dy = ctx.saved_tensors
        needs_x, needs_dy = ctx.needs_input_grad[1:3]
        return _gradients(
            ops.conv_backward_data(dy, like_w, x.shape, *ctx.settings) if needs_x else None,
            ops.conv(x, like_w, None, *ctx.settings) if needs_dy else None,
        )

    @staticmethod
    def jvp(ctx: Any, _run: None, *tangents: Tensor | None) -> Tensor:
        with _outer_tangents():
            return _total(_product_rule(ctx, ops.conv_backward_weight, tangents, ctx.result_shape))


class MiopenIrConvBackwardBias(_SingleLevelFunction):
    """This op is a plain sum, so its rules need only the shape of its operand."""

    @staticmethod
    def forward(ctx: Any, run: Callable[..., Tensor], dy: Tensor) -> Tensor:
        ctx.operand_shape = dy.shape
        return run(dy)

    @staticmethod
    def backward(ctx: Any, like_bias: Tensor) -> tuple[None, Tensor]:
        return None, _spread_over_channels(like_bias, ctx.operand_shape)

    @staticmethod
    def jvp(ctx: Any, _run: None, tangent: Tensor) -> Tensor:
        with _outer_tangents():
            return ops.conv_backward_bias(tangent)


def recorded_conv(*arguments: Any) -> Tensor:
    """The op `conv` for a call that only autograd has to see."""
    return MiopenIrConv.apply(ops.run_conv, *arguments)


def _autograd_kernel(op: Any, rules: Any, dispatch_keys: Any, *arguments: Any) -> Tensor:
    """Records the op for autograd, and passes it on to the dispatcher's next step."""
    tensors = [argument for argument in arguments[:3] if isinstance(argument, Tensor)]
    if is_plain_call(*tensors) and not needs_gradient(*tensors):  # So it is in an ordinary backward pass.
        return ops.IMPLEMENTATIONS[op](*arguments)
    reverse_mode, forward_mode = torch.is_grad_enabled(), forward_ad._is_fwd_grad_enabled()

    def run(*operands: Any) -> Tensor:
        # `apply` has turned both modes off, but the outer transforms of `torch.func` have yet to see the op.
        with (
            torch.set_grad_enabled(reverse_mode),
            forward_ad._set_fwd_grad_enabled(forward_mode),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return op.redispatch(dispatch_keys & torch._C._after_autograd_keyset, *operands)

    with enable_single_level_autograd_function():
        return rules.apply(run, *arguments)


def register() -> None:
    for op, rules in (
        (ops.conv, MiopenIrConv),
        (ops.conv_backward_data, MiopenIrConvBackwardData),
        (ops.conv_backward_weight, MiopenIrConvBackwardWeight),
        (ops.conv_backward_bias, MiopenIrConvBackwardBias),
    ):
        ops.LIBRARY.impl(op, partial(_autograd_kernel, op, rules), "Autograd", with_keyset=True)
