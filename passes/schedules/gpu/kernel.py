"""The GPU schedule's kernel. A work-group owns a block of C, which is spread over its items' registers:

fetch a slab of A and of B into registers
for each slab of K:
    move the fetched slabs to local memory, and wait
    fetch the next slabs, if any              in flight during the product
    multiply, and wait
store C
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import BY_DIFFERENCES
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import AllocOp, BarrierOp, BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.dialect.views import SplatOp, buffer_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.sizes import typical
from miopen_ir.passes.analysis.traits import AXES, free_axis, stored_extent
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.builders.long_sums import MAX_RUN, BufferLevels, is_long
from miopen_ir.passes.schedules.gpu.params import GpuParams
from miopen_ir.passes.schedules.gpu.sharing import (
    COLUMNS,
    ROWS,
    Sharing,
    Source,
    contiguous_dim,
    in_local_memory,
    share_copy,
    share_product,
    vector_lanes,
)
from miopen_ir.support.integers import ceil_div

MAX_UNROLLED_K = 32

MAX_PLAIN_TERMS = 4800
"""A longer sum is added up in levels. Each level needs registers for all the sums again, so the limit is
higher than a CPU's. This many equal terms, whose rounding errors all point one way, are off by under 1e-4.
"""


class Staging(NamedTuple):
    """How an operand's slab travels: from global memory to registers, and from there to local memory."""

    fetching: Sharing
    fetched: SSAValue
    """The registers, as the fetch writes them."""
    storing: Sharing
    stored: SSAValue
    """The same registers, as they are read for local memory."""
    local: SSAValue
    view_to_fetch: Callable[[SSAValue], SSAValue] = lambda slab: slab


class Sums(NamedTuple):
    """A block of C that is spread over the items' registers."""

    block: SSAValue
    own: SSAValue
    """The buffer in which an item has its part, in vectors of `lanes`."""
    lanes: int
    copy_attributes: Mapping[str, Attribute | None]
    gemm_attributes: Mapping[str, Attribute | None]


class SlabLoop:
    """Opens the launch. A schedule then says where its data lies, and calls `build`."""

    def __init__(self, op: GridwiseGemmOp, size: dict[str, int], block_size: int, launcher: Launcher) -> None:
        self.op, self.size = op, size
        count = {axis: ceil_div(op.sizes[axis], size[axis]) for axis in size}
        # Work-groups that run together should share their slabs of the larger operand.
        slow, fast = "nm" if typical(op.sizes["n"]) >= typical(op.sizes["m"]) else "mn"
        grid = {"g": count["g"], f"{slow}_block": count[slow], f"{fast}_block": count[fast]}
        self.b, (self.g, slow_block, fast_block), self.item = launcher.launch(block_size, **grid)
        self.start = {slow: slow_block * size[slow], fast: fast_block * size[fast]}
        self.slabs = count["k"]

    def build(self, staging: Mapping[str, Staging], sums: Sums) -> None:
        b, op, size = self.b, self.op, self.size
        shape, dtype = (1, size["m"], size["n"]), types.dtype_of(op.c).accumulator

        def fetch(slab: Expr) -> None:
            slabs = {role: way.view_to_fetch(self._slab_of(role, slab)) for role, way in staging.items()}
            for role, way in staging.items():
                b.add(BlockwiseCopyOp(slabs[role], way.fetched, way.fetching.attributes))

        # The last slab goes first. It alone may be padded, so the loop then needs no check on K.
        fetch(Expr.of(self.slabs - 1))
        b.add(BlockwiseCopyOp(b.value(SplatOp(0, shape, dtype), "zeros"), sums.block, sums.copy_attributes))
        slabs_in_a_run = self.slabs
        if is_long(op.sizes["k"], dtype, MAX_PLAIN_TERMS):
            slabs_in_a_run = max(1, MAX_RUN // size["k"])
        levels = BufferLevels(b, sums.own, self.slabs, slabs_in_a_run, sums.lanes, unroll=True)
        with b.loop("slab", self.slabs) as slab:
            for way in staging.values():
                b.add(BlockwiseCopyOp(way.stored, way.local, way.storing.attributes))
            b.add(BarrierOp())
            # A single slab has no loop, and no next slab.
            if isinstance(loop := b.block.parent_op(), scf.ForOp):
                BY_DIFFERENCES.put(loop, UnitAttr())
                # The branch also keeps the loads here. Without it, compilers move them to after the product.
                with b.when(slab, high=self.slabs - 1):
                    fetch(slab)
            attributes = {**sums.gemm_attributes, "accumulate": UnitAttr()}
            b.add(BlockwiseGemmOp(staging["a"].local, staging["b"].local, sums.block, attributes))
            b.add(BarrierOp())
            levels.carry(slab)
        levels.finish()
        result = b.tile(op.c, (self.g, self.start["m"], self.start["n"]), shape, "c_block")
        b.add(BlockwiseCopyOp(sums.block, result, sums.copy_attributes))

    def _slab_of(self, role: str, slab: Expr) -> SSAValue:
        axis, size = free_axis(role), self.size
        # Sums past the end of M or N are never stored, so it does not matter what is read for them. Wrapping
        # round to real data spares the loop a bounds check.
        end = stored_extent(self.b.resolver.resolve(self.op.c), AXES["c"].index(axis))

        def place(_: Expr, k: Expr, at: Expr) -> list[Expr]:
            return [self.g, slab * size["k"] + k, (self.start[axis] + at) % end]

        return self.b.window(getattr(self.op, role), (1, size["k"], size[axis]), place, f"{role}_slab")


def build_gemm(op: GridwiseGemmOp, params: GpuParams, launcher: Launcher) -> None:
    size, dtype = params.block, types.dtype_of(op.c).accumulator
    kernel = SlabLoop(op, size, params.block_size, launcher)
    b, item = kernel.b, kernel.item
    sharing, fetched = {}, {}
    for role in "ab":
        view = b.resolver.resolve(getattr(op, role))
        sharing[role] = share_copy(Source.of(view), (size["k"], size[free_axis(role)]), params.block_size)
        # Narrow values stay narrow in these registers. Widening them here would make the item wait for the
        # load, which is meant to be in flight during the product.
        fetched_type = dtype if view.casts else view.dtype
        fetched[role] = sharing[role].in_registers(b, item, fetched_type, f"{role}_next")
    staging = {}
    for role, shared in sharing.items():
        local = in_local_memory(b, shared, dtype, f"{role}_local")
        staging[role] = Staging(shared, fetched[role], shared, fetched[role], local)
    c_along = contiguous_dim(b.resolver.resolve(op.c))
    shared = share_product(params.block_size, params.thread_tile, (size["m"], size["n"]), c_along)
    sums = shared.in_registers(b, item, dtype, "sums")
    kernel.build(
        staging, Sums(sums, buffer_of(sums), shared.lanes(c_along), shared.attributes, shared.attributes)
    )


def require_one_matrix(view: SSAValue) -> None:
    if len(types.shape_of(view)) != 3 or types.shape_of(view)[0] != 1:
        raise ArgumentError(f"the GPU schedule's blocks are 1 x rows x columns, but this one is {view.type}")


def copy_own_part(
    op: BlockwiseCopyOp, source: SSAValue, target: SSAValue, items: int, b: Builder, item: Expr
) -> None:
    """Builds one item's share of a copy among `items`, which is all of `op` or one wave's tile of it."""
    if op.matrix is not None:
        raise ArgumentError("only the CPU schedule can copy through a matrix")
    require_one_matrix(source)
    sharing = Sharing.stated_by(op, source, items) or share_copy(
        Source.of(b.resolver.resolve(source)), types.shape_of(source)[1:], items
    )
    source, target = sharing.part(b, source, item, "from"), sharing.part(b, target, item, "to")
    across = ROWS if sharing.along == COLUMNS else COLUMNS
    _copy(b, source, target, {dim: sharing.lanes(dim) for dim in (sharing.along, across)})


def _copy(b: Builder, source: SSAValue, target: SSAValue, max_lanes: Mapping[int, int]) -> None:
    """An unrolled copy, in the widest vectors that memory allows along one of the dimensions in `max_lanes`.

    A vector can be put together from any registers, so a source in private memory has no say.
    """
    read, written = b.resolver.resolve(source), b.resolver.resolve(target)
    owner = read.buffer.owner
    is_free = isinstance(owner, SplatOp) or (isinstance(owner, AllocOp) and owner.space.data == "private")
    views = [written] if is_free else [read, written]
    widest = {dim: min(vector_lanes(view, dim, most) for view in views) for dim, most in max_lanes.items()}
    dim = max(widest, key=lambda dim: widest[dim])
    b.threadwise_copy(source, target, widest[dim], dim, dim, unroll=True)


def multiply_own_part(op: BlockwiseGemmOp, params: GpuParams, b: Builder, item: Expr) -> None:
    """For each k, an item reads its strips of A and B into registers, and adds their outer product."""
    require_one_matrix(op.c)
    sharing = Sharing.stated_by(op, op.c, params.block_size) or share_product(
        params.block_size, params.thread_tile, types.shape_of(op.c)[1:], COLUMNS
    )
    sums, dtype = sharing.part(b, op.c, item, "c_tile"), types.dtype_of(op.c).accumulator
    if not op.accumulate:
        _copy(b, b.value(SplatOp(0, sharing.part_shape, dtype), "zeros"), sums, {sharing.along: 1})

    def load_strip(role: str, dim: int, k: Expr) -> SSAValue:
        values = b.alloc(f"{role}_values", "private", (1, 1, sharing.part_shape[dim]), dtype)
        strip = sharing.strip(b, getattr(op, role), dim, item, k, f"{role}_strip")
        _copy(b, strip, values, {COLUMNS: sharing.lanes(dim)})
        return values

    def step(k: Expr, _: Sequence[SSAValue]) -> Sequence[SSAValue]:
        from_a, from_b = load_strip("a", ROWS, k), load_strip("b", COLUMNS, k)
        lanes, axis = sharing.lanes(sharing.along), AXES["c"][sharing.along]
        b.threadwise_gemm(from_a, from_b, sums, lanes, axis, accumulate=True, unroll=True)
        return []

    b.fold("k", op.sizes["k"], [], step, unroll=min(op.sizes["k"], MAX_UNROLLED_K))
