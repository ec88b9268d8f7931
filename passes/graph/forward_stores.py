"""-miopen-forward-stores: turns values that pass through memory back into plain tensors."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from miopen_ir.algebra import TransformMap, rearrange
from miopen_ir.dialect.gemm import ScratchOp
from miopen_ir.dialect.tensor import TensorLoadOp, TensorStoreOp
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.views import ViewOp, buffer_of
from miopen_ir.passes.analysis.tensor_graph import buffers_touched, layers_of
from miopen_ir.passes.builders.tensor_edits import GraphPass, erase_unused_tensors, replace_tensor


@dataclass(frozen=True)
class ForwardStores(GraphPass):
    """Replaces a `tensor_load` with a view of the tensor that was last stored in its buffer.

    A program on memrefs hands values from op to op through temporary buffers. This pass makes those
    hand-overs visible, so that the ops can fuse. A store that nothing reads is then removed with its buffer.
    """

    name = "miopen-forward-stores"

    def rewrite(self, function: FuncOp) -> None:
        _forward(function)
        erase_unused_tensors(function)
        _erase_dead_stores(function)
        _erase_unused_buffers(function)


def _whole_buffer_layers(store: TensorStoreOp) -> list[TransformMap] | None:
    """The layers that show the stored tensor in the shape of its buffer, if it fills that buffer."""
    layers = layers_of(store.target)
    inverse = None if layers is None else rearrange.inverse(layers)
    return None if inverse is None or rearrange.reads_outside(inverse) else inverse


def _forward(function: FuncOp) -> None:
    contents: dict[SSAValue, tuple[TensorStoreOp, list[TransformMap]]] = {}
    for op in list(function.body.block.ops):
        if isinstance(op, TensorLoadOp):
            stored, layers = contents.get(buffer_of(op.source)), layers_of(op.source)
            if stored is not None and layers is not None:
                store, to_buffer = stored
                replace_tensor(op.result, TensorBuilder.in_place_of(op).view(store.value, to_buffer + layers))
            continue
        for buffer in buffers_touched(op):
            contents.pop(buffer, None)
        if isinstance(op, TensorStoreOp) and (to_whole := _whole_buffer_layers(op)) is not None:
            contents[buffer_of(op.target)] = (op, to_whole)


def _erase_dead_stores(function: FuncOp) -> None:
    """Walks backwards, and keeps the set of buffers whose present contents someone may still see."""
    block = function.body.block
    needed: set[SSAValue] = set(block.args)
    for op in reversed(list(block.ops)):
        if not isinstance(op, TensorStoreOp):
            needed.update(buffers_touched(op))
        elif buffer_of(op.target) not in needed:
            block.erase_op(op)
        elif _whole_buffer_layers(op) is not None:
            needed.remove(buffer_of(op.target))
        else:
            needed.update(buffers_touched(op))


def _erase_unused_buffers(function: FuncOp) -> None:
    erase_unused_tensors(function)
    for op in reversed(list(function.body.block.ops)):
        if isinstance(op, ViewOp | ScratchOp) and op.result.first_use is None:
            function.body.block.erase_op(op)
