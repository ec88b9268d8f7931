"""-miopen-gemm-to-gridwise: pads each GEMM to whole blocks."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import prod

from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from miopen_ir.algebra import View
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import GEMM_PADDING
from miopen_ir.dialect.attributes import ParamsAttr, get_params
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.gemm import GemmOp, GridwiseGemmOp, ReduceOp, ScratchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.views import TransformOp
from miopen_ir.model.options import Options
from miopen_ir.model.params import CpuParams, DirectParams, GpuParams, Params, WinogradParams
from miopen_ir.passes.analysis.hazards import check_hazards
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.analysis.traits import AXES, round_up
from miopen_ir.passes.base import FunctionPass, blaming, ops_of, replacing, require_static
from miopen_ir.passes.schedules import schedule_for, scratch_bytes, without_scratch
from miopen_ir.passes.schedules.choice import affix_to_gemm, check_algorithm, record_launch_sizes
from miopen_ir.passes.schedules.cpu.packing import prepack
from miopen_ir.passes.schedules.direct import schedule as direct
from miopen_ir.passes.schedules.gpu.sharing import contiguous_dim


@dataclass(frozen=True)
class GemmToGridwise(FunctionPass):
    """Turns each `miopen.gemm` into a `miopen.gridwise_gemm` whose M, N and K are whole blocks.

    An operand that has to grow gets a Pad transform: nothing is copied. A split K becomes part of G, its
    partial sums go to scratch, and a `miopen.reduce` adds them up in a fixed order. A GEMM that has no
    `params` yet gets them here.
    """

    name = "miopen-gemm-to-gridwise"
    accepts = Level.GEMM

    options: Options = field(default=Options(), repr=False)

    def run(self, function: FuncOp) -> None:
        useful = padded = scratch = 0
        for op in ops_of(function, GemmOp):
            require_static(op)
            if get_params(op) is None:
                with blaming(op):
                    affix_to_gemm(op, self.options)
            useful += prod(op.sizes.values())
            with replacing(op) as block:
                check_hazards(op)
                params = _fitted(op)
                # Each GEMM or phase has its own scratch, and together they may be too much.
                limit = self.options.workspace_limit
                if limit is not None and scratch + scratch_bytes(params, op.sizes) > limit:
                    if isinstance(params, WinogradParams):  # it reads nothing in place, so choose again
                        del op.attributes["params"]
                        affix_to_gemm(op, replace(self.options, workspace_limit=limit - scratch))
                        params = _fitted(op)
                    else:
                        params = without_scratch(params)
                scratch += scratch_bytes(params, op.sizes)
                padded += prod(_lower(op, params, block).sizes.values())
        if padded:
            GEMM_PADDING.put(function, FloatAttr(round(1 - useful / padded, 4), f32))
        record_launch_sizes(function)


def _fitted(op: GemmOp) -> Params:
    params = get_params(op)
    assert params is not None
    check_algorithm(params, op)
    return schedule_for(params).fit(params, op.sizes)


def _lower(op: GemmOp, params: Params, block: Block) -> GridwiseGemmOp:
    splits, blocks = params.split_k, schedule_for(params).blocks(params)
    blocks["k"] *= splits
    if splits > 1:
        blocks["g"] = 1  # the splits join G, whose tail the kernel then checks
    extra = {axis: round_up(size, blocks[axis]) - size for axis, size in op.sizes.items()}
    attributes: dict[str, Attribute] = op.attributes | {"params": ParamsAttr(replace(params, split_k=1))}
    shared = {"params": attributes["params"]}

    a, b = _pad(op.a, "a", extra, op), _pad(op.b, "b", extra, op)
    if splits == 1:
        c = _pad(op.c, "c", extra, op)
    else:
        a, b = _split_k(block, a, "a", params), _split_k(block, b, "b", params)
        sizes = {"split": splits} | {f"gemm{axis.upper()}": op.sizes[axis] for axis in "gmn"}
        # The partial sums lie as the kernel's vectors do, so that storing them needs no transpose.
        along_m = getattr(params, "vector", "n") == "m"
        if isinstance(params, GpuParams):
            along_m = contiguous_dim(Resolver().resolve(op.c)) == 1
        order = ["split", "gemmG", *(("gemmN", "gemmM") if along_m else ("gemmM", "gemmN"))]
        scratch = ScratchOp("partial", [sizes[name] for name in order], types.dtype_of(op.c).accumulator)
        block.add_op(scratch)
        stored = View.of(**{name: sizes[name] for name in order})
        merged = stored.merge(gemmG=_with_split("gemmG", params), gemmM=["gemmM"], gemmN=["gemmN"])
        c = _pad(add_view(block, scratch.result, merged), "c", extra, op)
    operands = {"a": a, "b": b}
    for role, operand in operands.items():
        if isinstance(params, CpuParams) and getattr(params, role) == "prepack":
            operands[role] = prepack(block, operand, role, params, op.matrices.get(role))
            attributes.pop(f"{role}_matrix", None)
    if isinstance(params, DirectParams) and params.a == "prepack":
        operands["a"] = direct.prepack(block, a, params)
    gemm = GridwiseGemmOp(operands["a"], operands["b"], c, attributes)
    block.add_op(gemm)
    if splits > 1:
        partial = add_view(block, scratch.result, stored.merge(**{name: [name] for name in sizes}))
        block.add_op(ReduceOp(partial, op.c, shared))
    return gemm


def _names(value: SSAValue, role: str) -> list[str]:
    owner = value.owner
    if isinstance(owner, TransformOp):
        return list(owner.layers[-1].upper_names)
    return [f"gemm{axis.upper()}" for axis in AXES[role]]


def _pad(value: SSAValue, role: str, extra: dict[str, int], user: Operation) -> SSAValue:
    """The Pad goes right after the operand's own chain, as upstream's does."""
    names = _names(value, role)
    amounts = {name: (0, extra[axis]) for name, axis in zip(names, AXES[role]) if extra[axis]}
    if not amounts:
        return value
    suffix = "Pad"
    while any(name + suffix in names for name in amounts):
        suffix += "Pad"
    layer = View.of(**dict(zip(names, types.shape_of(value)))).pad(suffix, False, **amounts).layers[0]
    pad, owner = TransformOp(value, layer), value.owner
    if isinstance(owner, Operation):
        assert owner.parent is not None
        owner.parent.insert_op_after(pad, owner)
        pad.location = owner.location
    else:
        assert user.parent is not None
        user.parent.insert_op_before(pad, user)
    return pad.result


def _with_split(name: str, params: Params) -> list[str]:
    return [name, "split"] if direct.interleaves_k(params) else ["split", name]


def _split_k(block: Block, value: SSAValue, role: str, params: Params) -> SSAValue:
    # Names that a user gave, such as those of a transposed matrix, could collide with the new ones.
    usual = [f"gemm{axis.upper()}" for axis in AXES[role]]
    g, k, free = names = [
        name if name.startswith(stem) else stem for name, stem in zip(_names(value, role), usual)
    ]
    view = View.of(**dict(zip(names, types.shape_of(value))))
    sizes = {"split": params.split_k, "gemmKPart": view.size(k) // params.split_k}
    view = view.unmerge(**{k: {name: sizes[name] for name in _with_split("gemmKPart", params)}})
    return add_view(
        block, value, view.merge(gemmG=_with_split(g, params), gemmK=["gemmKPart"], **{free: [free]})
    )
