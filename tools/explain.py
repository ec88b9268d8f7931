"""miopen-explain: what a chain of transforms does."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.levels import Level, is_foreign_computation, level_of, level_within
from miopen_ir.errors import ArgumentError
from miopen_ir.explain.chain import Chain
from miopen_ir.explain.finding import Group, find_groups
from miopen_ir.explain.language import is_chain, parse_chain
from miopen_ir.explain.picture import draw
from miopen_ir.explain.report import describe_chain, describe_group, describe_point
from miopen_ir.model.options import Options
from miopen_ir.passes.pipeline import remaining_passes
from miopen_ir.support.files import same_file, write_whole
from miopen_ir.syntax import Source
from miopen_ir.tools import output
from miopen_ir.tools.cli import run_tool
from miopen_ir.tools.gen import read_request
from miopen_ir.tools.llvm_flags import LlvmStyleParser
from miopen_ir.tools.reading import add_shape_flag, module_of, read_source

_EXAMPLE = """
    miopen-explain '[c:2, h:5] | pad h 1 1 | embed h -> y:3*1, ho:5*1 | merge k = c, y' --at k=3,ho=0
    miopen-explain --conv-config 'conv -n 1 -c 2 -H 4 -W 4 -k 8 -y 3 -x 3 -p 1 -q 1 -F 1' --svg chain.svg
    miopen-gen -p | miopen-explain - --view input
"""


@dataclass(frozen=True)
class _View:
    """One chain, with the number that the output and --view know it by, and its role in its op."""

    number: int
    group: Group
    role: str

    @property
    def chain(self) -> Chain:
        return self.group.chains[self.role]

    def __str__(self) -> str:
        heading = f"view {self.number}: {self.chain.name}"
        return f"{heading}, as {self.role}" if self.role else heading


def _make_parser() -> LlvmStyleParser:
    parser = LlvmStyleParser(
        "miopen-explain",
        "Shows a view's layers, address, bounds checks, vector lengths and padding. Needs no device.",
        _EXAMPLE,
        usage="miopen-explain (CHAIN | FILE | --conv-config STRING) [flags]",
    )
    parser.add_argument(
        "input", nargs="?", metavar="CHAIN | FILE", help="IR, an ONNX model or a chain; - is stdin"
    )
    parser.add_argument(
        "--conv-config", metavar="STRING", help="miopen-gen's flags, or a MIOpenDriver command"
    )
    parser.add_argument(
        "--level", choices=("gemm", "gridwise"), help="lower this far first; convolutions go to gridwise"
    )
    parser.add_argument(
        "--view", metavar="WHICH", help="only the view of this number, or those of this buffer"
    )
    parser.add_argument("--at", metavar="POINT", help="follow `3,0` or `k=3,ho=0` down to the buffer")
    parser.add_argument("--svg", metavar="FILE", help="draw the longest chain; - is stdout")
    add_shape_flag(parser)
    output.add_compiler_flags(parser)
    return parser


def _read_groups(arguments: argparse.Namespace) -> list[Group]:
    options = output.compiler_options(arguments)
    if arguments.conv_config is not None:
        _, problems, configured = read_request(["--conv-config", arguments.conv_config])
        # Flags typed on this command line replace those inside --conv-config.
        typed = {f.name: value for f in fields(options) if (value := getattr(options, f.name)) != f.default}
        options = replace(configured, **typed)
        level = arguments.level or "gridwise"
        return [group for problem in problems for group in _groups_in(build_module(problem), level, options)]
    given = arguments.input
    source = Source(given, "<chain>") if _is_typed_chain(given) else read_source(given, arguments.svg)
    if source.name == "<chain>" or is_chain(source.text):
        return [Group({"": parse_chain(source)})]
    module = module_of(source, dict(arguments.shape))
    with source.locating():
        groups = _groups_in(module, arguments.level, options)
    if not groups:
        raise ArgumentError(f"{source.name} has no convolution, GEMM or transform to explain")
    return groups


def _is_typed_chain(word: str) -> bool:
    """Whether the argument is a chain itself, and not the name of a file."""
    try:
        return (is_chain(word) or "|" in word) and not Path(word).exists()
    except OSError:  # The word is too long to be a file's name.
        return True


def _groups_in(module: ModuleOp, level: str | None, options: Options) -> list[Group]:
    """Lowers the module to `level` and finds its chains. Without a level, GEMMs stay as they are."""
    above_gemms = (Level.TENSOR, Level.CONVOLUTION)
    if level or any(is_foreign_computation(op) or level_of(op) in above_gemms for op in module.walk()):
        for step in remaining_passes(module, options):
            if level_within(module) >= Level[(level or "gridwise").upper()]:
                break
            step.apply(Context(), module)
    return find_groups(module)


def _choose(groups: Sequence[Group], which: str | None) -> list[_View]:
    pairs = ((group, role) for group in groups for role in group.chains)
    views = [_View(number, group, role) for number, (group, role) in enumerate(pairs, 1)]
    chosen = [view for view in views if which in (None, str(view.number), view.chain.name)]
    if not views:
        raise ArgumentError("there is no view to explain")
    if not chosen:
        names = ", ".join(dict.fromkeys(view.chain.name for view in views))
        raise ArgumentError(
            f"there is no view {which!r}; give a number up to {len(views)}, or one of {names}"
        )
    return chosen


def _read_point(text: str, parser: LlvmStyleParser) -> dict[str, int] | list[int]:
    words = [re.fullmatch(r"\s*(?:([^=]+?)\s*=\s*)?(-?[0-9]{1,20})\s*", word) for word in text.split(",")]
    names = [word[1] for word in words if word and word[1]]
    is_each_named_once = len(set(names)) == len(words)
    if not all(words) or (names and not is_each_named_once):
        parser.error(f"--at takes numbers, as in 3,0, or each name once, as in k=3,ho=0; not {text!r}")
    numbers = [int(word[2]) for word in words if word]
    return dict(zip(names, numbers)) if names else numbers


def _place(point: dict[str, int] | list[int], chain: Chain) -> list[int]:
    """A coordinate for each dimension of the view. Those left out of a named point are 0."""
    top = chain.top
    if isinstance(point, dict):
        # gemmK also finds gemmKPad, since whether an axis is padded depends on the tiles.
        named = {name if name in top.names else name + "Pad": at for name, at in point.items()}
        if unknown := [name for name in named if name not in top.names]:
            raise ArgumentError(f"--at names {unknown[0].removesuffix('Pad')!r}, but the view is {top}")
        point = [named.get(name, 0) for name in top.names]
    if len(point) != len(top.shape):
        raise ArgumentError(f"--at gives {len(point)} coordinates, but the view is {top}")
    for name, at, size in zip(top.names, point, top.shape):
        if not 0 <= at < size:
            raise ArgumentError(f"--at puts {name} at {at}, outside the view {top}")
    return point


def _follow(views: Sequence[_View], point: dict[str, int] | list[int]) -> Iterator[str]:
    """Follows the point in each view that has it. If none has, the error is that of the longest chain."""
    placed = []
    for view in views:
        try:
            placed.append((view, _place(point, view.chain)))
        except ArgumentError:
            continue
    if not placed:
        longest = _longest(views)
        placed.append((longest, _place(point, longest.chain)))
    for view, coordinates in placed:
        yield "\n".join([str(view), *describe_point(view.chain, coordinates)])


def _describe(views: Sequence[_View]) -> Iterator[str]:
    for before, view in zip([None, *views], views):
        if view.group.title and (before is None or before.group is not view.group):
            yield "\n".join(describe_group(view.group))
        yield "\n".join([str(view), *describe_chain(view.chain)])


def _longest(views: Sequence[_View]) -> _View:
    return max(views, key=lambda view: len(view.chain.layers))


def _run(words: Sequence[str]) -> int:
    parser = _make_parser()
    arguments = parser.parse(words)
    if (arguments.input is None) == (arguments.conv_config is None):
        parser.error("give one of a chain, a file, - or --conv-config")
    if arguments.svg and arguments.input not in (None, "-") and same_file(arguments.svg, arguments.input):
        parser.error("--svg would overwrite the input")
    point = None if arguments.at is None else _read_point(arguments.at, parser)
    views = _choose(_read_groups(arguments), arguments.view)
    paragraphs = list(_describe(views) if point is None else _follow(views, point))
    if arguments.svg is not None:
        write_whole(arguments.svg, draw(_longest(views).chain))
    if arguments.svg != "-":
        write_whole("-", "\n\n".join(paragraphs) + "\n")
    return 0


def main(words: Sequence[str] | None = None) -> int:
    return run_tool(lambda: _run(sys.argv[1:] if words is None else words))


if __name__ == "__main__":
    sys.exit(main())
