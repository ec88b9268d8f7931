import copy
import pickle
from pathlib import Path

import pytest
from torch_support import assert_close, converted, nn, ours, run_and_list_convolutions, tiny, torch

weight_norm = nn.utils.parametrizations.weight_norm


class Subclass(nn.Conv1d):
    pass


class TransposedSubclass(nn.ConvTranspose1d):
    pass


def libraries_used(model, x):
    _, names = run_and_list_convolutions(lambda: model(x))
    return {name.partition("::")[0] for name in names}


def test_a_model_keeps_its_parameters_and_hooks_and_can_be_pickled():
    model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.Sequential(nn.ConvTranspose3d(2, 2, 1)), nn.Linear(2, 2))
    before, hook = model.state_dict(keep_vars=True), model[0].register_forward_hook(print)
    assert ours.convert(ours.convert(model), constant_filters=True) is model
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(before) and all(after[name] is before[name] for name in before)
    assert hook.id in model[0]._forward_hooks
    loaded = pickle.loads(pickle.dumps(model))
    assert [type(loaded[0]), type(loaded[1][0])] == [ours.Conv1d, ours.ConvTranspose3d]


def test_what_cannot_be_converted_is_said():
    class Own(nn.Conv1d):
        def forward(self, x):
            return nn.functional.conv1d(x, self.weight)

    with pytest.warns(UserWarning, match=r"layer '0' \(Own\) has its own forward"):
        ours.convert(nn.Sequential(Own(1, 1, 1)))


def test_a_forward_that_the_user_put_on_an_instance_stays():
    layer, _ = tiny(TransposedSubclass)
    layer.forward = torch.neg
    with pytest.warns(UserWarning, match="has its own forward"):
        ours.convert(layer)
    assert layer.forward is torch.neg and ours.revert(layer).forward is torch.neg


@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d, Subclass, TransposedSubclass])
def test_revert_leaves_no_trace(kind):
    stock, x = tiny(kind)
    model = ours.convert(converted(stock), constant_filters=True)
    assert libraries_used(model, x) == {"miopen_ir"}
    assert ours.revert(model) is model
    assert (type(model), vars(model).keys()) == (kind, vars(stock).keys())
    assert b"miopen_ir" not in pickle.dumps(model)
    assert torch.equal(model(x), stock(x))


@pytest.mark.parametrize("first, second", [(weight_norm, ours.convert), (ours.convert, weight_norm)])
def test_revert_of_a_parametrized_layer_spares_its_copies(first, second):
    layer, x = tiny()
    expected = layer(x)
    other = copy.deepcopy(second(first(layer)))
    ours.revert(layer)
    assert (libraries_used(layer, x), libraries_used(other, x)) == ({"aten"}, {"miopen_ir"})
    assert_close(layer(x), expected)
    assert type(nn.utils.parametrize.remove_parametrizations(layer, "weight")) is nn.Conv1d


@pytest.mark.parametrize("kind", [nn.Conv1d, TransposedSubclass])
def test_a_deep_copy_uses_its_own_weights(kind):
    stock, x = tiny(kind)
    original = converted(stock)
    duplicate = copy.deepcopy(original)
    nn.init.zeros_(original.weight)
    assert_close(duplicate(x), stock(x))


def test_a_lazy_layer_is_converted_before_it_knows_its_shape():
    layer, x = ours.convert(nn.LazyConv1d(2, 2)), tiny()[1]
    assert libraries_used(layer, x) == {"miopen_ir"}
    assert_close(layer(x), nn.functional.conv1d(x, layer.weight, layer.bias))
    assert libraries_used(ours.revert(layer), x) == {"aten"}


def test_a_model_saved_by_the_first_release_loads_and_reverts():
    # It holds a replaced class, two lazy layers that were given our methods, and constant filters.
    model = torch.load(Path(__file__).with_name("saved_by_0_1.pt"), weights_only=False)
    x = tiny()[1]
    assert libraries_used(model, x) == {"miopen_ir"}
    y = model(x)
    assert b"miopen_ir" not in pickle.dumps(ours.revert(model))
    assert_close(y, model(x))
