"""Derivatives in both modes, alone and nested, against those of the stock layer."""

import pytest
from torch_support import assert_agrees, assert_close, nn, tiny, torch

func = torch.func
forward_ad = torch.autograd.forward_ad
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


def along_two_directions(model, x):
    """A function from two numbers to two, which moves the input, the filter and the bias all at once.

    Its Jacobians are as small as they can be, and still depend on every term of every rule.
    """
    generator = torch.Generator().manual_seed(1)
    starts = {"x": x} | {name: parameter.detach() for name, parameter in model.named_parameters()}
    directions = {name: torch.randn(*start.shape, 2, generator=generator) for name, start in starts.items()}

    def function(steps):
        moved = {name: start + directions[name] @ steps for name, start in starts.items()}
        moved_x = moved.pop("x")
        return func.functional_call(model, moved, moved_x).sin().square().sum((1, 2))

    return function


def summed(function):
    return lambda steps: function(steps).sum()


def pushed(function):
    return lambda steps: func.jvp(function, (steps,), (torch.tensor([1.0, -2.0]),))[1]


def pulled(function):
    return func.grad(summed(function))


def vectorized_by_autograd(function):
    return lambda steps: torch.autograd.functional.hessian(
        summed(function), steps, vectorize=True, outer_jacobian_strategy="forward-mode"
    )


TRANSFORMS = {
    "jvp": pushed,
    "grad": pulled,
    "jvp of jvp": lambda function: pushed(pushed(function)),
    "jvp of grad": lambda function: pushed(pulled(function)),
    "grad of jvp": lambda function: pulled(pushed(function)),
    "grad of grad": lambda function: pulled(pulled(function)),
    "jvp of jvp of grad": lambda function: pushed(pushed(pulled(function))),
    "jacfwd": func.jacfwd,
    "jacrev": func.jacrev,
    "hessian": lambda function: func.hessian(summed(function)),
    "autograd's hessian": vectorized_by_autograd,
    "functionalize": lambda function: func.functionalize(pulled(function)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_agrees(name):
    stock, x = tiny()
    steps = torch.tensor([0.1, 0.2])
    assert_agrees(lambda model: TRANSFORMS[name](along_two_directions(model, x))(steps), stock)


def test_a_transposed_layer_in_both_modes():
    stock, x = tiny(nn.ConvTranspose1d)
    assert_agrees(lambda model: pushed(pulled(along_two_directions(model, x)))(torch.zeros(2)), stock)


@pytest.mark.parametrize("dual", ["x", "weight", "bias"])
def test_a_dual_tensor_keeps_its_tangent_where_no_gradient_is_needed(dual):
    stock, x = tiny()

    def use(model):
        tensors = {"x": x} | dict(model.named_parameters())
        with torch.no_grad(), forward_ad.dual_level():
            tensors[dual] = forward_ad.make_dual(tensors[dual], tensors[dual].cos())
            dual_x = tensors.pop("x")
            return tuple(forward_ad.unpack_dual(func.functional_call(model, tensors, dual_x).relu_()))

    assert_agrees(use, stock, constant_filters=True)


def test_the_raw_op_has_tangents():
    stock, x = tiny()

    def raw(x, w):
        return torch.ops.miopen_ir.conv(x, w, None, [1], [0, 0], [1], 1, False, [0], True)

    primals = (x, stock.weight.detach())
    tangents = tuple(primal.cos() for primal in primals)
    assert_close(func.jvp(raw, primals, tangents), func.jvp(torch.conv1d, primals, tangents))


def test_no_grad_inside_a_transform_is_obeyed():
    stock, x = tiny()

    def use(model):
        def loss(x):
            with torch.no_grad():
                constant = model(x)
            return (constant * model(x)).sum()

        return func.grad(loss)(x)

    assert_agrees(use, stock, constant_filters=True)
