import numpy as np
import pytest
from torch_support import assert_close, converted, nn, tiny, torch

from miopen_ir.torch import constant_filter


def fused_step(layer):
    layer.weight.grad = torch.zeros_like(layer.weight)
    layer.weight.grad[-1, -1, -1] = 1
    torch.optim.SGD(layer.parameters(), lr=1, fused=True).step()


WRITES = {
    "fused optimizer": fused_step,
    "in place": lambda layer: layer.weight.mul_(2),
    "one element through data": lambda layer: layer.weight.data[-1, -1, -1].add_(1),
    "bias through data": lambda layer: layer.bias.data.zero_(),
    "numpy": lambda layer: np.negative(layer.weight.detach().numpy(), out=layer.weight.detach().numpy()),
    "new data": lambda layer: setattr(layer.weight, "data", -layer.weight.data),
    "moved storage": lambda layer: layer.share_memory().weight.data.neg_(),
}


@pytest.fixture
def preparations(monkeypatch):
    """A list that grows by one for each filter that is prepared."""
    made, make = [], constant_filter.Conv

    def recording(*arguments, **keywords):
        made.append(make(*arguments, **keywords))
        return made[-1]

    monkeypatch.setattr(constant_filter, "Conv", recording)
    return made


@pytest.mark.parametrize("write", WRITES)
def test_a_filter_is_prepared_again_after_a_write_and_only_then(write, preparations):
    stock, x = tiny()
    layer = converted(stock, constant_filters=True)
    with torch.no_grad():
        for times_prepared in (1, 2):
            assert_close([layer(x), layer(-x)], [stock(x), stock(-x)])
            assert len(preparations) == times_prepared
            WRITES[write](stock)
            WRITES[write](layer)


@pytest.fixture
def sampled(monkeypatch):
    """Makes the tiny filter count as large, so that only some of its elements are compared."""
    monkeypatch.setattr(constant_filter, "LARGEST_COMPARED_WHOLE", 2)
    monkeypatch.setattr(constant_filter, "SAMPLE_SIZE", 2)


def test_a_step_is_seen_where_the_sample_misses_it_and_only_for_its_own_layer(sampled, preparations):
    stock, x = tiny()
    layer, frozen = converted(stock, constant_filters=True), converted(stock, constant_filters=True)
    with torch.no_grad():
        before = layer(x), frozen(x)
        sample = constant_filter._Sample(layer.weight)
        fused_step(stock)
        fused_step(layer)
        assert sample.is_unchanged()
        assert_close([layer(x), frozen(x)], [stock(x), before[1]])
    assert len(preparations) == 3


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_the_sample_of_a_large_filter_holds_every_output_channel_and_tap(memory_format):
    weight = nn.Conv2d(128, 64, 3).weight.data.to(memory_format=memory_format)
    taps = [weight[:, :, row, column] for row in range(3) for column in range(3)]
    for part in (*weight, *taps):
        sample = constant_filter._Sample(weight)
        part.add_(1)
        assert not sample.is_unchanged()
