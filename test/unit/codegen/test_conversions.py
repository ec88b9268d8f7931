"""Narrow floats are widened and rounded exactly as NumPy does it, in each language."""

import numpy as np
import pytest
from c_programs import needs
from formula_kernels import formula_kernel

from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.scalar_values import rounded
from miopen_ir.runtime import open_device

NARROW = [DType.F16, DType.BF16, DType.FP8, DType.BF8]
SIZE = 2**16


def assert_same(found, wanted):
    found, wanted = found.astype(np.float32), wanted.astype(np.float32)
    np.testing.assert_array_equal(found, wanted)
    np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize(
    ("route", "compiler", "lanes"),
    [
        pytest.param("native", "cc", 1, marks=needs("cc")),
        pytest.param("native", "cc", 8, marks=needs("cc")),
        pytest.param("native", "cc -DMIOPEN_IR_PORTABLE", 4, marks=needs("cc")),
        ("opencl", "", 8),
    ],
)
@np.errstate(all="ignore")
def test_every_code_and_every_tie(route, compiler, lanes, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    formulas = [
        scalar.convert(scalar.argument(index, dtype), DType.F32) for index, dtype in enumerate(NARROW)
    ]
    formulas += [scalar.convert(scalar.argument(len(NARROW), DType.F32), dtype) for dtype in NARROW]
    run = formula_kernel(open_device(route), formulas, [*NARROW, DType.F32], SIZE, lanes)
    codes = [np.arange(SIZE).astype(f"u{dtype.itemsize}").view(numpy_type(dtype)) for dtype in NARROW]
    # With each of their upper halves, these lower halves lie on, beside and between the ties of all types.
    for lower in (0, 1, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xF000, 0xFFFF):
        floats = (np.arange(SIZE, dtype=np.uint32) << 16 | lower).view(np.float32)
        expected = [*codes, *(rounded(floats, dtype) for dtype in NARROW)]
        for found, wanted in zip(run(*codes, floats), expected, strict=True):
            assert_same(found, wanted)
