import pytest
from torch_support import converted, tiny, torch

import miopen_ir


def test_traced_shapes_and_strides_are_the_real_ones():
    x, w = torch.randn(2, 4, 3, 5).to(memory_format=torch.channels_last), torch.randn(4, 3, 3, 3)
    arguments = (x, w, torch.randn(6), [2, 2], [1, 1, 1, 1], [1, 1], 2, True, [1, 0], True)
    real = torch.ops.miopen_ir.conv(*arguments)
    traced = torch.ops.miopen_ir.conv(*(a.to("meta") if torch.is_tensor(a) else a for a in arguments))
    assert (traced.shape, traced.stride()) == (real.shape, real.stride())


def test_a_model_on_the_meta_device_gives_shapes():
    stock, x = tiny()
    model = converted(stock, constant_filters=True).to("meta")
    model(x.to("meta")).sum().backward()
    assert model.weight.grad.shape == stock.weight.shape
    with torch.no_grad():
        assert model(x.to("meta")).shape == stock(x).shape
        with pytest.raises(miopen_ir.ArgumentError, match="on meta"):
            model(x)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    "shape, message",
    [((2, 3, 3), "has 3 channels"), ((2, 2, 1), "too small"), ((1, 2, 2, 3), "3 dimensions")],
)
def test_an_input_of_the_wrong_shape_is_refused(device, shape, message):
    with pytest.raises(miopen_ir.ArgumentError, match=message):
        converted(tiny()[0]).to(device)(torch.zeros(shape, device=device))
