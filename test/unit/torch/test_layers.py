"""Converted layers against stock ones: their settings, and the tools of PyTorch that they pass through."""

import io

import numpy as np
import pytest
from torch_support import (
    assert_agrees,
    assert_close,
    converted,
    nn,
    ours,
    run_and_list_convolutions,
    tiny,
    torch,
)

import miopen_ir

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:Using padding=.same.")


def ops_run(function):
    return run_and_list_convolutions(function)[1]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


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


def test_float64_is_refused_also_under_autocast():
    stock, x = tiny()
    with torch.autocast("cpu"), pytest.raises(miopen_ir.ArgumentError, match=r"one is torch\.float64"):
        converted(stock.double())(x.double())


def output_and_gradients(model, x, run=None):
    y = (run or model)(x)
    return y, torch.autograd.grad(y.square().sum(), list(model.parameters()))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    from torch.utils.checkpoint import checkpoint

    stock, x = tiny()

    def use(model):
        checkpoint(model, x.clone().requires_grad_(), use_reentrant=reentrant).square().sum().backward()
        return [parameter.grad for parameter in model.parameters()]

    assert_agrees(use, stock, constant_filters=True)


def test_jit_trace():
    stock, x = tiny()
    assert_agrees(lambda model: output_and_gradients(model, -x, torch.jit.trace(model, x)), stock)


@pytest.mark.parametrize("dynamic", [False, True])
def test_torch_compile_makes_one_graph(dynamic):
    stock, x = tiny()
    stock = nn.Sequential(stock, nn.Tanh())
    model = converted(stock, constant_filters=True)
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    assert_close(output_and_gradients(model, x, compiled), output_and_gradients(stock, x))
    assert ops_run(lambda: compiled(x)) == {"miopen_ir::conv"}


@pytest.mark.parametrize("kind", [nn.Conv1d, nn.LazyConv1d])
def test_jit_script_is_refused_until_the_model_is_reverted(kind):
    _, x = tiny()
    model = ours.convert(nn.Sequential(kind(2, 2, 2)) if kind is nn.Conv1d else nn.Sequential(kind(2, 2)))
    y = model(x)
    with pytest.raises(miopen_ir.ArgumentError, match=r"torch\.jit\.script cannot"):
        torch.jit.script(model)
    assert_close(torch.jit.script(ours.revert(model))(x), y)


def test_fx_records_a_layer_as_one_node_and_runs_its_hooks_once():
    stock, x = tiny()
    stock.register_forward_hook(lambda layer, inputs, y: y + 1)
    stock = nn.Sequential(stock, nn.Tanh())
    traced = torch.fx.symbolic_trace(converted(stock))
    assert traced.code == torch.fx.symbolic_trace(stock).code
    assert_agrees(lambda model: torch.fx.symbolic_trace(model)(x), stock)


def test_fx_traces_into_a_root_layer_and_a_subclass():
    class Subclass(nn.ConvTranspose1d):
        pass

    stock, x = tiny()
    for model in (stock, nn.Sequential(tiny(Subclass)[0])):
        assert_agrees(lambda model: torch.fx.symbolic_trace(model)(x), model, constant_filters=True)


def network_to_export():
    normed = nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 2, 4, padding="same"))
    # There are no groups here, since ONNX's evaluator adds the wrong bias to a grouped transposed layer.
    transposed = nn.ConvTranspose1d(2, 2, 2, stride=3, padding=1, output_padding=2, dilation=2)
    return nn.Sequential(tiny()[0], normed, transposed).eval()


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_holds_standard_convolutions(strict):
    stock, x = network_to_export(), tiny()[1]
    program = torch.export.export(converted(stock, constant_filters=True), (x,), strict=strict)
    assert "miopen_ir" not in program.graph_module.code
    assert_close(program.module()(-x), stock(-x))


def test_an_fx_graph_of_a_layer_can_be_exported():
    stock, x = tiny()
    program = torch.export.export(torch.fx.symbolic_trace(converted(stock)), (x,))
    assert "miopen_ir" not in program.graph_module.code
    assert_close(program.module()(-x), stock(-x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("dynamo", [False, True])
def test_an_onnx_model_holds_standard_convolutions(dynamo):
    onnx = pytest.importorskip("onnx")
    reference = pytest.importorskip("onnx.reference")
    stock, x = network_to_export(), tiny()[1]
    model = converted(stock, constant_filters=True)
    if dynamo:
        pytest.importorskip("onnxscript")
        exported = torch.onnx.export(model, (x,), input_names=["x"], dynamo=True).model_proto
    else:
        file = io.BytesIO()
        torch.onnx.export(model, (x,), file, input_names=["x"], dynamo=False)
        exported = onnx.load_from_string(file.getvalue())
    convolutions = [node.op_type for node in exported.graph.node if "conv" in node.op_type.lower()]
    assert convolutions == ["Conv", "Conv", "ConvTranspose"]
    (y,) = reference.ReferenceEvaluator(exported).run(None, {"x": -x.numpy()})
    np.testing.assert_allclose(y, stock(-x).detach(), atol=1e-5)
