"""The CPU schedule's kernel. A work-group is one item, which owns a block of C:

for each slab of K:
    pack the operands' blocks            the wide one stays in the second-level cache
    for each strip of rows:              whose broadcasts stay in the first-level cache
        for each panel of columns:
            run a register tile over the slab

The *wide* operand is the one that is loaded as vectors, and it gives the block its columns. The *tall* one is
broadcast element by element, and gives it its rows. So with vectors along M, the block is C's transpose.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import AllocOp, BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.dialect.views import SplatOp, buffer_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.sizes import typical
from miopen_ir.passes.analysis.traits import AXES, free_axis, stored_extent
from miopen_ir.passes.builders.builder import Builder, flag
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.builders.long_sums import MAX_PARTS, MAX_RUN, BufferLevels, is_long
from miopen_ir.passes.schedules.base import Read
from miopen_ir.passes.schedules.cpu.ends import unless_past_the_end, with_ends, without_ends
from miopen_ir.passes.schedules.cpu.modes import Store, tall_and_wide
from miopen_ir.passes.schedules.cpu.packing import local_planes, packed_block
from miopen_ir.passes.schedules.cpu.params import CpuParams
from miopen_ir.passes.schedules.cpu.prefetch import share_of_lines, stretch_of
from miopen_ir.support.integers import ceil_div, round_up

# Counting a loop's trips takes a noticeable share of the time beside a dozen products, which is all that 16
# registers allow. So the loop over k of such a small register tile is unrolled.
SMALL_TILE_SUMS = 12
SMALL_TILE_STEPS_IN_A_TRIP = 4


class _Place(NamedTuple):
    """The position of a block in the grid of work-groups."""

    g: Expr
    column_block: Expr
    row_block: Expr


class GemmKernel:
    """Builds the launch of one gridwise GEMM, down to the blockwise level."""

    def __init__(self, op: GridwiseGemmOp, params: CpuParams, launcher: Launcher) -> None:
        self.op, self.params = op, params
        self.tall, self.wide = tall_and_wide(params.vector)
        count = {axis: ceil_div(op.sizes[axis], size) for axis, size in params.block.items()}
        # Only a copy can apply a matrix, and it needs all the planes at once.
        copied = {"a": params.a is Read.PACK, "b": params.b is Read.PACK, "c": params.c is Store.BLOCK}
        if any(not copied[role] or count["g"] != 1 for role in op.matrices):
            raise ArgumentError(
                f"'{params.perf_config}' does not stage all the planes that the matrices need"
            )
        self.slabs = count["k"]
        self.grid = {
            "g": count["g"],
            "column_block": count[params.vector],
            "row_block": count[free_axis(self.tall)],
        }
        self.b, here, _ = launcher.launch(1, **self.grid)
        self.here = _Place(*here)

    def build(self) -> None:
        b, params = self.b, self.params
        shape = (params.planes, params.height, params.width)
        sums = result = self.result_block()
        if self.slabs != 1 or params.c is Store.BLOCK:
            sums = local_planes(b, "c_sums", params.planes, shape[1:], params, self.op.c)
        if self.slabs != 1:
            self.clear(sums)
        # In a long sum, each slab's products are added up by themselves, and then to the block's sums.
        in_levels = self.slabs != 1 and is_long(self.op.sizes["k"], types.dtype_of(sums))
        attributes: dict[str, Attribute | None] = {
            "accumulate": flag(self.slabs != 1),
            "max_run": types.i32(MAX_RUN) if in_levels else None,
            "instruction": self.op.instruction,
        }
        slabs_in_a_run = MAX_PARTS if in_levels else self.slabs
        levels = BufferLevels(b, sums, self.slabs, slabs_in_a_run, params.lanes)
        with b.loop("slab", self.slabs) as slab:
            rows, columns = self._operand(self.tall, slab), self._operand(self.wide, slab)
            ahead = self._next_blocks(slab)
            if params.prefetch.includes("c") and sums is not result:
                ahead.append(self._share_of_result(result, slab))
            self.multiply(
                rows, columns, sums if sums is result else self._up_to_the_end(sums), attributes, ahead
            )
            levels.carry(slab)
        levels.finish()
        if sums is not result:
            self._copy("c", sums, result)

    def clear(self, sums: SSAValue) -> None:
        zeros = self.b.value(SplatOp(0, types.shape_of(sums), types.dtype_of(sums)), "zeros")
        self.b.add(BlockwiseCopyOp(zeros, sums, {}))

    def result_block(self) -> SSAValue:
        """The view to which the work-group writes its finished sums."""
        shape = (self._planes("c"), self.params.height, self.params.width)
        return self.b.window(self.op.c, shape, self._place_in_c, "c_block")

    def multiply(
        self,
        rows: SSAValue,
        columns: SSAValue,
        sums: SSAValue,
        attributes: dict[str, Attribute | None],
        ahead: list[SSAValue],
    ) -> None:
        """Builds the product of one slab."""
        self.b.add(BlockwiseGemmOp(rows, columns, sums, attributes, ahead))

    def _up_to_the_end(self, sums: SSAValue) -> SSAValue:
        c, dims = self.b.resolver.resolve(self.op.c), (self.tall, self.wide)
        ends = [stored_extent(c, AXES["c"].index(free_axis(role))) for role in dims]
        return with_ends(self.b, sums, [self._start(role, self.here) for role in dims], ends)

    def _planes(self, role: str) -> int:
        """The planes of an operand's block in memory. A matrix turns them into the product's planes."""
        return types.shape_of(getattr(self.op, role))[0] if role in self.op.matrices else self.params.planes

    def _copy(self, role: str, source: SSAValue, target: SSAValue) -> None:
        self.b.add(BlockwiseCopyOp(source, target, {"matrix": self.op.attributes.get(f"{role}_matrix")}))

    def _start(self, role: str, place: _Place) -> Expr:
        """Where the block at `place` starts along the free axis of an operand."""
        if role == self.tall:
            return place.row_block * self.params.height
        return place.column_block * self.params.width

    def _place_in_c(self, plane: Expr, row: Expr, column: Expr) -> list[Expr]:
        within = {self.tall: row, self.wide: column}
        m, n = (self._start(role, self.here) + within[role] for role in "ab")
        return [self.here.g * self.params.planes + plane, m, n]

    def _block(self, role: str, place: _Place, slab: Expr, name: str) -> SSAValue:
        """The part of an operand that the work-group at `place` needs for one slab."""
        params, axis = self.params, free_axis(role)
        # Rows past the end of C are never stored, so it does not matter what is read for them. Wrapping
        # round to real rows spares the inner loop a bounds check.
        end = stored_extent(self.b.resolver.resolve(self.op.c), AXES["c"].index(axis))
        wraps = role == self.tall and params.read(role) is Read.DIRECT

        def in_operand(plane: Expr, k: Expr, within: Expr) -> list[Expr]:
            free = within + self._start(role, place)
            return [
                place.g * params.planes + plane,
                slab * params.k_per_block + k,
                free % end if wraps else free,
            ]

        shape = (self._planes(role), params.k_per_block, params.block[axis])
        return self.b.window(getattr(self.op, role), shape, in_operand, f"{role}_{name}")

    def _operand(self, role: str, slab: Expr) -> SSAValue:
        """What the register tiles read for one slab: the operand's own block, or a packed copy of it."""
        block = self._block(role, self.here, slab, "block")
        if self.params.read(role) is not Read.PACK:
            return block
        packed = packed_block(self.b, block, role, self.params)
        self._copy(role, block, packed)
        return packed

    def _next_blocks(self, slab: Expr) -> list[SSAValue]:
        """What to prefetch: the blocks of the next slab, or after the last one those of the next work-group.

        That work-group mostly runs on the same core.
        """
        params = self.params
        roles = [
            role for role in "ab" if params.prefetch.includes(role) and not _is_read_by_strip(role, params)
        ]
        prepacked = [role for role in roles if params.read(role) is Read.PREPACK]
        others = [role for role in roles if role not in prepacked]
        ahead = [self._one_plane_further(self._block(role, self.here, slab, "block")) for role in prepacked]
        if not others:
            return ahead
        # Number the slabs of all work-groups in the order in which they run, and go one further.
        extents = {f"next_{name}": extent for name, extent in self.grid.items()} | {"next_slab": self.slabs}
        number = Expr.sum(zip([*self.here, slab], packed_strides(list(extents.values()))))
        *place, next_slab = self.b.split_index(number + 1, **extents)
        return ahead + [self._block(role, _Place(*place), next_slab, "next") for role in others]

    def _one_plane_further(self, block: SSAValue) -> SSAValue:
        """The memory of a block that was packed ahead, as one row that starts a plane later.

        Such an operand lies in the order in which it is read. So while the tiles work on one plane, this
        view gives them the next to prefetch, be it in this slab, in the next, or in the next work-group.
        """
        view = self.b.resolver.resolve(block)
        plane = prod(types.shape_of(view.buffer)[-3:])  # its panels, steps and columns
        start = view.at([Expr(), Expr(), Expr()]).offset + plane
        return stretch_of(self.b, view.buffer, start, self.params.planes * plane)

    def _share_of_result(self, result: SSAValue, slab: Expr) -> SSAValue:
        """Each slab prefetches some rows of C, so that all are in the cache when the sums are stored."""
        rows = ceil_div(self.params.height, typical(self.slabs))
        return self.b.tile(
            result, (0, slab * rows, 0), (self._planes("c"), rows, self.params.width), "c_rows"
        )


def _is_read_by_strip(role: str, params: CpuParams) -> bool:
    """Whether the register tiles read the operand in place one strip at a time, and prefetch it that way."""
    return not params.is_wide(role) and params.read(role) is not Read.PACK and params.planes == 1


def _pieces(b: Builder, name: str, extent: int, size: int) -> Iterator[tuple[Expr, int]]:
    """Cuts `extent` into pieces of `size`, and yields a start and a size for the caller to build code for.

    It yields at most twice: inside a loop over the whole pieces, and after it for a shorter last piece.
    """
    if extent >= size:
        with b.loop(name, extent // size) as index:
            yield index * size, size
    if extent % size:
        yield Expr.of(extent // size * size), extent % size


def run_register_tiles(op: BlockwiseGemmOp, params: CpuParams, b: Builder) -> None:
    """Cuts the product of two blocks into register tiles. Here A is the tall operand, and B the wide one."""
    sizes, lanes, accumulate = op.sizes, params.lanes, bool(op.accumulate)
    tall, _ = tall_and_wide(params.vector)
    width = params.vectors * lanes
    strips, panels = ceil_div(sizes["m"], params.rows), ceil_div(sizes["n"], width)
    stores_to_result = not isinstance(buffer_of(op.c).owner, AllocOp)
    buffers_each_tile = stores_to_result and params.c is Store.TILE and not accumulate
    is_small = params.rows * params.vectors <= SMALL_TILE_SUMS

    def lines_to_prefetch(g: Expr, row: Expr, rows: int, column: Expr, tile: SSAValue) -> list[SSAValue]:
        """The register tiles take turns: each prefetches an equal share of what is needed next."""
        turn = (g * strips + row // params.rows) * panels + column // width
        turns = sizes["g"] * strips * panels
        lines = [share for view in op.ahead for share in share_of_lines(b, view, turn, turns)]
        if params.prefetch.includes(tall) and _is_read_by_strip(tall, params):
            next_strip = b.tile(op.a, (g, 0, row + rows), (1, sizes["k"], params.rows), "next_strip")
            lines += share_of_lines(b, next_strip, column // width, panels)
        if params.prefetch.includes("c"):
            lines += share_of_lines(b, tile, Expr(), 1)
        return lines

    with b.loop("g", sizes["g"]) as g:
        for row, rows in _pieces(b, "strip", sizes["m"], params.rows):
            strip = b.tile(op.a, (g, 0, row), (1, sizes["k"], rows), "strip")
            steps = SMALL_TILE_STEPS_IN_A_TRIP if is_small and rows == params.rows else 1
            for column, columns in _pieces(b, "panel", round_up(sizes["n"], lanes), width):
                panel = b.tile(op.b, (g, 0, column), (1, sizes["k"], columns), "panel")
                sums = tile = b.tile(without_ends(op.c), (g, row, column), (1, rows, columns), "c_tile")
                with unless_past_the_end(b, op.c, (g, row, column)):
                    ahead = lines_to_prefetch(g, row, rows, column, tile)
                    if buffers_each_tile:
                        sums = b.alloc(
                            "sums", "private", (1, rows, columns), types.dtype_of(op.c).accumulator
                        )
                    product = b.threadwise_gemm(
                        strip,
                        panel,
                        sums,
                        lanes,
                        "n",
                        accumulate,
                        ahead=ahead,
                        steps=steps,
                        max_run=plain(op.max_run),
                    )
                    product.instruction = op.instruction
                    if buffers_each_tile:
                        b.threadwise_copy(sums, tile, lanes, 2, 2)
