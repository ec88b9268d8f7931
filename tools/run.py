"""miopen-run: lowers IR from any level, runs each function on a device, and checks it."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from miopen_ir.dialect.registry import make_context
from miopen_ir.syntax import Source, parse_module
from miopen_ir.tools import output
from miopen_ir.tools.cli import FAILURE, run_tool
from miopen_ir.tools.llvm_flags import LlvmStyleParser
from miopen_ir.tools.pass_runner import blaming

_EXAMPLE = """
    miopen-gen -p | miopen-run --verify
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
    options = output.with_tuning_records(output.compiler_options(arguments), arguments)
    source = Source.read(arguments.file)
    from miopen_ir.verification.modules import check_module

    all_ok = True
    with source.locating():
        module = parse_module(source, make_context())
        with blaming(module, "running"):
            settings = {"verify": arguments.verify, "repeat": arguments.repeat, "seed": arguments.seed}
            for report in check_module(module, options, **settings):
                print(report, flush=True)
                all_ok &= report.ok
    return 0 if all_ok else FAILURE


def main(words: Sequence[str] | None = None) -> int:
    return run_tool(lambda: _run(sys.argv[1:] if words is None else words))


if __name__ == "__main__":
    sys.exit(main())
