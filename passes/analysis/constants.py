"""Finds what stays the same from one run of a function to the next, so that work on it can be done once.

An argument is constant when it has the attribute `miopen.constant`. Two decisions follow from that. The
choice of parameters counts the packing of a constant operand as free, and the launch plan marks the launch
that packs it as `prepare`, which a host may run once and then skip.
"""

from __future__ import annotations

from collections import Counter

from xdsl.dialects.builtin import MemRefType
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from miopen_ir.dialect.flat import BufferLoadOp, BufferStoreOp, FlattenOp
from miopen_ir.dialect.function import constant_arguments, filter_argument
from miopen_ir.dialect.kernel import LaunchOp


def prepare_launches(function: FuncOp) -> set[LaunchOp]:
    """The launches of a flat function that a host may run once, ahead of all the others.

    Such a launch reads only constant arguments and the results of earlier `prepare` launches. It writes
    only scratch buffers, and no other launch writes those. In a function that marks no argument as constant,
    the argument named "filter" is taken for one: the host decides whether it really runs the launches once.
    """
    launches = [op for op in function.body.block.ops if isinstance(op, LaunchOp)]
    written = {launch: _buffers(launch, BufferStoreOp) for launch in launches}
    writers = Counter(buffer for buffers in written.values() for buffer in buffers)
    constants = {argument for argument in _constant_inputs(function) if not writers[argument]}

    found = set()
    for launch in launches:
        inputs = _buffers(launch, BufferLoadOp) | _scalars(launch)
        reads_constants = bool(inputs) and inputs - written[launch] <= constants
        owns_its_results = all(
            not isinstance(buffer, BlockArgument) and writers[buffer] == 1 for buffer in written[launch]
        )
        if reads_constants and owns_its_results:
            found.add(launch)
            constants |= written[launch]
    return found


def _constant_inputs(function: FuncOp) -> set[SSAValue]:
    if marked := constant_arguments(function):
        return set(marked)
    filter = filter_argument(function)
    return set() if filter is None else {filter}


def _buffers(launch: LaunchOp, access: type[BufferLoadOp | BufferStoreOp]) -> set[SSAValue]:
    """The arguments and scratch buffers that `launch` accesses with ops of the given class."""
    flat = {op.buffer for op in launch.walk() if isinstance(op, access)}
    buffers = {value.owner.source if isinstance(value.owner, FlattenOp) else value for value in flat}
    return {buffer for buffer in buffers if not launch.is_ancestor(buffer.owner)}


def _scalars(launch: LaunchOp) -> set[SSAValue]:
    """The function's scalar arguments that `launch` uses, such as alpha."""
    return {
        value
        for op in launch.walk()
        for value in op.operands
        if value.owner is launch.parent and not isinstance(value.type, MemRefType)
    }
