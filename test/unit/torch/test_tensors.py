import pytest
from torch_support import assert_agrees, assert_close, converted, tiny, torch

import miopen_ir


@pytest.mark.parametrize("training", [False, True])
def test_operands_and_results_can_be_resized_afterwards(training):
    stock, x = tiny()
    model = converted(stock, constant_filters=True)
    with torch.set_grad_enabled(training):
        y = model(x.requires_grad_(training))
    tensors = [x, y, *model.parameters()]
    if training:
        tensors += torch.autograd.grad(y.square().sum(), [x, *model.parameters()])
    assert all(tensor.untyped_storage().resizable() for tensor in tensors)


@pytest.mark.parametrize("training", [False, True])
def test_a_negative_view_keeps_its_sign(training):
    stock, x = tiny()
    view = torch.complex(x, x).conj().imag
    assert view.is_neg()
    with torch.set_grad_enabled(training):
        assert_close(converted(stock, constant_filters=True)(view), stock(-x))


def test_a_zero_tensor_that_autograd_made_without_memory():
    stock, x = tiny()
    (zeros,) = torch.autograd.grad(x.requires_grad_().sgn().sum(), x)
    with torch.no_grad():
        assert_close(converted(stock, constant_filters=True)(zeros), stock(zeros))


def test_an_empty_batch():
    stock, x = tiny()
    assert_agrees(lambda model: model(x[:0]), stock)


def test_a_tensor_with_no_dense_memory_is_refused():
    stock, x = tiny()
    model = converted(stock)
    with pytest.raises(miopen_ir.ArgumentError, match="must be dense"):
        model(x.to_sparse())
    x.untyped_storage().resize_(0)
    with pytest.raises(miopen_ir.ArgumentError, match="storage was freed"):
        model(x)
