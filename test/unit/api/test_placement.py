"""Whatever an array's strides, its problem's tensor names the same elements of the memory passed on.

Kernels with run-time sizes take packed copies instead, so tests that vary the sizes pass `dynamic=False`.
"""

from itertools import combinations
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from api_support import integers
from numpy.testing import assert_array_equal

import miopen_ir
from miopen_ir.api import dispatch
from miopen_ir.verification import logical_view


@pytest.fixture
def seen(monkeypatch, device):
    """The tensors of the last call, as its kernel would address them. Nothing is compiled."""
    tensors = {}

    def load(problem, *_):
        def run(spans, *_):
            assert not any(np.may_share_memory(*pair) for pair in combinations(spans.values(), 2))
            for name, tensor in problem.tensors.items():
                flat = spans[name].ravel("K")
                assert flat.size == tensor.span and np.shares_memory(flat, spans[name])
                tensors[name] = logical_view(tensor, flat)

        return SimpleNamespace(run_unchecked=run)

    monkeypatch.setattr(device, "writes_in_place", True)
    monkeypatch.setattr("miopen_ir.api.call.load_problem", load)
    monkeypatch.setattr(dispatch, "_planned", dispatch._planned.__wrapped__)
    return tensors


def scattered(random, shape, dtype, broadcast=True):
    """Permuted, gapped, reversed and broadcast at random."""
    order, steps = random.permutation(len(shape)), random.choice([1, 1, 1, -1, 2, -3], len(shape))
    sizes = [1 if broadcast and random.random() < 0.15 else size for size in shape]
    whole = integers(*(sizes[a] * abs(steps[a]) for a in order), dtype=dtype, seed=random.integers(99))
    array = whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    return np.broadcast_to(array, shape) if broadcast else array


def assert_in_place(tensor, array):
    assert np.shares_memory(tensor, array)
    assert_array_equal(tensor.reshape(array.shape).astype(float), array.astype(float))


def test_convolutions(seen):
    random = np.random.default_rng(0)
    for case in range(150):
        dtype = (np.float32, ml_dtypes.bfloat16)[case % 2]
        n, groups, c, k = random.integers(1, 4, 4)
        taps = random.integers(1, 3, random.integers(1, 4))
        pixels = random.integers(1, 4, len(taps))
        x = scattered(random, (n, groups * c, *(pixels + taps - 1)), dtype)
        w = scattered(random, (groups * k, c, *taps), dtype)
        out = scattered(random, (n, groups * k, *pixels), dtype, broadcast=False)
        miopen_ir.conv(x, w, groups=groups, out=out, dynamic=False)
        for name, array in (("input", x), ("filter", w), ("output", out)):
            assert_in_place(seen[name], array)


def test_arrays_whose_spans_overlap_are_passed_on_apart(seen):
    square, both = integers(4, 4), integers(2, 6, 9)
    miopen_ir.gemm(square, square.T, square[0])
    assert_in_place(seen["a"], square)
    assert_array_equal(seen["b"][0], square.T)
    miopen_ir.conv(both[:, :3], integers(3, 3, 1), out=both[:, 3:])
    assert_in_place(seen["output"], both[:, 3:])
    assert_array_equal(seen["input"].reshape(2, 3, 9), both[:, :3])


def test_a_device_that_copies_gets_neither_wide_gaps_nor_a_results_gaps(seen, device, monkeypatch):
    monkeypatch.setattr(device, "writes_in_place", False)
    a, b, out = integers(3, 400)[:, :4], integers(4, 6)[:, :5], np.zeros((3, 6), np.float32)[:, :5]
    miopen_ir.gemm(a, b, out=out)
    assert_array_equal(seen["a"][0], a)
    assert seen["a"].flags.c_contiguous and seen["c"].flags.c_contiguous
    assert_in_place(seen["b"], b)


def test_matrix_products(seen):
    random = np.random.default_rng(0)
    for _ in range(150):
        batch, m, n, k = random.integers(1, 4, 4)
        a, b = (
            scattered(random, [(), (1,), (batch,)][random.integers(3)] + shape, np.float32)
            for shape in ((m, k), (k, n))
        )
        out = scattered(random, (a @ b).shape, np.float32, broadcast=False)
        miopen_ir.gemm(a, b, out=out, dynamic=False)
        assert_in_place(seen["c"], out)
        for name, array in (("a", a), ("b", b)):
            assert_in_place(seen[name], np.broadcast_to(array, seen[name].shape))
