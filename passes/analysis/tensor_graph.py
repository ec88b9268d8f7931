"""Questions about the ops of the tensor level and the views between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from miopen_ir.algebra import TransformMap, rearrange
from miopen_ir.dialect.tensor import TensorMapOp, TensorProductOp, TensorReduceOp, TensorViewOp
from miopen_ir.dialect.views import TransformOp, ViewOp, buffer_of, chain_of
from miopen_ir.model.sizes import is_dynamic, typical


@dataclass(frozen=True)
class Viewed:
    """A tensor as the view ops above `root` show it. `views` lists them from `root` upwards."""

    root: SSAValue
    views: tuple[TensorViewOp, ...]

    @staticmethod
    def of(value: SSAValue) -> Viewed:
        views: list[TensorViewOp] = []
        while isinstance(value.owner, TensorViewOp):
            views.insert(0, value.owner)
            value = value.owner.source
        return Viewed(value, tuple(views))

    @property
    def layers(self) -> list[TransformMap]:
        return [layer for view in self.views for layer in view.layers]

    @property
    def is_used_once(self) -> bool:
        """Whether nothing else needs the root, or any of the views above it."""
        return self.root.has_one_use() and all(view.result.has_one_use() for view in self.views)


def users_of(value: SSAValue) -> list[Operation]:
    """The ops that read `value`, directly or through views."""
    users: list[Operation] = []
    for use in value.uses:
        op = use.operation
        users += users_of(op.result) if isinstance(op, TensorViewOp) else [op]
    return users


def can_have_epilogue(op: object) -> bool:
    return isinstance(op, TensorProductOp | TensorReduceOp)


def epilogue_obstacle(value: SSAValue) -> str | None:
    """Why a map that reads `value` cannot run in the store of the op that produces it, or None if it can."""
    viewed = Viewed.of(value)
    if not can_have_epilogue(viewed.root.owner):
        return "it does not come from a convolution, a matrix product or a reduction"
    if not viewed.is_used_once:
        return "that result is used elsewhere too, so it has to be stored as it is"
    if rearrange.inverse(viewed.layers) is None:
        return "it reads that result through a view that pads, repeats or skips elements"
    return None


def is_epilogue(op: object) -> bool:
    return isinstance(op, TensorMapOp) and op.epilogue is not None


def strides_through(strides: Sequence[int], layers: Sequence[TransformMap]) -> tuple[int, ...]:
    """How far the first step along each dimension of a view moves in a buffer, at typical sizes."""
    strides = [typical(stride) for stride in strides]
    if not layers:
        return tuple(strides)
    view = rearrange.view_of(layers)
    access = view.access()
    is_open = any(is_dynamic(*layer.lower_shape, *layer.upper_shape) for layer in layers)
    coordinates = (access.with_numbers(typical) if is_open else access).coordinates

    def offset(stepped: str | None) -> int:
        point = {name: int(name == stepped) for name in view.names}
        return sum(int(value.evaluate(point)) * stride for value, stride in zip(coordinates, strides))

    return tuple(offset(name) - offset(None) for name in view.names)


def strides_in_order(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    """The strides of a packed tensor whose dimensions lie in memory in `order`, slowest first."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim] = step
        step *= shape[dim]
    return tuple(strides)


def layers_of(view: SSAValue) -> list[TransformMap] | None:
    """The layers from the buffer up to `view`, or None if the chain has more than transforms in it."""
    layers: list[TransformMap] = []
    for op in chain_of(view):
        if not isinstance(op, TransformOp):
            return None
        layers = op.layers + layers
    return layers


def buffers_touched(op: Operation) -> list[SSAValue]:
    """The buffers that `op` may read or write. An epilogue's inputs count for the op that stores."""
    if isinstance(op, ViewOp):
        return []
    views = [value for inner in op.walk() for value in inner.operands if isinstance(value.type, MemRefType)]
    inputs = [value for view in views for link in chain_of(view) for value in link.operands[1:]]
    return [buffer_of(view) for view in (*views, *inputs)]
