"""Finds what stays the same from one run of a function to the next, so that work on it can be done once.

An argument is constant when it has the attribute `miopen.constant`. Two decisions follow from that. The
choice of parameters counts the packing of a constant operand as free, and the launch plan marks the launch
that packs it as `prepare`, which a host may run once and then skip.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.function import CONSTANT, constant_arguments, filter_argument
from miopen_ir.dialect.kernel import KernelCallOp
from miopen_ir.passes.analysis.launches import Effects


def mark_as_constant(function: FuncOp, argument: BlockArgument) -> None:
    """Gives an argument the attribute. If it already has it, with its values, those stay."""
    no_attributes = [DictionaryAttr({})] * len(function.function_type.inputs)
    attributes = list(function.arg_attrs or no_attributes)
    attributes[argument.index] = DictionaryAttr({CONSTANT: UnitAttr(), **attributes[argument.index].data})
    function.arg_attrs = ArrayAttr(attributes)


def prepare_launches(function: FuncOp, launches: Mapping[KernelCallOp, Effects]) -> set[KernelCallOp]:
    """Those of a flat function's `launches` that a host may run once, ahead of all the others.

    Such a launch reads only constant arguments and the results of earlier `prepare` launches. It writes
    only scratch buffers, and no other launch writes those. In a function that marks no argument as constant,
    the argument named "filter" is taken for one: the host decides whether it really runs the launches once.
    """
    writers = Counter(buffer for effects in launches.values() for buffer in effects.written)
    constants = {argument for argument in _constant_inputs(function) if not writers[argument]}

    found = set()
    for launch, effects in launches.items():
        reads_constants = bool(effects.read) and effects.used - effects.written <= constants
        owns_its_results = all(
            not isinstance(buffer, BlockArgument) and writers[buffer] == 1 for buffer in effects.written
        )
        if reads_constants and owns_its_results and all(map(types.is_static, effects.written)):
            found.add(launch)
            constants |= effects.written
    return found


def _constant_inputs(function: FuncOp) -> set[SSAValue]:
    if marked := constant_arguments(function):
        return set(marked)
    filter = filter_argument(function)
    return set() if filter is None else {filter}
