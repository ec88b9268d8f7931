"""Skips the register tiles that lie past the end of a run-time size.

A block is chosen for the typical size, and may be far larger than what is left of the actual one. The view of
a result has a check for that end. A block's local sums get the same check, only to say which tiles matter.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect.kernel import AllocOp
from miopen_ir.dialect.types import shape_of
from miopen_ir.dialect.views import WindowOp, buffer_of
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.passes.builders.builder import Builder


def with_ends(b: Builder, sums: SSAValue, starts: Sequence[Expr], ends: Sequence[int]) -> SSAValue:
    """`sums` holds the rows and columns from `starts` on, of a matrix that has `ends` of each."""
    if not is_dynamic(*ends):
        return sums
    planes, *block = shape_of(sums)
    origin = [Expr(), *(start if is_dynamic(end) else Expr() for start, end in zip(starts, ends))]
    shape = [planes, *(end if is_dynamic(end) else size for size, end in zip(block, ends))]
    whole = b.window(sums, shape, lambda *at: [place - start for place, start in zip(at, origin)])
    return b.tile(whole, origin, shape_of(sums))


def without_ends(view: SSAValue) -> SSAValue:
    """Undoes `with_ends`. Nobody reads the sums past an end, so a tile that crosses it needs no masks."""
    whole = view.owner.source.owner if isinstance(view.owner, WindowOp) else None
    if not isinstance(whole, WindowOp) or not isinstance(buffer_of(view).owner, AllocOp):
        return view
    has_ends = is_dynamic(*shape_of(whole.result)) and shape_of(whole.source) == shape_of(view)
    return whole.source if has_ends else view


@contextmanager
def unless_past_the_end(b: Builder, c: SSAValue, origin: Sequence[Expr]) -> Iterator[None]:
    """Guards the tile of `c` at `origin`. A check that never falls fails for all of it if it does there."""
    view = b.resolver.resolve(c)
    with ExitStack() as conditions:
        for check in view.access.checks:
            strides = (check.value.stride(dim) for dim in view.dims)
            if is_dynamic(check.extent) and all(stride is not None and stride >= 0 for stride in strides):
                first = check.value.substitute(dict(zip(view.dims, origin)))
                conditions.enter_context(b.when(first, high=check.extent))
        yield
