"""Builds kernel IR from index expressions, so that a schedule reads like the loops that it makes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import TypeVar

from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    VectorType,
    f32,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.algebra.access import dimension_vars
from miopen_ir.algebra.lanes import lane_variable
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import UNROLL
from miopen_ir.dialect.flat import InRangeOp
from miopen_ir.dialect.kernel import AllocOp, IndexOp, LaunchOp, ThreadwiseCopyOp, ThreadwiseGemmOp
from miopen_ir.dialect.loops import LoadOp, PrefetchOp, StoreOp
from miopen_ir.dialect.sizes import SizeAttr, SizeOp
from miopen_ir.dialect.types import INDEX
from miopen_ir.dialect.views import WindowOp
from miopen_ir.model.dtypes import DType
from miopen_ir.model.sizes import is_dynamic, surely_less
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.support.memo import memoized

OpT = TypeVar("OpT", bound=Operation)
Index = Expr | int
Place = Callable[..., Sequence[Index]]
"""Takes coordinates in a window, and gives the coordinates in its source."""


def flag(is_set: bool) -> UnitAttr | None:
    """The value of a flag attribute. None leaves the attribute out."""
    return UnitAttr() if is_set else None


@memoized
def _index_attribute(value: int) -> IntegerAttr:
    return IntegerAttr(value, INDEX)


@memoized
def _number_attribute(number: int | str, lanes: int) -> IntegerAttr | FloatAttr | DenseIntOrFPElementsAttr:
    """A float is given as its `hex()`, because the cache would take -0.0 for 0.0."""
    if isinstance(number, int):
        if lanes == 1:
            return IntegerAttr(number, i32)
        return DenseIntOrFPElementsAttr.from_list(VectorType(i32, [lanes]), [number])
    if lanes == 1:
        return FloatAttr(float.fromhex(number), f32)
    return DenseIntOrFPElementsAttr.from_list(VectorType(f32, [lanes]), [float.fromhex(number)])


def _is_declaration(op: Operation) -> bool:
    return type(op) in (arith.ConstantOp, AllocOp, SizeOp)


def binary_op(kind: type[OpT], left: SSAValue, right: SSAValue) -> OpT:
    """The same as `kind(left, right)`, for an op whose result is like its operands, but twice as fast."""
    return kind.create(operands=[left, right], result_types=[left.type])


class Builder:
    """Appends to `block`. Buffers and constants go to the start of `kernel`, the launch's body."""

    def __init__(self, block: Block, kernel: Block, resolver: Resolver) -> None:
        self.block, self.kernel, self.resolver = block, kernel, resolver
        self.indices = resolver.indices

    def add(self, op: OpT) -> OpT:
        self.block.add_op(op)
        return op

    def value(self, op: Operation, name: str | None = None) -> SSAValue:
        """Adds an op that has one result, and returns that result under `name`."""
        (result,) = self.add(op).results
        result.name_hint = name
        return result

    def _hoisted(self, op: Operation, name: str | None) -> SSAValue:
        """Adds `op` after the constants and buffers at the start of the kernel."""
        first_other = self.kernel.first_op
        while first_other is not None and _is_declaration(first_other):
            first_other = first_other.next_op
        if first_other is not None:
            self.kernel.insert_op_before(op, first_other)
        else:
            self.kernel.add_op(op)
        op.results[0].name_hint = name
        return op.results[0]

    def constant(self, value: Attribute, type: Attribute, name: str) -> SSAValue:
        """The kernel's constant of this value, which is added if it has none yet."""
        constants = self._constants()
        if value not in constants:
            op = arith.ConstantOp.create(result_types=[type], properties={"value": value})
            constants[value] = self._hoisted(op, name)
        return constants[value]

    def _constants(self) -> dict[Attribute, SSAValue]:
        """The constants at the start of the kernel, by value. The builders of one pass share this table."""
        if self.kernel not in self.indices.constants:
            found = self.indices.constants[self.kernel] = {}
            for op in takewhile(_is_declaration, self.kernel.ops):
                if isinstance(op, arith.ConstantOp | SizeOp):
                    found.setdefault(op.value, op.result)
        return self.indices.constants[self.kernel]

    def index_constant(self, value: int) -> SSAValue:
        """A number or a run-time size as an index."""
        if is_dynamic(value):
            constants, size = self._constants(), SizeAttr(value)
            if size not in constants:
                op = SizeOp.create(result_types=[INDEX], attributes={"value": size})
                constants[size] = self._hoisted(op, "size")
            return constants[size]
        known = self.indices.index_constants
        if (found := known.get((self.kernel, value))) is None:
            name = f"c{value}".replace("-", "m")
            found = known[self.kernel, value] = self.constant(_index_attribute(value), INDEX, name)
        return found

    def require_at_most(self, size: int, limit: int) -> None:
        """Notes that the kernel is right only where `size <= limit`, which the launch plan passes on."""
        launch = self.kernel.parent_op()
        assert isinstance(launch, LaunchOp)
        if not surely_less(size, limit + 1):
            launch.conditions = ArrayAttr(dict.fromkeys([*(launch.conditions or ()), SizeAttr(limit - size)]))

    def number(self, value: float, dtype: DType, lanes: int = 1) -> SSAValue:
        """A constant with `value` in every lane. It is an i32 if `dtype` is an integer, and else an f32."""
        name = "zero" if value == 0 else "number"
        number = _number_attribute(int(value) if dtype.is_integer else float(value).hex(), lanes)
        return self.constant(number, number.type, name)

    def alloc(self, name: str, space: str, shape: Sequence[int], dtype: DType) -> SSAValue:
        return self._hoisted(AllocOp(space, shape, dtype), name)

    def window(
        self, source: SSAValue, shape: Sequence[int], place: Place, name: str | None = None
    ) -> SSAValue:
        """A view of `shape` into `source`. `place` takes the window's coordinates and gives the source's."""
        dims = dimension_vars(shape)
        stored, symbols = self.indices.store(
            [Expr.of(at) for at in place(*map(Expr.of, dims))], dims, self.index_constant
        )
        result = types.memref(shape, types.dtype_of(source))
        op = WindowOp.create(
            operands=[source, *symbols], result_types=[result], attributes={"coordinates": stored}
        )
        return self.value(op, name)

    def tile(
        self, source: SSAValue, origin: Sequence[Index], shape: Sequence[int], name: str | None = None
    ) -> SSAValue:
        """A window that shows the box of `shape` that starts at `origin`."""
        return self.window(source, shape, lambda *at: [start + step for start, step in zip(origin, at)], name)

    def index(self, expr: Expr, name: str | None = None) -> SSAValue:
        """`expr` as a value of the IR."""
        stored, symbols = self.indices.store([expr], [], self.index_constant)
        return self.value(
            IndexOp.create(operands=symbols, result_types=[INDEX], attributes={"coordinates": stored}), name
        )

    def split_index(self, index: Expr, **extents: int) -> list[Expr]:
        """Turns a flat `index` into coordinates with these `extents`, of which the first changes slowest.

        Each coordinate becomes a variable that is named after its keyword.
        """
        digits = []
        for name, extent in reversed(extents.items()):
            digits.append(self.indices.expr(self.index(index % extent, name)) if extent != 1 else Expr())
            index //= extent
        return digits[::-1]

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Appends to `block` for a while."""
        outer, self.block = self.block, block
        yield
        self.block = outer

    def _for(self, name: str, count: int, carried: Sequence[SSAValue]) -> tuple[scf.ForOp, Expr]:
        body = Block(arg_types=[INDEX, *(value.type for value in carried)])
        body.args[0].name_hint = name
        bounds = [self.index_constant(bound) for bound in (0, count, 1)]
        loop = self.add(scf.ForOp(bounds[0], bounds[1], bounds[2], carried, body))
        return loop, self.indices.variable(body.args[0], 0, count - 1)

    @contextmanager
    def loop(self, name: str, count: int) -> Iterator[Expr]:
        """Builds inside a loop from 0 to below `count`, and yields its counter. One trip makes no loop."""
        if count == 1:
            yield Expr()
            return
        loop, counter = self._for(name, count, [])
        with self.inside(loop.body.block):
            yield counter
            self.add(scf.YieldOp())

    @contextmanager
    def loop_over_share(self, name: str, count: int, part: Expr, parts: int) -> Iterator[Expr]:
        """A loop over one of `parts` stretches of `range(count)`, whose lengths differ by at most one."""
        if count % parts == 0:
            with self.loop(name, count // parts) as step:
                yield part * (count // parts) + step
            return
        body = Block(arg_types=[INDEX])
        body.args[0].name_hint = name
        first = self.index(part * count // parts, "first")
        end = self.index((part + 1) * count // parts, "end")
        self.add(scf.ForOp(first, end, self.index_constant(1), [], body))
        with self.inside(body):
            yield self.indices.variable(body.args[0], 0, count - 1)
            self.add(scf.YieldOp())

    def fold(
        self,
        name: str,
        count: int,
        carried: Sequence[SSAValue],
        step: Callable[[Expr, Sequence[SSAValue]], Sequence[SSAValue]],
        carried_name: str = "sum",
        unroll: int = 1,
    ) -> Sequence[SSAValue]:
        """A loop that hands values from trip to trip, starting with `carried`. Returns the last ones.

        `step` builds one trip: it takes the counter and the current values, and gives the next values.
        `unroll` asks the device's compiler to unroll that many trips.
        """
        if count == 1:
            return step(Expr(), carried)
        loop, counter = self._for(name, count, carried)
        if unroll > 1:
            UNROLL.put(loop, types.i32(unroll))
        for value in (*loop.body.block.args[1:], *loop.results):
            value.name_hint = carried_name
        with self.inside(loop.body.block):
            self.add(scf.YieldOp(*step(counter, loop.body.block.args[1:])))
        return loop.results

    @contextmanager
    def when(self, value: Expr, low: int | None = None, high: int | None = None) -> Iterator[None]:
        """Runs what is built inside only where `low <= value < high`."""
        if low is not None and surely_less(low - 1, value.least):
            low = None
        if high is not None and surely_less(value.most, high):
            high = None
        if low is None and high is None:
            yield
            return
        condition = self.value(InRangeOp(self.index(value), low, high))
        branch = self.add(scf.IfOp(condition, [], Region(Block())))
        with self.inside(branch.true_region.block):
            yield
            self.add(scf.YieldOp())

    def threadwise_copy(
        self,
        source: SSAValue,
        target: SSAValue,
        lanes: int,
        read_dim: int,
        write_dim: int,
        unroll: bool = False,
    ) -> ThreadwiseCopyOp:
        numbers = {"lanes": lanes, "read_dim": read_dim, "write_dim": write_dim}
        attributes: dict[str, Attribute | None] = {name: types.i32(value) for name, value in numbers.items()}
        return self.add(ThreadwiseCopyOp(source, target, attributes | {"unroll": flag(unroll)}))

    def threadwise_gemm(
        self,
        a: SSAValue,
        b: SSAValue,
        c: SSAValue,
        lanes: int,
        axis: str,
        accumulate: bool,
        unroll: bool = False,
        ahead: Sequence[SSAValue] = (),
        steps: int = 1,
        max_run: int | None = None,
    ) -> ThreadwiseGemmOp:
        attributes = {"lanes": types.i32(lanes), "vector": StringAttr(axis)}
        if steps > 1:
            attributes["steps"] = types.i32(steps)
        if max_run:
            attributes["max_run"] = types.i32(max_run)
        return self.add(
            ThreadwiseGemmOp(
                a, b, c, {**attributes, "accumulate": flag(accumulate), "unroll": flag(unroll)}, ahead
            )
        )

    def _place(
        self, at: Sequence[Index], lanes: int, along: int
    ) -> tuple[dict[str, Attribute], list[SSAValue]]:
        """The attributes and operands of an access that starts `at`, with its lanes `along` a dimension."""
        lane = lane_variable(lanes)
        coordinates = [Expr.of(value) for value in at]
        coordinates[along] += Expr.of(lane)
        stored, symbols = self.indices.store(coordinates, [lane], self.index_constant)
        return {"coordinates": stored}, symbols

    def load(
        self, view: SSAValue, at: Sequence[Index], lanes: int = 1, along: int = -1, name: str = "value"
    ) -> SSAValue:
        """Reads `lanes` elements from `at` onwards, `along` a dimension, widened to f32 or i32."""
        attributes, symbols = self._place(at, lanes, along)
        result = types.with_lanes(types.ELEMENT_TYPES[types.dtype_of(view).accumulator], lanes)
        return self.value(
            LoadOp.create(operands=[view, *symbols], result_types=[result], attributes=attributes), name
        )

    def store(self, value: SSAValue, view: SSAValue, at: Sequence[Index], along: int = -1) -> None:
        attributes, symbols = self._place(at, types.lanes_of(value), along)
        self.add(StoreOp.create(operands=[view, value, *symbols], attributes=attributes))

    def prefetch(self, view: SSAValue, at: Sequence[Index]) -> None:
        attributes, symbols = self._place(at, 1, -1)
        self.add(PrefetchOp.create(operands=[view, *symbols], attributes=attributes))

    def broadcast(self, value: SSAValue, lanes: int) -> SSAValue:
        if types.lanes_of(value) == lanes:
            return value
        op = vector.BroadcastOp.create(operands=[value], result_types=[types.with_lanes(value.type, lanes)])
        return self.value(op, value.name_hint)

    def plus(self, left: SSAValue, right: SSAValue) -> SSAValue:
        kind = arith.AddiOp if types.dtype_of(left).is_integer else arith.AddfOp
        return self.value(binary_op(kind, left, right))

    def times(self, left: SSAValue, right: SSAValue) -> SSAValue:
        kind = arith.MuliOp if types.dtype_of(left).is_integer else arith.MulfOp
        return self.value(binary_op(kind, left, right))

    def multiply_add(self, left: SSAValue, right: SSAValue, addend: SSAValue) -> SSAValue:
        """`left * right + addend`. xDSL's `vector.fma` takes only vectors of floats."""
        if types.lanes_of(left) == 1 or types.dtype_of(left).is_integer:
            return self.plus(self.times(left, right), addend)
        return self.value(vector.FMAOp.create(operands=[left, right, addend], result_types=[addend.type]))
