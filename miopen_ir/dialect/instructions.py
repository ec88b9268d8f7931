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

from miopen_ir.dialect.declarations import INTEGER, STRING, plain
from miopen_ir.dialect.kernel import KernelProductOp, LaunchOp, enclosing_launch, verify_in_launch
from miopen_ir.dialect.types import ELEMENT_TYPES, is_static, with_lanes
from miopen_ir.dialect.walking import ops_of
from miopen_ir.errors import ArgumentError
from miopen_ir.instructions import Fragment, Instruction, Scope, instruction_named


def register_type(instruction: Instruction, fragment: Fragment) -> Attribute:
    """The type in which one item holds a fragment. Narrow values travel side by side in words of i32."""
    own_lanes = instruction.lanes if instruction.scope is Scope.VECTOR else 1
    return with_lanes(ELEMENT_TYPES[fragment.word_type], own_lanes * fragment.words)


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
        if instruction.scope is Scope.WAVE:
            _verify_whole_waves(self, instruction)


@irdl_op_definition
class WavewiseGemmOp(KernelProductOp):
    """One wave multiplies with a matrix `instruction`. Each lane holds the part of C that it gives that lane.

    A and B are words. A work-group's waves are its items in order, and all of them must reach this op.
    """

    name = "miopen.wavewise_gemm"
    pack_words = attr_def(INTEGER)
    """How many words along K a lane reads with one load: 1, 2 or 4."""

    @property
    def row(self) -> Instruction:
        """The instruction's row in the table."""
        assert self.instruction is not None
        return instruction_named(self.instruction.data)

    def verify_(self) -> None:
        verify_in_launch(self)
        super().verify_()
        if (
            self.instruction is None
            or (row := instruction_named(self.instruction.data)).scope is not Scope.WAVE
        ):
            raise VerifyException("it needs the 'instruction' of a wave")
        _verify_whole_waves(self, row)
        sizes = self.sizes
        if (
            not all(map(is_static, self.operands))
            or sizes["g"] != 1
            or sizes["m"] % row.m
            or sizes["n"] % row.n
        ):
            raise VerifyException(
                f"C must be one matrix of whole {row.m} x {row.n} tiles, but is {self.c.type}"
            )
        if plain(self.pack_words) not in (1, 2, 4):
            raise VerifyException(f"'pack_words' must be 1, 2 or 4, but is {plain(self.pack_words)}")


def exchanged_words(launch: LaunchOp) -> int:
    """The local memory through which the twins of the launch's matrix instructions pass their fragments."""
    each_item = (op.instruction.exchanged_words for op in ops_of(launch, MultiplyAddOp))
    return max(each_item, default=0) * launch.extents[1]


def _verify_whole_waves(op: IRDLOperation, instruction: Instruction) -> None:
    launch = enclosing_launch(op)
    assert launch is not None
    if launch.extents[1] % instruction.lanes:
        raise VerifyException(
            f"{instruction.name} needs a block_size that is a multiple of {instruction.lanes}"
        )
