"""-miopen-narrow-before-concat: quantizes each part of a concat, in place of the whole."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.tensor import TensorConcatOp, TensorMapOp
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.passes.base import ops_of
from miopen_ir.passes.builders.tensor_edits import GraphPass, replace_tensor


@dataclass(frozen=True)
class NarrowBeforeConcat(GraphPass):
    """Rewrites `map(concat(a, b))` as `concat(map(a), map(b))` if the map's result has a narrower type.

    Each new map can then fuse into the op that produces its part, and the wide tensor is never stored. The
    concat must be the map's only input, and have no other reader.
    """

    name = "miopen-narrow-before-concat"

    def rewrite(self, function: FuncOp) -> None:
        pending = list(ops_of(function, TensorMapOp))
        while pending:
            op = pending.pop()
            concat = op.inputs[0].owner if len(op.inputs) == 1 else None
            if not isinstance(concat, TensorConcatOp) or not concat.result.has_one_use():
                continue
            if dtype_of(op.result).itemsize >= dtype_of(concat.result).itemsize:
                continue
            builder = TensorBuilder.in_place_of(op)
            parts = [builder.apply(op.formula, [part], shape_of(part)) for part in concat.inputs]
            builder.location = concat.location
            replace_tensor(op.result, builder.concat(parts, plain(concat.axis)))
            pending += [part.owner for part in parts if isinstance(part.owner, TensorMapOp)]
