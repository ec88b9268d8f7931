"""The CPU schedule. A work-group is one item, which owns a block of C:

for each slab of K:
    pack the operands' blocks            the wide one stays in the second-level cache
    for each strip of rows:              whose broadcasts stay in the first-level cache
        for each panel of columns:
            run a register tile over the slab
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.ir import Attribute, SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import AllocOp, BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.dialect.matrices import get_matrix
from miopen_ir.dialect.views import SplatOp, buffer_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.params import CpuParams
from miopen_ir.passes.analysis.traits import AXES, ceil_div, round_up, stored_extent
from miopen_ir.passes.builders.builder import Builder, flag
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.cpu.copies import copy_block, copy_through_matrix
from miopen_ir.passes.schedules.cpu.packing import (
    block_extent,
    is_wide,
    local_planes,
    packed_block,
    packed_elements,
)
from miopen_ir.passes.schedules.cpu.prefetch import share_of_lines


def blocks(params: CpuParams) -> dict[str, int]:
    return {"g": params.planes, "m": params.m_per_block, "n": params.n_per_block, "k": params.k_per_block}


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
    sums = params.planes * (params.m_per_block * params.n_per_block + params.lanes)
    return 4 * (packed + buffers_c * sums) + 512  # each buffer is aligned


def to_blockwise(op: GridwiseGemmOp, params: CpuParams, launcher: Launcher) -> None:
    tall, wide = ("b", "a") if params.vector == "m" else ("a", "b")
    count = {axis: ceil_div(op.sizes[axis], size) for axis, size in blocks(params).items()}
    grid = {"g": count["g"], "column_block": count[params.vector], "row_block": count[AXES[tall][2]]}
    b, here, _ = launcher.launch(1, **grid)
    shape, matrices = (params.planes, params.height, params.width), op.matrices
    if any(getattr(params, role) not in ("pack", "block") for role in matrices) or (
        matrices and count["g"] > 1
    ):
        raise ArgumentError(f"'{params.perf_config}' does not stage all the planes that the matrices need")

    def planes(role: str) -> int:
        return types.shape_of(getattr(op, role))[0] if role in matrices else params.planes

    def applying(role: str) -> dict[str, Attribute | None]:
        return {"matrix": op.attributes.get(f"{role}_matrix")}

    def first(role: str, place: Sequence[Expr]) -> Expr:
        return place[2] * params.height if role == tall else place[1] * params.width

    def place_in_c(plane: Expr, row: Expr, column: Expr) -> list[Expr]:
        at = {tall: first(tall, here) + row, wide: first(wide, here) + column}
        return [here[0] * params.planes + plane, at["a"], at["b"]]

    def block_of(role: str, place: Sequence[Expr], name: str) -> SSAValue:
        # Rows past the end of C are never stored. Reading real ones instead spares the inner loop a check.
        end = stored_extent(b.resolver.resolve(op.c), AXES["c"].index(AXES[role][2]))
        wraps = role == tall and getattr(params, role) == "direct"

        def at(plane: Expr, k: Expr, column: Expr) -> list[Expr]:
            column += first(role, place)
            return [
                place[0] * params.planes + plane,
                place[3] * params.k_per_block + k,
                column % end if wraps else column,
            ]

        size = (planes(role), params.k_per_block, block_extent(params, role))
        return b.window(getattr(op, role), size, at, f"{role}_{name}")

    def operand(role: str, slab: Expr) -> SSAValue:
        block = block_of(role, [*here, slab], "block")
        if getattr(params, role) != "pack":
            return block
        packed = packed_block(b, block, role, params)
        b.add(BlockwiseCopyOp(block, packed, applying(role)))
        return packed

    def ahead(slab: Expr) -> list[SSAValue]:
        """The blocks of the next slab, or of the next work-group, which most often runs on the same core."""
        by_block = [role for role in "ab" if role in params.prefetch and not _by_strip(role, params)]
        extents = {f"next_{name}": extent for name, extent in grid.items()} | {"next_slab": count["k"]}
        step = Expr.sum(zip([*here, slab], packed_strides(list(extents.values()))), 1)
        following = b.split_index(step, **extents) if by_block else []
        views = [block_of(role, following, "next") for role in by_block]
        if "c" in params.prefetch and sums is not result:  # each slab fetches some of the rows
            rows = ceil_div(params.height, count["k"])
            views.append(b.tile(result, (0, slab * rows, 0), (planes("c"), rows, params.width), "c_rows"))
        return views

    sums = result = b.window(op.c, (planes("c"), *shape[1:]), place_in_c, "c_block")
    if count["k"] > 1 or params.c == "block":
        sums = local_planes(b, "c_sums", params.planes, shape[1:], params, op.c)
    if count["k"] > 1:
        b.add(BlockwiseCopyOp(b.value(SplatOp(0, shape, types.dtype_of(sums)), "zeros"), sums, {}))
    with b.loop("slab", count["k"]) as slab:
        rows, columns = operand(tall, slab), operand(wide, slab)
        b.add(BlockwiseGemmOp(rows, columns, sums, {"accumulate": flag(count["k"] > 1)}, ahead(slab)))
    if sums is not result:
        b.add(BlockwiseCopyOp(sums, result, applying("c")))


def _by_strip(role: str, params: CpuParams) -> bool:
    """A tall operand that is read in place is needed strip by strip, and prefetched so."""
    return not is_wide(params, role) and getattr(params, role) != "pack" and params.planes == 1


def _pieces(b: Builder, name: str, extent: int, size: int) -> Iterator[tuple[Expr, int]]:
    """The start and size of whole pieces, inside a loop over them, and then of the rest."""
    if extent >= size:
        with b.loop(name, extent // size) as index:
            yield index * size, size
    if extent % size:
        yield Expr.of(extent // size * size), extent % size


def _steps_in_a_trip(params: CpuParams) -> int:
    """Counting a loop's trips shows beside a dozen products, which is all that 16 registers allow."""
    return 4 if params.rows * params.vectors <= 12 else 1


def gemm_to_threadwise(op: BlockwiseGemmOp, params: CpuParams, b: Builder, item: Expr) -> None:
    sizes, lanes, accumulate = op.sizes, params.lanes, bool(op.accumulate)
    in_memory = not isinstance(buffer_of(op.c).owner, AllocOp)
    width, tall = params.vectors * lanes, "b" if params.vector == "m" else "a"
    strips, panels = ceil_div(sizes["m"], params.rows), ceil_div(sizes["n"], width)
    with b.loop("g", sizes["g"]) as g:
        for row, rows in _pieces(b, "strip", sizes["m"], params.rows):
            strip = b.tile(op.a, (g, 0, row), (1, sizes["k"], rows), "strip")
            for column, columns in _pieces(b, "panel", round_up(sizes["n"], lanes), width):
                panel = b.tile(op.b, (g, 0, column), (1, sizes["k"], columns), "panel")
                sums = tile = b.tile(op.c, (g, row, column), (1, rows, columns), "c_tile")
                turn, turns = (
                    (g * strips + row // params.rows) * panels + column // width,
                    sizes["g"] * strips * panels,
                )
                ahead = [lines for view in op.ahead for lines in share_of_lines(b, view, turn, turns)]
                if tall in params.prefetch and _by_strip(tall, params):
                    following = b.tile(op.a, (g, 0, row + rows), (1, sizes["k"], params.rows), "next_strip")
                    ahead += share_of_lines(b, following, column // width, panels)
                if "c" in params.prefetch:
                    ahead += share_of_lines(b, tile, Expr(), 1)
                if in_memory and params.c == "tile" and not accumulate:
                    sums = b.alloc("sums", "private", (1, rows, columns), types.dtype_of(op.c).accumulator)
                steps = _steps_in_a_trip(params) if rows == params.rows else 1
                b.threadwise_gemm(strip, panel, sums, lanes, "n", accumulate, ahead=ahead, steps=steps)
                if sums is not tile:
                    b.threadwise_copy(sums, tile, lanes, 2, 2)


def copy_to_threadwise(op: BlockwiseCopyOp, params: CpuParams, b: Builder, item: Expr) -> None:
    if matrix := get_matrix(op):
        copy_through_matrix(b, op.source, op.target, matrix, params.lanes)
    else:
        copy_block(b, op.source, op.target, params.lanes)
