"""What the tracer recorded about the value of each node: its type, its sizes and its order in memory.

Sizes that differ between calls are symbols. Each has a hint, which is the size that it had when traced.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType

STORED_TYPES = {
    torch.float32: DType.F32,
    torch.float16: DType.F16,
    torch.bfloat16: DType.BF16,
    torch.bool: DType.I8,
}
SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


def traced(node: fx.Node) -> Any:
    """A tensor with no data, a symbol or a sequence of those. It is None if nothing was recorded."""
    return node.meta.get("val")


def hint(number: Any) -> Any:
    if not isinstance(number, SYMBOLS):
        return number
    if number.node.hint is None:
        raise ArgumentError("a size depends on the data")
    return number.node.hint


def hinted_shape(tensor: Tensor) -> tuple[int, ...]:
    return tuple(int(hint(size)) for size in tensor.shape)


def symbols_in(size: object) -> list[str]:
    """The names of the tracer's symbols in a size or a shape, such as "s0" in `(s0 + 1)//2`."""
    return re.findall(r"\bs\d+\b", str(size))


def is_size_symbol(value: Any) -> bool:
    """Whether this is a symbol for some tensor's size. One for an integer argument could be negative."""
    return isinstance(value, torch.SymInt) and bool(value.node.expr.is_Symbol and value.node.expr.is_positive)


def stored_type(tensor: Tensor) -> DType:
    """The type in which kernels hold the tensor. The error says why they cannot hold it."""
    if not isinstance(tensor, Tensor):
        raise ArgumentError("it takes or gives a value that is not a tensor")
    if tensor.device.type != "cpu" or tensor.layout is not torch.strided or tensor.is_nested:
        raise ArgumentError("a tensor is not a dense one on the CPU")
    if tensor.dtype not in STORED_TYPES:
        raise ArgumentError(f"a tensor is {tensor.dtype}")
    if 0 in hinted_shape(tensor):
        raise ArgumentError("a tensor is empty")
    return STORED_TYPES[tensor.dtype]


def memory_order(tensor: Tensor) -> tuple[int, ...]:
    """The dimensions by falling stride. One of size 1, or one that is only broadcast, keeps its place."""
    shape, strides = hinted_shape(tensor), [hint(stride) for stride in tensor.stride()]
    telling = [dim for dim, size in enumerate(shape) if size > 1 and strides[dim]]
    by_stride = iter(sorted(telling, key=lambda dim: -strides[dim]))
    return tuple(next(by_stride) if dim in telling else dim for dim in range(len(shape)))


def inverse_order(order: Sequence[int]) -> list[int]:
    return [order.index(dim) for dim in range(len(order))]


def is_packed(tensor: Tensor) -> bool:
    """Whether the tensor starts where its memory does, and has no gaps and no repeated elements."""
    shape, expected_stride = hinted_shape(tensor), 1
    for dim in reversed(memory_order(tensor)):
        if shape[dim] > 1 and hint(tensor.stride(dim)) != expected_stride:
            return False
        expected_stride *= shape[dim]
    return bool(hint(tensor.storage_offset()) == 0)
