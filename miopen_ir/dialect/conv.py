"""The convolution level."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, IntegerAttr, MemRefType, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import attr_def, irdl_op_definition, operand_def, opt_attr_def
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import ScheduledOp
from miopen_ir.dialect.declarations import (
    BOOLEAN,
    FLAG,
    FLAG_COMPLAINT,
    INTEGER,
    INTEGERS,
    STRINGS,
    Expected,
    plain_list,
)
from miopen_ir.dialect.views import verify_product_types, verify_readable, verify_writable
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import Layout
from miopen_ir.model.problem import ConvProblem, Direction

TENSORS = ("filter", "input", "output")
# A tensor's suffix ends the names of its dimensions: "hi" is the input's height, and "ho" the output's.
SUFFIXES = {"filter": "", "input": "i", "output": "o"}
# A direction's suffix ends the name of its op.
DIRECTION_SUFFIXES = {
    Direction.FORWARD: "",
    Direction.BACKWARD_DATA: "_bwd_data",
    Direction.BACKWARD_WEIGHT: "_bwd_weight",
    Direction.BACKWARD_BIAS: "_bwd_bias",
}
# The bias gradient has no op of its own: it is a GEMM from the start.
_WRITTEN = {
    Direction.FORWARD: "output",
    Direction.BACKWARD_DATA: "input",
    Direction.BACKWARD_WEIGHT: "filter",
}

_FLIPPED = (UnitAttr(), BoolAttr.from_bool(True))  # Both `flip` and `flip = true` turn it on.
_FLAG_OR_BOOLEAN = Expected(
    "a flag, true or false",
    Attribute,
    lambda found: FLAG.accepts(found) or BOOLEAN.accepts(found),
    FLAG_COMPLAINT,
)


class ConvOp(ScheduledOp):
    """A convolution, or one of its gradients. The operands are the same in all three directions.

    The forward op writes the output, backward data writes the input, and backward weights writes the filter.
    In the layouts, `k` and `c` count the channels of one group, and the group dimension may be left out.

        miopen.conv2d(%filter, %input, %output) {
          filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
          output_layout = ["no", "go", "ko", "ho", "wo"],
          strides = [1, 1], dilations = [1, 1], padding = [0, 0, 0, 0]
        } : memref<1x8x4x3x3xf32>, memref<2x1x4x6x6xf32>, memref<2x1x8x4x4xf32>
    """

    RANK: ClassVar[int]
    DIRECTION: ClassVar[Direction]

    filter = operand_def(MemRefType)
    input = operand_def(MemRefType)
    output = operand_def(MemRefType)

    filter_layout = attr_def(STRINGS)
    """The filter's dimensions in order: `g`, `k`, `c` and the taps `z`, `y`, `x`."""
    input_layout = attr_def(STRINGS)
    """The input's dimensions in order: `ni`, `gi`, `ci` and the pixels `di`, `hi`, `wi`."""
    output_layout = attr_def(STRINGS)
    """The output's dimensions in order: `no`, `go`, `ko` and the pixels `do`, `ho`, `wo`."""
    strides = opt_attr_def(INTEGERS)
    """One for each spatial axis. The default is 1."""
    dilations = opt_attr_def(INTEGERS)
    """One for each spatial axis. The default is 1."""
    padding = opt_attr_def(INTEGERS)
    """The zeros before and after each spatial axis, or one number an axis for both. The default is 0."""
    output_padding = opt_attr_def(INTEGERS)
    """For a transposed convolution: how much larger the input is, on each axis, than the filter reaches."""
    flip = opt_attr_def(_FLAG_OR_BOOLEAN)
    """Reverses the filter's taps, which makes the op a true convolution instead of a cross-correlation."""
    gemm_id = opt_attr_def(INTEGER)
    """For backward data: compute only this stride phase, and leave the other pixels as they are."""

    assembly_format = (
        "`(` $filter `,` $input `,` $output `)` attr-dict "
        "`:` type($filter) `,` type($input) `,` type($output)"
    )

    @classmethod
    def pixel_letters(cls) -> str:
        """The spatial axes of the input and the output: "hw" in 2-D."""
        return "dhw"[-cls.RANK :]

    @classmethod
    def tap_letters(cls) -> str:
        """The spatial axes of the filter: "yx" in 2-D."""
        return "zyx"[-cls.RANK :]

    @property
    def tensors(self) -> dict[str, SSAValue]:
        return dict(zip(TENSORS, self.operands))

    @property
    def written(self) -> str:
        """The name of the tensor that the op writes."""
        return _WRITTEN[self.DIRECTION]

    def dimension_names(self, tensor: str) -> list[str]:
        pixels, taps = self.pixel_letters(), self.tap_letters()
        letters = {"filter": "gkc" + taps, "input": "ngc" + pixels, "output": "ngk" + pixels}[tensor]
        wanted = [letter + SUFFIXES[tensor] for letter in letters]
        names = plain_list(getattr(self, f"{tensor}_layout"))
        if sorted(names) not in (sorted(wanted), sorted(name for name in wanted if name[0] != "g")):
            raise VerifyException(f"{tensor}_layout must be an order of {wanted}, but is {names}")
        rank = len(types.shape_of(self.tensors[tensor]))
        if len(names) != rank:
            raise VerifyException(
                f"{tensor}_layout names {len(names)} dimensions, but the {tensor} has {rank}"
            )
        return names

    def sizes(self, tensor: str) -> dict[str, int]:
        return dict(zip(self.dimension_names(tensor), types.shape_of(self.tensors[tensor])))

    def _per_axis(self, name: str, given: ArrayAttr[IntegerAttr] | None, default: int) -> tuple[int, ...]:
        values = [default] * self.RANK if given is None else plain_list(given)
        if len(values) != self.RANK:
            raise VerifyException(f"'{name}' needs {self.RANK} values, but has {len(values)}")
        return tuple(values)

    def _padding_pairs(self) -> tuple[tuple[int, int], ...]:
        values = [0] * self.RANK if self.padding is None else plain_list(self.padding)
        if len(values) == self.RANK:
            return tuple(zip(values, values))
        if len(values) != 2 * self.RANK:
            raise VerifyException(f"'padding' needs {2 * self.RANK} values, but has {len(values)}")
        return tuple(zip(values[::2], values[1::2]))

    def axes(self) -> list[tuple[int, int, int]]:
        """The stride, the dilation and the whole padding of each spatial axis."""
        strides = self._per_axis("strides", self.strides, default=1)
        dilations = self._per_axis("dilations", self.dilations, default=1)
        if min(*strides, *dilations) < 1:
            raise VerifyException(
                f"strides and dilations must be at least 1, but are {strides} and {dilations}"
            )
        return list(zip(strides, dilations, map(sum, self._padding_pairs())))

    def geometry(self) -> ConvProblem:
        """The problem that the operands' shapes and the attributes describe, with packed tensors."""
        size = {"g": 1, "gi": 1, "go": 1}  # A layout may leave the group dimension out.
        for tensor in TENSORS:
            size |= self.sizes(tensor)
        for one, other in (("g", "gi"), ("g", "go"), ("c", "ci"), ("k", "ko"), ("ni", "no")):
            if size[one] != size[other]:
                raise VerifyException(
                    f"'{one}' is {size[one]}, but '{other}' is {size[other]}; they must agree"
                )
        orders = {tensor: "".join(name[0] for name in self.dimension_names(tensor)) for tensor in TENSORS}
        read = next(value for tensor, value in self.tensors.items() if tensor != self.written)
        try:
            return ConvProblem(
                batch=size["ni"],
                in_channels=size["c"] * size["g"],
                out_channels=size["k"] * size["g"],
                groups=size["g"],
                input_size=tuple(size[axis + "i"] for axis in self.pixel_letters()),
                filter_size=tuple(size[axis] for axis in self.tap_letters()),
                stride=self._per_axis("strides", self.strides, default=1),
                dilation=self._per_axis("dilations", self.dilations, default=1),
                padding=self._padding_pairs(),
                direction=self.DIRECTION,
                dtype=types.dtype_of(read),
                flip=self.flip in _FLIPPED,
                filter_layout=Layout(orders["filter"]),
                input_layout=Layout(orders["input"]),
                output_layout=Layout(orders["output"]),
            )
        except ArgumentError as error:
            raise VerifyException(str(error)) from None

    def verify_(self) -> None:
        read = [tensor for tensor in TENSORS if tensor != self.written]
        verify_product_types(*(self.tensors[tensor] for tensor in (*read, self.written)))
        for tensor in TENSORS:
            self.dimension_names(tensor)  # This refuses a wrong layout.
            verify_access = verify_readable if tensor in read else verify_writable
            verify_access(self.tensors[tensor], f"the {tensor}")
        if all(map(types.has_sizes, self.operands)):
            self._verify_output_size(self.geometry())

    def _verify_output_size(self, problem: ConvProblem) -> None:
        extras = self._per_axis("output_padding", self.output_padding, default=0)
        for axis, letter in enumerate(self.pixel_letters()):
            actual = self.sizes("output")[letter + "o"]
            wanted = problem.output_size[axis] - max(extras[axis], 0) // problem.stride[axis]
            if actual != wanted or actual < 1:
                before, after = problem.padding[axis]
                raise VerifyException(
                    f"the output's '{letter}o' is {actual}, but input {problem.input_size[axis]}, "
                    f"padding {before}+{after}, filter {problem.filter_size[axis]}, "
                    f"dilation {problem.dilation[axis]} and stride {problem.stride[axis]} give {wanted}"
                )


def _define(rank: int, direction: Direction) -> type[ConvOp]:
    """The ops differ in nothing but their rank and direction, so their classes are made here."""
    suffix = DIRECTION_SUFFIXES[direction]
    members = {
        "name": f"miopen.conv{rank}d{suffix}",
        "RANK": rank,
        "DIRECTION": direction,
        "__doc__": ConvOp.__doc__,
        "__module__": __name__,
        "__annotations__": {"RANK": ClassVar[int], "DIRECTION": ClassVar[Direction]},
    }
    return irdl_op_definition(type(f"Conv{rank}d{suffix.title().replace('_', '')}Op", (ConvOp,), members))


CONV_OPS = {(rank, direction): _define(rank, direction) for rank in (1, 2, 3) for direction in _WRITTEN}
