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
from miopen_ir.dialect.matrices import Matrix, matrix_attribute
from miopen_ir.model.params import CpuParams
from miopen_ir.passes.analysis.resolver import Resolved, Resolver
from miopen_ir.passes.analysis.traits import AXES, Walk, ceil_div, round_up
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.schedules.cpu.copies import plane_cycles


def is_wide(params: CpuParams, role: str) -> bool:
    return AXES[role][2] == params.vector


def panel_width(params: CpuParams, role: str) -> int:
    """A panel holds this many columns of the operand for each k in turn."""
    if is_wide(params, role):
        return min(params.vectors * params.lanes, params.width)
    # A panel for each strip is best to read. It is dear to write unless its width is a vector's.
    exact = params.rows in (4, 8, 16) or getattr(params, role) == "prepack"
    return params.rows if exact and params.planes == 1 else params.lanes


def block_extent(params: CpuParams, role: str) -> int:
    return params.m_per_block if role == "a" else params.n_per_block


def _keeps_rows(view: Resolved, role: str, params: CpuParams) -> bool:
    """Broadcasts do not mind the layout. Where the source runs along k, keeping that spares a transpose."""
    if params.planes > 1:
        along_k, across = (plane_cycles(view, dim, params.lanes) for dim in (1, 2))
    else:
        along_k, across = (Walk.along(view, dim).vector_cycles(params.lanes) for dim in (1, 2))
    return not is_wide(params, role) and along_k < across


def packed_elements(params: CpuParams, role: str) -> int:
    """The most that a packed block takes, in either layout."""
    depth, extent = params.k_per_block, block_extent(params, role)
    in_rows = extent * _row_length(depth, params) * (not is_wide(params, role))
    return params.planes * (max(in_rows, round_up(extent, panel_width(params, role)) * depth) + params.lanes)


def _row_length(depth: int, params: CpuParams) -> int:
    """Long rows take an odd number of vectors, which keeps them in different cache sets."""
    return round_up(depth, params.lanes) | params.lanes * (depth > 128)


def local_planes(
    b: Builder, name: str, planes: int, shape: Sequence[int], params: CpuParams, like: SSAValue
) -> SSAValue:
    """A local buffer of `planes` x `shape`, whose planes start in different cache sets."""
    dtype = types.dtype_of(like).accumulator
    if planes == 1:
        return b.alloc(name, "local", (1, *shape), dtype)
    buffer = b.alloc(name, "local", (planes, prod(shape) + params.lanes), dtype)
    strides = [prod(shape[dim + 1 :]) for dim in range(len(shape))]
    return b.window(
        buffer, (planes, *shape), lambda g, *at: (g, sum(i * step for i, step in zip(at, strides)))
    )


def packed_block(b: Builder, source: SSAValue, role: str, params: CpuParams) -> SSAValue:
    """A view of a new local buffer for `source`, a G x k x columns block of an operand."""
    _, depth, extent = types.shape_of(source)
    shape, name = (params.planes, depth, extent), f"{role}_packed"
    if _keeps_rows(b.resolver.resolve(source), role, params):
        rows = local_planes(
            b, f"{role}_rows", params.planes, (extent, _row_length(depth, params)), params, source
        )
        return b.window(rows, shape, lambda g, k, column: (g, column, k), name)
    width = panel_width(params, role)
    panels = local_planes(
        b, f"{role}_panels", params.planes, (ceil_div(extent, width), depth, width), params, source
    )
    return b.window(panels, shape, lambda g, k, column: (g, column // width, k, column % width), name)


def _prepacked_sizes(
    params: CpuParams, role: str, shape: Sequence[int], in_rows: bool = False
) -> dict[str, int]:
    """In the order in which the kernel reads them."""
    extent = block_extent(params, role)
    width = 1 if in_rows else panel_width(params, role)
    blocks = {"block": ceil_div(shape[2], extent), "slab": ceil_div(shape[1], params.k_per_block)}
    outer = {"gemmG": shape[0]} | blocks if params.planes == 1 else blocks | {"gemmG": params.planes}
    return outer | {"panel": ceil_div(extent, width), "k": params.k_per_block, "column": width}


def prepacked_bytes(params: CpuParams, sizes: dict[str, int]) -> int:
    """At most."""
    sizes = sizes | {"k": round_up(sizes["k"], params.k_per_block * params.split_k)}
    shapes = {
        role: [sizes[axis] for axis in AXES[role]] for role in "ab" if getattr(params, role) == "prepack"
    }
    return sum(4 * prod(_prepacked_sizes(params, role, shape).values()) for role, shape in shapes.items())


def prepack(block: Block, operand: SSAValue, role: str, params: CpuParams, matrix: Matrix | None) -> SSAValue:
    """Packs all of an operand into scratch, and gives the view of that."""
    in_rows = matrix is not None and _keeps_rows(Resolver().resolve(operand), role, params)
    sizes = _prepacked_sizes(params, role, types.shape_of(operand), in_rows)
    scratch = ScratchOp(f"packed_{role}", list(sizes.values()), types.dtype_of(operand).accumulator)
    block.add_op(scratch)
    columns = {f"gemm{AXES[role][2].upper()}": ["block", "columnsslice"]}
    view = (
        View.of(**sizes)
        .merge(gemmK=["slab", "k"], columns=["panel", "column"])
        .slice(columns=(0, block_extent(params, role)))
        .merge(gemmG=["gemmG"], gemmK=["gemmK"], **columns)
    )
    packed = add_view(block, scratch.result, view)
    attributes = {"params": ParamsAttr(params), "operand": types.i32("ab".index(role))}
    block.add_op(
        CopyOp(operand, packed, {**attributes, "matrix": matrix_attribute(matrix) if matrix else None})
    )
    return packed
