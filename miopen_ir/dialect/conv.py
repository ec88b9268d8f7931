"""The convolution level."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import verify_target_attributes
from miopen_ir.dialect.views import verify_product_types, verify_readable, verify_writable
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import Layout
from miopen_ir.model.problem import ConvProblem, Direction

TENSORS = ("filter", "input", "output")
SUFFIXES = {"filter": "", "input": "i", "output": "o"}


class ConvOp(IRDLOperation):
    """A convolution, or one of its gradients. The operands are the same in all three directions.

    Layouts name each operand's dimensions in order; `k` and `c` count per group, and `g` may be left out.
    `padding` holds before and after for each axis, or one number for both. `flip` reverses the filter.
    `gemm_id` picks one phase of backward data. `output_padding` is a transposed convolution's: the input
    is that much larger than the filter reaches. `arch`, `num_cu` and `perf_config` guide the choice of
    `params`.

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
    assembly_format = (
        "`(` $filter `,` $input `,` $output `)` attr-dict "
        "`:` type($filter) `,` type($input) `,` type($output)"
    )

    @property
    def tensors(self) -> dict[str, SSAValue]:
        return dict(zip(TENSORS, self.operands))

    @property
    def written(self) -> str:
        return dict(zip(Direction, reversed(TENSORS)))[self.DIRECTION]

    def dimension_names(self, tensor: str) -> list[str]:
        pixels, taps = "dhw"[-self.RANK :], "zyx"[-self.RANK :]
        letters = {"filter": "gkc" + taps, "input": "ngc" + pixels, "output": "ngk" + pixels}[tensor]
        wanted = [letter + SUFFIXES[tensor] for letter in letters]
        names = types.get_strings(self, f"{tensor}_layout")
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

    def per_axis(self, name: str, default: int = 1) -> tuple[int, ...]:
        values = types.get_ints(self, name) if name in self.attributes else [default] * self.RANK
        if len(values) != self.RANK:
            raise VerifyException(f"'{name}' needs {self.RANK} values, but has {len(values)}")
        return tuple(values)

    @property
    def padding(self) -> tuple[tuple[int, int], ...]:
        values = types.get_ints(self, "padding") if "padding" in self.attributes else [0] * self.RANK
        if len(values) == self.RANK:
            return tuple(zip(values, values))
        if len(values) != 2 * self.RANK:
            raise VerifyException(f"'padding' needs {2 * self.RANK} values, but has {len(values)}")
        return tuple(zip(values[::2], values[1::2]))

    @property
    def flip(self) -> bool:
        spelled = {"true": True, "false": False}.get(str(self.attributes.get("flip")))
        return types.has_flag(self, "flip") if spelled is None else spelled

    def geometry(self) -> ConvProblem:
        """The problem that the operands' shapes and the attributes describe, with packed tensors."""
        size = {"g": 1, "gi": 1, "go": 1} | {
            n: s for tensor in TENSORS for n, s in self.sizes(tensor).items()
        }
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
                input_size=tuple(size[axis + "i"] for axis in "dhw"[-self.RANK :]),
                filter_size=tuple(size[axis] for axis in "zyx"[-self.RANK :]),
                stride=self.per_axis("strides"),
                dilation=self.per_axis("dilations"),
                padding=self.padding,
                direction=self.DIRECTION,
                dtype=types.dtype_of(read),
                flip=self.flip,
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
            self.dimension_names(tensor)
            (verify_readable if tensor in read else verify_writable)(self.tensors[tensor], f"the {tensor}")
        verify_target_attributes(self)
        types.get_int(self, "gemm_id")
        if all(map(types.is_static, self.operands)):
            self._verify_output_size(self.geometry())

    def _verify_output_size(self, problem: ConvProblem) -> None:
        extras = self.per_axis("output_padding", 0)
        for axis, letter in enumerate("dhw"[-self.RANK :]):
            actual = self.sizes("output")[letter + "o"]
            wanted = problem.output_size[axis] - max(extras[axis], 0) // problem.stride[axis]
            if actual != wanted or actual < 1:
                before, after = problem.padding[axis]
                raise VerifyException(
                    f"the output's '{letter}o' is {actual}, but input {problem.input_size[axis]}, "
                    f"padding {before}+{after}, filter {problem.filter_size[axis]}, "
                    f"dilation {problem.dilation[axis]} and stride {problem.stride[axis]} give {wanted}"
                )


def _define(rank: int, direction: Direction, suffix: str) -> type[ConvOp]:
    members = {
        "name": f"miopen.conv{rank}d{suffix}",
        "RANK": rank,
        "DIRECTION": direction,
        "__doc__": ConvOp.__doc__,
        "__module__": __name__,
        "__annotations__": {"RANK": ClassVar[int], "DIRECTION": ClassVar[Direction]},
    }
    return irdl_op_definition(type(f"Conv{rank}d{suffix.title().replace('_', '')}Op", (ConvOp,), members))


CONV_OPS = {
    (rank, direction): _define(rank, direction, suffix)
    for rank in (1, 2, 3)
    for direction, suffix in zip(Direction, ("", "_bwd_data", "_bwd_weight"))
}
