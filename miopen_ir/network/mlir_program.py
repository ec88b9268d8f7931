"""A function of an `.mlir` file as a program that can be loaded."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, TensorType, UnitAttr, i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import ScheduledOp, get_params
from miopen_ir.dialect.function import constant_arguments, functions_of
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.dialect.naming_sizes import name_sizes
from miopen_ir.dialect.scalar import number_attribute
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.frontends.mlir import fix_sizes
from miopen_ir.frontends.program import SourceProgram, Specialization, TensorSpec
from miopen_ir.model.dtypes import numpy_type
from miopen_ir.model.params import parse_perf_config
from miopen_ir.model.size_text import derived_size
from miopen_ir.model.sizes import is_dynamic, text_of
from miopen_ir.model.target import MachineKind
from miopen_ir.syntax import Source, parse_module


class MlirProgram(SourceProgram):
    """Its inputs are `arg0`, `arg1`, ..., and its outputs `result0`, `result1`, ....

    A function on memrefs also gives back each of those, under its own name, as it stands afterwards.
    """

    def __init__(self, source: Source, function: str | None) -> None:
        self._source = source
        self._module = parse_module(source, on_remark=lambda remark: warnings.warn(str(remark), stacklevel=1))
        chosen = _choose_function(self._module, function, source.name)
        self.name = chosen.sym_name.data
        self.digest = hashlib.sha256(f"{self.name!r}\n{source.text}".encode(errors="replace")).hexdigest()
        has_values = {
            argument for argument, values in constant_arguments(chosen).items() if values != UnitAttr()
        }
        given = [argument for argument in chosen.body.blocks[0].args if argument not in has_values]
        with self.locating():
            named = _types_with_formulas(chosen)
            self.inputs = [_spec(f"arg{x.index}", named[x.index], chosen) for x in given]
            returned = enumerate(chosen.function_type.outputs)
            results = [_spec(f"result{index}", type, chosen) for index, type in returned]
        buffers = [spec for spec, value in zip(self.inputs, given) if isinstance(value.type, MemRefType)]
        self.has_gpu_tiles = any(map(_has_gpu_tiles, chosen.walk()))
        self.outputs = [*buffers, *results]
        self.updated_inputs = frozenset(spec.name for spec in buffers)
        if buffers:  # Kernels of a network take only buffers, so scalars such as alpha are compiled in.
            scalars = (spec for spec, value in zip(self.inputs, given) if not _is_shaped(value.type))
            self.compiled_in = frozenset(spec.name for spec in scalars)

    @contextmanager
    def locating(self) -> Iterator[None]:
        with self._source.locating():
            yield

    def build(self, given: Specialization) -> ModuleOp:
        self._check_formulas(given)
        module = self._module.clone()
        for other in functions_of(module):
            if other.sym_name.data != self.name and not _is_private(other):
                Rewriter.erase_op(other)
        function = _choose_function(module, self.name, self._source.name)
        block, shapes = function.body.blocks[0], []
        for argument in block.args:
            name = f"arg{argument.index}"
            shapes.append(given.shapes.get(name, _declared_shape(argument.type)))
            if name in given.values and block.first_op is not None:
                value = number_attribute(given.values[name].item(), types.dtype_of(argument))
                constant = ConstantOp.create(result_types=[argument.type], properties={"value": value})
                block.insert_op_before(constant, block.first_op)
                argument.replace_all_uses_with(constant.result)
        fix_sizes(function, shapes)
        return module

    def _check_formulas(self, given: Specialization) -> None:
        """A convolution accepts an output of any size, so no op would notice one that breaks its formula."""
        shaped = [spec for spec in self.inputs if spec.name in given.shapes]
        pairs = [(spec, *pair) for spec in shaped for pair in zip(spec.shape, given.shapes[spec.name])]
        values = {name: size for _, name, size in pairs if isinstance(name, str)}
        for spec, name, size in pairs:
            wanted = derived_size(name, values) if isinstance(name, str) else None
            if wanted is not None and wanted != size:
                raise ArgumentError(
                    f"the size '{name}' of the input '{spec.name}' must be {wanted}, but is {size}"
                )


def _types_with_formulas(function: FuncOp) -> list[Attribute]:
    """The types of the arguments, in which each `?` that our own ops tie to others has its formula."""
    if not any(DYNAMIC_INDEX in _declared_shape(type) for type in function.function_type.inputs):
        return list(function.function_type.inputs)
    named = function.clone()
    with suppress(IRError):  # Such a function may still compile once its sizes are numbers.
        name_sizes(named)
    return list(named.body.blocks[0].arg_types)


def _has_gpu_tiles(op: Operation) -> bool:
    if isinstance(op, LaunchOp):
        _, items = op.extents
        return items > 1
    params = get_params(op)
    if params is None and isinstance(op, ScheduledOp) and op.perf_config is not None:
        with suppress(ArgumentError):  # The pass that reads it reports it, with its place.
            params = parse_perf_config(op.perf_config.data)
    return params is not None and not params.is_open and params.machine is MachineKind.GPU


def _is_private(function: FuncOp) -> bool:
    return function.sym_visibility is not None and function.sym_visibility.data == "private"


def _choose_function(module: ModuleOp, name: str | None, file: str) -> FuncOp:
    functions = functions_of(module)
    if name is None:
        matching = [function for function in functions if not _is_private(function)] or functions
    else:
        matching = [function for function in functions if function.sym_name.data == name.removeprefix("@")]
    if len(matching) == 1:
        return matching[0]
    if not functions:
        raise ArgumentError(f"{file} has no function")
    listed = ", ".join(function.sym_name.data for function in functions)
    problem = "has several functions" if name is None else f"has no one function named '{name}'"
    raise ArgumentError(f"{file} {problem}; choose among {listed} with function= or --function")


def _is_shaped(type: Attribute) -> bool:
    return isinstance(type, TensorType | MemRefType)


def _declared_shape(type: Attribute) -> tuple[int, ...]:
    return type.get_shape() if isinstance(type, TensorType | MemRefType) else ()


def _spec(name: str, type: Attribute, function: FuncOp) -> TensorSpec:
    element = types.element_type(type)
    try:
        dtype = np.dtype(bool) if element == i1 else numpy_type(types.dtype_named_by(element))
    except VerifyException as error:
        raise IRError(function, f"{name} is {type}: {error}") from None
    sizes = types.sizes_in(type) if isinstance(type, TensorType | MemRefType) else ()
    shape = tuple(_size_or_name(size, f"{name}_{dim}") for dim, size in enumerate(sizes))
    return TensorSpec(name, dtype, shape)


def _size_or_name(size: int, place: str) -> int | str:
    """A run-time size is called by its formula, such as "h-2", and a plain `?` after its place."""
    if is_dynamic(size):
        return text_of(size, lambda symbol: symbol.name)
    return place if size == DYNAMIC_INDEX else size
