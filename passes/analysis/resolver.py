"""Composes a chain of views into one offset, and derives its bounds checks.

What else the chain holds is carried up beside the offset: the places that an epilogue reads, and the checks
that decide where a fill value shows. So all of them are functions of the topmost view's coordinates.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, MemRefType
from xdsl.ir import SSAValue

from miopen_ir.algebra import Access, Check, Expr, Var
from miopen_ir.algebra.access import checks_within, dimension_vars
from miopen_ir.dialect import types
from miopen_ir.dialect.fused import FillValueOp, FusedEpilogueOp
from miopen_ir.dialect.views import CastOp, EpilogueOp, TransformOp, ViewOp, WindowOp
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.scalar import Scalar
from miopen_ir.model.sizes import typical
from miopen_ir.passes.analysis.indices import Indices


@dataclass(frozen=True)
class Fill:
    """A read gives `value` where a check of `region` fails."""

    value: float
    region: Access


@dataclass(frozen=True)
class ResolvedEpilogue:
    """`formula` takes the value that is written and then `inputs`, which are views or scalars.

    `read_unless_zero` maps the position of an input to that of a scalar input, its factor. Where the factor
    is zero the input is not read, and counts as zero. That is how beta treats the old values.
    """

    formula: Scalar
    inputs: tuple[Resolved | SSAValue | Scalar, ...]
    written: DType
    read_unless_zero: Mapping[int, int]

    @property
    def views(self) -> list[Resolved]:
        return [view for view in self.inputs if isinstance(view, Resolved)]


@dataclass(frozen=True)
class Resolved:
    """A view in terms of its buffer. `access` gives the offset, as a function of `dims`."""

    buffer: SSAValue
    dims: Sequence[Var]
    access: Access
    casts: tuple[DType, ...] = ()
    fills: tuple[Fill, ...] = ()
    """From the buffer upwards. Where several apply, the last one wins."""
    epilogue: ResolvedEpilogue | None = None

    @property
    def dtype(self) -> DType:
        """The buffer's type. Under an epilogue it need not be the type of what is written."""
        return types.dtype_of(self.buffer)

    @property
    def accumulator(self) -> DType:
        """The type of the values that are loaded from the view, or stored to it."""
        return self.epilogue.written if self.epilogue else self.dtype.accumulator

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(dim.extent for dim in self.dims)

    @property
    def offset(self) -> Expr:
        return self.access.offset

    @property
    def expressions(self) -> list[Expr]:
        """All that an access has to compute: its offset and checks, and those of the epilogue's inputs."""
        views = [self, *(self.epilogue.views if self.epilogue else ())]
        return [value for view in views for value in view.access.expressions]

    def at_typical_sizes(self) -> Resolved:
        """What a cost model looks at: the view with a number in place of each run-time size."""
        dims = [Var(dim.name, 0, typical(dim.most)) for dim in self.dims]
        return replace(self, dims=dims, access=self.access.with_numbers(typical))

    def at(self, coordinates: Sequence[Expr]) -> Access:
        """The offset and the checks of one element."""
        inside = checks_within(coordinates, self.shape)
        return self.access.substitute(dict(zip(self.dims, coordinates)), inside)

    def placed(
        self, coordinates: Sequence[Expr], guards: Iterable[Check] = (), dims: Sequence[Var] = ()
    ) -> Resolved:
        """The view at `coordinates`, with all that is carried beside its offset.

        That is one element, unless the coordinates are functions of new `dims`.
        """
        inside = checks_within(coordinates, self.shape)
        return self._substituted(dict(zip(self.dims, coordinates)), [*guards, *inside], dims)

    def _substituted(
        self, values: Mapping[Var, Expr], guards: Sequence[Check] = (), dims: Sequence[Var] = ()
    ) -> Resolved:
        epilogue = self.epilogue
        if epilogue is not None:
            # An input gets no guards: where one fails, nothing is stored and its value does not matter.
            inputs = (x._substituted(values) if isinstance(x, Resolved) else x for x in epilogue.inputs)
            epilogue = replace(epilogue, inputs=tuple(inputs))
        fills = tuple(Fill(fill.value, fill.region.substitute(values, guards)) for fill in self.fills)
        return Resolved(
            self.buffer, dims, self.access.substitute(values, guards), self.casts, fills, epilogue
        )


class Resolver:
    def __init__(self) -> None:
        self.indices = Indices()
        self._resolved: dict[SSAValue, Resolved] = {}

    def resolve(self, view: SSAValue) -> Resolved:
        if (known := self._resolved.get(view)) is not None:
            return known
        pending = []
        while view not in self._resolved and isinstance(view.owner, ViewOp):
            pending.append(view.owner)
            view = view.owner.source
        if view not in self._resolved:
            dims = dimension_vars(types.shape_of(view))
            strides, offset = types.strides_of(view)
            address = Expr.sum(zip(map(Expr.of, dims), strides), offset)
            self._resolved[view] = Resolved(view, dims, Access((address,)))
        resolved = self._resolved[view]
        for op in reversed(pending):
            resolved = self._resolved[op.result] = self._through(op, resolved)
        return resolved

    def _through(self, op: ViewOp, below: Resolved) -> Resolved:
        """The view that `op` makes of `below`.

        Chains are composed from the buffer upwards. Each layer then divides plain variables, and the
        algebra simplifies those quotients and remainders better than ones of whole expressions.
        """
        if type(op) is TransformOp:
            for layer in op.layers:
                below = below.placed(
                    layer.access.coordinates, layer.access.checks, dimension_vars(layer.upper_shape)
                )
            return below
        if type(op) is WindowOp:
            dims = dimension_vars(types.shape_of(op.result))
            lower = self.indices.coordinates(op.coordinates, [Expr.of(dim) for dim in dims], op.symbols)
            return below.placed(lower, dims=dims)
        if isinstance(op, CastOp):
            return replace(below, casts=(*below.casts, op.dtype))
        if isinstance(op, FillValueOp):
            checks = () if below.fills else below.access.checks
            return replace(below, fills=(*below.fills, Fill(op.number, Access((), checks))))
        if isinstance(op, FusedEpilogueOp):
            inputs = tuple(map(self._input, op.inputs))
            return replace(
                below, epilogue=ResolvedEpilogue(op.formula, inputs, types.dtype_of(op.result), {})
            )
        assert isinstance(op, EpilogueOp)
        return replace(below, epilogue=self._fixed_epilogue(op, below))

    def _input(self, value: SSAValue) -> Resolved | SSAValue | Scalar:
        if isinstance(value.type, MemRefType):
            return self.resolve(value)
        # A constant of the function is no argument of its kernels, so it has to join their formulas.
        owner = value.owner
        if isinstance(owner, arith.ConstantOp) and isinstance(owner.value, FloatAttr | IntegerAttr):
            return scalar.constant(owner.value.value.data, types.dtype_of(value))
        return value

    def _fixed_epilogue(self, op: EpilogueOp, below: Resolved) -> ResolvedEpilogue:
        """Spells `miopen.epilogue` out: its vectors are read by channel, and beta reads the view below."""
        strides = packed_strides([below.shape[dim] for dim in op.channel_dims])
        channel = Expr.sum(zip((Expr.of(below.dims[dim]) for dim in op.channel_dims), strides))
        inputs = {name: self._input(value) for name, value in op.inputs.items()}
        for name, vector in inputs.items():
            if isinstance(vector, Resolved):
                inputs[name] = vector.placed([channel], dims=below.dims)
        read_unless_zero = {}
        if "beta" in inputs:
            read_unless_zero[len(inputs)] = list(inputs).index("beta")
            inputs["old"] = below
        written = below.accumulator
        formula = op.epilogue.formula(written, list(inputs))
        return ResolvedEpilogue(formula, tuple(inputs.values()), written, read_unless_zero)
