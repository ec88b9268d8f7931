"""The shortcuts for quantizing are taken only where they change no value."""

import numpy as np
import pytest

from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.quantization import dequantized, quantized
from miopen_ir.model.scalar_values import evaluate
from miopen_ir.passes.builders.rounding import with_quick_rounding

X = scalar.argument(0, DType.F32)


def stays_a_float(formula):
    return all(node.is_float for node in scalar.nodes_of(with_quick_rounding(formula)))


@pytest.mark.parametrize(("dtype", "zero"), [(DType.U8, 0), (DType.U8, 131), (DType.I8, -7), (DType.I8, 127)])
def test_a_round_trip_through_bytes_stays_a_float(dtype, zero):
    formula = dequantized(quantized(X, zero, dtype), 0.3, zero)
    values = np.float32([*np.arange(-300, 300, 0.25), np.nan, np.inf, -np.inf])
    assert stays_a_float(formula)
    assert evaluate(with_quick_rounding(formula), [values]).tobytes() == evaluate(formula, [values]).tobytes()


def test_another_zero_point_or_a_wrap_keeps_the_integers():
    byte = quantized(X, 9, DType.U8)
    assert not stays_a_float(dequantized(byte, 1, 10))
    assert not stays_a_float(dequantized(scalar.convert(byte, DType.I8), 1, 9))
