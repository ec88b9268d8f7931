"""Problems with run-time sizes. Such a problem is called open, and stands for one problem at each size.

A convolution's batch `n` and its input's sizes `d`, `h` and `w` can be left open, and so can a matrix
product's batch `g` and its rows `m`. Channels and filter sizes cannot.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import Tensor
from miopen_ir.model.problem import ConvProblem, GemmProblem, Problem, ProblemT
from miopen_ir.model.sizes import Sizes, Symbol, evaluate, is_dynamic, symbol, symbols_of
from miopen_ir.support.integers import ceil_div


def openable_sizes(problem: Problem) -> dict[str, int]:
    """The sizes that could be left open, by name. The batch comes first."""
    if isinstance(problem, GemmProblem):
        return {"g": problem.batch, "m": problem.m}
    return {"n": problem.batch, **dict(zip("dhw"[-problem.rank :], problem.input_size))}


def problem_symbols(problem: Problem) -> list[Symbol]:
    return sorted(symbols_of(openable_sizes(problem).values()))


def opened(problem: ProblemT, names: Collection[str], typical: Sizes | None = None) -> ProblemT:
    """The problem with these sizes left open, from the least that gives a result upwards.

    The problem's own sizes are the typical ones, unless `typical` has others.
    """
    sizes = openable_sizes(problem)
    for name in names:
        if name not in sizes:
            raise ArgumentError(f"'{name}' cannot be a run-time size here; choose among {', '.join(sizes)}")
    for name in set(names):
        usual = sizes[name] if typical is None else typical[name]
        sizes[name] = symbol(name, usual, _least_size(problem, name))
    for tensor in problem.tensors.values():
        if any(name in tensor.dims and not follows_sizes(tensor, name) for name in names):
            raise ArgumentError(
                f"the {tensor.name} has strides of its own, so its sizes cannot be run-time ones"
            )
    return _with_sizes(problem, sizes)


def follows_sizes(tensor: Tensor, dim: str) -> bool:
    """Whether the tensor's layout holds at any size of `dim`: it is packed, or only repeats along `dim`."""
    return tensor.layout.strides is None or (
        not tensor.written and tensor.strides[tensor.dims.index(dim)] == 0
    )


def problem_at(problem: ProblemT, sizes: Sizes) -> ProblemT:
    """An open problem at these sizes."""
    return _with_sizes(problem, {name: evaluate(x, sizes) for name, x in openable_sizes(problem).items()})


def open_sizes_among(general: Problem, given: Sizes) -> dict[str, int] | None:
    """Those of the `given` sizes that `general` leaves open, or None if one is outside its range."""
    sizes = {}
    for name, size in openable_sizes(general).items():
        if is_dynamic(size):
            (found,) = symbols_of([size])
            if not found.low <= given[name] <= found.high:
                return None
            sizes[name] = given[name]
    return sizes


def sizes_for(general: Problem, problem: Problem) -> dict[str, int] | None:
    """The sizes at which the open problem `general` is `problem`, or None if there are none."""
    sizes = open_sizes_among(general, openable_sizes(problem))
    if sizes is None:
        return None
    try:
        closed = problem_at(general, sizes)
    except ArgumentError:
        return None
    if closed == problem:
        return sizes
    # A dimension of size 1 can stand anywhere in a layout, so layouts are compared by their addresses.
    layouts = {name: value for name, value in vars(problem).items() if name.endswith("_layout")}
    same_addresses = list(map(_addresses, closed.tensors.values())) == list(
        map(_addresses, problem.tensors.values())
    )
    return sizes if same_addresses and replace(closed, **layouts) == problem else None


def least_input(reach: int, padding: int) -> int:
    """The least size of an input that has an output, under a filter that covers `reach` pixels."""
    return max(reach - padding, 1)


def _least_size(problem: Problem, name: str) -> int:
    if not isinstance(problem, ConvProblem) or name == "n":
        return 1
    axis = "dhw"[-problem.rank :].index(name)
    reach, padding = problem.dilation[axis] * (problem.filter_size[axis] - 1) + 1, sum(problem.padding[axis])
    if not problem.transposed:
        return least_input(reach, padding)
    missing = 1 + padding - reach - problem.output_padding[axis]  # from the output of one input pixel
    return 1 + max(ceil_div(missing, problem.stride[axis]), 0)


def _with_sizes(problem: ProblemT, sizes: Sizes) -> ProblemT:
    batch, *others = sizes.values()
    fields: dict[str, Any] = {"m": others[0]} if isinstance(problem, GemmProblem) else {"input_size": others}
    return replace(problem, batch=batch, **fields)


def _addresses(tensor: Tensor) -> tuple[object, ...]:
    strides = [stride for size, stride in zip(tensor.shape, tensor.strides) if size > 1]
    return tensor.shape, tensor.offset, strides
