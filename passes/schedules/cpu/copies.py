"""How one item of the CPU schedule copies a block, in the directions that the two addresses make cheapest.

A block has three dimensions. The first counts its planes. Vectors run `along` one of the other two, and a
"row" is one step `across` them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.algebra.access import loop_nest
from miopen_ir.dialect import types
from miopen_ir.dialect.kernel import AllocOp
from miopen_ir.dialect.matrices import Matrix, matrix_attribute
from miopen_ir.dialect.views import SplatOp
from miopen_ir.model.dtypes import DType
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.model.target import CACHE_LINE_BYTES
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import Walk
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.matrix_loops import interleaving
from miopen_ir.passes.schedules.cpu import costs
from miopen_ir.passes.schedules.cpu.costs import transpose_cycles
from miopen_ir.support.integers import ceil_div, round_up

VECTOR_WIDTHS = (16, 8, 4)
MAX_STREAMS = 16  # rows that a copy reads side by side, few enough for the hardware prefetcher to follow
MIN_PERIODS_IN_A_GROUP = 3
MAX_PERIODS_IN_A_GROUP = 8 * MAX_STREAMS
COPY_LEAD_BYTES = 256  # how far ahead of its loads a copy prefetches each row
MATRIX_ROWS = 8  # rows whose half-transformed planes fit the first-level cache


def other_dim(dim: int) -> int:
    return 1 if dim == 2 else 2


def plane_cycles(view: Resolved, dim: int, lanes: int) -> float:
    """The cycles for each vector along `dim`, in a copy that takes all the planes at once.

    Planes are interleaved when their elements alternate in memory, as the columns of Winograd's patches do.
    Such a copy loads them mixed, and then sorts the lanes by plane.
    """
    walk, planes = Walk.along(view, dim), interleaving(view, dim)
    if planes == 1:
        return walk.vector_cycles(lanes)
    mixed = Walk(1, walk.run * planes, walk.extent * planes, walk.checked, walk.itemsize)
    sorting = costs.SORT_NINE_PLANES_CYCLES if planes == 9 else planes * costs.SORT_CYCLES_PER_PLANE
    return costs.INTERLEAVED_LOAD_FACTOR * mixed.vector_cycles(lanes) + sorting


@contextmanager
def _in_pieces(
    b: Builder, views: Sequence[SSAValue], plane: Expr | None, along: int, lanes: int, rows: int
) -> Iterator[list[SSAValue]]:
    """Builds loops over pieces that are one vector long and `rows` wide, and yields each view's piece.

    A piece lies in `plane`. If that is None, it spans all the planes.
    """
    shape, across = types.shape_of(views[0]), other_dim(along)
    with (
        b.loop("rows", ceil_div(shape[across], rows)) as group,
        b.loop("vector", ceil_div(shape[along], lanes)) as vector,
    ):
        at, size = {across: group * rows, along: vector * lanes}, {across: rows, along: lanes}
        origin = (0 if plane is None else plane, at[1], at[2])
        planes = [types.shape_of(view)[0] if plane is None else 1 for view in views]
        yield [b.tile(view, origin, (count, size[1], size[2])) for view, count in zip(views, planes)]


def copy_block(
    b: Builder, source: SSAValue, target: SSAValue, max_lanes: int, runs_once: bool = False
) -> None:
    """Copies with the cheapest width and directions of vectors. If the directions differ, it transposes.

    Compiling the shuffles of a transpose takes longer than they could save in a copy that `runs_once`. Such
    a copy moves the elements of each square one by one.
    """
    shape = types.shape_of(source)
    if len(shape) != 3:
        b.threadwise_copy(source, target, 1, 0, 0)
        return
    views = [b.resolver.resolve(source), b.resolver.resolve(target)]
    loads, stores = ({dim: Walk.along(view, dim) for dim in (1, 2)} for view in views)

    def cycles(choice: tuple[int, int, int]) -> float:
        lanes, read_dim, write_dim = choice
        each_vector = loads[read_dim].vector_cycles(lanes) + stores[write_dim].vector_cycles(lanes)
        if read_dim != write_dim:
            each_vector += transpose_cycles(lanes)
        depth, extent = (round_up(shape[dim], lanes if dim in (read_dim, write_dim) else 1) for dim in (1, 2))
        return depth * extent / lanes * each_vector

    widths = [lanes for lanes in VECTOR_WIDTHS if lanes <= max_lanes] or [max_lanes]
    lanes, read_dim, write_dim = min(product(widths, (2, 1), (2, 1)), key=cycles)
    # The inner loop follows the side that is in memory, so that the hardware prefetcher can too.
    along = write_dim if isinstance(views[0].buffer.owner, AllocOp | SplatOp) else read_dim
    rows = lanes if read_dim != write_dim else _rows_in_a_piece(views, other_dim(along))
    with b.loop("g", shape[0]) as g, _in_pieces(b, [source, target], g, along, lanes, rows) as (part, into):
        if not runs_once and _rows_lie_a_run_time_size_apart(views[0], read_dim):
            _prefetch_further_along(b, part, read_dim)
        if runs_once and read_dim != write_dim:
            b.threadwise_copy(part, into, 1, write_dim, write_dim)
        else:
            b.threadwise_copy(part, into, lanes, read_dim, write_dim)


def _rows_lie_a_run_time_size_apart(view: Resolved, along: int) -> bool:
    distance = view.offset.stride(view.dims[other_dim(along)])
    return distance is not None and is_dynamic(distance) and Walk.along(view, along).stride in (1, 2)


def _prefetch_further_along(b: Builder, piece: SSAValue, along: int) -> None:
    """Prefetches what each row of a later piece will read.

    In an image of run-time size, any vector may cross into the next image. The checks for that put so many
    instructions between two loads that the processor waits for each load in turn.
    """
    view, across = b.resolver.resolve(piece), other_dim(along)
    step_bytes = Walk.along(view, along).stride * view.dtype.itemsize
    with b.loop("row", view.shape[across]) as row:
        for line in range(0, view.shape[along] * step_bytes, CACHE_LINE_BYTES):
            at = {across: row, along: Expr.of((COPY_LEAD_BYTES + line) // step_bytes)}
            b.prefetch(piece, [Expr(), at[1], at[2]])


def _rows_in_a_piece(views: list[Resolved], dim: int) -> int:
    """The number of rows that one piece of a copy takes along `dim`.

    The bounds checks repeat with a period, such as the nine taps of a 3x3 filter. A piece takes whole
    periods, so that each mask is worked out once and used for several rows.
    """
    expressions = [value for view in views for value in view.expressions]
    periods = loop_nest(expressions, views[0].dims[dim])[0]
    rows_in_a_period = views[0].shape[dim] // periods
    together = max(count for count in range(1, MAX_STREAMS + 1) if periods % count == 0)
    if together < MIN_PERIODS_IN_A_GROUP and periods <= MAX_PERIODS_IN_A_GROUP:
        together = periods  # They do not divide into useful groups, so one piece takes them all.
    return rows_in_a_period * together


class Side(NamedTuple):
    """How a copy through a matrix loads its source or stores its target."""

    cycles: float
    """For each vector."""
    transposes: bool


def cheapest_side(view: Resolved, along: int, lanes: int) -> Side:
    """The cheaper way to get vectors along `along`: directly, or by reading across and transposing."""
    across = Walk.along(view, other_dim(along)).vector_cycles(lanes)
    transposed = across + transpose_cycles(lanes) + costs.TRANSPOSED_STORE_CYCLES
    return min(Side(plane_cycles(view, along, lanes), False), Side(transposed, True))


def copy_through_matrix(
    b: Builder, source: SSAValue, target: SSAValue, matrix: Matrix, lanes: int, runs_once: bool = False
) -> None:
    """Copies a block, and applies one of Winograd's transforms on the way.

    The planes are the points of a square tile, which has `old` points on a side in the source and `new` in
    the target. The matrix is applied along the tile's rows and along its columns, one after the other.
    A copy that `runs_once` transposes element by element, as in `copy_block`.
    """
    views = [b.resolver.resolve(source), b.resolver.resolve(target)]
    shape, new, old = views[0].shape, len(matrix), len(matrix[0])

    def cycles(along: int) -> float:
        moving = sum(view.shape[0] * cheapest_side(view, along, lanes).cycles for view in views)
        each_vector = moving + costs.MATRIX_CYCLES_PER_WEIGHT * new * old
        return each_vector * ceil_div(shape[along], lanes) * shape[other_dim(along)]

    along = min((2, 1), key=cycles)
    across = other_dim(along)
    transposes_source, transposes_target = (cheapest_side(view, along, lanes).transposes for view in views)
    rows = lanes
    if not transposes_source and not transposes_target:
        # Where each row lies in cache lines of its own, taking several at once gains nothing.
        in_memory = [view for view in views if not isinstance(view.buffer.owner, AllocOp)]
        rows_lie_apart = all(
            abs(Walk.along(view, across).stride) >= shape[along] and Walk.along(view, along).stride == 1
            for view in in_memory
        )
        rows = 1 if rows_lie_apart else ceil_div(shape[across], ceil_div(shape[across], MATRIX_ROWS))

    def staging(name: str, planes: int) -> SSAValue:
        buffer = b.alloc(name, "private", (rows, planes, lanes), DType.F32)
        size = {across: rows, along: lanes}
        return b.window(buffer, (planes, size[1], size[2]), lambda *at: (at[across], at[0], at[along]))

    def transpose(part: SSAValue, into: SSAValue, read_dim: int, write_dim: int) -> None:
        b.threadwise_copy(part, into, 1 if runs_once else lanes, read_dim, write_dim)

    def transform(part: SSAValue, into: SSAValue, lines: int, along_rows: bool) -> None:
        """Applies the matrix to each of the square's `lines` rows, or to each of that many columns."""

        def by_line(view: SSAValue, length: int) -> SSAValue:
            def place(index: Expr, line: Expr, *at: Expr) -> list[Expr]:
                return [line * length + index if along_rows else index * lines + line, *at]

            return b.window(view, (length, lines, *types.shape_of(view)[1:]), place)

        op = b.threadwise_copy(by_line(part, old), by_line(into, new), lanes, along + 1, along + 1)
        op.matrix = matrix_attribute(matrix)

    with _in_pieces(b, [source, target], None, along, lanes, rows) as (part, into):
        loaded = part
        has_mixed_rows = interleaving(views[0], along) > old
        if transposes_source or (has_mixed_rows and runs_once):
            loaded = staging("turned", old * old)
            transpose(part, loaded, across, along)
        elif has_mixed_rows:
            # More than one row of the square is interleaved. A copy through the identity sorts the planes.
            loaded = staging("sorted", old * old)
            op = b.threadwise_copy(part, loaded, lanes, along, along)
            identity = tuple(tuple(float(i == j) for j in range(old * old)) for i in range(old * old))
            op.matrix = matrix_attribute(identity)
        result = staging("turned", new * new) if transposes_target else into
        # Only a row of the square can be interleaved in memory, so that side gets the pass along rows.
        rows_first = interleaving(views[1], along) == 1
        half_done = staging("half_done", new * old)
        transform(loaded, half_done, old, rows_first)
        transform(half_done, result, new, not rows_first)
        if transposes_target:
            transpose(result, into, along, across)
