"""-miopen-affine-transform: shows what each chain of transforms adds up to."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir.affine import AffineMap

from miopen_ir.algebra import Expr, TransformMap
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
    ranges. They are for people and tests: later passes derive the same from the chain. A chain with a
    run-time size is not affine, and gets no `map`.
    """

    name = "miopen-affine-transform"
    accepts = Level.CONVOLUTION
    has_work_until = Level.GRIDWISE
    only_for_readers = True

    def run(self, function: FuncOp) -> None:
        for op in ops_of(function, TransformOp):
            layers = _layers_below(op)
            if not any(layer.is_dynamic for layer in layers):
                op.composed_map = ArrayAttr([AffineMapAttr(_composed_map(layers))])
            checked, leaving = _bounds_checks(layers)
            op.checked = types.string_array(checked)
            op.bound_check = types.int_array(1 if name in leaving else 0 for name in layers[-1].lower_names)


def _layers_below(top: TransformOp) -> list[TransformMap]:
    """From the top down, to the buffer or to a window, whose place is not known until the kernel runs."""
    layers: list[TransformMap] = []
    for op in chain_of(top.result):
        if isinstance(op, WindowOp):
            break
        if isinstance(op, TransformOp):
            layers += reversed(op.layers)
    return layers


def _composed_map(layers: list[TransformMap]) -> AffineMap:
    variables = display_vars(layers[0].upper_shape)
    coordinates = [Expr.of(variable) for variable in variables]
    for layer in layers:
        coordinates = layer.apply(coordinates)
    return to_affine_map(coordinates, variables)


def _bounds_checks(layers: list[TransformMap]) -> tuple[list[str], set[str]]:
    """The dimensions that need a check, and those of the last layer that a coordinate can leave.

    A dimension needs a check if the view's coordinates can leave it, and its own layer is a cause of that.
    If only a layer above is the cause, the check on that one is enough.
    """
    reached = _all_coordinates(layers[0])
    checked, leaving = [], set()
    for layer in layers:
        reached = layer.apply(reached)
        leaving = {check.name for check in layer.checks(reached)}
        caused_here = layer.checks(layer.apply(_all_coordinates(layer)))
        checked += [check.name for check in caused_here if check.name in leaving]
    return checked, leaving


def _all_coordinates(layer: TransformMap) -> list[Expr]:
    return [Expr.var(f"d{dim:03}", size) for dim, size in enumerate(layer.upper_shape)]
