from dataclasses import replace

import numpy as np
import pytest
from api_support import torch_activation
from random_problems import random_problem, random_scalars

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import ConvProblem, Direction, Epilogue, GemmProblem
from miopen_ir.verification import logical_view, make_arrays, reference


def views_of(problem, seed=0):
    arrays = make_arrays(problem, seed)
    return {name: logical_view(tensor, arrays[name]) for name, tensor in problem.tensors.items()}


def line(direction=Direction.FORWARD, size=5, taps=2, **more):
    sizes = {"input_size": (size,), "filter_size": (taps,)}
    return ConvProblem(batch=1, in_channels=1, out_channels=1, direction=direction, **sizes, **more)


def compute_line(problem, scalars=None, **values):
    arrays = {name: np.float32(row).reshape(problem.tensors[name].shape) for name, row in values.items()}
    return reference.compute(problem, arrays, scalars).ravel().tolist()


def test_one_line_in_each_direction():
    x, w, dy, shape = [1, 2, 3, 4, 5], [1, 10], [1, 2, 3], {"stride": (2,), "padding": ((1, 0),)}
    assert compute_line(line(**shape), input=x, filter=w) == [10, 32, 54]
    assert compute_line(line(flip=True, **shape), input=x, filter=w) == [1, 23, 45]
    assert compute_line(line("backward_data", **shape), output=dy, filter=w) == [10, 2, 20, 3, 30]
    assert compute_line(line("backward_weight", **shape), output=dy, input=x) == [16, 22]
    assert compute_line(line("backward_bias", **shape), output=dy) == [6]
    assert compute_line(line(size=3, transposed=True, **shape), input=dy, filter=w) == [10, 2, 20, 3, 30]


def test_a_phase_leaves_the_other_pixels():
    data = {"output": [1, 2, 3], "filter": [1, 10], "input": [-1] * 5}
    problem = line("backward_data", stride=(2,), padding=((1, 0),))
    assert compute_line(replace(problem, gemm_id=0), **data) == [-1, 2, -1, 3, -1]
    assert compute_line(replace(problem, gemm_id=1), **data) == [10, -1, 20, -1, 30]
    with pytest.raises(ArgumentError, match="from 0 to 1, but is 2"):
        compute_line(replace(problem, gemm_id=2), **data)


def test_phases_are_numbered_row_by_row():
    sizes = {"input_size": (4, 6), "filter_size": (2, 3), "stride": (2, 3)}
    problem = ConvProblem(
        batch=1, in_channels=1, out_channels=1, direction="backward_data", gemm_id=5, **sizes
    )
    assert np.argwhere(reference.written_pixels(problem)).tolist() == [[1, 2], [1, 5], [3, 2], [3, 5]]


def test_beta_zero_does_not_read_the_old_result():
    problem = line(size=2, epilogue=Epilogue(alpha=True, beta=True))
    data = {"input": [1, 2], "filter": [1, 10]}
    assert compute_line(problem, {"alpha": 2, "beta": 0}, output=[np.nan], **data) == [42]
    assert compute_line(problem, {"alpha": 2, "beta": -1}, output=[2], **data) == [40]


@pytest.mark.parametrize(
    ("dtype", "values", "rounded"),
    [
        (DType.FP8, [17, 19, 247, 1e9, -np.inf, np.nan, 2**-11], [16, 20, 240, 240, np.nan, np.nan, 0]),
        (DType.BF8, [9, 11, 1e9, -1e9, np.nan], [8, 12, 57344, -57344, np.nan]),
        (DType.BF16, [257, 259, np.inf], [256, 260, np.inf]),
        (DType.F16, [2049, 2051, 1e9], [2048, 2052, np.inf]),
    ],
)
def test_casts_round_to_even_and_only_one_byte_types_saturate(dtype, values, rounded):
    problem = line(size=len(values), taps=1, input_cast=dtype)
    np.testing.assert_array_equal(compute_line(problem, input=values, filter=[1]), rounded)


@pytest.mark.parametrize("seed", range(40))
def test_blocks_do_not_change_the_result(seed, monkeypatch):
    problem = replace(random_problem(seed), epilogue=Epilogue())
    arrays = make_arrays(problem, seed, integers=True)
    views = {name: logical_view(tensor, arrays[name]) for name, tensor in problem.tensors.items()}
    whole = reference.compute(problem, views)
    monkeypatch.setattr(reference, "BLOCK_ELEMENTS", 50)
    np.testing.assert_array_equal(reference.compute(problem, views).astype(float), whole.astype(float))


def torch_sums(torch, problem, tensors):
    """The forward problem by PyTorch's own calls, and the backward ones by its autograd."""
    if isinstance(problem, GemmProblem):
        return tensors["a"] @ tensors["b"]
    functional = torch.nn.functional
    shapes = {name: getattr(problem, f"{name}_shape") for name in ("input", "filter", "output")}
    shapes["bias"] = (problem.out_channels, *(1,) * problem.rank)
    given = {name: torch.zeros(shape, dtype=torch.float64) for name, shape in shapes.items()}
    given |= {name: tensors[name].reshape(shapes[name]) for name in problem.operand_names}
    wanted = given[problem.result_name].requires_grad_()
    weights = given["filter"].flip(list(range(2, 2 + problem.rank))) if problem.flip else given["filter"]
    geometry = {"stride": problem.stride, "dilation": problem.dilation, "groups": problem.groups}
    padding = [amount for pair in reversed(problem.padding) for amount in pair]
    if problem.transposed:
        convolve = getattr(functional, f"conv_transpose{problem.rank}d")
        output = convolve(given["input"], weights, output_padding=problem.output_padding, **geometry)
        output = functional.pad(output, [-amount for amount in padding])
    else:
        convolve = getattr(functional, f"conv{problem.rank}d")
        output = convolve(functional.pad(given["input"], padding), weights, **geometry)
    if problem.direction is Direction.FORWARD:
        return output
    return torch.autograd.grad(output + given["bias"], wanted, given["output"])[0]


@pytest.mark.parametrize("seed", range(150))
def test_agrees_with_pytorch(seed):
    torch = pytest.importorskip("torch")
    problem = random_problem(seed)
    if isinstance(problem, ConvProblem):
        problem = replace(problem, gemm_id=None)
    views, scalars, epilogue = views_of(problem, seed), random_scalars(problem, seed), problem.epilogue
    tensors = {}
    for name, view in views.items():
        cast = getattr(problem, f"{name}_cast", None)
        tensors[name] = torch.from_numpy(view.astype(np.float64).copy())
        if cast:
            tensors[name] = tensors[name].float().to(getattr(torch, cast.numpy_name)).double()

    result = scalars.get("alpha", 1) * torch_sums(torch, problem, tensors)
    if epilogue.beta:
        result = result + scalars["beta"] * tensors[problem.result.name].reshape(result.shape)
    channel_axis = 1 if isinstance(problem, ConvProblem) else 2
    if epilogue.bias:
        result = (result.movedim(channel_axis, -1) + tensors["bias"]).movedim(-1, channel_axis)
    if epilogue.batch_norm:
        vectors = [tensors[f"bn_{name}"] for name in ("mean", "variance", "scale", "shift")]
        result = torch.nn.functional.batch_norm(
            result.movedim(channel_axis, 1), *vectors, eps=epilogue.epsilon
        )
        result = result.movedim(1, channel_axis)
    if epilogue.has_residual:
        residual = tensors[problem.result.name if epilogue.residual_in_place else "residual"]
        result = result + residual.reshape(result.shape)
    if epilogue.activation:
        result = torch_activation(torch, epilogue.activation, result)

    expected = result.detach().reshape(problem.result.shape)
    if not problem.dtype.is_integer:
        expected = expected.float().to(getattr(torch, problem.dtype.numpy_name)).double()
    actual = reference.compute(problem, views, scalars).astype(np.float64)
    np.testing.assert_allclose(actual, expected.numpy(), rtol=2e-7, atol=1e-12)
