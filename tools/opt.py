"""miopen-opt: runs passes on IR text."""

from __future__ import annotations

import argparse
import sys
import textwrap
from collections.abc import Sequence
from functools import partial

from xdsl.passes import ModulePass

from miopen_ir.dialect.registry import make_context
from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.passes.registry import PASSES, EmitPipeline, PassRegistry, UnknownPassError, summary
from miopen_ir.passes.remarks import listening
from miopen_ir.support.files import write_whole
from miopen_ir.syntax import Diagnostic, Source, SourceError
from miopen_ir.syntax.expectations import check_diagnostics
from miopen_ir.syntax.source import SPLIT_MARKER
from miopen_ir.tools import output
from miopen_ir.tools.cli import FAILURE, run_tool
from miopen_ir.tools.llvm_flags import LlvmStyleParser
from miopen_ir.tools.pass_runner import EVERY_PASS, PassRunner, blaming
from miopen_ir.tools.reading import add_shape_flag, module_of, read_source

_EXAMPLE = """
    miopen-gen -p | miopen-opt -miopen-lowering -miopen-affine-transform
    miopen-opt conv.mlir --arch cpu:avx2 --emit=opencl -o conv.cl
    miopen-opt net.onnx -miopen-fold-views -miopen-fuse-elementwise
"""
_SWITCHES = {
    "--split-input-file": f"treat the parts between `{SPLIT_MARKER}` lines as separate inputs",
    "--verify-diagnostics": "succeed only if the diagnostics are those of the expected-error comments",
    "--verify-each-numerically": "run the IR after every pass, and name the first that changes the result",
    "--allow-unregistered-dialect": "accept unknown ops in the generic form",
    "--mlir-print-ir-before-all": "print the IR to standard error before each pass",
    "--mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "--mlir-timing": "print the time of each pass to standard error",
    "--mlir-disable-threading": "has no effect: there is one thread",
}
# What these were called in 2021.
_OLD_SWITCHES = {
    "--mlir-print-ir-before-all": ["--print-ir-before-all"],
    "--mlir-print-ir-after-all": ["--print-ir-after-all"],
    "--mlir-timing": ["--pass-timing"],
}


def _make_parser() -> LlvmStyleParser:
    listed = [
        f"  -{name}\n" + textwrap.fill(summary(kind), 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
        for name, kind in PASSES.items()
    ]
    parser = LlvmStyleParser(
        "miopen-opt",
        "Runs passes on IR, in the order typed. Every flag takes one dash or two.",
        _EXAMPLE,
        usage="miopen-opt [FILE] [-PASS[='KEY=VALUE ...'] ...] [flags]",
        epilog="\n".join(["passes:", *listed, "  -cse, -canonicalize, -dce, -licm and xDSL's other passes"]),
    )
    parser.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help="IR or an ONNX model (default: standard input)"
    )
    parser.add_argument("--pass", dest="passes", action="append", type=_as_pass, help=argparse.SUPPRESS)
    parser.add_argument(
        "--pass-pipeline", dest="passes", action="append", metavar="TEXT", help="'builtin.module(a, b{k=v})'"
    )
    parser.add_argument(
        "--load-pass-plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="add a Python file's passes",
    )
    for flag, meaning in _SWITCHES.items():
        parser.add_switch(flag, *_OLD_SWITCHES.get(flag, ()), help=meaning)
    parser.add_switch("--verify-each", default=True, help="--verify-each=false verifies only the input")
    for when in ("before", "after"):
        parser.add_argument(
            f"--mlir-print-ir-{when}",
            action="append",
            default=[],
            metavar="PASS",
            help=f"only {when} this pass",
        )
    add_shape_flag(parser)
    output.add_compiler_flags(parser)
    output.add_output_flags(parser)
    return parser


def _as_pass(word: str) -> tuple[str, str]:
    name, _, settings = word.lstrip("-").partition("=")
    return name, settings.removeprefix("{").removesuffix("}")


def _passes(registry: PassRegistry, arguments: argparse.Namespace, options: Options) -> list[ModulePass]:
    passes = []
    for item in arguments.passes or ():
        if isinstance(item, str):
            passes += registry.parse_pipeline(item, options)
        else:
            name, settings = item
            passes.append(registry.create(name, settings, options))
    return passes + [EmitPipeline(options=options)] * (arguments.emit != "mlir")


def _dumped(registry: PassRegistry, given: list[str], every: bool) -> list[str]:
    named = [registry.find(name.lstrip("-")).name for names in given for name in names.split(",")]
    return named + [EVERY_PASS] * every


def _process(
    source: Source, runner: PassRunner, passes: list[ModulePass], arguments: argparse.Namespace
) -> str:
    """The output for one input. With -verify-diagnostics, an error that is expected leaves it empty."""
    found: list[Diagnostic] = []
    on_remark = found.append if arguments.verify_diagnostics else partial(print, file=sys.stderr)
    text = ""
    try:
        with source.locating():
            with runner.timer.timing("Parser"):
                module = module_of(source, dict(arguments.shape), runner.context, on_remark)
            with listening(lambda op, message: on_remark(source.at_op(op, message, "remark"))):
                runner.run(module, passes)
            with runner.timer.timing("Output"), blaming(module, f"--emit={arguments.emit}"):
                text = output.render(module, arguments)
    except SourceError as error:
        if not arguments.verify_diagnostics:
            raise
        found += error.diagnostics
    if arguments.verify_diagnostics:
        check_diagnostics(source, found)
    return text


def _run(words: Sequence[str]) -> int:
    parser = _make_parser()
    arguments = parser.parse(words, other="--pass={}".format)
    context = make_context(arguments.allow_unregistered_dialect)
    registry = PassRegistry(context)
    for path in arguments.load_pass_plugin:
        registry.load_file(path)
    options = output.with_tuning_records(output.compiler_options(arguments), arguments)
    try:
        passes = _passes(registry, arguments, options)
        dumps = {
            "Before": _dumped(registry, arguments.mlir_print_ir_before, arguments.mlir_print_ir_before_all),
            "After": _dumped(registry, arguments.mlir_print_ir_after, arguments.mlir_print_ir_after_all),
        }
    except UnknownPassError as error:
        parser.error(f"unknown pass or flag '-{error.name}'{error.hint(parser.flag_names)}")
    except ArgumentError as error:
        parser.error(str(error))
    runner = PassRunner(
        context=context,
        options=options,
        print_ir=partial(output.print_ir, arguments=arguments),
        dumps=dumps,
        verify_each=arguments.verify_each,
        numerically=arguments.verify_each_numerically,
    )
    source = read_source(arguments.file, arguments.output)
    texts, failed = [], False
    for part in source.split() if arguments.split_input_file and source.text else [source]:
        try:
            texts.append(_process(part, runner, passes, arguments))
        except SourceError as error:
            print(error, file=sys.stderr)
            texts.append("")
            failed = True
    if not failed or arguments.output == "-":
        write_whole(arguments.output, f"{SPLIT_MARKER}\n".join(texts))
    if arguments.mlir_timing:
        print(runner.timer.report(), file=sys.stderr)
    return FAILURE if failed else 0


def main(words: Sequence[str] | None = None) -> int:
    return run_tool(lambda: _run(sys.argv[1:] if words is None else words))


if __name__ == "__main__":
    sys.exit(main())
