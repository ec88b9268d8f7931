"""The check passes honest f32 arithmetic, and fails the faults that kernels really have."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from random_problems import random_problem, random_scalars

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.problem import ConvProblem, Epilogue, GemmProblem
from miopen_ir.verification import logical_view, make_arrays, reference, verify

TYPES = ["f32", "f16", "bf16", "fp8", "bf8", "i8"]


def square(batch, c, k, size, taps=3, **more):
    sizes = {"input_size": (size, size), "filter_size": (taps, taps)}
    return ConvProblem(batch=batch, in_channels=c, out_channels=k, **sizes, **more)


def views_of(problem, arrays):
    return {name: logical_view(tensor, arrays[name]) for name, tensor in problem.tensors.items()}


def stored(problem, arrays, values):
    after = arrays[problem.result.name].copy()
    view = logical_view(problem.result, after)
    view[...] = reference.round_to(values, problem.result.dtype).reshape(view.shape)
    return after


def correct(problem, arrays, scalars=None):
    return stored(problem, arrays, reference.compute(problem, views_of(problem, arrays), scalars))


def plain_loop(problem, arrays, accumulator=np.float32):
    """A GEMM summed one term after another, the least accurate order."""
    views = views_of(problem, arrays)
    terms = views["a"].astype(np.float32)[..., None] * views["b"].astype(np.float32)[:, None]
    return np.cumsum(terms.astype(accumulator), axis=2)[:, :, -1]


@pytest.mark.parametrize("seed", range(100))
def test_the_reference_passes_and_one_wrong_element_fails(seed):
    problem, exact = random_problem(seed), seed % 2 == 0
    arrays, scalars = make_arrays(problem, seed, integers=exact), random_scalars(problem, seed)
    after = correct(problem, arrays, scalars)
    assert verify(problem, arrays, after, scalars, exact=exact).ok
    view = logical_view(problem.result, after)
    last = tuple(size - 1 for size in view.shape)
    view[last] = 2 if view[last] < 1 else -2
    assert not verify(problem, arrays, after, scalars, exact=exact).ok


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "fp8"])
@pytest.mark.parametrize(("side", "k"), [(300, 1), (300, 3), (100, 147), (16, 4608), (3, 200_000)])
def test_a_plain_f32_loop_passes(dtype, side, k):
    problem = GemmProblem(m=side, n=side, k=k, dtype=dtype)
    arrays = make_arrays(problem)
    assert verify(problem, arrays, stored(problem, arrays, plain_loop(problem, arrays))).ok
    positive = {name: np.abs(array) for name, array in arrays.items()}
    assert verify(problem, positive, stored(problem, arrays, plain_loop(problem, positive))).ok


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("direction", ["forward", "backward_weight"])
def test_zeros_and_a_dropped_k_tile_fail(dtype, direction):
    if direction == "forward":
        problem, tile = square(1, 512, 16, 7, dtype=dtype), np.s_[:, :, 8:12, 0, 0]
    else:  # a reduction of 186,624 terms
        problem, tile = square(64, 8, 8, 56, dtype=dtype, direction=direction), np.s_[5, :, :, 9, :16]
    arrays = make_arrays(problem)
    assert verify(problem, arrays, correct(problem, arrays)).ok
    assert not verify(problem, arrays, stored(problem, arrays, np.zeros(problem.result.shape))).ok
    dropped = {name: array.copy() for name, array in arrays.items()}
    views_of(problem, dropped)["filter" if direction == "forward" else "output"][tile] = 0
    assert not verify(problem, arrays, correct(problem, dropped)).ok


def test_a_long_sum_that_drifts_fails_and_one_in_levels_passes():
    problem = GemmProblem(m=1, n=1, k=2**22)
    arrays = make_arrays(problem, distribution="same-sign")
    terms = arrays["a"] * arrays["b"]
    exact = terms.sum(dtype=np.float64)
    drifted = terms.reshape(4, -1).cumsum(axis=1)[:, -1].sum()
    assert 1e-4 < abs(drifted / exact - 1) < 4 * np.sqrt(problem.k) * 2.0**-24  # Only the cap can fail it.
    assert not verify(problem, arrays, stored(problem, arrays, np.array(drifted))).ok
    in_levels = terms.reshape(2048, -1).cumsum(axis=1)[:, -1].cumsum()[-1]
    assert verify(problem, arrays, stored(problem, arrays, np.array(in_levels))).ok


def test_summing_in_f16_fails():
    problem = GemmProblem(m=16, n=16, k=64, dtype="f16")
    arrays = make_arrays(problem)
    assert not verify(problem, arrays, stored(problem, arrays, plain_loop(problem, arrays, np.float16))).ok


def test_truncating_to_bf16_fails():
    problem = GemmProblem(m=16, n=16, k=64, dtype="bf16")
    arrays = make_arrays(problem)
    truncated = (plain_loop(problem, arrays).view(np.uint32) & 0xFFFF0000).view(np.float32)
    assert not verify(problem, arrays, stored(problem, arrays, truncated)).ok


def test_an_ignored_cast_fails():
    problem = square(1, 64, 8, 6, input_cast="f16")
    arrays = make_arrays(problem)
    assert not verify(problem, arrays, correct(replace(problem, input_cast=None), arrays)).ok


@pytest.mark.parametrize("dtype", TYPES)
def test_an_unwritten_result_fails(dtype):
    problem = square(1, 2, 2, 4, dtype=dtype, epilogue=Epilogue(activation="relu"))
    arrays = make_arrays(problem)
    verdict = verify(problem, arrays, arrays["output"])
    assert not verdict.ok
    assert "8 of 8 elements are wrong" in verdict.message


def test_the_message_has_the_first_wrong_index_and_both_values(monkeypatch):
    monkeypatch.setattr(reference, "BLOCK_ELEMENTS", 1)
    problem = GemmProblem(m=3, n=2, k=1)
    arrays = {"a": np.float32([1, 2, 3]), "b": np.float32([1, 10]), "c": np.zeros(6, np.float32)}
    verdict = verify(problem, arrays, np.float32([1, 10, 2, 21, 3, 130]))
    assert str(verdict).startswith("FAILED: c[g=0, m=1, n=1] is 21, but the reference has 20 (limit ")
    assert verdict.message.endswith("2 of 6 elements are wrong")
    assert verdict.error == 100


@pytest.mark.parametrize(
    ("dtype", "a", "right", "wrong"),
    [
        ("f32", np.nan, np.nan, 0),
        ("f32", np.inf, np.inf, np.nan),
        ("f32", np.inf, np.inf, -np.inf),
        ("f32", 1, 2, np.inf),
        ("f16", 40000, np.inf, 65504),
        ("fp8", 240, 240, np.nan),
        ("fp8", 240, 240, 224),
    ],
)
def test_nan_infinity_and_overflow_must_match(dtype, a, right, wrong):
    problem = GemmProblem(m=1, n=1, k=1, dtype=dtype)
    kind = numpy_type(problem.dtype)
    arrays = {name: np.array([value], kind) for name, value in {"a": a, "b": 2, "c": 0}.items()}
    assert verify(problem, arrays, np.array([right], kind)).ok
    assert not verify(problem, arrays, np.array([wrong], kind)).ok


def test_exact_allows_no_error_at_all():
    problem = square(1, 8, 2, 4)
    arrays = make_arrays(problem, integers=True)
    nudged = np.nextafter(correct(problem, arrays), np.float32(np.inf))
    assert verify(problem, arrays, nudged).ok
    assert not verify(problem, arrays, nudged, exact=True).ok


def test_gaps_and_other_phases_must_be_untouched():
    gapped = GemmProblem(m=2, n=2, k=3, c_layout="gmn:6,3,1@0")
    phase = square(1, 1, 1, 4, 2, stride=(2, 2), direction="backward_data", gemm_id=1)
    for problem in (gapped, phase):
        arrays = make_arrays(problem)
        after = correct(problem, arrays)
        assert verify(problem, arrays, after).ok
        after[2] = 0
        assert verify(problem, arrays, after).message.startswith("element 2 of the")
        with pytest.raises(ArgumentError, match="pass a copy"):
            verify(problem, arrays | {problem.result.name: after}, after)


@pytest.mark.parametrize("dtype", TYPES[:-1])
@pytest.mark.parametrize("integers", [False, True])
@pytest.mark.parametrize("direction", ["backward_weight", "backward_bias"])
def test_long_sums_of_the_data_neither_vanish_nor_saturate(dtype, integers, direction):
    problem = square(32, 4, 16, 56, 1, dtype=dtype, direction=direction)
    values = reference.compute(problem, views_of(problem, make_arrays(problem, 1, integers)))
    magnitudes = np.abs(values.astype(np.float64))
    assert np.median(magnitudes) > 0.2
    assert magnitudes.max() < float(reference.float_info(DType(dtype)).max)


def winograd_4x4(problem, arrays):
    """F(4x4, 3x3) in f32 with Lavin and Gray's points 0, 1, -1, 2, -2, for a padding of 1."""
    data = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0]]
    data = np.float32([*data, [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]])
    weights = np.float32([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
    output = np.float32([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
    views, size = views_of(problem, arrays), problem.input_size[0]
    padded = np.pad(views["input"][:, 0], [(0, 0), (0, 0), *[(1, 1 + -size % 4)] * 2])
    tiles = np.lib.stride_tricks.sliding_window_view(padded, (6, 6), (2, 3))[:, :, ::4, ::4]
    tiles, filters = data @ tiles @ data.T, weights @ views["filter"][0] @ weights.T
    total = np.float32(0)
    for channel in range(problem.in_channels):
        total = total + filters[None, :, channel, None, None] * tiles[:, None, channel]
    result = (output @ total @ output.T).transpose(0, 1, 2, 4, 3, 5)
    return result.reshape(*result.shape[:2], -1, 4 * result.shape[2])[..., :size, :size]


@pytest.mark.parametrize(("c", "size"), [(1, 1), (1, 14), (3, 28), (64, 14), (512, 7)])
def test_winograd_has_a_wider_bound_that_still_sees_a_dropped_channel(c, size):
    problem = square(4, c, 32, size, padding=((1, 1), (1, 1)))
    arrays = make_arrays(problem)
    after = stored(problem, arrays, winograd_4x4(problem, arrays))
    assert verify(problem, arrays, after, perf_config="winograd:4").ok
    assert not verify(problem, arrays, after).ok or size == 1
    dropped = {name: array.copy() for name, array in arrays.items()}
    views_of(problem, dropped)["input"][:, :, -1] = 0
    assert not verify(problem, arrays, correct(problem, dropped), perf_config="winograd:4").ok


def test_verifying_f32_imports_neither_ml_dtypes_nor_xdsl():
    script = """if True:
        import sys
        from miopen_ir.model.problem import GemmProblem
        from miopen_ir.verification import make_arrays, verify
        problem = GemmProblem(m=2, n=2, k=2)
        arrays = make_arrays(problem)
        print(verify(problem, arrays, arrays["c"]).ok, {"ml_dtypes", "xdsl", "pyopencl"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False set()\n"
