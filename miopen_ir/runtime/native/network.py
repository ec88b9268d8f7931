"""A whole network as one call into C."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable

import numpy as np

from miopen_ir.model.network import Arena, Network
from miopen_ir.model.plan import Program
from miopen_ir.runtime.executable import Arrays
from miopen_ir.runtime.native.launches import Block, LaunchList, address_of
from miopen_ir.runtime.network import BoundNetwork

# The padding above and below an image is read by loads whose mask is empty. Where such a load points at an
# unmapped page, it takes a hundred times as long. This margin holds a few rows of a typical image.
ARENA_MARGIN_BYTES = 128 * 1024


class NativeNetwork(BoundNetwork):
    def __init__(
        self, runner: ctypes.CDLL, network: Network, build: Callable[[Program], ctypes.CDLL]
    ) -> None:
        libraries = {source: build(program) for source, program in network.programs.items()}

        def launch_list(prepare: bool) -> LaunchList:
            launches = [(libraries[step.program.source], x) for step, x in network.launches(prepare)]
            return LaunchList(runner, launches, network.buffers)

        arena = Arena.of(network)
        self._arena = Block({"arena": arena.size}, ARENA_MARGIN_BYTES)
        self._kept = Block({buffer.name: buffer.nbytes for buffer in network.kept_buffers})
        addresses = {name: self._arena.address + offset for name, offset in arena.offsets.items()}
        addresses |= self._kept.addresses

        # What only the `prepare` launches use is dropped after them. They read constants where those lie.
        passing = Block({x.name: x.nbytes for x in network.prepared_buffers if x.name not in addresses})
        constants = {
            name: np.require(values, requirements=["C", "A"]) for name, values in network.constants.items()
        }
        for name in constants.keys() & addresses.keys():
            self._kept[name][:] = constants[name].reshape(-1).view(np.uint8)
        addresses = (
            {name: address_of(values) for name, values in constants.items()} | passing.addresses | addresses
        )
        self._table = (ctypes.c_void_p * len(network.buffers))(*map(addresses.get, network.buffers))
        launch_list(prepare=True).run(self._table)

        self._launches, self._lock = launch_list(prepare=False), threading.Lock()
        slots = {name: slot for slot, name in enumerate(network.buffers)}
        self._argument_slots = [(slots[buffer.name], buffer.name) for buffer in network.arguments]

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
