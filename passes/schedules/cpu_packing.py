"""How the CPU schedule lays out a packed operand, so that a register tile reads it straight through."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.ir import Block, SSAValue

from miopen_ir.algebra import View
from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import ParamsAttr
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.gemm import CopyOp, ScratchOp
from miopen_ir.params import CpuParams
from miopen_ir.passes.lowering.builder import Builder
from miopen_ir.passes.lowering.traits import AXES, Walk, ceil_div, round_up


def panel_width(params: CpuParams, role: str) -> int:
    """A panel holds this many columns of the operand for each k in turn."""
    if AXES[role][2] == params.vector:
        return min(params.vectors * params.lanes, params.width)
    return params.rows if params.rows in (4, 8, 16) else params.lanes


def block_extent(params: CpuParams, role: str) -> int:
    return params.m_per_block if role == "a" else params.n_per_block


def packed_elements(params: CpuParams, role: str) -> int:
    """The most that a packed block takes, in either layout."""
    extent = round_up(block_extent(params, role), panel_width(params, role))
    return extent * (
        round_up(params.k_per_block, params.lanes) + params.lanes * (AXES[role][2] != params.vector)
    )


def packed_block(b: Builder, source: SSAValue, role: str, params: CpuParams) -> SSAValue:
    """A view of a new local buffer for `source`, a 1 x k x columns block of an operand."""
    _, depth, extent = shape = types.shape_of(source)
    dtype, view, lanes = types.dtype_of(source).accumulator, b.resolver.resolve(source), params.lanes
    along_k, across = (Walk.along(view, dim).vector_cycles(lanes) for dim in (1, 2))
    if AXES[role][2] != params.vector and along_k < across:
        # Broadcasts do not mind the layout, so keep the source's and spare a transpose. The odd row
        # length keeps the rows in different cache sets.
        rows = b.alloc(f"{role}_rows", "local", (extent, round_up(depth, lanes) | lanes), dtype)
        return b.window(rows, shape, lambda _, k, column: (column, k), f"{role}_packed")
    width = panel_width(params, role)
    panels = b.alloc(f"{role}_panels", "local", (ceil_div(extent, width), depth, width), dtype)
    return b.window(
        panels, shape, lambda _, k, column: (column // width, k, column % width), f"{role}_packed"
    )


def _prepacked_sizes(params: CpuParams, role: str, shape: Sequence[int]) -> dict[str, int]:
    extent, width = block_extent(params, role), panel_width(params, role)
    return {
        "gemmG": shape[0],
        "block": ceil_div(shape[2], extent),
        "slab": ceil_div(shape[1], params.k_per_block),
        "panel": ceil_div(extent, width),
        "k": params.k_per_block,
        "column": width,
    }


def prepacked_bytes(params: CpuParams, sizes: dict[str, int]) -> int:
    sizes = sizes | {"k": round_up(sizes["k"], params.k_per_block * params.split_k)}
    roles = [role for role in "ab" if getattr(params, role) == "prepack"]
    return sum(
        4 * prod(_prepacked_sizes(params, role, [sizes[axis] for axis in AXES[role]]).values())
        for role in roles
    )


def prepack(block: Block, operand: SSAValue, role: str, params: CpuParams) -> SSAValue:
    """If `params` ask for it, packs all of an operand into scratch, and gives the view of that instead."""
    if getattr(params, role) != "prepack":
        return operand
    sizes = _prepacked_sizes(params, role, types.shape_of(operand))
    scratch = ScratchOp(f"packed_{role}", list(sizes.values()), types.dtype_of(operand).accumulator)
    block.add_op(scratch)
    view = (
        View.of(**sizes)
        .merge(gemmK=["slab", "k"], columns=["panel", "column"])
        .slice(columns=(0, block_extent(params, role)))
        .merge(
            gemmG=["gemmG"], gemmK=["gemmK"], **{f"gemm{AXES[role][2].upper()}": ["block", "columnsslice"]}
        )
    )
    packed = add_view(block, scratch.result, view)
    block.add_op(
        CopyOp(operand, packed, {"params": ParamsAttr(params), "operand": types.i32("ab".index(role))})
    )
    return packed
