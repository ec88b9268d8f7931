"""Gives each plain `?` of a function on buffers its formula, and replaces formulas with numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import TypeVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    FunctionType,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    TensorType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from miopen_ir.algebra import TransformMap
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import PROBLEM
from miopen_ir.dialect.attributes import TransformMapAttr
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.declarations import plain, plain_list
from miopen_ir.dialect.function import update_signature
from miopen_ir.dialect.fused import MapOp
from miopen_ir.dialect.gemm import CopyOp, FillOp, WholeProductOp
from miopen_ir.dialect.sizes import SizeAttr, SizesAttr
from miopen_ir.dialect.views import ViewOp, buffer_of
from miopen_ir.dialect.walking import all_ops, ops_of
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.model.open_problems import least_input, problem_at
from miopen_ir.model.problem_text import problem_from_text, problem_to_text
from miopen_ir.model.sizes import Sizes, Symbol, evaluate, symbol, symbols_of

# What tiles are chosen for where the IR does not say.
TYPICAL_BATCH = 4
TYPICAL_SIDES = {1: 1024, 2: 32, 3: 16}  # by the number of spatial axes
TYPICAL_LENGTH = 512  # of any other dimension

OpT = TypeVar("OpT", bound=Operation)


def name_sizes(function: FuncOp) -> None:
    """A size that an op ties to another gets that one's formula, and any other becomes a new symbol."""
    arguments = [value for value in function.body.blocks[0].args if isinstance(value.type, MemRefType)]
    if all(map(types.has_sizes, arguments)):
        return
    namer = _Namer(function)
    for op in ops_of(function, ConvOp, WholeProductOp, MapOp, CopyOp, FillOp):
        try:
            namer.name_operands(op)
        except (ArgumentError, VerifyException) as error:
            raise IRError(op, str(error)) from None
    for unused in function.body.blocks[0].args:
        if isinstance(unused.type, MemRefType) and unused.first_use is None:
            namer.tie([unused], [range(len(types.shape_of(unused)))])
    update_signature(function)


def symbols_in(root: Operation) -> frozenset[Symbol]:
    """The run-time sizes of the functions' arguments."""
    functions = [root] if isinstance(root, FuncOp) else ops_of(root, FuncOp)
    shaped = [
        x for op in functions for x in op.function_type.inputs if isinstance(x, MemRefType | TensorType)
    ]
    return symbols_of(size for type in shaped for size in types.sizes_in(type))


class _Namer:
    def __init__(self, function: FuncOp) -> None:
        self._taken = {found.name for found in symbols_in(function)}

    def name_operands(self, op: Operation) -> None:
        if all(map(types.has_sizes, op.operands)):
            return
        if isinstance(op, ConvOp):
            self._name_convolution(op)
        elif isinstance(op, WholeProductOp):
            self.tie(op.operands, ["gkm", "gkn", "gmn"])
        else:
            self.tie(op.operands, [range(len(types.shape_of(value))) for value in op.operands])
        op.verify_()

    def tie(self, values: Sequence[SSAValue], dims: Sequence[Iterable[object]]) -> None:
        """Dimensions that `dims` calls alike have one size."""
        values, sizes = list(values), dict[object, int]()
        shapes = [dict(zip(names, types.shape_of(value))) for value, names in zip(values, dims)]
        for shape in shapes:
            sizes |= {dim: size for dim, size in shape.items() if size != DYNAMIC_INDEX}
        for value, shape in zip(values, shapes):
            for dim in shape:
                if dim not in sizes:
                    sizes[dim] = self._fresh(dim if isinstance(dim, str) else "size", TYPICAL_LENGTH)
            _fill_in(value, [sizes[dim] for dim in shape])

    def _name_convolution(self, op: ConvOp) -> None:
        filter, input, output = map(op.sizes, ("filter", "input", "output"))
        for name, size in (filter | input | output).items():
            if size == DYNAMIC_INDEX and name[0] not in "ndhw":
                raise ArgumentError(f"'{name}' is '?', but channels and filter sizes must be static")
        known = [size for size in (input["ni"], output["no"]) if size != DYNAMIC_INDEX]
        input["ni"] = output["no"] = known[0] if known else self._fresh("n", TYPICAL_BATCH)
        extras = plain_list(op.output_padding) or [0] * op.RANK
        for axis, tap, (stride, dilation, padding), extra in zip(
            op.pixel_letters(), op.tap_letters(), op.axes(), extras
        ):
            reach = dilation * (filter[tap] - 1) + 1 + extra // stride * stride
            if input[f"{axis}i"] == DYNAMIC_INDEX:
                if output[f"{axis}o"] != DYNAMIC_INDEX:
                    raise ArgumentError(f"'{axis}i' is '?', so '{axis}o' must be '?' too")
                input[f"{axis}i"] = self._fresh(axis, TYPICAL_SIDES[op.RANK], least_input(reach, padding))
            output[f"{axis}o"] = (input[f"{axis}i"] + padding - reach) // stride + 1
        _fill_in(op.input, list(input.values()))
        _fill_in(op.output, list(output.values()))

    def _fresh(self, name: str, typical: int, low: int = 1) -> int:
        numbered = (f"{name}{number or ''}" for number in count())
        name = next(free for free in numbered if free not in self._taken)
        self._taken.add(name)
        return symbol(name, max(typical, low), low)


def _fill_in(view: SSAValue, shape: Sequence[int]) -> None:
    """Puts these sizes in place of each `?` of the view's buffer, and of the views that have its shape."""
    if types.has_sizes(view):
        return
    pending = [buffer_of(view)]
    while pending:
        value = pending.pop()
        if types.has_sizes(value):
            continue
        own = types.shape_of(value)
        if len(own) != len(shape):
            raise ArgumentError(f"cannot tell what each '?' of {value.type} stands for")
        filled = [new if old == DYNAMIC_INDEX else old for old, new in zip(own, shape)]
        value = Rewriter.replace_value_with_new_type(value, with_shape(value.type, filled))
        for user in [use.operation for use in value.uses if isinstance(use.operation, ViewOp)]:
            neighbours = [*user.operands[1:], *user.results]  # An epilogue's inputs have its shape too.
            pending += [
                x if x.owner is user else buffer_of(x) for x in neighbours if isinstance(x.type, MemRefType)
            ]


def with_shape(type: Attribute, shape: Sequence[int]) -> Attribute:
    """A memref whose type leaves its strides open may have any, so it is given those of a packed array."""
    declared, formulas = types.declared_shape(tuple(shape))
    if isinstance(type, TensorType):
        return TensorType(type.element_type, declared, formulas)
    assert isinstance(type, MemRefType)
    layout = type.layout
    is_open = isinstance(layout, StridedLayoutAttr) and None in (*layout.get_strides(), layout.get_offset())
    space = (
        formulas
        if isinstance(formulas, SizesAttr) or isinstance(type.memory_space, SizesAttr)
        else type.memory_space
    )
    return MemRefType(type.element_type, declared, NoneAttr() if is_open else layout, space)


def at_sizes(root: OpT, sizes: Sizes) -> OpT:
    """A copy of a module or a function, with these values in place of its run-time sizes."""
    copy = root.clone()
    ops: list[Operation] = [copy, *all_ops(copy)]
    for op in ops:
        blocks = [block for region in op.regions for block in region.blocks]
        for value in (*op.results, *(argument for block in blocks for argument in block.args)):
            if (type := _attribute_at(value.type, sizes)) != value.type:
                Rewriter.replace_value_with_new_type(value, type)
        for attributes in (op.attributes, op.properties):
            attributes.update({name: _attribute_at(found, sizes) for name, found in attributes.items()})
        if isinstance(op, FuncOp) and "[" in (text := plain(PROBLEM.of(op)) or ""):
            PROBLEM.put(op, StringAttr(problem_to_text(problem_at(problem_from_text(text), sizes))))
    return copy


def _attribute_at(attribute: Attribute, sizes: Sizes) -> Attribute:
    def numbers(formulas: Iterable[int]) -> tuple[int, ...]:
        return tuple(evaluate(size, sizes) for size in formulas)

    if isinstance(attribute, MemRefType | TensorType) and symbols_of(shape := types.sizes_in(attribute)):
        return with_shape(attribute, numbers(shape))
    if isinstance(attribute, SizeAttr):
        return SizeAttr(evaluate(attribute.data, sizes))
    if isinstance(attribute, ArrayAttr):
        return ArrayAttr(_attribute_at(item, sizes) for item in attribute.data)
    if isinstance(attribute, FunctionType):
        inputs, outputs = (
            [_attribute_at(x, sizes) for x in side] for side in (attribute.inputs, attribute.outputs)
        )
        return FunctionType.from_lists(inputs, outputs)
    if isinstance(attribute, TransformMapAttr):
        layer = attribute.data
        transforms = tuple(replace(each, parameters=numbers(each.parameters)) for each in layer.transforms)
        return TransformMapAttr(
            TransformMap(transforms, numbers(layer.upper_shape), numbers(layer.lower_shape))
        )
    return attribute
