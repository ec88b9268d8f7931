"""Lists the ops in a piece of IR.

The passes go over each kernel dozens of times. xDSL's `walk` hands every op up through three generators for
each loop around it, so these functions are about ten times faster.

xDSL's classes are abstract base classes, on which a failing `isinstance` is slow. So code that looks at every
op of a kernel compares `type(op)` instead. That is the same test, because no op that has a name is derived
from another.
"""

from __future__ import annotations

from typing import TypeVar, cast

from xdsl.ir import Block, Operation

OpT = TypeVar("OpT", bound=Operation)


def all_ops(root: Operation | Block) -> list[Operation]:
    """The ops that `root.walk()` yields, in that order. The IR may change while the list is in use."""
    found: list[Operation] = []

    def add_block(block: Block) -> None:
        op = block.first_op
        while op is not None:
            found.append(op)
            if op.regions:
                add_regions(op)
            op = op.next_op

    def add_regions(op: Operation) -> None:
        for region in op.regions:
            for block in region.blocks:
                add_block(block)

    if isinstance(root, Block):
        add_block(root)
    else:
        found.append(root)
        add_regions(root)
    return found


def ops_of(root: Operation | Block, *kinds: type[OpT]) -> list[OpT]:
    """Those of `all_ops(root)` that are of one of these kinds."""
    ops = all_ops(root)
    wanted = {kind for kind in set(map(type, ops)) if issubclass(kind, kinds)}
    return cast(list[OpT], [op for op in ops if type(op) in wanted])
