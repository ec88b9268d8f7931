"""OpenCL C's types, and its swizzles: `x.s20` is the vector of lanes 2 and 0 of `x`."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from miopen_ir.codegen.text import Precedence
from miopen_ir.codegen.writer import KernelWriter
from miopen_ir.dialect.declarations import plain_list
from miopen_ir.dialect.flat import ShuffleOp
from miopen_ir.dialect.kernel import VECTOR_WIDTHS
from miopen_ir.dialect.types import dtype_of, lanes_of
from miopen_ir.model.dtypes import DType

# Computing with narrow floats would need extensions, so they travel as their bits.
SCALAR_TYPES = {
    DType.F32: "float",
    DType.F16: "ushort",
    DType.BF16: "ushort",
    DType.FP8: "uchar",
    DType.BF8: "uchar",
    DType.I8: "char",
    DType.U8: "uchar",
    DType.I32: "int",
}

_Pick = tuple[SSAValue, int]  # a source, and one of its lanes


def vector_of(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"{scalar}{lanes}"


def swizzle(lanes: Sequence[int]) -> str:
    return ".s" + "".join(f"{lane:x}" for lane in lanes)


def shuffle(writer: KernelWriter, op: ShuffleOp) -> None:
    """Takes one swizzle of each source, joins them, and puts the lanes in order with another swizzle."""
    available = [(source, lane) for source in op.sources for lane in range(lanes_of(source))]
    picks = [available[pick] for pick in plain_list(op.picks)]
    by_source = {source: [lane for other, lane in picks if other is source] for source, _ in picks}
    lane_by_lane = [(source, [lane]) for source, lane in picks]
    _, items = writer.launch.extents
    if items > 1:
        # A GPU's lanes are registers, so this costs nothing. Swizzles that change a vector's width crash
        # Oclgrind's search for uninitialized values.
        writer.define(op.result, _joined(writer, op.result, lane_by_lane))
    elif all(len(lanes) in VECTOR_WIDTHS for lanes in by_source.values()):
        gathered = [(source, lane) for source, lanes in by_source.items() for lane in lanes]
        code = _joined(writer, op.result, list(by_source.items()))
        order = [gathered.index(pick) for pick in picks]
        in_order = order == sorted(set(order))
        writer.define(op.result, code if in_order else code + swizzle(order))
    # Otherwise a source gives a number of lanes, such as 5, for which there is no vector type.
    elif dtype_of(op.result).itemsize == 4 and all(lanes_of(source) > 1 for source in by_source):
        writer.define(op.result, _blended(writer, list(by_source), picks), Precedence.CHOICE)
    else:
        writer.define(op.result, _joined(writer, op.result, lane_by_lane))


def _joined(writer: KernelWriter, result: SSAValue, groups: Sequence[tuple[SSAValue, list[int]]]) -> str:
    """The given lanes of each source, side by side."""
    parts = []
    for source, lanes in groups:
        whole = writer.use(source, Precedence.ATOM)
        parts.append(whole if lanes_of(source) == 1 else whole + swizzle(lanes))
    return parts[0] if len(parts) == 1 else f"({writer.vector(result, parts)})"


def _blended(writer: KernelWriter, sources: Sequence[SSAValue], picks: Sequence[_Pick]) -> str:
    """Swizzles each source's lanes into their final places, and chooses among the sources with masks."""

    def placed(source: SSAValue) -> str:
        lanes = [lane if other is source else 0 for other, lane in picks]
        return writer.use(source, Precedence.ATOM) + swizzle(lanes)

    code = placed(sources[0])
    for source in sources[1:]:
        mask = ", ".join("-1" if other is source else "0" for other, _ in picks)
        code = f"(int{len(picks)})({mask}) ? {placed(source)} : {code}"
    return code
