"""Memory for results on the host.

The system zeroes each fresh page at its first touch, which can take as long as a convolution does. So a
result's memory is handed out again, once nothing refers to it any more.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.api.forms import Form

ALIGNMENT = 64
KEPT_BYTES = 256 * 2**20
KEPT_OF_A_SIZE = 64  # blocks; this bounds the search for a free one


class _Block:
    """Aligned memory for one result at a time.

    `memory` is the result's `base`. The result refers to it, and so does anything made from the base.
    Its reference count therefore tells when the block is free.
    """

    __slots__ = ("memory", "references_when_free")

    def __init__(self, size: int) -> None:
        padded = np.empty(size + ALIGNMENT, np.uint8)
        # It must not be a NumPy array itself: NumPy would skip it, and make `padded` the base of a result.
        self.memory: Any = (ctypes.c_char * size).from_buffer(padded.data, -padded.ctypes.data % ALIGNMENT)
        self.references_when_free = sys.getrefcount(self.memory)


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._by_size: dict[int, list[_Block]] = {}  # newest first, as those are the likeliest to be free
        self._by_age: dict[_Block, int] = {}  # each block's size, oldest first
        self.total = 0

    def lend(self, size: int, form: Form) -> NDArray[Any]:
        """An array of this form, in a free block of `size` bytes."""
        with self._lock:
            for block in self._by_size.get(size, ()):
                if sys.getrefcount(block.memory) == block.references_when_free:
                    break
            else:
                block = self._grow(size)
            return np.ndarray(form.shape, form.dtype, block.memory, 0, form.byte_strides)

    def _grow(self, size: int) -> _Block:
        """Returns a new block. To make room, the pool forgets its oldest ones, whether in use or not."""
        block = _Block(size)
        if size <= KEPT_BYTES:
            if len(self._by_size.setdefault(size, [])) == KEPT_OF_A_SIZE:
                self._forget(self._by_size[size][-1])
            while self.total + size > KEPT_BYTES:
                self._forget(next(iter(self._by_age)))
            self._by_size[size].insert(0, block)
            self._by_age[block] = size
            self.total += size
        return block

    def _forget(self, block: _Block) -> None:
        size = self._by_age.pop(block)
        self._by_size[size].remove(block)
        self.total -= size


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def allocator(form: Form) -> Callable[[], NDArray[Any]]:
    """A function that returns a new, uninitialized array of this packed form at each call."""
    size = max(form.data_bytes, ALIGNMENT)
    # A size is rounded up to its four leading bits, so sizes within an eighth of each other share blocks.
    step = 1 << (size.bit_length() - 4)
    rounded_size = (size + step - 1) // step * step
    return partial(_pool.lend, rounded_size, form)
