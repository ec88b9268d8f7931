"""`load`: a whole program, compiled once for each shape of its inputs."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir import runtime
from miopen_ir.api.compiled_model import CompiledModel
from miopen_ir.api.keywords import integer, make_options
from miopen_ir.api.model_inputs import Inputs, check_shapes, named_inputs
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import SourceProgram, Specialization, TensorSpec
from miopen_ir.model.options import Options
from miopen_ir.network.reading import read_program

if TYPE_CHECKING:
    from miopen_ir.runtime import Device, DeviceSpec

KEPT_COMPILATIONS = 8  # Each holds its own packed weights.


def load(
    source: Any,
    *,
    device: DeviceSpec = None,
    arch: str | None = None,
    winograd: bool = True,
    function: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Model:
    """Reads a program from the path of an `.mlir` file, and compiles it.

    `function` picks one of several functions in a file. `shapes` fixes the run-time sizes of some inputs. If
    any are left, the first run with each set of sizes compiles the program for them.
    """
    options = make_options(arch, winograd=winograd)
    return Model(read_program(source, function), options, runtime.open_device(device, prove=False), shapes)


class Model:
    """A program that `load` has read. `run` is safe from several threads, which take turns."""

    def __init__(
        self,
        program: SourceProgram,
        options: Options,
        device: Device,
        shapes: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self._program, self._options, self._device = program, options, device
        self.inputs: list[TensorSpec] = _with_shapes(program.inputs, shapes or {})
        self.outputs: list[TensorSpec] = list(program.outputs)
        self._compiled: dict[Hashable, CompiledModel] = {}
        self._compiling = threading.Lock()
        self._latest: CompiledModel | None = None
        if not program.compiled_in and all(isinstance(size, int) for x in self.inputs for size in x.shape):
            fixed = {spec.name: tuple(map(int, spec.shape)) for spec in self.inputs}
            self._latest = self._compiled_for(Specialization(fixed))
            known = zip(self.outputs, self._latest.output_shapes)
            self.outputs = [replace(spec, shape=shape) for spec, shape in known]

    def run(self, inputs: Inputs = ()) -> list[NDArray[Any]]:
        """Takes arrays by name, or as a list in order. Returns a new array for each output."""
        arrays = named_inputs(inputs, self.inputs, self._program.optional_inputs)
        compiled = self._latest = self._compiled_for(self._specialization(arrays))
        return compiled.run(arrays)

    def ir(self) -> str:
        """The program as tensor IR, weights included, for the sizes of the latest run."""
        from miopen_ir.network.compiling import imported_module
        from miopen_ir.syntax import print_module

        return print_module(imported_module(self._program, self._with_known_sizes().given))

    def report(self) -> str:
        """Each launch, with its time, the layout of its result and the ops that were fused into it.

        The times are measured now, on random inputs of the sizes of the latest run.
        """
        return self._with_known_sizes().report()

    def _with_known_sizes(self) -> CompiledModel:
        if self._latest is None:
            raise ArgumentError("the model's sizes are not known yet: run it first, or load it with shapes=")
        return self._latest

    def _specialization(self, arrays: Mapping[str, NDArray[Any]]) -> Specialization:
        compiled_in = self._program.compiled_in
        return Specialization(
            {name: array.shape for name, array in arrays.items() if name not in compiled_in},
            {name: np.array(array) for name, array in arrays.items() if name in compiled_in},
        )

    def _compiled_for(self, given: Specialization) -> CompiledModel:
        values = tuple((name, array.shape, array.tobytes()) for name, array in given.values.items())
        key = (tuple(given.shapes.items()), values)
        if (compiled := self._compiled.get(key)) is not None:
            return compiled
        with self._compiling:
            compiled = self._compiled.get(key) or CompiledModel(
                self._program, given, self._options, self._device
            )
            # The table is replaced and not changed, so that a run that finds its entry needs no lock.
            self._compiled = dict([*self._compiled.items(), (key, compiled)][-KEPT_COMPILATIONS:])
        return compiled


def _with_shapes(specs: Sequence[TensorSpec], shapes: Mapping[str, Sequence[int]]) -> list[TensorSpec]:
    """The inputs with the given shapes. A named size that those fix is fixed in the other inputs too."""
    if not isinstance(shapes, Mapping) or not all(isinstance(shape, Sequence) for shape in shapes.values()):
        raise ArgumentError(f"shapes must map the names of inputs to their shapes, but is {shapes!r}")
    fixed = {name: tuple(integer("shapes", size) for size in shape) for name, shape in shapes.items()}
    sizes = check_shapes(fixed, specs)
    return [
        replace(
            spec, shape=tuple(sizes.get(size, size) if isinstance(size, str) else size for size in spec.shape)
        )
        for spec in specs
    ]
