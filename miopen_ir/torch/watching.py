"""Tells whether a tensor still has the values that it had, mostly without reading them.

A tensor's version cannot serve, because it misses fused optimizers and writes through `.data`. But PyTorch
can mark memory as copy-on-write, and it removes the mark whenever anyone asks for a pointer to write through.
With no second owner, removing the mark copies nothing. So memory that still has the mark has not changed.

Without the mark the values are compared with a copy. That happens in every call for memory that can be
written behind PyTorch's back: if it is borrowed or shared, or if NumPy may already have a pointer to it.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from miopen_ir.torch.tensors import as_bytes

_OWNERS_OF_UNSHARED_MEMORY = 2  # These are the tensor and the Python object of its storage.


@dataclass
class _Markings:
    """How often a storage has been marked. A watch must not trust a mark that was made after a write."""

    count: int = 0


_markings = WeakIdKeyDictionary()


class Watch:
    def __init__(self, tensor: Tensor) -> None:
        was_marked = torch._C._is_cow_tensor(tensor)
        self._values = bytearray(as_bytes(tensor).data)
        self._form = _form(tensor)
        self._mark(tensor, was_marked)

    def is_unchanged(self, tensor: Tensor) -> bool:
        if _form(tensor) != self._form:
            return False
        is_marked = torch._C._is_cow_tensor(tensor)
        if is_marked and tensor.untyped_storage() is self._storage and self._markings.count == self._count:
            return True
        if self._values != as_bytes(tensor).data:
            return False
        self._mark(tensor, is_marked)
        return True

    def _mark(self, tensor: Tensor, was_marked: bool) -> None:
        """Reading the values removes the mark too. Putting that one back does not count as a new marking."""
        storage = tensor.untyped_storage()
        markings = _markings.setdefault(storage, _Markings())
        can_mark = _has_one_owner(tensor) and not is_borrowed(tensor) and not storage.is_shared()
        if not (can_mark and was_marked):
            markings.count += 1
        if can_mark:
            torch._lazy_clone(tensor.detach())
        self._storage, self._markings, self._count = storage, markings, markings.count if can_mark else None


def _form(tensor: Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.is_neg()


def _has_one_owner(tensor: Tensor) -> bool:
    """An array from `numpy` or DLPack holds on to the tensor, or to another one over the same memory."""
    owners = torch._C._storage_Use_Count(tensor.untyped_storage()._cdata)
    return bool(owners == _OWNERS_OF_UNSHARED_MEMORY and tensor._use_count() == 1)


def is_borrowed(tensor: Tensor) -> bool:
    """Whether the memory may not be PyTorch's own, as with `from_numpy` and with mapped files."""
    return not tensor.untyped_storage().resizable()


def take_over_memory(tensor: Tensor) -> None:
    """Moves a tensor out of borrowed memory, so that it can be marked. Pretrained weights often lie there."""
    if is_borrowed(tensor) and _has_one_owner(tensor) and not tensor.is_shared():
        with torch.inference_mode(tensor.is_inference()):
            tensor.data = tensor.detach().clone()
