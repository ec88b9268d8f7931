"""The problem that one op computes, as the text under which the tuner files its record."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from xdsl.ir import SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import PROBLEM
from miopen_ir.dialect.build import problem_of
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.function import enclosing_function
from miopen_ir.dialect.fused import FusedEpilogueOp
from miopen_ir.dialect.gemm import GemmOp, WholeProductOp
from miopen_ir.dialect.views import CastOp, EpilogueOp, chain_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import GemmProblem, Problem
from miopen_ir.model.problem_text import layer_text, problem_from_text, problem_to_text, tuning_texts
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.passes.analysis.traits import Gemm


def problem_texts(op: ConvOp | WholeProductOp) -> Iterator[str]:
    """The texts to look up for `op`, the most exact one first.

    If the function states its problem, that is used. Otherwise the problem is read off the op, and spelled
    in up to three ways:

    1. as a layer with its fused ops, which is how the tuner files an op of a whole program;
    2. with its epilogue, if a problem can state that;
    3. without it, since an epilogue hardly changes the best tiles.
    """
    if stated := plain(PROBLEM.of(enclosing_function(op))):
        yield stated
        with suppress(ArgumentError):  # The text is only a key here, and need not be readable.
            yield from tuning_texts(problem_from_text(stated))[1:]
        return
    result = op.tensors[op.written] if isinstance(op, ConvOp) else op.c
    problem = None
    with suppress(ArgumentError):  # An op can mix types and layouts in ways that no problem does.
        problem = _convolution(op) if isinstance(op, ConvOp) else _product(op)
    with suppress(ArgumentError):
        # A layer whose operands lie in memory as no problem's do is known by its sizes alone.
        described = problem or (op.geometry() if isinstance(op, ConvOp) else _bare_product(op))
        yield layer_text(described, _fused_ops(result))
    if problem is None:
        return
    for view in chain_of(result):
        if isinstance(view, EpilogueOp):
            with suppress(ArgumentError):
                yield problem_to_text(replace(problem, epilogue=view.epilogue))
    yield problem_to_text(problem)


def _bare_product(op: WholeProductOp) -> GemmProblem:
    sizes = op.sizes
    return GemmProblem(m=sizes["m"], n=sizes["n"], k=sizes["k"], batch=sizes["g"], dtype=types.dtype_of(op.a))


def _fused_ops(result: SSAValue) -> Iterator[str]:
    """The names of what is done to each element of `result` as it is written, without their dialects."""
    for view in chain_of(result):
        if isinstance(view, EpilogueOp):
            yield from view.inputs
        elif isinstance(view, FusedEpilogueOp):
            computing = (op for op in view.body.ops if op.operands and op.results)
            yield from (op.name.partition(".")[2] for op in computing)


def _convolution(op: ConvOp) -> Problem | None:
    casts = {
        f"{name}_cast": view.owner.dtype
        for name, view in op.tensors.items()
        if isinstance(view.owner, CastOp)
    }
    problem = problem_of(op)
    return None if problem is None else replace(problem, **casts)  # type: ignore[arg-type]


def _product(op: WholeProductOp) -> Problem | None:
    """A GEMM is a problem if each operand is a strided matrix, with no padding and no merged dimensions."""
    if not isinstance(op, GemmOp) or op.matrices or is_dynamic(*op.sizes.values()):
        return None
    operands = Gemm.of(op).operands
    walks = [walk for found in operands.values() for walk in found.walks.values()]
    if any(walk.checked or not walk.is_straight for walk in walks):
        return None
    problem = _bare_product(op)
    return problem.with_strides(
        {
            role: [found.walks[axis].stride for axis in problem.tensors[role].dims]
            for role, found in operands.items()
        }
    )
