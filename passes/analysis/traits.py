"""What a schedule needs to know about a GEMM's operands. It is all read off their addresses."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from math import prod

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr, Var
from miopen_ir.algebra.access import digit_boundaries
from miopen_ir.algebra.lanes import MAX_RUNS
from miopen_ir.dialect.gemm import ProductOp
from miopen_ir.model.dtypes import DType
from miopen_ir.model.sizes import constant_factor, is_dynamic, typical
from miopen_ir.model.target import CACHE_LINE_BYTES
from miopen_ir.passes.analysis.resolver import Resolved, Resolver
from miopen_ir.support.integers import ceil_div, round_up  # noqa: F401 (They were released in this module.)

AXES = {"a": "gkm", "b": "gkn", "c": "gmn"}
"""The axes of each operand, in the order of its dimensions. The keys are called the operands' roles."""

ACCUMULATOR_BYTES = 4
"""Sums and packed operands are f32 or i32, whatever type the operands have."""

# What a CPU core takes to load or store one vector, in cycles.
CYCLES_BY_STRIDE = {0: 1.0, 1: 1.0, -1: 2.0, 2: 3.0}  # These strides need at most a few shuffles.
STRIDED_CYCLES_PER_LANE = 1.2
MASKED_STRIDED_CYCLES_PER_LANE = 2.0
SCATTERED_CYCLES_PER_LANE = 3.0  # Each lane has an address and checks of its own.
MASK_CYCLES = 1.5


def free_axis(role: str) -> str:
    """The axis that the operand "a" or "b" shares only with the result: "m" or "n"."""
    return AXES[role][2]


@dataclass(frozen=True)
class Walk:
    """How an address moves along one dimension of a view: by `stride` for `run` steps, and then by a jump.

    It only guides choices, so a run-time size counts as its typical value here.
    """

    stride: int
    run: int
    extent: int
    checked: bool
    """Whether some bounds check depends on this dimension."""
    itemsize: int
    grain: int = 0
    """If the extent is a run-time size, the greatest number of which it is always a multiple."""
    loads: int = 1
    """The loads that fetch one element. A word whose values lie apart takes several."""

    @staticmethod
    def along(view: Resolved, dim: int) -> Walk:
        variable, extent = view.dims[dim], view.shape[dim]
        boundaries = digit_boundaries([view.offset, *view.pattern.coordinates], variable)
        run = min([*boundaries, extent], key=typical)
        checked = any(variable in check.value.variables for check in view.access.checks)
        others_at_zero = {other: Expr() for other in view.offset.variables - {variable}}
        place_in_run = Expr.of(Var("place", 0, run - 1))
        first_run = view.offset.substitute(others_at_zero).substitute({variable: place_in_run})
        if is_dynamic(*first_run.numbers()):  # A run may end sooner at other sizes, and its divisions stay.
            first_run = first_run.with_numbers(typical)
        return Walk(
            stride=sum(first_run.terms.values()),
            run=typical(run),
            extent=typical(extent),
            checked=checked,
            itemsize=view.dtype.itemsize,
            grain=constant_factor(extent) if is_dynamic(extent) else 0,
            loads=len(view.parts) or 1,
        )

    @property
    def varies(self) -> bool:
        return self.grain != 0

    @property
    def is_straight(self) -> bool:
        """Whether the address never jumps."""
        return self.run == self.extent

    def runs(self, lanes: int) -> float:
        """How many runs a vector touches, on average."""
        return 1 if self.is_straight or self.run % lanes == 0 else 1 + (lanes - 1) / self.run

    def vector_cycles(self, lanes: int) -> float:
        """Roughly what it costs a CPU to load or store one vector along this dimension."""
        runs = self.runs(lanes)
        if runs > MAX_RUNS - 1:
            return self.loads * SCATTERED_CYCLES_PER_LANE * lanes
        masked = self.checked or runs > 1
        per_lane = MASKED_STRIDED_CYCLES_PER_LANE if masked else STRIDED_CYCLES_PER_LANE
        one_run = CYCLES_BY_STRIDE.get(self.stride, lanes * per_lane)
        if abs(self.stride) * self.itemsize >= CACHE_LINE_BYTES:
            one_run += lanes  # Each lane lies in another cache line.
        if masked:
            one_run += MASK_CYCLES
        return self.loads * runs * one_run


@dataclass(frozen=True)
class Operand:
    view: Resolved
    """At typical sizes."""
    exact_view: Resolved
    """With its run-time sizes."""
    walks: dict[str, Walk]
    """By axis."""
    is_constant: bool
    """Whether it keeps its values from one run to the next, so that packing it ahead is free."""
    is_weights: bool
    """Whether it is constant or a convolution's filter. Only such an operand is worth packing ahead."""

    @staticmethod
    def of(view: Resolved, role: str, is_constant: bool, is_weights: bool) -> Operand:
        walks = {axis: Walk.along(view, dim) for dim, axis in enumerate(AXES[role])}
        at_typical_sizes = view.at_typical_sizes() if is_dynamic(*view.shape, view.offset.most) else view
        return Operand(at_typical_sizes, view, walks, is_constant, is_weights)

    @property
    def stored_bytes(self) -> int:
        """The bytes from its lowest address to its highest."""
        return (self.view.offset.high - self.view.offset.low + 1) * self.view.dtype.itemsize

    @property
    def has_residual(self) -> bool:
        """Whether a store to it also reads a tensor as large as itself, as for a residual or for beta."""
        inputs = self.view.epilogue.views if self.view.epilogue else ()
        return any(moves_with(source, self.view) for source in inputs)

    @property
    def spread(self) -> float:
        """The elements in memory for each one of the view: below 1 where taps overlap, above with gaps."""
        return self.stored_bytes / self.view.dtype.itemsize / prod(self.view.shape)

    @property
    def is_plain(self) -> bool:
        """Whether it can be multiplied as it is stored, with no check and no conversion."""
        view = self.view
        is_converted = view.casts or view.packing or view.dtype is not view.dtype.accumulator
        return not view.access.checks and not is_converted

    @property
    def signature(self) -> Hashable:
        view, has_epilogue = self.exact_view, self.view.epilogue is not None
        return (
            view.shape,
            view.dtype,
            view.accumulator,
            view.access,
            view.casts,
            has_epilogue,
            self.has_residual,
            self.is_constant,
            self.is_weights,
        )


@dataclass(frozen=True)
class Gemm:
    """A GEMM as the choice of parameters sees it."""

    sizes: dict[str, int]
    """By axis."""
    operands: dict[str, Operand]
    """By role."""

    @staticmethod
    def of(op: ProductOp, filter: SSAValue | None = None, constants: Collection[SSAValue] = ()) -> Gemm:
        """`filter` is the buffer of the convolution's filter, and `constants` are the constant buffers."""
        resolver, operands = Resolver(), {}
        for role, value in zip(AXES, op.operands):
            view = resolver.resolve(value)
            is_constant = role != "c" and view.buffer in constants
            is_filter = role != "c" and view.buffer is filter
            operands[role] = Operand.of(view, role, is_constant, is_constant or is_filter)
        return Gemm({axis: typical(size) for axis, size in op.sizes.items()}, operands)

    @property
    def signature(self) -> Hashable:
        """All that a cost model can see. Two GEMMs with equal signatures get the same parameters."""
        return tuple(self.sizes.items()), tuple(operand.signature for operand in self.operands.values())

    @property
    def accumulator(self) -> DType:
        return self.operands["c"].view.accumulator

    @property
    def multiplications(self) -> int:
        return prod(self.sizes.values())


def sums_bytes(sizes: dict[str, int]) -> int:
    """The size of a GEMM's sums, which is also the scratch that each part of a split K takes."""
    return ACCUMULATOR_BYTES * sizes["g"] * sizes["m"] * sizes["n"]


def moves_with(source: Resolved, target: Resolved) -> bool:
    """Whether an epilogue's input varies with every coordinate of the target, as a residual does."""
    return source.offset.variables >= target.offset.variables


def stored_extent(c: Resolved, dim: int) -> int:
    """The extent of a result along `dim` without its padding. Stores past it are dropped."""
    tails = [check.extent for check in c.access.checks if check.value == Expr.of(c.dims[dim])]
    return min([*tails, c.shape[dim]], key=typical)
