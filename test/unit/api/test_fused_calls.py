"""Residuals and activations in the Python calls."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from api_support import channels_last, integers, plain_conv, torch_activation

import miopen_ir
from miopen_ir import ArgumentError, ConvProblem, Epilogue
from miopen_ir.api.dispatch import recording_calls
from miopen_ir.loader import load_problem
from miopen_ir.model.epilogue import PLAIN_ACTIVATIONS
from miopen_ir.model.options import Options
from miopen_ir.model.problem_text import problem_from_text, problem_to_text
from miopen_ir.tuning.lookup import use_in_this_process
from miopen_ir.tuning.records import make_key
from miopen_ir.verification.activations import activate
from miopen_ir.workloads import format_command

X, W, BIAS, SKIP = integers(2, 3, 5, 6), integers(4, 3, 1, 1), integers(4), integers(2, 4, 5, 6, seed=1)
SUMS = plain_conv(X, W)
WITH_BIAS = SUMS + BIAS[:, None, None]
SIZES = {"batch": 2, "in_channels": 3, "out_channels": 4, "input_size": (5, 6), "filter_size": (1, 1)}
EVERY_ACTIVATION = [
    *PLAIN_ACTIVATIONS,
    ("leaky_relu", 0.25),
    ("elu", 0.5),
    ("clip", -1, np.inf),
    ("clip", -1e300, 2),
]


def long_unless(is_quick, *values):
    return pytest.param(*values, marks=() if is_quick else pytest.mark.long)


@pytest.mark.parametrize("activation", EVERY_ACTIVATION, ids=str)
def test_the_reference_has_pytorchs_activations(activation):
    torch = pytest.importorskip("torch")
    x = torch.linspace(-30, 30, 601, dtype=torch.float64)
    expected = torch_activation(torch, activation, x)
    np.testing.assert_allclose(activate(activation, x.numpy()), expected.numpy(), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("activation", [long_unless(a == "silu", a) for a in EVERY_ACTIVATION], ids=str)
def test_an_activation_follows_the_bias_and_the_residual(activation):
    skip = SKIP / 3
    y = miopen_ir.conv(X, W, BIAS, residual=skip, activation=activation)
    np.testing.assert_allclose(y, activate(activation, WITH_BIAS + skip), rtol=2e-6, atol=2e-6)


RESIDUALS = {
    "a column for each channel": SKIP[0, :, :, :1],
    "one number": np.array(2, np.float32),
    "channels last": channels_last(SKIP),
    "reversed, with gaps": integers(2, 4, 10, 6)[:, ::-1, ::2],
    "already broadcast": np.broadcast_to(SKIP[:, :1], SKIP.shape),
    "byte-swapped": SKIP.astype(">f4"),
}


@pytest.mark.parametrize("name", [long_unless(name.startswith("a "), name) for name in RESIDUALS])
def test_a_residual_broadcasts_and_has_any_strides(name):
    np.testing.assert_array_equal(miopen_ir.conv(X, W, residual=RESIDUALS[name]), SUMS + RESIDUALS[name])


def test_the_residual_may_be_out_and_comes_after_batch_norm():
    whole = integers(2, 6, 5, 6)
    old, twos = whole.copy(), np.full(4, 2, np.float32)
    doubling = miopen_ir.BatchNorm(twos, twos * 0, twos * 0, twos / 2, epsilon=0)
    with recording_calls() as calls:
        keywords = {"beta": 3, "batch_norm": doubling, "activation": ["clip", -9, 30]}
        miopen_ir.conv(X, W, out=whole[:, 1:5], residual=whole[:, 1:5], **keywords)
    old[:, 1:5] = (2 * (SUMS + 3 * old[:, 1:5]) + old[:, 1:5]).clip(-9, 30)
    np.testing.assert_array_equal(whole, old)
    assert "residual" not in calls[0].problem.tensors


def test_a_layer_takes_a_residual_in_some_calls():
    layer = pickle.loads(pickle.dumps(miopen_ir.Conv(W, BIAS, activation="relu6")))
    for _ in range(2):
        np.testing.assert_array_equal(layer(X), WITH_BIAS.clip(0, 6))
        np.testing.assert_array_equal(layer(X, residual=SKIP), (WITH_BIAS + SKIP).clip(0, 6))


@pytest.mark.parametrize("route", ["opencl", "native"])
def test_repeated_calls_of_a_layer_read_each_new_residual(route):
    """They take a shortcut that checks nothing, so a residual that needs a copy or a check must not."""
    layer, out = miopen_ir.Conv(W, BIAS, activation="relu6", device=route), np.empty_like(SKIP)
    for skip in (SKIP, -SKIP, SKIP.astype(">f4"), (-SKIP).astype(">f4")):
        np.testing.assert_array_equal(layer(X, residual=skip), (WITH_BIAS + skip).clip(0, 6))
        np.testing.assert_array_equal(layer(X, residual=skip, out=out), (WITH_BIAS + skip).clip(0, 6))
    both = np.zeros((3, *SKIP.shape[1:]), np.float32)
    with pytest.raises(ArgumentError, match="out overlaps residual"):
        layer(X, residual=both[:2], out=both[1:])


@pytest.mark.long
def test_the_residual_may_be_the_input_and_may_be_of_integers():
    w = integers(3, 3, 1, 1)
    np.testing.assert_array_equal(miopen_ir.conv(X, w, residual=X), plain_conv(X, w) + X)
    y = miopen_ir.conv(
        X.astype(np.int8), W.astype(np.int8), residual=SKIP.astype(np.int32), activation="relu"
    )
    np.testing.assert_array_equal(y, np.maximum(SUMS + SKIP, 0))
    y = miopen_ir.conv_transpose(X, W.swapaxes(0, 1), residual=SKIP)
    np.testing.assert_array_equal(y, SUMS + SKIP)


@pytest.mark.parametrize(
    "kind", [long_unless(kind == "a slice", kind) for kind in ("a slice", "out", "layer")]
)
def test_a_residual_on_the_device(device, kind):
    from pyopencl.array import to_device

    x, w, skip = (to_device(device.queue, array) for array in (X, W, SKIP))
    if kind == "a slice":
        y, added = miopen_ir.conv(x, w, residual=skip[1, :, 2:3]), SKIP[1, :, 2:3]
    elif kind == "out":
        y, added = miopen_ir.conv(x, w, residual=skip[:], out=skip), SKIP
    else:
        y, added = miopen_ir.Conv(w)(x, residual=skip), SKIP
    np.testing.assert_array_equal(y.get(), SUMS + added)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"residual": SKIP[:, :3]}, r"residual must broadcast to the result's shape \(2, 4, 5, 6\)"),
        ({"residual": SKIP[None]}, "residual must broadcast"),
        ({"residual": SKIP.astype(np.float64)}, "residual must be float32, but is float64"),
        ({"residual": 1.0}, "residual must be a NumPy or PyOpenCL array, not float"),
        ({"residual": SKIP[::-1], "out": SKIP}, "out overlaps residual"),
        ({"residual": SKIP[:1], "out": SKIP}, "out overlaps residual"),
        ({"activation": "swish"}, "unknown activation 'swish'; choose relu, "),
        ({"activation": "clip"}, r"unknown activation .*\('clip', low, high\)"),
        ({"activation": ("relu", 1)}, "unknown activation"),
        ({"activation": ("elu", "1")}, "alpha must be a number .* but is '1'"),
        ({"activation": ("leaky_relu", np.nan)}, "slope must be a number"),
        ({"activation": ("leaky_relu", 1e39)}, "slope must be a number that float32 holds"),
        ({"activation": ("clip", 6, 0)}, "low must not be above high"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ArgumentError, match=message):
        miopen_ir.conv(X, W, **keywords)


def test_the_problems_text_has_all_that_decides_the_kernel():
    epilogue = Epilogue(residual=True, activation=("clip", 0, np.inf))
    problem = ConvProblem(**SIZES, epilogue=epilogue, residual_layout="nhwk")
    text = problem_to_text(problem)
    assert text.endswith(" activation=clip,0.0,inf residual residual_layout=nhwgk")
    assert problem_from_text(text) == problem
    with pytest.raises(ArgumentError, match="no driver command has a residual"):
        format_command(problem)


def test_fusing_adds_no_launch_and_keeps_the_short_op_where_that_serves():
    def compiled(**epilogue):
        return miopen_ir.compile(ConvProblem(**SIZES, epilogue=Epilogue(**epilogue)), arch="cpu")

    fused = compiled(bias=True, residual=True, activation="silu")
    assert len(fused.plan.functions[0].launches) == len(compiled().plan.functions[0].launches)
    assert "miopen.fused_epilogue" in fused.ir()
    assert "miopen.epilogue" in compiled(bias=True, activation="relu").ir()


def test_the_record_of_the_bare_convolution_serves_a_fused_one(device):
    bare = ConvProblem(**SIZES | {"batch": 3})
    key = make_key(problem_to_text(bare), Options(device=device.target), device.name, device.driver)
    use_in_this_process(key, "direct:lanes=4,vector=k,m=2")
    try:
        fused = load_problem(replace(bare, epilogue=Epilogue(residual=True, activation="gelu")))
    finally:
        use_in_this_process(key, None)
    assert fused.function.tuned
    assert fused.function.perf_config.startswith("direct:lanes=4,vector=k")
