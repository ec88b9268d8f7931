"""Questions about functions and their arguments. `annotations` declares the attributes of functions."""

from __future__ import annotations

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.annotations import BUFFERS
from miopen_ir.dialect.declarations import plain_list
from miopen_ir.dialect.gemm import ScratchOp


def functions_of(module: ModuleOp) -> list[FuncOp]:
    """Those with a body, in nested modules too."""
    found = []
    for op in module.body.ops:
        if isinstance(op, ModuleOp):
            found += functions_of(op)
        elif isinstance(op, FuncOp) and op.body.blocks:
            found.append(op)
    return found


def argument_names(function: FuncOp) -> list[str]:
    count = len(function.function_type.inputs)
    names = plain_list(BUFFERS.of(function)) or [f"arg{index}" for index in range(count)]
    if len(set(names)) != count or len(names) != count:
        raise VerifyException(
            f"'buffers' must name each of the {count} arguments differently, but is {names}"
        )
    return names


def names_in_plan(function: FuncOp) -> dict[SSAValue, str]:
    """The name of each argument, and then of each scratch buffer."""
    block = function.body.blocks[0]
    names: dict[SSAValue, str] = dict(zip(block.args, argument_names(function)))
    names.update((op.result, op.label.data) for op in block.ops if isinstance(op, ScratchOp))
    return names


CONSTANT = "miopen.constant"
"""The attribute of an argument that does not change from one run to the next. It may hold the values."""


def constant_arguments(function: FuncOp) -> dict[SSAValue, Attribute]:
    """Each argument that is marked as constant, with its values, or with a unit where the host has them."""
    attributes = function.arg_attrs.data if function.arg_attrs else ()
    return {
        argument: found.data[CONSTANT]
        for argument, found in zip(function.body.blocks[0].args, attributes)
        if CONSTANT in found.data
    }


def filter_argument(function: FuncOp) -> SSAValue | None:
    return dict(zip(argument_names(function), function.body.blocks[0].args)).get("filter")


def enclosing_function(op: Operation) -> FuncOp:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, FuncOp):
        parent = parent.parent_op()
    if parent is None:
        raise VerifyException(f"{op.name} belongs inside a function")
    return parent


def update_signature(function: FuncOp) -> None:
    """Makes the function's type agree with its block's arguments and with what it returns."""
    end = function.body.blocks[-1].last_op
    outputs = end.operand_types if isinstance(end, ReturnOp) else function.function_type.outputs.data
    function.function_type = FunctionType.from_lists(function.body.blocks[0].arg_types, outputs)
