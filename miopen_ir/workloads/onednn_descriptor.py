"""How oneDNN writes down a convolution, both in benchdnn's files and in its verbose logs.

A descriptor such as `g1mb2ic16oc16_ih13oh13kh3sh1dh0ph1_n"name"` has the groups, the batch, the channels,
and for each axis the input, output, kernel, stride, dilation (0 is dense) and the padding before the data.
The direction, the types and the layouts are written beside it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import ConvProblem, Direction
from miopen_ir.workloads.command import DIRECTION_BITS
from miopen_ir.workloads.command_text import describe
from miopen_ir.workloads.findings import Finding, Found, Note
from miopen_ir.workloads.flags import Values, shorten
from miopen_ir.workloads.grammars import grammar

# A pattern for one size of a descriptor, such as `ih13`.
SIZE = r"(?:(?:g|mb|ic|oc|[iokspd][dhw])-?[0-9]+_*)"

_NO_AXIS = "-"  # Stands for the height of a 1-D problem, which is listed with a height of 1.
# From the axes that a descriptor names to those that the problem's axes take their sizes from.
_AXES = {"d": "ddd", "h": "hh", "w": _NO_AXIS + "w", "hw": "hw", "dhw": "dhw"}
_TYPES = {"f32": DType.F32, "f16": DType.F16, "bf16": DType.BF16, "s8": DType.I8, "u8": DType.I8}
_CHANNELS_LAST = frozenset(["axb", "acb", "acdb", "acdeb", "nxc", "nwc", "nhwc", "ndhwc"])


@dataclass(frozen=True)
class Usage:
    """What oneDNN says about a convolution beside its descriptor, in oneDNN's own names."""

    direction: Direction
    bias: bool
    types: tuple[str, ...]  # Of the input, the filter and the output.
    input_tag: str = "any"  # A tag names a layout.
    output_tag: str = "any"
    batch: int = 0  # 0 keeps the descriptor's.


def findings_for(number: int, problem: ConvProblem, usage: Usage, name: str = "") -> Iterator[Finding]:
    """The command that runs a descriptor's problem in this way, and a warning if its result type differs."""
    types = dict(zip(("input", "filter", "output"), usage.types))
    result_type = types.pop(replace(problem, direction=usage.direction).result_name)
    dtypes = {_TYPES.get(operand) for operand in types.values()}
    dtype = dtypes.pop()
    if dtypes or dtype is None:
        raise ArgumentError(
            f"the types '{shorten(':'.join(usage.types))}' are not supported: "
            "both operands must be f32, f16, bf16 or 8-bit integers"
        )
    if result_type != ("s32" if dtype.is_integer else str(dtype)):
        message = f"the result type {shorten(result_type)} is not kept: {dtype} operands give {dtype.result}"
        yield Note.warning(number, message)
    values: Values = {
        "forw": DIRECTION_BITS[usage.direction],
        "bias": usage.bias and usage.direction is not Direction.BACKWARD_DATA,
        "batchsize": usage.batch or problem.batch,
    }
    # Blocked layouts read as the default one. So does the filter's, which oneDNN repacks as it likes.
    for flag, tag in (("in_layout", usage.input_tag), ("out_layout", usage.output_tag)):
        if tag in _CHANNELS_LAST:
            values[flag] = "NHWC"
    yield Found(number, replace(describe(problem), dtype=dtype).updated(values), name)


def read_descriptor(text: str, transposed: bool = False) -> tuple[ConvProblem, str]:
    """The forward fp32 problem that a descriptor gives, and its name."""
    sizes, name = _parse(text)
    named_axes = "".join(axis for axis in "dhw" if any(key + axis in sizes for key in "iokspd"))
    if not named_axes:
        raise ArgumentError("the descriptor has no spatial sizes, such as ih and kh")
    if named_axes not in _AXES:
        raise ArgumentError("a descriptor with d and one of h and w needs the other too")
    sizes |= {"i" + _NO_AXIS: 1, "k" + _NO_AXIS: 1}
    for key in ["ic", "oc", *(kind + axis for axis in _AXES[named_axes] for kind in "ik")]:
        if key not in sizes:
            raise ArgumentError(f"the descriptor has no {key}")
    axes = [_Axis.of(sizes, axis) for axis in _AXES[named_axes]]
    for axis in axes:
        if not transposed and axis.is_surely_transposed():
            raise ArgumentError(
                f"o{axis.name}{axis.output} from i{axis.name}{axis.input} is the size of a transposed "
                "convolution: put --deconv in front of it"
            )
    borders = [axis.padding(transposed) for axis in axes]
    problem = ConvProblem(
        batch=sizes.get("mb", 2),
        groups=sizes.get("g", 1),
        in_channels=sizes["ic"],
        out_channels=sizes["oc"],
        input_size=tuple(axis.input for axis in axes),
        filter_size=tuple(axis.kernel for axis in axes),
        stride=tuple(axis.stride for axis in axes),
        dilation=tuple(axis.dilation for axis in axes),
        padding=tuple((before, max(after, 0)) for before, after in borders),
        transposed=transposed,
        output_padding=tuple(max(-after, 0) if transposed else 0 for _, after in borders),
    )
    for axis, size in zip(axes, problem.output_size):
        if axis.output not in (None, size):
            raise ArgumentError(f"o{axis.name} is {axis.output}, but the other sizes give at least {size}")
    return problem, name


def _parse(text: str) -> tuple[dict[str, int], str]:
    """The sizes by their keys, and the name."""
    from lark import Tree, UnexpectedInput

    try:
        parts = grammar("benchdnn").parse(text).children
    except UnexpectedInput as error:
        rest = text[error.pos_in_stream or 0 :]
        raise ArgumentError(f"cannot read the descriptor from '{shorten(rest)}' on") from None
    sizes, name = {}, ""
    for part in parts:
        if isinstance(part, Tree):
            key, value = part.children
            sizes[str(key)] = int(str(value))
        else:
            name = part.removeprefix("n").replace('"', "")
    return sizes, name


@dataclass(frozen=True)
class _Axis:
    """One spatial axis of a descriptor. `output` and `before`, the padding, are None if it omits them."""

    name: str
    input: int
    output: int | None
    kernel: int
    stride: int
    dilation: int
    before: int | None

    @staticmethod
    def of(sizes: dict[str, int], name: str) -> _Axis:
        return _Axis(
            name=name,
            input=sizes["i" + name],
            output=sizes.get("o" + name),
            kernel=sizes["k" + name],
            stride=sizes.get("s" + name, 1),
            dilation=sizes.get("d" + name, 0) + 1,
            before=sizes.get("p" + name),
        )

    @property
    def reach(self) -> int:
        """How many pixels the dilated kernel spans."""
        return (self.kernel - 1) * self.dilation + 1

    def padding(self, transposed: bool) -> tuple[int, int]:
        """The padding before and after the data. The latter follows from the output, and may be negative."""
        if self.output is None:
            return self.before or 0, self.before or 0
        strided, padded = (self.input, self.output) if transposed else (self.output, self.input)
        total = (strided - 1) * self.stride + self.reach - padded
        before = max(total, 0) // 2 if self.before is None else self.before
        return before, total - before

    def is_surely_transposed(self) -> bool:
        """Whether the output fits a transposed convolution, and is too large for any sensible forward one."""
        if self.output is None or self.output <= self.input:
            return False
        _, after = self.padding(transposed=False)
        last_output_is_all_padding = after >= self.reach and after > (self.before or 0)
        _, transposed_after = self.padding(transposed=True)
        return last_output_is_all_padding and -transposed_after < max(self.stride, self.dilation)
