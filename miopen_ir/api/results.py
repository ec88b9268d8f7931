"""Memory for results on the host.

The system zeroes each fresh page at its first touch, which can take as long as a convolution does. So a
large result's memory is handed out again, once the result and every view of it are gone.
"""

from __future__ import annotations

import os
import threading
import weakref
from ctypes import addressof, c_char
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.api.forms import Form

ALIGNMENT = 64
KEPT_BYTES = 256 * 2**20
_SMALLEST_KEPT = 128 * 2**10  # below this, malloc reuses memory itself


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        # Each block with a weak reference to the array that uses it, the least recently lent first.
        self._blocks: list[tuple[memoryview, weakref.ref[NDArray[np.uint8]]]] = []
        self._total = 0

    def lend(self, size: int) -> NDArray[np.uint8]:
        with self._lock:
            block = self._take(size)
            # An array over a memoryview is the base of all its views, so it dies with the last of them.
            lent = np.frombuffer(block, np.uint8)
            self._blocks.append((block, weakref.ref(lent)))
            while self._total > KEPT_BYTES:
                self._total -= len(self._blocks.pop(0)[0])
            return lent

    def _take(self, size: int) -> memoryview:
        for index in reversed(range(len(self._blocks))):  # the latest is likeliest to be in a cache
            block, user = self._blocks[index]
            if size <= len(block) <= size + size // 4 and user() is None:
                del self._blocks[index]
                return block
        block = _aligned(size).data
        self._total += size
        return block


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def new_array(form: Form) -> NDArray[Any]:
    """An uninitialized array of a packed form."""
    size = prod(form.shape) * form.dtype.itemsize
    memory = _pool.lend(size) if _SMALLEST_KEPT <= size <= KEPT_BYTES else _aligned(size)
    return np.ndarray(form.shape, form.dtype, memory, 0, form.byte_strides)


def _aligned(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -addressof(c_char.from_buffer(memory)) % ALIGNMENT  # quicker than `memory.ctypes`
    return memory[start : start + size]
