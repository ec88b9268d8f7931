"""A trial is test data for a function of the IR, and the judge of what a run leaves in the buffers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import TensorType, f32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import PROBLEM
from miopen_ir.dialect.build import recover_problem
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.function import argument_names
from miopen_ir.dialect.fused import ElementwiseOp, FusedEpilogueOp
from miopen_ir.dialect.gemm import FillOp, ProductOp, TransferOp
from miopen_ir.dialect.tensor import TensorLoadOp, TensorStoreOp
from miopen_ir.dialect.views import EpilogueOp, buffer_of, chain_of
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.model.dtypes import numpy_type
from miopen_ir.model.problem import Problem
from miopen_ir.model.problem_text import problem_from_text, problem_to_text
from miopen_ir.verification import reference
from miopen_ir.verification.arrays import Argument, make_arrays, poisoned
from miopen_ir.verification.bounds import Bounded
from miopen_ir.verification.compare import Tally, Verdict
from miopen_ir.verification.evaluation import Evaluated, evaluate, obstacle
from miopen_ir.verification.reference import Array
from miopen_ir.verification.running import TEST_SCALARS, counted_flops, verify_buffers
from miopen_ir.verification.signature import Parameter, constant_buffers, parameters_of

_TEST_INTEGER = 3


class Trial(ABC):
    """`arguments` has a flat array or a float for each parameter (see `signature.py`). Run on copies of them.

    `compared_with` says in words where the expected values come from. `problem_text` is the problem whose
    reference gives them, if they come from one.
    """

    arguments: list[Argument]
    compared_with: str
    problem_text: str | None = None
    flops: int = 0

    def judge(self, after: Mapping[int, Array], perf_config: str | None) -> Verdict:
        """Check all the buffers after a run, which `after` has by position."""
        return replace(self._compare(after, perf_config), compared_with=self.compared_with)

    @abstractmethod
    def _compare(self, after: Mapping[int, Array], perf_config: str | None) -> Verdict: ...


def make_trial(function: FuncOp, seed: int, origin: str) -> Trial:
    """Make a trial that expects what `function` states. `origin` is what verdicts call the IR it is from.

    If the function's problem is known, the expected values are the reference's for that problem.
    Otherwise they come from evaluating its ops.
    """
    try:
        if (text := stated_problem(function)) is not None:
            compared_with = f"NumPy's result for the 'problem' attribute in {origin}"
            names = argument_names(function)
            return _ProblemTrial(function, problem_from_text(text), names, seed, compared_with)
        if found := recover_problem(function):
            return _ProblemTrial(function, *found, seed, f"NumPy's result for the convolution in {origin}")
        return _EvaluatedTrial(function, seed, f"NumPy's evaluation of {origin}")
    except (ArgumentError, VerifyException) as error:
        raise IRError(function, str(error)) from None


def stated_problem(function: FuncOp) -> str | None:
    return plain(PROBLEM.of(function))


class _ProblemTrial(Trial):
    def __init__(
        self, function: FuncOp, problem: Problem, names: list[str], seed: int, compared_with: str
    ) -> None:
        _require_fit(function, problem, names)
        constants = {names[position]: buffer for position, buffer in constant_buffers(function).items()}
        self._problem, self._names = problem, [name for name in names if name not in constants]
        self._before = make_arrays(problem, seed) | constants
        self.arguments = [
            self._before[name] if name in self._before else TEST_SCALARS[name] for name in self._names
        ]
        self.compared_with = compared_with
        self.problem_text = problem_to_text(problem)
        self.flops = counted_flops(problem)

    def _compare(self, after: Mapping[int, Array], perf_config: str | None) -> Verdict:
        by_name = {name: after[position] for position, name in enumerate(self._names) if position in after}
        return verify_buffers(self._problem, self._before, self._before | by_name, perf_config)


def _require_fit(function: FuncOp, problem: Problem, names: list[str]) -> None:
    """Refuse a problem whose tensors and scalars are not the function's arguments, called `names`."""
    tensors, wanted = problem.tensors, [*problem.tensors, *problem.epilogue.scalars]
    if sorted(names) != sorted(wanted):
        raise ArgumentError(f"the function's problem needs 'buffers' to name {wanted}, but it has {names}")
    for name, value in zip(names, function.body.block.args):
        if name not in tensors:
            needs, fits = "be an f32", value.type == f32
        else:
            tensor = tensors[name]
            needs = f"span {tensor.span} elements of {tensor.dtype}"
            fits = (types.dtype_of(value), Parameter.of(value, name).elements) == (tensor.dtype, tensor.span)
        if not fits:
            raise ArgumentError(f"the function's problem needs {name} to {needs}, but it is {value.type}")


class _EvaluatedTrial(Trial):
    """For IR that no problem describes: a GEMM on any views, several ops in a row, or ops on tensors."""

    def __init__(self, function: FuncOp, seed: int, compared_with: str) -> None:
        self._function, self._parameters = function, parameters_of(function)
        self._expected: dict[bool, dict[int, Evaluated]] = {}  # Without Winograd, and with it.
        self.compared_with = compared_with
        generator = np.random.default_rng(seed)
        first_uses: dict[SSAValue, str] = {}
        for op in function.body.blocks[0].ops:
            first_uses = _uses(op) | first_uses
        self.arguments = [
            _draw(
                parameter,
                "overwritten" if parameter.is_result else first_uses.get(parameter.value),
                generator,
            )
            for parameter in self._parameters
        ]

    def _compare(self, after: Mapping[int, Array], perf_config: str | None) -> Verdict:
        winograd = "winograd" in (perf_config or "")
        if winograd not in self._expected:
            self._expected[winograd] = self._evaluate(winograd)
        return compare_buffers(self._parameters, after, self._expected[winograd])

    def _evaluate(self, winograd: bool) -> dict[int, Evaluated]:
        if error := obstacle(self._function):
            raise IRError(
                self._function,
                f"cannot verify a function with no 'problem' attribute: {error}; "
                "compare it with the IR that it was lowered from, with `miopen-run --reference FILE`",
            )
        if all(parameter.is_scalar for parameter in self._parameters):
            raise IRError(
                self._function, "cannot verify a function with no buffer: there is nothing to compare"
            )
        return evaluate(self._function, self.arguments, winograd)


def compare_buffers(
    parameters: Sequence[Parameter], after: Mapping[int, Array], expected: Mapping[int, Evaluated]
) -> Verdict:
    """Compare each parameter's flat buffer with what NumPy's evaluation left in it."""
    tally = Tally()
    for position, (values, slack, written) in expected.items():
        parameter = parameters[position]
        got, wanted = after[position], Bounded(values, slack)
        # A message gives a tensor's own coordinates, and for a memref the place in its flat buffer.
        if isinstance(parameter.value.type, TensorType):
            got, wanted = parameter.view(got), Bounded(*map(parameter.view, wanted))
            tally.add_array(parameter.name, got, wanted, parameter.view(written))
        else:
            tally.add_array(parameter.name, got, wanted, written, ["element"])
    return tally.verdict()


def _uses(op: Operation) -> dict[SSAValue, str]:
    """For each buffer that an op touches: "read", "overwritten", or the name of an epilogue's input."""
    match op:
        case ConvOp():
            target = op.tensors[op.written]
        case ProductOp():
            target = op.c
        case FillOp() | TransferOp() | ElementwiseOp() | TensorStoreOp():
            target = op.target
        case TensorLoadOp():
            return {buffer_of(op.source): "read"}
        case _:
            return {}
    uses = {buffer_of(target): "overwritten"}
    for epilogue in chain_of(target):
        if isinstance(epilogue, EpilogueOp):
            uses |= {buffer_of(value): name for name, value in epilogue.inputs.items()}
            if "beta" in epilogue.inputs:
                uses[buffer_of(target)] = "read"
        elif isinstance(epilogue, FusedEpilogueOp):
            uses |= {buffer_of(value): "read" for value in epilogue.inputs}
    sources = list(op.operands)
    sources.remove(target)  # A map that works in place has its target among its sources as well.
    return uses | {buffer_of(value): "read" for value in sources}


def _draw(parameter: Parameter, first_use: str | None, generator: np.random.Generator) -> Argument:
    dtype = parameter.dtype
    if parameter.is_scalar:
        return _TEST_INTEGER if dtype.is_integer else TEST_SCALARS["beta" if first_use == "beta" else "alpha"]
    if first_use == "overwritten":
        return poisoned(dtype, parameter.elements)
    if dtype.is_integer:
        return generator.integers(-128, 128, parameter.elements, numpy_type(dtype))
    lowest = 0.5 if first_use == "bn_variance" else -1
    return reference.round_to(generator.uniform(lowest, 1, parameter.elements), dtype)
