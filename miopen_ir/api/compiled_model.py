"""A program compiled for one `Specialization`, and the passage of NumPy arrays into and out of it."""

from __future__ import annotations

import threading
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from miopen_ir.api.forms import packed_form
from miopen_ir.api.results import allocator
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import SourceProgram, Specialization, TensorSpec
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.network import Network
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Buffer
from miopen_ir.model.sizes import Sizes
from miopen_ir.network.report import format_report, launch_rows
from miopen_ir.network.stored import load_network
from miopen_ir.runtime.work_groups import WorkGroupTooLarge, with_smaller_groups
from miopen_ir.tuning.lookup import with_stored_params

if TYPE_CHECKING:
    from miopen_ir.runtime import Device

REPORT_RUNS = 10  # A report gives each launch's best time in this many runs.
KEPT_SIZES = 32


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
                sized = network.at(network.whole.typical_sizes)
                self._bound = device.load_network(sized)
                break
            except WorkGroupTooLarge as error:
                options = with_smaller_groups(options, error)
        self._rows, self._device, self._whole = launch_rows(network), device, network.whole
        self._updated = program.updated_inputs
        self._arguments = _Arguments(sized, given, self._specs, self._updated)
        self._general = network.without_values() if self._whole.sizes else None
        self._sizes: Sizes | None = None
        self._known_sizes: dict[Hashable, tuple[Network, _Arguments]] = {}
        self._running = threading.Lock()

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        return [buffer.shape for buffer in self._arguments.outputs]

    def accepts(self, sizes: Sizes) -> bool:
        return sizes == self._sizes or self._whole.accepts(sizes)

    def run(self, inputs: Mapping[str, NDArray[Any]], sizes: Sizes) -> list[NDArray[Any]]:
        """`sizes` has the values of the run-time sizes in `given`."""
        with self._running:
            arguments = self._resize(sizes)
            memory = arguments.memory_for(inputs)
            self._bound.run(memory)
        results = (_shown_as(buffer, memory[buffer.name]) for buffer in arguments.outputs)
        return [result.astype(spec.dtype, copy=False) for result, spec in zip(results, self._specs)]

    def report(self, sizes: Sizes) -> str:
        random = np.random.default_rng(0)
        with self._running:
            arguments = self._resize(sizes)
            inputs = {
                name: random.uniform(-1, 1, buffer.shape).astype(numpy_type(buffer.dtype))
                for name, buffer in arguments.inputs.items()
            }
            runs = [self._bound.time_launches(arguments.memory_for(inputs)) for _ in range(REPORT_RUNS)]
        return format_report(self._rows, [min(seconds) for seconds in zip(*runs)])

    def _resize(self, sizes: Sizes) -> _Arguments:
        if self._general is None or sizes == self._sizes:
            return self._arguments
        key, self._sizes = tuple(sizes.items()), None
        if key not in self._known_sizes:
            network = self._general.at(sizes)
            self._device.check_network(network)
            if len(self._known_sizes) == KEPT_SIZES:
                del self._known_sizes[next(iter(self._known_sizes))]
            self._known_sizes[key] = network, _Arguments(network, self.given, self._specs, self._updated)
        network, self._arguments = self._known_sizes[key]
        self._bound.resize(network)
        self._sizes = sizes
        return self._arguments


class _Arguments:
    """The network's arguments are the inputs, and then the outputs that are not inputs as well."""

    def __init__(
        self, network: Network, given: Specialization, outputs: Sequence[TensorSpec], updated: Collection[str]
    ) -> None:
        results = [spec.name for spec in outputs]
        arguments = network.arguments
        self.inputs = dict(zip(given.shapes, arguments))
        returned = iter(arguments[len(self.inputs) :])
        in_place = {name for name in results if name in updated}
        self.outputs = [self.inputs[name] if name in in_place else next(returned) for name in results]
        self._copied = {self.inputs[name].name for name in in_place}
        self._new_results = {
            buffer.name: allocator(
                packed_form(buffer.shape, range(len(buffer.shape)), numpy_type(buffer.dtype))
            )
            for buffer in arguments[len(self.inputs) :]
        }

    def memory_for(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """An input is used where it lies, unless it is written, laid out differently or overlaps another."""
        memory: dict[str, NDArray[Any]] = {}
        overlapping = _overlapping(inputs) if len(inputs) > 1 else ()
        for name, buffer in self.inputs.items():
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
