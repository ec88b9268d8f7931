import numpy as np
import pytest
from torch_support import assert_close, converted, tiny, torch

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
