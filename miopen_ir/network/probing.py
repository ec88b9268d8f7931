"""A copy of a program that also returns the result of each of its layers, so that those can be checked.

A layer is what the graph passes fuse into one op. Its result is stored in any case, so returning it, in the
order in which it lies in memory, changes neither what is fused nor the layouts.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import SSAValue

from miopen_ir.dialect import locations, types
from miopen_ir.dialect.function import functions_of, update_signature
from miopen_ir.dialect.tensor import StoredTensorOp
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.frontends.program import SourceProgram, Specialization, TensorSpec
from miopen_ir.model.dtypes import numpy_type
from miopen_ir.model.options import Options
from miopen_ir.network.compiling import imported_module
from miopen_ir.passes.analysis.tensor_graph import Viewed, is_epilogue
from miopen_ir.passes.graph.bufferize import Bufferize
from miopen_ir.passes.pipeline import remaining_passes


class Layer(NamedTuple):
    name: str
    """The ops of the user's program that were fused into it."""
    result: SSAValue
    """Its result in the unfused function."""
    order: tuple[int, ...]
    """The result's dimensions in memory, slowest first."""


class ProbedProgram(SourceProgram):
    """Has the sizes in `given`. Its outputs are the program's own, and then one for each of `layers`."""

    def __init__(self, program: SourceProgram, given: Specialization, options: Options) -> None:
        self._program, self.name, self.updated_inputs = program, program.name, program.updated_inputs
        self._module = imported_module(program, given)
        (self.unfused,) = functions_of(self._module)
        with self.locating():
            self.layers = _layers_of(self._module, options)
        declared = {spec.name: spec.dtype for spec in (*program.inputs, *program.optional_inputs)}
        self.inputs = [TensorSpec(name, declared[name], shape) for name, shape in given.shapes.items()]
        self.outputs = [*program.outputs, *map(_spec_of, self.layers)]

    @contextmanager
    def locating(self) -> Iterator[None]:
        with self._program.locating():
            yield

    def build(self, given: Specialization) -> ModuleOp:
        copies: dict[SSAValue, SSAValue] = {}
        module = self._module.clone(copies)
        (function,) = functions_of(module)
        end = function.body.block.last_op
        assert isinstance(end, ReturnOp)
        builder = TensorBuilder.in_place_of(end)
        probes = [builder.transpose(copies[layer.result], layer.order) for layer in self.layers]
        end.operands = [*end.operands, *probes]
        function.res_attrs = None
        update_signature(function)
        return module


def _layers_of(module: ModuleOp, options: Options) -> list[Layer]:
    """Runs the graph passes on a copy, and sees which of the module's results are still stored after them."""
    copies: dict[SSAValue, SSAValue] = {}
    fused = module.clone(copies)
    passes = remaining_passes(fused, options)
    if any(isinstance(step, Bufferize) for step in passes):
        for step in takewhile(lambda step: not isinstance(step, Bufferize), passes):
            step.apply(Context(), fused)
    producers = {op: Viewed.of(op.operands[0]).root.owner for op in fused.walk() if is_epilogue(op)}
    stored = {op for op in fused.walk() if isinstance(op, StoredTensorOp)} - set(producers.values())
    layers = []
    for original in (op for op in module.walk() if isinstance(op, StoredTensorOp)):
        op = copies[original.result].owner
        if isinstance(op, StoredTensorOp) and op in stored:
            parts = [part.location for part in (producers.get(op), op) if isinstance(part, StoredTensorOp)]
            name = ", ".join(locations.labels(locations.fused(*parts))) or original.name
            layers.append(Layer(name, original.result, op.memory_order))
    return layers


def _spec_of(layer: Layer) -> TensorSpec:
    shape, dtype = types.shape_of(layer.result), numpy_type(types.dtype_of(layer.result))
    return TensorSpec(f"the result of {layer.name}", dtype, tuple(shape[dim] for dim in layer.order))
