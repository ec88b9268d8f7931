import copy
import pickle
import re

import pytest

import miopen_ir

torch = pytest.importorskip("torch")
ours = pytest.importorskip("miopen_ir.torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def converted(model, **keywords):
    return ours.convert(copy.deepcopy(model), **keywords)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def ops_run(function):
    with torch.profiler.profile() as profile:
        function()
    return {event.name for event in profile.events() if re.fullmatch(r"\w+::\w*conv\w*", event.name)}


def test_a_model_keeps_its_parameters_and_hooks_and_can_be_pickled():
    model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.Sequential(nn.ConvTranspose3d(2, 2, 1)), nn.Linear(2, 2))
    before, hook = model.state_dict(keep_vars=True), model[0].register_forward_hook(print)
    assert ours.convert(ours.convert(model), constant_filters=True) is model
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(before) and all(after[name] is before[name] for name in before)
    assert hook.id in model[0]._forward_hooks
    loaded = pickle.loads(pickle.dumps(model))
    assert [type(loaded[0]), type(loaded[1][0])] == [ours.Conv1d, ours.ConvTranspose3d]


def test_values_and_two_orders_of_gradients_match_and_run_on_our_ops():
    stock = nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2, bias=False)
    x = torch.randn(2, 4, 7, 6, requires_grad=True)

    def derivatives(layer):
        y = layer(x)
        first = torch.autograd.grad(y.square().sum() / 8, (x, layer.weight), create_graph=True)
        second = torch.autograd.grad(sum(g.square().sum() for g in first) / 64, (x, layer.weight))
        return y, first, second

    layer = converted(stock)
    assert_close(derivatives(layer), derivatives(stock))
    names = {"miopen_ir::conv", "miopen_ir::conv_backward_data", "miopen_ir::conv_backward_weight"}
    assert ops_run(lambda: derivatives(layer)) == names


def test_a_transposed_layer_with_an_output_size_in_channels_last():
    stock = nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, groups=2)
    x = torch.randn(2, 4, 3, 5).to(memory_format=torch.channels_last).requires_grad_()

    def derivatives(layer):
        y = layer(x, output_size=(6, 9))
        assert y.is_contiguous(memory_format=torch.channels_last)
        return y, torch.autograd.grad(y.square().sum(), (x, *layer.parameters()))

    assert_close(derivatives(converted(stock)), derivatives(stock))


def test_uneven_same_padding_other_modes_weight_norm_and_no_batch():
    x = torch.randn(3, 9)
    stock = nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 2, 4, padding="same", padding_mode="reflect"))
    layer = converted(stock)
    assert_close(layer(x), stock(x))
    assert ops_run(lambda: layer(x)) == {"miopen_ir::conv"}


@pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:.*torch.jit")
def test_a_constant_filter_follows_changes_to_the_parameters():
    stock, x = nn.Conv3d(2, 3, (1, 2, 4), padding="same"), torch.randn(1, 2, 3, 4, 5)
    layer = converted(stock, constant_filters=True)
    with torch.no_grad():
        assert_close(layer(x), stock(x))
        stock.reset_parameters()
        layer.load_state_dict(stock.state_dict())
        assert_close(layer(x), stock(x))
        assert_close(torch.jit.trace(layer, x)(-x), stock(-x))


def test_autocast_gives_bfloat16():
    stock, x = nn.Conv1d(3, 2, 2), torch.randn(2, 3, 5)
    with torch.autocast("cpu"):
        torch.testing.assert_close(converted(stock)(x), stock(x), atol=1e-2, rtol=1e-2)


def test_traced_shapes_and_strides_are_the_real_ones():
    x, w = torch.randn(2, 4, 3, 5).to(memory_format=torch.channels_last), torch.randn(4, 3, 3, 3)
    arguments = (x, w, torch.randn(6), [2, 2], [1, 1, 1, 1], [1, 1], 2, True, [1, 0], True)
    real = torch.ops.miopen_ir.conv(*arguments)
    traced = torch.ops.miopen_ir.conv(*(a.to("meta") if torch.is_tensor(a) else a for a in arguments))
    assert (traced.shape, traced.stride()) == (real.shape, real.stride())


def test_what_cannot_be_converted_is_said():
    class Own(nn.Conv1d):
        def forward(self, x):
            return nn.functional.conv1d(x, self.weight)

    with pytest.warns(UserWarning, match=r"layer '0' \(Own\) has its own forward"):
        ours.convert(nn.Sequential(Own(1, 1, 1)))
    with pytest.raises(miopen_ir.ArgumentError, match=r"one is torch\.float64"):
        converted(nn.Conv1d(1, 1, 1).double())(torch.zeros(1, 1, 1, dtype=torch.float64))
