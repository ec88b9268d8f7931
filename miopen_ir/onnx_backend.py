"""ONNX's backend interface, so that `onnx.backend.test.BackendTest(miopen_ir.onnx_backend)` tests us.

The one device is called "CPU", and stands for the device that `miopen_ir.load` picks.
"""

from __future__ import annotations

from collections.abc import Sequence
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict
from onnx.defs import onnx_opset_version

from miopen_ir.api.keywords import refuse_unknown
from miopen_ir.api.model import Model, load
from miopen_ir.errors import ArgumentError
from miopen_ir.network.reading import read_program


class PreparedModel(BackendRep):  # type: ignore[misc]
    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs = namedtupledict("Outputs", [spec.name for spec in model.outputs])

    def run(self, inputs: Any) -> Any:
        """Takes a dict, a list or one array. The results can be picked by position or by name."""
        return self._outputs(*self.model.run([inputs] if isinstance(inputs, np.ndarray) else inputs))


class MiopenBackend(Backend):  # type: ignore[misc]
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in ("CPU", "CPU:0")

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **_options: Any) -> bool:
        """Whether we have the model's ops and input types. Nothing is compiled to find out."""
        try:
            read_program(model)
        except ArgumentError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **options: Any) -> PreparedModel:
        """`options` go to `miopen_ir.load`, but for the tolerances that ONNX's test runner also passes."""
        if not cls.supports_device(device):
            raise ArgumentError(f"the backend's one device is 'CPU', not {device!r}")
        own = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
        refuse_unknown(own, signature(load).parameters.keys() - {"source"})
        return PreparedModel(load(model, **own))

    @classmethod
    def run_node(
        cls,
        node: Any,
        inputs: Sequence[NDArray[Any]],
        device: str = "CPU",
        outputs_info: Any = None,
        opset_version: int | None = None,
        **options: Any,
    ) -> Any:
        """Runs one node on an array for each input that it names. The outputs' types are inferred."""
        names = [name for name in node.input if name]
        if len(names) != len(inputs):
            raise ArgumentError(f"the node has {len(names)} inputs, but {len(inputs)} arrays are given")
        arrays = dict(zip(names, map(np.asarray, inputs)))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opsets = [helper.make_opsetid("", opset_version or onnx_opset_version())]
        model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=opsets)
        return cls.run_model(model, arrays, device, **options)


is_compatible = MiopenBackend.is_compatible
prepare = MiopenBackend.prepare
run_model = MiopenBackend.run_model
run_node = MiopenBackend.run_node
supports_device = MiopenBackend.supports_device
