"""`miopen.words`, and the values that an instruction finds in words, in NumPy.

A word has one slack, the largest of its values'.
"""

from __future__ import annotations

import numpy as np

from miopen_ir.instructions import Fragment, Packing
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.verification.bounds import Bounded
from miopen_ir.verification.reference import Array

_TOP_BIT = 0x80  # of a byte


def packed(operand: Bounded, dtype: DType, packing: Packing) -> Bounded:
    """The words of a G x K x N operand of `dtype`."""

    def by_word(array: Array) -> Array:
        filled_up = np.pad(array, [(0, 0), (0, -array.shape[1] % packing.count), (0, 0)])
        return filled_up.reshape(array.shape[0], -1, packing.count, array.shape[2])

    values = by_word(operand.values)
    fields = values if dtype.is_integer else values.astype(numpy_type(dtype)).view(np.uint16)
    fields = fields.astype(np.int64) % 2**packing.bits
    if packing.flipped:
        fields ^= _TOP_BIT
    shifts = packing.bits * np.arange(packing.count)[:, None]
    words = (fields << shifts).sum(axis=2).astype(np.int32)
    return Bounded(words.astype(np.float64), by_word(operand.slack).max(axis=2))


def unpacked(words: Bounded, fragment: Fragment, k_pack: int, flipped: bool) -> Bounded:
    """The G x K x N values that `words` stand for as an instruction's `fragment`."""
    planes, _, columns = words.values.shape
    shifts = fragment.bits * np.arange(k_pack)[:, None]
    fields = (words.values.astype(np.int64)[:, :, None, :] >> shifts) % 2**fragment.bits
    is_signed = fragment.dtype is DType.I8
    if flipped:
        fields, is_signed = fields ^ _TOP_BIT, not is_signed
    if not fragment.dtype.is_integer:
        fields = fields.astype(np.uint16).view(numpy_type(fragment.dtype))
    elif is_signed:
        fields = fields.astype(f"int{fragment.bits}")
    values = fields.astype(np.float64).reshape(planes, -1, columns)
    return Bounded(values, words.slack.repeat(k_pack, axis=1))
