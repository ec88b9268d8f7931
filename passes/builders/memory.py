"""Loads and stores on views as loads and stores on flat buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import SSAValue

from miopen_ir.algebra import Access, Check
from miopen_ir.algebra.lanes import split_into_runs
from miopen_ir.dialect import types
from miopen_ir.dialect.flat import BufferAccessOp, BufferLoadOp, BufferStoreOp, ConvertOp, MathOp, SelectOp
from miopen_ir.dialect.views import SplatOp
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import BATCH_NORM_TENSORS
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.builders.arithmetic import Arithmetic, lane_variable, lanes_in
from miopen_ir.passes.builders.builder import Builder


@dataclass(frozen=True)
class _Piece:
    offset: SSAValue
    stride: int
    clauses: dict[str, SSAValue]


@dataclass(frozen=True)
class Memory:
    b: Builder
    arithmetic: Arithmetic
    flat: Callable[[SSAValue], SSAValue]
    for_gpu: bool = False
    branchless: bool = False  # a vector's conditions all become masks

    def _pieces(self, access: Access, lanes: int) -> Iterator[_Piece]:
        """One access for each run of lanes, or one with an offset for each lane."""
        offset, arithmetic = access.coordinates[0], self.arithmetic
        arithmetic.largest = max(arithmetic.largest, -offset.low, offset.high)

        def clauses(*more: Check | None) -> dict[str, SSAValue]:
            checks = [*access.checks, *filter(None, more)]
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
            arithmetic.largest = max(
                arithmetic.largest, max(-run.start.low, run.start.high) + abs(run.stride) * lanes
            )
            start = arithmetic.value(run.start, name="at")
            yield _Piece(start, run.stride if lanes > 1 else 1, clauses(run.member, run.exists))

    def _convert(self, value: SSAValue, dtype: DType) -> SSAValue:
        widening = value.owner if types.dtype_of(value) is dtype.accumulator else None
        if isinstance(widening, ConvertOp) and types.dtype_of(widening.operand) is dtype:
            return widening.operand
        return (
            value
            if types.dtype_of(value) is dtype
            else self.b.value(ConvertOp(value, dtype), value.name_hint)
        )

    def load(
        self, view: Resolved, access: Access, lanes: int, name: str | None, only_if: SSAValue | None = None
    ) -> SSAValue:
        b, wide = self.b, view.dtype.accumulator
        if lanes > 1 and all(
            lanes_in(value) == 1 for value in (access.coordinates[0], *(c.value for c in access.checks))
        ):
            return b.broadcast(self.load(view, access, 1, name, only_if), lanes)
        if isinstance(view.buffer.owner, SplatOp):
            return self._cast(self._splat(view.buffer.owner, access, lanes, wide), view)
        value = None
        for piece in self._pieces(access, lanes):
            clauses = piece.clauses | ({} if value is None else {"else": value})
            if only_if is not None:
                own = clauses.pop("if", None)
                clauses = {"if": only_if if own is None else b.value(arith.AndIOp(own, only_if))} | clauses
            op = BufferLoadOp.create(
                operands=[self.flat(view.buffer), piece.offset, *clauses.values()],
                result_types=[types.with_lanes(types.ELEMENT_TYPES[view.dtype], lanes)],
                attributes=BufferAccessOp.attributes_for(piece.stride, list(clauses)),
            )
            value = b.value(op, name)
        if value is None:
            return b.number(0, wide, lanes)
        return self._cast(self._convert(value, wide), view)

    def _cast(self, value: SSAValue, view: Resolved) -> SSAValue:
        for cast in view.casts:
            value = self._convert(self._convert(value, cast), view.dtype.accumulator)
        return value

    def _splat(self, splat: SplatOp, access: Access, lanes: int, dtype: DType) -> SSAValue:
        b, number = self.b, splat.value.value.data
        value = b.number(number, dtype, lanes)
        for check in access.checks if number else ():
            holds = self.arithmetic.holds([check])
            assert holds is not None
            value = b.value(SelectOp(holds, value, b.number(0, dtype, lanes)))
        return value

    def store(self, value: SSAValue, view: Resolved, access: Access) -> None:
        if view.epilogue is not None:
            value = self._epilogue(value, view, access)
        value = self._convert(value, view.dtype)
        for piece in self._pieces(access, types.lanes_of(value)):
            op = BufferStoreOp.create(
                operands=[self.flat(view.buffer), piece.offset, value, *piece.clauses.values()],
                attributes=BufferAccessOp.attributes_for(piece.stride, list(piece.clauses)),
            )
            self.b.add(op)

    def _epilogue(self, value: SSAValue, view: Resolved, access: Access) -> SSAValue:
        assert view.epilogue is not None
        b, lanes = self.b, types.lanes_of(value)
        epilogue, inputs = view.epilogue.epilogue, view.epilogue.inputs

        def per_channel(name: str) -> SSAValue:
            # Lanes that are not stored may hold anything, so only the channel's own range is checked.
            source = b.resolver.resolve(inputs[name])
            return self.load(source, source.at([access.coordinates[1]]), lanes, name)

        def scalar(name: str) -> SSAValue:
            # The function's constants are no kernel arguments, so each kernel gets its own copy.
            owner = inputs[name].owner
            if isinstance(owner, arith.ConstantOp) and isinstance(owner.value, FloatAttr):
                return b.number(owner.value.value.data, DType.F32)
            return inputs[name]

        if epilogue.alpha:
            value = b.times(b.broadcast(scalar("alpha"), lanes), value)
        if epilogue.beta:
            wanted = b.value(arith.CmpfOp(scalar("beta"), b.number(0, DType.F32), "une"), "reads_old")
            old = self.load(view, access, lanes, "old", only_if=wanted)
            value = b.multiply_add(b.broadcast(scalar("beta"), lanes), old, value)
        if epilogue.bias:
            value = b.plus(value, per_channel("bias"))
        if epilogue.batch_norm:
            scale, shift, mean, variance = map(per_channel, BATCH_NORM_TENSORS)
            deviation = b.value(
                MathOp("sqrt", b.plus(variance, b.number(epilogue.epsilon, DType.F32, lanes)))
            )
            normal = b.value(arith.DivfOp(b.value(arith.SubfOp(value, mean)), deviation))
            value = b.multiply_add(normal, scale, shift)
        if epilogue.activation:
            value.name_hint = value.name_hint or "result"
            value = b.value(MathOp(epilogue.activation, value))
        return value
