"""-miopen-affine-transform: shows what each chain of transforms adds up to."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr
from xdsl.dialects.func import FuncOp

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.affine import display_vars, to_affine_map
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.views import TransformOp, WindowOp, chain_of
from miopen_ir.passes.base import FunctionPass, ops_of


@dataclass(frozen=True)
class AffineTransform(FunctionPass):
    """Annotates each transform with its composed `map` down to the buffer, and with its bounds checks.

    `checked` names each dimension, in any layer, whose range can leave its extent. `bound_check` has a 1
    for each dimension of the buffer that a coordinate outside the view could leave. Both are derived from
    ranges. They are for people and tests: later passes derive the same from the chain.
    """

    name = "miopen-affine-transform"
    accepts = Level.CONVOLUTION
    has_work_until = Level.GRIDWISE

    def run(self, function: FuncOp) -> None:
        for op in ops_of(function, TransformOp):
            layers = []
            for link in chain_of(op.result):
                if isinstance(link, WindowOp):
                    break
                layers += link.layers[::-1] if isinstance(link, TransformOp) else []
            shown = display_vars(layers[0].upper_shape)
            coordinates = [Expr.of(dim) for dim in shown]
            reached = [Expr.var(dim.name, size) for dim, size in zip(shown, layers[0].upper_shape)]
            checked: list[str] = []
            for layer in layers:
                coordinates, reached = layer.apply(coordinates), layer.apply(reached)
                own = layer.apply([Expr.var(f"d{dim}", size) for dim, size in enumerate(layer.upper_shape)])
                possible = {check.name for check in layer.checks(reached)}
                checked += [check.name for check in layer.checks(own) if check.name in possible]
            leaving = {check.name for check in layers[-1].checks(reached)}
            op.composed_map = ArrayAttr([AffineMapAttr(to_affine_map(coordinates, shown))])
            op.checked = types.string_array(checked)
            op.bound_check = types.int_array(int(name in leaving) for name in layers[-1].lower_names)
