import numpy as np
import pytest
from small_models import written
from tensor_programs import module_of

import miopen_ir
from miopen_ir.model import scalar
from miopen_ir.passes.graph import fold_batch_norm
from miopen_ir.syntax import print_module

DEPTH = 30


def deep_network(builder, x):
    """Layers of a convolution, a scale for each channel and a tanh, which keep the values near 1."""
    random = np.random.default_rng(0)
    for _ in range(DEPTH):
        weights = builder.constant(random.normal(0, 0.5, (8, 8, 1, 1)).astype(np.float32))
        scale = builder.constant(random.uniform(0.8, 1.2, (8, 1, 1)).astype(np.float32))
        sums = builder.conv(x, weights, strides=(1, 1), dilations=(1, 1), padding=[(0, 0), (0, 0)])
        x = builder.map(lambda y, s: scalar.apply("math.tanh", y * s), sums, scale)
    return x


@pytest.fixture(scope="module")
def text():
    return print_module(module_of(deep_network, np.zeros((1, 8, 4, 4), np.float32)))


def test_a_deep_network_passes_within_a_tight_bound(text, tmp_path):
    verdict = miopen_ir.load(written(tmp_path, text)).check()
    assert (verdict.ok, verdict.layer, verdict.caveat) == (True, None, "")
    assert verdict.limit < 1e-3


def test_a_small_fault_of_a_pass_is_traced_to_its_layer(text, tmp_path, monkeypatch):
    """The 28th layer's weights are off by a thousandth, which bounds from the first layer on would pass."""
    lines = [number for number, line in enumerate(text.splitlines(), 1) if "miopen.tensor_conv" in line]
    correct = fold_batch_norm._scaled_weights

    def faulty(product, weights, scale):
        error = 1.001 if product.location.line.data == lines[27] else 1
        return correct(product, weights, scale * error)

    monkeypatch.setattr(fold_batch_norm, "_scaled_weights", faulty)
    verdict = miopen_ir.load(written(tmp_path, text + "// with a fault")).check()
    assert not verdict
    assert verdict.layer.startswith(f"line {lines[27]}, line ")
    assert f"FAILED: the first layer that differs is {verdict.layer}: result[d0=0, " in str(verdict)


def test_a_fault_that_only_an_ordinary_run_has_is_found_too(text, tmp_path, monkeypatch):
    model = miopen_ir.load(written(tmp_path, text))
    correct = model.run
    monkeypatch.setattr(model, "run", lambda inputs: [correct(inputs)[0] * np.float32(1.01)])
    verdict = model.check()
    assert (verdict.ok, verdict.layer) == (False, None)
    assert "an ordinary run differs: result0[" in verdict.message
