"""`miopen.shuffle` in C. What GCC and Clang have in common takes two vectors of the result's type."""

from __future__ import annotations

from collections.abc import Iterable

from miopen_ir.codegen.common_ops import shuffle_by_lanes
from miopen_ir.codegen.text import Helpers, Precedence
from miopen_ir.codegen.writer import KernelWriter
from miopen_ir.dialect.declarations import plain_list
from miopen_ir.dialect.flat import ShuffleOp
from miopen_ir.dialect.types import dtype_of, lanes_of


def shuffled(lanes: int, first: str, second: str, picks: Iterable[int]) -> str:
    """Picks from two vectors with lanes of 32 bits, which are counted through as one."""
    return f"shuffle({lanes}, {first}, {second}, {', '.join(map(str, picks))})"


def shuffled_narrow(helpers: Helpers, vector: str, first: str, second: str, picks: Iterable[int]) -> str:
    """The same for a `vector` of narrower integers. GCC wants picks that are as wide as its lanes."""
    helpers.define(
        "shuffle_narrow",
        [
            "#ifdef __clang__",
            "#define shuffle_narrow(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)",
            "#else",
            "#define shuffle_narrow(type, a, b, ...) __builtin_shuffle(a, b, (type){__VA_ARGS__})",
            "#endif",
        ],
    )
    return f"shuffle_narrow({vector}, {first}, {second}, {', '.join(map(str, picks))})"


def shuffle(writer: KernelWriter, op: ShuffleOp) -> None:
    lanes, picks = lanes_of(op.result), plain_list(op.picks)
    all_alike = all(source.type == op.result.type for source in op.sources)
    if lanes > 1 and all_alike and dtype_of(op.result).itemsize == 4:
        sources = [writer.use(source, Precedence.ATOM) for source in op.sources]
        writer.define(op.result, _two_at_a_time(sources, picks))
    else:
        shuffle_by_lanes(writer, op, "{vector}[{lane}]")


def _two_at_a_time(sources: list[str], picks: list[int]) -> str:
    """The first shuffle puts the lanes of two sources in their final places. Each later one adds a source."""
    lanes = len(picks)
    from_two = (pick if pick < 2 * lanes else 0 for pick in picks)
    code = shuffled(lanes, sources[0], sources[min(1, len(sources) - 1)], from_two)
    for index, source in enumerate(sources[2:], start=2):
        added = (lanes + pick % lanes if pick // lanes == index else lane for lane, pick in enumerate(picks))
        code = shuffled(lanes, code, source, added)
    return code
