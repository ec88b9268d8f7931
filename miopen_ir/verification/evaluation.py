"""Evaluates a function with NumPy and no device, from the tensor level down to gridwise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, TensorType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from miopen_ir.dialect import tensor, types
from miopen_ir.dialect.constants import constant_array
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.fused import Combiner, FillValueOp, FusedEpilogueOp, MapOp, ReductionOp
from miopen_ir.dialect.gemm import CopyOp, FillOp, GemmOp, GridwiseGemmOp, ReduceOp, ScratchOp, WholeProductOp
from miopen_ir.dialect.matrices import Matrix, get_matrix
from miopen_ir.dialect.views import CastOp, EpilogueOp, SplatOp, TransformOp
from miopen_ir.dialect.words import WordsOp
from miopen_ir.errors import IRError
from miopen_ir.instructions import instruction_named
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Tensor
from miopen_ir.model.problem import ConvProblem, GemmProblem
from miopen_ir.model.scalar import Scalar
from miopen_ir.verification import reference, sums
from miopen_ir.verification.arrays import Argument, poisoned
from miopen_ir.verification.bounds import UNIT_ROUNDOFF, Bounded, exactly, rounded_to
from miopen_ir.verification.formulas import evaluate_formula
from miopen_ir.verification.ir_views import Memory, view_of_tensor
from miopen_ir.verification.reference import Array
from miopen_ir.verification.signature import Parameter, constant_buffers, parameters_of, with_constants
from miopen_ir.verification.words import unpacked

MAX_VIEW_ELEMENTS = 2**26  # A view is expanded in memory, at some 40 bytes an element.
# Winograd's matrices were rounded to f32, and applying one to the rows and the columns rounds a few times.
_MATRIX_ROUNDINGS = 4

_COMPUTING: tuple[type[Operation], ...] = (
    ConvOp,
    GemmOp,
    GridwiseGemmOp,
    FillOp,
    CopyOp,
    ReduceOp,
    MapOp,
    ReductionOp,
    *tensor.TENSOR_OPS,
)
_VIEWS = (TransformOp, CastOp, EpilogueOp, FusedEpilogueOp, FillValueOp, WordsOp)
_PASSIVE = (*_VIEWS, SplatOp, ScratchOp, ConstantOp, ReturnOp)


class Evaluated(NamedTuple):
    """One flat buffer after a function. `written` marks the elements that the function stored."""

    values: Array
    slack: Array
    written: Array


def obstacle(function: FuncOp) -> IRError | None:
    """Why NumPy cannot evaluate this function, or None if it can."""
    if len(function.body.blocks) > 1:
        return IRError(function, "NumPy evaluates only a function of one block")
    for op in function.body.block.ops:
        if not isinstance(op, _COMPUTING + _PASSIVE):
            return IRError(op, f"{op.name} is below the gridwise level, where NumPy's evaluation ends")
        for view in (*op.operands, *op.results) if isinstance(op, _COMPUTING) else ():
            if not types.is_static(view) or prod(types.shape_of(view)) > MAX_VIEW_ELEMENTS:
                return IRError(op, f"NumPy evaluates static views of up to 2**26 elements, not {view.type}")
    return None


def evaluate(function: FuncOp, arguments: Sequence[Argument], winograd: bool = False) -> dict[int, Evaluated]:
    """Run the function on a value for each of its parameters (see `signature.py`), which stay unchanged.

    Returns the flat buffer of each parameter that is no scalar, by its position. With `winograd`, the slack
    allows for a device that computes the 3x3 convolutions that way.
    """
    evaluator = Evaluator(function, arguments)
    for op in function.body.block.ops:
        evaluator.run(op, winograd)
    return evaluator.buffers()


class Evaluator:
    """Runs a function's ops, one call for each. Buffers live in `memory`, and tensors in `tensors`.

    A tensor is dropped after its last use, so that a deep network fits in memory.
    """

    def __init__(self, function: FuncOp, arguments: Sequence[Argument]) -> None:
        if error := obstacle(function):
            raise error
        self.memory = Memory()
        self.tensors: dict[SSAValue, Bounded] = {}
        self._function, self._arguments, self._winograd = function, arguments, False
        block = function.body.block
        self._last_user = {value: op for op in block.ops for value in op.operands}
        for value, argument in zip(block.args, with_constants(arguments, constant_buffers(function))):
            if not isinstance(argument, np.ndarray):
                self.memory.scalars[value] = argument
            elif isinstance(value.type, TensorType):
                self._define(value, exactly(Parameter.of(value).view(argument)))
            else:
                self.memory.add(value, argument)

    def buffers(self) -> dict[int, Evaluated]:
        """Each parameter's flat buffer, once all ops have run."""
        after = {}
        for position, parameter in enumerate(parameters_of(self._function)):
            value = parameter.value
            if parameter.is_result:
                if value not in self.tensors:
                    raise IRError(
                        self._function, f"NumPy evaluates results that are tensors, not {value.type}"
                    )
                values, slack = (part.reshape(-1) for part in self.tensors[value])
                stored = reference.round_to(values, parameter.dtype)
                after[position] = Evaluated(stored, slack, np.ones(values.shape, bool))
            elif value in self.memory.buffers:
                after[position] = Evaluated(*self.memory.buffers[value], self.memory.written[value])
            elif isinstance(given := self._arguments[position], np.ndarray):
                after[position] = Evaluated(given, np.zeros(given.shape), np.zeros(given.shape, bool))
        return after

    @np.errstate(all="ignore")
    def run(self, op: Operation, winograd: bool = False) -> None:
        self._winograd = winograd
        self._compute(op)
        for value in () if isinstance(op, ReturnOp) else op.operands:
            if self._last_user[value] is op:
                self.tensors.pop(value, None)

    def _compute(self, op: Operation) -> None:
        memory = self.memory
        match op:
            case ConstantOp(value=FloatAttr() | IntegerAttr() as number):
                memory.scalars[op.result] = number.value.data
            case ConstantOp() if (array := constant_array(op.result)) is not None:
                self._define(op.result, exactly(array))
            case ScratchOp():
                scratch = Parameter.of(op.result)
                memory.add(op.result, poisoned(scratch.dtype, scratch.elements))
            case tensor.TensorLoadOp():
                self._define(op.result, memory.read(op.source))
            case tensor.TensorStoreOp():
                memory.write(op.target, self.tensors[op.value])
            case tensor.TensorViewOp():
                self._define(op.result, view_of_tensor(self.tensors[op.source], op.layers, op.fill_value))
            case tensor.StoredTensorOp():
                self._define(op.result, rounded_to(self._tensor_result(op), types.dtype_of(op.result)))
            case ConvOp():
                self._convolve(op)
            case WholeProductOp():
                self._multiply(op)
            case FillOp():
                memory.write(op.target, exactly(0))
            case CopyOp():
                memory.write(op.target, _through_matrix(memory.read(op.source), get_matrix(op)))
            case ReduceOp():
                parts = memory.read(op.source)
                memory.write(op.target, sums.combine(Combiner.SUM, parts, (0,), types.dtype_of(op.source)))
            case MapOp():
                sources = [memory.read(source) for source in op.sources]
                memory.write(op.target, evaluate_formula(op.formula, sources, types.shape_of(op.target)))
            case ReductionOp():
                sources = [memory.read(source) for source in op.sources]
                memory.write(op.target, _reduce(op.combiner, op.formula, sources, op.target))

    def _define(self, value: SSAValue, found: Bounded) -> None:
        self.tensors[value] = Bounded(*(np.broadcast_to(part, types.shape_of(value)) for part in found))

    def _tensor_result(self, op: tensor.StoredTensorOp) -> Bounded:
        """The op's result, before it is rounded to its type."""
        operands, shape = [self.tensors[value] for value in op.operands], types.shape_of(op.result)
        match op:
            case tensor.TensorConcatOp():
                values, slack = zip(*operands)
                axis = op.axis.value.data
                return Bounded(np.concatenate(values, axis), np.concatenate(slack, axis))
            case tensor.TensorMapOp():
                return evaluate_formula(op.formula, operands, shape)
            case tensor.TensorReduceOp():
                return _reduce(op.combiner, op.formula, operands, op.result)
            case tensor.TensorMatmulOp():
                return _matrix_product(*operands, dtype=types.dtype_of(op.a))
        assert isinstance(op, tensor.TensorConvOp)
        problem = op.problem()
        grouped = {
            name: _reshaped(operand, problem.grouped_shape(name))
            for name, operand in zip(("input", "filter"), operands)
        }
        return _reshaped(sums.multiply(problem, grouped, self._may_use_winograd(problem)), shape)

    def _may_use_winograd(self, problem: ConvProblem) -> bool:
        return self._winograd and problem.filter_size == (3, 3)

    def _multiply(self, op: WholeProductOp) -> None:
        a = _through_matrix(self.memory.read(op.a), op.matrices.get("a"))
        b = _through_matrix(self.memory.read(op.b), op.matrices.get("b"))
        dtype = types.dtype_of(op.a)
        if op.instruction is not None:
            dtype, a, b = _from_words(op, op.instruction.data, a, b)
        a_by_rows = Bounded(a.values.swapaxes(1, 2), a.slack.swapaxes(1, 2))  # The IR's A is G x K x M.
        product = _matrix_product(a_by_rows, b, dtype=dtype)
        self.memory.write(op.c, _through_matrix(product, op.matrices.get("c")))

    def _convolve(self, op: ConvOp) -> None:
        problem = replace(op.geometry(), gemm_id=plain(op.gemm_id))
        operands = {}
        for name in problem.operand_names:
            found = self.memory.read(op.tensors[name])
            operands[name] = Bounded(*(to_logical_order(part, op, problem.tensors[name]) for part in found))
        result = sums.multiply(problem, operands, self._may_use_winograd(problem))
        result = Bounded(*(_to_stored_order(part, op, problem.result) for part in result))
        pixels = reference.written_pixels(problem)
        only = None if pixels is None else _to_stored_order(pixels, op, problem.result)
        self.memory.write(op.tensors[op.written], result, only)


def _from_words(op: WholeProductOp, name: str, a: Bounded, b: Bounded) -> tuple[DType, Bounded, Bounded]:
    """The type of the values that the instruction `name` multiplies, and those of A and of B."""
    row = instruction_named(name)
    first, second = (b, a) if op.swapped else (a, b)
    first = unpacked(first, row.a, row.k_pack, bool(op.flipped))
    second = unpacked(second, row.b, row.k_pack, flipped=False)
    return (row.a.dtype, second, first) if op.swapped else (row.a.dtype, first, second)


def _reduce(combiner: Combiner, term: Scalar, sources: Sequence[Bounded], result: SSAValue) -> Bounded:
    """Combine the formula `term` over those last dimensions of the sources that `result` lacks."""
    shape = sources[0].values.shape
    axes = tuple(range(len(types.shape_of(result)), len(shape)))
    return sums.combine(combiner, evaluate_formula(term, sources, shape), axes, types.dtype_of(result))


def _matrix_product(a: Bounded, b: Bounded, *, dtype: DType) -> Bounded:
    """G x M x K by G x K x N."""
    (batch, m, k), n = a.values.shape, b.values.shape[2]
    return sums.multiply(
        GemmProblem(batch=batch, m=m, n=n, k=k, dtype=dtype), {"a": a, "b": b}, winograd=False
    )


def _reshaped(found: Bounded, shape: tuple[int, ...]) -> Bounded:
    return Bounded(found.values.reshape(shape), found.slack.reshape(shape))


def _through_matrix(planes: Bounded, matrix: Matrix | None) -> Bounded:
    """Apply one of Winograd's matrices to the rows and the columns of the square that the planes form."""
    if matrix is None:
        return planes
    both = np.kron(matrix, matrix)
    uncertain = planes.slack + _MATRIX_ROUNDINGS * UNIT_ROUNDOFF * np.abs(planes.values)
    return Bounded(np.tensordot(both, planes.values, 1), np.tensordot(np.abs(both), uncertain, 1))


def to_logical_order(array: Array, op: ConvOp, logical: Tensor) -> Array:
    """From the order in which the op's layout lists an operand's dimensions, to the reference's."""
    letters = [name[0] for name in op.dimension_names(logical.name)]
    array = array.transpose([letters.index(dim) for dim in logical.dims if dim in letters])
    if "g" not in letters:
        array = np.expand_dims(array, logical.dims.index("g"))
    # With output padding, the op's output can end before the last window.
    return np.pad(array, [(0, full - size) for full, size in zip(logical.shape, array.shape)])


def _to_stored_order(array: Array, op: ConvOp, logical: Tensor) -> Array:
    """The reverse of `to_logical_order`, for the tensor that the op writes."""
    letters = [name[0] for name in op.dimension_names(op.written)]
    sizes = dict(zip(letters, types.shape_of(op.tensors[op.written])))
    part = tuple(slice(sizes[dim]) if dim in sizes else 0 for dim in logical.dims)
    remaining = [dim for dim in logical.dims if dim in sizes]
    return np.broadcast_to(array, logical.shape)[part].transpose([remaining.index(dim) for dim in letters])
