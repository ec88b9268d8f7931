"""-miopen-fuse-elementwise: gives elementwise ops no kernel and no buffer of their own."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from miopen_ir.algebra import rearrange
from miopen_ir.dialect import locations
from miopen_ir.dialect.tensor import TensorElementwiseOp, TensorMapOp, TensorReduceOp
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.model import scalar
from miopen_ir.model.sizes import typical
from miopen_ir.passes.analysis.narrow_results import maps_to_store
from miopen_ir.passes.analysis.tensor_graph import (
    Viewed,
    can_have_epilogue,
    epilogue_obstacle,
    is_epilogue,
    users_of,
)
from miopen_ir.passes.base import ops_of
from miopen_ir.passes.builders.tensor_edits import GraphPass, set_formula
from miopen_ir.passes.graph.fold_views import fold_views
from miopen_ir.passes.remarks import remark

MAX_FUSED_OPS = 128  # Each vector that a kernel stores repeats the formula, so a longer one compiles slowly.


@dataclass(frozen=True)
class FuseElementwise(GraphPass):
    """Merges each map into the map that reads it, and makes the result the epilogue of its producer.

    The producer is a convolution, a matrix product or a reduction, and the map may read it through any view
    that can be undone. A map that finds no producer merges into a reduction that reads it. Nothing is
    computed twice, so a result that two ops need is stored. Where a tensor between two kernels must be stored
    anyway, the narrowest one is. A remark says why a map was not fused.
    """

    name = "miopen-fuse-elementwise"

    def rewrite(self, function: FuncOp) -> None:
        for op in ops_of(function, TensorMapOp):
            op.epilogue = None
        stored = maps_to_store(function)
        _merge_maps_into(function, TensorMapOp, stored)
        position: dict[object, int] = {op: at for at, op in enumerate(function.body.block.ops)}
        for op in ops_of(function, TensorMapOp):
            hosts = [value for value in op.inputs if epilogue_obstacle(value) is None]
            if hosts:  # The producer that runs last has every other input ready.
                _make_epilogue(op, max(hosts, key=lambda value: position[Viewed.of(value).root.owner]))
        _merge_maps_into(function, TensorReduceOp, stored)
        for op in ops_of(function, TensorMapOp):
            _explain(op)


def _merge_maps_into(function: FuncOp, kind: type[TensorElementwiseOp], stored: set[Operation]) -> None:
    """Merges maps into the ops of this kind that read them, except for the maps in `stored`.

    A merge can leave a map with one reader where it had two, as in `x * sigmoid(x)`, so this repeats.
    """
    merged = True
    while merged:
        merged = False
        for op in ops_of(function, kind):
            if op.parent is None:
                continue
            set_formula(op, op.formula, op.inputs)  # Inputs that have become equal count as one use.
            while (value := next((x for x in op.inputs if _can_merge(x, op, stored)), None)) is not None:
                _merge(value, op)
                merged = True
        fold_views(function)


def _can_merge(value: SSAValue, reader: TensorElementwiseOp, stored: set[Operation]) -> bool:
    producer = Viewed.of(value).root.owner
    if not isinstance(producer, TensorMapOp) or is_epilogue(producer) or producer in stored:
        return False
    return not _merge_obstacle(value, reader)


def _merge_obstacle(value: SSAValue, reader: TensorElementwiseOp) -> str | None:
    """Why `reader` cannot itself compute the map whose result it reads as `value`."""
    viewed = Viewed.of(value)
    producer = viewed.root.owner
    assert isinstance(producer, TensorMapOp)
    if not viewed.is_used_once:
        return "that result is used elsewhere too, so it has to be stored as it is"
    read, stored = (prod(map(typical, shape_of(x))) for x in (value, viewed.root))
    if rearrange.reads_outside(viewed.layers) or read > stored:
        return "it reads that result through a view that pads or repeats elements"
    if len(producer.body.block.ops) + len(reader.body.block.ops) > MAX_FUSED_OPS:
        return f"together they have more than {MAX_FUSED_OPS} scalar ops"
    return None


def _merge(value: SSAValue, reader: TensorElementwiseOp) -> None:
    """`reader` gets the producing map's inputs, seen through the same view, and its formula."""
    viewed, builder = Viewed.of(value), TensorBuilder.in_place_of(reader)
    producer = viewed.root.owner
    assert isinstance(producer, TensorMapOp)
    inputs = [*reader.inputs, *(builder.view(x, viewed.layers) for x in producer.inputs)]
    arguments = scalar.arguments([dtype_of(x) for x in inputs])
    own, taken_over = arguments[: len(reader.inputs)], arguments[len(reader.inputs) :]
    own[reader.inputs.index(value)] = scalar.substitute(producer.formula, taken_over)
    reader.location = locations.fused(producer.location, reader.location)
    set_formula(reader, scalar.substitute(reader.formula, own), inputs)


def _make_epilogue(op: TensorMapOp, produced: SSAValue) -> None:
    inputs = [produced, *(value for value in op.inputs if value is not produced)]
    moved = [scalar.argument(inputs.index(value), dtype_of(value)) for value in op.inputs]
    set_formula(op, scalar.substitute(op.formula, moved), inputs)
    op.epilogue = UnitAttr()


def _explain(op: TensorMapOp) -> None:
    """Remarks on a map that reads a computed tensor, and still has a kernel of its own."""
    if is_epilogue(op):
        return
    for value in op.inputs:
        viewed = Viewed.of(value)
        producer = viewed.root.owner
        if isinstance(producer, TensorMapOp):
            reason = _merge_obstacle(value, op)
        elif can_have_epilogue(producer):
            reason = epilogue_obstacle(value)
        else:
            continue
        if reason is not None:
            if all(user is op for user in users_of(viewed.root)) and not viewed.is_used_once:
                reason = "it reads that result through more than one view"
            remark(op, f"not fused into the op that produces its input: {reason}")
            return
