"""PyTorch tensors as the NumPy arrays that the library's calls read and write."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from miopen_ir.api.forms import Form, axis_order, packed_form
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType, numpy_type

_NUMPY_TYPES = {
    torch.float32: numpy_type(DType.F32),
    torch.float16: numpy_type(DType.F16),
    torch.bfloat16: numpy_type(DType.BF16),
}
_BOOL = np.dtype(np.bool_)
_UNSIGNED_TYPES = {1: "=u1", 2: "=u2", 4: "=u4"}  # NumPy has no such name for bfloat16.


class _Memory:
    """Describes a tensor's memory to NumPy, and keeps the tensor alive for as long as the array is.

    `Tensor.numpy()` would forbid resizing the tensor ever after. DLPack does not, but NumPy cannot import
    bfloat16 through it, and older versions of NumPy make such an array read-only.
    """

    __slots__ = ("__array_interface__", "tensor")

    def __init__(self, tensor: Tensor, address: int, item_size: int) -> None:
        self.tensor = tensor
        read_only = False
        self.__array_interface__ = {
            "version": 3,
            "data": (address, read_only),
            "typestr": _UNSIGNED_TYPES[item_size],
            "shape": tensor.shape,
            "strides": _byte_strides(tensor.stride(), item_size),
        }


@lru_cache(maxsize=1024)
def _byte_strides(strides: tuple[int, ...], item_size: int) -> tuple[int, ...]:
    return tuple(stride * item_size for stride in strides)


def as_array(tensor: Tensor, allow_bool: bool = False) -> NDArray[Any]:
    """An array over the tensor's memory, with the same strides. It is valid until the tensor is resized."""
    if not tensor.is_cpu:
        raise ArgumentError(f"tensors must be on the CPU, but one is on {tensor.device}")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise ArgumentError("tensors must be dense, but one is sparse, nested or in oneDNN's layout")
    dtype = _BOOL if allow_bool and tensor.dtype is torch.bool else _NUMPY_TYPES.get(tensor.dtype)
    if dtype is None:
        raise ArgumentError(f"tensors must be float32, float16 or bfloat16, but one is {tensor.dtype}")
    if tensor.numel() == 0:
        return np.empty(tuple(tensor.shape), dtype)
    if tensor.is_neg():  # Such a view, as `z.conj().imag` is, holds its values with the opposite sign.
        tensor = tensor.resolve_neg()
    address, item_size = tensor.data_ptr(), dtype.itemsize
    if address == tensor.storage_offset() * item_size:
        raise ArgumentError(f"a tensor of shape {tuple(tensor.shape)} has no memory: its storage was freed")
    return np.asarray(_Memory(tensor, address, item_size)).view(dtype)


def as_bytes(tensor: Tensor) -> NDArray[np.uint8]:
    """The bytes of the tensor's elements, in the order of memory. They are copied only if there are gaps."""
    return as_array(tensor, allow_bool=True).ravel(order="K").view(np.uint8)


def as_tensor(array: NDArray[Any]) -> Tensor:
    """A tensor over the array's memory, with the same strides. It cannot be resized."""
    if array.dtype != _NUMPY_TYPES[torch.bfloat16]:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).detach()


def new_result(activation: Tensor, shape: Sequence[int]) -> Tensor:
    """An uninitialized, packed tensor whose axes lie in memory in the same order as the activation's.

    PyTorch allocates it, so it is an ordinary tensor that can be resized. Tracers call this too, with sizes
    that may be symbols, and so see the strides that the real result will have.
    """
    arguments = (tuple(activation.shape), activation.stride(), tuple(shape))
    has_symbols = torch.SymInt in map(type, chain(*arguments))
    strides = _result_strides(*arguments) if has_symbols else _cached_result_strides(*arguments)
    return activation.new_empty_strided(shape, strides)


def _result_strides(
    activation_shape: tuple[int, ...], activation_strides: tuple[int, ...], shape: tuple[int, ...]
) -> tuple[int, ...]:
    byte = np.dtype(np.uint8)  # With elements of one byte, strides in bytes are strides in elements.
    order = axis_order(Form(activation_shape, activation_strides, byte))
    return packed_form(shape, order, byte).byte_strides


_cached_result_strides = lru_cache(maxsize=1024)(_result_strides)
