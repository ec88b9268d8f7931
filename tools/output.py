"""What miopen-opt and miopen-gen share: the flags that steer the compiler, and what they write."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.model.params import parse_perf_config
from miopen_ir.model.target import SourceLanguage, choose_target
from miopen_ir.syntax import print_module
from miopen_ir.syntax.printer import print_in_local_scope
from miopen_ir.syntax.upstream import translate_perf_config
from miopen_ir.tools.llvm_flags import LlvmStyleParser


def add_compiler_flags(parser: LlvmStyleParser) -> None:
    group = parser.add_argument_group("compiling")
    group.add_argument("--arch", help="cpu, cpu:avx512 and the like, gpu, or a chip such as gfx906 or sm_90")
    group.add_argument("--num_cu", type=int, metavar="N", help="compute units")
    group.add_argument("--perf_config", metavar="TILES", help="the tile parameters, in place of the default")
    group.add_argument("--workspace_limit", type=int, metavar="BYTES", help="the most scratch memory to use")
    group.add_argument(
        "--tuning-db", metavar="FILE", help="use the records of this database, or of its export"
    )
    parser.add_switch("--winograd", default=True, group=group, help="--winograd=false rules Winograd out")
    group.add_argument(
        "--matrix-instructions",
        choices=("on", "off"),
        help="a GPU's MFMA, WMMA or mma.sync; by default as the IR says, or else on for a real GPU",
    )


def compiler_options(arguments: argparse.Namespace) -> Options:
    """Checked at once, so that a mistake on the command line is not blamed on the IR."""
    choose_target(arguments.arch or None, arguments.num_cu, None)
    if (arguments.workspace_limit or 0) < 0:
        raise ArgumentError(f"--workspace_limit must not be negative, but is {arguments.workspace_limit}")
    perf_config, remark = translate_perf_config(arguments.perf_config or "")
    if remark:
        print(f"remark: {remark}", file=sys.stderr)
    if perf_config:
        parse_perf_config(perf_config)
    return Options(
        arch=arguments.arch or None,
        needs_cpu=getattr(arguments, "emit", None) == SourceLanguage.C,
        num_cu=arguments.num_cu,
        perf_config=perf_config or None,
        workspace_limit=arguments.workspace_limit,
        winograd=arguments.winograd,
        matrix_instructions={"on": True, "off": False}.get(arguments.matrix_instructions),
    )


def with_tuning_records(options: Options, arguments: argparse.Namespace) -> Options:
    """Comes last, since the other options decide which records apply."""
    if arguments.tuning_db is None:
        return options
    from miopen_ir.tuning.lookup import lookup_in_file

    return replace(options, lookup=lookup_in_file(arguments.tuning_db, options))


def add_output_flags(parser: LlvmStyleParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("-o", dest="output", default="-", metavar="FILE", help="in place of standard output")
    group.add_argument(
        "--emit",
        choices=("mlir", *map(str, SourceLanguage), "plan"),
        default="mlir",
        help="all but mlir first run the passes that remain; c needs a CPU's kernels, and cuda a GPU's",
    )
    group.add_argument(
        "--syntax",
        choices=("compact", "2021"),
        default="compact",
        help="how transforms and gridwise_gemm are printed",
    )
    parser.add_switch("--mlir-print-op-generic", group=group, help="print every op in the generic form")
    parser.add_switch("--mlir-print-local-scope", group=group, help="print maps in place, with no aliases")


def print_ir(module: ModuleOp, arguments: argparse.Namespace) -> str:
    to_text = print_in_local_scope if arguments.mlir_print_local_scope else print_module
    return to_text(module, arguments.syntax, arguments.mlir_print_op_generic)


def render(module: ModuleOp, arguments: argparse.Namespace) -> str:
    """For anything but IR, `module` must have been through all passes."""
    if arguments.emit == "mlir":
        return print_ir(module, arguments)
    from miopen_ir.codegen import emit_program

    if arguments.emit == "plan":
        return emit_program(module).plan.to_json()
    return emit_program(module, SourceLanguage(arguments.emit)).source
