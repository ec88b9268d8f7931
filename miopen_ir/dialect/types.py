"""Between xDSL's types and plain values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    ArrayAttr,
    IntegerAttr,
    MemRefType,
    StridedLayoutAttr,
    StringAttr,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.sizes import SizeAttr, SizesAttr
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.sizes import Size, is_dynamic
from miopen_ir.support.memo import memoized

INDEX = builtin.IndexType()
ELEMENT_TYPES: dict[DType, Attribute] = {
    DType.F32: builtin.f32,
    DType.F16: builtin.f16,
    DType.BF16: builtin.bf16,
    DType.FP8: builtin.f8E4M3FNUZ,
    DType.BF8: builtin.f8E5M2FNUZ,
    DType.I8: builtin.i8,
    DType.U8: builtin.IntegerType(8, builtin.Signedness.UNSIGNED),
    DType.I32: builtin.i32,
}
_CONTAINERS = {MemRefType, TensorType, VectorType}
_DTYPES = {element: dtype for dtype, element in ELEMENT_TYPES.items()}


def memref(shape: Iterable[int], dtype: DType) -> MemRefType:
    return memref_of(ELEMENT_TYPES[dtype], tuple(shape))


# xDSL verifies each attribute as it is built, which takes longer than building an op. So they are reused.
@memoized
def memref_of(
    element: Attribute, shape: tuple[int, ...], layout: StridedLayoutAttr | None = None
) -> MemRefType:
    declared, formulas = declared_shape(shape)
    return MemRefType(element, declared, layout or builtin.NoneAttr(), formulas)


def declared_shape(shape: tuple[int, ...]) -> tuple[list[int], Attribute]:
    """The shape with `?` for each run-time size, and the attribute that holds their formulas."""
    formulas = tuple(filter(is_dynamic, shape))
    declared = [builtin.DYNAMIC_INDEX if is_dynamic(size) else size for size in shape]
    return declared, SizesAttr(formulas) if formulas else builtin.NoneAttr()


@memoized
def with_lanes(element: Attribute, lanes: int) -> Attribute:
    """A vector, or for one lane the scalar itself."""
    return element if lanes == 1 else VectorType(element, [lanes])


def element_type(of: Attribute) -> Attribute:
    """The type of the elements of a buffer, a tensor or a vector. Any other type is its own."""
    return cast(MemRefType, of).element_type if type(of) in _CONTAINERS else of


def lanes_of(value: SSAValue) -> int:
    """The number of lanes of a vector. Anything else has one."""
    found = value.type
    if type(found) is not VectorType:
        return 1
    lanes = 1
    for size in found.shape.data:
        lanes *= size.data
    return lanes


def dtype_named_by(element: Attribute) -> DType:
    dtype = _DTYPES.get(element)
    if dtype is None:
        raise VerifyException(f"the element type {element} is not one of {', '.join(map(str, _DTYPES))}")
    return dtype


def dtype_of(value: SSAValue) -> DType:
    return dtype_named_by(element_type(value.type))


def shape_of(value: SSAValue) -> tuple[int, ...]:
    if not isinstance(value.type, (MemRefType, TensorType)):
        raise VerifyException(f"expected a memref, but found {value.type}")
    return sizes_in(value.type)


def sizes_in(shaped: MemRefType | TensorType) -> tuple[int, ...]:
    """The type's shape, in which a `?` is its formula, or `DYNAMIC_INDEX` if it has none yet."""
    shape = tuple([size.data for size in shaped.shape.data])
    named = shaped.memory_space if type(shaped) is MemRefType else cast(TensorType, shaped).encoding
    if type(named) is not SizesAttr:
        return shape
    if len(named.data) != shape.count(builtin.DYNAMIC_INDEX) or not all(map(is_dynamic, named.data)):
        raise VerifyException(f"{shaped} needs one formula for each '?'")
    formulas = iter(named.data)
    return tuple(next(formulas) if size == builtin.DYNAMIC_INDEX else size for size in shape)


def has_sizes(value: SSAValue) -> bool:
    """Whether each size is a number or a formula."""
    return builtin.DYNAMIC_INDEX not in shape_of(value)


def is_static(value: SSAValue) -> bool:
    """Whether each size is a number."""
    return has_sizes(value) and not is_dynamic(*shape_of(value))


def strides_of(value: SSAValue) -> tuple[tuple[int, ...], int]:
    """A buffer's strides and offset, in elements."""
    shape = shape_of(value)
    assert isinstance(value.type, MemRefType)
    if any(size < 1 for size in shape):
        raise VerifyException(f"lowering needs static sizes of at least 1, but a buffer is {value.type}")
    layout = value.type.layout
    if isinstance(layout, builtin.NoneAttr):
        return packed_strides(shape), 0
    if isinstance(layout, StridedLayoutAttr):
        strides = tuple(stride for stride in layout.get_strides() if stride is not None)
        offset = layout.get_offset()
        if len(strides) == len(shape) and offset is not None:
            return strides, offset
    raise VerifyException(f"{value.type} must be packed, or have a static stride for each dimension")


@memoized
def i32(value: int) -> IntegerAttr:
    """Upstream's attributes are i32. The rare larger number gets an i64."""
    if isinstance(value, Size):
        return i64(value)
    return IntegerAttr(value, 32 if -(2**31) <= value < 2**31 else 64)


@memoized
def i64(value: int) -> IntegerAttr:
    """A run-time size gets a `#miopen.size`, which only an attribute of `INTEGER_OR_SIZE` may hold."""
    return cast(IntegerAttr, SizeAttr(value)) if isinstance(value, Size) else IntegerAttr(value, 64)


def int_array(values: Iterable[int]) -> ArrayAttr[IntegerAttr]:
    return _int_array(*values)


@memoized
def _int_array(*values: int) -> ArrayAttr[IntegerAttr]:
    return ArrayAttr([i32(value) for value in values])


def string_array(values: Iterable[str]) -> ArrayAttr[StringAttr]:
    return _string_array(*values)


@memoized
def _string_array(*values: str) -> ArrayAttr[StringAttr]:
    return ArrayAttr([StringAttr(value) for value in values])
