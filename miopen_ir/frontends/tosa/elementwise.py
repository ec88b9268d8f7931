"""TOSA's elementwise ops. Their operands broadcast along dimensions of size 1."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from xdsl.ir import Operation

from miopen_ir.dialect import types
from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.scalar import scalar_type
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing.importer import Handler, Importer, Value
from miopen_ir.frontends.importing.loop_nest import nest_over
from miopen_ir.frontends.tosa.operands import ignores_nan, number, numbers, require_no_zero_points
from miopen_ir.model import activations, scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Operand, Scalar, ScalarType


def _compare(relation: str, left: Scalar, right: Scalar) -> Scalar:
    prefix = "o" if left.is_float else "" if relation == "eq" else "s"
    return scalar.compare(prefix + relation, left, right)


_UNARY: dict[str, Callable[..., Scalar]] = {
    **{
        name: partial(scalar.apply, f"math.{name}")
        for name in ["ceil", "cos", "erf", "exp", "floor", "log", "rsqrt", "sin", "tanh"]
    },
    "abs": lambda x: scalar.apply("math.absf" if x.is_float else "math.absi", x),
    "reciprocal": lambda x: 1 / x,
    "sigmoid": activations.sigmoid,
    "logical_not": lambda x: scalar.apply("arith.xori", x, True),
    "bitwise_not": lambda x: scalar.apply("arith.xori", x, -1),
}
_BINARY: dict[str, Callable[..., Scalar]] = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "pow": partial(scalar.apply, "math.powf"),
    **dict.fromkeys(("intdiv", "int_div"), partial(scalar.apply, "arith.divsi")),
    "logical_left_shift": partial(scalar.apply, "arith.shli"),
    "logical_right_shift": partial(scalar.apply, "arith.shrui"),
    "equal": partial(_compare, "eq"),
    "greater": partial(_compare, "gt"),
    "greater_equal": partial(_compare, "ge"),
    **{
        f"{kind}_{name}": partial(scalar.apply, f"arith.{name}i")
        for kind in ("logical", "bitwise")
        for name in ("and", "or", "xor")
    },
}


def _applied(importer: Importer, op: Operation, function: Callable[..., Scalar], count: int) -> Value:
    """Applies `function` to the first `count` operands."""
    if len(op.operands) < count:
        raise ArgumentError(f"it needs {count} operands")
    nest = nest_over(importer, [importer.value(operand) for operand in op.operands[:count]])
    result = function(*(nest.formula(nest.operand(operand)) for operand in op.operands[:count]))
    return nest.collect(result)


def _result_type(op: Operation) -> ScalarType:
    return scalar_type(types.element_type(op.results[0].type))


def _extreme(op: Operation, combiner: Combiner, left: Scalar, right: Operand) -> Scalar:
    if left.is_float and ignores_nan(op):
        return scalar.apply(f"arith.{combiner}numf", left, right)
    return (scalar.maximum if combiner is Combiner.MAX else scalar.minimum)(left, right)


def _maximum_or_minimum(importer: Importer, op: Operation, combiner: Combiner) -> Value:
    return _applied(importer, op, partial(_extreme, op, combiner), 2)


def _clamp(importer: Importer, op: Operation) -> Value:
    older = "fp" if scalar.is_float(_result_type(op)) else "int"
    low, high = number(op, "min_val", f"min_{older}"), number(op, "max_val", f"max_{older}")
    if isinstance(type := _result_type(op), DType):  # The older attributes are wider than the result.
        low, high = max(low, Combiner.MAX.identity(type)), min(high, Combiner.MIN.identity(type))
    return _applied(
        importer, op, lambda x: _extreme(op, Combiner.MIN, _extreme(op, Combiner.MAX, x, low), high), 1
    )


def _mul(importer: Importer, op: Operation) -> Value:
    has_shift = len(op.operands) > 2 or op.get_attr_or_prop("shift") is not None
    if has_shift and any(numbers(importer, op, 2, "shift")):
        raise ArgumentError("its shift must be 0")
    type = _result_type(op)
    return _applied(importer, op, lambda x, y: scalar.convert(x, type) * scalar.convert(y, type), 2)


def _negate(importer: Importer, op: Operation) -> Value:
    """The negative of the lowest integer saturates."""
    require_no_zero_points(importer, op, 1)

    def negated(x: Scalar) -> Scalar:
        return -scalar.maximum(x, -Combiner.MIN.identity(DType.I8)) if x.type is DType.I8 else -x

    return _applied(importer, op, negated, 1)


def _arithmetic_right_shift(importer: Importer, op: Operation) -> Value:
    """With `round`, the last bit that was shifted out is added."""

    def shifted(x: Scalar, count: Scalar) -> Scalar:
        result = scalar.apply("arith.shrsi", x, count)
        if not number(op, "round"):
            return result
        last_bit = scalar.apply("arith.andi", scalar.apply("arith.shrsi", x, count - 1), 1)
        return result + scalar.select(scalar.compare("sgt", count, 0), last_bit, 0)

    return _applied(importer, op, shifted, 2)


def _cast(importer: Importer, op: Operation) -> Value:
    """A float becomes the nearest integer, with ties to even, and saturates."""
    type = _result_type(op)

    def cast(x: Scalar) -> Scalar:
        if not (x.is_float and isinstance(type, DType) and type.is_integer):
            return scalar.convert(x, type)
        lowest, highest = Combiner.MAX.identity(type), Combiner.MIN.identity(type)
        nearest = scalar.maximum(scalar.apply("math.roundeven", scalar.convert(x, DType.F32)), lowest)
        return scalar.select(scalar.compare("oge", nearest, -lowest), highest, scalar.convert(nearest, type))

    return _applied(importer, op, cast, 1)


HANDLERS: dict[str, Handler] = {
    **{f"tosa.{name}": partial(_applied, function=function, count=1) for name, function in _UNARY.items()},
    **{f"tosa.{name}": partial(_applied, function=function, count=2) for name, function in _BINARY.items()},
    "tosa.select": partial(_applied, function=scalar.select, count=3),
    "tosa.maximum": partial(_maximum_or_minimum, combiner=Combiner.MAX),
    "tosa.minimum": partial(_maximum_or_minimum, combiner=Combiner.MIN),
    "tosa.clamp": _clamp,
    "tosa.mul": _mul,
    "tosa.negate": _negate,
    "tosa.arithmetic_right_shift": _arithmetic_right_shift,
    "tosa.cast": _cast,
}
