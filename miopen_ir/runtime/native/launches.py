"""A list of launches as `runner.c` takes it, and the memory that they work on."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.errors import DeviceError
from miopen_ir.model.network import ALIGNMENT, side_by_side
from miopen_ir.model.plan import Launch
from miopen_ir.runtime.native.machine import requested_threads

_DATA_FIELD = object.__basicsize__  # In NumPy's ABI, the address comes right after the object's header.
_pointer_at = ctypes.c_size_t.from_address


@cache
def runner_source() -> str:
    return Path(__file__).with_name("runner.c").read_text(encoding="utf-8")


class _Launch(ctypes.Structure):
    """The `struct launch` of `runner.c`."""

    _fields_ = (
        ("run_part", ctypes.c_void_p),
        ("groups", ctypes.c_long),
        ("argument_count", ctypes.c_long),
        ("slots", ctypes.POINTER(ctypes.c_long)),
    )


class LaunchList:
    """Launches that run in one call, with the GIL released. Each comes with the library that has its kernel.

    A run takes a table of 8 bytes for each of `names`: a buffer's address, or a scalar's value.
    The value of a run-time size is its own name there.
    """

    def __init__(
        self, runner: ctypes.CDLL, launches: Sequence[tuple[ctypes.CDLL, Launch]], names: Iterable[str | int]
    ) -> None:
        slots = {name: slot for slot, name in enumerate(names)}
        self._libraries = [runner, *(library for library, _ in launches)]  # This keeps them loaded.
        self._run_launches = runner.run_launches
        described = [_describe(library, launch, slots) for library, launch in launches]
        self._launches = (_Launch * len(described))(*described)
        self._count = ctypes.c_long(len(described))

    def run(self, table: object, seconds: object = None) -> None:
        """`table` is bytes or an array of ctypes."""
        if self._run_launches(self._launches, self._count, table, requested_threads(), seconds):
            raise DeviceError("there is no memory left for a work-group's arrays")

    def run_timed(self, table: object) -> list[float]:
        """Returns the seconds of each launch."""
        seconds = (ctypes.c_double * len(self._launches))()
        self.run(table, seconds)
        return list(seconds)


def kernel_in(library: ctypes.CDLL, name: str) -> ctypes.c_void_p:
    """The address of the function that runs some of a kernel's work-groups."""
    try:
        return ctypes.c_void_p.from_buffer_copy(getattr(library, f"part_of_{name}"))
    except AttributeError:
        raise DeviceError(f"the source lacks the kernel {name}") from None


def _describe(library: ctypes.CDLL, launch: Launch, slots: Mapping[str | int, int]) -> _Launch:
    names: list[str | int] = [*launch.args, *launch.sizes]
    places = (ctypes.c_long * len(names))(*(slots[name] for name in names))
    return _Launch(kernel_in(library, launch.kernel), prod(launch.global_size), len(places), places)


def distinct_sizes(launches: Iterable[Launch]) -> list[int]:
    """The values of run-time sizes that a table needs for these launches."""
    return sorted({size for launch in launches for size in launch.sizes})


def address_of(array: NDArray[Any]) -> int:
    """Reads what C's `PyArray_DATA` does. `array.ctypes.data` would take longer than a tiny kernel."""
    return _pointer_at(id(array) + _DATA_FIELD).value


class Block:
    """Aligned memory for several buffers, side by side. NumPy asks for huge pages if the block is large.

    On either side lie `margin` more bytes, whose pages are mapped.
    """

    def __init__(self, sizes: Mapping[str, int], margin: int = 0) -> None:
        offsets, self.size = side_by_side(sizes.values())
        self._places = {name: slice(offset, offset + sizes[name]) for name, offset in zip(sizes, offsets)}
        try:
            roomy = np.empty(self.size + ALIGNMENT + 2 * margin, np.uint8)
        except MemoryError:
            raise DeviceError(f"there is no room for {self.size} bytes of buffers") from None
        start = margin + -(address_of(roomy) + margin) % ALIGNMENT
        roomy[:start] = roomy[start + self.size :] = 0
        self._memory = roomy[start:]
        self.address = address_of(self._memory)
        self.addresses = {name: self.address + place.start for name, place in self._places.items()}

    def __getitem__(self, name: str) -> NDArray[np.uint8]:
        return self._memory[self._places[name]]
