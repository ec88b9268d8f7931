"""Finds the tensors that can be computed straight into the place where they are wanted, with no copy.

The op that computes a tensor can write it into the buffer that it is later stored to, or into its slice of a
concat. Likewise, a tensor that is loaded from a buffer can be read where it lies. All of this is safe only
if nothing else uses that buffer in the meantime.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from miopen_ir.algebra import TransformMap, rearrange
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.tensor import StoredTensorOp, TensorConcatOp, TensorLoadOp, TensorStoreOp
from miopen_ir.dialect.types import shape_of
from miopen_ir.dialect.views import buffer_of
from miopen_ir.passes.analysis.tensor_graph import Viewed, buffers_touched, is_epilogue, layers_of, users_of


@dataclass(frozen=True)
class Home:
    """Where a tensor with no buffer of its own lies: in the view that `layers` make of `parent`.

    The parent is the target of a store, or the result of a concat.
    """

    parent: SSAValue
    layers: list[TransformMap]


@dataclass(frozen=True)
class _Span:
    """The positions in the block from `first` to `last`, during which `op` needs a buffer."""

    op: Operation
    first: int
    last: int

    def meets(self, other: _Span) -> bool:
        return self.op is not other.op and self.first <= other.last and other.first <= self.last


def slice_of_part(concat: TensorConcatOp, index: int) -> list[TransformMap]:
    axis, shape = plain(concat.axis), shape_of(concat.result)
    start = sum(shape_of(part)[axis] for part in concat.inputs[:index])
    ranges = [rearrange.Span(0, size) for size in shape]
    ranges[axis] = rearrange.Span(start, start + shape_of(concat.inputs[index])[axis])
    return rearrange.sliced(shape, ranges)


class Placement:
    def __init__(self, block: Block) -> None:
        self.homes: dict[SSAValue, Home] = {}
        self.in_place: set[tuple[Operation, int]] = set()
        """The operands of stores and concats, by position, that their producers write where they belong."""
        self._position = {op: at for at, op in enumerate(block.ops)}
        self._spans: dict[SSAValue, list[_Span]] = defaultdict(list)
        for op, at in self._position.items():
            last = self._last_use(op.result) if isinstance(op, TensorLoadOp) else at
            for buffer in buffers_touched(op):
                self._spans[buffer].append(_Span(op, at, last))
        for op in reversed(self._position):
            if isinstance(op, TensorStoreOp) and self._can_store_early(op):
                self._give_home(op, 0, Home(op.target, []))
            elif isinstance(op, TensorConcatOp):
                for index in range(len(op.inputs)):
                    self._give_home(op, index, Home(op.result, slice_of_part(op, index)))

    def needs_snapshot(self, load: TensorLoadOp) -> bool:
        """Whether the buffer may change while the loaded tensor is still in use."""
        span = _Span(load, self._position[load], self._last_use(load.result))
        others = self._spans[buffer_of(load.source)]
        return any(span.meets(other) for other in others if not isinstance(other.op, TensorLoadOp))

    def _last_use(self, value: SSAValue) -> int:
        """The position of the last op that needs `value`.

        An op runs together with its epilogue, so it reads its operands as late as the epilogue stands.
        """
        readers = users_of(value)
        results = [result for op in readers for result in op.results]
        epilogues = [op for result in results for op in users_of(result) if is_epilogue(op)]
        return max((self._position[op] for op in (*readers, *epilogues)), default=0)

    def _can_store_early(self, store: TensorStoreOp) -> bool:
        """Whether the stored tensor's producer may write the target. If so, this reserves the buffer."""
        root, layers = Viewed.of(store.value).root, layers_of(store.target)
        if not isinstance(root.owner, StoredTensorOp) or layers is None or rearrange.inverse(layers) is None:
            return False
        if isinstance(root.owner, TensorConcatOp):  # Its parts are written earlier, and may be read later.
            span = _Span(store, 0, len(self._position))
        else:
            span = _Span(store, self._position[root.owner], self._last_use(root))
        spans = self._spans[buffer_of(store.target)]
        if any(span.meets(other) for other in spans):
            return False
        spans.append(span)
        return True

    def _give_home(self, user: Operation, index: int, place: Home) -> None:
        """Lets the producer of the operand `index` of `user` write into `place`, if its views allow that."""
        viewed = Viewed.of(user.operands[index])
        root, inverse = viewed.root, rearrange.inverse(viewed.layers)
        if not isinstance(root.owner, StoredTensorOp) or root in self.homes or inverse is None:
            return
        # If the user takes only a slice, the rest is never written. So nothing else may need the tensor.
        drops_nothing_needed = viewed.is_used_once and not isinstance(root.owner, TensorConcatOp)
        if drops_nothing_needed or not rearrange.reads_outside(inverse):
            self.homes[root] = Home(place.parent, place.layers + inverse)
            self.in_place.add((user, index))
