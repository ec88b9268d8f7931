"""The tensor ops mean what NumPy's do, and survive printing and parsing."""

import numpy as np
from tensor_programs import evaluate, module_of

from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.fused import Combiner
from miopen_ir.model import activations
from miopen_ir.model.dtypes import DType
from miopen_ir.syntax import parse_module, print_module


def test_a_program_of_every_op_prints_parses_and_evaluates():
    rng = np.random.default_rng(0)
    x, w, bias, matrix = (rng.normal(size=s).astype("f") for s in [(2, 3, 6), (4, 3, 1), (4, 1), (8, 5)])

    def build(b, x, w):
        y = b.conv(x, w, strides=[1], dilations=[1], padding=[(0, 0)])
        y = b.map(lambda value, offset: activations.silu(value + offset), y, b.constant(bias))
        pooled = b.reduce(Combiner.MAX, b.windows(y, [3], [3], [2], [1], [1], fill=-np.inf), [3])
        joined = b.concat([pooled, b.full((2, 4, 5), 1.5, DType.F32)], 2)
        return b.matmul(joined, b.constant(matrix)), b.reduce(Combiner.SUM, y, [0, 1, 2])

    y = np.einsum("ncw,kc->nkw", x, w[..., 0]) + bias
    y = y / (1 + np.exp(-y))
    padded = np.pad(y, [(0, 0), (0, 0), (1, 1)], constant_values=-np.inf)
    pooled = np.stack([padded[..., at : at + 3].max(-1) for at in (0, 2, 4)], -1)
    expected = np.concatenate([pooled, np.full((2, 4, 5), 1.5)], 2) @ matrix, y.sum()

    text = print_module(module_of(build, x, w))
    module = parse_module(text)
    assert print_module(module) == text
    assert print_module(parse_module(print_module(module, generic=True))) == text
    for found, wanted in zip(evaluate(functions_of(module)[0], [x, w]), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)
