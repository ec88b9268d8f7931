"""Evaluates a function with NumPy and no device, from the convolution level down to gridwise."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import FloatAttr, MemRefType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.gemm import CopyOp, FillOp, GemmOp, GridwiseGemmOp, ProductOp, ReduceOp, ScratchOp
from miopen_ir.dialect.matrices import Matrix, get_matrix
from miopen_ir.dialect.views import CastOp, EpilogueOp, SplatOp, TransformOp
from miopen_ir.errors import IRError
from miopen_ir.model.layout import span
from miopen_ir.model.problem import GemmProblem, Problem
from miopen_ir.verification import reference
from miopen_ir.verification.arrays import Argument, poisoned
from miopen_ir.verification.bounds import UNIT_ROUNDOFF, Bounded, bounded_sums
from miopen_ir.verification.ir_views import Memory
from miopen_ir.verification.reference import Array

MAX_VIEW_ELEMENTS = 2**26  # views are expanded in memory, at some 40 bytes an element

_COMPUTING = (ConvOp, GemmOp, GridwiseGemmOp, FillOp, CopyOp, ReduceOp)
_PASSIVE = (TransformOp, CastOp, EpilogueOp, SplatOp, ScratchOp, ConstantOp, ReturnOp)


def obstacle(function: FuncOp) -> IRError | None:
    """Why NumPy cannot evaluate this function, if it cannot."""
    for op in function.body.walk():
        if not isinstance(op, _COMPUTING + _PASSIVE):
            return IRError(op, f"{op.name} is below the gridwise level, where NumPy's evaluation ends")
        for view in op.operands if isinstance(op, _COMPUTING) else ():
            if not types.is_static(view) or prod(types.shape_of(view)) > MAX_VIEW_ELEMENTS:
                return IRError(op, f"NumPy evaluates static views of up to 2**26 elements, not {view.type}")
    return None


def elements_of(buffer: SSAValue) -> int:
    return span(types.shape_of(buffer), *types.strides_of(buffer))


@np.errstate(all="ignore")
def evaluate(function: FuncOp, arguments: Sequence[Argument], winograd: bool = False) -> dict[int, Bounded]:
    """Each flat buffer after the function, by its argument's position. `arguments` stay as they are.

    With `winograd`, the slack allows for a device that computes the convolution ops that way.
    """
    if error := obstacle(function):
        raise error
    parameters = function.body.block.args
    memory = Memory(dict(zip(parameters, arguments)))
    for op in function.body.block.ops:
        match op:
            case ConstantOp(value=FloatAttr() as constant):
                memory.scalars[op.result] = constant.value.data
            case ScratchOp():
                memory.add(op.result, poisoned(types.dtype_of(op.result), elements_of(op.result)))
            case ConvOp():
                _convolve(op, memory, winograd)
            case ProductOp():
                _multiply(op, memory)
            case FillOp():
                memory.write(op.target, Bounded(np.zeros(()), np.zeros(())))
            case CopyOp():
                memory.write(op.target, _transformed(memory.read(op.source), get_matrix(op)))
            case ReduceOp():
                values, slack = memory.read(op.source)
                roundings = 0 if types.dtype_of(op.source).is_integer else len(values)
                slack = slack + roundings * UNIT_ROUNDOFF * np.abs(values)
                memory.write(op.target, Bounded(values.sum(axis=0), slack.sum(axis=0)))
    return {value.index: memory.buffers[value] for value in parameters if isinstance(value.type, MemRefType)}


def _multiply(op: ProductOp, memory: Memory) -> None:
    size = op.sizes
    problem = GemmProblem(batch=size["g"], m=size["m"], n=size["n"], k=size["k"], dtype=types.dtype_of(op.a))
    a, b = (_transformed(memory.read(getattr(op, role)), op.matrices.get(role)) for role in "ab")
    a = Bounded(*(part.swapaxes(1, 2) for part in a))
    memory.write(op.c, _transformed(_product(problem, {"a": a, "b": b}, False), op.matrices.get("c")))


def _transformed(planes: Bounded, matrix: Matrix | None) -> Bounded:
    """The matrix applied to the rows and the columns of the square that the planes form."""
    if matrix is None:
        return planes
    both = np.kron(matrix, matrix)
    # Each of the two passes rounds a few times, and the matrices were rounded too.
    uncertain = planes.slack + 4 * UNIT_ROUNDOFF * np.abs(planes.values)
    return Bounded(np.tensordot(both, planes.values, 1), np.tensordot(np.abs(both), uncertain, 1))


def _convolve(op: ConvOp, memory: Memory, winograd: bool) -> None:
    problem = replace(op.geometry(), gemm_id=plain(op.gemm_id))

    def logical(name: str, array: Array) -> Array:
        tensor, letters = problem.tensors[name], [dim[0] for dim in op.dimension_names(name)]
        array = array.transpose([letters.index(dim) for dim in tensor.dims if dim in letters])
        array = array if "g" in letters else np.expand_dims(array, tensor.dims.index("g"))
        # With output padding, the op's output can end before the last window.
        return np.pad(array, [(0, full - size) for full, size in zip(tensor.shape, array.shape)])

    def stored(array: Array) -> Array:
        tensor, letters = problem.result, [dim[0] for dim in op.dimension_names(op.written)]
        size = dict(zip(letters, types.shape_of(op.tensors[op.written])))
        array = np.broadcast_to(array, tensor.shape)[
            tuple(slice(size[d]) if d in size else 0 for d in tensor.dims)
        ]
        return array.transpose(
            [[dim for dim in tensor.dims if dim in size].index(letter) for letter in letters]
        )

    operands = {
        name: Bounded(*(logical(name, part) for part in memory.read(op.tensors[name])))
        for name in problem.operand_names
    }
    result, written = _product(problem, operands, winograd), reference.written_pixels(problem)
    memory.write(
        op.tensors[op.written], Bounded(*map(stored, result)), written if written is None else stored(written)
    )


def _product(problem: Problem, operands: Mapping[str, Bounded], winograd: bool) -> Bounded:
    values, slack = np.empty(problem.result.shape), np.empty(problem.result.shape)
    exact = {name: operand.values for name, operand in operands.items()}
    for index, sums in bounded_sums(problem, exact, winograd, problem.dtype.is_integer):
        values[index], slack[index] = sums
    # What an earlier op left uncertain in one operand is multiplied by the other.
    for name, operand in operands.items():
        if operand.slack.any():
            largest = {other: np.abs(found.values) + found.slack for other, found in operands.items()}
            for index, carried in reference.sum_blocks(problem, largest | {name: operand.slack}):
                slack[index] += carried
    return Bounded(values, slack)
