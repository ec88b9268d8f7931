"""miopen-run: compiles IR from any level or an ONNX model, runs it on a device, and checks it."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from miopen_ir.errors import IRError
from miopen_ir.model.options import Options
from miopen_ir.network.reading import is_onnx_path
from miopen_ir.syntax import Source, SourceError
from miopen_ir.tools import output
from miopen_ir.tools.cli import FAILURE, run_tool
from miopen_ir.tools.llvm_flags import LlvmStyleParser
from miopen_ir.tools.pass_runner import blaming
from miopen_ir.tools.reading import Shapes, add_shape_flag, fix_open_batches, module_of, read_source

_EXAMPLE = """
    miopen-gen -p | miopen-run --verify
    miopen-opt gemm.mlir -miopen-gemm-to-gridwise | miopen-run --reference gemm.mlir
    miopen-run gemm.mlir --arch gpu --repeat 10
    miopen-run net.onnx --inputs in.npz --outputs out.npz --report
"""


def _make_parser() -> LlvmStyleParser:
    parser = LlvmStyleParser(
        "miopen-run",
        "Compiles IR from any level, or an ONNX model, and runs it on random data or on yours.",
        _EXAMPLE,
    )
    parser.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help="IR or an ONNX model (default: standard input)"
    )
    parser.add_switch("--verify", help="compare the result with NumPy's, and exit with 1 if it differs")
    parser.add_argument(
        "--reference", metavar="FILE", help="verify against what this IR computes, such as a pass's input"
    )
    parser.add_switch("--check-races", help="also run small functions under Oclgrind, where it is installed")
    parser.add_argument(
        "--repeat", type=int, default=3, metavar="N", help="report the best time of N runs (default: 3)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the data (default: 0)")
    parser.add_argument(
        "--device", help="native, opencl or PLATFORM[:DEVICE] (default: OpenCL's best device)"
    )
    add_shape_flag(parser)
    parser.add_argument(
        "--sizes",
        type=_named_sizes,
        default={},
        metavar="n=2,h=9",
        help="the values of the IR's run-time sizes (default: the typical ones)",
    )
    group = parser.add_argument_group("running one function as a whole program")
    group.add_argument(
        "--inputs", metavar="IN.npz", help="the arrays to run on, by name: arg0, arg1, ... for IR"
    )
    group.add_argument("--outputs", metavar="OUT.npz", help="save the results: result0, result1, ... for IR")
    parser.add_switch("--report", group=group, help="print each launch, what was fused into it, and its time")
    parser.add_switch("--check-layers", group=group, help="verify, and name the first layer that differs")
    group.add_argument("--function", metavar="NAME", help="the function to run, in a file that has several")
    output.add_compiler_flags(parser)
    return parser


def _named_sizes(text: str) -> dict[str, int]:
    if not re.fullmatch(r"\w+=[0-9]{1,18}(,\w+=[0-9]{1,18})*", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of sizes, such as n=2,h=9")
    return {name: int(value) for name, _, value in (item.partition("=") for item in text.split(","))}


def _run(words: Sequence[str]) -> int:
    parser = _make_parser()
    arguments = parser.parse(words)
    for flag, least in (("repeat", 1), ("seed", 0)):
        if getattr(arguments, flag) < least:
            parser.error(f"--{flag} must be at least {least}, but is {getattr(arguments, flag)}")
    for flag in ("reference", "inputs"):
        if arguments.file == getattr(arguments, flag) == "-":
            parser.error(f"FILE and --{flag} cannot both be standard input")
    for_programs = _given(arguments, "inputs", "outputs", "report", "check-layers", "function")
    for_functions = _given(arguments, "reference", "check-races", "sizes")
    if for_programs and for_functions:
        parser.error(f"--{for_functions[0]} cannot be combined with --{for_programs[0]}")
    options = output.with_tuning_records(output.compiler_options(arguments), arguments)
    if for_programs or (is_onnx_path(arguments.file) and not for_functions):
        from miopen_ir.tools.run_model import run_model

        return run_model(arguments, options)
    return _run_on_test_data(arguments, options)


def _given(arguments: argparse.Namespace, *flags: str) -> list[str]:
    return [flag for flag in flags if getattr(arguments, flag.replace("-", "_")) not in (None, False, {})]


def _run_on_test_data(arguments: argparse.Namespace, options: Options) -> int:
    from miopen_ir.verification.modules import Reference, check_module

    programs = [_read_program(arguments.file, dict(arguments.shape))]
    module, reference = programs[0].module, None
    if arguments.reference is not None:
        programs.append(_read_program(arguments.reference, dict(arguments.shape)))
        reference = Reference(programs[1].module, programs[1].source.name)
    all_ok = True
    with _locating(programs), blaming(module, "running"):
        for report in check_module(
            module,
            options,
            device=arguments.device,
            verify=arguments.verify or reference is not None,
            repeat=arguments.repeat,
            seed=arguments.seed,
            reference=reference,
            check_races=arguments.check_races,
            sizes=arguments.sizes,
        ):
            print(report, flush=True)
            for warning in report.warnings:
                print(f"warning: {warning}", file=sys.stderr)
            all_ok &= report.ok
    return 0 if all_ok else FAILURE


class _Program(NamedTuple):
    source: Source
    module: ModuleOp


def _read_program(path: str, shapes: Shapes) -> _Program:
    source = read_source(path)
    with source.locating():
        module = module_of(source, shapes)
        fix_open_batches(module)
        return _Program(source, module)


@contextmanager
def _locating(programs: Sequence[_Program]) -> Iterator[None]:
    """Show an error in the file that its op came from. Ops of a lowered copy come from the first file."""
    with programs[0].source.locating():
        try:
            yield
        except IRError as error:
            for source, module in programs[1:]:
                if isinstance(error.op, Operation) and module.is_ancestor(error.op):
                    raise SourceError(source.at_op(error.op, str(error))) from None
            raise


def main(words: Sequence[str] | None = None) -> int:
    return run_tool(lambda: _run(sys.argv[1:] if words is None else words))


if __name__ == "__main__":
    sys.exit(main())
