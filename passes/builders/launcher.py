"""Opens a launch for a schedule to fill."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from xdsl.ir import Block

from miopen_ir.algebra import Expr
from miopen_ir.dialect.attributes import ParamsAttr
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.model.params import Params
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.builders.builder import Builder


@dataclass(frozen=True)
class Launcher:
    """Where a schedule's launch goes, what it is called, and the parameters that it records."""

    block: Block
    label: str
    params: Params
    resolver: Resolver

    def launch(self, block_size: int, **grid: int) -> tuple[Builder, list[Expr], Expr]:
        """Adds a launch with one work-group of `block_size` items for each point of `grid`.

        Returns a builder for the kernel's body, the group's coordinates in the grid (the first changes
        slowest), and the item's id within its group.
        """
        op = LaunchOp(self.label, prod(grid.values()), block_size)
        op.params = ParamsAttr(self.params)
        self.block.add_op(op)
        builder = Builder(op.body.block, op.body.block, self.resolver)
        group, item = map(self.resolver.indices.expr, op.ids)
        return builder, builder.split_index(group, **grid), item
