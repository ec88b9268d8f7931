"""The ops' costs for PyTorch's `FlopCounterMode`, which gives each formula shapes in place of tensors.

A convolution and its two gradients do the same multiplications. As in PyTorch, the bias is not counted.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from torch.utils.flop_counter import register_flop_formula

from miopen_ir.torch import ops

Shape = Sequence[int]


def _count(x: Shape, w: Shape, y: Shape, rest: Sequence[Any]) -> int:
    """Each weight is multiplied and added once for each pixel: of the output, or if transposed the input."""
    batch, _, *pixels = x if ops.Settings(*rest).transposed else y
    return 2 * batch * prod(pixels) * prod(w)


def _conv(x: Shape, w: Shape, _bias: Shape | None, *rest: Any, out_shape: Shape) -> int:
    return _count(x, w, out_shape, rest)


def _backward_data(dy: Shape, w: Shape, x: Shape, *rest: Any, out_shape: Shape) -> int:
    return _count(x, w, dy, rest)


def _backward_weight(x: Shape, dy: Shape, w: Shape, *rest: Any, out_shape: Shape) -> int:
    return _count(x, w, dy, rest)


def register() -> None:
    register_flop_formula(ops.conv.overloadpacket)(_conv)
    register_flop_formula(ops.conv_backward_data.overloadpacket)(_backward_data)
    register_flop_formula(ops.conv_backward_weight.overloadpacket)(_backward_weight)
