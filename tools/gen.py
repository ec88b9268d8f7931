"""miopen-gen: from the config of a convolution or a GEMM to IR, or to a kernel."""

from __future__ import annotations

import argparse
import shlex
import sys
from collections.abc import Sequence
from dataclasses import fields, replace

from xdsl.context import Context
from xdsl.dialects.builtin import BoolAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import XDLOPS
from miopen_ir.dialect.build import build_module
from miopen_ir.instructions import Scope, instructions_of
from miopen_ir.model.open_problems import opened
from miopen_ir.model.options import Options
from miopen_ir.model.problem import Problem
from miopen_ir.model.target import DEFAULT_ARCH, choose_target
from miopen_ir.support.files import write_whole
from miopen_ir.syntax import verify_module
from miopen_ir.tools import gen_harness, output
from miopen_ir.tools.cli import FAILURE, run_tool
from miopen_ir.tools.gen_flags import UsageError, add_problem_flags, mixed_types, problems_from_flags
from miopen_ir.tools.llvm_flags import LlvmStyleParser

_EXAMPLE = """
    miopen-gen -p -t f16
    miopen-gen --batchsize 8 --in_channels 3 --out_channels 64 --in_h 32 --in_w 32 --fil_h 3 --fil_w 3 -pv
    miopen-gen --operation gemm -m 64 -n 48 -k 32 -transA -t f16 -out_dtype f32
    miopen-gen --conv-config 'conv -n 8 -c 3 -H 32 -W 32 -k 64 -y 3 -x 3 -F 1' --arch cpu --emit=opencl
"""


def _make_parser() -> tuple[LlvmStyleParser, list[str]]:
    parser = LlvmStyleParser(
        "miopen-gen",
        "Prints a convolution or a GEMM as IR, as OpenCL or as a plan. Every flag takes one dash or two.",
        _EXAMPLE,
        usage="miopen-gen [flags]",
    )
    parser.add_argument(
        "--conv-config", metavar="STRING", help="MIOpen's `--key value` string, or a MIOpenDriver command"
    )
    parser.add_argument("--kernel_name", metavar="NAME", help="the function's name")
    parser.add_argument(
        "--dynamic",
        metavar="n,h,w",
        help="make these run-time sizes: any of n, d, h and w, or a GEMM's g and m",
    )
    parser.add_switch("-c", help="lower to the flat level")
    parser.add_switch("-x2", help="use the chip's matrix instructions")
    for flag in ("-mfma", "-wmma"):
        parser.add_argument(
            flag, choices=("on", "off", "infer"), help="on is -x2; infer is that if the chip has this family"
        )
    problem_flags = add_problem_flags(parser)
    gen_harness.add_harness_flags(parser)
    output.add_compiler_flags(parser)
    output.add_output_flags(parser)
    return parser, problem_flags


def read_request(words: Sequence[str]) -> tuple[argparse.Namespace, list[Problem], Options]:
    """The parsed flags, the problems that they describe, and how to compile them."""
    parser, problem_flags = _make_parser()
    arguments = parser.parse(words)
    try:
        config = shlex.split(arguments.conv_config or "")
    except ValueError as error:
        parser.error(f"cannot split --conv-config into words: {str(error).lower()}")
    is_driver_command = config and not config[0].startswith("-")
    if is_driver_command:
        given = vars(arguments)
        if stray := [name for name in problem_flags if given[name] is not None and given[name] is not False]:
            parser.error(f"the driver command already describes the problem: drop the flag for '{stray[0]}'")
        return arguments, *_read_driver_command(config, output.compiler_options(arguments))
    arguments = parser.parse([*config, *words])
    try:
        return arguments, problems_from_flags(arguments), output.compiler_options(arguments)
    except UsageError as error:
        parser.error(str(error))


def _read_driver_command(words: list[str], options: Options) -> tuple[list[Problem], Options]:
    from miopen_ir.workloads import parse_command

    command = parse_command(words)
    for warning in command.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    # What is typed as a flag of ours beats what the command says.
    changed = [item.name for item in fields(options) if getattr(options, item.name) != item.default]
    typed = {name: getattr(options, name) for name in changed}
    return command.problems, replace(command.options, **typed)


def _matrix_instructions(arguments: argparse.Namespace, options: Options) -> bool | None:
    """What the flags say of matrix instructions. `off` and `infer` count only for the chip's own family."""
    if options.matrix_instructions is not None:
        return options.matrix_instructions
    chip = choose_target(options.arch, None, None)
    settings = {family: getattr(arguments, family) for family in ("mfma", "wmma")}
    if arguments.x2 or "on" in settings.values():
        is_only_printed = arguments.emit == "mlir" and not arguments.c  # Otherwise a pass makes the remark.
        if is_only_printed and not instructions_of(chip, Scope.WAVE):
            reason = f"{options.arch or DEFAULT_ARCH} has no matrix instructions"
            print(f"remark: {reason}, so the general schedule is used; try --arch gfx90a", file=sys.stderr)
        return True
    own = next((setting for family, setting in settings.items() if family in chip.instructions), None)
    return None if own is None else own == "infer"


def _build(problems: list[Problem], options: Options, arguments: argparse.Namespace) -> ModuleOp:
    attributes: dict[str, Attribute] = {
        "arch": StringAttr(options.arch or DEFAULT_ARCH),
        "num_cu": types.i32(choose_target(options.arch, options.num_cu, None).compute_units),
    }
    if options.perf_config:
        attributes["perf_config"] = StringAttr(options.perf_config)
    if (wanted := _matrix_instructions(arguments, options)) is not None:
        attributes[XDLOPS.name] = BoolAttr.from_bool(wanted)
    functions = []
    for index, problem in enumerate(problems):
        name = arguments.kernel_name or ""
        if name and len(problems) > 1:
            name += f"_{index}"
        built = build_module(problem, attributes, name, mixed_types(arguments, problem))
        functions += [function.clone() for function in built.ops]
    module = ModuleOp(functions)
    verify_module(module)  # Mixed types are checked by the ops alone.
    return module


def _run(words: Sequence[str]) -> int:
    arguments, problems, options = read_request(words)
    if arguments.dynamic is not None:
        names = [name.strip() for name in arguments.dynamic.split(",")]
        problems = [opened(problem, names) for problem in problems]
    options = output.with_tuning_records(options, arguments)
    module = _build(problems, options, arguments)
    verifies = gen_harness.wants_verification(arguments)
    for remark in gen_harness.remarks_on_idle_flags(arguments):
        print(f"remark: {remark}", file=sys.stderr)
    if arguments.kernel_id is not None:
        from miopen_ir.passes.conv.conv_to_gemm import ConvToGemm

        # This refuses a phase that is not there, even if the IR is only to be printed.
        ConvToGemm().apply_to_clone(Context(), module)
    if verifies:
        from miopen_ir.runtime import open_device

        options = replace(options, device=open_device().target)
    if arguments.c or arguments.emit != "mlir":
        from miopen_ir.passes.pipeline import lower, lower_to_flat
        from miopen_ir.passes.remarks import listening

        run_passes = lower_to_flat if arguments.emit == "mlir" else lower
        with listening(lambda op, message: print(f"remark: {message}", file=sys.stderr)):
            run_passes(module, options)
    elif options.lookup is not None:
        from miopen_ir.passes.conv.affix_params import AffixParams

        # The next tool in a pipe does not have the tuning records, so their choice goes into the IR.
        AffixParams(options=options).apply(Context(), module)
    if not verifies or arguments.output != "-":
        write_whole(arguments.output, output.render(module, arguments))
    return _run_and_verify(module, options, arguments) if verifies else 0


def _run_and_verify(module: ModuleOp, options: Options, arguments: argparse.Namespace) -> int:
    from miopen_ir.verification.modules import check_module

    status = 0
    seed, repeat = gen_harness.seed_of(arguments), arguments.kernel_repeats
    for report in check_module(module, options, seed=seed, repeat=repeat):
        print(report)
        status = status if report.ok else FAILURE
    return status


def main(words: Sequence[str] | None = None) -> int:
    return run_tool(lambda: _run(sys.argv[1:] if words is None else words))


if __name__ == "__main__":
    sys.exit(main())
