"""What a function takes from its caller and gives back, in one form for tensors and for buffers.

`-miopen-bufferize` turns each tensor argument into a buffer, and adds one buffer for each result and one for
each constant. So here a result counts as one more parameter, and a constant that carries its values as none.
A function then has the same parameters before and after that pass, and its runs can be compared.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, TensorType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.constants import dense_array
from miopen_ir.dialect.function import argument_names, constant_arguments
from miopen_ir.errors import IRError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import packed_strides, span
from miopen_ir.verification.arrays import Argument, poisoned, strided_view
from miopen_ir.verification.reference import Array


@dataclass(frozen=True)
class Parameter:
    """A scalar, or the place of a tensor or a memref in a flat buffer. Its name does not count for equality."""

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
            raise VerifyException(f"running needs static sizes of at least 1, but {name} is {value.type}")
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
        arguments = [Parameter.of(value, name) for value, name in named if value.index not in constants]
        return arguments + [Parameter.of(value, f"result{at}", True) for at, value in enumerate(results)]
    except VerifyException as error:
        raise IRError(function, str(error)) from None


def constant_values(function: FuncOp) -> dict[int, Array]:
    """The values of each argument that carries them in `miopen.constant`, by the argument's position."""
    positions = {argument: position for position, argument in enumerate(function.body.blocks[0].args)}
    return {
        positions[argument]: dense_array(attribute)
        for argument, attribute in constant_arguments(function).items()
        if isinstance(attribute, DenseIntOrFPElementsAttr)
    }


def with_constants(function: FuncOp, arguments: Sequence[Argument]) -> list[Argument]:
    """Given a value for each parameter, add the buffers of the constants, each at its argument's position."""
    complete = list(arguments)
    for position, values in sorted(constant_values(function).items()):
        complete.insert(position, Parameter.of(function.body.blocks[0].args[position]).buffer_holding(values))
    return complete


def describe(parameters: Sequence[Parameter]) -> str:
    return f"({', '.join(str(parameter.value.type) for parameter in parameters)})"
