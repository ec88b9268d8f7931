"""What to compute: shapes, layouts and types, checked on construction. Problems are hashable values."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import prod
from typing import Any, Self, TypeVar

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.epilogue import ACTIVATIONS as ACTIVATIONS
from miopen_ir.model.epilogue import BATCH_NORM_TENSORS as BATCH_NORM_TENSORS
from miopen_ir.model.epilogue import Epilogue as Epilogue
from miopen_ir.model.layout import Layout, Tensor
from miopen_ir.model.sizes import Size, typical

MAX_EXTENT = 2**40  # of one dimension
MAX_ELEMENTS = 2**56  # of a tensor or a GEMM operand, so that every offset fits in 64 bits
FILTERS = frozenset({"filter", "b"})  # the names of the operand that holds weights, in either kind of problem


class Direction(StrEnum):
    FORWARD = "forward"
    BACKWARD_DATA = "backward_data"
    BACKWARD_WEIGHT = "backward_weight"
    BACKWARD_BIAS = "backward_bias"


ProblemT = TypeVar("ProblemT", bound="ConvProblem | GemmProblem")
_RESULT_NAMES = dict(zip(Direction, ("output", "input", "filter", "bias")))


def changed(problem: ProblemT, **fields: Any) -> ProblemT:
    """`replace`, which is skipped if it would change nothing. A new problem has to be checked all over."""
    is_same = all(getattr(problem, name) == value for name, value in fields.items())
    return problem if is_same else replace(problem, **fields)


class _Problem:
    """What both kinds of problem share."""

    epilogue: Epilogue
    dtype: DType
    residual_layout: Layout
    filter_type: DType | None

    @property
    def tensors(self) -> dict[str, Tensor]:
        """The buffers by name, in the order of the function's arguments."""
        raise NotImplementedError

    @property
    def result(self) -> Tensor:
        return next(tensor for tensor in self.tensors.values() if tensor.written)

    def _with_epilogue(self, found: list[Tensor], channels: int) -> dict[str, Tensor]:
        """The tensors by name, followed by those that the epilogue reads."""
        result = next(tensor for tensor in found if tensor.written)
        found = found + self.epilogue.tensors(result.dtype, channels)
        if self.epilogue.residual:
            layout = self.residual_layout if self.residual_layout.order else Layout(result.layout.order)
            found.append(replace(result, name="residual", written=False, layout=layout))
        return {tensor.name: tensor for tensor in found}

    def _set_residual_layout(self) -> None:
        """The default, which is packed and in the result's order, is always spelled as the empty layout."""
        given = self.residual_layout
        layout = Layout.parse(given) if isinstance(given, str) else given
        self._set("residual_layout", Layout())
        if self.epilogue.residual and layout != Layout():
            layout = layout.completed("residual", self.result.dims)
            if layout != Layout(self.result.layout.order):
                self._set("residual_layout", layout)

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _set_integers(self, *names: str) -> None:
        """NumPy's integers would overflow, and lists have no hash: both become plain values."""

        def plain(value: Any) -> Any:
            if type(value) in (int, Size):
                return value
            nested = isinstance(value, Iterable) and not isinstance(value, str)
            return tuple(map(plain, value)) if nested else operator.index(value)

        for name in names:
            try:
                self._set(name, plain(getattr(self, name)))
            except TypeError:
                raise ArgumentError(f"{name} must be whole, but is {getattr(self, name)!r}") from None

    def _check_sizes(self, **sizes: int | Sequence[int]) -> None:
        for name, value in sizes.items():
            for size in value if isinstance(value, Sequence) else (value,):
                if size < 1 or typical(size) > MAX_EXTENT:
                    limit = "at least 1" if size < 1 else f"at most {MAX_EXTENT}"
                    raise ArgumentError(f"{name.replace('_', ' ')} must be {limit}, but is {value}")

    def operand_type(self, name: str) -> DType:
        """The filter, or B, that goes with bytes of either sign is i8, unless `filter_type` says u8."""
        if name in FILTERS and self.dtype.is_integer:
            return self.filter_type or DType.I8
        return self.dtype

    @property
    def result_type(self) -> DType:
        requantization = self.epilogue.requantization
        return requantization.result_type if requantization else self.dtype.result

    def _set_filter_type(self) -> None:
        """The default is always spelled as None."""
        given = self.filter_type and DType.parse(self.filter_type)
        self._set("filter_type", None)
        if given and given is not self.operand_type("filter"):
            if given is not DType.U8 or not self.dtype.is_integer:
                raise ArgumentError(f"a filter of {given} cannot go with data of {self.dtype}")
            self._set("filter_type", given)

    def _check_tensors(self) -> None:
        if self.dtype is DType.I32:
            raise ArgumentError("i32 is a result type; integer operands must be i8 or u8")
        self._set_filter_type()
        self.epilogue.check(self.dtype)
        self._set_residual_layout()
        for tensor in self.tensors.values():
            tensor.check()
            if max(typical(tensor.span), typical(prod(tensor.shape))) > MAX_ELEMENTS:
                raise ArgumentError(f"{tensor.name} of shape {tensor.shape} has more than 2**56 elements")


@dataclass(frozen=True, kw_only=True)
class ConvProblem(_Problem):
    """A convolution over one to three spatial axes. Sizes always describe the forward problem.

    Channels are totals over the groups. Empty `stride`, `dilation`, `padding` and layouts take the
    defaults. With `transposed`, the input is the transposed convolution's own, and the filter's `k` counts
    input channels and its `c` output channels, as in PyTorch. A cast rounds that operand before it is
    multiplied. `gemm_id` picks one phase of backward data. An empty `residual_layout` is the output's order.
    The batch and the input's sizes may be run-time sizes, which `model/open_problems.py` makes.
    """

    batch: int
    in_channels: int
    out_channels: int
    input_size: tuple[int, ...]
    filter_size: tuple[int, ...]
    stride: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    padding: tuple[tuple[int, int], ...] = ()
    groups: int = 1
    direction: Direction = Direction.FORWARD
    dtype: DType = DType.F32
    flip: bool = False
    transposed: bool = False
    output_padding: tuple[int, ...] = ()
    filter_layout: Layout = Layout()
    input_layout: Layout = Layout()
    output_layout: Layout = Layout()
    filter_cast: DType | None = None
    input_cast: DType | None = None
    output_cast: DType | None = None
    epilogue: Epilogue = Epilogue()
    gemm_id: int | None = None
    residual_layout: Layout = Layout()
    filter_type: DType | None = None

    def __post_init__(self) -> None:
        per_axis = ("input_size", "filter_size", "stride", "dilation", "padding", "output_padding")
        self._set_integers("batch", "in_channels", "out_channels", "groups", *per_axis)
        rank = len(self.input_size) if isinstance(self.input_size, tuple) else 1
        if not 1 <= rank <= 3:
            raise ArgumentError(f"a convolution has 1 to 3 spatial axes, not {rank}")
        if self.direction not in tuple(Direction):
            raise ArgumentError(f"unknown direction {self.direction!r}; choose {', '.join(Direction)}")
        self._set("direction", Direction(self.direction))
        self._set("dtype", DType.parse(self.dtype))
        for name, default in (("stride", 1), ("dilation", 1), ("output_padding", 0), ("padding", (0, 0))):
            self._set(name, getattr(self, name) or (default,) * rank)
        for name in per_axis:
            if not isinstance(getattr(self, name), tuple) or len(getattr(self, name)) != rank:
                raise ArgumentError(f"{name} {getattr(self, name)} does not fit {rank} spatial axes")
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in self.padding):
            raise ArgumentError(f"padding needs a (before, after) pair for each axis, but is {self.padding}")
        for name, dims in self._dims.items():
            layout = getattr(self, f"{name}_layout")
            layout = Layout.parse(layout) if isinstance(layout, str) else layout
            self._set(f"{name}_layout", layout.completed(name, dims))
            cast = getattr(self, f"{name}_cast")
            cast = DType.parse(cast) if cast else None
            if cast and (cast.is_integer or self.dtype.is_integer):
                raise ArgumentError(f"cannot cast the {self.dtype} {name} to {cast}: casts are for floats")
            # A cast that changes nothing, or is on a tensor that is not read, is no part of the problem.
            idle = cast in (self.dtype, DType.F32) or name not in self.operand_names
            self._set(f"{name}_cast", None if idle else cast)
        self._check()

    def _check(self) -> None:
        self._check_sizes(
            batch=self.batch,
            in_channels=self.in_channels,
            out_channels=self.out_channels,
            groups=self.groups,
            input_size=self.input_size,
            filter_size=self.filter_size,
            stride=self.stride,
            dilation=self.dilation,
        )
        for name, channels in (("input", self.in_channels), ("output", self.out_channels)):
            if channels % self.groups:
                raise ArgumentError(f"{self.groups} groups do not divide the {channels} {name} channels")
        if not all(0 <= amount <= MAX_EXTENT for pair in self.padding for amount in pair):
            raise ArgumentError(f"padding must be from 0 to {MAX_EXTENT}, but is {self.padding}")
        if any(self.output_padding) and not self.transposed:
            raise ArgumentError("output padding belongs to transposed convolutions only")
        for axis, name in enumerate(("depth", "height", "width")[-self.rank :]):
            self._check_axis(axis, name)
        epilogue = self.epilogue
        per_channel = epilogue.bias or epilogue.batch_norm
        if per_channel and self.direction in (Direction.BACKWARD_WEIGHT, Direction.BACKWARD_BIAS):
            raise ArgumentError(f"{self.direction} takes neither a bias nor batch norm")
        if epilogue.has_residual and self.direction is not Direction.FORWARD:
            raise ArgumentError(f"{self.direction} takes no residual; beta adds to what the result holds")
        if epilogue.requantization and (self.transposed or self.direction is not Direction.FORWARD):
            raise ArgumentError("only a forward convolution that is not transposed can be quantized")
        self._check_tensors()

    def _check_axis(self, axis: int, name: str) -> None:
        stride, dilation, extra = self.stride[axis], self.dilation[axis], self.output_padding[axis]
        if not 0 <= extra < max(stride, dilation):
            raise ArgumentError(
                f"output padding {extra} in {name} must be from 0 to below "
                f"the stride ({stride}) or the dilation ({dilation})"
            )
        if self.output_size[axis] < 1:
            before, after = self.padding[axis]
            raise ArgumentError(
                f"the output {name} would be {self.output_size[axis]}: input {self.input_size[axis]}, "
                f"padding {before}+{after}, filter {self.filter_size[axis]}, dilation {dilation}, "
                f"stride {stride}"
            )

    @property
    def rank(self) -> int:
        return len(self.input_size)

    @property
    def _dims(self) -> dict[str, str]:
        pixels, taps = "dhw"[-self.rank :], "zyx"[-self.rank :]
        return {"filter": "gkc" + taps, "input": "ngc" + pixels, "output": "ngk" + pixels}

    @property
    def output_size(self) -> tuple[int, ...]:
        sizes = []
        for axis, (size, stride) in enumerate(zip(self.input_size, self.stride)):
            reach = self.dilation[axis] * (self.filter_size[axis] - 1) + 1
            padding = sum(self.padding[axis])
            if self.transposed:
                sizes.append((size - 1) * stride + reach - padding + self.output_padding[axis])
            else:
                sizes.append((size + padding - reach) // stride + 1)
        return tuple(sizes)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """In PyTorch's order, as are the next two."""
        return (self.batch, self.in_channels, *self.input_size)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.batch, self.out_channels, *self.output_size)

    @property
    def filter_shape(self) -> tuple[int, ...]:
        if self.transposed:
            return (self.in_channels, self.out_channels // self.groups, *self.filter_size)
        return (self.out_channels, self.in_channels // self.groups, *self.filter_size)

    @property
    def result_name(self) -> str:
        return _RESULT_NAMES[self.direction]

    @property
    def operand_names(self) -> tuple[str, ...]:
        """The tensors that are multiplied, or for the bias gradient summed."""
        if self.direction is Direction.BACKWARD_BIAS:
            return ("output",)
        return tuple(name for name in self._dims if name != self.result_name)

    @property
    def flops(self) -> int:
        if self.direction is Direction.BACKWARD_BIAS:
            return prod(self.output_shape)
        pixels = self.input_size if self.transposed else self.output_size
        return 2 * self.batch * prod(pixels) * prod(self.filter_shape)

    def grouped_shape(self, name: str) -> tuple[int, ...]:
        """The shape of `filter`, `input` or `output`, with the groups as a dimension of their own."""
        first, second, *rest = getattr(self, f"{name}_shape")
        if name == "filter":
            return (self.groups, first // self.groups, second, *rest)
        return (first, self.groups, second // self.groups, *rest)

    @property
    def tensors(self) -> dict[str, Tensor]:
        found = []
        for name, dims in self._dims.items():
            written = name == self.result_name
            if written or name in self.operand_names:
                dtype = self.result_type if written else self.operand_type(name)
                layout = getattr(self, f"{name}_layout")
                found.append(Tensor(name, written, dtype, dims, self.grouped_shape(name), layout))
        if self.direction is Direction.BACKWARD_BIAS:
            found.append(Tensor("bias", True, self.dtype.result, "k", (self.out_channels,), Layout("k")))
        channels = self.in_channels if self.result_name == "input" else self.out_channels
        return self._with_epilogue(found, channels)

    def with_strides(self, strides: Mapping[str, Sequence[int]]) -> Self:
        """The same problem with these tensors at these strides, in elements and in PyTorch's order."""
        layouts = {}
        for name, given in strides.items():
            shaped_as = "output" if name == "residual" else name
            shape = self.grouped_shape(shaped_as)
            if len(given) != len(shape) - 1:
                raise ArgumentError(f"{name} has {len(shape) - 1} dimensions but {len(given)} strides")
            axis = 0 if name == "filter" else 1
            grouped = (*given[:axis], given[axis] * shape[axis + 1], *given[axis:])
            layouts[f"{name}_layout"] = Layout.of_strides(self._dims[shaped_as], shape, grouped)
        return changed(self, **layouts)


@dataclass(frozen=True, kw_only=True)
class GemmProblem(_Problem):
    """`c[g, m, n] = sum over k of a[g, m, k] * b[g, k, n]`. The epilogue's channel is n."""

    m: int
    n: int
    k: int
    batch: int = 1
    dtype: DType = DType.F32
    a_layout: Layout = Layout()
    b_layout: Layout = Layout()
    c_layout: Layout = Layout()
    epilogue: Epilogue = Epilogue()
    residual_layout: Layout = Layout()
    filter_type: DType | None = None

    def __post_init__(self) -> None:
        self._set_integers("m", "n", "k", "batch")
        self._set("dtype", DType.parse(self.dtype))
        for name, dims in _GEMM_DIMS.items():
            layout = getattr(self, f"{name}_layout")
            layout = Layout.parse(layout) if isinstance(layout, str) else layout
            self._set(f"{name}_layout", layout.completed(name, dims))
        self._check_sizes(m=self.m, n=self.n, k=self.k, batch=self.batch)
        self._check_tensors()

    @property
    def result_name(self) -> str:
        return "c"

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def tensors(self) -> dict[str, Tensor]:
        size = {"g": self.batch, "m": self.m, "n": self.n, "k": self.k}
        found = []
        for name, dims in _GEMM_DIMS.items():
            dtype = self.result_type if name == "c" else self.operand_type(name)
            shape = tuple(size[dim] for dim in dims)
            found.append(Tensor(name, name == "c", dtype, dims, shape, getattr(self, f"{name}_layout")))
        return self._with_epilogue(found, self.n)

    def with_strides(self, strides: Mapping[str, Sequence[int]]) -> Self:
        """The same problem with these tensors at these strides, in elements: batch, row, column."""
        tensors = self.tensors
        layouts = {
            f"{name}_layout": Layout.of_strides(tensors[name].dims, tensors[name].shape, given)
            for name, given in strides.items()
        }
        return replace(self, **layouts)  # type: ignore[arg-type]


_GEMM_DIMS = {"a": "gmk", "b": "gkn", "c": "gmn"}

Problem = ConvProblem | GemmProblem
