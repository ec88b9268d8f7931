"""The ops through which a kernel uses a row of the table of instructions."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    attr_def,
    irdl_op_definition,
    operand_def,
    result_def,
)
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.declarations import STRING
from miopen_ir.dialect.kernel import verify_in_launch
from miopen_ir.dialect.types import ELEMENT_TYPES, with_lanes
from miopen_ir.errors import ArgumentError
from miopen_ir.instructions import Fragment, Instruction, Scope, instruction_named
from miopen_ir.model.dtypes import DType


def register_type(instruction: Instruction, fragment: Fragment) -> Attribute:
    """The type in which one item holds a fragment. Narrow values travel side by side in words of i32."""
    element = fragment.dtype if fragment.dtype is fragment.dtype.accumulator else DType.I32
    own_lanes = instruction.lanes if instruction.scope is Scope.VECTOR else 1
    return with_lanes(ELEMENT_TYPES[element], own_lanes * fragment.words)


@irdl_op_definition
class MultiplyAddOp(IRDLOperation):
    """Gives `a * b + c` for small matrices, with one dot-product or matrix instruction.

    The instruction's row in the table says which elements each lane holds. A device that lacks the
    instruction gets a portable form of it.

        %d = miopen.multiply_add "vpdpbusd_256" %a, %b, %c : vector<8xi32>, vector<8xi32>, vector<8xi32>
    """

    name = "miopen.multiply_add"
    SUMS: ClassVar = VarConstraint("SUMS", AnyAttr())
    a = operand_def()
    b = operand_def()
    c = operand_def(SUMS)
    result = result_def(SUMS)
    instruction_name = attr_def(STRING, attr_name="instruction")
    """The name of a row in the table of instructions."""
    assembly_format = "$instruction $a `,` $b `,` $c attr-dict `:` type($a) `,` type($b) `,` type($c)"

    @classmethod
    def of(cls, instruction: Instruction, a: SSAValue, b: SSAValue, c: SSAValue) -> MultiplyAddOp:
        attributes = {"instruction": StringAttr(instruction.name)}
        return cls.create(operands=[a, b, c], result_types=[c.type], attributes=attributes)

    @property
    def instruction(self) -> Instruction:
        return instruction_named(self.instruction_name.data)

    def verify_(self) -> None:
        verify_in_launch(self)
        try:
            instruction = self.instruction
        except ArgumentError as error:
            raise VerifyException(str(error)) from None
        for role, operand in zip("abc", self.operands):
            wanted = register_type(instruction, getattr(instruction, role))
            if operand.type != wanted:
                raise VerifyException(f"{instruction.name} takes {role} as {wanted}, not {operand.type}")
