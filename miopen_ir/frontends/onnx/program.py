"""An ONNX model as a program that can be loaded."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from miopen_ir.dialect.locations import nearest_labels
from miopen_ir.dialect.tensor import tensor_type
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.frontends.onnx.formulas import Formulas
from miopen_ir.frontends.onnx.graph import one_line, read_model
from miopen_ir.frontends.onnx.importer import Importer
from miopen_ir.frontends.onnx.support import inputs_to_compile_in
from miopen_ir.frontends.onnx.values import INPUT_TYPES, Tensor, Value, in_ir, stored_array, stored_type
from miopen_ir.frontends.program import SourceProgram, Specialization
from miopen_ir.model.sizes import UndecidedSize
from miopen_ir.support.files import display_name
from miopen_ir.support.private_copy import PrivateCopy


class OnnxProgram(SourceProgram):
    """The arguments are those of `read_model`."""

    name = "main"

    def __init__(
        self,
        source: Any,
        contents: Callable[[], bytes] | None = None,
        data: Mapping[str, PrivateCopy] | None = None,
    ) -> None:
        self._file = display_name(source) if isinstance(source, str | os.PathLike) else "the ONNX model"
        with self._naming_the_file():
            self._model = model = read_model(source, contents, data or {})
            self.compiled_in = inputs_to_compile_in(model)
        self.inputs, self.optional_inputs, self.outputs = model.inputs, model.optional_inputs, model.outputs
        self.data_files, self.digest = model.data_files, model.digest

    @contextmanager
    def locating(self) -> Iterator[None]:
        try:
            yield
        except IRError as error:
            raise ArgumentError(f"{self._file}: {_node_of(error.op)}{error}") from None

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ArgumentError as error:
            is_named = str(error).startswith((f"cannot read {self._file}", self._file))
            raise ArgumentError(str(error) if is_named else f"{self._file}: {error}") from None

    def build(self, given: Specialization) -> ModuleOp:
        block = Block()
        builder = TensorBuilder(block)
        dtypes = {spec.name: spec.dtype for spec in (*self.inputs, *self.optional_inputs)}
        values: dict[str, Value] = dict(given.values)
        results = []
        with self._naming_the_file():
            for name, shape in given.shapes.items():
                if dtypes[name].name not in INPUT_TYPES:
                    raise ArgumentError(f"the input '{one_line(name)}' is {dtypes[name]}, which kernels lack")
                argument = block.insert_arg(tensor_type(shape, stored_type(dtypes[name])), len(block.args))
                values[name] = np.empty(shape, dtypes[name]) if 0 in shape else Tensor(argument, dtypes[name])
            outputs = Importer(builder, self._model.opset).graph(self._model.graph, values)
            for spec, value in zip(self.outputs, outputs):
                try:
                    if isinstance(value, Formulas):
                        raise UndecidedSize("it holds a run-time size")
                    if value.dtype != spec.dtype:
                        raise ArgumentError(f"it is declared as {spec.dtype}, but is {value.dtype}")
                    if isinstance(value, Tensor) or value.size:
                        results.append(in_ir(builder, value))
                    else:
                        results.append(builder.constant(stored_array(value)))
                except ArgumentError as error:
                    raise ArgumentError(f"the output '{one_line(spec.name)}': {error}") from None
        block.add_op(ReturnOp(*results))
        return ModuleOp([FuncOp(self.name, (block.arg_types, [x.type for x in results]), Region(block))])


def _node_of(op: object) -> str:
    """The start of a message about `op`, which names the nodes that it came from."""
    nodes = ", ".join(nearest_labels(op))
    return f"{one_line(nodes)}: " if nodes else ""
