"""Composes a chain of views into one offset, and derives its bounds checks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from miopen_ir.algebra import Access, Check, Expr, Var
from miopen_ir.algebra.access import dimension_vars
from miopen_ir.dialect import types
from miopen_ir.dialect.views import CastOp, EpilogueOp, TransformOp, ViewOp, WindowOp
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import packed_strides
from miopen_ir.passes.analysis.indices import Indices


@dataclass(frozen=True)
class Resolved:
    """A view in terms of its buffer. `access` gives the offset and the epilogue's channel."""

    buffer: SSAValue
    dims: Sequence[Var]
    access: Access
    casts: tuple[DType, ...] = ()
    epilogue: EpilogueOp | None = None

    @property
    def dtype(self) -> DType:
        return types.dtype_of(self.buffer)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(dim.high + 1 for dim in self.dims)

    @property
    def offset(self) -> Expr:
        return self.access.coordinates[0]

    def at(self, coordinates: Sequence[Expr], guards: Iterable[Check] = ()) -> Access:
        inside = map(Check, coordinates, self.shape)
        return self.access.substitute(dict(zip(self.dims, coordinates)), [*guards, *inside])


class Resolver:
    def __init__(self) -> None:
        self.indices = Indices()
        self._resolved: dict[SSAValue, Resolved] = {}

    def resolve(self, view: SSAValue) -> Resolved:
        pending = []
        while view not in self._resolved and isinstance(view.owner, ViewOp):
            pending.append(view.owner)
            view = view.owner.source
        if view not in self._resolved:
            dims = dimension_vars(types.shape_of(view))
            strides, offset = types.strides_of(view)
            address = Expr.sum(zip(map(Expr.of, dims), strides), offset)
            self._resolved[view] = Resolved(view, dims, Access((address, Expr())))
        resolved = self._resolved[view]
        for op in reversed(pending):
            resolved = self._resolved[op.result] = self._through(op, resolved)
        return resolved

    def _through(self, op: ViewOp, below: Resolved) -> Resolved:
        """Working upwards, each layer sees plain variables, whose digits fuse best."""
        if isinstance(op, TransformOp):
            for layer in op.layers:
                dims = dimension_vars(layer.upper_shape)
                lower = layer.apply([Expr.of(dim) for dim in dims])
                below = replace(below, dims=dims, access=below.at(lower, layer.checks(lower)))
            return below
        if isinstance(op, WindowOp):
            dims = dimension_vars(types.shape_of(op.result))
            lower = self.indices.coordinates(op.coordinates, [Expr.of(dim) for dim in dims], op.symbols)
            return replace(below, dims=dims, access=below.at(lower))
        if isinstance(op, CastOp):
            return replace(below, casts=(*below.casts, op.dtype))
        assert isinstance(op, EpilogueOp)
        strides = packed_strides([below.shape[dim] for dim in op.channel_dims])
        channel = Expr.sum(zip((Expr.of(below.dims[dim]) for dim in op.channel_dims), strides))
        return replace(below, access=Access((below.offset, channel), below.access.checks), epilogue=op)
