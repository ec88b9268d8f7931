"""Refuses an op whose result would depend on the order in which its work-groups run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import gcd, prod

from xdsl.ir import Operation, SSAValue

from miopen_ir.algebra import Expr, Kind, TransformMap, Var
from miopen_ir.algebra.rearrange import Span
from miopen_ir.dialect import types
from miopen_ir.dialect.fused import FusedEpilogueOp, MapOp
from miopen_ir.dialect.gemm import CopyOp
from miopen_ir.dialect.views import EpilogueOp, TransformOp, ViewOp, WindowOp, buffer_of, chain_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.sizes import highest, surely_less
from miopen_ir.passes.analysis.resolver import Resolver

Box = list[Span]  # the coordinates in use along each dimension


def check_hazards(op: Operation, written: int = -1) -> None:
    """Raises an `ArgumentError` if `op` writes an element twice, or overwrites one that it still needs.

    `op` writes its operand at the position `written`, and reads the others.
    """
    sources = list(op.operands)
    target = sources.pop(written)
    if cause := _repetition(target):
        raise ArgumentError(f"{op.name} would write some elements more than once: {cause} overlaps itself")
    if isinstance(op, MapOp) or (isinstance(op, CopyOp) and op.matrix is None):
        sources = [source for source in sources if not _same_elements(source, target)]
    for view in chain_of(target):
        if isinstance(view, EpilogueOp):
            sources += view.values
        elif isinstance(view, FusedEpilogueOp):
            sources += [source for source in view.inputs if not _same_elements(source, view.source)]
    buffer = buffer_of(target)
    if any(buffer_of(source) is buffer and not _apart(source, target) for source in sources):
        name = f"%{buffer.name_hint}" if buffer.name_hint else "a buffer"
        raise ArgumentError(
            f"{op.name} reads and writes {name} in parts that may overlap; write to another buffer, "
            "or to a slice that it does not read"
        )


def _same_elements(source: SSAValue, target: SSAValue) -> bool:
    """Whether the views show the same element at all coordinates, so that only its own writer reads it."""
    if buffer_of(source) is not buffer_of(target):
        return False
    read, written = map(Resolver().resolve, (source, target))
    return read.offset == written.offset


def _whole(view: SSAValue) -> Box:
    return [Span(0, size) for size in types.shape_of(view)]


def _below(layer: TransformMap, box: Box) -> Box:
    """A box in the layer's lower dimensions that holds every element which `box` shows."""
    if any(_most_points(used) < 1 for used in box):
        return [Span(0, 0)] * len(layer.lower_shape)
    lower = layer.apply([Expr.of(Var(f"d{dim}", used.start, used.stop - 1)) for dim, used in enumerate(box)])
    return [
        Span(at.least if at.low >= 0 else 0, at.most + 1 if surely_less(at.most, size) else size)
        for at, size in zip(lower, layer.lower_shape)
    ]


def _most_points(used: Span) -> int:
    return highest(used.stop - used.start)


def _are_disjoint(one: Span, other: Span) -> bool:
    """Whether one span ends before the other starts. An empty span ends before it starts itself."""
    return any(surely_less(a.stop, b.start + 1) for a in (one, other) for b in (one, other))


def _descend(view: SSAValue) -> Iterator[tuple[SSAValue | TransformMap, Box]]:
    """Each value and layer from `view` down to its buffer, with a box around all that `view` uses of it."""
    box = _whole(view)
    for op in chain_of(view):
        yield op.result, box
        for layer in reversed(op.layers) if isinstance(op, TransformOp) else ():
            yield layer, box
            box = _below(layer, box)
        box = _whole(op.source) if isinstance(op, WindowOp) else box
    yield buffer_of(view), box


def _apart(one: SSAValue, other: SSAValue) -> bool:
    """Whether the views are sure to share no element, because they take separate boxes of one source."""
    boxes = {step: box for step, box in _descend(one) if isinstance(step, SSAValue)}
    for step, box in _descend(other):
        if isinstance(step, SSAValue) and step in boxes:
            are_disjoint = any(map(_are_disjoint, box, boxes[step]))
            # Separate boxes of a view that repeats its elements could still meet in the buffer.
            if are_disjoint and not _repetition(step):
                return True
    return False


def _repetition(view: SSAValue) -> str | None:
    """Names the transform or the layout through which `view` shows some element twice, if there is one."""
    for step, box in _descend(view):
        if isinstance(step, TransformMap):
            for transform in step.transforms:
                if transform.kind is Kind.BROADCAST and any(
                    not surely_less(box[dim].stop - box[dim].start, size + 1)
                    for dim, size in zip(transform.upper_dims, transform.parameters)
                ):
                    return str(transform)
                strides = {Kind.EMBED: transform.parameters, Kind.ADD_DIM: (0,)}.get(transform.kind, ())
                if _collide([box[dim] for dim in transform.upper_dims], strides):
                    return str(transform)
        elif (
            not isinstance(step.owner, ViewOp)
            and not _is_packed(step)
            and _collide(box, types.strides_of(step)[0])
        ):
            return str(step.type)
    return None


def _is_packed(buffer: SSAValue) -> bool:
    return types.strides_of(buffer)[0] == packed_strides(types.shape_of(buffer))


def _collide(box: Box, strides: Sequence[int]) -> bool:
    """Whether these strides give two points of `box` the same address.

    That is so if the box has more points than there are addresses within its reach, or if some steps along
    one dimension go exactly as far as some steps along another.
    """
    # The count and the stride of each dimension along which the box has more than one point.
    moving = [(count, abs(stride)) for count, stride in zip(map(_most_points, box), strides) if count > 1]
    if prod(count for count, _ in moving) > 1 + sum((count - 1) * stride for count, stride in moving):
        return True
    for (count, stride), (other_count, other_stride) in combinations(moving, 2):
        if stride == 0 or other_stride == 0:
            return True
        common = gcd(stride, other_stride)
        steps, other_steps = other_stride // common, stride // common  # the fewest that go equally far
        if steps < count and other_steps < other_count:
            return True
    return False
