"""`rock.gemm`, which becomes a `miopen.gemm` of views of its operands.

    rock.gemm [tr] %c = [tr] %a * [tr] %b storeMethod = set : C = A * B

Its A is M x K, where ours is K x M. Any operand may be transposed, and may lack the batch dimension G.
"""

from __future__ import annotations

from enum import StrEnum

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.rewriter import Rewriter

from miopen_ir.algebra import View
from miopen_ir.dialect import types
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.declarations import FLAG, one_of, plain
from miopen_ir.dialect.fused import FusedEpilogueOp
from miopen_ir.dialect.gemm import GemmOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType


class StoreMethod(StrEnum):
    """How a sum is joined with what C holds. Each element has one writer here, so nothing need be atomic."""

    SET = "set"
    ADD = "atomic_add"
    MAX = "atomic_max"


# Each operand's rows and columns in `rock.gemm`, and then in `miopen.gemm`.
_AXES = {"a": ("mk", "km"), "b": ("kn", "kn"), "c": ("mn", "mn")}


@irdl_op_definition
class RockGemmOp(IRDLOperation):
    """Holds the operands A, B and C and the attributes from when the op is parsed until it is expanded."""

    name = "rock.gemm"


def expand_rock_gemm(op: RockGemmOp) -> None:
    if op.results or not all(isinstance(operand.type, MemRefType) for operand in op.operands):
        raise ArgumentError("rock.gemm is read on memrefs only, and so without a result")
    if len(op.operands) != len(_AXES):
        raise ArgumentError("rock.gemm takes A, B and C; a GEMM with scales is not supported")
    attributes, block = dict(op.attributes), Block()
    views = {}
    for role, operand in zip(_AXES, op.operands):
        transposed = FLAG.find(attributes, f"{role}Transposed") is not None
        views[role] = _as_our_operand(block, operand, role, transposed)
    method = StoreMethod(plain(one_of(StoreMethod).find(attributes, "storeMethod")) or StoreMethod.SET)
    for used in ("aTransposed", "bTransposed", "cTransposed", "storeMethod", "operandSegmentSizes"):
        attributes.pop(used, None)
    block.add_op(GemmOp(views["a"], views["b"], _stored_by(method, block, views["c"]), attributes))

    new_ops = [block.detach_op(new) for new in list(block.ops)]
    for new in new_ops:
        new.location = op.location
    Rewriter.replace_op(op, new_ops, new_results=[])


def _as_our_operand(block: Block, operand: SSAValue, role: str, transposed: bool) -> SSAValue:
    stored, wanted = _AXES[role]
    shape = types.shape_of(operand)
    if len(shape) not in (2, 3):
        raise ArgumentError(f"{role.upper()} must have 2 or 3 dimensions, but is {operand.type}")
    if transposed:
        stored = stored[::-1]
    batch = "g" if len(shape) == 3 else ""
    if batch and stored == wanted:
        return operand
    view = View.of(**dict(zip(batch + stored, shape)))
    matrix = view.merge(gemmG=list(batch), **{f"gemm{axis.upper()}": [axis] for axis in wanted})
    return add_view(block, operand, matrix)


def _stored_by(method: StoreMethod, block: Block, c: SSAValue) -> SSAValue:
    """C itself, or C under an epilogue that joins each sum with the old value or truncates it to i8."""
    dtype = types.dtype_of(c)
    if method is StoreMethod.SET and dtype is not DType.I8:
        return c
    value, inputs = scalar.argument(0, dtype.accumulator), []
    if method is not StoreMethod.SET:
        inputs = [c]
        old = scalar.convert(scalar.argument(1, dtype), dtype.accumulator)
        value = value + old if method is StoreMethod.ADD else scalar.maximum(value, old)
    epilogue = FusedEpilogueOp(c, dtype.accumulator, inputs, scalar.convert(value, dtype))
    block.add_op(epilogue)
    return epilogue.result
