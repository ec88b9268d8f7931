"""Where each tensor lies during bufferization, and the views through which ops read and write it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Block, SSAValue

from miopen_ir.algebra import TransformMap, rearrange
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.fused import FillValueOp, FusedEpilogueOp, MapOp
from miopen_ir.dialect.gemm import ScratchOp
from miopen_ir.dialect.tensor import StoredTensorOp, TensorLoadOp, TensorViewOp
from miopen_ir.dialect.types import dtype_of, shape_of, strides_of
from miopen_ir.dialect.views import buffer_of
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import packed_strides
from miopen_ir.passes.analysis.placement import Placement
from miopen_ir.passes.analysis.tensor_graph import layers_of, strides_through


@dataclass(frozen=True)
class Place:
    """A view that has no ops yet, so that its layers can still be simplified. Padding reads as `fill`."""

    base: SSAValue
    layers: tuple[TransformMap, ...] = ()
    fill: float = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layers[-1].upper_shape if self.layers else shape_of(self.base)

    @property
    def has_plain_padding(self) -> bool:
        """Whether padding reads as +0, which is what a convolution's own padding and a GEMM's tails need."""
        return repr(float(self.fill)) == "0.0"

    def through(self, layers: Sequence[TransformMap]) -> Place:
        return replace(self, layers=(*self.layers, *layers))


class TensorBuffers:
    """New ops go to the end of `block`, which the caller sets before each op that it rewrites."""

    def __init__(self, placement: Placement) -> None:
        self.block = Block()
        self._placement = placement
        self._places: dict[SSAValue, Place] = {}

    def place_of(self, tensor: SSAValue) -> Place:
        if tensor not in self._places:
            self._places[tensor] = self._find_place(tensor)
        return self._places[tensor]

    def _find_place(self, tensor: SSAValue) -> Place:
        op = tensor.owner
        if isinstance(op, TensorViewOp):
            return self._place_of_view(op)
        if isinstance(op, TensorLoadOp):
            return self.copied(Place(op.source)) if self._placement.needs_snapshot(op) else Place(op.source)
        assert isinstance(op, StoredTensorOp)
        home = self._placement.homes.get(tensor)
        if home is None:
            return self._new_place(shape_of(tensor), dtype_of(tensor), op.memory_order)
        if isinstance(home.parent.owner, StoredTensorOp):
            return self.whole_concat(home.parent).through(home.layers)
        return Place(home.parent).through(home.layers)

    def whole_concat(self, tensor: SSAValue) -> Place:
        """The parts of a concat are slices of one value, which lets later passes see that they lie apart."""
        self._places[tensor] = Place(self.view(self.place_of(tensor)))
        return self._places[tensor]

    def _place_of_view(self, op: TensorViewOp) -> Place:
        below = self.place_of(op.source)
        if not rearrange.reads_outside(op.layers):
            return below.through(op.layers)
        # One chain has one fill value, so a view below that pads with another has to be stored first.
        if repr(float(below.fill)) != repr(float(op.fill_value)) and self._pads(below):
            below = self.copied(below)
        return replace(below.through(op.layers), fill=op.fill_value)

    def _pads(self, place: Place) -> bool:
        layers = layers_of(place.base)
        return layers is None or rearrange.reads_outside([*layers, *place.layers])

    def _new_place(self, shape: Sequence[int], dtype: DType, order: Sequence[int]) -> Place:
        in_memory = [shape[dim] for dim in order]
        self.block.add_op(scratch := ScratchOp("tensor", in_memory, dtype))
        back = [order.index(dim) for dim in range(len(shape))]
        return Place(scratch.result).through(rearrange.transposed(in_memory, back))

    def copied(self, place: Place) -> Place:
        """A copy in a new buffer, with its dimensions in the same order."""
        strides = self.strides(place)
        order = sorted(range(len(strides)), key=lambda dim: -abs(strides[dim]))
        copy = self._new_place(place.shape, dtype_of(place.base), order)
        self.copy(place, copy)
        return copy

    def copy(self, source: Place, target: Place) -> None:
        self.block.add_op(
            MapOp([self.view(source)], self.view(target), scalar.argument(0, dtype_of(source.base)))
        )

    def strides(self, place: Place) -> tuple[int, ...]:
        """They only guide the order of loops, so a view that is not made of transforms counts as packed."""
        base = place.base.owner.source if isinstance(place.base.owner, FusedEpilogueOp) else place.base
        layers = layers_of(base)
        if layers is None:
            return strides_through(packed_strides(shape_of(base)), place.layers)
        return strides_through(strides_of(buffer_of(base))[0], [*layers, *place.layers])

    def view(self, place: Place) -> SSAValue:
        """Adds the ops that make up the view."""
        layers = rearrange.simplified(place.layers)
        view = add_view(self.block, place.base, rearrange.view_of(layers)) if layers else place.base
        if not place.has_plain_padding:
            self.block.add_op(filled := FillValueOp(view, place.fill))
            return filled.result
        return view
