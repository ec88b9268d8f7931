"""Recognizes a sum of products as a matrix product or a convolution, from how its loops index the factors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.ir import SSAValue

from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.frontends.importing.indexing import Linear, Order, Read, along
from miopen_ir.frontends.importing.loop_nest import LoopNest
from miopen_ir.frontends.importing.transposed import transposed_conv
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar

MAX_SPATIAL_AXES = 3


@dataclass(frozen=True)
class _Window:
    """A dimension of the input that is indexed by `pixel * stride + tap * dilation + start`."""

    dim: int
    pixel: int
    tap: int
    stride: int
    dilation: int
    start: int


@dataclass(frozen=True)
class _Roles:
    """The loops of `output += input * filter`, by which of the three they index."""

    input: Read
    filter: Read
    groups: list[int]  # all three
    batch: list[int]  # the input and the output
    out_channels: list[int]  # the filter and the output
    in_channels: list[int]  # the input and the filter
    windows: list[_Window]


def as_product(nest: LoopNest, term: Scalar, order: Order, dtype: DType) -> SSAValue | None:
    """The sum of `term` over the loops that `order` lacks, or None if it is no such product."""
    if term.op in ("arith.extf", "arith.extsi") and term.operands[0].op == "arith.mulf":
        term = term.operands[0]
    if term.op not in ("arith.mulf", "arith.muli"):
        return None
    if any(len(scalar.used_arguments(factor)) != 1 for factor in term.operands):
        return None
    left, right = (_factor(nest, factor) for factor in term.operands)
    if dtype_of(left.tensor) is not dtype_of(right.tensor):
        assert isinstance(term.type, DType)
        left, right = (Read(nest.builder.convert(x.tensor, term.type), x.indices) for x in (left, right))
    roles = _roles(nest.sizes, left, right, order) or _roles(nest.sizes, right, left, order)
    if roles is None:
        return None
    product = _convolution(nest, roles, dtype) if roles.windows else _matmul(nest, roles, dtype)
    return product.view(nest.builder, nest.sizes, order)


def _factor(nest: LoopNest, factor: Scalar) -> Read:
    """What the factor does to its one operand, such as subtracting a zero point, is done beforehand.

    Widening is the exception, because a product widens its operands itself.
    """
    (position,) = scalar.used_arguments(factor)
    read = nest.reads[position]
    if factor.op in ("arith.extf", "arith.extsi") and isinstance(factor.operands[0].type, DType):
        factor = factor.operands[0]
    if factor.op == scalar.ARGUMENT:
        return read
    mapped = nest.builder.map(lambda x: scalar.substitute(factor, [x] * len(nest.reads)), read.tensor)
    return Read(mapped, read.indices)


def _roles(sizes: Sequence[int], input: Read, filter: Read, order: Order) -> _Roles | None:
    if any(len(index.factors) > 1 for index in filter.indices):
        return None
    windows = []
    for dim, (factors, start) in enumerate(input.indices):
        if len(factors) < 2:
            continue
        pixels = [loop for loop in factors if loop in order and loop not in filter.loops]
        taps = [loop for loop in factors if loop not in order and loop in filter.loops]
        if (len(factors), len(pixels), len(taps)) != (2, 1, 1) or min(factors.values()) < 1:
            return None
        windows.append(_Window(dim, pixels[0], taps[0], factors[pixels[0]], factors[taps[0]], start))
    if len(windows) > MAX_SPATIAL_AXES or len(set(input.loops)) < len(input.loops):
        return None

    sliding = [loop for window in windows for loop in (window.pixel, window.tap)]
    others = [loop for loop in dict.fromkeys([*input.loops, *filter.loops]) if loop not in sliding]

    def indexing(*wanted: bool) -> list[int]:
        return [
            loop for loop in others if (loop in input.loops, loop in filter.loops, loop in order) == wanted
        ]

    groups, batch = indexing(True, True, True), indexing(True, False, True)
    out_channels, in_channels = indexing(False, True, True), indexing(True, True, False)
    placed = {*sliding, *groups, *batch, *out_channels, *in_channels}
    if any(size != 1 and loop not in placed for loop, size in enumerate(sizes)):
        return None
    # A row's dot product with another fills one element of a tile, so a reduction does it better.
    if not windows and not batch and not out_channels:
        return None
    return _Roles(input, filter, groups, batch, out_channels, in_channels, windows)


def _merged(nest: LoopNest, read: Read, dims: Sequence[Sequence[int]], sizes: Sequence[int] = ()) -> SSAValue:
    """What is read, as a tensor in which each dimension merges the given loops."""
    sizes = sizes or nest.sizes
    view = read.view(nest.builder, sizes, [loop for loops in dims for loop in loops])
    return nest.builder.reshape(view, [prod(sizes[loop] for loop in loops) for loops in dims])


def _unmerged(nest: LoopNest, tensor: SSAValue, loops: Sequence[int]) -> Read:
    split = nest.builder.reshape(tensor, [nest.sizes[loop] for loop in loops])
    return Read(split, [along(loop) for loop in loops])


def _matmul(nest: LoopNest, roles: _Roles, dtype: DType) -> Read:
    a = _merged(nest, roles.input, [roles.groups, roles.batch, roles.in_channels])
    b = _merged(nest, roles.filter, [roles.groups, roles.in_channels, roles.out_channels])
    return _unmerged(
        nest, nest.builder.matmul(a, b, dtype), [*roles.groups, *roles.batch, *roles.out_channels]
    )


def _convolution(nest: LoopNest, roles: _Roles, dtype: DType) -> Read:
    result = _as_transposed(nest, roles, dtype)
    if result is None:
        lengths = [_input_length(nest, roles, window) for window in roles.windows]
        taps = [[window.tap] for window in roles.windows]
        result = nest.builder.conv(
            _image(nest, roles, roles.input.tensor, lengths),
            _merged(nest, roles.filter, [roles.groups + roles.out_channels, roles.in_channels, *taps]),
            strides=[window.stride for window in roles.windows],
            dilations=[window.dilation for window in roles.windows],
            padding=[(0, 0)] * len(roles.windows),
            groups=prod(nest.sizes[loop] for loop in roles.groups),
            dtype=dtype,
        )
    pixels = [window.pixel for window in roles.windows]
    return _unmerged(nest, result, [*roles.batch, *roles.groups, *roles.out_channels, *pixels])


def _input_length(nest: LoopNest, roles: _Roles, window: _Window) -> int:
    """How much of the input to take. Spare pixels at the end stay, unless they would give another output."""
    reach = (nest.sizes[window.tap] - 1) * window.dilation + 1
    needed = (nest.sizes[window.pixel] - 1) * window.stride + reach
    available = shape_of(roles.input.tensor)[window.dim] - window.start
    return available if needed <= available < needed + window.stride else needed


def _image(nest: LoopNest, roles: _Roles, tensor: SSAValue, lengths: Sequence[int]) -> SSAValue:
    """`tensor`, which is laid out as the input, as (N, C, *lengths)."""
    sizes, indices = list(nest.sizes), list(roles.input.indices)
    for window, length in zip(roles.windows, lengths):
        sizes[window.pixel] = length
        indices[window.dim] = Linear({window.pixel: 1}, window.start)
    pixels = [[window.pixel] for window in roles.windows]
    return _merged(
        nest, Read(tensor, indices), [roles.batch, roles.groups + roles.in_channels, *pixels], sizes
    )


def _as_transposed(nest: LoopNest, roles: _Roles, dtype: DType) -> SSAValue | None:
    """An input that is spread out among zeros makes a transposed convolution, which skips the zeros."""
    spread = nest.importer.spreads.get(roles.input.tensor)
    if spread is None or any(window.stride > 1 or window.start for window in roles.windows):
        return None
    dense, spread_out = shape_of(spread.source), shape_of(roles.input.tensor)
    spatial = [window.dim for window in roles.windows]
    if any(dense[dim] != spread_out[dim] for dim in range(len(dense)) if dim not in spatial):
        return None
    taps = [[window.tap] for window in roles.windows]
    filter = _merged(nest, roles.filter, [roles.groups + roles.in_channels, roles.out_channels, *taps])
    sizes = shape_of(filter)
    flipped = nest.builder.slice(filter, [*map(range, sizes[:2]), *(range(size)[::-1] for size in sizes[2:])])
    return transposed_conv(
        nest.builder,
        _image(nest, roles, spread.source, [dense[dim] for dim in spatial]),
        flipped,
        strides=[spread.strides[dim] for dim in spatial],
        dilations=[window.dilation for window in roles.windows],
        starts=[(nest.sizes[w.tap] - 1) * w.dilation - spread.offsets[w.dim] for w in roles.windows],
        lengths=[nest.sizes[window.pixel] for window in roles.windows],
        groups=prod(nest.sizes[loop] for loop in roles.groups),
        dtype=dtype,
    )
