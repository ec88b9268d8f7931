"""miopen-run: lowers IR from any level, runs each function on a device, and checks it."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from miopen_ir.dialect.registry import make_context
from miopen_ir.errors import IRError
from miopen_ir.model.options import Options
from miopen_ir.syntax import Source, SourceError, parse_module
from miopen_ir.tools import output
from miopen_ir.tools.cli import FAILURE, run_tool
from miopen_ir.tools.llvm_flags import LlvmStyleParser
from miopen_ir.tools.pass_runner import blaming

_EXAMPLE = """
    miopen-gen -p | miopen-run --verify
    miopen-opt gemm.mlir -miopen-gemm-to-gridwise | miopen-run --reference gemm.mlir
    miopen-run gemm.mlir --arch gpu --repeat 10
"""


def _make_parser() -> LlvmStyleParser:
    parser = LlvmStyleParser(
        "miopen-run",
        "Lowers IR from any level and runs each function on random data. PYOPENCL_CTX picks the device.",
        _EXAMPLE,
    )
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: standard input")
    parser.add_switch("--verify", help="compare the result with NumPy's, and exit with 1 if it differs")
    parser.add_argument(
        "--reference", metavar="FILE", help="verify against what this IR computes, such as a pass's input"
    )
    parser.add_switch("--check-races", help="also run small functions under Oclgrind, where it is installed")
    parser.add_argument(
        "--repeat", type=int, default=3, metavar="N", help="report the best time of N runs (default: 3)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the data (default: 0)")
    output.add_compiler_flags(parser)
    return parser


def _run(words: Sequence[str]) -> int:
    parser = _make_parser()
    arguments = parser.parse(words)
    for flag, least in (("repeat", 1), ("seed", 0)):
        if getattr(arguments, flag) < least:
            parser.error(f"--{flag} must be at least {least}, but is {getattr(arguments, flag)}")
    if arguments.file == arguments.reference == "-":
        parser.error("FILE and --reference cannot both be standard input")
    options = output.with_tuning_records(output.compiler_options(arguments), arguments)
    return _run_on_test_data(arguments, options)


def _run_on_test_data(arguments: argparse.Namespace, options: Options) -> int:
    from miopen_ir.verification.modules import Reference, check_module

    programs = [_read_program(arguments.file)]
    module, reference = programs[0].module, None
    if arguments.reference is not None:
        programs.append(_read_program(arguments.reference))
        reference = Reference(programs[1].module, programs[1].source.name)
    all_ok = True
    with _locating(programs), blaming(module, "running"):
        for report in check_module(
            module,
            options,
            verify=arguments.verify or reference is not None,
            repeat=arguments.repeat,
            seed=arguments.seed,
            reference=reference,
            check_races=arguments.check_races,
        ):
            print(report, flush=True)
            for warning in report.warnings:
                print(f"warning: {warning}", file=sys.stderr)
            all_ok &= report.ok
    return 0 if all_ok else FAILURE


class _Program(NamedTuple):
    source: Source
    module: ModuleOp


def _read_program(path: str) -> _Program:
    source = Source.read(path)
    with source.locating():
        return _Program(source, parse_module(source, make_context()))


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
