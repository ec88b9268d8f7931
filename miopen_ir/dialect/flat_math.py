"""The ops of the flat level that scalar formulas need, and that `arith` and `math` lack for vectors."""

from __future__ import annotations

from enum import StrEnum
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, i1
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import AnyAttr, VarConstraint, attr_def, irdl_op_definition, operand_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.declarations import STRING, one_of
from miopen_ir.dialect.flat import LanewiseOp
from miopen_ir.dialect.types import ELEMENT_TYPES, dtype_of, element_type, lanes_of, with_lanes
from miopen_ir.model.dtypes import DType

LIBRARY_FUNCTIONS = {
    **dict.fromkeys(("sqrt", "exp2", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan"), 1),
    **dict.fromkeys(("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"), 1),
    "powf": 2,
    "fma": 3,
}
"""The functions of MLIR's `math` that every relative of C has built in, and how many operands each takes."""


@irdl_op_definition
class BitcastOp(LanewiseOp):
    """Reads the bits of each f32 as an i32, or the other way round.

    %bits = miopen.bitcast %x : vector<8xf32> to vector<8xi32>
    """

    name = "miopen.bitcast"
    assembly_format = "$operand attr-dict `:` type($operand) `to` type($result)"

    def __init__(self, operand: SSAValue) -> None:
        other = ELEMENT_TYPES[DType.F32 if dtype_of(operand).is_integer else DType.I32]
        super().__init__(operands=[operand], result_types=[with_lanes(other, lanes_of(operand))])

    def verify_(self) -> None:
        super().verify_()
        if {dtype_of(self.operand), dtype_of(self.result)} != {DType.F32, DType.I32}:
            raise VerifyException("a bitcast goes from f32 to i32, or from i32 to f32")


class Relation(StrEnum):
    EQ = "eq"
    NE = "ne"
    LT = "lt"
    LE = "le"
    GT = "gt"
    GE = "ge"


@irdl_op_definition
class CompareOp(LanewiseOp):
    """Compares each lane of two f32 or i32 values as C does: with a NaN, only "ne" holds.

    %negative = miopen.compare "lt" %x, %zero : vector<8xf32> to vector<8xi1>
    """

    name = "miopen.compare"
    VALUE: ClassVar = VarConstraint("VALUE", AnyAttr())
    operand = operand_def(VALUE)
    other = operand_def(VALUE)
    relation = attr_def(one_of(Relation))
    """How the first operand must stand to the second."""
    assembly_format = "$relation $operand `,` $other attr-dict `:` type($operand) `to` type($result)"

    def __init__(self, relation: Relation, left: SSAValue, right: SSAValue) -> None:
        Operation.__init__(  # As in flat.py, this is faster than IRDL's.
            self,
            operands=[left, right],
            result_types=[with_lanes(i1, lanes_of(left))],
            attributes={"relation": StringAttr(relation.value)},
        )

    def verify_(self) -> None:
        super().verify_()
        if dtype_of(self.operand) not in (DType.F32, DType.I32) or element_type(self.result.type) != i1:
            raise VerifyException("compare takes f32 or i32 values, and gives i1")


@irdl_op_definition
class MathOp(LanewiseOp):
    """Applies one of the language's own functions to each lane of f32 values.

    The lowering leaves only square roots and rare functions to this op. It also takes "relu" and "sigmoid",
    which keep a NaN.

        %y = miopen.math "powf" %x, %exponent : vector<8xf32> to vector<8xf32>
    """

    name = "miopen.math"
    VALUE: ClassVar = VarConstraint("VALUE", AnyAttr())
    operand = operand_def(VALUE)
    others = var_operand_def(VALUE)
    function = attr_def(STRING)
    """The name of the function."""
    assembly_format = "$function $operand (`,` $others^)? attr-dict `:` type($operand) `to` type($result)"

    def __init__(self, function: str, operand: SSAValue, *others: SSAValue) -> None:
        attributes = {"function": StringAttr(function)}
        super().__init__(operands=[operand, others], result_types=[operand.type], attributes=attributes)

    def verify_(self) -> None:
        super().verify_()
        known = {DType.F32: LIBRARY_FUNCTIONS | {"relu": 1, "sigmoid": 1}, DType.I32: {"relu": 1}}
        operands = known.get(dtype_of(self.operand), {}).get(self.function.data)
        if operands is None or self.operand.type != self.result.type:
            raise VerifyException(
                f"there is no function {self.function} from {self.operand.type} to {self.result.type}"
            )
        if operands != len(self.operands):
            raise VerifyException(f"{self.function} takes {operands} operands, but has {len(self.operands)}")
