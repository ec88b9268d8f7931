"""The view through which narrow operands reach a dot-product or matrix instruction."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import attr_def, irdl_op_definition, opt_attr_def
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import FLAG, INTEGER, plain
from miopen_ir.dialect.types import dtype_of, memref, shape_of
from miopen_ir.dialect.views import ViewOp, verify_readable
from miopen_ir.instructions import WORD_BITS, Packing
from miopen_ir.model.dtypes import DType


@irdl_op_definition
class WordsOp(ViewOp):
    """Shows a G x K x N view of narrow values as words of i32, each with a few neighbours along K.

    Everything above this view handles plain words, so copies and staging buffers need no narrow types. Where
    the values already lie side by side in memory, a word is read with one load. Elsewhere it is put together.

        %1 = miopen.words %0 {bits = 8, count = 4} : memref<1x36x8xi8> to memref<1x9x8xi32>
    """

    name = "miopen.words"
    IS_READ_ONLY: ClassVar[bool] = True
    count = attr_def(INTEGER)
    """The number of values in a word. The first is in the low bits. The last word is filled up with zeros."""
    bits = attr_def(INTEGER)
    """The bits of each value: those of its type, or 16 for a byte that is widened."""
    flipped = opt_attr_def(FLAG)
    """Flips the top bit of each byte, for an instruction that takes bytes of the other sign."""
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def __init__(self, source: SSAValue, packing: Packing) -> None:
        attributes = {
            "count": types.i32(packing.count),
            "bits": types.i32(packing.bits),
            "flipped": UnitAttr() if packing.flipped else None,
        }
        result = memref(shape_in_words(shape_of(source), packing), DType.I32)
        super().__init__(operands=[source], result_types=[result], attributes=attributes)

    @property
    def packing(self) -> Packing:
        return Packing(plain(self.count), plain(self.bits), bool(self.flipped))

    def verify_(self) -> None:
        dtype, packing = dtype_of(self.source), self.packing
        widths = {DType.I8: (8, 16), DType.U8: (8, 16), DType.BF16: (16,), DType.F16: (16,)}.get(dtype, ())
        if packing.bits not in widths or not 1 <= packing.count * packing.bits <= WORD_BITS:
            raise VerifyException(
                f"a word cannot hold {packing.count} of {dtype} in {packing.bits} bits each"
            )
        if packing.flipped and (packing.count, packing.bits) != (4, 8):
            raise VerifyException("only words of four bytes can be flipped")
        if len(shape_of(self.source)) != 3:
            raise VerifyException(f"the source must be G x K x N, but is {self.source.type}")
        wanted = memref(shape_in_words(shape_of(self.source), packing), DType.I32)
        if self.result.type != wanted:
            raise VerifyException(f"the result must be {wanted}, but is {self.result.type}")
        verify_readable(self.source, "the source")


def shape_in_words(shape: tuple[int, ...], packing: Packing) -> tuple[int, ...]:
    planes, depth, columns = shape
    return planes, (depth + packing.count - 1) // packing.count, columns
