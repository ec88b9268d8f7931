"""The CPU schedule. A work-group is one item, which owns a block of C:

for each slab of K:
    pack the operands' blocks            the wide one stays in the second-level cache
    for each strip of rows:              whose broadcasts stay in the first-level cache
        for each panel of columns:
            run a register tile over the slab
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.algebra.access import loop_nest
from miopen_ir.dialect import types
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import AllocOp, BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.dialect.views import SplatOp, buffer_of
from miopen_ir.params import CpuParams
from miopen_ir.passes.lowering.builder import Builder, flag
from miopen_ir.passes.lowering.launcher import Launcher
from miopen_ir.passes.lowering.resolver import Resolved
from miopen_ir.passes.lowering.traits import AXES, Walk, ceil_div, round_up
from miopen_ir.passes.schedules.cpu_packing import block_extent, packed_block, packed_elements

STREAMS = 16  # rows that a copy reads side by side, few enough for the hardware prefetcher to follow


def blocks(params: CpuParams) -> dict[str, int]:
    return {"g": 1, "m": params.m_per_block, "n": params.n_per_block, "k": params.k_per_block}


def fit(params: CpuParams, sizes: dict[str, int]) -> CpuParams:
    most = {axis: round_up(sizes[axis], params.lanes if axis == params.vector else 1) for axis in "mn"}
    splits = min(params.split_k, sizes["k"])
    return replace(
        params,
        m_per_block=min(params.m_per_block, most["m"]),
        n_per_block=min(params.n_per_block, most["n"]),
        k_per_block=min(params.k_per_block, ceil_div(sizes["k"], splits)),
        split_k=splits,
    )


def local_memory(params: CpuParams, sizes: dict[str, int]) -> int:
    packed = sum(packed_elements(params, role) for role in "ab" if getattr(params, role) == "pack")
    buffers_c = params.c == "block" or sizes["k"] > params.k_per_block * params.split_k
    return 4 * (packed + buffers_c * params.m_per_block * params.n_per_block) + 512  # each buffer is aligned


def to_blockwise(op: GridwiseGemmOp, params: CpuParams, launcher: Launcher) -> None:
    tall, wide = ("b", "a") if params.vector == "m" else ("a", "b")
    count = {axis: ceil_div(op.sizes[axis], size) for axis, size in blocks(params).items()}
    b, (g, column_block, row_block), _ = launcher.launch(
        1, g=count["g"], column_block=count[params.vector], row_block=count[AXES[tall][2]]
    )
    first = {tall: row_block * params.height, wide: column_block * params.width}
    shape, dtype = (1, params.height, params.width), types.dtype_of(op.c).accumulator

    def place_in_c(_: Expr, row: Expr, column: Expr) -> list[Expr]:
        at = {tall: first[tall] + row, wide: first[wide] + column}
        return [g, at["a"], at["b"]]

    def operand(role: str, slab: Expr) -> SSAValue:
        source, packs = getattr(op, role), getattr(params, role) == "pack"
        # Rows past the end are never stored. Reading real rows in their place spares the inner loop a check.
        end = _unpadded_columns(b.resolver.resolve(source)) if role == tall and not packs else None
        block = b.window(
            source,
            (1, params.k_per_block, block_extent(params, role)),
            lambda _, k, at: (
                g,
                slab * params.k_per_block + k,
                (first[role] + at) % end if end else first[role] + at,
            ),
            f"{role}_block",
        )
        if not packs:
            return block
        packed = packed_block(b, block, role, params)
        b.add(BlockwiseCopyOp(block, packed, {}))
        return packed

    sums = result = b.window(op.c, shape, place_in_c, "c_block")
    if count["k"] > 1 or params.c == "block":
        sums = b.alloc("c_sums", "local", shape, dtype)
    if count["k"] > 1:
        b.add(BlockwiseCopyOp(b.value(SplatOp(0, shape, dtype), "zeros"), sums, {}))
    with b.loop("slab", count["k"]) as slab:
        b.add(
            BlockwiseGemmOp(
                operand(tall, slab), operand(wide, slab), sums, {"accumulate": flag(count["k"] > 1)}
            )
        )
    if sums is not result:
        b.add(BlockwiseCopyOp(sums, result, {}))


def _unpadded_columns(view: Resolved) -> int:
    tails = [check.extent for check in view.access.checks if check.value == Expr.of(view.dims[2])]
    return min([view.shape[2], *tails])


def _pieces(b: Builder, name: str, extent: int, size: int) -> Iterator[tuple[Expr, int]]:
    """The start and size of whole pieces, inside a loop over them, and then of the rest."""
    if extent >= size:
        with b.loop(name, extent // size) as index:
            yield index * size, size
    if extent % size:
        yield Expr.of(extent // size * size), extent % size


def gemm_to_threadwise(op: BlockwiseGemmOp, params: CpuParams, b: Builder, item: Expr) -> None:
    sizes, lanes, accumulate = op.sizes, params.lanes, "accumulate" in op.attributes
    in_memory = not isinstance(buffer_of(op.c).owner, AllocOp)
    with b.loop("g", sizes["g"]) as g:
        for row, rows in _pieces(b, "strip", sizes["m"], params.rows):
            strip = b.tile(op.a, (g, 0, row), (1, sizes["k"], rows), "strip")
            for column, columns in _pieces(b, "panel", round_up(sizes["n"], lanes), params.vectors * lanes):
                panel = b.tile(op.b, (g, 0, column), (1, sizes["k"], columns), "panel")
                sums = tile = b.tile(op.c, (g, row, column), (1, rows, columns), "c_tile")
                if in_memory and params.c == "tile" and not accumulate:
                    sums = b.alloc("sums", "private", (1, rows, columns), types.dtype_of(op.c).accumulator)
                b.threadwise_gemm(strip, panel, sums, lanes, "n", accumulate)
                if sums is not tile:
                    b.threadwise_copy(sums, tile, lanes, 2, 2)


def copy_to_threadwise(op: BlockwiseCopyOp, params: CpuParams, b: Builder, item: Expr) -> None:
    copy_block(b, op.source, op.target, params.lanes)


def transpose_cycles(lanes: int) -> float:
    """For each vector."""
    return lanes.bit_length() + 1.0


def copy_block(b: Builder, source: SSAValue, target: SSAValue, widest: int) -> None:
    """Copies with the vector width and the directions that the two addresses make cheapest."""
    shape = types.shape_of(source)
    if len(shape) != 3:
        b.threadwise_copy(source, target, 1, 0, 0)
        return
    views = [b.resolver.resolve(source), b.resolver.resolve(target)]
    walks = [{dim: Walk.along(view, dim) for dim in (1, 2)} for view in views]

    def cycles(choice: tuple[int, int, int]) -> float:
        lanes, read, write = choice
        each = walks[0][read].vector_cycles(lanes) + walks[1][write].vector_cycles(lanes)
        x, y = (round_up(shape[dim], lanes if dim in (read, write) else 1) for dim in (1, 2))
        return x * y / lanes * (each + transpose_cycles(lanes) * (read != write))

    widths = [lanes for lanes in (16, 8, 4) if lanes <= widest] or [widest]
    lanes, read, write = min(product(widths, (2, 1), (2, 1)), key=cycles)
    # Stream along the side that is in memory. Rows across it go in groups.
    along = write if isinstance(views[0].buffer.owner, AllocOp | SplatOp) else read
    across = 3 - along
    rows = lanes if read != write else _rows_in_a_group(views, across)
    with (
        b.loop("g", shape[0]) as g,
        b.loop("rows", ceil_div(shape[across], rows)) as group,
        b.loop("vector", ceil_div(shape[along], lanes)) as vector,
    ):
        at, size = {across: group * rows, along: vector * lanes}, {across: rows, along: lanes}
        ends = [b.tile(end, (g, at[1], at[2]), (1, size[1], size[2])) for end in (source, target)]
        b.threadwise_copy(ends[0], ends[1], lanes, read, write)


def _rows_in_a_group(views: list[Resolved], dim: int) -> int:
    """Whole periods of the dimension's fast digits, such as a filter's taps, so that masks are reused."""
    extent = views[0].shape[dim]
    periods = loop_nest([value for view in views for value in view.access.expressions], views[0].dims[dim])[0]
    together = max(count for count in range(1, STREAMS + 1) if periods % count == 0)
    return extent // periods * (together if together >= 3 or periods > 8 * STREAMS else periods)
