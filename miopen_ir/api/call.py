"""What a call with arrays of given forms comes to: a problem, its executable, and the result's form."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from miopen_ir.api.forms import Form, packed_form
from miopen_ir.api.keywords import Keywords, make_options
from miopen_ir.api.results import allocator
from miopen_ir.errors import ArgumentError
from miopen_ir.loader import load_problem
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.layout import Layout, may_overlap
from miopen_ir.model.problem import BATCH_NORM_TENSORS, Epilogue, Problem

if TYPE_CHECKING:
    from miopen_ir.model.options import Options
    from miopen_ir.runtime import Device, Executable

VECTORS = ("bias", *BATCH_NORM_TENSORS)
RESULT = "out"
"""Operands go by their tensors' names, and the result by this one."""

observers: list[Callable[[Problem, Options, Device], None]] = []
"""Told of each call that is planned, and not of its repeats."""


class Shapes(NamedTuple):
    """An operation's reading of its operands' shapes. In `problem`, an empty dimension has size 1."""

    problem: Problem
    result_shape: tuple[int, ...]
    result_order: tuple[int, ...]


class Operation(NamedTuple):
    """A call but for its arrays. `labels` has the caller's name for each operand."""

    read_shapes: Callable[[Mapping[str, Form], Any, Mapping[str, Any]], Shapes]
    labels: tuple[str, ...]
    settings: Hashable
    keywords: tuple[tuple[str, Any], ...]
    activation: str | None = None
    epsilon: float | None = None
    constant_filter: bool = False


@dataclass(frozen=True, eq=False)
class Call:
    """With no `executable` the result is empty, or else it is a sum of no terms."""

    executable: Executable | None
    result_name: str
    result: Form
    problem: Problem

    @cached_property
    def new_result(self) -> Callable[[], NDArray[Any]]:
        """Gives an array on the host."""
        return allocator(self.result)


def plan_call(operation: Operation, forms: Mapping[str, Form], alpha: bool, beta: bool) -> Call:
    labels = dict(zip(forms, operation.labels))
    keywords = dict(operation.keywords)
    placement = {name: keywords.pop(name) for name in Keywords.__annotations__ if name in keywords}
    device = placement.pop("device", None)
    options = make_options(**placement, constant_filter=operation.constant_filter)
    problem, shape, order = operation.read_shapes(forms, operation.settings, keywords)
    problem = replace(
        problem,
        dtype=_common_type({labels[n]: form for n, form in forms.items() if n not in (*VECTORS, RESULT)}),
        epilogue=_epilogue(operation, forms, alpha, beta),
    )
    name, tensors = problem.result.name, problem.tensors
    for vector in forms.keys() & VECTORS:
        _check_form(labels[vector], forms[vector], tensors[vector].shape, tensors[vector].dtype)
    result = forms.get(RESULT) or packed_form(shape, order, numpy_type(problem.result.dtype))
    _check_form(RESULT, result, shape, problem.result.dtype)
    if any(0 in form.shape for form in (result, *forms.values())):
        return Call(None, name, result, problem)
    if may_overlap(result.shape, result.strides):
        raise ArgumentError(f"out overlaps itself: shape {result.shape}, strides {result.byte_strides}")
    placed = {key: form for key, form in {**forms, name: result}.items() if key not in (*VECTORS, RESULT)}
    problem = _placed(problem, placed)
    executable = load_problem(problem, options, device)
    for observer in tuple(observers):
        observer(problem, options, executable.device)
    return Call(executable, name, result, problem)


def _common_type(operands: Mapping[str, Form]) -> DType:
    types = {label: form.element_type(label) for label, form in operands.items()}
    if len(set(types.values())) > 1:
        found = " and ".join(f"{label} is {dtype.numpy_name}" for label, dtype in types.items())
        raise ArgumentError(f"the operands must have one type, but {found}")
    return next(iter(types.values()))


def _epilogue(operation: Operation, forms: Mapping[str, Form], alpha: bool, beta: bool) -> Epilogue:
    if beta and RESULT not in forms:
        raise ArgumentError("beta scales what out holds, so it needs out=")
    epilogue = Epilogue(alpha=alpha, beta=beta, bias="bias" in forms, activation=operation.activation)
    if "bn_scale" not in forms:
        return epilogue
    epsilon = operation.epsilon
    if not isinstance(epsilon, Real) or not isfinite(epsilon) or epsilon < 0:
        raise ArgumentError(f"batch_norm.epsilon must be a number from 0 up, but is {epsilon!r}")
    return replace(epilogue, batch_norm=True, epsilon=float(epsilon))


def _check_form(label: str, form: Form, shape: tuple[int, ...], dtype: DType) -> None:
    if form.shape != shape:
        raise ArgumentError(f"{label} must have shape {shape}, but has {form.shape}")
    if form.dtype.name != dtype.numpy_name:
        raise ArgumentError(f"{label} must be {dtype.numpy_name}, but is {form.dtype}")


def _placed(problem: Problem, forms: Mapping[str, Form]) -> Problem:
    """The problem with its tensors where these arrays have them."""
    tensors = problem.tensors
    strides = {}
    for name, form in forms.items():
        # A matrix stands for a batch of one, and a batch of one for any batch.
        strides[name] = form.strides
        if tensors[name].dims in ("gmk", "gkn", "gmn") and form.shape[:-2] != tensors[name].shape[:1]:
            strides[name] = (0, *form.strides[-2:])
    problem = problem.with_strides(strides)
    shifted: dict[str, Any] = {}
    for name, tensor in problem.tensors.items():
        if name in forms and forms[name].lead:
            order, offset = tensor.layout.order, tensor.offset + forms[name].lead // tensor.dtype.itemsize
            in_order = tuple(tensor.strides[tensor.dims.index(dim)] for dim in order)
            shifted[f"{name}_layout"] = Layout(order, in_order, offset)
    return replace(problem, **shifted)
