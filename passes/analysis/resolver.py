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
from miopen_ir.algebra.lanes import shared_by_lanes
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.fused import FillValueOp, FusedEpilogueOp
from miopen_ir.dialect.kernel import AllocOp, MemorySpace
from miopen_ir.dialect.views import CastOp, EpilogueOp, SplatOp, TransformOp, ViewOp, WindowOp
from miopen_ir.dialect.words import WordsOp, shape_in_words
from miopen_ir.errors import ArgumentError
from miopen_ir.instructions import Packing
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.scalar import Scalar
from miopen_ir.model.sizes import divides, typical
from miopen_ir.passes.analysis.indices import Indices

_NO_ACCESS = Access(())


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

    def after(self, first: ResolvedEpilogue) -> ResolvedEpilogue:
        """One epilogue that applies `first` and then this one. The inputs of `first` come last."""

        def moved(node: Scalar) -> Scalar:
            is_input = node.op == scalar.ARGUMENT and node.detail
            return replace(node, detail=int(node.detail or 0) + len(self.inputs)) if is_input else node

        value = scalar.rewritten(first.formula, moved)
        formula = scalar.rewritten(
            self.formula, lambda node: value if node.op == scalar.ARGUMENT and not node.detail else node
        )
        return ResolvedEpilogue(formula, (*self.inputs, *first.inputs), first.written, self.read_unless_zero)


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
    unit: DType | None = None
    """The type in which the buffer is read, if that is not its own. The offset then counts such elements."""
    packing: Packing | None = None
    """Set if the view shows words that still have to be put together, widened or flipped after the load."""
    parts: tuple[Resolved, ...] = ()
    """The values of a word, if each has to be read by itself. `access` is then that of the first."""
    pattern: Access = _NO_ACCESS
    """With `parts`, the access to the unpacked view at the same coordinates. Nothing is read there. It shows
    the periods with which the parts repeat: under a 3x3 filter, every ninth word has the same taps."""

    @property
    def dtype(self) -> DType:
        """The buffer's type. Under an epilogue it need not be the type of what is written."""
        return self.unit or types.dtype_of(self.buffer)

    @property
    def accumulator(self) -> DType:
        """The type of the values that are loaded from the view, or stored to it."""
        if self.packing:
            return DType.I32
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
        return [value for view in views for value in view.access.expressions] + self.pattern.expressions

    def at_typical_sizes(self) -> Resolved:
        """What a cost model looks at: the view with a number in place of each run-time size."""
        dims = [Var(dim.name, 0, typical(dim.most)) for dim in self.dims]
        access, pattern = self.access.with_numbers(typical), self.pattern.with_numbers(typical)
        return replace(self, dims=dims, access=access, pattern=pattern)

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
        access = self.access.substitute(values, guards)
        parts = tuple(part._substituted(values, guards, dims) for part in self.parts)
        pattern = self.pattern.substitute(values) if parts else self.pattern
        return Resolved(
            self.buffer, dims, access, self.casts, fills, epilogue, self.unit, self.packing, parts, pattern
        )


def in_words(view: Resolved, packing: Packing) -> Resolved:
    """What `miopen.words` makes of a G x K x N view."""
    if view.dtype is DType.F16:
        if view.casts or any(fill.value for fill in view.fills) or type(view.buffer.owner) is SplatOp:
            raise ArgumentError("words of f16 hold the bits that are in memory, so they take no cast or fill")
        view = replace(view, unit=DType.BF16)
    dims = dimension_vars(shape_in_words(view.shape, packing))
    plane, word, column = map(Expr.of, dims)

    def value_at(position: Expr | int) -> Resolved:
        return view.placed([plane, word * packing.count + position, column], dims=dims)

    position = Var("position", 0, packing.count - 1)
    words = _read_at_once(value_at(Expr.of(position)), position, packing)
    if words is None:
        parts = tuple(map(value_at, range(packing.count)))
        pattern = view.at([plane, word, column])
        words = Resolved(
            view.buffer, dims, parts[0].access, unit=view.unit, packing=packing, parts=parts, pattern=pattern
        )
    # Padding that is added above this view reads as zero, and not as a flipped zero.
    return replace(words, fills=(*words.fills, Fill(0, Access(())))) if packing.flipped else words


def _read_at_once(values: Resolved, position: Var, packing: Packing) -> Resolved | None:
    """The words, if one load can fetch the `values` of each: they are neighbours, and share all checks."""
    count, dtype = packing.count, values.dtype
    # There is no integer type of 16 bits, so two bytes are read as a bf16, whose widening keeps its bits.
    unit_by_bytes = {4: DType.I32, 2: DType.BF16}
    unit = unit_by_bytes.get(count * dtype.itemsize) if count > 1 else None
    start = values.offset - Expr.of(position)
    are_neighbours = position not in start.variables and start % count == Expr()
    has_float_fill = not dtype.is_integer and any(fill.value for fill in values.fills)
    if unit is None or not are_neighbours or values.casts or has_float_fill or not _may_reinterpret(values):
        return None

    def shared(access: Access) -> tuple[Check, ...]:
        return tuple(_counting_words(shared_by_lanes(check, position), count) for check in access.checks)

    access = Access((start // count,), shared(values.access))
    if any(position in check.value.variables for check in access.checks):
        return None
    fills = tuple(
        Fill(packing.repeated(int(fill.value)), Access((), shared(fill.region))) for fill in values.fills
    )
    is_ready = unit is DType.I32 and not packing.flipped
    return Resolved(
        values.buffer, values.dims, access, fills=fills, unit=unit, packing=None if is_ready else packing
    )


def _may_reinterpret(view: Resolved) -> bool:
    """C lets a kernel read what it has written as another type only if it wrote bytes.

    A private buffer must also keep its type, or it could not live in registers.
    """
    owner = view.buffer.owner
    if type(owner) is AllocOp:
        return view.dtype.itemsize == 1 and plain(owner.space) == MemorySpace.LOCAL
    return type(owner) is not SplatOp


def _counting_words(check: Check, count: int) -> Check:
    """A check that moves in steps of `count` values, restated in words, so that a vector can share it."""
    if check.value % count == Expr() and divides(count, check.extent):
        return Check(check.value // count, check.extent // count, check.name)
    return check


class Resolver:
    """Turns views into `Resolved`, and remembers them. One serves a whole pass."""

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
        if type(op) is WordsOp:
            return in_words(below, op.packing)
        if isinstance(op, CastOp):
            return replace(below, casts=(*below.casts, op.dtype))
        if isinstance(op, FillValueOp):
            checks = () if below.fills else below.access.checks
            return replace(below, fills=(*below.fills, Fill(op.number, Access((), checks))))
        if isinstance(op, FusedEpilogueOp):
            inputs = tuple(map(self._input, op.inputs))
            own = ResolvedEpilogue(op.formula, inputs, types.dtype_of(op.result), {})
            return replace(below, epilogue=below.epilogue.after(own) if below.epilogue else own)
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
