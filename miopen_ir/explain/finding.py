"""Finds the chains in IR, grouped by the op that uses them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import BUFFERS, GEMM_PADDING
from miopen_ir.dialect.attributes import get_params
from miopen_ir.dialect.declarations import plain_list
from miopen_ir.dialect.gemm import FillOp, ProductOp, ScratchOp, TransferOp
from miopen_ir.dialect.views import TransformOp, ViewOp, WindowOp, buffer_of, chain_of
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.explain.chain import Chain, label
from miopen_ir.passes.analysis.traits import AXES

MAX_VIEWS = 1000


@dataclass(frozen=True)
class Group:
    """Chains by their role in one op. A GEMM's roles are A, B and C."""

    chains: dict[str, Chain]
    title: str = ""
    notes: list[str] = field(default_factory=list)
    is_gemm: bool = False
    mixes_planes: bool = False  # True for Winograd, whose matrices mix the views' planes along G.

    @property
    def by_axes(self) -> dict[str, Chain]:
        """A GEMM's chains by the axes of their views, such as `gkm`."""
        return {AXES[role.lower()]: chain for role, chain in self.chains.items()}


def find_groups(module: ModuleOp) -> list[Group]:
    found = [(op, roles) for op in module.walk() if (roles := _roles(op))]
    if (count := sum(len(roles) for _, roles in found)) > MAX_VIEWS:
        raise ArgumentError(f"there are {count} views, and at most {MAX_VIEWS} are explained at once")
    groups = []
    for op, roles in found:
        try:
            chains = {role: _chain(value) for role, value in roles.items()}
            mixes = isinstance(op, ProductOp) and bool(op.matrices)
            groups.append(Group(chains, _title(op), list(_notes(op)), isinstance(op, ProductOp), mixes))
        except (ArgumentError, VerifyException) as error:
            raise IRError(op, str(error)) from None
    return groups


def _roles(op: Operation) -> dict[str, SSAValue]:
    """The views to explain at this op, by their roles in it."""
    roles: dict[str, SSAValue] = {}
    if isinstance(op, ProductOp):
        roles = {"A": op.a, "B": op.b, "C": op.c}
    elif isinstance(op, TransferOp):
        roles = {"source": op.source, "target": op.target}
    elif isinstance(op, FillOp):
        roles = {"target": op.target}
    elif isinstance(op, TransformOp) and not _is_part_of_longer_chain(op.result):
        roles = {"": op.result}
    # A window moves with a kernel's indices, so what lies above one has no fixed address.
    moving = any(isinstance(step, WindowOp) for value in roles.values() for step in chain_of(value))
    return {} if moving else roles


def _is_part_of_longer_chain(view: SSAValue) -> bool:
    """Whether the view is explained anyway, as part of a longer chain."""
    for user in (use.operation for use in view.uses):
        if isinstance(user, TransformOp | ProductOp | TransferOp | FillOp):
            return True
        if (
            isinstance(user, ViewOp)
            and not isinstance(user, WindowOp)
            and _is_part_of_longer_chain(user.result)
        ):
            return True
    return False


def _chain(view: SSAValue) -> Chain:
    buffer = buffer_of(view)
    ops = reversed(list(chain_of(view)))  # From the buffer upwards.
    layers = [layer for op in ops if isinstance(op, TransformOp) for layer in op.layers]
    shape = types.shape_of(buffer)
    if min(shape, default=1) < 1:
        raise ArgumentError(f"the sizes of {buffer.type} must be static and at least 1")
    names = layers[0].lower_names if layers else [f"d{dim}" for dim in range(len(shape))]
    chain = Chain.of_buffer(_buffer_name(buffer), names, shape, *types.strides_of(buffer))
    for layer in layers:
        chain = chain.under(layer)
    return chain


def _buffer_name(buffer: SSAValue) -> str:
    if isinstance(buffer.owner, ScratchOp):
        return label(buffer.owner.label.data)
    if not isinstance(buffer, BlockArgument):
        return label(buffer.name_hint or "buffer")
    function = buffer.block.parent_op()
    names = plain_list(BUFFERS.of(function)) if isinstance(function, FuncOp) else []
    if buffer.index < len(names):
        return label(names[buffer.index])
    return label(buffer.name_hint or f"arg{buffer.index}")


def _title(op: Operation) -> str:
    function = op.parent_op()
    return op.name + (f" in @{label(function.sym_name.data)}" if isinstance(function, FuncOp) else "")


def _notes(op: Operation) -> Iterator[str]:
    if not isinstance(op, ProductOp):
        return
    yield "sizes: " + ", ".join(f"{axis.upper()} = {size}" for axis, size in op.sizes.items())
    if params := get_params(op):
        yield f"perf_config: {params.perf_config}"
    if op.matrices:
        yield "Winograd: matrices mix the planes along G, so the border is no share of the multiply-adds"
    function = op.parent_op()
    if function is not None and isinstance(share := GEMM_PADDING.of(function), FloatAttr):
        yield f"whole tiles: {share.value.data * 100:.4g}% of the function's multiply-adds only fill them up"
    for role, value in (("A", op.a), ("B", op.b)):
        if isinstance(buffer_of(value).owner, ScratchOp):
            yield f"{role} is in scratch: padding stored there is counted at the op that writes it, not here"
