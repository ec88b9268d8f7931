"""Element types."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING, Any

from miopen_ir.errors import ArgumentError

if TYPE_CHECKING:
    import numpy as np


class DType(StrEnum):
    F32 = "f32"
    F16 = "f16"
    BF16 = "bf16"
    FP8 = "fp8"  # float8_e4m3fnuz
    BF8 = "bf8"  # float8_e5m2fnuz
    I8 = "i8"
    U8 = "u8"
    I32 = "i32"

    @classmethod
    def parse(cls, name: str) -> DType:
        """The type with this name, in the IR's, MIOpen's or NumPy's spelling."""
        found = _SPELLINGS.get(name.lower())
        if found is None:
            raise ArgumentError(f"unknown element type '{name}'; the types are {', '.join(cls)}")
        return found

    @property
    def itemsize(self) -> int:
        return {DType.F32: 4, DType.I32: 4, DType.F16: 2, DType.BF16: 2}.get(self, 1)

    @property
    def is_integer(self) -> bool:
        return self in (DType.I8, DType.U8, DType.I32)

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        count = 2 ** (8 * self.itemsize)
        least = 0 if self is DType.U8 else -count // 2
        return least, least + count - 1

    @property
    def accumulator(self) -> DType:
        """The type in which products of this type are summed."""
        return DType.I32 if self.is_integer else DType.F32

    @property
    def result(self) -> DType:
        """The type in which such a sum is stored."""
        return DType.I32 if self.is_integer else self

    @property
    def numpy_name(self) -> str:
        """The name that `numpy.dtype` knows, once `ml_dtypes` is imported."""
        return _NUMPY_NAMES[self]


IN_NUMPY = (DType.F32, DType.F16, DType.I8, DType.U8, DType.I32)


def numpy_type(dtype: DType) -> np.dtype[Any]:
    import numpy as np  # the compiler's tools start without it

    if dtype not in IN_NUMPY:
        import ml_dtypes  # noqa: F401 (teaches NumPy the name, and is slow to import)
    return np.dtype(dtype.numpy_name)


_NUMPY_NAMES = {
    DType.F32: "float32",
    DType.F16: "float16",
    DType.BF16: "bfloat16",
    DType.FP8: "float8_e4m3fnuz",
    DType.BF8: "float8_e5m2fnuz",
    DType.I8: "int8",
    DType.U8: "uint8",
    DType.I32: "int32",
}
_SPELLINGS = (
    {str(dtype): dtype for dtype in DType}
    | {name: dtype for dtype, name in _NUMPY_NAMES.items()}
    | {"fp32": DType.F32, "fp16": DType.F16, "bfp16": DType.BF16, "bfp8": DType.BF8, "ui8": DType.U8}
    | {"f8e4m3fnuz": DType.FP8, "f8e5m2fnuz": DType.BF8}
)
