"""What a function takes from its caller and gives back, in one form for tensors and for buffers.

`-miopen-bufferize` turns each tensor argument into a buffer, and adds one buffer for each result and one for
each constant. So here a result counts as one more parameter, and a constant that carries its values as none.
A function then has the same parameters before and after that pass, and its runs can be compared.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.constants import constant_values
from miopen_ir.dialect.function import argument_names
from miopen_ir.errors import IRError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import packed_strides, span
from miopen_ir.verification.arrays import Argument, poisoned, strided_view
from miopen_ir.verification.reference import Array

T = TypeVar("T")


@dataclass(frozen=True)
class Parameter:
    """A scalar, or the place of a tensor or a memref in a flat buffer. Equality ignores the name."""

    name: str = field(compare=False)
    value: SSAValue = field(compare=False)
    is_result: bool = field(compare=False)
    dtype: DType
    is_scalar: bool = False
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    offset: int = 0

    @staticmethod
    def of(value: SSAValue, name: str = "", is_result: bool = False) -> Parameter:
        dtype = types.dtype_of(value)
        if not isinstance(value.type, MemRefType | TensorType):
            return Parameter(name, value, is_result, dtype, is_scalar=True)
        shape = types.shape_of(value)
        if min(shape, default=1) < 1:
            raise VerifyException(
                f"running needs known sizes of at least 1, but {name} is {value.type}; --shape fixes a '?'"
            )
        is_memref = isinstance(value.type, MemRefType)
        strides, offset = types.strides_of(value) if is_memref else (packed_strides(shape), 0)
        return Parameter(name, value, is_result, dtype, False, shape, strides, offset)

    @property
    def elements(self) -> int:
        """The length of its flat buffer, gaps included."""
        return span(self.shape, self.strides, self.offset)

    def view(self, flat: Array) -> Array:
        """Show a flat buffer in this parameter's shape. Nothing is copied."""
        return strided_view(flat, self.shape, self.strides, self.offset)

    def buffer_holding(self, array: Array) -> Array:
        """A new flat buffer with the elements of `array`, and poison in any gaps."""
        flat = poisoned(self.dtype, self.elements)
        self.view(flat)[...] = array
        return flat


def parameters_of(function: FuncOp) -> list[Parameter]:
    """The arguments that a caller must supply, and then the results."""
    block, constants = function.body.blocks[0], constant_values(function)
    end = function.body.blocks[-1].last_op
    results = end.operands if isinstance(end, ReturnOp) else ()
    try:
        named = zip(block.args, argument_names(function))
        arguments = [Parameter.of(value, name) for value, name in named if value not in constants]
        return arguments + [Parameter.of(value, f"result{at}", True) for at, value in enumerate(results)]
    except VerifyException as error:
        raise IRError(function, str(error)) from None


def constant_buffers(function: FuncOp) -> dict[int, Array]:
    """A flat buffer for each argument that carries its values, by the argument's position."""
    constants = constant_values(function)
    return {
        position: Parameter.of(argument).buffer_holding(constants[argument])
        for position, argument in enumerate(function.body.blocks[0].args)
        if argument in constants
    }


def with_constants(arguments: Sequence[Argument], constants: Mapping[int, Array]) -> list[Argument]:
    """Given a value for each parameter, insert the constants, each at its argument's position."""
    complete = list(arguments)
    for position, buffer in sorted(constants.items()):
        complete.insert(position, buffer)
    return complete


def without_constants(by_position: Mapping[int, T], constants: Collection[int]) -> dict[int, T]:
    """The reverse of `with_constants`: drop the constants, and number the rest as parameters."""
    return {
        position - sum(constant < position for constant in constants): found
        for position, found in by_position.items()
        if position not in constants
    }
