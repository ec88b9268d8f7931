"""How the CPU schedule lays out a packed operand, so that a register tile reads it straight through.

A block is usually packed into panels. A panel is a few columns of the operand, stored k after k. A tall
operand whose source runs along K may be packed into rows instead, each of which holds one column's every k.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.ir import Block, SSAValue

from miopen_ir.algebra import Expr, View
from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import ParamsAttr
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.function import constant_arguments, enclosing_function
from miopen_ir.dialect.gemm import CopyOp, ScratchOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp
from miopen_ir.dialect.matrices import Matrix, matrix_attribute
from miopen_ir.dialect.views import buffer_of
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.sizes import highest
from miopen_ir.passes.analysis.resolver import Resolved, Resolver
from miopen_ir.passes.analysis.traits import ACCUMULATOR_BYTES, AXES, Walk, free_axis
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.base import Read
from miopen_ir.passes.schedules.cpu.copies import VECTOR_WIDTHS, plane_cycles
from miopen_ir.passes.schedules.cpu.params import CpuParams
from miopen_ir.support.integers import ceil_div, round_up

LONG_ROW_ELEMENTS = 128


def _panel_width(params: CpuParams, role: str) -> int:
    """The number of an operand's columns in one panel."""
    if params.is_wide(role):
        return min(params.vectors * params.lanes, params.width)
    # A panel as wide as a strip of rows is the quickest to read. But it is slow to write, unless its width is
    # that of a vector. That cost does not count for an operand that is packed ahead.
    is_affordable = params.rows in VECTOR_WIDTHS or params.read(role) is Read.PREPACK
    return params.rows if is_affordable and params.planes == 1 else params.lanes


def _packs_into_rows(view: Resolved, role: str, params: CpuParams) -> bool:
    """Whether to pack the tall operand into rows along K.

    Its elements are broadcast one by one, so the register tiles read either layout equally fast. If the
    source runs along K, rows spare the copy a transpose.
    """
    if params.planes > 1:
        along_k, across = (plane_cycles(view, dim, params.lanes) for dim in (1, 2))
    else:
        along_k, across = (Walk.along(view, dim).vector_cycles(params.lanes) for dim in (1, 2))
    return not params.is_wide(role) and along_k < across


def _row_length(depth: int, params: CpuParams) -> int:
    """Long rows take an odd number of vectors, which keeps them in different cache sets."""
    vectors = ceil_div(depth, params.lanes)
    if depth > LONG_ROW_ELEMENTS and vectors % 2 == 0:
        vectors += 1
    return vectors * params.lanes


def packed_elements(params: CpuParams, role: str) -> int:
    """An upper bound on the elements of a packed block, in either layout."""
    depth, extent = params.k_per_block, params.block[free_axis(role)]
    in_panels = round_up(extent, _panel_width(params, role)) * depth
    in_rows = 0 if params.is_wide(role) else extent * _row_length(depth, params)
    return params.planes * (max(in_rows, in_panels) + params.lanes)


def local_planes(
    b: Builder, name: str, planes: int, shape: Sequence[int], params: CpuParams, like: SSAValue
) -> SSAValue:
    """A local buffer of `planes` x `shape`. A gap of one vector starts each plane in another cache set."""
    dtype = types.dtype_of(like).accumulator
    if planes == 1:
        return b.alloc(name, "local", (1, *shape), dtype)
    buffer = b.alloc(name, "local", (planes, prod(shape) + params.lanes), dtype)
    strides = packed_strides(shape)
    return b.window(buffer, (planes, *shape), lambda g, *at: (g, Expr.sum(zip(at, strides))))


def packed_block(b: Builder, source: SSAValue, role: str, params: CpuParams) -> SSAValue:
    """A view of a new local buffer for `source`, which is a G x K x columns block of an operand."""
    _, depth, extent = types.shape_of(source)
    shape, name = (params.planes, depth, extent), f"{role}_packed"
    if _packs_into_rows(b.resolver.resolve(source), role, params):
        stored = (extent, _row_length(depth, params))
        rows = local_planes(b, f"{role}_rows", params.planes, stored, params, source)
        return b.window(rows, shape, lambda g, k, column: (g, column, k), name)
    width = _panel_width(params, role)
    by_panel = (ceil_div(extent, width), depth, width)
    panels = local_planes(b, f"{role}_panels", params.planes, by_panel, params, source)
    return b.window(panels, shape, lambda g, k, column: (g, column // width, k, column % width), name)


def _prepacked_sizes(
    params: CpuParams, role: str, shape: Sequence[int], in_rows: bool = False
) -> dict[str, int]:
    """The dimensions of an operand that is packed ahead, in the order in which the kernel reads them."""
    extent = params.block[free_axis(role)]
    width = 1 if in_rows else _panel_width(params, role)
    blocks = {"block": ceil_div(shape[2], extent), "slab": ceil_div(shape[1], params.k_per_block)}
    outer = {"gemmG": shape[0]} | blocks if params.planes == 1 else blocks | {"gemmG": params.planes}
    return outer | {"panel": ceil_div(extent, width), "k": params.k_per_block, "column": width}


def prepacked_bytes(params: CpuParams, sizes: dict[str, int]) -> int:
    """An upper bound on the scratch of the operands that are packed ahead."""
    padded = sizes | {"k": round_up(sizes["k"], params.k_per_block * params.split_k)}
    elements = 0
    for role in "ab":
        if params.read(role) is Read.PREPACK:
            elements += prod(_prepacked_sizes(params, role, [padded[axis] for axis in AXES[role]]).values())
    return ACCUMULATOR_BYTES * elements


def prepack(block: Block, operand: SSAValue, role: str, params: CpuParams, matrix: Matrix | None) -> SSAValue:
    """Appends a copy that packs all of an operand into scratch, and returns the view of that scratch."""
    in_rows = matrix is not None and _packs_into_rows(Resolver().resolve(operand), role, params)
    sizes = _prepacked_sizes(params, role, types.shape_of(operand), in_rows)
    scratch = ScratchOp(f"packed_{role}", list(sizes.values()), types.dtype_of(operand).accumulator)
    block.add_op(scratch)
    columns = {f"gemm{free_axis(role).upper()}": ["block", "columnsslice"]}
    view = (
        View.of(**sizes)
        .merge(gemmK=["slab", "k"], columns=["panel", "column"])
        .slice(columns=(0, params.block[free_axis(role)]))
        .merge(gemmG=["gemmG"], gemmK=["gemmK"], **columns)
    )
    packed = add_view(block, scratch.result, view)
    attributes = {
        "params": ParamsAttr(params),
        "operand": types.i32("ab".index(role)),
        "matrix": matrix_attribute(matrix) if matrix else None,
    }
    block.add_op(CopyOp(operand, packed, attributes))
    return packed


def packs_a_constant(op: BlockwiseCopyOp) -> bool:
    """Whether `op` packs a constant operand ahead, which a host does once for all its runs."""
    is_constant = buffer_of(op.source) in constant_arguments(enclosing_function(op))
    return is_constant and isinstance(buffer_of(op.target).owner, ScratchOp)


def build_prepack(op: CopyOp, params: CpuParams, launcher: Launcher) -> None:
    """Builds the launch of a copy that `prepack` made. Its blocks are the GEMM's, and fill whole panels."""
    groups, depth, extent = types.shape_of(op.source)
    is_b = bool(plain(op.packed_operand))  # 0 stands for A, and 1 for B.
    block_depth = min(highest(depth), params.k_per_block)
    block_extent = min(highest(extent), params.n_per_block if is_b else params.m_per_block)
    matrix = op.matrix  # It mixes the planes along G, so then a work-group takes them all.
    b, (g, block, slab), _ = launcher.launch(
        1,
        g=groups if matrix is None else 1,
        block=ceil_div(extent, block_extent),
        slab=ceil_div(depth, block_depth),
    )

    def own_block(view: SSAValue) -> SSAValue:
        planes = 1 if matrix is None else types.shape_of(view)[0]
        return b.tile(
            view, (g, slab * block_depth, block * block_extent), (planes, block_depth, block_extent)
        )

    b.add(BlockwiseCopyOp(own_block(op.source), own_block(op.target), {"matrix": matrix}))
