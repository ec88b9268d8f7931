"""The Python calls on PyOpenCL's arrays."""

import numpy as np
import pyopencl as cl
import pytest
from api_support import integers, plain_conv
from numpy.testing import assert_array_equal
from pyopencl.array import Array, to_device
from pyopencl.tools import ImmediateAllocator, MemoryPool

import miopen_ir

X, W, BIAS = integers(4, 4, 8), integers(4, 4, 3), integers(4)
Y = plain_conv(X, W, padding=1) + BIAS[:, None]


@pytest.fixture(scope="module")
def queue(device):
    return cl.CommandQueue(cl.Context([device.queue.device]))


def test_a_result_stays_on_its_queue_and_waits_for_its_operands(queue):
    pool = MemoryPool(ImmediateAllocator(queue))
    x, w, bias = (to_device(queue, array, pool) for array in (np.zeros_like(X), W, BIAS))
    gate = cl.UserEvent(queue.context)
    other = cl.CommandQueue(queue.context)
    x.add_event(cl.enqueue_copy(other, x.data, X, wait_for=[gate], is_blocking=False))
    try:
        y = miopen_ir.conv(x, w, bias, padding=1)
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert y.queue == queue
    assert_array_equal(y.get(), Y)


def test_slices_at_any_offset(queue):
    host = np.concatenate([[0], X.ravel(), BIAS, np.full(X.size + 3, 99)]).astype(np.float32)
    whole = to_device(queue, host)
    x, bias, out = whole[1:129].reshape(X.shape), whole[129:133], whole[134:262].reshape(X.shape)
    assert miopen_ir.conv(x, to_device(queue, W), bias, padding=1, out=out[::-1]).shape == Y.shape
    host[134:262] = Y[::-1].ravel()
    assert_array_equal(whole.get(), host)
    miopen_ir.conv_backward_bias(to_device(queue, X), out=bias)
    host[129:133] = X.sum((0, 2))
    assert_array_equal(whole.get(), host)


def test_a_layer_on_a_queue_that_runs_out_of_order(queue):
    queue = cl.CommandQueue(queue.context, None, cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    w = to_device(queue, W)
    layer = miopen_ir.Conv(w, to_device(queue, BIAS), padding=1)
    w.set(np.zeros_like(W))
    for _ in range(2):
        assert_array_equal(layer(to_device(queue, X)).get(), Y)


def test_an_empty_batch(queue):
    x = Array(queue, (0, 4, 8), np.float32)
    assert miopen_ir.conv(x, to_device(queue, W)).shape == (0, 4, 6)
    assert_array_equal(miopen_ir.conv_backward_bias(x).get(), np.zeros(4))


def test_refusals(queue):
    x, w = to_device(queue, X), to_device(queue, W)
    foreign = to_device(cl.CommandQueue(cl.Context([queue.device])), W)
    alias = Array(queue, X.shape, np.float32, data=x.data.get_sub_region(0, X.nbytes))
    for message, arrays, out in (
        ("w is a NumPy array, but x is a PyOpenCL array", (x, W), None),
        ("w is in another OpenCL context", (x, foreign), None),
        ("out overlaps x", (x[:2], w), x[1:3]),
        ("out overlaps x", (x, w), alias),
        ("bias must be contiguous", (x, w, x[0, 0, ::2]), None),
        ("none of the arrays has a queue", (x.with_queue(None), w.with_queue(None)), None),
    ):
        with pytest.raises(miopen_ir.ArgumentError, match=message):
            miopen_ir.conv(*arrays, padding=1, out=out)
