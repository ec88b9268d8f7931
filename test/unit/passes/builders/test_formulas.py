"""Every scalar op gives on the device what its definition gives in NumPy."""

import math
from itertools import product

import numpy as np
import pytest
from formula_kernels import formula_kernel
from xdsl.dialects.arith import CMPF_COMPARISON_OPERATIONS, CMPI_COMPARISON_OPERATIONS

from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import BOOL, Scalar, apply, compare, convert, select
from miopen_ir.model.scalar_values import evaluate, rounded

F32, F16, BF16, I8, I32 = DType.F32, DType.F16, DType.BF16, DType.I8, DType.I32
FLOATS = [0.0, -0.0, 0.3, -0.5, 0.49999997, 1, -1.5, 2.5, 127.9, -128.9, 300, 8388607.5, 2**31, -3e9]
FLOATS += [math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, -1, 2, 7, -100, 127, -128, 255, 30000, -40000]
ROUNDING = ("floor", "ceil", "round", "roundeven", "trunc", "absf", "copysign")


def assert_agree(device, formulas, dtype, numbers, lanes, tolerance=0):
    """Tries all pairs of `numbers`. Each formula is converted to a type that a buffer can hold."""
    pairs = np.resize(np.array(list(product(numbers, numbers))), (16 * len(numbers) ** 2, 2))
    arguments = [rounded(column, dtype).copy() for column in pairs.T]
    stored = [convert(formula, I8) if formula.type == BOOL else formula for formula in formulas.values()]
    results = formula_kernel(device, stored, [dtype, dtype], len(pairs), lanes)(*arguments)
    for name, formula, found in zip(formulas, stored, results):
        wanted = np.broadcast_to(evaluate(formula, arguments), found.shape)
        np.testing.assert_allclose(found.astype(float), wanted.astype(float), tolerance, err_msg=str(name))


def applied(ops, x, y):
    return {op: apply(op, *[x, y, x][: scalar.OPS[op]]) for op in ops}


@pytest.mark.parametrize(("dtype", "lanes"), [(F32, 1), (F32, 8), (F16, 4)])
def test_exact_float_ops(device, dtype, lanes):
    x, y = scalar.arguments([dtype, dtype])
    ops = [op for op in scalar.FLOAT_OPS if op.startswith("arith.") or op.removeprefix("math.") in ROUNDING]
    formulas = applied(ops, x, y) | {name: compare(name, x, y) for name in CMPF_COMPARISON_OPERATIONS}
    formulas |= {f"to {other}": convert(x, other) for other in DType if other is not dtype}
    formulas["with constants"] = scalar.minimum(apply("arith.maximumf", 0.1, x), 2)
    formulas["with a NaN"] = scalar.maximum(x, math.nan)
    formulas["select"] = select(compare("olt", x, y), x, -y)
    formulas["two roundings"] = (x + 2048) - 2048
    assert_agree(device, formulas, dtype, FLOATS, lanes)


def test_other_float_functions(device):
    x, y = scalar.arguments([F32, F32])
    ops = [
        op for op in scalar.FLOAT_OPS if op.startswith("math.") and op.removeprefix("math.") not in ROUNDING
    ]
    numbers = [0.0, 0.3, -0.5, 1, -1.5, 2.5, 20, math.inf, -math.inf, math.nan]
    assert_agree(device, applied(ops, x, y), F32, numbers, 4, tolerance=2e-6)


@pytest.mark.parametrize(("dtype", "lanes"), [(I32, 1), (I32, 16), (I8, 8)])
def test_integer_ops_and_conditions(device, dtype, lanes):
    x, y = scalar.arguments([dtype, dtype])
    formulas = applied(scalar.INTEGER_OPS | scalar.BITWISE_OPS, x, y)
    formulas |= {name: compare(name, x, y) for name in CMPI_COMPARISON_OPERATIONS}
    formulas |= {f"to {other}": convert(x, other) for other in (F32, BF16, I8, I32) if other is not dtype}
    if dtype is I32:  # A processor traps if the lowest integer is divided by -1.
        lowest = select(compare("eq", x, 0), -(2**31), x)
        formulas |= {f"lowest {op}": apply(op, lowest, y) for op in ("arith.divsi", "arith.remsi")}
    formulas["unsigned"] = Scalar("arith.uitofp", F32, (x,))
    formulas["unsigned byte"] = Scalar("arith.extui", I32, (convert(x, I8),))
    odd, small = Scalar("arith.trunci", BOOL, (x,)), compare("slt", y, 2)
    formulas |= {f"i1 {op}": apply(op, odd, small) for op in scalar.BITWISE_OPS}
    formulas |= {f"i1 {name}": compare(name, odd, small) for name in ("eq", "slt", "ult")}
    formulas["i1 select"] = select(compare("sgt", x, y), odd, apply("arith.xori", small, True))
    formulas["i1 signed"] = Scalar("arith.extsi", I32, (odd,))
    formulas |= {f"i1 {op}": Scalar(op, F32, (odd,)) for op in ("arith.sitofp", "arith.uitofp")}
    assert_agree(device, formulas, dtype, INTEGERS, lanes)
