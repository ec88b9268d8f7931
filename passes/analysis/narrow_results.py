"""Finds the maps that must not be merged into their readers, because a wider tensor would then be stored.

In a quantized network, a convolution is followed by a chain of maps: one rounds its i32 sums to bytes, and
the next turns those into floats. The chain may end in a reduction, or in an addition that becomes the
epilogue of another convolution. Then one tensor along the chain has to be stored, and the bytes are the
smallest.
"""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from miopen_ir.dialect.tensor import TensorElementwiseOp, TensorMapOp
from miopen_ir.dialect.types import dtype_of
from miopen_ir.passes.analysis.tensor_graph import Viewed, epilogue_obstacle
from miopen_ir.passes.base import ops_of

Chain = list[Operation]
"""An op that can have an epilogue, and the maps that lead from it, each the only reader of the one before."""


def maps_to_store(function: FuncOp) -> set[Operation]:
    position = {op: at for at, op in enumerate(function.body.block.ops)}
    chains: dict[object, Chain] = {}
    stored: set[Operation] = set()

    def chain_to(value: SSAValue) -> Chain:
        viewed = Viewed.of(value)
        producer = viewed.root.owner
        if isinstance(producer, Operation) and epilogue_obstacle(value) is None:
            return [producer]
        return chains.get(producer, []) if viewed.is_used_once else []

    for op in ops_of(function, TensorElementwiseOp):
        ending = sorted(filter(None, map(chain_to, op.inputs)), key=lambda chain: position[chain[0]])
        if ending and isinstance(op, TensorMapOp):  # It joins the epilogue of the producer that runs last.
            chains[op] = [*ending.pop(), op]
        for chain in ending:
            # Left alone, a map takes the whole chain into its formula, and a reduction takes none of it.
            usual = chain[0] if isinstance(op, TensorMapOp) else chain[-1]
            narrowest = min(reversed(chain), key=_element_size)
            if _element_size(narrowest) < _element_size(usual):
                stored.add(narrowest)
    return stored


def _element_size(op: Operation) -> int:
    return dtype_of(op.results[0]).itemsize
