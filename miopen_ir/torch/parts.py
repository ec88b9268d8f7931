"""Runs one compiled part of a graph on PyTorch's tensors."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor

from miopen_ir.api.model import Model
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.frontends.program import TensorSpec
from miopen_ir.frontends.torch.program import AtenProgram
from miopen_ir.frontends.torch.values import inverse_order, memory_order, traced
from miopen_ir.model.options import Options
from miopen_ir.torch.partition import Part
from miopen_ir.torch.tensors import as_array, as_tensor
from miopen_ir.torch.watching import Watch, take_over_memory

if TYPE_CHECKING:
    from torch import fx

    from miopen_ir.runtime import Device

log = logging.getLogger("miopen_ir.torch")


class _Compiled(NamedTuple):
    model: Model
    watches: Sequence[Watch]
    """One for each frozen weight, which the model holds as a constant."""
    references: Sequence[weakref.ref[Tensor]]
    """Their callbacks drop the entry when one of its weights dies."""


class PartRunner:
    """Compiles its part at the first call, when the frozen weights and the real sizes are known.

    `frozen` are the inputs to compile in, and `handed_over` are the outputs that the user will get.
    """

    def __init__(
        self,
        part: Part,
        options: Options,
        device: Device,
        frozen: Collection[fx.Node],
        handed_over: Collection[fx.Node],
    ) -> None:
        self.__name__ = "compiled_part"  # `torch.fx` names the call after this.
        self._module, self._options, self._device = part.module, options, device
        names = [node.name for node in part.module.graph.find_nodes(op="placeholder")]
        self._positions = {name: position for position, name in enumerate(names)}
        self._frozen = {name: at for name, at in self._positions.items() if part.inputs[at] in frozen}
        values = [traced(node) for node in part.inputs]
        self._input_orders = [memory_order(x) if isinstance(x, Tensor) else () for x in values]
        self._output_orders = [inverse_order(memory_order(traced(node))) for node in part.outputs]
        self._is_handed_over = [node in handed_over for node in part.outputs]
        # Dynamo shares one graph between all models of a class, so each set of weights has an entry here.
        self._compiled: dict[tuple[int, ...], _Compiled] = {}
        self._refused_sizes: set[tuple[Any, ...]] = set()
        self._is_first_run = True

    def __call__(self, *arguments: Any) -> list[Tensor]:
        if self._refused_sizes and _sizes(arguments) in self._refused_sizes:
            return self._run_on_pytorch(arguments)
        try:
            model = self._model_for({name: arguments[at] for name, at in self._frozen.items()})
            results = model.run({spec.name: self._array(spec, arguments) for spec in model.inputs})
        except (ArgumentError, IRError) as error:
            log.warning("a part of the graph stays on PyTorch for these sizes: %s", error)
            self._refused_sizes.add(_sizes(arguments))
            return self._run_on_pytorch(arguments)
        if self._is_first_run and log.isEnabledFor(logging.DEBUG):
            log.debug("a compiled part:\n%s", model.report())
        self._is_first_run = False
        tensors = [as_tensor(array.transpose(order)) for array, order in zip(results, self._output_orders)]
        # The results lie in the library's pool of memory. The user gets tensors that can be resized.
        return [x.clone() if is_users else x for x, is_users in zip(tensors, self._is_handed_over)]

    def _array(self, spec: TensorSpec, arguments: Sequence[Any]) -> Any:
        position = self._positions[spec.name]
        value = arguments[position]
        if not isinstance(value, Tensor):
            return np.empty(value, spec.dtype) if spec.shape else np.int64(value)
        return as_array(value, allow_bool=True).transpose(self._input_orders[position])

    def _model_for(self, weights: Mapping[str, Tensor]) -> Model:
        key = tuple(map(id, weights.values()))
        compiled = self._compiled.get(key)
        if compiled is not None:
            if all(map(Watch.is_unchanged, compiled.watches, weights.values())):
                return compiled.model
            log.warning("a frozen weight has changed, so its graph is compiled again; leave out 'freeze'")
        for weight in weights.values():
            take_over_memory(weight)
        watches = [Watch(weight) for weight in weights.values()]
        program = AtenProgram("part", self._module, weakref.WeakValueDictionary(weights))
        # Dynamo leaves a size open only once it has seen it change, or if the user asks for that.
        model = Model(program, self._options, self._device, dynamic=True)
        references = [weakref.ref(x, partial(self._compiled.pop, key)) for x in weights.values()]
        self._compiled[key] = _Compiled(model, watches, references)
        return model

    def _run_on_pytorch(self, arguments: Sequence[Any]) -> list[Tensor]:
        """The results get the strides that were traced, because the rest of the graph counts on those."""
        return [
            result.permute(inverse_order(order)).contiguous().permute(order).clone()
            for result, order in zip(self._module(*arguments), self._output_orders)
        ]


def _sizes(arguments: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(x.shape if isinstance(x, Tensor) else x for x in arguments)
