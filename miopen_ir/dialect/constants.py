"""Constant tensors as NumPy arrays, and back. Neither direction converts element by element."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.function import constant_arguments
from miopen_ir.dialect.tensor import tensor_type
from miopen_ir.model.dtypes import DType, numpy_type

if TYPE_CHECKING:
    from numpy.typing import NDArray


def dense_attribute(array: NDArray[Any]) -> DenseIntOrFPElementsAttr:
    type = tensor_type(array.shape, DType.parse(array.dtype.name))
    return DenseIntOrFPElementsAttr(type, BytesAttr(_bytes_of(array)))  # type: ignore[arg-type]


def _bytes_of(array: NDArray[Any]) -> bytes:
    """Weights that were read from a file already lie in a `bytes` object, which the IR can share."""
    owner: Any = array
    while hasattr(owner, "base"):
        owner = owner.base
    is_whole = isinstance(owner, bytes) and len(owner) == array.nbytes and array.flags.c_contiguous
    return bytes(owner) if is_whole else array.tobytes()


def dense_array(attribute: DenseIntOrFPElementsAttr) -> NDArray[Any]:
    """A read-only array over the attribute's own bytes."""
    import numpy as np  # The tools start without it.

    dtype = numpy_type(types.dtype_named_by(attribute.get_element_type()))
    return np.frombuffer(attribute.data.data, dtype).reshape(attribute.get_shape())


def constant_array(value: SSAValue) -> NDArray[Any] | None:
    """The elements of `value`, if an `arith.constant` defines it."""
    owner = value.owner
    if isinstance(owner, ConstantOp) and isinstance(owner.value, DenseIntOrFPElementsAttr):
        return dense_array(owner.value)
    return None


def constant_values(function: FuncOp) -> dict[SSAValue, NDArray[Any]]:
    """The constant arguments whose values are in the IR, as bufferization leaves a program's weights."""
    marked = constant_arguments(function).items()
    return {argument: dense_array(x) for argument, x in marked if isinstance(x, DenseIntOrFPElementsAttr)}
