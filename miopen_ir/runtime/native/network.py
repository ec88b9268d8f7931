"""A whole network as one call into C."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Mapping

from miopen_ir.model.network import Network
from miopen_ir.model.plan import Program
from miopen_ir.runtime.executable import Arrays
from miopen_ir.runtime.native.constants import packed_constants
from miopen_ir.runtime.native.launches import Block, LaunchList, address_of, distinct_sizes
from miopen_ir.runtime.network import BoundNetwork

# The padding above and below an image is read by loads whose mask is empty. Where such a load points at an
# unmapped page, it takes a hundred times as long. This margin holds a few rows of a typical image.
ARENA_MARGIN_BYTES = 128 * 1024


class NativeNetwork(BoundNetwork):
    def __init__(
        self, runner: ctypes.CDLL, network: Network, build: Callable[[Program], ctypes.CDLL]
    ) -> None:
        self._runner, self._lock = runner, threading.Lock()
        self._libraries = {source: build(program) for source, program in network.programs.items()}
        self._kept = packed_constants(runner, self._libraries, network)
        self._arena = Block({"arena": 0})
        self.resize(network)
        slots = {name: slot for slot, name in enumerate(network.buffers)}
        self._argument_slots = [(slots[buffer.name], buffer.name) for buffer in network.arguments]

    def resize(self, network: Network) -> None:
        with self._lock:
            if self._arena.size < network.arena.size:
                self._arena = Block({"arena": network.arena.size}, ARENA_MARGIN_BYTES)
            addresses = {name: self._arena.address + offset for name, offset in network.arena.offsets.items()}
            self._launches, self._table = self._bind(network, addresses | self._kept.addresses)

    def _bind(
        self, network: Network, addresses: Mapping[str, int]
    ) -> tuple[LaunchList, ctypes.Array[ctypes.c_void_p]]:
        """The launches, and their table of buffers and run-time sizes."""
        launches = [(self._libraries[step.program.source], x) for step, x in network.launches(prepare=False)]
        sizes = distinct_sizes(launch for _, launch in launches)
        table_type = ctypes.c_void_p * (len(network.buffers) + len(sizes))
        table = table_type(*map(addresses.get, network.buffers))  # Each run fills in its own arguments.
        for slot, size in enumerate(sizes, len(network.buffers)):
            ctypes.c_int32.from_buffer(table, slot * ctypes.sizeof(ctypes.c_void_p)).value = size
        return LaunchList(self._runner, launches, [*network.buffers, *sizes]), table

    def run(self, arrays: Arrays) -> None:
        with self._lock:
            self._hand_over(arrays)
            self._launches.run(self._table)

    def time_launches(self, arrays: Arrays) -> list[float]:
        with self._lock:
            self._hand_over(arrays)
            return self._launches.run_timed(self._table)

    def _hand_over(self, arrays: Arrays) -> None:
        for slot, name in self._argument_slots:
            self._table[slot] = address_of(arrays[name])
