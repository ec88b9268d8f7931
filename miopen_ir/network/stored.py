"""A whole compiled network in the cache on disk, so that loading its program again runs no pass.

An entry is an `.npz` file, whose format has checksums. It holds a description in JSON, and the constants.
Those are read one at a time while a device packs them, so the weights are never in memory in both forms.
"""

from __future__ import annotations

import gc
import hashlib
import json
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.frontends.program import SourceProgram, Specialization
from miopen_ir.model.dtypes import numpy_type
from miopen_ir.model.network import Network, Step
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Buffer, Plan, Program
from miopen_ir.model.sizes import text_of
from miopen_ir.network.answers import Answer, still_hold
from miopen_ir.runtime.cache import open_entry, store_entry
from miopen_ir.support.fingerprint import compiler_fingerprint


def load_network(
    program: SourceProgram,
    given: Specialization,
    options: Options,
    when_ready: Callable[[Program], None] = lambda _: None,
) -> Network:
    """Does what `compile_network` does, but takes the result from the cache if it is there."""
    key = _key(program, given, options)

    def compile_and_store() -> Network:
        from miopen_ir.network.compiling import compile_network

        answers: list[Answer] = []
        network = compile_network(program, given, options, when_ready, answers)
        program.forget()
        gc.collect()  # The IR is full of cycles, and holds the weights.
        if program.digest:
            _write(key, network, answers)
        return network

    def read() -> Network | None:
        return _read(key, options, compile_and_store) if program.digest else None

    if network := read():
        for step_program in dict.fromkeys(step.program for step in network.steps):
            when_ready(step_program)
        return network
    in_memory = compile_and_store()
    # The stored form is preferred, because it reads each constant only when it is needed.
    return read() or in_memory


def _key(program: SourceProgram, given: Specialization, options: Options) -> str:
    values = [(name, x.shape, hashlib.sha256(x.tobytes()).hexdigest()) for name, x in given.values.items()]
    shapes = {name: list(map(text_of, shape)) for name, shape in given.shapes.items()}
    facts = (program.digest, shapes, values, replace(options, lookup=None))
    return "\n".join(["network", compiler_fingerprint(), *map(repr, facts)])


def _write(key: str, network: Network, answers: Sequence[Answer]) -> None:
    programs = list(dict.fromkeys(step.program for step in network.steps))
    description = {
        "key": key,
        "answers": answers,
        "whole": Plan((network.whole,)).to_json(),
        "constants": list(network.constants),
        "programs": [(program.source, program.plan.to_json()) for program in programs],
        "steps": [(programs.index(x.program), x.buffers, x.origins, x.layout) for x in network.steps],
    }
    arrays = [np.frombuffer(json.dumps(description).encode(), np.uint8)]
    arrays += [constant.reshape(-1).view(np.uint8) for constant in network.constants.values()]
    store_entry(key, sum(array.nbytes for array in arrays), lambda file: np.savez(file, *arrays))


def _read(key: str, options: Options, compile_again: Callable[[], Network]) -> Network | None:
    # NumPy and zipfile raise many kinds of errors on a damaged file, and each of them is just a miss.
    with suppress(Exception), ExitStack() as closing:
        arrays = np.load(closing.enter_context(open_entry(key)))
        description = json.loads(arrays["arr_0"].tobytes())
        if description["key"] == key and still_hold(description["answers"], options):
            network = _network(description)
            members = {name: f"arr_{number}" for number, name in enumerate(description["constants"], 1)}
            constants = _StoredConstants(arrays, members, network.buffers, compile_again)
            weakref.finalize(constants, closing.pop_all().close)
            return replace(network, constants=constants)
    return None


class _StoredConstants(Mapping[str, NDArray[Any]]):
    """Reads a constant from the open entry each time that it is asked for. `members` has its name there."""

    def __init__(
        self,
        arrays: Mapping[str, NDArray[np.uint8]],
        members: Mapping[str, str],
        buffers: Mapping[str, Buffer],
        compile_again: Callable[[], Network],
    ) -> None:
        self._arrays, self._members, self._buffers = arrays, members, buffers
        self._compiled_again = cache(compile_again)

    def __getitem__(self, name: str) -> NDArray[Any]:
        member, buffer = self._members[name], self._buffers[name]
        with suppress(Exception):
            return self._arrays[member].view(numpy_type(buffer.dtype)).reshape(buffer.shape)
        # Damage to a constant shows only now. The same key compiles to the same constants.
        return self._compiled_again().constants[name]

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


def _network(description: dict[str, Any]) -> Network:
    """The network that is described, without its constants."""
    (whole,) = Plan.from_json(description["whole"]).functions
    buffers = {buffer.name: buffer for buffer in whole.buffers}
    programs = [Program(source, Plan.from_json(plan)) for source, plan in description["programs"]]
    steps = [
        Step(programs[number], names, tuple(origins), layout)
        for number, names, origins, layout in description["steps"]
    ]
    return Network(whole.name, buffers, {}, steps)
