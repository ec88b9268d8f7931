import pytest
from torch_support import converted, nn, tiny, torch


@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d])
@pytest.mark.parametrize("training", [False, True])
def test_the_flop_counter_counts_as_for_the_stock_layer(kind, training):
    from torch.utils.flop_counter import FlopCounterMode

    stock, x = tiny(kind)

    def count(model):
        with torch.set_grad_enabled(training), FlopCounterMode(display=False) as counter:
            y = model(x.requires_grad_(training))
            if training:
                y.square().sum().backward()
        return counter.get_total_flops()

    assert count(converted(stock, constant_filters=True)) == count(stock) > 0
