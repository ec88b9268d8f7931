"""-miopen-bufferize: from values to buffers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from miopen_ir.algebra import rearrange
from miopen_ir.dialect import locations
from miopen_ir.dialect.build import convolution_op
from miopen_ir.dialect.declarations import plain_list
from miopen_ir.dialect.fused import FusedEpilogueOp, MapOp, ReductionOp
from miopen_ir.dialect.gemm import GemmOp, ScratchOp
from miopen_ir.dialect.levels import Level, level_of
from miopen_ir.dialect.tensor import (
    TensorConcatOp,
    TensorConvOp,
    TensorLoadOp,
    TensorMapOp,
    TensorMatmulOp,
    TensorProductOp,
    TensorReduceOp,
    TensorStoreOp,
)
from miopen_ir.dialect.types import dtype_of
from miopen_ir.dialect.views import SplatOp, ViewOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model import scalar
from miopen_ir.model.layout import Layout
from miopen_ir.model.sizes import typical
from miopen_ir.passes.analysis.coverage import vouch_for
from miopen_ir.passes.analysis.placement import Placement, slice_of_part
from miopen_ir.passes.analysis.tensor_graph import Viewed, can_have_epilogue, epilogue_obstacle, is_epilogue
from miopen_ir.passes.base import blaming, ops_of
from miopen_ir.passes.builders.signature import pass_tensors_in_buffers
from miopen_ir.passes.builders.tensor_buffers import Place, TensorBuffers
from miopen_ir.passes.builders.tensor_edits import GraphPass


@dataclass(frozen=True)
class Bufferize(GraphPass):
    """Gives each stored tensor a buffer, and turns each tensor op into the op on buffers that computes it.

    The function then takes a memref for each argument, one for each result, and one for each constant, whose
    values are in its `miopen.constant` attribute. Other tensors go to `miopen.scratch`, in their `order`.
    Views become transforms, and an epilogue becomes a view of its producer's result. An op writes straight
    into the function's result, or into its part of a concat. A copy is made only where that is not safe.
    """

    name = "miopen-bufferize"

    def rewrite(self, function: FuncOp) -> None:
        pass_tensors_in_buffers(function)
        block = function.body.block
        _hoist_buffers(block)
        for store in ops_of(block, TensorStoreOp):
            vouch_for(store.target, function)
        tensor_ops = [op for op in block.ops if level_of(op) is Level.TENSOR]
        rewriter = _Rewriter(Placement(block), tensor_ops)
        for op in tensor_ops:
            block.insert_ops_before(rewriter.ops_for(op), op)
        for op in reversed(tensor_ops):
            block.erase_op(op)


def _hoist_buffers(block: Block) -> None:
    """An op may write into a store's target long before that store, so buffers and their views go first."""
    passive = ViewOp | ScratchOp | SplatOp | ConstantOp
    first_active = next(op for op in block.ops if not isinstance(op, passive))
    for op in [op for op in block.ops if isinstance(op, passive)]:
        block.insert_op_before(block.detach_op(op), first_active)


class _Rewriter:
    def __init__(self, placement: Placement, ops: list[Operation]) -> None:
        self.placement, self.buffers = placement, TensorBuffers(placement)
        # The producers that are built together with their epilogue, at the place where that stands.
        self.with_epilogue = {
            Viewed.of(op.operands[0]).root.owner for op in ops if is_epilogue(op) and op.operands
        }

    def ops_for(self, op: Operation) -> list[Operation]:
        """The ops on buffers that stand in place of `op`."""
        block = self.buffers.block = Block()
        with blaming(op):
            self._rewrite(op)
        location = op.location
        if is_epilogue(op):
            producer = Viewed.of(op.operands[0]).root.owner
            assert isinstance(producer, Operation)
            location = locations.fused(producer.location, location)
        for new in block.walk():
            new.location = location
        return [block.detach_op(new) for new in list(block.ops)]

    def _rewrite(self, op: Operation) -> None:
        """A view gets its ops only where it is used. A producer that has an epilogue is built with that."""
        buffers = self.buffers
        if isinstance(op, TensorLoadOp):
            buffers.place_of(op.result)  # If it needs a snapshot, now is the time.
        elif isinstance(op, TensorStoreOp):
            self._copy_unless_in_place(op, 0, Place(op.target))
        elif isinstance(op, TensorConcatOp):
            for index in range(len(op.inputs)):
                part = buffers.whole_concat(op.result).through(slice_of_part(op, index))
                self._copy_unless_in_place(op, index, part)
        elif isinstance(op, TensorMapOp) and op.epilogue:
            self._compute_with_epilogue(op)
        elif isinstance(op, TensorMapOp):
            *sources, target = self._views(*op.inputs, op.result)
            buffers.block.add_op(MapOp(sources, target, op.formula))
        elif can_have_epilogue(op) and op not in self.with_epilogue:
            self._compute(op, buffers.place_of(op.results[0]))

    def _views(self, *tensors: SSAValue) -> list[SSAValue]:
        return [self.buffers.view(self.buffers.place_of(tensor)) for tensor in tensors]

    def _copy_unless_in_place(self, op: Operation, index: int, target: Place) -> None:
        if (op, index) not in self.placement.in_place:
            self.buffers.copy(self.buffers.place_of(op.operands[index]), target)

    def _compute_with_epilogue(self, op: TensorMapOp) -> None:
        obstacle = epilogue_obstacle(op.inputs[0]) if op.inputs else "it has no input"
        if obstacle:
            raise ArgumentError(f"this map cannot be an epilogue of its first input: {obstacle}")
        produced, *others = op.inputs
        viewed, dtype = Viewed.of(produced), dtype_of(produced)
        # The sum is rounded to the producer's type first, so that fusing changes no result.
        arguments = scalar.arguments([dtype.accumulator, *map(dtype_of, others)])
        formula = scalar.substitute(op.formula, [scalar.convert(arguments[0], dtype), *arguments[1:]])
        (result,) = self._views(op.result)
        epilogue = FusedEpilogueOp(result, dtype.accumulator, self._views(*others), formula)
        self.buffers.block.add_op(epilogue)
        assert isinstance(viewed.root.owner, Operation)
        # The map reads its producer through views, so the producer writes through their inverse.
        back = rearrange.inverse(viewed.layers) or ()
        self._compute(viewed.root.owner, Place(epilogue.result).through(back))

    def _compute(self, op: Operation, result: Place) -> None:
        new: Operation
        if isinstance(op, TensorReduceOp):
            new = ReductionOp(self._views(*op.inputs), self.buffers.view(result), op.formula, kind=op.kind)
        else:
            assert isinstance(op, TensorProductOp)
            left, right = (self._factor(op, operand) for operand in op.operands)
            if isinstance(op, TensorConvOp):
                new = self._convolution(op, {"input": left, "filter": right, "output": result})
            else:
                assert isinstance(op, TensorMatmulOp)
                by_k = left.through(rearrange.transposed(left.shape, [0, 2, 1]))
                new = GemmOp(self.buffers.view(by_k), self.buffers.view(right), self.buffers.view(result), {})
            hints: dict[str, Attribute | None] = {
                "arch": op.arch,
                "num_cu": op.num_cu,
                "perf_config": op.perf_config,
                "xdlopsV2": op.xdlops,
            }
            new.attributes.update({name: hint for name, hint in hints.items() if hint is not None})
        self.buffers.block.add_op(new)

    def _factor(self, op: TensorProductOp, tensor: SSAValue) -> Place:
        """Where a product reads the operand `tensor`: through its own view, or from a copy of that.

        A view's fill value would also show in the padding that `op` adds, so a view that has one is copied.
        An integer convolution that adds no padding keeps the view. That is how its border reads as the zero
        point.
        """
        place = self.buffers.place_of(tensor)
        adds_no_padding = isinstance(op, TensorConvOp) and not (op.transposed or any(plain_list(op.padding)))
        keeps_fill = adds_no_padding and dtype_of(tensor).is_integer
        return place if place.has_plain_padding or keeps_fill else self.buffers.copied(place)

    def _convolution(self, op: TensorConvOp, places: dict[str, Place]) -> Operation:
        """Each operand's layout names its dimensions in memory order, which gives the GEMM's order too."""
        problem, views = op.problem(), {}
        layouts: dict[str, Any] = {}
        for name, place in places.items():
            tensor = problem.tensors[name]
            grouped = place.through(rearrange.reshaped(place.shape, tensor.shape))
            usual = tuple(map(typical, tensor.shape))
            order = Layout.of_strides(tensor.dims, usual, self.buffers.strides(grouped)).order
            in_order = rearrange.transposed(tensor.shape, [tensor.dims.index(dim) for dim in order])
            views[name] = self.buffers.view(grouped.through(in_order))
            layouts[f"{name}_layout"] = Layout(order)
        return convolution_op(replace(problem, **layouts), views)
