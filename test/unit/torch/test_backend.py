import copy
import gc
import tomllib
import weakref
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from torch_support import (
    assert_close,
    compiled,
    converted,
    logged,
    nn,
    run_and_list_convolutions,
    tiny,
    torch,
)

from miopen_ir.errors import ArgumentError
from miopen_ir.torch import backend, parts

F = nn.functional


@pytest.fixture
def models(monkeypatch):
    """Weak references to each `Model` that the backend makes, which is one for each part."""
    made, make = [], parts.Model

    def recording(*arguments, **keywords):
        model = make(*arguments, **keywords)
        made.append(weakref.ref(model))
        return model

    monkeypatch.setattr(parts, "Model", recording)
    return made


def block():
    conv, x = tiny()
    norm = nn.BatchNorm1d(2)
    norm(3 * x + 1)
    return nn.Sequential(conv, norm, nn.SiLU()).eval(), x


def test_the_entry_point_names_the_backend():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    value = project["entry-points"]["torch_dynamo_backends"]["miopen_ir"]
    assert EntryPoint("miopen_ir", value, "torch_dynamo_backends").load() is backend.compile_graph


@torch.no_grad()
def test_weights_may_change_between_calls(models, caplog):
    model, x = block()
    ours = compiled(model)
    first, expected = ours(x), model(x)
    model[0].weight.data[0, 0, 0] += 1
    model[1].running_var.mul_(2)
    second, convolutions = run_and_list_convolutions(lambda: ours(x))
    assert_close([first, second], [expected, model(x)])
    assert (len(models), convolutions, logged(caplog)) == (1, set(), "")
    second.resize_(100)


@torch.no_grad()
def test_frozen_weights_are_folded_and_a_change_is_still_seen(models, caplog):
    model, x = block()
    ours = compiled(model, freeze=True)
    assert_close([ours(x), ours(-x)], [model(x), model(-x)])
    assert [len(made().inputs) for made in models] == [1]
    assert logged(caplog) == ""
    model[0].weight.data[0, 0, 0] += 1
    assert_close(ours(x), model(x))
    assert "a frozen weight has changed" in logged(caplog)


@torch.no_grad()
def test_frozen_models_that_share_a_graph_keep_their_own_weights_until_they_die(models):
    first, x = block()
    second = copy.deepcopy(first)
    second[0].weight.neg_()
    ours = compiled(lambda model, x: model(x), freeze=True)
    for _ in range(2):
        assert_close([ours(first, x), ours(second, x)], [first(x), second(x)])
    del second
    gc.collect()
    assert [made() is None for made in models] == [False, True]


def test_an_op_that_we_lack_stays_on_pytorch_and_is_logged(models, caplog):
    def function(x):
        y = x + 1
        return y.mT.cumsum(1).cumsum(2) + 1, y[0], (x.double() + 1).sum()

    _, x = tiny()
    actual, expected = compiled(function)(x), function(x)
    assert_close(actual, expected)
    assert [y.stride() for y in actual] == [y.stride() for y in expected]
    assert len(models) == 2
    assert "2 x aten.cumsum.default: we have no such op" in logged(caplog)
    assert "aten.add.Tensor: a tensor is torch.float64" in logged(caplog)


def test_random_ops_draw_the_numbers_of_eager_mode():
    def function(x):
        return torch.bernoulli(x.sigmoid()), torch.rand(3)

    _, x = tiny()
    results = []
    for each in (function, compiled(function)):
        torch.manual_seed(1)
        results.append(each(x))
    assert_close(*results)


def test_one_graph_serves_several_sizes(caplog):
    def function(x, count):
        return x[:, :count].flatten(1) / x.shape[0]

    ours = compiled(function, dynamic=True)
    for batch, count in ((2, 3), (5, 2)):
        x = torch.randn(batch, 4, 6)
        assert_close(ours(x, count), function(x, count))
    assert logged(caplog) == ""


@pytest.mark.long
def test_a_part_that_cannot_be_built_for_some_sizes_runs_on_pytorch(caplog):
    def function(x):
        return F.adaptive_avg_pool2d(x, 3)

    ours = compiled(function, dynamic=True)
    for size in (6, 8, 8):
        x = torch.randn(2, size, size)
        assert_close(ours(x), function(x))
    assert logged(caplog).count("stays on PyTorch for these sizes: its windows are uneven") == 1


@pytest.mark.long
def test_inputs_may_alias_have_gaps_and_be_updated():
    def function(x, same, repeated, gapped):
        y = x * same.T + repeated * gapped
        x.add_(1)
        return y, y[1:], x

    def arguments():
        torch.manual_seed(0)
        x = torch.randn(3, 3)
        return x, x, torch.randn(3).expand(3, 3), torch.randn(6, 6)[1::2, ::2]

    assert_close(compiled(function)(*arguments()), function(*arguments()))


@pytest.mark.long
@torch.no_grad()
def test_buffers_that_the_graph_updates_are_not_frozen(models):
    stock, x = block()
    model = copy.deepcopy(stock.train())
    ours = compiled(model, freeze=True)
    assert_close([ours(x), ours(-x), model.state_dict()], [stock(x), stock(-x), stock.state_dict()])
    assert len(models) == 1


@pytest.mark.parametrize("options", [{"frozen": True}, {"freeze": "no"}])
def test_a_wrong_option_is_refused(options):
    with pytest.raises(ArgumentError, match="option"):
        backend.compile_graph(None, [], options=options)


def losses_and_state(model, run, x, loss_of, steps=3):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    x, losses = x.clone().requires_grad_(), []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = loss_of(run(x))
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return losses, model.state_dict(), x.grad


def assert_trains_alike(stock, model, x, loss_of):
    actual, convolutions = run_and_list_convolutions(
        lambda: losses_and_state(model, compiled(model), x, loss_of)
    )
    assert_close(actual, losses_and_state(stock, stock, x, loss_of))
    assert not [name for name in convolutions if "mkldnn" in name or "slow_conv" in name]


@pytest.mark.parametrize("prepare", [copy.deepcopy, pytest.param(converted, marks=pytest.mark.long)])
def test_a_layer_trains_to_the_same_losses(prepare, caplog):
    stock, x = tiny()
    assert_trains_alike(stock, prepare(stock), x, lambda y: y.square().mean())
    assert logged(caplog) == ""


@pytest.mark.long
def test_a_small_network_trains_to_the_same_losses():
    torch.manual_seed(0)
    stock = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(8, 8, 2, 1, 0, 1, 2, dilation=2), nn.GroupNorm(2, 8), nn.SiLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LayerNorm(8), nn.Hardswish(), nn.Linear(8, 5)),
    )
    x, labels = torch.randn(4, 3, 14, 13), torch.tensor([0, 3, 1, 4])
    assert_trains_alike(stock, copy.deepcopy(stock), x, lambda y: F.cross_entropy(y, labels))


@pytest.mark.long
@torch.no_grad()
def test_autocast_gives_bfloat16(caplog):
    model, x = block()
    with torch.autocast("cpu"):
        torch.testing.assert_close(compiled(model, freeze=True)(x), model(x), atol=2e-2, rtol=2e-2)
    assert logged(caplog) == ""


class SkipConnection(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.last = nn.Conv2d(2, 4, 3, stride=2, padding=1), nn.Conv2d(6, 2, 1)

    def forward(self, x):
        coarse = F.interpolate(self.down(x).relu(), size=x.shape[2:])
        y = self.last(torch.cat([x, coarse], 1))
        return y[:, :, 1:].flatten(2).mean(2) / x.shape[2] + torch.ones(x.shape[0], 1)


@pytest.mark.long
@pytest.mark.parametrize("training", [False, True])
def test_each_part_is_compiled_once_for_all_batches_and_image_sizes(models, training):
    torch.manual_seed(0)
    network = SkipConnection()
    ours = compiled(network, dynamic=True)
    for shape in [(3, 2, 8, 10), (4, 2, 9, 7), (5, 2, 16, 17)]:
        x = torch.randn(shape, requires_grad=training)
        with torch.set_grad_enabled(training):
            actual, expected = ours(x), network(x)
        assert_close(actual, expected)
        if training:
            leaves = [x, *network.parameters()]
            assert_close(*(torch.autograd.grad(y.square().sum(), leaves) for y in (actual, expected)))
    assert {model().compilations for model in models} == {1}
