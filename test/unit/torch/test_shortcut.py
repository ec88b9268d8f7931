"""Plain calls skip the dispatcher. The other tests list ops with the profiler, under which none is plain."""

import pytest
from torch_support import assert_close, converted, tiny, torch

from miopen_ir.torch import ops


def gradients(layer, x, **keywords):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(layer(x).square().sum(), [x, *layer.parameters()], **keywords)


def second_derivatives(layer, x):
    penalty = gradients(layer, x, create_graph=True)[0].square().sum()
    return torch.autograd.grad(penalty, list(layer.parameters()))


def pulled_back_later(layer, x):
    y, pull_back = torch.func.vjp(layer, x)
    return pull_back(y)


USES = {
    "inference": torch.no_grad()(lambda layer, x: layer(x)),
    "gradients": gradients,
    "second derivatives": second_derivatives,
    "vjp": pulled_back_later,
    "batched gradients": lambda layer, x: torch.autograd.functional.jacobian(layer, x, vectorize=True),
}


@pytest.mark.parametrize("use", USES)
def test_plain_calls_agree_with_pytorch(use):
    stock, x = tiny()
    assert_close(USES[use](converted(stock), x), USES[use](stock, x))


@pytest.mark.parametrize("use", ["inference", "gradients"])
def test_a_plain_call_does_not_go_through_the_op(use, monkeypatch):
    stock, x = tiny()
    monkeypatch.delattr(ops, "conv")
    assert_close(USES[use](converted(stock), x), USES[use](stock, x))
