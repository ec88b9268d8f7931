"""The GPU schedule's kernel. A work-group owns a block of C, which is spread over its items' registers:

fetch a slab of A and of B into registers
for each slab of K:
    move the fetched slabs to local memory, and wait
    fetch the next slabs, if any              in flight during the product
    multiply, and wait
store C
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import BY_DIFFERENCES
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import BarrierOp, BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.dialect.views import SplatOp, buffer_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.sizes import typical
from miopen_ir.passes.analysis.traits import AXES, ceil_div, free_axis, stored_extent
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

MAX_UNROLLED_K = 32

MAX_PLAIN_TERMS = 4800
"""Each level of a long sum doubles the registers that the sums take, so a GPU starts later than a CPU does.

This many equal terms, whose rounding errors all point one way, are still off by less than 1e-4.
"""


def build_gemm(op: GridwiseGemmOp, params: GpuParams, launcher: Launcher) -> None:
    size, dtype = params.block, types.dtype_of(op.c).accumulator
    count = {axis: ceil_div(op.sizes[axis], size[axis]) for axis in size}
    # Work-groups that run together should share their slabs of the larger operand.
    slow, fast = "nm" if typical(op.sizes["n"]) >= typical(op.sizes["m"]) else "mn"
    grid = {"g": count["g"], f"{slow}_block": count[slow], f"{fast}_block": count[fast]}
    b, (g, slow_block, fast_block), item = launcher.launch(params.block_size, **grid)
    start = {slow: slow_block * size[slow], fast: fast_block * size[fast]}

    def slab_of(role: str, slab: Expr) -> SSAValue:
        axis = free_axis(role)
        # Sums past the end of M or N are never stored, so it does not matter what is read for them. Wrapping
        # round to real data spares the loop a bounds check.
        end = stored_extent(b.resolver.resolve(op.c), AXES["c"].index(axis))

        def place(_: Expr, k: Expr, at: Expr) -> list[Expr]:
            return [g, slab * size["k"] + k, (start[axis] + at) % end]

        return b.window(getattr(op, role), (1, size["k"], size[axis]), place, f"{role}_slab")

    sharing, fetched = {}, {}
    for role in "ab":
        view = b.resolver.resolve(getattr(op, role))
        sharing[role] = share_copy(Source.of(view), (size["k"], size[free_axis(role)]), params.block_size)
        # Narrow values stay narrow in these registers. Widening them here would make the item wait for the
        # load, which is meant to be in flight during the product.
        fetched_type = dtype if view.casts else view.dtype
        fetched[role] = sharing[role].in_registers(b, item, fetched_type, f"{role}_next")
    staged = {role: in_local_memory(b, sharing[role], dtype, f"{role}_local") for role in "ab"}
    shape, c_along = (1, size["m"], size["n"]), contiguous_dim(b.resolver.resolve(op.c))
    sharing["c"] = share_product(params.block_size, params.thread_tile, shape[1:], c_along)
    sums = sharing["c"].in_registers(b, item, dtype, "sums")

    def copy(role: str, source: SSAValue, target: SSAValue) -> None:
        b.add(BlockwiseCopyOp(source, target, sharing[role].attributes))

    def fetch(slab: Expr) -> None:
        slabs = {role: slab_of(role, slab) for role in "ab"}
        for role in "ab":
            copy(role, slabs[role], fetched[role])

    # The last slab goes first. It alone may be padded, so the loop then needs no check on K.
    fetch(Expr.of(count["k"] - 1))
    copy("c", b.value(SplatOp(0, shape, dtype), "zeros"), sums)
    slabs_in_a_run = count["k"]
    if is_long(op.sizes["k"], dtype, MAX_PLAIN_TERMS):
        slabs_in_a_run = max(1, MAX_RUN // size["k"])
    levels = BufferLevels(
        b, buffer_of(sums), count["k"], slabs_in_a_run, sharing["c"].lanes(c_along), unroll=True
    )
    with b.loop("slab", count["k"]) as slab:
        for role in "ab":
            copy(role, fetched[role], staged[role])
        b.add(BarrierOp())
        if isinstance(loop := b.block.parent_op(), scf.ForOp):  # A single slab has no loop, and no next slab.
            BY_DIFFERENCES.put(loop, UnitAttr())
            # The branch also keeps the loads here. Without it, compilers move them to after the product.
            with b.when(slab, high=count["k"] - 1):
                fetch(slab)
        attributes = sharing["c"].attributes | {"accumulate": UnitAttr()}
        b.add(BlockwiseGemmOp(staged["a"], staged["b"], sums, attributes))
        b.add(BarrierOp())
        levels.carry(slab)
    levels.finish()
    copy("c", sums, b.tile(op.c, (g, start["m"], start["n"]), shape, "c_block"))


def _require_one_matrix(view: SSAValue) -> None:
    if len(types.shape_of(view)) != 3 or types.shape_of(view)[0] != 1:
        raise ArgumentError(f"the GPU schedule's blocks are 1 x rows x columns, but this one is {view.type}")


def copy_own_part(op: BlockwiseCopyOp, params: GpuParams, b: Builder, item: Expr) -> None:
    """Builds one item's share of a copy."""
    if op.matrix is not None:
        raise ArgumentError("only the CPU schedule can copy through a matrix")
    _require_one_matrix(op.source)
    sharing = Sharing.stated_by(op, op.source, params.block_size) or share_copy(
        Source.of(b.resolver.resolve(op.source)), types.shape_of(op.source)[1:], params.block_size
    )
    source, target = sharing.part(b, op.source, item, "from"), sharing.part(b, op.target, item, "to")
    _copy(b, source, target, sharing.along, sharing.lanes(sharing.along))


def _copy(b: Builder, source: SSAValue, target: SSAValue, dim: int, max_lanes: int) -> None:
    """An unrolled copy, in the widest vectors along `dim` that both sides allow."""
    views = [b.resolver.resolve(source), b.resolver.resolve(target)]
    lanes = min(
        vector_lanes(view, dim, max_lanes) for view in views if not isinstance(view.buffer.owner, SplatOp)
    )
    b.threadwise_copy(source, target, lanes, dim, dim, unroll=True)


def multiply_own_part(op: BlockwiseGemmOp, params: GpuParams, b: Builder, item: Expr) -> None:
    """For each k, an item reads its strips of A and B into registers, and adds their outer product."""
    _require_one_matrix(op.c)
    sharing = Sharing.stated_by(op, op.c, params.block_size) or share_product(
        params.block_size, params.thread_tile, types.shape_of(op.c)[1:], COLUMNS
    )
    sums, dtype = sharing.part(b, op.c, item, "c_tile"), types.dtype_of(op.c).accumulator
    if not op.accumulate:
        _copy(b, b.value(SplatOp(0, sharing.part_shape, dtype), "zeros"), sums, sharing.along, 1)

    def load_strip(role: str, dim: int, k: Expr) -> SSAValue:
        values = b.alloc(f"{role}_values", "private", (1, 1, sharing.part_shape[dim]), dtype)
        strip = sharing.strip(b, getattr(op, role), dim, item, k, f"{role}_strip")
        _copy(b, strip, values, COLUMNS, sharing.lanes(dim))
        return values

    def step(k: Expr, _: Sequence[SSAValue]) -> Sequence[SSAValue]:
        from_a, from_b = load_strip("a", ROWS, k), load_strip("b", COLUMNS, k)
        lanes, axis = sharing.lanes(sharing.along), AXES["c"][sharing.along]
        b.threadwise_gemm(from_a, from_b, sums, lanes, axis, accumulate=True, unroll=True)
        return []

    b.fold("k", op.sizes["k"], [], step, unroll=min(op.sizes["k"], MAX_UNROLLED_K))
