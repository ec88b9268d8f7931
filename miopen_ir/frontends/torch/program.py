"""A graph whose ops can all be imported, as a `SourceProgram`."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, fx
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from miopen_ir.dialect.tensor import tensor_type
from miopen_ir.frontends.program import SourceProgram, Specialization, TensorSpec
from miopen_ir.frontends.torch.importer import Importer
from miopen_ir.frontends.torch.site import constant
from miopen_ir.frontends.torch.values import inverse_order, memory_order, stored_type, traced
from miopen_ir.model.dtypes import numpy_type


class AtenProgram(SourceProgram):
    """Its inputs and outputs go by their nodes' names, and list their dimensions in `memory_order`.

    A channels-last tensor is thus a plain array to the runtime, and passes with no copy.
    `constants` gives the values of some of the graph's inputs, which are then not inputs of the program.
    """

    def __init__(self, name: str, module: fx.GraphModule, constants: Mapping[str, Tensor]) -> None:
        self.name, self._module, self._constants = name, module, constants
        self._placeholders = module.graph.find_nodes(op="placeholder")
        self._results = module.graph.output_node().args[0]
        supplied = [node for node in self._placeholders if node.name not in constants]
        tensors = [_tensor_spec(node) for node in supplied if isinstance(traced(node), Tensor)]
        # A number that is a size of one of the tensors is read from that tensor. Any other is compiled in.
        sizes = {size for spec in tensors for size in spec.shape}
        numbers = [node for node in supplied if not isinstance(traced(node), Tensor)]
        others = [node.name for node in numbers if _size(traced(node)) not in sizes]
        self.inputs = [*tensors, *(TensorSpec(name, np.dtype(np.int64), ()) for name in others)]
        self.outputs = [_tensor_spec(node) for node in self._results]
        self.compiled_in = frozenset(others)

    def build(self, given: Specialization) -> ModuleOp:
        block = Block()
        importer = Importer(self._module, block)
        self._add_inputs(importer, given)
        for node in self._module.graph.nodes:
            if node.op not in ("placeholder", "output"):
                importer.add(node)
        builder = importer.builder
        results = [builder.transpose(importer.values[x], memory_order(traced(x))) for x in self._results]
        # Handlers build all of an op's results, whether or not the graph uses them.
        block.add_op(ReturnOp(*results))
        for op in reversed(list(block.ops)[:-1]):
            if not op.results[0].uses:
                block.erase_op(op)
        return ModuleOp([FuncOp(self.name, (block.arg_types, [x.type for x in results]), Region(block))])

    def _add_inputs(self, importer: Importer, given: Specialization) -> None:
        builder, block = importer.builder, importer.builder.block
        sizes: dict[int | str, int] = {}
        for spec in self.inputs:
            sizes.update(zip(spec.shape, given.shapes.get(spec.name, ())))
        for node in self._placeholders:
            value = traced(node)
            if node.name in self._constants:
                importer.values[node] = constant(builder, self._constants[node.name])
            elif node.name in given.shapes:
                type = tensor_type(given.shapes[node.name], stored_type(value))
                argument = block.insert_arg(type, len(block.args))
                importer.values[node] = builder.transpose(argument, inverse_order(memory_order(value)))
            elif node.name in given.values:
                importer.values[node] = int(given.values[node.name])
            else:
                importer.values[node] = sizes[_size(value)]


def _size(size: int | torch.SymInt) -> int | str:
    """A size that may differ between calls is named by its formula, such as "2*s0"."""
    text = str(size)
    return int(text) if text.isdigit() else text


def _tensor_spec(node: fx.Node) -> TensorSpec:
    tensor = traced(node)
    dtype = np.dtype(bool) if tensor.dtype is torch.bool else numpy_type(stored_type(tensor))
    return TensorSpec(node.name, dtype, tuple(_size(tensor.shape[dim]) for dim in memory_order(tensor)))
