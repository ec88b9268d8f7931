"""Test data for a function of the IR, and the judge of what it leaves in its buffers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from xdsl.dialects.builtin import MemRefType, f32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import PROBLEM
from miopen_ir.dialect.build import recover_problem
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.function import argument_names
from miopen_ir.dialect.gemm import FillOp, ProductOp, TransferOp
from miopen_ir.dialect.views import EpilogueOp, buffer_of, chain_of
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.model.dtypes import numpy_type
from miopen_ir.model.problem import Problem
from miopen_ir.model.problem_text import problem_from_text
from miopen_ir.verification import reference
from miopen_ir.verification.arrays import make_arrays, poisoned
from miopen_ir.verification.compare import Tally, Verdict, verify
from miopen_ir.verification.evaluation import Argument, elements_of, evaluate, obstacle
from miopen_ir.verification.reference import Array
from miopen_ir.verification.running import TEST_SCALARS, counted_flops


class Trial(ABC):
    """`arguments` has a flat array or a float for each of the function's. Run on copies of them."""

    arguments: list[Argument]
    flops: int = 0

    @abstractmethod
    def judge(self, after: Mapping[int, Array], perf_config: str | None) -> Verdict:
        """`after` has the buffers after the run, by position."""


def make_trial(function: FuncOp, seed: int) -> Trial:
    """Against the reference if the function's problem is known, and otherwise against its own evaluation."""
    try:
        text = plain(PROBLEM.of(function))
        if text is not None:
            return _ProblemTrial(function, problem_from_text(text), argument_names(function), seed)
        if found := recover_problem(function):
            return _ProblemTrial(function, *found, seed)
        return _EvaluatedTrial(function, seed)
    except (ArgumentError, VerifyException) as error:
        raise IRError(function, str(error)) from None


class _ProblemTrial(Trial):
    def __init__(self, function: FuncOp, problem: Problem, names: list[str], seed: int) -> None:
        tensors, wanted = problem.tensors, [*problem.tensors, *problem.epilogue.scalars]
        if sorted(names) != sorted(wanted):
            raise ArgumentError(
                f"the function's problem needs 'buffers' to name {wanted}, but it has {names}"
            )
        for name, value in zip(names, function.body.block.args):
            if name not in tensors:
                needs, fits = "be an f32", value.type == f32
            else:
                tensor = tensors[name]
                needs = f"span {tensor.span} elements of {tensor.dtype}"
                fits = (types.dtype_of(value), elements_of(value)) == (tensor.dtype, tensor.span)
            if not fits:
                raise ArgumentError(f"the function's problem needs {name} to {needs}, but it is {value.type}")
        self._problem, self._result = problem, names.index(problem.result.name)
        self._before = make_arrays(problem, seed)
        self.arguments = [self._before[name] if name in tensors else TEST_SCALARS[name] for name in names]
        self.flops = counted_flops(problem)

    def judge(self, after: Mapping[int, Array], perf_config: str | None) -> Verdict:
        return verify(self._problem, self._before, after[self._result], TEST_SCALARS, perf_config)


class _EvaluatedTrial(Trial):
    """For IR that was written by hand: a GEMM on any views, or several ops in a row."""

    def __init__(self, function: FuncOp, seed: int) -> None:
        self._function = function
        generator = np.random.default_rng(seed)
        first_uses: dict[SSAValue, str] = {}
        for op in function.body.block.ops:
            first_uses = _uses(op) | first_uses
        self.arguments = [
            _draw(value, first_uses.get(value), generator) for value in function.body.block.args
        ]

    @np.errstate(all="ignore")
    def judge(self, after: Mapping[int, Array], perf_config: str | None) -> Verdict:
        if error := obstacle(self._function):
            raise IRError(self._function, f"cannot verify a function with no 'problem' attribute: {error}")
        names, tally = argument_names(self._function), Tally()
        expected = evaluate(self._function, self.arguments, "winograd" in (perf_config or ""))
        for position, (values, slack) in expected.items():
            got, wanted = after[position].astype(np.float64), values.astype(np.float64)
            same = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
            errors = np.where(same, 0, np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf))
            tally.add(names[position], {"element": None}, got, wanted, errors, slack)
        return tally.verdict()


def _uses(op: Operation) -> dict[SSAValue, str]:
    """For each buffer that an op touches: "read", "overwritten", or the name of an epilogue's input."""
    match op:
        case ConvOp():
            target = op.tensors[op.written]
        case ProductOp():
            target = op.c
        case FillOp() | TransferOp():
            target = op.target
        case _:
            return {}
    uses = {buffer_of(target): "overwritten"}
    for epilogue in chain_of(target):
        if isinstance(epilogue, EpilogueOp):
            uses |= {buffer_of(value): name for name, value in epilogue.inputs.items()}
            if "beta" in epilogue.inputs:
                uses[buffer_of(target)] = "read"
    return uses | {buffer_of(value): "read" for value in op.operands if value is not target}


def _draw(value: SSAValue, use: str | None, generator: np.random.Generator) -> Argument:
    if not isinstance(value.type, MemRefType):
        return TEST_SCALARS["beta" if use == "beta" else "alpha"]
    dtype, count = types.dtype_of(value), elements_of(value)
    if use == "overwritten":
        return poisoned(dtype, count)
    if dtype.is_integer:
        return generator.integers(-128, 128, count, numpy_type(dtype))
    return reference.round_to(generator.uniform(0.5 if use == "bn_variance" else -1, 1, count), dtype)
