"""-miopen-fold-batch-norm: moves a constant scale for each channel from a result into the weights."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from miopen_ir.algebra import rearrange
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.tensor import TensorConvOp, TensorMapOp, TensorProductOp
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar
from miopen_ir.passes.analysis.tensor_graph import Viewed, epilogue_obstacle
from miopen_ir.passes.base import ops_of
from miopen_ir.passes.builders.tensor_edits import GraphPass, erase_if_unused, set_formula

if TYPE_CHECKING:
    from miopen_ir.model.scalar_values import Array


@dataclass(frozen=True)
class FoldBatchNorm(GraphPass):
    """Rewrites `conv(x, w) * scale + shift` as `conv(x, w * scale) + shift`, and likewise a matrix product.

    No op is called batch norm here. The pass finds the part of a map that only adds and multiplies constants,
    however that is spelled, so a bias before it folds too. The weights must be f32 constants, the scale must
    be finite and the same for all of a channel, and nothing else may use the product. Weights that other ops
    share are copied.
    """

    name = "miopen-fold-batch-norm"

    def rewrite(self, function: FuncOp) -> None:
        for op in ops_of(function, TensorMapOp):
            for value in list(op.inputs):
                product = Viewed.of(value).root.owner
                if isinstance(product, TensorProductOp) and epilogue_obstacle(value) is None:
                    _fold(product, op, value)


def _fold(product: TensorProductOp, op: TensorMapOp, value: SSAValue) -> None:
    # This import needs NumPy, so it waits until here: the tools start faster without it.
    from miopen_ir.passes.analysis.tensor_values import (
        depends_on_sizes,
        known_array,
        linear_part,
        read_through,
    )

    weights = known_array(product.operands[1])
    if weights is None or {dtype_of(x) for x in (*product.operands, value)} != {DType.F32}:
        return
    formula, position = op.formula, op.inputs.index(value)
    linear = linear_part(formula, position, [known_array(x) for x in op.inputs])
    if linear is None:
        return
    # The map may see the product through views, so the scale goes back through their inverse.
    back = rearrange.inverse(Viewed.of(value).layers)
    if back is None or depends_on_sizes(back):
        return
    scale = read_through(linear.scale, back) if back else linear.scale
    scaled = _scaled_weights(product, weights, scale)
    if scaled is None:
        return
    old_weights = product.operands[1]
    product.operands[1] = TensorBuilder.in_place_of(product).constant(scaled)
    erase_if_unused(old_weights)

    builder = TensorBuilder.in_place_of(op)
    shift = builder.constant(linear.shift.astype("float32"))
    inputs = [*op.inputs, builder.broadcast(shift, shape_of(value))]
    shifted = scalar.argument(position, DType.F32)
    if linear.shift.any():
        shifted += scalar.argument(len(inputs) - 1, DType.F32)
    rebuilt: dict[Scalar, Scalar] = {linear.node: shifted}
    for node in scalar.nodes_of(formula):
        rebuilt.setdefault(node, replace(node, operands=tuple(rebuilt[x] for x in node.operands)))
    set_formula(op, rebuilt[formula], inputs)


def _scaled_weights(product: TensorProductOp, weights: Array, scale: Array) -> Array | None:
    """The weights times `scale`, which broadcasts against the product's result.

    Returns None if the scale varies within a channel, or if a scaled weight is not finite.
    """
    import numpy as np

    channel = 1 if isinstance(product, TensorConvOp) else 2
    scale = np.array(scale, ndmin=len(shape_of(product.result)))
    per_channel = scale[tuple(slice(None if dim == channel else 1) for dim in range(scale.ndim))]
    if not (scale == per_channel).all():
        return None
    factors = np.broadcast_to(per_channel.ravel(), shape_of(product.result)[channel])
    shape = shape_of(product.operands[1])
    weights = np.broadcast_to(weights, shape)
    if not isinstance(product, TensorConvOp):
        scaled = weights * factors
    elif product.transposed:  # Its filter is (C, K / groups, *taps).
        groups = plain(product.groups)
        scaled = weights.reshape(groups, shape[0] // groups, shape[1], -1) * factors.reshape(groups, 1, -1, 1)
    else:
        scaled = weights.reshape(shape[0], -1) * factors[:, None]
    with np.errstate(over="ignore"):
        rounded = scaled.reshape(shape).astype(np.float32)
    return rounded if np.isfinite(rounded).all() else None
