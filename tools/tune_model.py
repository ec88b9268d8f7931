"""`miopen-tune MODEL`: tunes the fused layers that `miopen_ir.load` runs."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace

from miopen_ir import runtime
from miopen_ir.api.keywords import make_options
from miopen_ir.api.model_inputs import example_specialization, with_shapes
from miopen_ir.errors import ArgumentError, Error
from miopen_ir.network.reading import read_program
from miopen_ir.network.tuning import COMPILE_LIMIT, LayerBench, ProgramFile, TunableProgram
from miopen_ir.tools.cli import FAILURE, ArgumentParser, report
from miopen_ir.tools.llvm_flags import LlvmStyleParser
from miopen_ir.tools.reading import add_shape_flag
from miopen_ir.tools.tune_output import tune_and_show
from miopen_ir.tuning.search import Settings

_ONLY_FOR_PROBLEMS = {
    "commands_file": "tune the two in turn",
    "define": "give its sizes with --shape",
    "constant_filter": "it says itself which filters are constant",
    "scheduler": "it is tuned on the machine that is to run it",
}


def tune_model(
    parser: ArgumentParser, common: argparse.Namespace, words: Sequence[str], settings: Settings
) -> int:
    """`common` has the flags that problems take too, and `words` is what their `parser` left over."""
    for name, advice in _ONLY_FOR_PROBLEMS.items():
        if getattr(common, name):
            parser.error(f"--{name.replace('_', '-')} is not for a model: {advice}")
    arguments = _parser().parse(words)
    wanted = {"on": True, "off": False}.get(arguments.matrix_instructions)
    options = make_options(arguments.arch, winograd=arguments.winograd, matrix_instructions=wanted)
    program = read_program(arguments.file, arguments.function)
    given = example_specialization(with_shapes(program.inputs, dict(arguments.shape)), program.compiled_in)
    if common.device is None:
        device = runtime.preferred_device(options.arch)
    else:
        device = runtime.open_device(common.device, prove=False)

    # Building it here shows the user its progress and its errors, and fills the cache for the worker.
    tunable = TunableProgram(program, given, options, device)
    if not tunable.layers:
        raise ArgumentError(f"{arguments.file} has no convolution or matrix product whose tiles are open")
    if common.emit_tuning_space:
        for layer in tunable.layers:
            print(f"# {layer.job.text}", *tunable.candidates(layer), sep="\n")
        return 0
    layers = tunable.slowest_first()
    del tunable, program  # They hold the weights, and the worker has its own.
    total = sum(layer.count for layer in layers)
    print(
        f"{arguments.file}: {len(layers)} distinct of {total} layers, on {device.name} ({device.driver})",
        file=sys.stderr,
    )

    file = ProgramFile(arguments.file, arguments.function, given, options)
    settings = replace(
        settings, device=device.address(), bench=LayerBench, bench_arguments=(file,), open_limit=COMPILE_LIMIT
    )
    ends = tune_and_show(layers, [layer.job for layer in layers], settings, common.tuning_db)
    failures = [(layer, end) for layer, end in zip(layers, ends) if isinstance(end, Error)]
    for layer, error in failures:
        report(f"{arguments.file}: error: {layer.text}: {error}")
    return FAILURE if failures else 0


def _parser() -> LlvmStyleParser:
    """Its flags are apart from the others, because a problem has flags of the same names."""
    parser = LlvmStyleParser("miopen-tune", "Tunes the layers of a model.", "miopen-tune net.onnx")
    parser.add_argument("file", metavar="MODEL", help="an ONNX model, or IR in an .mlir file")
    add_shape_flag(parser)
    parser.add_argument("--function", metavar="NAME")
    parser.add_argument("--arch")
    parser.add_switch("--winograd", default=True, help="--winograd=false rules Winograd out")
    parser.add_argument("--matrix-instructions", choices=("on", "off"))
    return parser
