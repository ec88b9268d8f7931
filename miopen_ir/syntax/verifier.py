"""xDSL's verifiers, with the op at fault, and what they leave out: dominance and the limits on views."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl.dominance import DominanceInfo
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import DiagnosticException, VerifyException

from miopen_ir.dialect.views import TransformOp, ViewOp, chain_of
from miopen_ir.errors import Error, IRError
from miopen_ir.syntax.attribute_check import check_attributes
from miopen_ir.syntax.limits import MAX_VIEW_LAYERS, MAX_VIEW_TERMS, TOO_DEEP


def verify_module(module: ModuleOp) -> None:
    """Raises the first `IRError`."""
    for error in find_errors(module):
        raise error


def find_errors(module: ModuleOp) -> list[IRError]:
    """The first error of each function."""
    errors: list[IRError] = []
    try:
        _verify(module, set(), errors.append)
    except IRError as error:
        errors.append(error)
    return errors


def describe(error: Exception) -> str:
    """The cause in one line, also for what xDSL raises by accident."""
    if isinstance(error, RecursionError):
        return TOO_DEEP
    text = str(error).strip()
    if isinstance(error, DiagnosticException | Error | ValueError) and text:
        return " ".join(text.split())
    return f"malformed IR ({type(error).__name__}{': ' * bool(text)}{text})"


def _verify(op: Operation, visible: set[SSAValue], report: Callable[[IRError], None]) -> None:
    # This comes first: the op's own verifier would follow a cycle of views for ever.
    for index, operand in enumerate(op.operands):
        if operand not in visible:
            named = f" (%{operand.name_hint})" if operand.name_hint else ""
            raise IRError(op, f"operand #{index}{named} is used before its definition, or outside its scope")
    if op.regions:
        inner = set() if op.has_trait(IsolatedFromAbove, value_if_unregistered=False) else visible
        for region in op.regions:
            _verify_region(op, region, inner, report)
    if isinstance(op, ModuleOp):
        _verify_symbols(op)
    try:
        check_attributes(op)
        op.verify_()
        if isinstance(op, ViewOp):
            _verify_view_size(op)
    except MemoryError:
        raise
    except Exception as error:
        raise IRError(op, f"'{op.name}' op {describe(error)}") from None


def _verify_symbols(module: ModuleOp) -> None:
    """xDSL checks this too, but blames the module."""
    seen = set()
    for op in (op for region in module.regions for block in region.blocks for op in block.ops):
        if isinstance(name := op.get_attr_or_prop("sym_name"), StringAttr):
            if name in seen:
                raise IRError(op, f"redefinition of symbol '{name.data}'")
            seen.add(name)


def _verify_region(
    parent: Operation, region: Region, visible: set[SSAValue], report: Callable[[IRError], None]
) -> None:
    for block in region.blocks:
        scope = list(block.args) + _from_dominating_blocks(region, block)
        visible.update(scope)
        for op in block.ops:
            try:
                _verify(op, visible, report)
            except IRError as error:
                if not (isinstance(parent, ModuleOp) and op.regions):
                    raise
                report(error)
            visible.update(op.results)
            scope += op.results
        visible.difference_update(scope)
        last = block.last_op
        if not parent.has_trait(NoTerminator) and not (last and last.has_trait(IsTerminator)):
            raise IRError(
                last or parent, f"a block of '{parent.name}' must end with a terminator, such as return"
            )


def _from_dominating_blocks(region: Region, block: Block) -> list[SSAValue]:
    if block is region.first_block:
        return []
    dominance = DominanceInfo(region)
    above = (other for other in region.blocks if dominance.strictly_dominates(other, block))
    return [value for other in above for value in _values(other)]


def _values(block: Block) -> Iterable[SSAValue]:
    yield from block.args
    for op in block.ops:
        yield from op.results


def _verify_view_size(top: ViewOp) -> None:
    """Each merge copies its coordinate into several lower ones, so an address can grow exponentially."""
    chain = list(chain_of(top.result))
    layers = [layer for op in reversed(chain) if isinstance(op, TransformOp) for layer in op.layers]
    if max(len(chain), len(layers)) > MAX_VIEW_LAYERS:
        raise VerifyException(f"the view exceeds the limit of {MAX_VIEW_LAYERS} layers")
    terms: dict[int, int] = {}
    for layer in layers:
        below, terms = terms, {}
        for transform in layer.transforms:
            counts = [below.get(dim, 1) for dim in transform.lower_dims]
            if len(counts) != len(transform.upper_dims):
                counts = [sum(counts)] * len(transform.upper_dims)
            terms.update(zip(transform.upper_dims, counts))
    if max(terms.values(), default=0) > MAX_VIEW_TERMS:
        raise VerifyException(f"the view's address exceeds the limit of {MAX_VIEW_TERMS} terms")
