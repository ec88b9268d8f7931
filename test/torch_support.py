"""One tiny layer and input for the PyTorch tests. They share it because every new shape builds a kernel."""

import copy
import re

import pytest

torch = pytest.importorskip("torch")
ours = pytest.importorskip("miopen_ir.torch")
nn = torch.nn


def tiny(kind=nn.Conv1d):
    """A stock layer and an input, the same on every call."""
    torch.manual_seed(0)
    return kind(2, 2, 2), torch.randn(2, 2, 3)


def converted(model, **keywords):
    return ours.convert(copy.deepcopy(model), **keywords)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def run_and_list_convolutions(function):
    """The function's result, and the names of the convolution ops that it ran, ours and PyTorch's."""
    with torch.profiler.profile() as profile:
        result = function()
    return result, {event.name for event in profile.events() if re.fullmatch(r"\w+::\w*conv\w*", event.name)}


def assert_agrees(use, stock, **keywords):
    """`use(model)` gives the same for the converted model, and runs no convolution of PyTorch's."""
    model = converted(stock, **keywords)
    actual, names = run_and_list_convolutions(lambda: use(model))
    assert {name.partition("::")[0] for name in names} == {"miopen_ir"}
    assert_close(actual, use(stock))


def compiled(function, dynamic=None, **options):
    """`function` under our backend, which is given as a function so that no entry point must be installed."""
    from miopen_ir.torch.backend import compile_graph

    torch.compiler.reset()
    return torch.compile(function, backend=compile_graph, fullgraph=True, dynamic=dynamic, options=options)


def logged(caplog):
    """What the backend has logged, without PyTorch's own records."""
    return "\n".join(record.getMessage() for record in caplog.records if record.name == "miopen_ir.torch")
