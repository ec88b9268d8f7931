"""Puts a network's constants into the form and the place in which its runs read them."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping

import numpy as np

from miopen_ir.model.network import Network, Step
from miopen_ir.runtime.native.launches import Block, LaunchList, address_of


def packed_constants(runner: ctypes.CDLL, libraries: Mapping[str, ctypes.CDLL], network: Network) -> Block:
    """The network's `kept_buffers`, filled. `libraries` has each step's, by its source.

    It goes step by step, so that constants which are read from disk are in memory only while they are packed.
    """
    kept = Block({buffer.name: buffer.nbytes for buffer in network.kept_buffers})
    for name in kept.addresses:
        if name in network.constants:
            kept[name][:] = np.ravel(network.constants[name]).view(np.uint8)
    for step in network.steps:
        _prepare(runner, libraries[step.program.source], step, network, kept)
    return kept


def _prepare(runner: ctypes.CDLL, library: ctypes.CDLL, step: Step, network: Network, kept: Block) -> None:
    launches = [launch for launch in step.launches if launch.prepare]
    if not launches:
        return
    names = list(dict.fromkeys(name for launch in launches for name in launch.args))
    passing = [name for name in names if name not in kept.addresses]
    constants = {
        name: np.require(network.constants[name], requirements=["C", "A"])
        for name in passing
        if name in network.constants
    }
    scratch = Block({name: network.buffers[name].nbytes for name in passing if name not in constants})
    addresses = kept.addresses | scratch.addresses | {name: address_of(x) for name, x in constants.items()}
    table = (ctypes.c_void_p * len(names))(*(addresses[name] for name in names))
    LaunchList(runner, [(library, launch) for launch in launches], names).run(table)
