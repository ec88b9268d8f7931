"""A program compiled for one set of sizes, and the passage of NumPy arrays into and out of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from miopen_ir.api.forms import packed_form
from miopen_ir.api.results import allocator
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import SourceProgram, Specialization
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Buffer
from miopen_ir.network.report import format_report, launch_rows
from miopen_ir.network.stored import load_network
from miopen_ir.runtime.work_groups import WorkGroupTooLarge, with_smaller_groups
from miopen_ir.tuning.lookup import with_stored_params

if TYPE_CHECKING:
    from miopen_ir.runtime import Device

REPORT_RUNS = 10  # A report gives each launch's best time in this many runs.


class CompiledModel:
    def __init__(
        self, program: SourceProgram, given: Specialization, options: Options, device: Device
    ) -> None:
        self.given, self._specs = given, program.outputs
        options = replace(options, device=device.target, readable=False)
        while True:
            tuned = with_stored_params(options, device.name, device.driver)
            network = load_network(program, given, tuned, when_ready=device.start_build)
            try:
                self._bound = device.load_network(network)
                break
            except WorkGroupTooLarge as error:
                options = with_smaller_groups(options, error)
        self._rows = launch_rows(network)
        # The network's arguments are the inputs, and then the outputs that are not inputs as well.
        results = [spec.name for spec in program.outputs]
        arguments = network.arguments
        self._inputs = dict(zip(given.shapes, arguments))
        returned = iter(arguments[len(self._inputs) :])
        in_place = {name for name in results if name in program.updated_inputs}
        self._outputs = [self._inputs[name] if name in in_place else next(returned) for name in results]
        self._copied = {self._inputs[name].name for name in in_place}
        self._new_results = {
            buffer.name: allocator(
                packed_form(buffer.shape, range(len(buffer.shape)), numpy_type(buffer.dtype))
            )
            for buffer in arguments[len(self._inputs) :]
        }

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        return [buffer.shape for buffer in self._outputs]

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        memory = self._memory_for(inputs)
        self._bound.run(memory)
        results = (_shown_as(buffer, memory[buffer.name]) for buffer in self._outputs)
        return [result.astype(spec.dtype, copy=False) for result, spec in zip(results, self._specs)]

    def report(self) -> str:
        random = np.random.default_rng(0)
        inputs = {
            name: random.uniform(-1, 1, buffer.shape).astype(numpy_type(buffer.dtype))
            for name, buffer in self._inputs.items()
        }
        runs = [self._bound.time_launches(self._memory_for(inputs)) for _ in range(REPORT_RUNS)]
        return format_report(self._rows, [min(seconds) for seconds in zip(*runs)])

    def _memory_for(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """An input is used where it lies, unless it is written, laid out differently or overlaps another."""
        memory: dict[str, NDArray[Any]] = {}
        overlapping = _overlapping(inputs) if len(inputs) > 1 else ()
        for name, buffer in self._inputs.items():
            array = _as_i32(name, inputs[name]) if buffer.dtype is DType.I32 else inputs[name]
            usable = (
                array.flags.c_contiguous
                and array.flags.aligned
                and array.dtype != bool
                and buffer.strides is None
                and buffer.name not in self._copied
                and name not in overlapping
            )
            if usable:
                memory[buffer.name] = array
            else:
                memory[buffer.name] = np.empty(buffer.elements, numpy_type(buffer.dtype))
                _shown_as(buffer, memory[buffer.name])[...] = array
        return memory | {name: new_result() for name, new_result in self._new_results.items()}


def _overlapping(arrays: Mapping[str, NDArray[Any]]) -> set[str]:
    """The contiguous arrays without which the rest do not overlap. There may be hundreds, so this sorts."""
    starts = sorted((array.ctypes.data, name) for name, array in arrays.items() if array.flags.c_contiguous)
    found, end = set(), 0
    for start, name in starts:
        if start < end:
            found.add(name)
        else:
            end = start + arrays[name].nbytes
    return found


def _as_i32(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """An i32 stands for the integer types that kernels lack, such as int64."""
    converted = array.astype(np.int32, copy=False)
    if converted is not array and not np.array_equal(converted, array):
        raise ArgumentError(f"the input '{name}' must fit into int32, because kernels have no {array.dtype}")
    return converted


def _shown_as(buffer: Buffer, memory: NDArray[Any]) -> NDArray[Any]:
    """The buffer's memory as an array of the buffer's shape."""
    if buffer.strides is None:
        return memory.reshape(buffer.shape)
    strides = [stride * memory.itemsize for stride in buffer.strides]
    return as_strided(memory.view(f"u{memory.itemsize}")[buffer.offset :], buffer.shape, strides).view(
        memory.dtype
    )
