"""How one item of the CPU schedule copies a block: in the directions that the two addresses make cheapest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.algebra.access import loop_nest
from miopen_ir.dialect import types
from miopen_ir.dialect.kernel import AllocOp
from miopen_ir.dialect.matrices import Matrix, matrix_attribute
from miopen_ir.dialect.views import SplatOp
from miopen_ir.model.dtypes import DType
from miopen_ir.passes.analysis.resolver import Resolved
from miopen_ir.passes.analysis.traits import Walk, ceil_div, round_up
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.matrix_loops import interleaving

STREAMS = 16  # rows that a copy reads side by side, few enough for the hardware prefetcher to follow
MATRIX_ROWS = 8  # rows whose half-transformed planes fit the first-level cache


def transpose_cycles(lanes: int) -> float:
    """For each vector."""
    return lanes.bit_length() + 1.0


def plane_cycles(view: Resolved, dim: int, lanes: int) -> float:
    """For each vector along `dim`, in a copy that takes all of G at once, and sorts interleaved planes."""
    walk, group = Walk.along(view, dim), interleaving(view, dim)
    if group == 1:
        return walk.vector_cycles(lanes)
    mixed = Walk(1, walk.run * group, walk.extent * group, walk.checked, walk.itemsize)
    return 1.2 * mixed.vector_cycles(lanes) + (4 if group == 9 else group / 2)


@contextmanager
def _in_groups(
    b: Builder, views: Sequence[SSAValue], g: Expr | None, along: int, lanes: int, rows: int
) -> Iterator[list[SSAValue]]:
    """Loops over pieces of `rows` vectors, and gives the piece of each view: in plane `g`, or in all."""
    shape, across = types.shape_of(views[0]), 3 - along
    with (
        b.loop("rows", ceil_div(shape[across], rows)) as group,
        b.loop("vector", ceil_div(shape[along], lanes)) as vector,
    ):
        at, size = {across: group * rows, along: vector * lanes}, {across: rows, along: lanes}
        planes = [types.shape_of(view)[0] if g is None else 1 for view in views]
        yield [b.tile(view, (g or 0, at[1], at[2]), (n, size[1], size[2])) for view, n in zip(views, planes)]


def copy_block(b: Builder, source: SSAValue, target: SSAValue, widest: int) -> None:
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
    # Stream along the side that is in memory.
    along = write if isinstance(views[0].buffer.owner, AllocOp | SplatOp) else read
    rows = lanes if read != write else _rows_in_a_group(views, 3 - along)
    with b.loop("g", shape[0]) as g, _in_groups(b, [source, target], g, along, lanes, rows) as (part, into):
        b.threadwise_copy(part, into, lanes, read, write)


def _rows_in_a_group(views: list[Resolved], dim: int) -> int:
    """Whole periods of the dimension's fast digits, such as a filter's taps, so that masks are reused."""
    extent = views[0].shape[dim]
    periods = loop_nest([value for view in views for value in view.access.expressions], views[0].dims[dim])[0]
    together = max(count for count in range(1, STREAMS + 1) if periods % count == 0)
    return extent // periods * (together if together >= 3 or periods > 8 * STREAMS else periods)


def side_cycles(view: Resolved, along: int, lanes: int) -> tuple[float, bool]:
    """For each vector along `along` of one side of a copy with a matrix, and whether to transpose for it."""
    transposed = Walk.along(view, 3 - along).vector_cycles(lanes) + transpose_cycles(lanes) + 2
    return min((plane_cycles(view, along, lanes), False), (transposed, True))


def copy_through_matrix(b: Builder, source: SSAValue, target: SSAValue, matrix: Matrix, lanes: int) -> None:
    """The planes form a square. The matrix is applied along its rows and along its columns, in turn."""
    views = [b.resolver.resolve(source), b.resolver.resolve(target)]
    shape, new, old = views[0].shape, len(matrix), len(matrix[0])

    def cycles(along: int) -> float:
        each = sum(view.shape[0] * side_cycles(view, along, lanes)[0] for view in views) + 2 * new * old
        return each * ceil_div(shape[along], lanes) * shape[3 - along]

    along = min((2, 1), key=cycles)
    across = 3 - along
    transposes = [side_cycles(view, along, lanes)[1] for view in views]
    rows = lanes if any(transposes) else ceil_div(shape[across], ceil_div(shape[across], MATRIX_ROWS))

    def staging(name: str, planes: int) -> SSAValue:
        buffer = b.alloc(name, "private", (rows, planes, lanes), DType.F32)
        size = {across: rows, along: lanes}
        return b.window(buffer, (planes, size[1], size[2]), lambda *at: (at[across], at[0], at[along]))

    def transform(part: SSAValue, into: SSAValue, lines: int, along_rows: bool) -> None:
        def by_line(view: SSAValue, length: int) -> SSAValue:
            return b.window(
                view,
                (length, lines, *types.shape_of(view)[1:]),
                lambda i, line, x, y: (line * length + i if along_rows else i * lines + line, x, y),
            )

        op = b.threadwise_copy(by_line(part, old), by_line(into, new), lanes, along + 1, along + 1)
        op.matrix = matrix_attribute(matrix)

    with _in_groups(b, [source, target], None, along, lanes, rows) as (part, into):
        if transposes[0]:
            b.threadwise_copy(part, part := staging("turned", old * old), lanes, across, along)
        elif interleaving(views[0], along) > old:
            op = b.threadwise_copy(part, part := staging("sorted", old * old), lanes, along, along)
            identity = tuple(tuple(float(i == j) for j in range(old * old)) for i in range(old * old))
            op.matrix = matrix_attribute(identity)
        result = staging("turned", new * new) if transposes[1] else into
        # Only a row of the square can be interleaved in memory, so that side gets the pass along rows.
        rows_first = interleaving(views[1], along) == 1
        half = staging("half_done", new * old)
        transform(part, half, old, rows_first)
        transform(half, result, new, not rows_first)
        if result is not into:
            b.threadwise_copy(result, into, lanes, along, across)
