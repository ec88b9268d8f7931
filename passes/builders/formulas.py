"""Turns a scalar formula into ops of the flat level, which work on all the lanes of a vector at once.

A kernel computes only with f32, i32 and conditions. A value of a narrow type travels widened, and each op
that gives such a type rounds its result to it and widens it again. An op that the flat level lacks is
rewritten as a formula of simpler ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from itertools import permutations
from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Operation, SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.flat import ConvertOp, SelectOp
from miopen_ir.dialect.flat_math import BitcastOp, CompareOp, MathOp, Relation
from miopen_ir.dialect.scalar import number_attribute, scalar_type
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import BOOL, Scalar, ScalarType, apply, compare, constant, select
from miopen_ir.passes.builders import integer_functions, math_functions
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.math_functions import SIGN_BIT, shift_right
from miopen_ir.passes.builders.rounding import with_quick_rounding
from miopen_ir.support.memo import memoized

_UNCHANGED_OPS: tuple[type[Operation], ...] = (
    *(arith.NegfOp, arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.DivfOp),
    *(arith.AddiOp, arith.SubiOp, arith.MuliOp, arith.AndIOp, arith.OrIOp, arith.XOrIOp),
)
_FLAT_OPS: dict[str, type[Operation]] = {
    **{op.name: op for op in _UNCHANGED_OPS},
    math_functions.SHIFT_LEFT: arith.ShLIOp,
    math_functions.SHIFT_RIGHT: arith.ShRSIOp,
    integer_functions.QUOTIENT: arith.DivSIOp,
    integer_functions.REMAINDER: arith.RemSIOp,
}
# The predicates of MLIR that mean what a comparison in C means.
_FLOAT_RELATIONS = dict(zip(("oeq", "une", "olt", "ole", "ogt", "oge"), Relation))
_INTEGER_RELATIONS = dict(zip(("eq", "ne", "slt", "sle", "sgt", "sge"), Relation))
_OPPOSITES = {"ueq": "one", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt", "uno": "ord"}

_TRUNCATE = "truncate"  # This is fptosi for a float that is known to fit an i32.
_LARGEST_F32_IN_I32 = 2**31 - 128


def build_formula(b: Builder, formula: Scalar, arguments: Sequence[SSAValue], lanes: int) -> SSAValue:
    """Builds the ops that compute `formula` on `lanes` lanes, and returns its value as f32, i32 or i1.

    Each argument is widened, as `Builder.load` gives it. It has `lanes` lanes, or one for them all.
    """
    return _FormulaBuilder(b, lanes).build(_with_shortcuts(formula), arguments)


@memoized
def _with_shortcuts(formula: Scalar) -> Scalar:
    formula = scalar.rewritten(with_quick_rounding(formula), _with_whole_silu)
    return scalar.rewritten(formula, _with_quick_sigmoid)


def _exponent_beside_one(node: Scalar) -> Scalar | None:
    """The `x` of `1 + exp(x)` in f32, or None if the node is something else."""
    if node.op == "arith.addf" and node.type is DType.F32:
        for power, one in permutations(node.operands):
            if power.op == "math.exp" and one.op == scalar.CONSTANT and one.detail == 1:
                return power.operands[0]
    return None


def _with_whole_silu(node: Scalar) -> Scalar:
    if node.op == "arith.divf":
        x, divisor = node.operands
        exponent = _exponent_beside_one(divisor)
        if exponent is not None and exponent.op == "arith.negf" and exponent.operands[0] is x:
            return math_functions.silu(x)
    return node


def _with_quick_sigmoid(node: Scalar) -> Scalar:
    if (exponent := _exponent_beside_one(node)) is not None:
        return math_functions.one_plus_exp(exponent)
    return node


def converted(b: Builder, value: SSAValue, dtype: DType) -> SSAValue:
    """`value` widened or rounded to `dtype`. Rounding what was just widened gives the original back."""
    if types.dtype_of(value) is dtype:
        return value
    widening = value.owner if types.dtype_of(value) is dtype.accumulator else None
    if isinstance(widening, ConvertOp) and types.dtype_of(widening.operand) is dtype:
        return widening.operand
    return b.value(ConvertOp(value, dtype), value.name_hint)


def rounded_through(b: Builder, value: SSAValue, dtype: DType) -> SSAValue:
    """An f32 or i32 value, rounded to `dtype` and widened again."""
    return converted(b, converted(b, value, dtype), dtype.accumulator)


class _FormulaBuilder:
    def __init__(self, b: Builder, lanes: int) -> None:
        self.b, self.lanes = b, lanes
        self._built: dict[Hashable, SSAValue] = {}
        self._constants: dict[SSAValue, Scalar] = {}

    def build(self, formula: Scalar, arguments: Sequence[SSAValue]) -> SSAValue:
        values: dict[Scalar, SSAValue] = {}
        for node in _nodes_of(formula):
            if node.op == scalar.ARGUMENT:
                values[node] = self.b.broadcast(arguments[int(node.detail or 0)], self.lanes)
                continue
            operands = [values[operand] for operand in node.operands]
            key = (node.op, node.type, repr(node.detail), *operands)
            if key not in self._built:
                self._built[key] = self._value(node, operands)
            values[node] = self._built[key]
        return values[formula]

    def _value(self, node: Scalar, operands: Sequence[SSAValue]) -> SSAValue:
        if node.op == scalar.CONSTANT:
            return self._constant(node)
        simpler = _simpler(node, tuple(map(self._stand_in, operands, range(len(operands)))))
        value = self._flat_op(node, operands) if simpler is None else self.build(simpler, operands)
        if isinstance(node.type, DType) and node.op not in ("arith.extf", scalar.SELECT):
            return rounded_through(self.b, value, node.type)
        return value

    def _constant(self, node: Scalar) -> SSAValue:
        if not isinstance(node.type, DType):
            zero = self.b.number(0, DType.I32, self.lanes)
            return self.b.value(CompareOp(Relation.EQ if node.detail else Relation.NE, zero, zero))
        rounded = _rounded(node)
        value = self.b.number(cast(float, rounded.detail), node.type.accumulator, self.lanes)
        self._constants[value] = rounded
        return value

    def _stand_in(self, value: SSAValue, position: int) -> Scalar:
        """How an operand appears in the formula that replaces its op: widened, and as a constant if it is."""
        return self._constants.get(value) or _argument(position, types.element_type(value.type))

    def _flat_op(self, node: Scalar, operands: Sequence[SSAValue]) -> SSAValue:
        b = self.b
        if node.op in _FLAT_OPS:
            return b.value(_FLAT_OPS[node.op].create(operands=operands, result_types=[operands[0].type]))
        if node.op in scalar.COMPARISONS:
            relations = _FLOAT_RELATIONS | _INTEGER_RELATIONS
            return b.value(CompareOp(relations[str(node.detail)], *operands))
        if node.op == scalar.SELECT:
            return b.value(SelectOp(*operands))
        if node.op == math_functions.MULTIPLY_ADD:
            return b.multiply_add(*operands)
        if node.op == math_functions.BITCAST:
            return b.value(BitcastOp(*operands))
        if node.op in ("arith.sitofp", _TRUNCATE):
            return b.value(ConvertOp(operands[0], DType.F32 if node.is_float else DType.I32))
        return b.value(MathOp(node.op.removeprefix("math."), *operands))


# A register tile builds one formula for each of its vectors. Scalars are compared by identity, so the
# functions below give the same ones each time, and what is derived from those is found in a cache too.
@memoized
def _nodes_of(formula: Scalar) -> tuple[Scalar, ...]:
    return tuple(scalar.nodes_of(formula))


@memoized
def _argument(position: int, element: Attribute) -> Scalar:
    return scalar.argument(position, scalar_type(element))


@memoized
def _rounded(node: Scalar) -> Scalar:
    """The constant `node`, rounded to its own type and widened."""
    assert isinstance(node.detail, int | float) and isinstance(node.type, DType)
    number = number_attribute(node.detail, node.type)
    assert isinstance(number, FloatAttr | IntegerAttr)
    return constant(number.value.data, node.type.accumulator)


@memoized
def _simpler(node: Scalar, operands: tuple[Scalar, ...]) -> Scalar | None:
    """The op of `node` as a formula over its widened operands, or None if the flat level has that op."""
    if node.op == "arith.shrui" and node.type is DType.I8:
        return apply("arith.shrsi", _unsigned(operands[0], node.type), operands[1])
    if node.op in _REWRITES:
        return _REWRITES[node.op](*operands)
    if node.op == "arith.cmpf":
        return _float_comparison(str(node.detail), *operands)
    if node.op == "arith.cmpi":
        return _integer_comparison(str(node.detail), *operands)
    if node.op in scalar.CONVERSIONS:
        return _conversion(node, operands[0])
    if node.op == scalar.SELECT and node.type == BOOL:
        condition, chosen, other = operands
        return _either(_both(condition, chosen), _both(_not(condition), other))
    return None


def _both(left: Scalar, right: Scalar) -> Scalar:
    return apply("arith.andi", left, right)


def _either(left: Scalar, right: Scalar) -> Scalar:
    return apply("arith.ori", left, right)


def _not(condition: Scalar) -> Scalar:
    return apply("arith.xori", condition, True)


def _is_number(x: Scalar) -> bool:
    """Whether `x` is a constant other than NaN."""
    return x.op == scalar.CONSTANT and not math.isnan(float(x.detail or 0))


def _extreme_or_nan(loses: str, left: Scalar, right: Scalar) -> Scalar:
    """The maximum or minimum, which is NaN if either is. `loses` is the predicate that rules `left` out."""
    if _is_number(left):
        left, right = right, left
    takes_right = compare(loses, left, right)
    if not _is_number(right):
        takes_right = _either(takes_right, compare("une", right, right))
    return select(takes_right, right, left)


def _extreme_number(loses: str, left: Scalar, right: Scalar) -> Scalar:
    """The maximum or minimum, which is NaN only if both are."""
    if _is_number(right):
        return select(compare("ogt" if loses == "olt" else "olt", left, right), left, right)
    return select(_either(compare(loses, left, right), compare("une", left, left)), right, left)


_REWRITES: dict[str, Callable[..., Scalar]] = {
    "arith.maximumf": lambda x, y: _extreme_or_nan("olt", x, y),
    "arith.minimumf": lambda x, y: _extreme_or_nan("ogt", x, y),
    "arith.maxnumf": lambda x, y: _extreme_number("olt", x, y),
    "arith.minnumf": lambda x, y: _extreme_number("ogt", x, y),
    **integer_functions.FUNCTIONS,
    **math_functions.FUNCTIONS,
}


def _float_comparison(predicate: str, left: Scalar, right: Scalar) -> Scalar | None:
    if predicate in _FLOAT_RELATIONS:
        return None
    if predicate in _OPPOSITES:
        return _not(compare(_OPPOSITES[predicate], left, right))
    if predicate == "one":
        return _either(compare("olt", left, right), compare("ogt", left, right))
    if predicate == "ord":
        return _both(compare("oeq", left, left), compare("oeq", right, right))
    return constant(predicate == "true", BOOL)


def _integer_comparison(predicate: str, left: Scalar, right: Scalar) -> Scalar | None:
    if left.type == BOOL:
        return compare(predicate, _signed(left), _signed(right))
    if predicate in _INTEGER_RELATIONS:
        return None
    # Flipping the sign bits turns the unsigned order into the signed one, for a widened i8 too.
    return compare("s" + predicate[1:], *(apply("arith.xori", x, SIGN_BIT) for x in (left, right)))


def _signed(x: Scalar) -> Scalar:
    """As a signed number, a condition that holds is -1."""
    return select(x, constant(-1, DType.I32), 0) if x.type == BOOL else x


def _unsigned(x: Scalar, type: ScalarType) -> Scalar:
    """An i1, or a widened byte, as an unsigned number."""
    if type is DType.U8:
        return x
    return select(x, constant(1, DType.I32), 0) if type == BOOL else apply("arith.andi", x, 0xFF)


def _conversion(node: Scalar, x: Scalar) -> Scalar | None:
    """What a conversion of `x` has to do before its result is rounded to its type, as that of any op is."""
    op, source, target = node.op, node.operands[0].type, node.type
    if source is DType.U8 and op in ("arith.extsi", "arith.sitofp"):
        x = scalar.convert(scalar.convert(x, DType.I8), DType.I32)
        return scalar.convert(x, DType.F32) if node.is_float else x
    if op == "arith.sitofp":
        return scalar.convert(_signed(x), DType.F32) if source == BOOL else None
    if op == "arith.uitofp" and source is DType.I32:
        high, low = (apply("arith.andi", half, 0xFFFF) for half in (shift_right(x, 16), x))
        return scalar.convert(high, DType.F32) * 2**16 + scalar.convert(low, DType.F32)
    if op == "arith.uitofp":
        return scalar.convert(_unsigned(x, source), DType.F32)
    if op == "arith.extui":
        return _unsigned(x, source)
    if op == "arith.extsi":
        return _signed(x)
    if op in ("arith.fptosi", "arith.fptoui"):
        x = _saturated(x, *scalar.saturation_limits(node))
    return compare("ne", apply("arith.andi", x, 1), 0) if target == BOOL else x


def _saturated(x: Scalar, least: int, greatest: int) -> Scalar:
    """Rounds toward zero. A float outside the range gives the nearer end, and NaN gives 0."""
    number = select(compare("oeq", x, x), x, 0)
    inside = scalar.minimum(scalar.maximum(number, least), min(greatest, _LARGEST_F32_IN_I32))
    whole = Scalar(_TRUNCATE, DType.I32, (inside,))
    if greatest <= _LARGEST_F32_IN_I32:
        return whole
    return select(compare("oge", x, greatest + 1), greatest, whole)
