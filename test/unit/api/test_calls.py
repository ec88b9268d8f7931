"""The Python calls on NumPy arrays. Each case builds a kernel, so each checks several things at once."""

import copy
import pickle
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from api_support import TEST_FOLDER_ON_PATH, channels_last, integers, plain_conv, plain_gradient, python
from numpy.testing import assert_allclose, assert_array_equal

import miopen_ir
from miopen_ir import conv, gemm


def test_channels_last_with_the_whole_epilogue_and_new_scalars():
    x, w, bias = channels_last(integers(2, 6, 7, 9)), integers(4, 3, 3, 2), integers(8)[::-2]
    scale, shift, mean, variance = np.random.default_rng(0).uniform(0.5, 2, (4, 4)).astype(np.float32)
    norm = miopen_ir.BatchNorm(scale, shift, mean, variance, epsilon=0.25)
    sums = plain_conv(x, w, (2, 1), [(1, 0), (2, 2)], (1, 2), 2)
    for alpha, beta in ((0.5, 2), (np.float32(-1), 0.25)):
        out = channels_last(integers(*sums.shape))
        y = np.moveaxis(alpha * sums + beta * out, 1, -1) + bias
        expected = np.maximum((y - mean) / np.sqrt(variance + 0.25) * scale + shift, 0)
        keywords = {"alpha": alpha, "beta": beta, "batch_norm": norm, "activation": "relu"}
        assert conv(x, w, bias, [2, 1], [(1, 0), 2], np.array([1, 2]), 2, out=out, **keywords) is out
        assert_allclose(np.moveaxis(out, 1, -1), expected, atol=1e-4)


def test_reversed_gapped_and_broadcast_inputs_into_a_slice_of_a_larger_array():
    x = integers(3, 8, 12, 9)[::-2, 1:7:2, ::-1, 2:]
    w = np.broadcast_to(integers(5, 1, 2, 3), (5, 3, 2, 3))
    whole = np.full((2, 7, 11, 12), 99, np.float32)
    expected = whole.copy()
    expected[:, 1:6, :, 10:0:-2] = plain_conv(x, w[..., ::-1, ::-1])
    conv(x, w, flip=True, out=whole[:, 1:6, :, 10:0:-2])
    assert_array_equal(whole, expected)


def test_out_may_interleave_with_its_input():
    both, w = integers(2, 6, 9), integers(3, 3, 1)
    expected = plain_conv(both[:, :3], w)
    conv(both[:, :3], w, out=both[:, 3:])
    assert_array_equal(both[:, 3:], expected)


def test_small_views_of_an_array_that_no_buffer_could_hold(device, tmp_path):
    plane = device.largest_buffer // 4 + 1
    sparse = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(3, 2, 3, plane))
    x, w, out = sparse[0, ..., :9], sparse[1, :, ::-1, :2], sparse[2, :, :2, 8:0:-1]
    x[...], w[...], out[...] = integers(*x.shape), integers(*w.shape), 5
    expected = plain_conv(x, w) + 10
    assert conv(x, w, out=out, beta=2) is out
    assert_array_equal(out, expected)
    assert not sparse[2, :, :, [0, 9]].any() and not sparse[2, :, 2, :10].any()
    layer = miopen_ir.Conv(w)
    for _ in range(2):
        assert_array_equal(layer(np.asarray(x)), expected - 10)


def test_swapped_and_misaligned_arrays_are_read_and_written_rightly():
    x, w = integers(2, 3, 9), integers(4, 3, 2)
    odd = np.frombuffer(b"\0" + w.tobytes(), np.float32, offset=1).reshape(w.shape)
    out = np.zeros((2, 4, 5), ">f4")
    conv(x.astype(">f4"), odd, stride=2, padding="same", out=out)
    assert_array_equal(out, plain_conv(x, w, 2, [(0, 1)]))


def test_a_sliced_input_is_not_copied(device):
    if not device.shares_host_memory:
        pytest.skip("the device has memory of its own")
    x, w, out = integers(1, 2, 200_000)[..., ::2], integers(1, 2, 1), np.empty((1, 1, 100_000), np.float32)
    conv(x, w, out=out)
    tracemalloc.start()
    conv(x, w, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000
    assert_array_equal(out, plain_conv(x, w))


def test_the_gradients_follow_their_activations_layout():
    x, w = channels_last(integers(2, 4, 5, 6)), integers(6, 2, 2, 3)
    geometry = {"stride": 2, "padding": 1, "groups": 2}
    dy = channels_last(integers(*plain_conv(x, w, **geometry).shape))
    dx = miopen_ir.conv_backward_data(dy, w, x.shape, **geometry)
    dw = miopen_ir.conv_backward_weight(x, dy, list(w.shape), **geometry)
    assert_array_equal(dx, plain_gradient(lambda unit: plain_conv(unit, w, **geometry), x.shape, dy))
    assert_array_equal(dw, plain_gradient(lambda unit: plain_conv(x, unit, **geometry), w.shape, dy))
    assert (dx.strides, dw.strides) == (x.strides, channels_last(w).strides)
    db = np.zeros(12, np.float32)
    miopen_ir.conv_backward_bias(dy, out=db[::2])
    assert_array_equal(db.reshape(6, 2).T, [dy.sum((0, 2, 3)), np.zeros(6)])


def test_a_transposed_convolution_is_the_adjoint():
    x, w, bias = integers(2, 4, 5), integers(4, 3, 3), integers(6)
    y = miopen_ir.conv_transpose(x, w, bias, 3, 1, 2, 1, 2)
    adjoint = plain_gradient(lambda unit: plain_conv(unit, w, 3, 1, 1, 2), (2, 6, 15), x)
    assert_array_equal(y, adjoint + bias[:, None])


def test_an_empty_batch_adds_nothing_to_a_gradient():
    dw = np.full((2, 3, 2), 6, np.float32)
    miopen_ir.conv_backward_weight(integers(0, 3, 5), integers(0, 2, 4), dw.shape, out=dw, beta=0.5)
    assert_array_equal(dw, np.full(dw.shape, 3))


@pytest.mark.parametrize(("dtype", "result"), [(ml_dtypes.bfloat16,) * 2, (np.int8, np.int32)])
def test_other_types(dtype, result):
    x, w = integers(1, 2, 3, 4, 9, dtype=dtype)[..., ::2], integers(3, 2, 2, 2, 2, dtype=dtype)
    y = conv(x, w, padding="valid")
    assert y.dtype == result
    assert_array_equal(y.astype(float), plain_conv(x, w))


def test_a_cast_rounds_its_operand():
    x, w = np.full((1, 1, 4), 1.1, np.float16), np.ones((1, 1, 1), np.float16)
    assert_array_equal(conv(x, w, input_cast="fp8"), np.full(x.shape, 1.125, np.float16), strict=True)


def test_nan_and_infinity_reach_only_their_own_outputs():
    x, w = integers(2, 16, 12, 12), np.abs(integers(16, 16, 3, 3)) + 1
    x[0, 3, 0, 11], x[0, 0, 6, 6], x[1, 15, 11, 0] = np.nan, np.inf, -np.inf
    assert_array_equal(conv(x, w, padding=1, winograd=False, workspace_limit=0), plain_conv(x, w, padding=1))


def test_a_layer_prepares_its_own_copy_of_the_filter_once(monkeypatch):
    x, w, bias = integers(1, 32, 12, 12), integers(32, 32, 3, 3), integers(32)
    expected = plain_conv(x, w, padding=1) + bias[:, None, None]
    layer = miopen_ir.Conv(w, bias, padding=1)
    w[...] = bias[...] = np.nan
    assert_allclose(layer(x), expected, atol=1e-2)
    assert_array_equal(copy.deepcopy(layer)(x), layer(x))
    monkeypatch.delattr("miopen_ir.runtime.executable.Executable.prepare")
    assert_allclose(layer(x), expected, atol=1e-2)


def misaligned(x):
    return np.frombuffer(b"_" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def test_a_layer_gives_each_repeat_its_own_result():
    w, bias = integers(12, 10, 2, 2), integers(12)
    layer = miopen_ir.Conv(w, bias)
    forms = [np.copy, misaligned, lambda x: x.astype(">f4"), channels_last, lambda x: x[..., ::-1]]
    inputs = [form(integers(2, 10, 5, 6, seed=seed)) for seed in range(3) for form in forms]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(layer, inputs * 8))
    for x, y in zip(inputs * 8, results):
        assert_array_equal(y, plain_conv(x.astype("f"), w) + bias[:, None, None])
    assert [y.strides for y in results[:5]] == [y.strides for y in results[-5:]]


def test_a_repeated_layer_is_planned_again_only_after_tuning(device, monkeypatch):
    if not device.writes_in_place:
        pytest.skip("this device takes the long way on every call")
    x, w, planned = integers(2, 10, 5, 6), integers(12, 10, 2, 2), []
    layer, find = miopen_ir.Conv(w, integers(12)), miopen_ir.api.dispatch.find_call
    monkeypatch.setattr("miopen_ir.api.dispatch.find_call", lambda *all: planned.append(1) or find(*all))
    for expected in (2, 4):
        assert_array_equal(layer(x), layer(x, out=np.empty((2, 12, 4, 5), np.float32)))
        assert_array_equal(layer(x), layer(x, out=np.empty((2, 12, 4, 5), np.float32)))
        assert len(planned) == expected
        miopen_ir.api.dispatch.forget_calls()


def test_a_repeated_layer_still_checks_its_out():
    layer, both = miopen_ir.Conv(integers(3, 3, 1)), integers(2, 6, 9)
    x, out = both[:, :3].copy(), np.empty((2, 3, 9), np.float32)
    expected = layer(x, out=out).copy()
    with pytest.raises(miopen_ir.ArgumentError, match="out overlaps x"):
        layer(x, out=x)
    out.flags.writeable = False
    with pytest.raises(miopen_ir.ArgumentError, match="read-only"):
        layer(x, out=out)
    for _ in range(2):
        assert_array_equal(layer(x, out=np.zeros(out.shape, ">f4")), expected)


@pytest.mark.skipif(np.__version__ < "2", reason="the pickle was written with NumPy 2")
def test_a_layer_that_the_first_release_pickled_still_runs():
    layer = pickle.loads((Path(__file__).parents[2] / "stored/release-0.1/conv.pickle").read_bytes())
    x, w = integers(1, 2, 5, 5), np.arange(24).reshape(3, 2, 2, 2) % 5 - 2
    # Its bias, mean, scale, shift and standard deviation are all this one vector.
    vector = np.array([1, 2, 4])[:, None, None]
    for _ in range(2):
        assert_allclose(layer(x), np.maximum(plain_conv(x, w, 2, 1) + vector, 0), atol=1e-5)


def test_gemm_broadcasts_as_matmul_does():
    a, b, bias = integers(3, 4, 5), integers(7, 5).T, integers(7)
    assert_array_equal(gemm(a, b, bias, activation="relu"), np.maximum(a @ b + bias, 0), strict=True)
    a, b, out = integers(2, 1, 4, 5), integers(3, 5, 7), np.zeros((3, 2, 4, 7), np.float32).swapaxes(0, 1)
    assert_array_equal(gemm(a, b), a @ b, strict=True)
    assert_array_equal(gemm(a, b, out=out), a @ b)


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="oclgrind is not installed")
def test_a_device_with_memory_of_its_own_keeps_the_gaps_of_out():
    code = f"""
        {TEST_FOLDER_ON_PATH}
        from api_support import *; import miopen_ir
        x, w, whole = integers(1, 2, 5)[..., ::-1], integers(3, 2, 2), np.full((1, 3, 8), 99, "f")
        miopen_ir.Conv(w)(x, out=whole[..., ::-2])
        print((whole[..., ::-2] == plain_conv(x, w)).all(), (whole[..., ::2] == 99).all())
    """
    done = python(code, "oclgrind", PYOPENCL_CTX=None)
    assert (done.stdout, done.stderr) == ("True True\n", "")


def test_a_word_does_not_switch_winograd_on():
    x, w = np.ones((1, 1, 4, 4), np.float32), np.ones((1, 1, 3, 3), np.float32)
    with pytest.raises(miopen_ir.ArgumentError, match="winograd must be True or False, but is 'no'"):
        conv(x, w, winograd="no")
