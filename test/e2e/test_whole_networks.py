"""Whole networks give PyTorch's result, through ONNX and through `torch.compile`."""

import importlib
from pathlib import Path

import pytest
from torch_support import compiled, logged, torch

import miopen_ir

pytestmark = pytest.mark.long

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def networks(monkeypatch):
    """It is really imported, because PyTorch's tracer looks up the module of each class by its name."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("networks")


@pytest.fixture(scope="module")
def resnet_50():
    transformers = pytest.importorskip("transformers")
    try:
        pretrained = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    return Logits(pretrained).eval()


class Logits(torch.nn.Module):
    def __init__(self, classifier):
        super().__init__()
        self.classifier = classifier

    def forward(self, x):
        return self.classifier(x).logits


@pytest.fixture
def run_through(networks, tmp_path, caplog):
    """Under `torch.compile`, nothing may be left to PyTorch."""

    def run(route, network, x):
        if route == "onnx":
            pytest.importorskip("onnx")
            (tmp_path / "net.onnx").write_bytes(networks.to_onnx(network, x))
            return torch.from_numpy(miopen_ir.load(tmp_path / "net.onnx").run({"x": x.numpy()})[0])
        y = compiled(network, freeze=route == "frozen")(x)
        assert logged(caplog) == ""
        return y

    return run


def assert_same_logits(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-3 * expected.abs().max().item())


@pytest.mark.parametrize("route", ["onnx", "frozen"])
@pytest.mark.parametrize("name", ["mobilenet_v2", "efficientnet_b0", "unet", "detector"])
@torch.no_grad()
def test_a_seeded_network(name, route, networks, run_through):
    network, x = networks.build(name), networks.images(1)
    assert_same_logits(run_through(route, network, x), network(x))


@pytest.mark.parametrize("route", ["onnx", "frozen", "not frozen"])
@torch.no_grad()
def test_the_pretrained_resnet_50(route, resnet_50, networks, run_through):
    x = networks.images(1)
    assert_same_logits(run_through(route, resnet_50, x), resnet_50(x))
