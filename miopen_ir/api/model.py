"""`load`: a whole program, compiled for the shapes of its inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir import runtime
from miopen_ir.api.compiled_model import CompiledModel
from miopen_ir.api.keywords import dynamic_keyword, make_options
from miopen_ir.api.model_inputs import (
    Inputs,
    example_specialization,
    named_inputs,
    random_inputs,
    with_shapes,
)
from miopen_ir.api.model_sizes import Compilations
from miopen_ir.frontends.program import SourceProgram, Specialization, TensorSpec
from miopen_ir.model.options import Options
from miopen_ir.model.target import choose_target
from miopen_ir.network.reading import read_program
from miopen_ir.support.garbage import without_garbage_collection

if TYPE_CHECKING:
    from miopen_ir.network.checking import ModelVerdict
    from miopen_ir.runtime import Device, DeviceSpec


@without_garbage_collection()  # Importing xDSL and onnx alone would start it hundreds of times.
def load(
    source: Any,
    *,
    device: DeviceSpec = None,
    arch: str | None = None,
    winograd: bool = True,
    function: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dynamic: bool | None = None,
    matrix_instructions: bool | None = None,
) -> Model:
    """Reads a program from an `.onnx` or `.mlir` file or an `onnx.ModelProto`, and compiles it.

    `function` picks one of several functions in a file. `shapes` fixes the run-time sizes of some inputs.
    `dynamic` says what happens to any that are left:

    - None: the first run compiles for its own sizes. The first run with other sizes compiles for all sizes.
    - True: the first run compiles for all sizes.
    - False: each new set of sizes is compiled by itself.
    """
    options = make_options(arch, winograd=winograd, matrix_instructions=matrix_instructions)
    program = read_program(source, function)
    if device is None:
        opened = runtime.preferred_device("gpu" if program.has_gpu_tiles else arch)
    else:
        opened = runtime.open_device(device, prove=False)
    return Model(program, options, opened, shapes, dynamic_keyword(dynamic))


class Model:
    """A program that `load` has read. `run` is safe from several threads, which take turns."""

    def __init__(
        self,
        program: SourceProgram,
        options: Options,
        device: Device,
        shapes: Mapping[str, Sequence[int]] | None = None,
        dynamic: bool | None = None,
    ) -> None:
        choose_target(options.arch, options.num_cu, device.target)  # Refuses a wrong arch before any run.
        self._program, self._options, self._device = program, options, device
        self.inputs: list[TensorSpec] = with_shapes(program.inputs, {} if shapes is None else shapes)
        self.outputs: list[TensorSpec] = list(program.outputs)
        compile = partial(CompiledModel, program, options=options, device=device)
        self._compilations = Compilations([*self.inputs, *program.optional_inputs], compile, dynamic)
        self._latest: Specialization | None = None
        if not program.compiled_in and all(isinstance(size, int) for x in self.inputs for size in x.shape):
            fixed = {spec.name: tuple(map(int, spec.shape)) for spec in self.inputs}
            self._latest = Specialization(fixed)
            known = zip(self.outputs, self._compilations.serving(self._latest).compiled.output_shapes)
            self.outputs = [replace(spec, shape=shape) for spec, shape in known]

    @property
    def compilations(self) -> int:
        """For how many shapes, or ranges of shapes, the program has been compiled so far."""
        return self._compilations.count

    def run(self, inputs: Inputs = ()) -> list[NDArray[Any]]:
        """Takes arrays by name, or as a list in order. Returns a new array for each output."""
        arrays = named_inputs(inputs, self.inputs, self._program.optional_inputs)
        given = self._specialization(arrays)
        compiled, sizes = self._compilations.serving(given)
        self._latest = given
        return compiled.run(arrays, sizes)

    def ir(self) -> str:
        """The program as tensor IR, weights included, for the sizes of the latest run."""
        from miopen_ir.network.compiling import imported_module
        from miopen_ir.syntax import print_module

        return print_module(imported_module(self._program, self._known_sizes()))

    def report(self) -> str:
        """Each launch, with its time, the layout of its result and the ops that were fused into it.

        The times are measured now, on random inputs of the sizes of the latest run.
        """
        compiled, sizes = self._compilations.serving(self._known_sizes())
        return compiled.report(sizes)

    def check(self, inputs: Inputs | None = None, *, seed: int = 0) -> ModelVerdict:
        """Compares each fused layer's result with NumPy's evaluation of the unfused program.

        The verdict is true if all agree, and otherwise names the first layer that differs. Without `inputs`,
        random ones are drawn from `seed`, with the sizes of the latest run.
        """
        from miopen_ir.network.checking import check_layers
        from miopen_ir.network.probing import ProbedProgram

        if inputs is None:
            known = self._known_sizes()
            inputs = random_inputs([*self.inputs, *self._program.optional_inputs], known, seed)
        arrays = named_inputs(inputs, self.inputs, self._program.optional_inputs)
        outputs = self.run(arrays)
        probed = ProbedProgram(self._program, self._specialization(arrays), self._options)
        arrays = {spec.name: arrays[spec.name] for spec in probed.inputs}
        probed_outputs = Model(probed, self._options, self._device).run(arrays)
        return check_layers(probed, arrays, probed_outputs, outputs, self._options.winograd)

    def _known_sizes(self) -> Specialization:
        """The sizes of the latest run, or else those that the inputs declare."""
        return self._latest or example_specialization(self.inputs, self._program.compiled_in)

    def _specialization(self, arrays: Mapping[str, NDArray[Any]]) -> Specialization:
        compiled_in = self._program.compiled_in
        return Specialization(
            {name: array.shape for name, array in arrays.items() if name not in compiled_in},
            {name: np.array(array) for name, array in arrays.items() if name in compiled_in},
        )
