"""What the Python calls decide before any kernel is built."""

import re

import numpy as np
import pytest
from api_support import channels_last, python
from numpy.lib.stride_tricks import as_strided

import miopen_ir
from miopen_ir import BatchNorm, Conv, conv, conv_backward_data, conv_backward_weight, conv_transpose, gemm
from miopen_ir.api import results
from miopen_ir.api.forms import Form, axis_order, packed_form


def zeros(*shape):
    return np.zeros(shape, np.float32)


X, W, Y, K = zeros(2, 4, 6, 6), zeros(4, 4, 1, 1), zeros(2, 4, 6, 6), zeros(4)
REFUSALS = {
    "x is float64": lambda: conv(X.astype(float), W),
    "x is float32 and w is float16": lambda: conv(X, W.astype(np.float16)),
    "w must be a NumPy or PyOpenCL array, not list": lambda: conv(X, W.tolist()),
    "x must be (N, C, *spatial)": lambda: conv(zeros(6, 6), zeros(3, 3)),
    "the same number of dimensions": lambda: conv(X, W[0]),
    "has 4 channels, but w (4, 4, 1, 1) in 2 groups takes 8": lambda: conv(X, W, groups=2),
    "groups must be at least 1": lambda: conv(X, W, groups=0),
    "the output height would be 0": lambda: conv(X, zeros(4, 4, 7, 1)),
    "stride must be at least 1": lambda: conv(X, W, stride=0, padding="same"),
    "stride takes integers, but has 1.5": lambda: conv(X, W, stride=1.5),
    "stride (1, 1, 1) has 3 entries": lambda: conv(X, W, stride=[1, 1, 1]),
    "{1} is not a valid argument": lambda: conv(X, W, dilation={1}),
    "padding 'full' is neither": lambda: conv(X, W, padding="full"),
    "padding must be from 0": lambda: conv(X, W, padding=-1),
    "(before, after), but is (1, 2, 3)": lambda: conv(X, W, padding=[(1, 2, 3), 0]),
    "output padding 2 in height": lambda: conv_transpose(X, W, stride=2, output_padding=2),
    "bias must have shape (4,), but has (3,)": lambda: conv(X, W, zeros(3)),
    "bias must be float32, but is float64": lambda: conv(X, W, np.zeros(4)),
    "batch_norm.mean must have shape (4,)": lambda: conv(X, W, batch_norm=BatchNorm(K, K, zeros(5), K)),
    "batch_norm.epsilon": lambda: conv(X, W, batch_norm=BatchNorm(K, K, K, K, -1)),
    "must be a miopen_ir.BatchNorm": lambda: conv(X, W, batch_norm=(K, K, K, K)),
    "unknown activation 'gleu'": lambda: conv(X, W, activation="gleu"),
    "unknown keyword 'strides'": lambda: conv(X, W, strides=2),
    "unknown keyword 'flip'": lambda: gemm(X[0], X[0], flip=True),
    "unknown keyword 'pad'": lambda: Conv(W, pad=1),
    "unknown element type 'fp4'": lambda: conv(X, W, input_cast="fp4"),
    "workspace_limit must be 0 or more": lambda: conv(X, W, workspace_limit=-1),
    "arch must be a string": lambda: conv(X, W, arch=906),
    "alpha must be a number": lambda: conv(X, W, alpha="2"),
    "it needs out=": lambda: conv(X, W, beta=1),
    "integer results are exact": lambda: conv(X.astype(np.int8), W.astype(np.int8), alpha=2),
    "out must have shape (2, 4, 6, 6)": lambda: conv(X, W, out=zeros(2, 4, 6, 5)),
    "out must be int32": lambda: conv(X.astype(np.int8), W.astype(np.int8), out=Y.astype(np.int8)),
    "out is read-only": lambda: conv(X, W, out=np.broadcast_to(Y, Y.shape)),
    "out overlaps x": lambda: conv(X, W, out=X[::-1]),
    "out overlaps bias": lambda: conv(X, W, Y[1, 2, 3, :4], out=Y),
    "out overlaps itself": lambda: conv(X, W, out=as_strided(Y, Y.shape, (576, 144, 20, 4))),
    "dy has shape (2, 4, 6, 6), but input_shape (2, 4, 7, 6)": lambda: conv_backward_data(Y, W, (2, 4, 7, 6)),
    "dy has shape (1, 4, 6, 6), but x (2, 4, 6, 6)": lambda: conv_backward_weight(X, Y[:1], W.shape),
    "filter_shape must be a sequence": lambda: conv_backward_weight(X, Y, 3),
    "has 3 columns, but b (4, 5) has 4 rows": lambda: gemm(zeros(2, 3), zeros(4, 5)),
    "do not broadcast": lambda: gemm(zeros(2, 3, 3), zeros(3, 3, 3)),
    "must be matrices": lambda: gemm(K, K),
    "must be a ConvProblem or a GemmProblem": lambda: miopen_ir.compile("conv"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_bad_argument_is_named(message):
    with pytest.raises(miopen_ir.Error, match=re.escape(message)) as refusal:
        REFUSALS[message]()
    assert isinstance(refusal.value, ValueError)


def test_an_empty_batch_gives_an_empty_result():
    assert conv(X[:0], zeros(5, 4, 3, 3)).shape == (0, 5, 4, 4)
    assert conv_backward_data(Y[:0], W, (0, 4, 6, 6)).shape == (0, 4, 6, 6)
    assert Conv(W)(X[:0]).shape == (0, 4, 6, 6)
    assert gemm(zeros(0, 3), zeros(3, 5)).shape == (0, 5)
    assert gemm(zeros(2, 0, 4, 3), zeros(3, 5)).shape == (2, 0, 4, 5)


@pytest.mark.parametrize("taps", [1, 2, 3, 4])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_same_padding_scales_the_size_by_the_stride(taps, stride):
    x, w = zeros(0, 1, 7), zeros(1, 1, taps)
    assert conv(x, w, stride=stride, dilation=2, padding="same").shape[2] == -(-7 // stride)
    assert conv_transpose(x, w, stride=stride, padding="same").shape[2] == 7 * stride


@pytest.mark.parametrize(
    ("activation", "order"),
    [
        (X, (0, 1, 2, 3)),
        (X[:, :1], (0, 1, 2, 3)),
        (np.broadcast_to(K[:, None, None], X.shape), (0, 1, 2, 3)),
        (channels_last(X)[:1, ::2, :1, ::-1], (0, 2, 3, 1)),
        (zeros(2, 6, 6, 1).transpose(0, 3, 1, 2), (0, 2, 3, 1)),
        (zeros(4, 6, 6, 2).transpose(3, 0, 1, 2), (1, 2, 3, 0)),
    ],
)
def test_a_result_follows_the_activations_order(activation, order):
    assert axis_order(Form(activation.shape, activation.strides, activation.dtype)) == order


def new_bytes(size):
    return results.allocator(packed_form((size,), (0,), np.dtype(np.uint8)))()


def test_a_results_memory_is_reused_only_after_its_last_view_is_gone():
    first = new_bytes(777_777)
    address, view = first.ctypes.data, first[5:][::2].view(np.int8)
    del first
    second = new_bytes(777_777)
    assert not np.shares_memory(second, view)
    del view
    decoy = np.empty(777_777 + results.ALIGNMENT, np.uint8)  # would get the block, had it gone to malloc
    assert new_bytes(777_777).ctypes.data == address
    assert not decoy.ctypes.data <= address < decoy.ctypes.data + decoy.size


@pytest.mark.parametrize(
    "keep", [lambda array: array.base, lambda array: memoryview(array.base), lambda array: array.data]
)
def test_a_results_memory_is_not_reused_while_anything_else_can_reach_it(keep):
    kept = keep(new_bytes(555_555))
    assert not np.shares_memory(new_bytes(555_555), np.frombuffer(kept, np.uint8))


def test_results_are_aligned_and_the_memory_kept_is_bounded(monkeypatch):
    monkeypatch.setattr(results, "KEPT_BYTES", 2**20)
    monkeypatch.setattr(results, "_pool", results._Pool())
    held = [new_bytes(64) for _ in range(200)]
    assert len({array.ctypes.data for array in held}) == 200
    assert results._pool.total == 64 * results.KEPT_OF_A_SIZE
    for size in (1, 100, 200_000, 400_000, 800_000, 2_000_000):
        assert new_bytes(size).ctypes.data % 64 == 0
    assert 0 < sum(len(block.memory) for block in results._pool._by_age) <= 2**20


def test_compiling_needs_neither_pyopencl_nor_numpy():
    done = python("""
        import sys, miopen_ir
        compiled = miopen_ir.compile(miopen_ir.GemmProblem(m=3, n=5, k=7), arch="cpu", workspace_limit=0)
        launch = compiled.plan.functions[0].launches[0]
        assert launch.kernel in compiled.source and compiled.scratch_bytes == 0
        assert "miopen.gemm" in compiled.ir() and "miopen.gemm" not in compiled.ir(lowered=True)
        print({"numpy", "pyopencl"} & set(sys.modules))
    """)
    assert done.stdout == "set()\n"
