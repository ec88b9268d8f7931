"""A call at new sizes is planned from an earlier one, and gets just what planning from the start gives."""

import numpy as np
import pytest
from api_support import integers, plain_conv

import miopen_ir
from miopen_ir.api import dispatch
from miopen_ir.api.forms import Form
from miopen_ir.api.size_classes import forget_families
from miopen_ir.model.options import Options
from miopen_ir.runtime import open_device
from miopen_ir.tuning.database import Database
from miopen_ir.tuning.lookup import default_database
from miopen_ir.tuning.records import Trial, make_key


@pytest.fixture
def from_the_start(monkeypatch):
    """Lists the calls that are planned from the start. Every other is compared with one that is."""
    planned, plan, find = [], dispatch.plan_call, dispatch.find_call

    def compared(arrays, alpha, beta):
        dispatch._planned.cache_clear()  # A call that is kept may be older than its nearest size class.
        call = find(arrays, alpha, beta)
        forms = {name: Form(*fields) for name, *fields in arrays.forms}
        wanted = plan(arrays.operation, forms, arrays.on_host, alpha != 1, beta != 0)
        for name in ("problem", "result", "kernels", "stand_ins", "sizes"):
            assert getattr(call, name) == getattr(wanted, name), (name, forms)
        return call

    monkeypatch.setattr(dispatch, "plan_call", lambda *all: planned.append(all) or plan(*all))
    monkeypatch.setattr(dispatch, "find_call", compared)
    forget_families()
    dispatch.forget_calls()
    return planned


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


@pytest.mark.parametrize("laid_out", [np.ascontiguousarray, channels_last])
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_new_lengths_are_not_planned_from_the_start(from_the_start, groups, laid_out):
    w, bias = integers(8, 4 // groups, 3), integers(8)
    for length in range(60, 80):
        x = laid_out(integers(2, 4, length))
        expected = np.concatenate(
            [plain_conv(*pair, 2, 1) for pair in zip(np.split(x, groups, 1), np.split(w, groups))], 1
        )
        y = miopen_ir.conv(x, w, bias, stride=2, padding=1, groups=groups)
        np.testing.assert_array_equal(y, expected + bias[:, None])
    assert len(from_the_start) == 2


@pytest.mark.parametrize("channels", [1, 2])
def test_layouts_sizes_of_one_and_size_classes_may_alternate(from_the_start, channels):
    random, w = np.random.default_rng(0), integers(3, channels, 2, 2)
    for _ in range(80):
        batch, height, width = map(int, random.choice([1, 1, 2, 3, 5, 60], 3))
        x = integers(min(batch, 4), channels, height, width)
        x = channels_last(x) if random.random() < 0.5 else x
        np.testing.assert_array_equal(miopen_ir.conv(x, w, padding=1), plain_conv(x, w, 1, 1))
    assert len(from_the_start) <= 60  # So at least a quarter of the calls took the short way.


def test_residuals_and_gradients_of_the_filter(from_the_start):
    w = integers(3, 2, 3)
    for length in range(60, 70):
        x, other = integers(2, 2, length), integers(2, 3, length - 2)
        y = miopen_ir.conv(x, w, residual=other, dynamic=True)
        np.testing.assert_array_equal(y, plain_conv(x, w) + other)
        dw = miopen_ir.conv_backward_weight(x, other, w.shape, dynamic=True)
        assert np.vdot(dw, w.astype(float)) == np.vdot(other, plain_conv(x, w).astype(float))
    assert len(from_the_start) == 2


def test_padding_that_follows_the_size_is_worked_out_each_time(from_the_start):
    w = integers(3, 2, 3)
    for length in range(60, 66):
        x = integers(1, 2, length)
        padded = np.pad(x, [(0, 0), (0, 0), (length % 2, 1)])
        y = miopen_ir.conv(x, w, stride=2, padding="same", dynamic=True)
        np.testing.assert_array_equal(y, plain_conv(padded, w, 2))


def test_arrays_that_do_not_fit_are_still_refused(from_the_start):
    w = integers(3, 2, 3)
    for length in (70, 71):
        miopen_ir.conv(integers(1, 2, length), w, out=integers(1, 3, length - 2), dynamic=True)
    assert len(from_the_start) == 1
    with pytest.raises(miopen_ir.ArgumentError, match=r"out must have shape \(1, 3, 78\)"):
        miopen_ir.conv(integers(1, 2, 80), w, out=integers(1, 3, 68), dynamic=True)
    with pytest.raises(miopen_ir.ArgumentError, match="the output width would be 0"):
        miopen_ir.conv(integers(1, 2, 2), w, out=integers(1, 3, 0), dynamic=True)
    with pytest.raises(miopen_ir.ArgumentError, match="one type"):
        miopen_ir.conv(integers(1, 2, 80).astype("e"), w, out=integers(1, 3, 78), dynamic=True)


@pytest.mark.parametrize(("tuned_channels", "planned"), [(2, 5), (22, 3)])
def test_a_new_tuning_record_is_found(from_the_start, monkeypatch, tmp_path, tuned_channels, planned):
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path))
    device = open_device(None)
    problem = f"conv batch=1 in_channels={tuned_channels} out_channels=3 input_size=63 filter_size=3"
    key = make_key(problem, Options(device=device.target), device.name, device.driver)
    tiles = "cpu:lanes=4,rows=1,vectors=1,m_per_block=1,n_per_block=4,k_per_block=2"
    winner = Trial(key, "any", tiles, "won", seconds=1.0, default_seconds=2.0)
    with dispatch.recording_calls() as calls:
        for length in range(60, 66):
            if length == 63:  # Another process could have done this, so nobody calls `forget_calls`.
                Database(default_database()).add([winner])
            miopen_ir.conv(integers(1, 2, length), integers(3, 2, 3))
    tuned_lengths = [call.problem.input_size for call in calls if call.executable.function.tuned]
    assert tuned_lengths == ([(63,)] if tuned_channels == 2 else [])
    assert len(from_the_start) == planned
