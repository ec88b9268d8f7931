"""Whole networks through `torch.compile`. Each must leave nothing to PyTorch, and give PyTorch's result."""

import runpy
from pathlib import Path

import pytest
from torch_support import compiled, logged, torch

pytestmark = pytest.mark.long

NETWORKS = Path(__file__).parents[2] / "benchmarks" / "networks.py"


def assert_same_logits(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-3 * expected.abs().max().item())


@pytest.mark.parametrize("name", ["mobilenet_v2", "efficientnet_b0", "unet", "detector"])
@torch.no_grad()
def test_a_seeded_network(name, caplog):
    networks = runpy.run_path(str(NETWORKS))
    network, x = networks["build"](name), networks["images"](1)
    assert_same_logits(compiled(network, freeze=True)(x), network(x))
    assert logged(caplog) == ""


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_the_pretrained_resnet_50(freeze, caplog):
    transformers = pytest.importorskip("transformers")
    try:
        network = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    x = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    assert_same_logits(compiled(network, freeze=freeze)(x).logits, network(x).logits)
    assert logged(caplog) == ""
