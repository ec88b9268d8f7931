"""What a schedule needs to know about a view, read off its address. No layout is known by name."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr, Var
from miopen_ir.algebra.access import digit_boundaries
from miopen_ir.algebra.lanes import MAX_RUNS
from miopen_ir.dialect.gemm import ProductOp
from miopen_ir.model.dtypes import DType
from miopen_ir.passes.analysis.resolver import Resolved, Resolver

AXES = {"a": "gkm", "b": "gkn", "c": "gmn"}
CACHE_LINE = 64


@dataclass(frozen=True)
class Walk:
    """Going along one dimension, the address moves by `stride` for `run` steps and then jumps."""

    stride: int
    run: int
    extent: int
    checked: bool  # some bounds check depends on this dimension
    itemsize: int

    @staticmethod
    def along(view: Resolved, dim: int) -> Walk:
        variable, extent = view.dims[dim], view.shape[dim]
        run = min([extent, *digit_boundaries([view.offset], variable)])
        checked = any(variable in check.value.variables for check in view.access.checks)
        at_origin = view.offset.substitute({other: Expr() for other in view.offset.variables - {variable}})
        stride = at_origin.substitute({variable: Expr.of(Var("place", 0, run - 1))}).terms
        return Walk(sum(stride.values()), run, extent, checked, view.dtype.itemsize)

    @property
    def is_straight(self) -> bool:
        return self.run == self.extent

    def runs(self, lanes: int) -> float:
        """How many runs a vector touches, on average."""
        return 1 if self.is_straight or self.run % lanes == 0 else 1 + (lanes - 1) / self.run

    def vector_cycles(self, lanes: int) -> float:
        """Roughly what it costs to load or store one vector along this dimension."""
        if self.runs(lanes) > MAX_RUNS - 1:
            return 3.0 * lanes
        masked = self.checked or self.runs(lanes) > 1
        one_run = {0: 1.0, 1: 1.0, -1: 2.0, 2: 3.0}.get(self.stride, lanes * (2.0 if masked else 1.2))
        if abs(self.stride) * self.itemsize >= CACHE_LINE:
            one_run += lanes
        return self.runs(lanes) * (one_run + 1.5 * masked)


@dataclass(frozen=True)
class Operand:
    view: Resolved
    walks: dict[str, Walk]  # by axis
    is_filter: bool

    @property
    def stored_bytes(self) -> int:
        """From its lowest address to its highest."""
        return (self.view.offset.high - self.view.offset.low + 1) * self.view.dtype.itemsize

    @property
    def spread(self) -> float:
        """Elements in memory for each one of the view: below 1 where taps overlap, and above with gaps."""
        return self.stored_bytes / self.view.dtype.itemsize / prod(self.view.shape)

    @property
    def is_plain(self) -> bool:
        """Whether it can be multiplied as it is stored, with no check and no conversion."""
        view = self.view
        return not view.access.checks and not view.casts and view.dtype is view.dtype.accumulator


@dataclass(frozen=True)
class Gemm:
    """A GEMM as the choice of parameters sees it."""

    sizes: dict[str, int]
    operands: dict[str, Operand]  # a, b and c

    @staticmethod
    def of(op: ProductOp, filter: SSAValue | None = None) -> Gemm:
        resolver, operands = Resolver(), {}
        for (name, axes), value in zip(AXES.items(), op.operands):
            view = resolver.resolve(value)
            walks = {axis: Walk.along(view, dim) for dim, axis in enumerate(axes)}
            operands[name] = Operand(view, walks, name != "c" and view.buffer is filter)
        return Gemm(op.sizes, operands)

    @property
    def accumulator(self) -> DType:
        return self.operands["c"].view.dtype.accumulator

    @property
    def multiplications(self) -> int:
        return self.sizes["g"] * self.sizes["m"] * self.sizes["n"] * self.sizes["k"]


def stored_extent(c: Resolved, dim: int) -> int:
    """Every store from here to the end of the dimension is dropped."""
    tails = [check.extent for check in c.access.checks if check.value == Expr.of(c.dims[dim])]
    return min([c.shape[dim], *tails])


def ceil_div(amount: int, step: int) -> int:
    return -(-amount // step)


def round_up(amount: int, step: int) -> int:
    return ceil_div(amount, step) * step
