"""Questions about a launch: what machine it was scheduled for, and what it reads and writes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from xdsl.ir import SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import get_params
from miopen_ir.dialect.flat import BufferLoadOp, BufferStoreOp, unflattened
from miopen_ir.dialect.kernel import AllocOp, LaunchOp
from miopen_ir.dialect.sizes import SizeAttr
from miopen_ir.dialect.walking import all_ops
from miopen_ir.model.target import MachineKind


def is_for_cpu(launch: LaunchOp) -> bool:
    """Whether a CPU schedule made `launch`. One that was written by hand has no schedule."""
    params = get_params(launch)
    return params is not None and params.machine is MachineKind.CPU


def space_of(buffer: SSAValue) -> str:
    """Where a flat buffer lives: in "global", "local" or "private" memory."""
    owner = unflattened(buffer).owner
    return owner.space.data if type(owner) is AllocOp else "global"


def buffer_name(buffer: SSAValue, names: Mapping[SSAValue, str]) -> str:
    """What to call a flat buffer. `names` has those that the launch plan names."""
    whole = unflattened(buffer)
    return names.get(whole) or whole.name_hint or "buffer"


def values_from_outside(launch: LaunchOp) -> list[SSAValue]:
    """The values of the function that the body of `launch` uses, in the order of their first uses."""
    ops = all_ops(launch.body.block)
    blocks = [launch.body.block, *(block for op in ops for region in op.regions for block in region.blocks)]
    inside = {id(owner) for owner in (*ops, *blocks)}
    used = (value for op in ops for value in op.operands if id(value.owner) not in inside)
    return list(dict.fromkeys(used))


def sizes_computed_in(launch: LaunchOp) -> list[int]:
    """Each size that a flat kernel may have to spell: its grid, its ops' own and its buffers'."""
    sizes = list(launch.extents)
    for op in all_ops(launch.body.block):
        sizes += [found.data for found in op.attributes.values() if type(found) is SizeAttr]
        if type(op) is BufferLoadOp:
            sizes += types.shape_of(op.buffer)
    return sizes


@dataclass(frozen=True)
class Effects:
    """What a flat launch does to its function's arguments and scratch buffers."""

    used: frozenset[SSAValue]  # all that it takes, scalars too
    read: frozenset[SSAValue]
    written: frozenset[SSAValue]

    @staticmethod
    def of(launch: LaunchOp, taken: Iterable[SSAValue]) -> Effects:
        """`taken` are the launch's `values_from_outside`."""
        used, ops = frozenset(map(unflattened, taken)), all_ops(launch)
        read = {op.buffer for op in ops if type(op) is BufferLoadOp}
        written = {op.buffer for op in ops if type(op) is BufferStoreOp}
        return Effects(used, used & set(map(unflattened, read)), used & set(map(unflattened, written)))

    def on(self, replacements: Mapping[SSAValue, SSAValue]) -> Effects:
        """The effects of the same kernel when it is given other values."""
        parts = (self.used, self.read, self.written)
        return Effects(*(frozenset(replacements[value] for value in part) for part in parts))
