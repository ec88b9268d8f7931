"""The input of the tools that work on IR: a file of IR, or an ONNX model, which is built as tensor IR."""

from __future__ import annotations

import argparse
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, StringAttr, TensorType
from xdsl.dialects.func import FuncOp

from miopen_ir.dialect import locations
from miopen_ir.dialect.function import functions_of
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.network.reading import is_onnx_path, read_program, refuse_other_formats
from miopen_ir.support.files import same_file
from miopen_ir.syntax import Diagnostic, Source, parse_module
from miopen_ir.syntax.source import Severity
from miopen_ir.tools.llvm_flags import LlvmStyleParser

if TYPE_CHECKING:
    from miopen_ir.frontends.program import SourceProgram

Shapes = Mapping[str, tuple[int, ...]]


def add_shape_flag(
    parser: LlvmStyleParser, flag: str = "--shape", purpose: str = "fix the run-time sizes of an input"
) -> None:
    parser.add_argument(
        flag,
        action="append",
        default=[],
        type=_named_shape,
        metavar="NAME=1x3x224x224",
        help=f"{purpose}; in IR, the inputs are arg0, arg1, ...",
    )


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    found = re.fullmatch(r"(.+)=([0-9]{1,18}(?:[x,][0-9]{1,18})*)", text, re.DOTALL)
    if not found:
        raise argparse.ArgumentTypeError(f"'{text}' is not a name and a shape, such as x=1x3x224x224")
    return found[1], tuple(map(int, re.split("[x,]", found[2])))


@dataclass(frozen=True)
class ModelSource(Source):
    """An ONNX model. It has no text, so a diagnostic names the nodes that an op came from."""

    program: SourceProgram = field(kw_only=True)

    def at_op(self, op: object, message: str, severity: Severity = "error") -> Diagnostic:
        nodes = ", ".join(locations.nearest_labels(op))
        return self.diagnostic(0, 0, f"{nodes}: {message}" if nodes else message, severity)


def read_source(path: str, output: str | None = None) -> Source:
    """`-` is standard input, which holds IR. `output` is the file that the tool is going to write."""
    if not is_onnx_path(path):
        refuse_other_formats(path)
        return Source.read(path)
    program = read_program(path)
    refuse_to_overwrite(path, program, output)
    return ModelSource("", path, program=program)


def refuse_to_overwrite(path: str, program: SourceProgram, output: str | None) -> None:
    """No tool's output may replace the program that was read from `path`, or a file with its weights."""
    if output and output != "-" and any(same_file(output, file) for file in (path, *program.data_files)):
        raise ArgumentError(f"writing {output} would overwrite the program that is being read")


def module_of(
    source: Source,
    shapes: Shapes,
    context: Context | None = None,
    on_remark: Callable[[Diagnostic], None] | None = None,
) -> ModuleOp:
    """The source's IR, in which the inputs that `shapes` names have those shapes."""
    if isinstance(source, ModelSource):
        from miopen_ir.api.model_inputs import example_specialization, with_shapes

        given = example_specialization(with_shapes(source.program.inputs, shapes), source.program.compiled_in)
        with source.program.locating():
            return source.program.build(given)
    module = parse_module(source, context, on_remark or partial(print, file=sys.stderr))
    if shapes:
        with source.locating():
            _fix_shapes(module, shapes)
    return module


def _fix_shapes(module: ModuleOp, shapes: Shapes) -> None:
    """Applies to each function that has a run-time size. If none has, the shapes are only checked."""
    from miopen_ir.frontends.mlir import fix_sizes

    functions = _entry_functions(module)
    for function in [each for each in functions if _open_shapes(each)] or functions:
        declared = _declared_shapes(function)
        try:
            if unknown := [name for name in shapes if name not in declared]:
                raise ArgumentError(f"there is no input named '{unknown[0]}', only {', '.join(declared)}")
            if left_open := [name for name in _open_shapes(function) if name not in shapes]:
                raise ArgumentError(f"{left_open[0]} has a run-time size, so give its shape too")
            fix_sizes(function, [shapes.get(name, shape) for name, shape in declared.items()])
        except ArgumentError as error:
            raise IRError(function, f"--shape: {error}") from None


def fix_open_batches(module: ModuleOp) -> None:
    """Gives a function on tensors a batch of 1, with a warning, if that is its only run-time size."""
    from miopen_ir.frontends.mlir import fix_sizes

    for function in _entry_functions(module):
        left_open = _open_shapes(function)
        on_tensors = any(isinstance(type, TensorType) for type in function.function_type.inputs)
        if on_tensors and left_open and all(DYNAMIC_INDEX not in shape[1:] for shape in left_open.values()):
            names = ", ".join(left_open)
            warnings.warn(f"taking the first size of {names} to be 1; --shape gives another", stacklevel=1)
            fixed = {name: (1, *shape[1:]) for name, shape in left_open.items()}
            fix_sizes(function, list((_declared_shapes(function) | fixed).values()))


def _entry_functions(module: ModuleOp) -> list[FuncOp]:
    """A private function takes its sizes from those that call it."""
    functions = functions_of(module)
    return [each for each in functions if each.sym_visibility != StringAttr("private")] or functions


def _declared_shapes(function: FuncOp) -> dict[str, tuple[int, ...]]:
    """The shape of each argument, by its name. A scalar's is empty."""
    return {
        f"arg{index}": type.get_shape() if isinstance(type, TensorType | MemRefType) else ()
        for index, type in enumerate(function.function_type.inputs)
    }


def _open_shapes(function: FuncOp) -> dict[str, tuple[int, ...]]:
    return {name: shape for name, shape in _declared_shapes(function).items() if DYNAMIC_INDEX in shape}
