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
from miopen_ir.frontends.torch.values import inverse_order, is_size_symbol, memory_order, stored_type, traced
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.size_text import derived_size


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
        numbers = {
            node.name: _size(traced(node)) for node in supplied if not isinstance(traced(node), Tensor)
        }
        # A program's run-time sizes are sizes of its inputs. So a symbol that is no
        # size of a tensor here comes as the length of an array that nothing reads.
        sizes = {size for spec in tensors for size in spec.shape}
        positive = {node.name for node in supplied if is_size_symbol(traced(node))}
        lengths = {name: size for name, size in numbers.items() if name in positive and size not in sizes}
        tensors += [TensorSpec(name, np.dtype(np.int8), (size,)) for name, size in lengths.items()]
        # A number that follows from the sizes is worked out from them. Any other is compiled in.
        self._known = sizes | set(lengths.values())
        others = [name for name, size in numbers.items() if not self._follows(size)]
        self.inputs = [*tensors, *(TensorSpec(name, np.dtype(np.int64), ()) for name in others)]
        self.outputs = [_tensor_spec(node) for node in self._results]
        self.compiled_in = frozenset(others)

    def _follows(self, size: int | str) -> bool:
        any_values = {name: 2**10 for name in self._known if isinstance(name, str)}
        return size in self._known or derived_size(str(size), any_values) is not None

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
        sizes: dict[str, int] = {}
        arguments = {}
        for spec in self.inputs:
            if spec.name in given.shapes:
                shape = given.shapes[spec.name]
                sizes.update(zip(map(str, spec.shape), shape))
                dtype = DType.I8 if spec.dtype == np.bool_ else DType.parse(spec.dtype.name)
                arguments[spec.name] = block.insert_arg(tensor_type(shape, dtype), len(block.args))
        for node in self._placeholders:
            value = traced(node)
            if node.name in self._constants:
                importer.values[node] = constant(builder, self._constants[node.name])
            elif isinstance(value, Tensor):
                order = inverse_order(memory_order(value))
                importer.values[node] = builder.transpose(arguments[node.name], order)
            elif node.name in given.values:
                importer.values[node] = int(given.values[node.name])
            else:
                importer.values[node] = sizes.get(str(value)) or derived_size(str(value), sizes)


def _size(size: int | torch.SymInt) -> int | str:
    """A size that may differ between calls is named by its formula, such as "2*s0"."""
    text = str(size)
    return int(text) if text.isdigit() else text


def _tensor_spec(node: fx.Node) -> TensorSpec:
    tensor = traced(node)
    dtype = np.dtype(bool) if tensor.dtype is torch.bool else numpy_type(stored_type(tensor))
    return TensorSpec(node.name, dtype, tuple(_size(tensor.shape[dim]) for dim in memory_order(tensor)))
