"""miopen-compile: writes a model as C and as a shared library, which need neither Python nor OpenCL."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from miopen_ir.api.model_inputs import with_shapes
from miopen_ir.errors import ArgumentError
from miopen_ir.network.export.files import export, file_names
from miopen_ir.network.opening import typical_specialization
from miopen_ir.network.reading import read_program
from miopen_ir.tools import output, reading
from miopen_ir.tools.cli import run_tool
from miopen_ir.tools.llvm_flags import LlvmStyleParser

_EXAMPLE = """
    miopen-compile resnet50.onnx -o out
    miopen-compile net.mlir -o out --name net --arch cpu:avx2
    cc program.c -Iout -Lout -lmodel
"""


def _make_parser() -> LlvmStyleParser:
    parser = LlvmStyleParser(
        "miopen-compile",
        "Writes NAME.h, NAME.c, NAME.weights and libNAME.so for an ONNX model or for IR.\n"
        "The library is for processors like this one, unless --arch names others. CC picks the C compiler.",
        _EXAMPLE,
    )
    parser.add_argument("file", metavar="FILE", help="an .onnx file, or IR; - is standard input")
    parser.add_argument("-o", dest="folder", required=True, metavar="DIR", help="it is created if need be")
    parser.add_argument("--name", default="model", help="of the files and the functions (default: model)")
    parser.add_argument("--function", metavar="NAME", help="one of several functions in a file of IR")
    reading.add_shape_flag(parser)
    reading.add_shape_flag(
        parser, "--typical", "choose tiles for this shape of an input, and leave its run-time sizes open"
    )
    output.add_compiler_flags(parser)
    return parser


def _compile(words: Sequence[str]) -> int:
    parser = _make_parser()
    arguments = parser.parse(words)
    if arguments.folder in ("", "-"):
        parser.error("-o must name a folder")
    options = output.with_tuning_records(output.compiler_options(arguments), arguments)
    program, folder = read_program(arguments.file, arguments.function), Path(arguments.folder)
    paths = [str(folder / file) for file in file_names(arguments.name)]
    for path in paths:
        reading.refuse_to_overwrite(arguments.file, program, path)
    if fixed := [spec.name for spec in program.inputs if spec.name in program.compiled_in]:
        raise ArgumentError(
            f"{arguments.file}: the value of the input '{fixed[0]}' is compiled in, so a library cannot "
            "take it; make it a constant of the program"
        )
    inputs = with_shapes(program.inputs, dict(arguments.shape))
    given = typical_specialization(with_shapes(inputs, dict(arguments.typical)))
    export(program, inputs, given, options, folder, arguments.name)
    print(*paths, sep="\n")
    return 0


def main(words: Sequence[str] | None = None) -> int:
    return run_tool(lambda: _compile(sys.argv[1:] if words is None else words))


if __name__ == "__main__":
    sys.exit(main())
