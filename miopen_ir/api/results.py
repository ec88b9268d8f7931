"""Memory for results on the host.

The system zeroes each fresh page at its first touch, which can take as long as a convolution does. So a
result's memory is handed out again, once the result and every view of it are gone.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from miopen_ir.api.forms import Form

ALIGNMENT = 64
KEPT_BYTES = 256 * 2**20
KEPT_OF_A_SIZE = 64  # bounds the search for a free block


@dataclass(slots=True, eq=False)
class _Block:
    # Not an array, so that the array over it is the base of all its views, and dies with the last of them.
    memory: Any
    user: Callable[[], object] = lambda: None


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._by_size: dict[int, list[_Block]] = {}
        self._by_age: dict[_Block, int] = {}
        self.total = 0

    def lend(self, size: int, form: Form) -> NDArray[Any]:
        with self._lock:
            for block in self._by_size.get(size, ()):
                if block.user() is None:
                    break
            else:
                block = self._grow(size)
            array: NDArray[Any] = np.ndarray(form.shape, form.dtype, block.memory, 0, form.byte_strides)
            block.user = ref(array)
        return array

    def _grow(self, size: int) -> _Block:
        memory = np.empty(size + ALIGNMENT, np.uint8)
        block = _Block((ctypes.c_char * size).from_buffer(memory.data, -memory.ctypes.data % ALIGNMENT))
        if size <= KEPT_BYTES:
            if len(self._by_size.setdefault(size, [])) == KEPT_OF_A_SIZE:
                self._forget(self._by_size[size][0])
            while self.total + size > KEPT_BYTES:
                self._forget(next(iter(self._by_age)))
            self._by_size[size].append(block)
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
    """Gives uninitialized arrays of a packed form."""
    size = max(prod(form.shape) * form.dtype.itemsize, ALIGNMENT)
    step = 1 << size.bit_length() - 4  # sizes within an eighth of each other share blocks
    return partial(_pool.lend, -(-size // step) * step, form)
