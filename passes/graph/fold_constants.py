"""-miopen-fold-constants: does the work that depends on constants alone while compiling."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from miopen_ir.dialect.tensor import TensorConcatOp, TensorElementwiseOp
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import shape_of
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar
from miopen_ir.passes.builders.tensor_edits import GraphPass, replace_tensor, set_formula


@dataclass(frozen=True)
class FoldConstants(GraphPass):
    """Replaces each map, reduction and concat of constants with its result.

    In an op that has other inputs too, each part of the formula that needs only constants becomes a constant
    input, or a number if it is the same everywhere. A broadcast constant stays as small as it was.
    """

    name = "miopen-fold-constants"

    def rewrite(self, function: FuncOp) -> None:
        # This import needs NumPy, and the tools start without it.
        from miopen_ir.passes.analysis.tensor_values import is_known, needs_sizes

        for op in list(function.body.block.ops):
            if not isinstance(op, TensorElementwiseOp | TensorConcatOp) or op.parent is None:
                continue
            if not needs_sizes(op) and all(map(is_known, op.operands)):
                _fold_op(op)
            elif isinstance(op, TensorElementwiseOp) and any(map(is_known, op.operands)):
                _fold_parts(op)


def _fold_op(op: Operation) -> None:
    from miopen_ir.passes.analysis.tensor_values import known_array, result_of

    operands = [array for array in map(known_array, op.operands) if array is not None]
    builder, result = TensorBuilder.in_place_of(op), op.results[0]
    replace_tensor(result, builder.broadcast(builder.constant(result_of(op, operands)), shape_of(result)))


def _fold_parts(op: TensorElementwiseOp) -> None:
    from miopen_ir.passes.analysis.tensor_values import constant_nodes, is_uniform, known_array

    builder, formula, inputs = TensorBuilder.in_place_of(op), op.formula, list(op.inputs)
    known = constant_nodes(formula, [known_array(value) for value in inputs])
    rebuilt: dict[Scalar, Scalar] = {}
    for node in scalar.nodes_of(formula):
        if node in known and is_uniform(known[node]):
            rebuilt[node] = scalar.constant(known[node].flat[0].item(), node.type)
        elif node in known and node.operands and isinstance(node.type, DType):
            # The inputs that are made for the inner nodes of a constant part end up unused, and are dropped.
            inputs.append(builder.broadcast(builder.constant(known[node]), shape_of(inputs[0])))
            rebuilt[node] = scalar.argument(len(inputs) - 1, node.type)
        else:
            rebuilt[node] = replace(node, operands=tuple(rebuilt[operand] for operand in node.operands))
    set_formula(op, rebuilt[formula], inputs)
