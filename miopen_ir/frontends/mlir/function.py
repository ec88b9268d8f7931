"""Imports one function: checks that each of its ops can be compiled, and replaces them in order."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, FileLineColLoc, MemRefType, TensorType, i1, i8
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import TransformMapAttr
from miopen_ir.dialect.build import named_after
from miopen_ir.dialect.function import update_signature
from miopen_ir.dialect.levels import is_foreign_computation
from miopen_ir.dialect.naming_sizes import with_shape
from miopen_ir.dialect.tensor import TensorLoadOp, tensor_type
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.views import TransformOp
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.frontends.importing import known
from miopen_ir.frontends.importing.importer import Handler, Importer, Value, attribute, shape
from miopen_ir.frontends.importing.loop_nest import BODY_OPS, SCALAR_OPS, import_scalar_op
from miopen_ir.frontends.linalg import named, shapes
from miopen_ir.frontends.mlir.lifting import lift
from miopen_ir.frontends.mlir.sizes import fits
from miopen_ir.frontends.tosa import elementwise, products, reductions
from miopen_ir.frontends.tosa import shapes as tosa_shapes
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar_values import Array

HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(SCALAR_OPS, import_scalar_op),
    **named.HANDLERS,
    **shapes.HANDLERS,
    **elementwise.HANDLERS,
    **products.HANDLERS,
    **reductions.HANDLERS,
    **tosa_shapes.HANDLERS,
}


def import_function(function: FuncOp, constant_value: Callable[[SSAValue], Array | None]) -> None:
    """Replaces the foreign ops in place. `constant_value` computes a tensor that only constants decide."""
    block = function.body.blocks[0]
    needed, live = _liveness(list(block.ops))
    if unsupported := _unsupported_ops(function, live):
        message = "cannot compile " + _listed(unsupported)
        if any(map(is_foreign_computation, function.walk())):
            raise IRError(unsupported[0], message)
        # This is host code, such as a test's harness. The other functions can still be lowered.
        warnings.warn(
            f"{_place(unsupported[0])}{message}, so @{function.sym_name.data} stays as it is", stacklevel=1
        )
        return

    source_ops = list(block.ops)
    importer = Importer(TensorBuilder(block), needed)
    arguments = _new_arguments(function, importer)
    for op in source_ops:
        if op in live or not _is_imported(op):
            importer.builder.before, importer.builder.location = op, op.location
            with _blaming(op):
                _import_op(importer, op)
            # An assertion on sizes is checked at once, since the ops that it guards would fail less clearly.
            for assertion, conditions in importer.assertions:
                if not isinstance(conditions, SSAValue):
                    _check_assertion(assertion, conditions)
    for op, conditions in importer.assertions:
        if isinstance(conditions, SSAValue):
            _check_assertion(op, constant_value(conditions))
    for op in source_ops:
        if not _is_imported(op):
            with _blaming(op):
                lift(op)
    _remove_leftovers(function, {op for op in source_ops if _is_imported(op)})
    for old in arguments:
        block.erase_arg(old)
    update_signature(function)


def _is_imported(op: Operation) -> bool:
    """Whether the op is replaced. Our own ops stay, and so does the return."""
    return op.name in HANDLERS


def _liveness(ops: Sequence[Operation]) -> tuple[set[SSAValue], set[Operation]]:
    """The values and the ops that matter. Exporters leave unused ones behind, such as indices of maxima."""
    needed: set[SSAValue] = set()
    live = set()
    for op in reversed(ops):
        has_no_effect = op.results and (_is_imported(op) or op.dialect_name() in ("tosa", "tensor", "linalg"))
        if not has_no_effect or needed.intersection(op.results):
            live.add(op)
            needed.update(operand for inner in op.walk() for operand in inner.operands)
    return needed, live


def _unsupported_ops(function: FuncOp, live: set[Operation]) -> list[Operation]:
    found = []
    for op in function.body.blocks[0].ops:
        if op not in live:
            continue
        inner = [inner for region in op.regions for inner in region.walk()]
        if _is_imported(op):
            found += [each for each in inner if each.name not in BODY_OPS]
        elif op.dialect_name() == "miopen":
            found += filter(is_foreign_computation, inner)
        elif not isinstance(op, ReturnOp):
            found.append(op)
    return found


def _listed(ops: Sequence[Operation]) -> str:
    """Each name once. The error itself stands at the first op, so only the others are given their lines."""
    names = {ops[0].name: ops[0].name}
    for op in ops:
        # The op in a short body, such as `{ math.cbrt }`, has no place of its own.
        at = op.location if isinstance(op.location, FileLineColLoc) else _outermost(op).location
        line = f" (line {at.line.data})" if isinstance(at, FileLineColLoc) else ""
        names.setdefault(op.name, op.name + line)
    return ", ".join(names.values())


def _place(op: Operation) -> str:
    at = op.location
    return f"{at.filename.data}:{at.line.data}:{at.column.data}: " if isinstance(at, FileLineColLoc) else ""


@contextmanager
def _blaming(op: Operation) -> Iterator[None]:
    try:
        yield
    except (ArgumentError, VerifyException) as error:
        raise IRError(op, f"cannot compile {op.name}: {error}") from None
    except (ValueError, IndexError, TypeError):
        # The parser checks only the grammar of foreign ops, so their operands may be too few or of any rank.
        raise IRError(op, f"cannot compile {op.name}: its operands or attributes are malformed") from None


def _new_arguments(function: FuncOp, importer: Importer) -> list[BlockArgument]:
    """Puts a new argument beside each one whose type must change, and returns the old ones."""
    block, replaced = function.body.blocks[0], []
    for old in block.args:
        type = _argument_type(function, old)
        if type != old.type:
            importer.values[old] = block.insert_arg(type, old.index)
            replaced.append(old)
    return replaced


def _argument_type(function: FuncOp, argument: BlockArgument) -> Attribute:
    type, element = argument.type, types.element_type(argument.type)
    is_array = isinstance(type, TensorType | MemRefType)
    if not is_array and not any(_is_imported(_outermost(use.operation)) for use in argument.uses):
        return type
    if not known.is_storable(element):
        names = ", ".join(map(str, types.ELEMENT_TYPES.values()))
        raise IRError(
            function,
            f"an argument is {type}, but kernels have only {names} and i1",
        )
    stored = i8 if element == i1 else element
    if not isinstance(type, TensorType | MemRefType):
        return TensorType(stored, [])
    sizes = types.sizes_in(type)
    if DYNAMIC_INDEX in sizes:
        raise IRError(
            function,
            f"an argument is {type}, but each size must be known: write it in place of '?', or run the "
            "function on arrays, which give it",
        )
    if 0 in sizes:
        raise IRError(function, f"an argument is {type}, but each size must be at least 1")
    if element == i1:
        return types.memref(sizes, DType.I8) if isinstance(type, MemRefType) else tensor_type(sizes, DType.I8)
    return with_shape(type, sizes)


def _outermost(op: Operation) -> Operation:
    """The op of the function's own block in which `op` stands."""
    while (parent := op.parent_op()) is not None and not isinstance(parent, FuncOp):
        op = parent
    return op


def _import_op(importer: Importer, op: Operation) -> None:
    if isinstance(op, ReturnOp):
        # A function on memrefs may return one that it allocated. The caller gets its contents.
        op.operands = [importer.tensor(value) for value in op.operands]
    elif not _is_imported(op):
        for inner in op.walk():
            inner.operands = [_own_operand(importer, value) for value in inner.operands]
        if isinstance(op, TransformOp):  # Its source may have become a transform, whose names it must use.
            *upper, lowest = op.transforms.data
            op.transforms = ArrayAttr([*upper, TransformMapAttr(named_after(op.source, lowest.data))])
    else:
        built = HANDLERS[op.name](importer, op)
        for result, value in zip(op.results, built if isinstance(built, Sequence) else [built], strict=True):
            if value is not None:
                _check_result(result, value)
                importer.values[result] = value


def _own_operand(importer: Importer, source: SSAValue) -> SSAValue:
    """Our own ops take scalars as they are, so those keep the ops that define them."""
    if isinstance(source.type, TensorType | MemRefType):
        return importer.stored(importer.value(source))
    if isinstance(source, BlockArgument) and source in importer.values:
        raise ArgumentError("a scalar argument cannot serve both our ops and foreign ones")
    return source


def _check_result(result: SSAValue, value: Value) -> None:
    if not isinstance(result.type, TensorType | MemRefType):
        return
    if not fits(shape(value), result.type) or 0 in shape(value):
        raise ArgumentError(
            f"its result has the sizes {list(shape(value))}, but is declared as {result.type}"
        )
    declared = i8 if result.type.element_type == i1 else result.type.element_type
    if isinstance(value, SSAValue) and (found := types.element_type(value.type)) != declared:
        raise ArgumentError(f"its result holds {found}, but is declared as {result.type}")


def _check_assertion(op: Operation, conditions: Array | None) -> None:
    message = attribute(op, "msg")
    if conditions is None:
        warnings.warn(
            f"{_place(op)}cf.assert {message} depends on the data, and kernels do not check it", stacklevel=1
        )
    elif not conditions.all():
        raise IRError(op, f"cf.assert {message} fails for the constants of this program")


def _remove_leftovers(function: FuncOp, replaced: set[Operation]) -> None:
    """Erases the ops that were replaced, and whatever was built for them and is not used."""
    for op in reversed(list(function.body.blocks[0].ops)):
        is_removable = op in replaced or isinstance(op, TensorLoadOp) or (op.results and op.has_trait(Pure))
        if is_removable and not any(result.uses for result in op.results):
            Rewriter.erase_op(op)
