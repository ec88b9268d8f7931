"""Scalar formulas as regions of `arith` and `math` ops, and back."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, i1, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, traits_def
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.errors import ArgumentError
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import BOOL, Scalar, ScalarType

_PREDICATES = {"arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS, "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS}


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Ends a scalar region, and gives its result.

    miopen.yield %sum : f32
    """

    name = "miopen.yield"
    value = operand_def()
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "$value attr-dict `:` type($value)"


def ir_type(type: ScalarType) -> Attribute:
    return types.ELEMENT_TYPES[type] if isinstance(type, DType) else i1


def scalar_type(type: Attribute) -> ScalarType:
    return BOOL if type == i1 else types.dtype_named_by(type)


def number_attribute(value: float, type: ScalarType) -> Attribute:
    element = ir_type(type)
    if isinstance(element, IntegerType):
        return IntegerAttr(int(value), element, truncate_bits=True)
    return FloatAttr(float(value), element)  # type: ignore[call-overload, no-any-return]


@cache
def _op_classes() -> dict[str, type[Operation]]:
    from xdsl.dialects.math import Math  # It is slow to import, and a plain convolution does not need it.

    return {op.name: op for dialect in (arith.Arith, Math) for op in dialect.operations}


def _op_for(node: Scalar, operands: Sequence[SSAValue]) -> Operation:
    properties: dict[str, Attribute] = {}
    if node.op == scalar.CONSTANT:
        assert isinstance(node.detail, int | float)
        properties["value"] = number_attribute(node.detail, node.type)
    elif node.op in _PREDICATES:
        properties["predicate"] = IntegerAttr(_PREDICATES[node.op].index(str(node.detail)), i64)
    return _op_classes()[node.op].create(
        operands=operands, result_types=[ir_type(node.type)], properties=properties
    )


def region_of(result: Scalar, argument_types: Sequence[ScalarType]) -> Region:
    """A region that computes the formula. Nodes that are alike become one op."""
    block = Block(arg_types=[ir_type(type) for type in argument_types])
    values: dict[Scalar, SSAValue] = {}
    built: dict[Hashable, SSAValue] = {}
    for node in scalar.nodes_of(result):
        if node.op == scalar.ARGUMENT:
            values[node] = block.args[int(node.detail or 0)]
            continue
        operands = tuple(values[operand] for operand in node.operands)
        key = (node.op, node.type, repr(node.detail), operands)  # As numbers, 0.0 and -0.0 would be equal.
        if key not in built:
            block.add_op(op := _op_for(node, operands))
            built[key] = op.results[0]
        values[node] = built[key]
    block.add_op(YieldOp.create(operands=[values[result]]))
    return Region(block)


def node_for(op: Operation, operands: Sequence[Scalar]) -> Scalar:
    """An `arith` or `math` op as a formula's node. Raises `VerifyException` if no kernel can compute it."""
    if op.name != scalar.CONSTANT and op.name not in scalar.OPS:
        raise VerifyException(f"{op.name} is not among the scalar ops that a kernel can compute")
    type = scalar_type(op.results[0].type)
    if isinstance(op, arith.ConstantOp):
        assert isinstance(op.value, IntegerAttr | FloatAttr)
        number = op.value.value.data
        return scalar.constant(bool(number) if type == BOOL else number, type)
    if isinstance(op, arith.CmpfOp | arith.CmpiOp):
        return scalar.compare(_PREDICATES[op.name][op.predicate.value.data], *operands)
    if op.name == "arith.fptoui" and type is DType.I32:
        raise VerifyException("a kernel can compute arith.fptoui only to 8 bits")
    if op.name == scalar.SELECT or op.name in scalar.CONVERSIONS:
        return Scalar(op.name, type, tuple(operands))
    try:
        return scalar.apply(op.name, *operands)
    except ArgumentError as error:
        raise VerifyException(str(error)) from None


def formula_of(region: Region) -> Scalar:
    """The formula that a scalar region computes."""
    block = region.block
    argument_types = [scalar_type(argument.type) for argument in block.args]
    nodes: dict[SSAValue, Scalar] = dict(zip(block.args, scalar.arguments(argument_types)))
    for op in block.ops:
        if not all(operand in nodes for operand in op.operands):
            raise VerifyException("a scalar region may use only its own arguments and constants")
        if isinstance(op, YieldOp):
            return nodes[op.value]
        node = node_for(op, [nodes[operand] for operand in op.operands])
        nodes[op.results[0]] = node
    raise VerifyException("a scalar region must end with miopen.yield")


def verify_region(region: Region, argument_types: Sequence[ScalarType], result_type: ScalarType) -> None:
    found = [scalar_type(argument.type) for argument in region.block.args]
    if found != list(argument_types):
        raise VerifyException(
            f"the region must take ({', '.join(argument_types)}), but takes ({', '.join(found)})"
        )
    if (given := formula_of(region).type) != result_type:
        raise VerifyException(f"the region must yield {result_type}, but yields {given}")
