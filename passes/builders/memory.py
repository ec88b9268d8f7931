"""Loads and stores on views as loads and stores on flat buffers.

The views here are placed: each stands for one element, or for one vector if its offset depends on the lane.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from miopen_ir.algebra import Access, Check, Expr
from miopen_ir.algebra.lanes import split_into_runs
from miopen_ir.dialect import types
from miopen_ir.dialect.flat import BufferAccessOp, BufferLoadOp, BufferPrefetchOp, BufferStoreOp, SelectOp
from miopen_ir.dialect.views import SplatOp
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import span
from miopen_ir.model.scalar import Scalar
from miopen_ir.passes.analysis.resolver import Resolved, ResolvedEpilogue
from miopen_ir.passes.analysis.traits import moves_with
from miopen_ir.passes.builders import words
from miopen_ir.passes.builders.arithmetic import Arithmetic, lane_variable, lanes_in
from miopen_ir.passes.builders.builder import Builder, flag
from miopen_ir.passes.builders.formulas import build_formula, converted, rounded_through

Flatten = Callable[[SSAValue], SSAValue]
"""Gives a buffer's flat form."""


class _Piece(NamedTuple):
    """The operands of one `buffer_load` or `buffer_store`."""

    offset: SSAValue
    stride: int
    clauses: dict[str, SSAValue]


@dataclass(frozen=True)
class Memory:
    """Builds the flat accesses for one load, store or prefetch, with its casts, fills and epilogue."""

    b: Builder
    arithmetic: Arithmetic
    flat: Flatten
    simplified: Callable[[Sequence[Check]], Sequence[Check]]
    """Gives the checks that are left to make at this place in the kernel."""
    branchless: bool = False
    """Whether all the conditions on a vector become masks."""

    def load(self, view: Resolved, lanes: int, name: str | None) -> SSAValue:
        return self._load(view, lanes, name, guards=())

    def store(self, value: SSAValue, view: Resolved) -> None:
        if view.epilogue is not None:
            value = self._through_epilogue(value, view, view.epilogue)
        value = converted(self.b, value, view.dtype)
        for piece in self._pieces(self._access(view), types.lanes_of(value)):
            op = BufferStoreOp.create(
                operands=[self.flat(view.buffer), piece.offset, value, *piece.clauses.values()],
                attributes=BufferAccessOp.attributes_for(piece.stride, list(piece.clauses)),
            )
            self.b.add(op)

    def prefetch(self, view: Resolved) -> None:
        """Prefetches the element, and each input of its epilogue that is as large as the view."""
        inputs = view.epilogue.views if view.epilogue else []
        streams = [view, *(other for other in inputs if moves_with(other, view))]
        for buffer, offset in dict.fromkeys((stream.buffer, _in_elements(stream)) for stream in streams):
            if not isinstance(buffer.owner, SplatOp):
                at = self.arithmetic.value(offset, name="at")
                self.b.add(BufferPrefetchOp.create(operands=[self.flat(buffer), at]))

    def _access(self, view: Resolved, guards: Sequence[Check] = ()) -> Access:
        checks = self.simplified([*guards, *view.access.checks])
        return Access((view.offset,), tuple(dict.fromkeys(checks)))

    def _pieces(self, access: Access, lanes: int) -> Iterator[_Piece]:
        """One access for each run of lanes, or one with an offset for each lane."""
        offset, arithmetic = access.offset, self.arithmetic
        arithmetic.may_reach(offset.least, offset.most)

        def clauses(*more: Check | None) -> dict[str, SSAValue]:
            checks = [*access.checks, *filter(None, more)]
            if not checks:
                return {}
            whole = [check for check in checks if lanes_in(check.value) == 1]
            if self.branchless and lanes > 1:
                whole = [check for check in whole if check in more]  # a run that is not there is skipped
            found = {
                "if": arithmetic.holds(whole),
                "mask": arithmetic.holds([check for check in checks if check not in whole], lanes),
            }
            return {name: value for name, value in found.items() if value is not None}

        if any(check.always_fails for check in access.checks):
            return
        runs = split_into_runs(offset, lane_variable(lanes))
        if runs is None:
            yield _Piece(arithmetic.value(offset, name="offsets"), 1, clauses())
        for run in runs or []:
            if run.stride is None:
                yield _Piece(arithmetic.value(run.start, name="offsets"), 1, clauses(run.member, run.exists))
                continue
            arithmetic.may_reach(
                run.start.least - abs(run.stride) * lanes, run.start.most + abs(run.stride) * lanes
            )
            start = arithmetic.value(run.start, name="at")
            yield _Piece(start, run.stride if lanes > 1 else 1, clauses(run.member, run.exists))

    def _load(
        self,
        view: Resolved,
        lanes: int,
        name: str | None,
        guards: Sequence[Check],
        only_if: SSAValue | None = None,
    ) -> SSAValue:
        """Memory is touched only where `guards` and `only_if` hold, as well as the view's own checks."""
        b, access = self.b, self._access(view, guards)
        if lanes > 1 and all(lanes_in(value) == 1 for value in access.expressions):
            return b.broadcast(self._load(view, 1, name, guards, only_if), lanes)
        fills = list(view.fills)
        if view.parts:
            assert view.packing is not None
            values = [self._load(part, lanes, name, guards, only_if) for part in view.parts]
            value = words.joined(b, values, view.dtype, view.packing)
        elif type(view.buffer.owner) is SplatOp:
            number = view.buffer.owner.value.value.data
            value = b.number(number, view.accumulator, lanes)
            value = self._filled(value, 0, access.checks) if number else value
        elif fills and view.dtype.is_integer and not view.packing:
            # The first fill shows wherever any check fails, so the load itself can give it.
            first, *fills = fills
            outside = converted(b, b.number(first.value, DType.I32, lanes), view.dtype)
            value = self._read(view, access, lanes, name, only_if, outside if first.value else None)
        else:
            value = self._read(view, access, lanes, name, only_if)
            if view.packing and view.unit is DType.I32:
                value = words.flipped(b, value, view.packing)
            elif view.packing:
                value = words.widened_pair(b, value, types.dtype_of(view.buffer))
        for cast in view.casts:
            value = rounded_through(b, value, cast)
        for fill in fills:
            value = self._filled(value, fill.value, self.simplified(fill.region.checks))
        return value

    def _read(
        self,
        view: Resolved,
        access: Access,
        lanes: int,
        name: str | None,
        only_if: SSAValue | None,
        outside: SSAValue | None = None,
    ) -> SSAValue:
        """Lanes that fail a check get `outside`, or zero."""
        b, value = self.b, outside
        for piece in self._pieces(access, lanes):
            is_whole = value is outside and not piece.clauses
            clauses = piece.clauses | ({} if value is None or is_whole else {"else": value})
            if only_if is not None:
                own = clauses.pop("if", None)
                clauses = {"if": only_if if own is None else b.value(arith.AndIOp(own, only_if))} | clauses
            op = BufferLoadOp.create(
                operands=[self.flat(view.buffer), piece.offset, *clauses.values()],
                result_types=[types.with_lanes(types.ELEMENT_TYPES[view.dtype], lanes)],
                attributes=BufferAccessOp.attributes_for(piece.stride, list(clauses)),
            )
            if view.unit:
                op.reinterpret = flag(True)
            value = b.value(op, name)
        wide = view.dtype.accumulator
        return b.number(0, wide, lanes) if value is None else converted(b, value, wide)

    def _filled(self, value: SSAValue, fill: float, checks: Sequence[Check]) -> SSAValue:
        """`value`, with `fill` in the lanes that fail a check."""
        lanes = types.lanes_of(value)
        for check in checks:
            outside = self.b.number(fill, types.dtype_of(value), lanes)
            if check.always_fails:
                return outside
            holds = self.arithmetic.holds([check], lanes if self.branchless else 1)
            assert holds is not None
            value = self.b.value(SelectOp(holds, value, outside))
        return value

    def _through_epilogue(self, value: SSAValue, target: Resolved, epilogue: ResolvedEpilogue) -> SSAValue:
        b, lanes = self.b, types.lanes_of(value)

        def input_value(position: int, lanes: int) -> SSAValue:
            source = epilogue.inputs[position]
            if isinstance(source, Scalar):
                return build_formula(b, source, [], 1)
            if isinstance(source, SSAValue):
                return source
            only_if = None
            if position in epilogue.read_unless_zero:
                factor = input_value(epilogue.read_unless_zero[position], 1)
                is_needed = scalar.compare("une", scalar.argument(0, types.dtype_of(factor)), 0)
                only_if = build_formula(b, is_needed, [factor], 1)
            name = "old" if source.buffer is target.buffer else source.buffer.name_hint
            return self._load(source, lanes, name, _guards(source, target), only_if)

        inputs = [input_value(position, lanes) for position in range(len(epilogue.inputs))]
        result = build_formula(b, epilogue.formula, [value, *inputs], lanes)
        result.name_hint = result.name_hint or "result"
        return result


def _in_elements(view: Resolved) -> Expr:
    """The view's offset in elements of its buffer, whatever unit it is read in."""
    return view.offset * (view.dtype.itemsize // types.dtype_of(view.buffer).itemsize)


def _guards(source: Resolved, target: Resolved) -> Sequence[Check]:
    """The extra checks for reading `source`, which is an input of the epilogue of a store to `target`.

    A lane that the store drops may hold any value. But its read must stay inside the buffer, and must not
    touch an element that another work-group is writing.
    """
    if source.buffer is target.buffer:
        return target.access.checks
    inside = Check(source.offset, span(types.shape_of(source.buffer), *types.strides_of(source.buffer)))
    if not inside.needed or isinstance(source.buffer.owner, SplatOp):
        return ()
    # A residual reuses the store's masks. A bias is better off without them, as its rows then share one load.
    return target.access.checks if moves_with(source, target) else [inside]
