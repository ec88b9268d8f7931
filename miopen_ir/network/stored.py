"""A whole compiled network in the cache on disk, so that loading its program again runs no pass.

An entry is an `.npz` file, whose format has checksums. It holds a description in JSON, and the constants.
"""

from __future__ import annotations

import gc
import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.frontends.program import SourceProgram, Specialization
from miopen_ir.model.dtypes import numpy_type
from miopen_ir.model.network import Network, Step
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Plan, Program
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
    if program.digest and (network := _read(key, options)):
        for step_program in dict.fromkeys(step.program for step in network.steps):
            when_ready(step_program)
        return network
    from miopen_ir.network.compiling import compile_network

    answers: list[Answer] = []
    network = compile_network(program, given, options, when_ready, answers)
    program.forget()
    gc.collect()  # The IR is full of cycles, and holds the weights.
    if program.digest:
        _write(key, network, answers)
    return network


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


def _read(key: str, options: Options) -> Network | None:
    # NumPy and zipfile raise many kinds of errors on a damaged file, and each of them is just a miss.
    with suppress(Exception), open_entry(key) as file, np.load(file) as stored:
        description = json.loads(stored["arr_0"].tobytes())
        if description["key"] == key and still_hold(description["answers"], options):
            return _network(description, [stored[name] for name in stored.files[1:]])
    return None


def _network(description: dict[str, Any], arrays: Sequence[NDArray[np.uint8]]) -> Network:
    (whole,) = Plan.from_json(description["whole"]).functions
    buffers = {buffer.name: buffer for buffer in whole.buffers}
    constants = {
        name: array.view(numpy_type(buffers[name].dtype)).reshape(buffers[name].shape)
        for name, array in zip(description["constants"], arrays, strict=True)
    }
    programs = [Program(source, Plan.from_json(plan)) for source, plan in description["programs"]]
    steps = [
        Step(programs[number], names, tuple(origins), layout)
        for number, names, origins, layout in description["steps"]
    ]
    return Network(whole.name, buffers, constants, steps)
