"""miopen-run on a whole program, which becomes a `Model` and runs on the user's arrays."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Mapping
from functools import partial

import numpy as np

from miopen_ir import runtime
from miopen_ir.api.model import Model
from miopen_ir.api.model_inputs import example_specialization, named_inputs, random_inputs, with_shapes
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import SourceProgram
from miopen_ir.model.options import Options
from miopen_ir.network.reading import read_program
from miopen_ir.support.files import display_name, same_file
from miopen_ir.tools.array_files import inputs_among, read_arrays, write_arrays
from miopen_ir.tools.cli import FAILURE
from miopen_ir.tools.reading import refuse_to_overwrite
from miopen_ir.verification.reference import Array
from miopen_ir.verification.running import FunctionReport


def run_model(arguments: argparse.Namespace, options: Options) -> int:
    program = read_program(arguments.file, arguments.function)
    refuse_to_overwrite(arguments.file, program, arguments.outputs)
    inputs = _inputs(program, arguments)  # These come first, so that a mistake shows before the compiling.
    model = Model(program, options, runtime.open_device(arguments.device, prove=False), dict(arguments.shape))
    outputs = dict(zip((spec.name for spec in model.outputs), model.run(inputs)))
    if arguments.outputs is not None:
        # Random inputs exist nowhere else, and a function on memrefs gives back its scalars too.
        saves_inputs = arguments.inputs is None or program.updated_inputs
        write_arrays(arguments.outputs, inputs | outputs if saves_inputs else outputs)

    seconds = min(_seconds_of_a_run(model, inputs) for _ in range(arguments.repeat))
    verdict = model.check(inputs) if arguments.verify or arguments.check_layers else None
    report = FunctionReport(program.name, verdict, seconds)
    show = partial(print, file=sys.stderr if arguments.outputs == "-" else sys.stdout)
    show(report)
    if arguments.inputs is not None and arguments.outputs is None:
        for name, array in outputs.items():
            show(_summary(name, array))
    if arguments.report:
        show(model.report(), end="")
    for warning in report.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return 0 if report.ok else FAILURE


def _inputs(program: SourceProgram, arguments: argparse.Namespace) -> dict[str, Array]:
    specs = with_shapes(program.inputs, dict(arguments.shape))
    if arguments.inputs is None:
        return random_inputs(specs, example_specialization(specs, program.compiled_in), arguments.seed)
    arrays, outputs = read_arrays(arguments.inputs), {spec.name for spec in program.outputs}
    if arguments.outputs and same_file(arguments.inputs, arguments.outputs) and arrays.keys() - outputs:
        raise ArgumentError(f"--outputs would overwrite the inputs in {arguments.inputs}")
    try:
        inputs = inputs_among(arrays, specs, program.optional_inputs, outputs)
        return named_inputs(inputs, specs, program.optional_inputs)
    except ArgumentError as error:
        raise ArgumentError(f"{display_name(arguments.inputs)}: {error}") from None


def _seconds_of_a_run(model: Model, inputs: Mapping[str, Array]) -> float:
    start = time.perf_counter()
    model.run(inputs)
    return time.perf_counter() - start


def _summary(name: str, array: Array) -> str:
    values = array.astype(np.float64)
    extent = f", from {values.min():.6g} to {values.max():.6g}" if values.size else ""
    return f"{name}: {array.dtype} {array.shape}{extent}"
