"""The GPU schedule. A work-group owns a block of C, which is spread over its items' registers:

fetch a slab of A and of B into registers
for each slab of K:
    move the fetched slabs to local memory, and wait
    fetch the next slabs, if any              in flight during the product
    multiply, and wait
store C
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import BY_DIFFERENCES
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import BarrierOp, BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.dialect.views import SplatOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.params import GpuParams
from miopen_ir.passes.analysis.traits import AXES, ceil_div, stored_extent
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.gpu.sharing import (
    LANES,
    Sharing,
    Source,
    contiguous_dim,
    in_local_memory,
    share_copy,
    share_product,
    vector_lanes,
)

MAX_UNROLLED_K = 32


def blocks(params: GpuParams) -> dict[str, int]:
    return {"g": 1, "m": params.m_per_block, "n": params.n_per_block, "k": params.k_per_block}


def fit(params: GpuParams, sizes: dict[str, int]) -> GpuParams:
    return replace(params, split_k=min(params.split_k, ceil_div(sizes["k"], params.k_per_block)))


def local_memory(params: GpuParams, sizes: dict[str, int]) -> int:
    """With the most that the two skews may take, and the alignment of the second buffer."""
    return 4 * params.k_per_block * (params.m_per_block + params.n_per_block + 2 * LANES) + 64


def to_blockwise(op: GridwiseGemmOp, params: GpuParams, launcher: Launcher) -> None:
    size, dtype = blocks(params), types.dtype_of(op.c).accumulator
    count = {axis: ceil_div(op.sizes[axis], size[axis]) for axis in size}
    # Groups that run together should share their slabs of the larger operand.
    slow, fast = "nm" if op.sizes["n"] >= op.sizes["m"] else "mn"
    b, (g, *places), item = launcher.launch(
        params.block_size, g=count["g"], **{f"{axis}_block": count[axis] for axis in (slow, fast)}
    )
    first = {axis: place * size[axis] for axis, place in zip((slow, fast), places)}

    def slab_of(role: str, slab: Expr) -> SSAValue:
        source, axis = getattr(op, role), AXES[role][2]
        # What lies past the end of M or N is never stored. Reading real data there spares the loop a check.
        end = stored_extent(b.resolver.resolve(op.c), AXES["c"].index(axis))
        return b.window(
            source,
            (1, size["k"], size[axis]),
            lambda _, k, at: (g, slab * size["k"] + k, (first[axis] + at) % end),
            f"{role}_slab",
        )

    views = {role: b.resolver.resolve(getattr(op, role)) for role in "ab"}
    sharing = {
        role: share_copy(Source.of(view), (size["k"], size[AXES[role][2]]), params.block_size)
        for role, view in views.items()
    }
    # Narrow values are fetched as they are: converting them would wait for them before the product.
    fetched = {
        role: sharing[role].in_registers(b, item, dtype if view.casts else view.dtype, f"{role}_next")
        for role, view in views.items()
    }
    staged = {role: in_local_memory(b, sharing[role], dtype, f"{role}_local") for role in "ab"}
    shape = (1, size["m"], size["n"])
    sharing["c"] = share_product(params, shape[1:], contiguous_dim(b.resolver.resolve(op.c)))
    sums = sharing["c"].in_registers(b, item, dtype, "sums")

    def copy(sources: dict[str, SSAValue], targets: dict[str, SSAValue]) -> None:
        for role, source in sources.items():
            b.add(BlockwiseCopyOp(source, targets[role], sharing[role].attributes))

    # The last slab goes first: it alone may be padded, so the loop needs no check on K.
    copy({role: slab_of(role, Expr.of(count["k"] - 1)) for role in "ab"}, fetched)
    copy({"c": b.value(SplatOp(0, shape, dtype), "zeros")}, {"c": sums})
    with b.loop("slab", count["k"]) as slab:
        copy(fetched, staged)
        b.add(BarrierOp())
        if isinstance(loop := b.block.parent_op(), scf.ForOp):
            BY_DIFFERENCES.put(loop, UnitAttr())
            # The branch also pins the loads here. In straight code, compilers sink them past the product.
            with b.when(slab, high=count["k"] - 1):
                copy({role: slab_of(role, slab) for role in "ab"}, fetched)
        b.add(
            BlockwiseGemmOp(
                staged["a"], staged["b"], sums, sharing["c"].attributes | {"accumulate": UnitAttr()}
            )
        )
        b.add(BarrierOp())
    copy({"c": sums}, {"c": b.tile(op.c, (g, first["m"], first["n"]), shape, "c_block")})


def _require_one_matrix(view: SSAValue) -> None:
    if len(types.shape_of(view)) != 3 or types.shape_of(view)[0] != 1:
        raise ArgumentError(f"the GPU schedule's blocks are 1 x rows x columns, but this one is {view.type}")


def copy_to_threadwise(op: BlockwiseCopyOp, params: GpuParams, b: Builder, item: Expr) -> None:
    _require_one_matrix(op.source)
    sharing = Sharing.stated_by(op, op.source, params.block_size) or share_copy(
        Source.of(b.resolver.resolve(op.source)), types.shape_of(op.source)[1:], params.block_size
    )
    source, target = sharing.part(b, op.source, item, "from"), sharing.part(b, op.target, item, "to")
    _copy(b, source, target, sharing.along, sharing.lanes(sharing.along))


def _copy(b: Builder, source: SSAValue, target: SSAValue, dim: int, most: int) -> None:
    views = [
        view
        for view in map(b.resolver.resolve, (source, target))
        if not isinstance(view.buffer.owner, SplatOp)
    ]
    b.threadwise_copy(
        source, target, min(vector_lanes(view, dim, most) for view in views), dim, dim, unroll=True
    )


def gemm_to_threadwise(op: BlockwiseGemmOp, params: GpuParams, b: Builder, item: Expr) -> None:
    """For each k, an item reads its strips of A and B into registers, and adds their outer product."""
    _require_one_matrix(op.c)
    sharing = Sharing.stated_by(op, op.c, params.block_size) or share_product(
        params, types.shape_of(op.c)[1:], 2
    )
    sums, dtype = sharing.part(b, op.c, item, "c_tile"), types.dtype_of(op.c).accumulator
    if not op.accumulate:
        _copy(b, b.value(SplatOp(0, sharing.part_shape, dtype), "zeros"), sums, sharing.along, 1)

    def step(k: Expr, _: Sequence[SSAValue]) -> Sequence[SSAValue]:
        strips = []
        for role, operand, dim in (("a", op.a, 1), ("b", op.b, 2)):
            strips.append(b.alloc(f"{role}_values", "private", (1, 1, sharing.part_shape[dim]), dtype))
            _copy(
                b, sharing.strip(b, operand, dim, item, k, f"{role}_strip"), strips[-1], 2, sharing.lanes(dim)
            )
        axis = AXES["c"][sharing.along]
        b.threadwise_gemm(strips[0], strips[1], sums, sharing.lanes(sharing.along), axis, True, unroll=True)
        return []

    b.fold("k", op.sizes["k"], [], step, unroll=min(op.sizes["k"], MAX_UNROLLED_K))
