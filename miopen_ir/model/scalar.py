"""Scalar formulas as plain values. An epilogue, a map and a reduction each apply one to every element.

    x, bias = argument(0, DType.F32), argument(1, DType.F32)
    relu = maximum(x + bias, 0)

Each node is one op of MLIR's `arith` or `math` dialect, and means what MLIR says. In the IR a formula is a
region of those ops; `dialect/scalar.py` converts between the two.

The integers of `arith` have no sign, so a u8 is only ever converted. Any other op is applied to it as an i32.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Final, Literal

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType

BOOL: Final = "i1"
"""The type of a comparison. It exists only inside a formula: no buffer holds it."""

ScalarType = DType | Literal["i1"]

ARGUMENT, CONSTANT, SELECT = "argument", "arith.constant", "arith.select"


def _named(dialect: str, names: str, operands: int) -> dict[str, int]:
    return {f"{dialect}.{name}": operands for name in names.split()}


# These ops give a result of their operands' type. The number says how many operands each takes.
FLOAT_OPS = (
    _named("arith", "negf", 1)
    | _named("arith", "addf subf mulf divf maximumf minimumf maxnumf minnumf", 2)
    | _named("math", "absf floor ceil round roundeven trunc sqrt rsqrt exp exp2 expm1 erf tanh", 1)
    | _named("math", "log log2 log10 log1p sin cos tan asin acos atan sinh cosh asinh acosh atanh", 1)
    | _named("math", "powf copysign", 2)
    | _named("math", "fma", 3)
)
# MLIR leaves two cases undefined. Here a division by 0 gives 0, and a shift's count is taken modulo 32.
INTEGER_OPS = (
    _named("arith", "addi subi muli divsi remsi maxsi minsi maxui minui", 2)
    | _named("arith", "shli shrsi shrui", 2)
    | _named("math", "absi", 1)
)
BITWISE_OPS = _named("arith", "andi ori xori", 2)
COMPARISONS = _named("arith", "cmpf cmpi", 2)
CONVERSIONS = _named("arith", "extf truncf extsi extui trunci sitofp uitofp fptosi fptoui", 1)
OPS = FLOAT_OPS | INTEGER_OPS | BITWISE_OPS | COMPARISONS | CONVERSIONS | {SELECT: 3}


@dataclass(frozen=True, eq=False)
class Scalar:
    """One value of a formula. `detail` is an argument's position, a constant's value or a predicate."""

    op: str
    type: ScalarType
    operands: tuple[Scalar, ...] = ()
    detail: int | float | str | None = None

    @property
    def is_float(self) -> bool:
        return is_float(self.type)

    def __add__(self, other: Operand) -> Scalar:
        return apply("arith.addf" if self.is_float else "arith.addi", self, other)

    def __sub__(self, other: Operand) -> Scalar:
        return apply("arith.subf" if self.is_float else "arith.subi", self, other)

    def __mul__(self, other: Operand) -> Scalar:
        return apply("arith.mulf" if self.is_float else "arith.muli", self, other)

    def __truediv__(self, other: Operand) -> Scalar:
        return apply("arith.divf", self, other)

    def __neg__(self) -> Scalar:
        return apply("arith.negf", self) if self.is_float else constant(0, self.type) - self

    def __rsub__(self, other: float) -> Scalar:
        return constant(other, self.type) - self

    def __rtruediv__(self, other: float) -> Scalar:
        return constant(other, self.type) / self

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Scalar | float
"""A number stands for a constant of the other operands' type."""


def is_float(type: ScalarType) -> bool:
    return isinstance(type, DType) and not type.is_integer


def argument(position: int, type: ScalarType) -> Scalar:
    return Scalar(ARGUMENT, type, detail=position)


def arguments(types: Sequence[ScalarType]) -> list[Scalar]:
    return [argument(position, type) for position, type in enumerate(types)]


def constant(value: float, type: ScalarType) -> Scalar:
    if type is DType.U8:
        return convert(constant(value, DType.I32), type)
    return Scalar(CONSTANT, type, detail=float(value) if is_float(type) else int(value))


def _of_one_type(op: str, operands: Sequence[Operand]) -> tuple[Scalar, ...]:
    types = {operand.type for operand in operands if isinstance(operand, Scalar)}
    if len(types) != 1:
        raise ArgumentError(f"{op} needs operands of one type, but has {', '.join(sorted(types))}")
    (type,) = types
    return tuple(operand if isinstance(operand, Scalar) else constant(operand, type) for operand in operands)


def _widened(values: Sequence[Scalar]) -> tuple[Scalar, ...]:
    return tuple(convert(value, DType.I32) if value.type is DType.U8 else value for value in values)


def apply(op: str, *operands: Operand) -> Scalar:
    """Applies an op whose result has its operands' type, such as "math.exp"."""
    values = _of_one_type(op, operands)
    type = values[0].type
    allowed = FLOAT_OPS if is_float(type) else BITWISE_OPS if type == BOOL else INTEGER_OPS | BITWISE_OPS
    if allowed.get(op) != len(values):
        raise ArgumentError(f"{op} cannot be applied to {len(values)} values of type {type}")
    if type is DType.U8:
        return convert(Scalar(op, DType.I32, _widened(values)), type)
    return Scalar(op, type, values)


def compare(predicate: str, left: Operand, right: Operand) -> Scalar:
    """`predicate` is MLIR's, such as "ogt" for floats or "sgt" for integers."""
    values = _widened(_of_one_type("a comparison", (left, right)))
    return Scalar("arith.cmpf" if values[0].is_float else "arith.cmpi", BOOL, values, predicate)


def select(condition: Scalar, chosen: Operand, other: Operand) -> Scalar:
    values = _of_one_type(SELECT, (chosen, other))
    return Scalar(SELECT, values[0].type, (condition, *values))


def maximum(left: Scalar, right: Operand) -> Scalar:
    """The larger of the two. A NaN in either gives NaN."""
    return apply("arith.maximumf" if left.is_float else "arith.maxsi", left, right)


def minimum(left: Scalar, right: Operand) -> Scalar:
    """The smaller of the two. A NaN in either gives NaN."""
    return apply("arith.minimumf" if left.is_float else "arith.minsi", left, right)


def convert(value: Scalar, type: ScalarType) -> Scalar:
    """Converts as C does: floats round to nearest, or toward zero to an integer, and integers wrap."""
    source = value.type
    if source == type:
        return value
    if not isinstance(type, DType):
        return compare("une" if value.is_float else "ne", value, 0)
    if not isinstance(source, DType):
        return Scalar("arith.extui" if type.is_integer else "arith.uitofp", type, (value,))
    sign = "u" if DType.U8 in (source, type) else "s"
    if source.is_integer != type.is_integer:
        return Scalar(f"arith.{sign}itofp" if source.is_integer else f"arith.fpto{sign}i", type, (value,))
    if source.itemsize == type.itemsize:  # MLIR has no op from one narrow type to another of its size.
        return convert(convert(value, source.accumulator), type)
    if source.itemsize < type.itemsize:
        return Scalar(f"arith.ext{sign}i" if type.is_integer else "arith.extf", type, (value,))
    return Scalar("arith.trunci" if type.is_integer else "arith.truncf", type, (value,))


def saturation_limits(node: Scalar) -> tuple[int, int]:
    """The range of the integers that an `arith.fptosi` or `arith.fptoui` gives."""
    is_byte = node.type in (DType.I8, DType.U8)
    if node.op == "arith.fptoui":
        return DType.U8.limits if is_byte else (0, 2**32 - 1)
    return (DType.I8 if is_byte else DType.I32).limits


def nodes_of(result: Scalar) -> list[Scalar]:
    """Every node that `result` depends on, once each and after its operands. `result` comes last."""
    ordered: dict[Scalar, None] = {}
    pending = [result]
    while pending:
        missing = [operand for operand in pending[-1].operands if operand not in ordered]
        if missing:
            pending += reversed(missing)
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def used_arguments(result: Scalar) -> set[int]:
    return {int(node.detail or 0) for node in nodes_of(result) if node.op == ARGUMENT}


def substitute(result: Scalar, values: Sequence[Scalar]) -> Scalar:
    """The formula with each argument replaced by the value at its position. This is how formulas fuse."""
    return rewritten(result, lambda node: values[int(node.detail or 0)] if node.op == ARGUMENT else node)


def rewritten(result: Scalar, rule: Callable[[Scalar], Scalar]) -> Scalar:
    """The formula with each node replaced by what `rule` makes of it, after its operands have been."""
    rebuilt: dict[Scalar, Scalar] = {}
    for node in nodes_of(result):
        rebuilt[node] = rule(replace(node, operands=tuple(rebuilt[operand] for operand in node.operands)))
    return rebuilt[result]
