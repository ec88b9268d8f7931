import pytest
from torch_support import assert_agrees, converted, nn, tiny, torch

import miopen_ir

func = torch.func


def two_cases(tensor, axis=0):
    return torch.stack([tensor, tensor.cos()], axis).detach()


@pytest.mark.parametrize("axis", [0, 3])
def test_vmap_over_inputs(axis):
    stock, x = tiny()
    with torch.no_grad():
        assert_agrees(lambda model: func.vmap(model, axis)(two_cases(x, axis)), stock, constant_filters=True)


@pytest.mark.parametrize(
    "kind, names",
    [(nn.Conv1d, ["weight"]), (nn.Conv1d, ["bias"]), (nn.ConvTranspose1d, ["weight", "bias"])],
)
def test_vmap_over_parameters(kind, names):
    stock, x = tiny(kind)
    ensemble = {name: two_cases(getattr(stock, name)) for name in names}
    assert_agrees(lambda model: func.vmap(lambda one: func.functional_call(model, one, x))(ensemble), stock)


def test_vmap_over_no_cases_is_refused():
    stock, x = tiny()
    with pytest.raises(miopen_ir.ArgumentError, match="empty axis"):
        func.vmap(converted(stock))(two_cases(x)[:0])


def test_per_sample_gradients():
    stock, x = tiny()

    def use(model):
        def loss(parameters, x):
            return func.functional_call(model, parameters, x).square().sum()

        gradients = func.grad(loss, argnums=(0, 1))
        return func.vmap(gradients, in_dims=(None, 0))(dict(model.named_parameters()), two_cases(x))

    assert_agrees(use, stock)
