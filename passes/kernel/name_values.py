"""-miopen-name-values: gives the variables of the generated source names that say what they are."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial

from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import IndexType, IntegerAttr, NameLoc, i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import VARIABLE_NAMES
from miopen_ir.dialect.flat import (
    BufferLoadOp,
    BufferPrefetchOp,
    BufferStoreOp,
    FlattenOp,
    InRangeOp,
    LanesOp,
)
from miopen_ir.dialect.function import names_in_plan
from miopen_ir.dialect.instructions import MultiplyAddOp
from miopen_ir.dialect.kernel import AllocOp, LaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.sizes import SizeOp
from miopen_ir.dialect.walking import all_ops
from miopen_ir.passes.analysis.launches import buffer_name
from miopen_ir.passes.base import FunctionPass, ops_of

# What the lowering calls values when it knows only their kind. Any other name in the IR is kept.
_VAGUE_NAMES = {None, "value", "at", "offsets", "inside", "mask", "digit", "walked"}
_NEED_NO_NAME = {arith.ConstantOp, SizeOp, AllocOp, FlattenOp, LanesOp}
_ACCESSES = {BufferLoadOp, BufferStoreOp, BufferPrefetchOp}
_ADDITIONS = {arith.AddiOp, arith.SubiOp, vector.BroadcastOp}
_INDEX_OPERATIONS: dict[type, str] = {arith.DivSIOp: "div", arith.RemSIOp: "mod", arith.MuliOp: "times"}
_DATA_OPERATIONS: dict[type, str] = {
    vector.FMAOp: "sum",
    MultiplyAddOp: "sum",
    arith.AddfOp: "sum",
    arith.AddiOp: "sum",
    arith.MulfOp: "product",
    arith.MuliOp: "product",
}


@dataclass(frozen=True)
class NameValues(FunctionPass):
    """Names values after what they are used for, in the attribute `miopen.names` of the ops that make them.

    For an access to the buffer `input`, the offset is `input_at`, its partial sums are `input_base`, its
    condition is `input_inside` or `input_mask`, and what it loads is `input_value`. A coordinate that is
    checked against the dimension `hi` is `along_hi`, the test is `hi_inside`, and what goes into the
    coordinate is `hi_part`. A quotient of a named index is called like `item_div4`.

    The names of dimensions come from -miopen-resolve-views, in the locations of its bounds checks. Printed
    IR has no locations, so flat IR that is read from text gets only the names of buffers.
    """

    name = "miopen-name-values"
    accepts = Level.FLAT
    only_for_emitting = True
    only_for_readable_source = True

    def run(self, function: FuncOp) -> None:
        buffers = names_in_plan(function)
        for launch in ops_of(function, LaunchOp):
            _Namer(launch, buffers).name_all()


@dataclass
class _Purpose:
    """What an index or a condition is computed for."""

    name: str | None = None  # set if the value is a bounds check, or the coordinate that one tests
    offset_into: str | None = None  # the buffer of the first access that has the value as its offset
    buffer: str | None = None  # of the first access that depends on the value
    dimensions: set[str] = field(default_factory=set)  # of the bounds checks that depend on it
    is_summand: bool = False  # it goes into an offset by additions alone

    def serve(self, later: _Purpose, is_added: bool) -> None:
        """Notes that the value goes into another one, whose purpose is `later`."""
        self.buffer = later.buffer or self.buffer
        self.dimensions |= later.dimensions
        self.is_summand |= is_added and later.is_summand


class _Namer:
    """Goes backwards through a launch to find the purpose of each value, and then forwards to name it."""

    def __init__(self, launch: LaunchOp, buffers: Mapping[SSAValue, str]) -> None:
        self._launch = launch
        self._buffer_name = cache(partial(buffer_name, names=buffers))
        self._purposes: defaultdict[SSAValue, _Purpose] = defaultdict(_Purpose)
        self._names: dict[SSAValue, str] = {}

    def name_all(self) -> None:
        ops = all_ops(self._launch.body.block)
        for op in reversed(ops):
            self._pass_purposes_back(op)
        for op in ops:
            # A loop's variables hold the values that it carries, and afterwards its results.
            variables = op.body.block.args[1:] if type(op) is scf.ForOp else op.results
            names = list(map(self._new_name, variables))
            if any(names):
                self._names.update(zip(variables, names))
                self._names.update(zip(op.results, names))
            VARIABLE_NAMES.put(op, types.string_array(names) if any(names) else None)

    def _pass_purposes_back(self, op: Operation) -> None:
        purposes = self._purposes
        if type(op) in _ACCESSES:
            flat, offset, *others = op.operands
            buffer, purpose = self._buffer_name(flat), purposes[offset]
            purpose.buffer, purpose.offset_into, purpose.is_summand = buffer, buffer, True
            for condition in filter(_is_condition, others):
                purposes[condition].buffer = buffer
        elif type(op) is scf.ForOp:
            for start, carried in zip(op.iter_args, op.body.block.args[1:]):
                purposes[start].serve(purposes[carried], is_added=True)
        elif len(op.results) == 1:
            (result,) = op.results
            if later := purposes.get(result):
                for operand in op.operands:
                    purposes[operand].serve(later, is_added=type(op) in _ADDITIONS)
        if type(op) is InRangeOp and isinstance(op.location, NameLoc):
            dimension = re.sub("(?<=[a-z])(?=[A-Z])", "_", op.location.desc.data).lower()  # gemmK: gemm_k
            purposes[op.result].name = f"{dimension}_{_kind_of_condition(op.result)}"
            purposes[op.operand].name = f"along_{dimension}"
            purposes[op.operand].dimensions.add(dimension)

    def _new_name(self, value: SSAValue) -> str:
        """An empty string, if the value has a good name already or needs none."""
        if value.name_hint not in _VAGUE_NAMES or type(value.owner) in _NEED_NO_NAME:
            return ""
        if _is_condition(value):
            purpose, kind = self._purposes[value], _kind_of_condition(value)
            return purpose.name or (f"{purpose.buffer}_{kind}" if purpose.buffer else kind)
        if type(types.element_type(value.type)) is IndexType:
            own = _recipe(value) or self._name_of_index(value) or value.name_hint
            return own or self._inherited_name(value)
        if type(value.owner) is BufferLoadOp:
            return f"{self._buffer_name(value.owner.buffer)}_value"
        return _DATA_OPERATIONS.get(type(value.owner)) or self._inherited_name(value)

    def _name_of_index(self, value: SSAValue) -> str | None:
        purpose = self._purposes[value]
        if purpose.buffer and purpose.offset_into == purpose.buffer:
            return f"{purpose.buffer}_at"
        if purpose.name:
            return purpose.name
        if len(purpose.dimensions) == 1:
            return f"{next(iter(purpose.dimensions))}_part"
        if purpose.buffer:
            return f"{purpose.buffer}_base" if purpose.is_summand else f"{purpose.buffer}_index"
        return None

    def _inherited_name(self, value: SSAValue) -> str:
        """The name of the first operand that has one. It suits a value that is converted or shuffled."""
        operands = value.owner.operands if isinstance(value.owner, Operation) else ()
        names = (self._names.get(operand) or _own_name(operand) for operand in operands)
        return next(filter(None, names), "")


def _own_name(value: SSAValue) -> str | None:
    """The name that the IR gives to a variable, if that says something."""
    is_telling = value.name_hint not in _VAGUE_NAMES and type(value.owner) not in (arith.ConstantOp, SizeOp)
    return value.name_hint if is_telling else None


def _recipe(value: SSAValue) -> str | None:
    """A name like `item_div4`, for a named index that is divided or multiplied by a constant."""
    op = value.owner
    if type(op) not in _INDEX_OPERATIONS:
        return None
    assert isinstance(op, arith.SignlessIntegerBinaryOperation)
    named, constant = _own_name(op.lhs), op.rhs.owner
    if named and isinstance(constant, arith.ConstantOp) and isinstance(constant.value, IntegerAttr):
        number = str(constant.value.value.data).replace("-", "_minus")
        return f"{named}_{_INDEX_OPERATIONS[type(op)]}{number}"
    return None


def _is_condition(value: SSAValue) -> bool:
    return types.element_type(value.type) == i1


def _kind_of_condition(value: SSAValue) -> str:
    return "inside" if types.lanes_of(value) == 1 else "mask"
