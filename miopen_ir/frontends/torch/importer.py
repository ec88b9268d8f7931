"""Imports the nodes of a graph in order, and finds out by trial which of them can be imported."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves
from xdsl.dialects.builtin import NameLoc, NoneAttr, StringAttr
from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.tensor import tensor_type
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.torch import elementwise, products, reductions, shapes
from miopen_ir.frontends.torch.site import Handler, Site, constant
from miopen_ir.frontends.torch.values import (
    SYMBOLS,
    hint,
    hinted_shape,
    is_packed,
    stored_type,
    symbols_in,
    traced,
)
from miopen_ir.model.sizes import is_dynamic

COMPUTING = {**elementwise.HANDLERS, **products.HANDLERS, **reductions.HANDLERS, **shapes.HANDLERS}
"""Handlers by the name of one overload, such as "aten.mean.dim", or of an op with all its overloads."""

_FILLING = (torch.ops.aten.full.default, torch.ops.aten.zeros.default, torch.ops.aten.ones.default)
_EXACT_ON_SIZES = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.neg)


class Kind(Enum):
    FREE = auto()
    """A view, or a value that only sizes and constants decide. Whoever needs it works it out again."""
    COMPILED = auto()
    LEFT = auto()
    """An input of the graph, or an op that PyTorch runs."""


class Verdict(NamedTuple):
    kind: Kind
    reason: str | None = None
    """Why an op is left to PyTorch."""


class _Unusable(NamedTuple):
    """Stands for a value that kernels cannot take."""

    reason: str


class Importer:
    """Holds each node's value: an `SSAValue`, or whatever PyTorch gave for a node that is known by now."""

    def __init__(self, module: fx.GraphModule, block: Block) -> None:
        self._module, self.builder = module, TensorBuilder(block)
        self.values: dict[fx.Node, Any] = {}

    def add(self, node: fx.Node) -> Kind:
        """Builds or evaluates a node whose operands have their values. `ArgumentError` says why it cannot."""
        if node.op == "get_attr":
            self.values[node] = _constant_attribute(self._module, node)
            return Kind.FREE
        arguments, keywords = fx.node.map_arg((node.args, node.kwargs), self.values.__getitem__)
        operands = tree_leaves((arguments, keywords), is_leaf=lambda x: isinstance(x, _Unusable))
        is_known = not any(isinstance(operand, SSAValue | _Unusable) for operand in operands)
        if is_known and _has_symbolic_shape(node):
            self.values[node] = self._stretched_constant(node, arguments, keywords)
            return Kind.FREE
        reads_sizes = any(isinstance(x, SYMBOLS) and symbols_in(x) for x in map(traced, node.all_input_nodes))
        if is_known and reads_sizes and node.target not in _EXACT_ON_SIZES:
            raise ArgumentError("its value depends on a size that varies")
        if node.target is operator.getitem or (is_known and _can_evaluate(node)):
            self.values[node] = node.target(*arguments, **keywords)
            return Kind.FREE

        for operand in operands:
            if isinstance(operand, _Unusable):
                raise ArgumentError(operand.reason)
        view = _handler(shapes.VIEWS, node)
        handler = view or _handler(COMPUTING, node)
        if handler is None:
            raise ArgumentError("we have no such op")
        self.builder.location = NameLoc(StringAttr(node.name), NoneAttr())
        site = Site(self.builder, node)
        self.values[node] = handler(site, *_in_schema_order(node.target, arguments, keywords))
        return Kind.FREE if view else Kind.COMPILED

    def _stretched_constant(self, node: fx.Node, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A known tensor whose shape varies. Unless it only repeats, each size would need its own values."""
        stored_type(traced(node))
        if node.target in _FILLING:
            element = node.target([], *arguments[1:], **keywords) if not is_dynamic(*arguments) else None
        else:
            element = arguments[0] if node.target is torch.ops.aten.expand.default else None
        if element is None:
            raise ArgumentError("its values depend on a size that varies")
        shape = arguments[0] if node.target in _FILLING else arguments[1]
        return shapes.expand(Site(self.builder, node), constant(self.builder, element), shape)


def _handler(table: dict[str, Handler], node: fx.Node) -> Handler | None:
    if not isinstance(node.target, torch._ops.OpOverload) or node.target._schema.is_mutable:
        return None
    return table.get(str(node.target)) or table.get(str(node.target.overloadpacket))


def _in_schema_order(op: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
    rest = op._schema.arguments[len(arguments) :]
    return [*arguments, *(keywords.get(parameter.name, parameter.default_value) for parameter in rest)]


def _constant_attribute(module: fx.GraphModule, node: fx.Node) -> Tensor:
    value = operator.attrgetter(node.target)(module)
    if type(value) is not Tensor or not value.is_cpu:
        raise ArgumentError("it is not a tensor on the CPU")
    return value


def _has_symbolic_shape(node: fx.Node) -> bool:
    value = traced(node)
    is_op = isinstance(node.target, torch._ops.OpOverload)
    return is_op and isinstance(value, Tensor) and bool(symbols_in(value.shape))


def is_random(node: fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _can_evaluate(node: fx.Node) -> bool:
    """Whether calling the op once, while compiling, does as well as calling it in every run."""
    results = tree_leaves(traced(node))
    if not isinstance(node.target, torch._ops.OpOverload):  # This may be Python's arithmetic on sizes.
        return isinstance(traced(node), (*SYMBOLS, int, float))
    is_pure = node.target.namespace in ("aten", "prims") and not node.is_impure() and not is_random(node)
    return is_pure and all(isinstance(result, Tensor) and result.device.type == "cpu" for result in results)


def verdicts(module: fx.GraphModule) -> dict[fx.Node, Verdict]:
    """Imports the graph at the sizes that it was traced with, and notes how each node fared.

    The handlers are thus the only list of what can be compiled. What they build here is thrown away.
    """
    block = Block()
    importer = Importer(module, block)
    found: dict[fx.Node, Verdict] = {}
    for node in module.graph.nodes:
        if node.op in ("placeholder", "output"):
            found[node] = Verdict(Kind.LEFT)
        elif node.target is operator.getitem:  # Picking one result belongs to the op that gave them.
            found[node] = Verdict(found[node.args[0]].kind)
            if found[node].kind is not Kind.LEFT:
                importer.add(node)
        else:
            found[node] = _try(importer, node)
        if found[node].kind is Kind.LEFT:
            importer.values[node] = _stand_in(block, traced(node))
    return found


def _try(importer: Importer, node: fx.Node) -> Verdict:
    try:
        kind = importer.add(node)
        for built, expected in _used_results(node, importer.values[node]):
            _check_result(built, expected, kind)
            if kind is Kind.COMPILED and not is_packed(expected) and _reads_raw_memory(node):
                raise ArgumentError("a later op counts on the gaps that its result has in memory")
    except (ArgumentError, VerifyException) as error:
        return Verdict(Kind.LEFT, str(error))
    return Verdict(kind)


def _used_results(node: fx.Node, built: Any) -> Iterator[tuple[Any, Any]]:
    """Each result that the graph goes on to use, as it was built and as it was traced."""
    if not isinstance(built, list):
        yield built, traced(node)
        return
    for user in node.users:
        if user.target is not operator.getitem:
            raise ArgumentError("its results are used as one list")
        yield built[user.args[1]], traced(user)


def _check_result(built: Any, expected: Any, kind: Kind) -> None:
    if kind is Kind.FREE and not isinstance(built, SSAValue):
        return
    dtype, shape = stored_type(expected), hinted_shape(expected)
    if built is None or (dtype_of(built), shape_of(built)) != (dtype, shape):
        raise ArgumentError(f"we cannot give its result of {expected.dtype} and the shape {shape}")


def _reads_raw_memory(node: fx.Node) -> bool:
    """Whether `as_strided` is applied to the node's result, or to one that inherits its strides."""
    for user in node.users:
        name = str(user.target)
        inherits_strides = getattr(user.target, "is_view", False) or "_scatter" in name or "getitem" in name
        if name.startswith("aten.as_strided") or (inherits_strides and _reads_raw_memory(user)):
            return True
    return False


def _stand_in(block: Block, value: Any) -> Any:
    """A value like the traced one, for the ops that read the result of an op that is left to PyTorch."""
    try:
        if isinstance(value, torch.SymInt | int):
            return hint(value)
        dtype = stored_type(value)
        return block.insert_arg(tensor_type(hinted_shape(value), dtype), len(block.args))
    except ArgumentError as error:
        return _Unusable(str(error))
